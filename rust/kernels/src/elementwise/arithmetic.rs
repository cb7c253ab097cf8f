//! Exact arithmetic, rounding and limits. Integers wrap.

use super::analytic;
use super::chunk::*;
use crate::simd::*;
use crate::vecmath::{Floats, Real, at_least, at_most, larger, smaller};

/// Copies elements of any type of `size` bytes.
pub fn copy(size: usize) -> Option<Kernel> {
    by_type!(of_size(size); U8 U16 U32 U64 C128 => lanes!(|x| x);)
}

/// Gives zeros for elements of `size` bytes.
pub fn zero(size: usize) -> Option<Kernel> {
    by_type!(of_size(size); U8 U16 U32 U64 => lanes!(|_x| 0);)
}

pub(super) fn of_size(size: usize) -> Type {
    [Type::U8, Type::U16, Type::U32, Type::U64, Type::C128][size.ilog2() as usize]
}

pub fn add(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        Bool => super::logical_or(ty)?;
        U8 U16 U32 U64 => lanes!(|a, b| a.wrapping_add(b));
        F32 F64 => vectors!(LIGHT, |a, b| a + b);
        C64 C128 => on_parts!(add, a, b);
    )
}

pub fn subtract(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        U8 U16 U32 U64 => lanes!(|a, b| a.wrapping_sub(b));
        F32 F64 => vectors!(LIGHT, |a, b| a - b);
        C64 C128 => on_parts!(subtract, a, b);
    )
}

pub fn multiply(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        Bool => super::logical_and(ty)?;
        U8 U16 U32 U64 => lanes!(|a, b| a.wrapping_mul(b));
        F32 F64 => vectors!(LIGHT, |a, b| a * b);
        C64 C128 => lanes!(|a, b| a * b);
    )
}

pub fn square(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned(); U8 U16 U32 U64 F32 F64 C64 C128 => {
        fn run(chunk: &Chunk) {
            let both = Chunk { inputs: [chunk.inputs[0]; 3], ..*chunk };
            (multiply(<T as Typed>::TYPE).expect("the type multiplies").run)(&both);
        }
        Kernel::new(run, &[size_of::<T>()], size_of::<T>(), LIGHT)
    };)
}

pub fn negative(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        U8 U16 U32 U64 => lanes!(|x| x.wrapping_neg());
        F32 F64 => vectors!(LIGHT, |x| -x);
        C64 C128 => on_parts!(negative, x);
    )
}

/// Of real numbers; the size of a complex one is the [`super::hypot`] of its parts.
pub fn abs(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        Bool U8 U16 U32 U64 => copy(size_of::<T>())?;
        I8 I16 I32 I64 => lanes!(|x| x.wrapping_abs());
        F32 F64 => vectors!(LIGHT, |x| x.abs());
    )
}

pub fn sign(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U64 => lanes!(|x| x.min(1));
        I8 I32 I64 => lanes!(|x| x.clamp(-1, 1));
        F32 F64 => vectors!(LIGHT, |x| {
            x.abs().simd_gt(x.of(0.0)).select(x.of(1.0).times_sign(x), x.abs())
        });
        C128 => serial!(|z| analytic::sign(z));
    )
}

pub fn maximum(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        Bool => super::logical_or(ty)?;
        U8 U16 U32 U64 I8 I16 I32 I64 => lanes!(|a, b| a.max(b));
        F32 F64 => vectors!(LIGHT, |a, b| larger(a, b));
    )
}

pub fn minimum(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        Bool => super::logical_and(ty)?;
        U8 U16 U32 U64 I8 I16 I32 I64 => lanes!(|a, b| a.min(b));
        F32 F64 => vectors!(LIGHT, |a, b| smaller(a, b));
    )
}

