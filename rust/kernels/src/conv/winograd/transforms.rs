//! Winograd's transforms along one axis, for the points 0, some pairs ±a, and infinity.
//!
//! With `PAIRS` pairs a tile spans `2 * PAIRS + 2` inputs. With none, the axis is left alone.

use crate::simd::*;
use crate::unrolled;

pub const MAX_POINTS: usize = 8;

/// Near 1 on both sides, which keeps rounding errors small, and exact in binary.
const fn pairs(count: usize) -> [f32; 3] {
    match count {
        2 => [0.625, 1.5, 0.0],
        _ => [1.0, 2.0, 0.5],
    }
}

#[inline(always)]
pub const fn points(pairs: usize) -> usize {
    if pairs == 0 { 1 } else { 2 * pairs + 2 }
}

/// The number of outputs that one tile gives along an axis.
#[inline(always)]
pub const fn outputs(pairs: usize) -> usize {
    [1, 2, 4, 4][pairs]
}

/// The number of taps that one tile can take along an axis.
#[inline(always)]
pub const fn taps(pairs: usize) -> usize {
    points(pairs) + 1 - outputs(pairs)
}

/// The coefficients of the product of `y - a²` over each pair but `without`, lowest first.
const fn polynomial(count: usize, without: usize) -> [f32; 4] {
    let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0], 0);
    while pair < count {
        if pair != without {
            let root = pairs(count)[pair] * pairs(count)[pair];
            let [a, b, c, d] = product;
            product = [-root * a, a - root * b, b - root * c, c - root * d];
        }
        pair += 1;
    }
    product
}

/// Every other value from `first`, weighted by a polynomial whose last coefficient is 1.
#[inline(always)]
fn weighted<S: Simd>(
    x: &[S::f32s; MAX_POINTS],
    first: usize,
    polynomial: [f32; 4],
    degree: usize,
) -> S::f32s {
    let mut sum = x[first + 2 * degree];
    for power in 0..degree {
        sum = x[first + 2 * power].mul_add(polynomial[power], sum);
    }
    sum
}

#[inline(always)]
pub fn of_inputs<S: Simd, const PAIRS: usize>(x: [S::f32s; MAX_POINTS]) -> [S::f32s; MAX_POINTS] {
    let mut at = x;
    if PAIRS > 0 {
        let all = const { polynomial(PAIRS, usize::MAX) };
        at[0] = weighted::<S>(&x, 0, all, PAIRS);
        at[2 * PAIRS + 1] = weighted::<S>(&x, 1, all, PAIRS);
        unrolled!(const PAIR in [0, 1, 2] {
            if PAIR < PAIRS {
                let (others, a) = const { (polynomial(PAIRS, PAIR), pairs(PAIRS)[PAIR]) };
                let odd = weighted::<S>(&x, 1, others, PAIRS - 1);
                let even = weighted::<S>(&x, 2, others, PAIRS - 1);
                (at[2 * PAIR + 1], at[2 * PAIR + 2]) = (odd.mul_add(a, even), odd.mul_add(-a, even));
            }
        });
    }
    at
}

#[inline(always)]
pub fn to_outputs<S: Simd, const PAIRS: usize>(at: [S::f32s; MAX_POINTS]) -> [S::f32s; 4] {
    let mut y = [at[0]; 4];
    let last = outputs(PAIRS) - 1;
    unrolled!(const PAIR in [0, 1, 2] {
        if PAIR < PAIRS {
            let (plus, minus) = (at[2 * PAIR + 1], at[2 * PAIR + 2]);
            let parts = [plus + minus, plus - minus];
            let a = const { pairs(PAIRS)[PAIR] };
            let powers = [1.0, a, a * a, a * a * a];
            y[0] += parts[0];
            unrolled!(output in [1, 2, 3] {
                let (part, power) = (parts[output % 2], powers[output]);
                if output <= last {
                    y[output] = match (PAIR, output == last) {
                        (0, true) => part.mul_add(power, at[2 * PAIRS + 1]),
                        (0, false) => part * power,
                        _ => part.mul_add(power, y[output]),
                    };
                }
            });
        }
    });
    y
}

/// The share of `tap` in the weight at `point`.
pub fn weight_share(count: usize, point: usize, tap: usize) -> f64 {
    if point + 1 == points(count) {
        return f64::from(tap + 1 == taps(count));
    }
    let scale: f64 = (0..points(count) - 1)
        .filter(|&other| other != point)
        .map(|other| position(count, point) - position(count, other))
        .product();
    position(count, point).powi(tap as i32) / scale
}

/// The share of the weight at `point` in `tap`: the first output for an input of one 1.
pub fn tap_share(count: usize, point: usize, tap: usize) -> f64 {
    let coefficient = |polynomial: [f32; 4], power: usize| f64::from(polynomial[power]);
    match point {
        _ if count == 0 => 1.0,
        _ if point + 1 == points(count) => 0.0,
        0 if tap.is_multiple_of(2) => coefficient(polynomial(count, usize::MAX), tap / 2),
        _ if point == 0 || tap == 0 => 0.0,
        _ => {
            let factor = if tap.is_multiple_of(2) { 1.0 } else { position(count, point) };
            factor * coefficient(polynomial(count, (point - 1) / 2), (tap - 1) / 2)
        }
    }
}

fn position(count: usize, point: usize) -> f64 {
    match point {
        0 => 0.0,
        _ if point % 2 == 1 => pairs(count)[point / 2].into(),
        _ => -position(count, point - 1),
    }
}
