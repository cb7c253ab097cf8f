//! The exponential, and the hyperbolic functions made of it.

use std::f64::consts::LOG2_E;

use super::{Floats, Real, at_least, at_most, fits};
use crate::simd::*;

/// ln 2 in two parts; the first times any exponent is exact.
#[inline(always)]
pub(super) fn ln2<S: Simd, V: Floats<S>>(x: V) -> (V, V) {
    let high = x.either(0.693145751953125, 0.6931471803691238);
    (high, x.either(1.4286068203094173e-6, 1.9082149292705877e-10))
}

/// Splits `x` into n ln 2 + high + low. The first result holds n + `offset` in its low bits.
#[inline(always)]
fn reduce<S: Simd, V: Floats<S>>(x: V, offset: f64) -> (V, V, V) {
    let rounder = x.of(V::Element::ROUNDER + offset);
    let shifted = x.mul_add(x.of(LOG2_E), rounder);
    let minus_n = rounder - shifted;
    let (high, low) = ln2(x);
    (shifted, minus_n.mul_add(high, x), minus_n * low)
}

/// As [`reduce`], with the remainder in one part.
#[inline(always)]
fn reduce_rounded<S: Simd, V: Floats<S>>(x: V, offset: f64) -> (V, V) {
    let (shifted, high, _) = reduce(x, offset);
    (shifted, (x.of(V::Element::ROUNDER + offset) - shifted).mul_add(ln2(x).1, high))
}

#[inline(always)]
fn expm1_near_zero<S: Simd, V: Floats<S>>(r: V) -> V {
    r.fitted(fits::EXP).mul_add(r * r, r)
}

/// The power of two whose biased exponent is in the low bits.
#[inline(always)]
pub(super) fn power_of_two<S: Simd, V: Floats<S>>(shifted: V) -> V {
    V::from_bits(shifted.to_bits() << V::Element::MANTISSA_BITS)
}

/// Scales in two steps, to reach subnormals and infinity. The exponent is biased twice.
#[inline(always)]
fn scaled<S: Simd, V: Floats<S>>(value: V, shifted: V) -> V {
    let first = (shifted.to_bits() >> 1) << V::Element::MANTISSA_BITS;
    let second = power_of_two(shifted).to_bits() - first;
    value * V::from_bits(first) * V::from_bits(second)
}

#[inline(always)]
fn in_range<S: Simd, V: Floats<S>>(x: V) -> V {
    at_most(at_least(x, x.either(-105.0, -747.0)), x.either(90.0, 712.0))
}

/// eˣ · 2^`power`, for a small `power`.
#[inline(always)]
fn exp_times_power<S: Simd, V: Floats<S>>(x: V, power: f64) -> V {
    let (shifted, r) = reduce_rounded(in_range(x), 2.0 * V::Element::BIAS + power);
    scaled(expm1_near_zero(r) + x.of(1.0), shifted)
}

#[inline(always)]
pub fn exp<S: Simd, V: Floats<S>>(x: V) -> V {
    // Most inputs need no bounds and one scaling. An even offset rounds ties as the other way does.
    if x.abs().simd_lt(x.either(86.0, 707.0)).all_true() {
        let (shifted, r) = reduce_rounded(x, V::Element::BIAS + 1.0);
        return expm1_near_zero(r).mul_add(x.of(0.5), x.of(0.5)) * power_of_two(shifted);
    }
    exp_times_power(x, 0.0)
}

/// e^(`x` + `tail`), rounded so well that a result which the type can hold is exact.
#[inline(always)]
pub(super) fn exp_of_sum<S: Simd, V: Floats<S>>(x: V, tail: V) -> V {
    let (bounded, one) = (in_range(x), x.of(1.0));
    let (shifted, high, low) = reduce(bounded, 2.0 * V::Element::BIAS);
    let low = low + bounded.simd_eq(x).select(tail, x.of(0.0));
    let (r, sum) = (high + low, one + high);
    let rest = r.fitted(fits::EXP).mul_add(r * r, (one - sum) + high + low);
    scaled(sum + rest, shifted)
}

/// A quicker eˣ for x ≤ 0, as in softmax. It gives zero for the smallest subnormal results.
#[inline(always)]
pub fn exp_flushed<S: Simd, V: Floats<S>>(x: V) -> V {
    exp_bounded(at_least(x, x.either(-88.0, -709.0)))
}

/// eˣ where its exponent is at most one outside the normal range, and there zero or infinity.
#[inline(always)]
pub(super) fn exp_bounded<S: Simd, V: Floats<S>>(x: V) -> V {
    let (shifted, r) = reduce_rounded(x, V::Element::BIAS);
    let one = x.of(1.0);
    r.fitted(fits::EXP).mul_add(r, one).mul_add(r, one) * power_of_two(shifted)
}

/// eˣ − 1 where the exponent of eˣ is that of a normal number.
#[inline(always)]
fn expm1_moderate<S: Simd, V: Floats<S>>(x: V) -> V {
    let (shifted, r) = reduce_rounded(x, V::Element::BIAS);
    let scale = power_of_two(shifted);
    expm1_near_zero(r).mul_add(scale, scale - x.of(1.0))
}

/// Past this, 1 is lost beside eˣ.
const LARGE: f64 = 40.0;

/// `moderate`, with eˣ · 2^`power` in the lanes where `x` is large.
#[inline(always)]
fn or_large<S: Simd, V: Floats<S>>(moderate: V, x: V, power: f64) -> V {
    let large = x.simd_gt(x.of(LARGE));
    if large.any_true() { large.select(exp_times_power(x, power), moderate) } else { moderate }
}

#[inline(always)]
pub fn expm1<S: Simd, V: Floats<S>>(x: V) -> V {
    or_large(expm1_moderate(at_least(x, x.of(-LARGE))), x, 0.0).copysign(x)
}

#[inline(always)]
pub fn sinh<S: Simd, V: Floats<S>>(x: V) -> V {
    let grown = expm1_moderate(x.abs());
    or_large((grown + grown / (grown + x.of(1.0))) * x.of(0.5), x.abs(), -1.0).copysign(x)
}

#[inline(always)]
pub fn cosh<S: Simd, V: Floats<S>>(x: V) -> V {
    let half = exp_times_power(x.abs(), -1.0);
    half + x.of(0.25) / half
}

#[inline(always)]
pub fn tanh<S: Simd, V: Floats<S>>(x: V) -> V {
    let grown = expm1_moderate(at_most((x + x).abs(), x.of(LARGE)));
    (grown / (grown + x.of(2.0))).times_sign(x)
}
