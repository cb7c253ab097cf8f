//! Quotients and remainders, as NumPy has them. An integer divided by zero gives zero.

use super::analytic;
use super::chunk::*;
use crate::simd::*;
use crate::vecmath::{Floats, Real};

pub fn divide(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => vectors!(LIGHT, |a, b| a / b);
        C64 C128 => lanes!(|a, b| analytic::divide(a, b));
    )
}

pub fn reciprocal(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => vectors!(LIGHT, |x| x.of(1.0) / x);
        C128 => lanes!(|z| analytic::divide(T::ONE, z));
    )
}

/// The exact remainder with the sign of `a`.
#[inline(always)]
fn truncated_remainder<S: Simd>(a: S::f64s, b: S::f64s) -> S::f64s {
    #[cold]
    #[inline(never)]
    fn one_by_one(a: &mut [f64], b: &[f64]) {
        a.iter_mut().zip(b).for_each(|(a, b)| *a %= b);
    }
    let (size, divisor) = (a.abs(), b.abs());
    let quotient = (size / divisor).trunc();
    // A quotient of 26 bits times either half of the divisor is exact.
    if (quotient.simd_lt((1 << 26) as f64) & divisor.simd_lt(1e299)).all_true() {
        let high = divisor.leading(26);
        let rest = (size - quotient * high) - quotient * (divisor - high);
        return rest.simd_lt(0.0).select(rest + divisor, rest).copysign(a);
    }
    let (mut a, b) = (a, b);
    one_by_one(a.as_mut_slice(), b.as_slice());
    a
}

/// Where flooring the quotient differs from truncating it.
#[inline(always)]
fn rounds_down<S: Simd>(rest: S::f64s, b: S::f64s) -> S::mask64s {
    rest.times_sign(b).simd_lt(0.0)
}

#[inline(always)]
fn floored_quotient<S: Simd>(a: S::f64s, b: S::f64s) -> S::f64s {
    let rest = truncated_remainder::<S>(a, b);
    let quotient = (a - rest) / b;
    let quotient = rounds_down::<S>(rest, b).select(quotient - 1.0, quotient);
    // It is a whole number but for rounding.
    let below = quotient.floor();
    let floored = (quotient - below).simd_gt(0.5).select(below + 1.0, below);
    b.simd_eq(0.0).select(a / b, floored.copysign(a.times_sign(b)))
}

/// The integer kernel of an op, given on a truncated quotient and its remainder, and on floats.
/// Integers of up to 51 bits divide exactly as float64, which has vector division.
macro_rules! integer_division {
    (|$b:ident, $quotient:ident, $rest:ident| $exact:expr, |$x:ident, $y:ident| $float:expr) => {{
        #[inline(never)]
        #[allow(unused_comparisons, unused_variables)]
        fn one_by_one(a: &[T; GROUP], b: &[T; GROUP]) -> [T; GROUP] {
            map_group!(|a, b| match b {
                0 => 0,
                $b => {
                    let ($quotient, $rest) = (a.wrapping_div($b), a.wrapping_rem($b));
                    $exact
                }
            })
        }
        groups!(HEAVY, |simd; a: T, b: T| -> T {
            let mut out = [0; GROUP];
            let (wide_a, wide_b) = (map_group!(|a| a as i64), map_group!(|b| b as i64));
            let (zero, mut outside) = (f64::ROUNDER.to_bits(), 0);
            let bias = if T::MIN == 0 { 0 } else { 1 << 50 };
            for lane in 0..GROUP {
                outside |= wide_a[lane].wrapping_add(bias) | wide_b[lane].wrapping_add(bias);
            }
            if size_of::<T>() == 8 && outside >> 51 != 0 {
                out = one_by_one(&{ a }, &{ b });
            } else {
                for vector in 0..GROUP / S::f64s::LEN {
                    let lanes = vector * S::f64s::LEN..(vector + 1) * S::f64s::LEN;
                    let $x = S::i64s::from_slice(simd, &wide_a[lanes.clone()]) + zero as i64;
                    let $y = S::i64s::from_slice(simd, &wide_b[lanes.clone()]) + zero as i64;
                    let $x = $x.bitcast::<S::f64s>() - f64::ROUNDER;
                    let $y = $y.bitcast::<S::f64s>() - f64::ROUNDER;
                    let value = $y.simd_eq(0.0).select($y, $float) + f64::ROUNDER;
                    let value = value.bitcast::<S::i64s>() - zero as i64;
                    for lane in 0..S::f64s::LEN {
                        out[lanes.start + lane] = value[lane] as T;
                    }
                }
            }
            out
        })
    }};
}

