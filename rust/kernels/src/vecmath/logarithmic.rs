//! Logarithms, powers, and the inverse hyperbolic functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::exponential::{exp, exp_of_sum, ln2, power_of_two};
use super::{Floats, Real, at_least, fits, quick_max, quick_min};
use crate::simd::*;

/// n and f of a positive finite x = 2ⁿ (1 + f), with 1 + f within √2 of 1.
#[inline(always)]
pub(crate) fn split<S: Simd, V: Floats<S>>(x: V) -> (V, V) {
    let (bits, one) = (V::Element::MANTISSA_BITS, x.of(1.0));
    let subnormal = x.simd_lt(x.either(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE));
    let x = subnormal.select(x * x.of((1u64 << bits) as f64), x);
    let exponent = (x.to_bits() + (one.to_bits() - x.of(FRAC_1_SQRT_2).to_bits())) >> bits;
    let mantissa = V::from_bits(x.to_bits() - (exponent << bits) + one.to_bits());
    let zero = V::Element::ROUNDER + V::Element::BIAS;
    let n = V::from_bits(exponent | x.of(V::Element::ROUNDER).to_bits());
    (n - subnormal.select(x.of(zero + bits as f64), x.of(zero)), mantissa - one)
}

/// f²/2 and c of ln(1 + f) = f − f²/2 + c.
#[inline(always)]
fn series<S: Simd, V: Floats<S>>(f: V) -> (V, V) {
    let (s, half_square) = (f / (f + f.of(2.0)), f * f * f.of(0.5));
    let z = s * s;
    (half_square, s * z.fitted(fits::LOG).mul_add(z, half_square))
}

/// Puts in the logarithms of zero, infinity, NaN and negative numbers.
#[inline(always)]
fn with_limits<S: Simd, V: Floats<S>>(logarithm: V, x: V) -> V {
    let ordinary = x.simd_gt(x.of(0.0)) & x.simd_lt(x.of(f64::INFINITY));
    if ordinary.all_true() {
        return logarithm;
    }
    ordinary.select(logarithm, x.simd_eq(x.of(0.0)).select(x.of(f64::NEG_INFINITY), x.sqrt()))
}

/// ln x + `tail`, for a `tail` near the last place of 1.
#[inline(always)]
fn log_plus<S: Simd, V: Floats<S>>(x: V, tail: V) -> V {
    let (n, f) = split(x);
    let ((half_square, rest), (high, low)) = (series(f), ln2(x));
    with_limits(n.mul_add(high, f - (half_square - (n.mul_add(low, rest) + tail))), x)
}

#[inline(always)]
pub fn log<S: Simd, V: Floats<S>>(x: V) -> V {
    log_plus(x, x.of(-0.0))
}

#[inline(always)]
pub fn log1p<S: Simd, V: Floats<S>>(x: V) -> V {
    let sum = x + x.of(1.0);
    let lost = x - (sum - x.of(1.0));
    sum.simd_eq(x.of(1.0)).select(x, log_plus(sum, lost / sum))
}

/// The logarithm in the base where those of 2 and e are given, the first in two parts.
/// Short leading parts multiply exactly, so that powers of the base give whole numbers.
#[inline(always)]
fn log_in_base<S: Simd, V: Floats<S>>(x: V, of_two: [V; 2], of_e: [V; 2], whole_e: f64) -> V {
    let (n, f) = split(x);
    let (half_square, rest) = series(f);
    let high = (f - half_square).leading(if V::Element::DOUBLE { 26 } else { 12 });
    let low = (f - high) - half_square + rest;
    let (whole, part) = (n * of_two[0], high * of_e[0]);
    let sum = whole + part;
    let small = low.mul_add(x.of(whole_e), high.mul_add(of_e[1], n * of_two[1]));
    with_limits(sum + (small + ((whole - sum) + part)), x)
}

