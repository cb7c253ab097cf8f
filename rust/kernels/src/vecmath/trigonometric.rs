//! Circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::{Floats, Real, at_least, at_most, fits};
use crate::simd::*;

/// π/2 in parts of 27 bits, so that their products with a count of quarter turns are exact.
const QUARTER_TURN: [f64; 4] =
    [1.570796325802803, 9.920935739593517e-10, 5.721188709663575e-18, 1.6446256936324258e-26];

/// The number of quarter turns in `x`, and the rest.
#[inline(always)]
fn quarter_turns<S: Simd>(x: S::f64s, parts: &[f64]) -> (S::f64s, S::f64s) {
    let turns = x.mul_add(FRAC_2_PI, f64::ROUNDER) - f64::ROUNDER;
    let mut rest = x;
    for &part in parts {
        rest = turns.mul_add(-part, rest);
    }
    (turns, rest)
}

/// The count of quarter turns in `size`, in the low bits, and the sine and cosine of the rest.
#[inline(always)]
fn reduced<S: Simd, V: Floats<S>>(size: V) -> (V::Bits, V, V) {
    let (turns, r): (V, V) = if V::Element::DOUBLE {
        let (turns, rest) = quarter_turns::<S>(size.bitcast(), &QUARTER_TURN);
        (turns.bitcast(), rest.bitcast())
    } else {
        let parts = [QUARTER_TURN[0], QUARTER_TURN[1] + QUARTER_TURN[2]];
        let (low, high) = size.bitcast::<S::f32s>().widen();
        let (low, high) = (quarter_turns::<S>(low, &parts), quarter_turns::<S>(high, &parts));
        (low.0.narrow(high.0).bitcast(), low.1.narrow(high.1).bitcast())
    };
    let z = r * r;
    let sine = (z.fitted(fits::SIN) * z).mul_add(r, r);
    let cosine = z.fitted(fits::COS).mul_add(z, z.of(-0.5)).mul_add(z, z.of(1.0));
    ((turns + r.of(V::Element::ROUNDER)).to_bits(), sine, cosine)
}

/// One of the low bits, moved to the sign.
#[inline(always)]
fn as_sign<S: Simd, V: Floats<S>>(turns: V::Bits, bit: u32) -> V {
    V::from_bits(turns << (8 * size_of::<V::Element>() as u32 - 1 - bit))
}

/// Set in the lanes where the count is even.
#[inline(always)]
fn is_even<S: Simd, V: Floats<S>>(turns: V::Bits, like: V) -> V::Mask {
    like.of(1.0).times_sign(as_sign(turns, 0)).simd_gt(like.of(0.0))
}

/// Redoes, one at a time, the lanes that are too large for [`reduced`].
#[inline(always)]
fn or_huge<S: Simd, V: Floats<S>>(value: V, x: V, exact: fn(f64) -> f64) -> V {
    #[cold]
    #[inline(never)]
    fn redo<T: Real>(values: &mut [T], x: &[T], huge: u64, exact: fn(f64) -> f64) {
        for lane in (0..x.len()).filter(|lane| huge >> lane & 1 == 1) {
            values[lane] = T::of(exact(x[lane].into()));
        }
    }
    let huge = x.abs().simd_gt(x.either(6e6, 1e8));
    if huge.any_true() {
        let (mut value, x) = (value, x);
        redo(value.as_mut_slice(), x.as_slice(), huge.to_bitmask(), exact);
        return value;
    }
    value
}

#[inline(always)]
pub fn sin<S: Simd, V: Floats<S>>(x: V) -> V {
    let (turns, sine, cosine) = reduced(x.abs());
    let value = is_even(turns, x).select(sine, cosine).times_sign(as_sign(turns, 1));
    or_huge(value.times_sign(x), x, libm::sin)
}

#[inline(always)]
pub fn cos<S: Simd, V: Floats<S>>(x: V) -> V {
    let (turns, sine, cosine) = reduced(x.abs());
    or_huge(is_even(turns, x).select(cosine, -sine).times_sign(as_sign(turns, 1)), x, libm::cos)
}