/// ⌊a / b⌋ for one nonzero `b`, by its inverse. Moved up by half of 1 / |b|, a quotient is too far
/// from any whole number for rounding to matter.
#[inline(always)]
fn floored_by_constant<S: Simd>(simd: S, a: [i32; GROUP], b: i32) -> [i32; GROUP] {
    let inverse = 1.0 / f64::from(b);
    let offset = 0.5 * inverse.abs() - 0.5;
    // Under these high bits, an unsigned word is the float 2⁵² plus that word.
    let high = S::i32s::splat(simd, 0x4330_0000);
    let mut out = [0; GROUP];
    for vector in 0..GROUP / S::i32s::LEN {
        let lanes = vector * S::i32s::LEN..(vector + 1) * S::i32s::LEN;
        let (first, second) =
            (S::i32s::from_slice(simd, &a[lanes.clone()]) ^ i32::MIN).interleave(high);
        let mut halves = [first, second];
        for half in &mut halves {
            let a = half.bitcast::<S::f64s>() - ((1u64 << 52) + (1 << 31)) as f64;
            *half = (a.mul_add(inverse, offset) + f64::ROUNDER).bitcast();
        }
        halves[0].deinterleave(halves[1]).0.store_slice(&mut out[lanes]);
    }
    out
}

/// The `general` int32 kernel, or `quick` where the divisor is the same throughout.
macro_rules! or_by_constant {
    ($general:expr, |$simd:ident, $a:ident, $b:ident| $quick:expr) => {{
        fn run(chunk: &Chunk) {
            let quick = groups!(LIGHT, |$simd; $a: i32, $b: i32| -> i32 { $quick });
            let constant = chunk.uniform::<i32>(1).is_some_and(|divisor| divisor != 0);
            (if constant { quick } else { $general }.run)(chunk);
        }
        Kernel::new(run, &[4; 2], 4, HEAVY)
    }};
}

pub fn floor_divide(ty: Type) -> Option<Kernel> {
    macro_rules! general {
        () => {
            integer_division!(
                |b, quotient, rest| quotient - (rest != 0 && (rest ^ b) < 0) as T,
                |a, b| (a / b).floor()
            )
        };
    }
    by_type!(ty;
        I32 => or_by_constant!(general!(), |simd, a, b| floored_by_constant(simd, a, b[0]));
        I64 => general!();
        U64 => trunc_divide(ty)?;
        F64 => vectors!(HEAVY, |a, b| floored_quotient::<S>(a, b));
    )
}

pub fn trunc_divide(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        I64 U64 => integer_division!(|b, quotient, rest| quotient, |a, b| (a / b).trunc());
        F32 F64 => vectors!(LIGHT, |a, b| (a / b).trunc());
    )
}

/// The remainder with the sign of the divisor.
pub fn remainder(ty: Type) -> Option<Kernel> {
    macro_rules! general {
        () => {
            integer_division!(
                |b, quotient, rest| if rest != 0 && (rest ^ b) < 0 { rest + b } else { rest },
                |a, b| a - (a / b).floor() * b
            )
        };
    }
    by_type!(ty;
        I32 => or_by_constant!(general!(), |simd, a, b| {
            let quotient = floored_by_constant(simd, a, b[0]);
            map_group!(|a, b, quotient| a.wrapping_sub(quotient.wrapping_mul(b)))
        });
        I64 => general!();
        U64 => fmod(ty)?;
        F64 => vectors!(HEAVY, |a, b| {
            let rest = truncated_remainder::<S>(a, b);
            rounds_down::<S>(rest, b).select(rest + b, rest).copysign(b)
        });
    )
}

/// The remainder with the sign of the dividend.
pub fn fmod(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        I64 U64 => integer_division!(|b, quotient, rest| rest, |a, b| a - (a / b).trunc() * b);
        F64 => vectors!(HEAVY, |a, b| truncated_remainder::<S>(a, b));
    )
}