#[inline(always)]
pub fn log2<S: Simd, V: Floats<S>>(x: V) -> V {
    let high = x.either(1.4423828125, 1.4426950216293335);
    let low = x.either(0.00031222838896340733, 1.9259629911266175e-8);
    log_in_base(x, [x.of(1.0), x.of(0.0)], [high, low], LOG2_E)
}

#[inline(always)]
pub fn log10<S: Simd, V: Floats<S>>(x: V) -> V {
    let of_two = [
        x.either(0.301025390625, 0.3010299955494702),
        x.either(4.605038981195214e-6, 1.1451100898021838e-10),
    ];
    let of_e = [
        x.either(0.43408203125, 0.4342944771051407),
        x.either(0.00021245065325182765, 4.798111141615973e-9),
    ];
    log_in_base(x, of_two, of_e, LOG10_E)
}

/// ln(1 + `excess`), or ln 2x where x is so large that its square might overflow.
#[inline(always)]
fn log1p_or_large<S: Simd, V: Floats<S>>(excess: V, x: V) -> V {
    let large = x.simd_gt(x.of(1e9));
    log1p(large.select(x - x.of(1.0), excess)) + large.select(x.of(LN_2), x.of(0.0))
}

#[inline(always)]
pub fn asinh<S: Simd, V: Floats<S>>(x: V) -> V {
    let (size, one) = (x.abs(), x.of(1.0));
    log1p_or_large(size + x * x / (one + x.mul_add(x, one).sqrt()), size).copysign(x)
}

#[inline(always)]
pub fn acosh<S: Simd, V: Floats<S>>(x: V) -> V {
    let excess = x - x.of(1.0);
    let value = log1p_or_large(excess + excess.mul_add(excess, excess + excess).sqrt(), x);
    x.simd_lt(x.of(1.0)).select(x.of(f64::NAN), value)
}

#[inline(always)]
pub fn atanh<S: Simd, V: Floats<S>>(x: V) -> V {
    let (size, one) = (x.abs(), x.of(1.0));
    let value = (log1p((size + size) / (one - size)) * x.of(0.5)).copysign(x);
    size.simd_gt(one).select(x.of(f64::NAN), value)
}

/// ln(eˣ + eʸ).
#[inline(always)]
pub fn logaddexp<S: Simd, V: Floats<S>>(x: V, y: V) -> V {
    // Subtracting equal infinities would give NaN, so equal operands get a gap of zero.
    let gap = x.simd_eq(y).select(x.of(0.0), (x - y).abs());
    at_least(x, y) + log1p(exp(-gap))
}

/// The sum, and what rounding it lost. `large` is zero or at least as large as `small`.
#[inline(always)]
fn exact_sum<S: Simd, V: Floats<S>>(large: V, small: V) -> (V, V) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// y ln x in two parts, for a positive finite x. ln x is carried to 64 bits, since y magnifies its error.
#[inline(always)]
fn scaled_log<S: Simd, V: Floats<S>>(x: V, y: V) -> (V, V) {
    let (n, f) = split(x);
    // ln(1 + f) = 2s + 2s³/3 + ..., with s = f / (2 + f) in a short part and a remainder.
    let inverse = x.of(1.0) / (f + x.of(2.0));
    let high = (f * inverse).leading(12);
    let f_high = f.leading(26);
    let low = (f - (high + high) - high * f_high - high * (f - f_high)) * inverse;
    let (s, cube) = (high + low, high * high * high);
    let z = s * s;
    let cube_low = low * (s + high).mul_add(high, z);
    let rest = cube.mul_add(x.of(1.0172526041666666e-5), z.fitted(fits::LOG_TAIL) * z * z * s);
    let rest = cube_low.mul_add(x.of(2.0 / 3.0), n.mul_add(ln2(x).1, rest)) + (low + low);
    let (sum, first_loss) = exact_sum(n * ln2(x).0, high + high);
    let (sum, second_loss) = exact_sum(sum, cube * x.of(0.666656494140625));
    let log_high = (sum + rest).leading(26);
    let log_low = (sum - log_high) + rest + (first_loss + second_loss);
    let y_high = y.leading(26);
    exact_sum(y_high * log_high, (y - y_high).mul_add(log_high, y * log_low))
}

