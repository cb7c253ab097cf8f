//! The error function, and the smooth activations of neural networks.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::exponential::{exp, exp_bounded, exp_flushed, power_of_two};
use super::logarithmic::log1p;
use super::{Floats, Real, at_least, at_most, fits, quick_max, quick_min};
use crate::simd::*;

#[inline(always)]
pub fn erf<S: Simd, V: Floats<S>>(x: V) -> V {
    let (size, one, two) = (at_most(x.abs(), x.of(6.0)), x.of(1.0), x.of(2.0));
    let square = size * size;
    let near = square.fitted(fits::ERF).mul_add(size, size);
    let far = one - ((size - two) / (size + two)).fitted(fits::ERFC) * exp_flushed(-square);
    size.simd_lt(one).select(near, far).times_sign(x)
}

/// 1 + e⁻ˣ, which turns infinite where its inverse would be subnormal. NaN gives anything.
#[inline(always)]
fn logistic_divisor<S: Simd, V: Floats<S>>(x: V) -> V {
    exp_bounded(quick_min(quick_max(-x, x.of(-80.0)), x.either(88.8, 709.9))) + x.of(1.0)
}

#[inline(always)]
pub fn sigmoid<S: Simd, V: Floats<S>>(x: V) -> V {
    x.is_nan().select(x, x.of(1.0)) / logistic_divisor(x)
}

#[inline(always)]
pub fn silu<S: Simd, V: Floats<S>>(x: V) -> V {
    x / logistic_divisor(x)
}

/// log₂ Φ(−a) for 0 ≤ a ≤ 13, a minimax fit of the error in Φ.
const LOG2_NORMAL_TAIL: [f64; 7] =
    [-1.0, -1.15112007, -0.459054887, -0.0530005172, 0.0078038834, -0.000684735132, 2.37965869e-5];
/// 2ʳ for |r| ≤ ½, a minimax fit.
#[allow(clippy::approx_constant)]
const EXP2: [f64; 6] = [1.0, 0.693147004, 0.240222424, 0.0555073395, 0.00967152324, 0.00132647576];

/// For single precision: |x| up to a bound, and Φ(−|x|) as a fraction times a power of two, which
/// at the bound is exactly zero.
#[inline(always)]
fn normal_tail<S: Simd, V: Floats<S>>(x: V) -> (V, V, V) {
    let size = quick_min(x.abs(), x.of(13.04));
    let power = size.polynomial(&LOG2_NORMAL_TAIL);
    let rounder = x.of(V::Element::ROUNDER + V::Element::BIAS);
    let shifted = power + rounder;
    (size, (power - (shifted - rounder)).polynomial(&EXP2), power_of_two(shifted))
}

/// x Φ(x), with Φ the normal distribution function.
#[inline(always)]
pub fn gelu<S: Simd, V: Floats<S>>(x: V) -> V {
    if V::Element::DOUBLE {
        return x * erf(x * x.of(FRAC_1_SQRT_2)).mul_add(x.of(0.5), x.of(0.5));
    }
    // max(x, 0) − |x| Φ(−|x|) needs no division.
    let (size, fraction, power) = normal_tail(x);
    (-(size * fraction)).mul_add(power, at_least(x, x.of(0.0)))
}

/// The derivative of [`gelu`], Φ(x) + x φ(x).
#[inline(always)]
pub fn gelu_slope<S: Simd, V: Floats<S>>(x: V) -> V {
    let below = if V::Element::DOUBLE {
        erf(x * x.of(FRAC_1_SQRT_2)).mul_add(x.of(0.5), x.of(0.5))
    } else {
        let (_, fraction, power) = normal_tail(x);
        x.simd_lt(x.of(0.0)).select(fraction * power, x.of(1.0) - fraction * power)
    };
    let height = x.of(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
    (x * height).mul_add(exp_flushed(x * x * x.of(-0.5)), below)
}

/// GELU's approximation by tanh, which is x times a sigmoid.
#[inline(always)]
pub fn gelu_tanh<S: Simd, V: Floats<S>>(x: V) -> V {
    let scale = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    x / logistic_divisor(x * (x * x).polynomial(&[scale, scale * 0.044715]))
}

/// ln(1 + eˣ).
#[inline(always)]
pub fn softplus<S: Simd, V: Floats<S>>(x: V) -> V {
    at_least(x, x.of(0.0)) + log1p(exp(-x.abs()))
}

#[inline(always)]
pub fn hard_swish<S: Simd, V: Floats<S>>(x: V) -> V {
    x * quick_min(quick_max(x.mul_add(x.of(1.0 / 6.0), x.of(0.5)), x.of(0.0)), x.of(1.0))
}