#[inline(always)]
pub fn tan<S: Simd, V: Floats<S>>(x: V) -> V {
    let (turns, sine, cosine) = reduced(x.abs());
    let even = is_even(turns, x);
    or_huge((even.select(sine, -cosine) / even.select(cosine, sine)).times_sign(x), x, libm::tan)
}

/// `count` · π/2 − `angle`, with the part of π/2 that the type cannot hold.
#[inline(always)]
fn from_quarter_turns<S: Simd, V: Floats<S>>(count: f64, angle: V) -> V {
    let low = angle.either(count * -4.371139000186243e-8, count * 6.123233995736766e-17);
    angle.of(count * FRAC_PI_2) - (angle - low)
}

/// asin |x| where |x| ≤ ½, and elsewhere, as the mask tells, acos |x| / 2.
#[inline(always)]
fn arc<S: Simd, V: Floats<S>>(x: V) -> (V::Mask, V) {
    let (size, half) = (x.abs(), x.of(0.5));
    let steep = size.simd_gt(half);
    let z = steep.select(size.mul_add(-half, half), x * x);
    let s = steep.select(z.sqrt(), size);
    (steep, (z.fitted(fits::ASIN) * z).mul_add(s, s))
}

#[inline(always)]
pub fn asin<S: Simd, V: Floats<S>>(x: V) -> V {
    let (steep, angle) = arc(x);
    steep.select(from_quarter_turns(1.0, angle + angle), angle).times_sign(x)
}

#[inline(always)]
pub fn acos<S: Simd, V: Floats<S>>(x: V) -> V {
    let (steep, angle) = arc(x);
    let twice = angle + angle;
    let outer = x.simd_lt(x.of(0.0)).select(from_quarter_turns(2.0, twice), twice);
    steep.select(outer, from_quarter_turns(1.0, angle.times_sign(x)))
}

/// The angle of a slope from 0 to 1, or where `steep`, of its inverse.
#[inline(always)]
fn first_quadrant<S: Simd, V: Floats<S>>(slope: V, steep: V::Mask) -> V {
    let z = slope * slope;
    let angle = (z.fitted(fits::ATAN) * z).mul_add(slope, slope);
    steep.select(from_quarter_turns(1.0, angle), angle)
}

#[inline(always)]
pub fn atan<S: Simd, V: Floats<S>>(x: V) -> V {
    let steep = x.abs().simd_gt(x.of(1.0));
    first_quadrant(steep.select(x.of(1.0) / x, x).abs(), steep).times_sign(x)
}

#[inline(always)]
pub fn atan2<S: Simd, V: Floats<S>>(y: V, x: V) -> V {
    let (rise, run, zero) = (y.abs(), x.abs(), x.of(0.0));
    let steep = rise.simd_gt(run);
    let slope = steep.select(run, rise) / steep.select(rise, run);
    // Two zeros or two infinities have no ratio.
    let slope = rise.simd_eq(run).select(run.simd_eq(zero).select(zero, x.of(1.0)), slope);
    let angle = first_quadrant(slope, steep);
    x.is_sign_negative().select(from_quarter_turns(2.0, angle), angle).times_sign(y)
}

#[inline(always)]
pub fn hypot<S: Simd, V: Floats<S>>(x: V, y: V) -> V {
    let (x, y, infinity) = (x.abs(), y.abs(), x.of(f64::INFINITY));
    let (larger, least) = (at_least(x, y), x.either(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE));
    // Scaling by a power of two near the larger is exact, and keeps the squares in range.
    let unit = at_most(at_least(larger, least), x.of(1.0) / least).leading(1);
    let inverse = V::from_bits(x.of(1.0).to_bits() + x.of(1.0).to_bits() - unit.to_bits());
    let (a, b) = (x * inverse, y * inverse);
    (x.simd_eq(infinity) | y.simd_eq(infinity)).select(infinity, a.mul_add(a, b * b).sqrt() * unit)
}