/// log₂((1 + s) / (1 − s)) / s in z = s², and (2ʳ − 1) / r: Chebyshev fits to 9 digits or more.
const LOG2_RATIO: [f64; 5] = [
    2.8853900817899927,
    0.9617966734437802,
    0.5770835675908139,
    0.41167366555365853,
    0.3407139976906581,
];
const EXP2_SLOPE: [f64; 6] = [
    0.6931471880262288,
    0.24022650760568126,
    0.05550357114219078,
    0.009618082557277852,
    0.0013390863364671234,
    0.0001545316294512069,
];

/// y log₂(2ⁿ (1 + f)), closely enough for a float32 power.
#[inline(always)]
fn scaled_log2<S: Simd>(n: S::f64s, f: S::f64s, y: S::f64s) -> S::f64s {
    let s = f / (f + 2.0);
    y * (s * s).polynomial(&LOG2_RATIO).mul_add(s, n)
}

/// 2ˣ, to well within the last place of a float32.
#[inline(always)]
fn exp2_widened<S: Simd>(x: S::f64s) -> S::f64s {
    let x = quick_min(quick_max(x, x.of(-200.0)), x.of(200.0));
    let shifted = x + (f64::ROUNDER + f64::BIAS);
    let r = x - (shifted - (f64::ROUNDER + f64::BIAS));
    r.polynomial(&EXP2_SLOPE).mul_add(r, 1.0) * power_of_two(shifted)
}

/// The first half of xʸ: the logarithm of its size, in a form for [`pow_from`].
#[inline(always)]
pub fn log_of_pow<S: Simd, V: Floats<S>>(x: V, y: V) -> (V, V) {
    // Any exponent past this is even, and overflows or underflows every base but 1.
    let y = quick_min(quick_max(y, x.of(-1e30)), x.of(1e30));
    if V::Element::DOUBLE {
        return scaled_log(x.abs(), y);
    }
    let (n, f) = split(x.abs().bitcast::<S::f32s>());
    let (n, f, y) = (n.widen(), f.widen(), y.bitcast::<S::f32s>().widen());
    (scaled_log2::<S>(n.0, f.0, y.0).bitcast(), scaled_log2::<S>(n.1, f.1, y.1).bitcast())
}

/// Finishes xʸ from the logarithm of x, which is given in two parts for accuracy.
#[inline(always)]
pub fn pow_from<S: Simd, V: Floats<S>>(log: (V, V), x: V, y: V) -> V {
    let (size, zero, one, infinity) = (x.abs(), x.of(0.0), x.of(1.0), x.of(f64::INFINITY));
    let value: V = if V::Element::DOUBLE {
        exp_of_sum(log.0, log.1)
    } else {
        exp2_widened::<S>(log.0.bitcast()).narrow(exp2_widened::<S>(log.1.bitcast())).bitcast()
    };
    let ordinary = x.simd_gt(zero) & x.simd_lt(infinity) & y.simd_eq(y);
    if ordinary.all_true() {
        return value;
    }
    let extreme = size.simd_eq(zero) | size.simd_eq(infinity);
    let limit = (size.simd_lt(one) ^ y.simd_lt(zero)).select(zero, infinity);
    let value = extreme.select(limit, value);
    let (whole, half) = (y.trunc().simd_eq(y), y * x.of(0.5));
    let value = (whole & half.trunc().simd_ne(half)).select(value.copysign(x), value);
    let undefined = x.is_nan() | y.is_nan() | (x.simd_lt(zero) & !extreme & !whole);
    (y.simd_eq(zero) | x.simd_eq(one)).select(one, undefined.select(x.of(f64::NAN), value))
}