pub fn clip(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U8 U64 I8 I32 I64 => lanes!(|x, low, high| x.max(low).min(high));
        F32 F64 => {
            fn run(chunk: &Chunk) {
                let is_number = |input| chunk.uniform::<T>(input).is_some_and(|x| !x.is_nan());
                let kernel = match is_number(1) && is_number(2) {
                    true => vectors!(LIGHT, |x, low, high| at_most(at_least(x, low), high)),
                    false => vectors!(LIGHT, |x, low, high| smaller(larger(x, low), high)),
                };
                (kernel.run)(chunk);
            }
            Kernel::new(run, &[size_of::<T>(); 3], size_of::<T>(), LIGHT)
        };
    )
}

pub fn relu(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U8 U16 U32 U64 => copy(size_of::<T>())?;
        I8 I32 I64 => lanes!(|x| x.max(0));
        F32 F64 => vectors!(LIGHT, |x| at_least(x, x.of(0.0)));
    )
}

pub fn leaky_relu(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U64 => lanes!(|x, _slope| x);
        I64 => lanes!(|x, slope| if x < 0 { x.wrapping_mul(slope) } else { x });
        F32 F64 => vectors!(LIGHT, |x, slope| x.simd_lt(x.of(0.0)).select(x * slope, x));
    )
}

macro_rules! roundings {
    ($($name:ident, |$x:ident| $value:expr;)+) => {$(
        pub fn $name(ty: Type) -> Option<Kernel> {
            by_type!(ty.unsigned();
                Bool U8 U16 U32 U64 => copy(size_of::<T>())?;
                F32 F64 => vectors!(LIGHT, |$x| $value);
                C64 C128 => on_parts!($name, x);
            )
        }
    )+};
}

roundings! {
    floor, |x| x.floor();
    ceil, |x| x.ceil();
    trunc, |x| x.trunc();
    round, |x| x.round_ties_even();
    round_away, |x| x.round();
}

pub fn copysign(ty: Type) -> Option<Kernel> {
    by_type!(ty; F32 F64 => vectors!(LIGHT, |a, b| a.copysign(b));)
}

/// Steps the bits of `from` towards `to`, in a float format whose infinity has the given bits.
macro_rules! next_bits {
    ($bits:ty, $signed:ty, $infinity:expr) => {
        lanes!(|from: $bits, to: $bits| -> $bits {
            let sign = 1 << (<$bits>::BITS - 1);
            let (from_size, to_size) = (from & !sign, to & !sign);
            let opposite = ((from ^ to) as $signed) < 0;
            if from_size.max(to_size) > $infinity {
                !sign
            } else if from == to || from_size | to_size == 0 {
                to
            } else if from_size == 0 {
                to & sign | 1
            } else if opposite || to_size < from_size {
                from - 1
            } else {
                from + 1
            }
        })
    };
}

pub fn nextafter(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F16 => next_bits!(u16, i16, 0x7c00);
        BF16 => next_bits!(u16, i16, 0x7f80);
        F32 => next_bits!(u32, i32, f32::INFINITY.to_bits());
        F64 => next_bits!(u64, i64, f64::INFINITY.to_bits());
    )
}

pub fn conj(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        Bool U8 U16 U32 U64 F32 F64 => copy(size_of::<T>())?;
        // The sign of the second part, in little-endian order.
        C64 => lanes!(|z: u64| -> u64 { z ^ 1 << 63 });
        C128 => lanes!(|z| z.conj());
    )
}

pub fn real(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        Bool U8 U16 U32 U64 F32 F64 => copy(size_of::<T>())?;
        C64 => lanes!(|z: T| -> f32 { z.re });
        C128 => lanes!(|z: T| -> f64 { z.re });
    )
}

pub fn imag(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        Bool U8 U16 U32 U64 F32 F64 => zero(size_of::<T>())?;
        C64 => lanes!(|z: T| -> f32 { z.im });
        C128 => lanes!(|z: T| -> f64 { z.im });
    )
}

/// Joins real and imaginary parts of type `ty`.
pub fn complex(ty: Type) -> Option<Kernel> {
    by_type!(ty; F32 F64 => lanes!(|re: T, im: T| -> [T; 2] { [re, im] });)
}

pub fn positive(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned(); Bool U8 U16 U32 U64 F16 BF16 F32 F64 C64 C128 => copy(size_of::<T>())?;)
}
