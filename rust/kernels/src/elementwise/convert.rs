//! Conversions between number types. Integers wrap, and floats truncate towards zero first.

use super::chunk::*;
use crate::simd::*;

/// Floats to integers. A value past 64 bits saturates before it wraps, and NaN gives zero.
macro_rules! truncate {
    ($to:ty) => {
        groups!(LIGHT, |_; x: T| -> $to {
            #[cold]
            #[inline(never)]
            fn one_by_one(x: &[T; GROUP]) -> [$to; GROUP] {
                let unsigned = <$to>::MIN == 0;
                map_group!(|x| if unsigned && x > 0.0 { x as u64 as $to } else { x as i64 as $to })
            }
            let mut fits = true;
            for lane in 0..GROUP {
                fits &= x[lane].abs() < (1u64 << (<$to>::BITS - 1)) as T;
            }
            if !fits {
                one_by_one(&{ x })
            } else if <$to>::BITS == 32 {
                // SAFETY: each value fits, as checked.
                map_group!(|x| unsafe { x.to_int_unchecked::<i32>() } as $to)
            } else {
                // SAFETY: the loop above has checked that each value fits.
                map_group!(|x| unsafe { x.to_int_unchecked::<i64>() } as $to)
            }
        })
    };
}

macro_rules! cast {
    ($from:expr; $($variant:ident)+ => $to:ty) => {
        by_type!($from; $($variant)+ => lanes!(|x: T| -> $to { x as $to });)
    };
}

/// The kernel of a conversion that takes one step. The others go through a wider type.
pub fn conversion(from: Type, to: Type) -> Option<Kernel> {
    match to {
        Type::Bool => by_type!(from.unsigned();
            U8 U16 U32 U64 F32 F64 => lanes!(|x: T| -> u8 { (x != 0 as T) as u8 });
            C128 => lanes!(|z: T| -> u8 { ((z.re != 0.0) | (z.im != 0.0)) as u8 });
        ),
        Type::U8 if from == Type::Bool => conversion(Type::U8, Type::Bool),
        Type::U8 | Type::I8 => cast!(from.unsigned(); U16 U32 U64 => u8),
        Type::U16 | Type::I16 => {
            cast!(from.unsigned(); U32 U64 => u16).or(cast!(from; U8 I8 => u16))
        }
        Type::U32 | Type::I32 => cast!(from.unsigned(); U64 => u32)
            .or(cast!(from; U8 I8 U16 I16 => u32))
            .or(by_type!(from; F32 F64 => truncate!(i32);)),
        Type::I64 if matches!(from, Type::F32 | Type::F64) => {
            by_type!(from; F32 F64 => truncate!(i64);)
        }
        Type::U64 if from == Type::F64 => by_type!(from; F64 => truncate!(u64);),
        Type::U64 | Type::I64 => cast!(from; U8 I8 U16 I16 U32 I32 => u64),
        Type::F16 => {
            by_type!(from; F32 => groups!(LIGHT, |_; x: f32| -> u16 { to_halves::<S>(x) });)
        }
        Type::BF16 => by_type!(from; F32 => lanes!(|x: f32| -> u16 { to_brain(x) });),
        Type::F32 => cast!(from; U8 I8 U16 I16 U32 I32 U64 I64 F64 => f32).or(by_type!(from;
            F16 => groups!(LIGHT, |_; x: u16| -> f32 { from_halves::<S>(x) });
            BF16 => lanes!(|x: u16| -> u32 { (x as u32) << 16 });
            C64 => super::real(from)?;
        )),
        Type::F64 => cast!(from; U32 I32 U64 I64 F32 => f64).or(by_type!(from;
            C128 => super::real(from)?;
        )),
        Type::C64 => by_type!(from;
            F32 => lanes!(|x: f32| -> [f32; 2] { [x, 0.0] });
            C128 => lanes!(|z: T| -> [f32; 2] { [z.re as f32, z.im as f32] });
        ),
        Type::C128 => by_type!(from;
            F64 => lanes!(|x: f64| -> [f64; 2] { [x, 0.0] });
            C64 => lanes!(|z: T| -> [f64; 2] { [z.re as f64, z.im as f64] });
        ),
    }
}

/// Float64 to float32 with the last bit set if anything was lost, so that rounding the result
/// to a still narrower type is the same as rounding once.
pub fn narrow_to_odd() -> Kernel {
    lanes!(|x: f64| -> u32 {
        let nearest = x as f32;
        let (size, wanted) = ((nearest as f64).abs(), x.abs());
        (nearest.to_bits() - (size > wanted) as u32) | (size != wanted) as u32
    })
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(clippy::extra_unused_type_parameters))]
fn to_halves<S: Simd>(x: [f32; GROUP]) -> [u16; GROUP] {
    #[cfg(target_arch = "x86_64")]
    if S::u8s::LEN >= 32 {
        use std::arch::x86_64::{__m256, _MM_FROUND_TO_NEAREST_INT as NEAREST, _mm256_cvtps_ph};
        let [low, high]: [__m256; 2] = bytemuck::cast(x);
        // SAFETY: the levels with vectors this wide include F16C.
        return bytemuck::cast(unsafe {
            [_mm256_cvtps_ph::<NEAREST>(low), _mm256_cvtps_ph::<NEAREST>(high)]
        });
    }
    map_group!(|x| to_half(x))
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(clippy::extra_unused_type_parameters))]
fn from_halves<S: Simd>(x: [u16; GROUP]) -> [f32; GROUP] {
    #[cfg(target_arch = "x86_64")]
    if S::u8s::LEN >= 32 {
        use std::arch::x86_64::{__m128i, _mm256_cvtph_ps};
        let [low, high]: [__m128i; 2] = bytemuck::cast(x);
        // SAFETY: the levels with vectors this wide include F16C.
        return bytemuck::cast(unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] });
    }
    map_group!(|x| from_half(x))
}

const HALF_REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_HALF: u32 = HALF_REBIAS + (1 << 23);

#[inline(always)]
fn from_half(half: u16) -> f32 {
    let shifted = (half as u32 & 0x7fff) << 13;
    let subnormal = f32::from_bits(shifted + LEAST_NORMAL_HALF) - f32::from_bits(LEAST_NORMAL_HALF);
    let rebias = if shifted as i32 >= 0x7c00 << 13 { 2 * HALF_REBIAS } else { HALF_REBIAS };
    let size = if (shifted as i32) < 1 << 23 { subnormal.to_bits() } else { shifted + rebias };
    f32::from_bits(size | (half as u32 & 0x8000) << 16)
}

#[inline(always)]
fn to_half(x: f32) -> u16 {
    let bits = x.abs().to_bits() as i32;
    // The last place of ½ is that of a subnormal half, so this sum does the rounding.
    let subnormal = (x.abs() + 0.5).to_bits() as i32 - 0.5f32.to_bits() as i32;
    let normal = ((bits - HALF_REBIAS as i32 + 0xfff + (bits >> 13 & 1)) >> 13).min(0x7c00);
    let size = if bits < LEAST_NORMAL_HALF as i32 { subnormal } else { normal };
    (size as u32 | if x.is_nan() { 0x200 } else { 0 } | x.to_bits() >> 16 & 0x8000) as u16
}

#[inline(always)]
fn to_brain(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    ((if x.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16
}
