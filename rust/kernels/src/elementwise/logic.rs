//! Comparisons, tests, bit operations and selection. A boolean result is a byte, 0 or 1.

use super::arithmetic::of_size;
use super::chunk::*;
use crate::simd::*;

macro_rules! test {
    (|$($x:ident),+| $holds:expr) => { lanes!(|$($x: T),+| -> u8 { $holds as u8 }) };
}

pub fn equal(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        U8 U16 U32 U64 F32 F64 => test!(|a, b| a == b);
        C64 C128 => test!(|a, b| (a.re == b.re) & (a.im == b.im));
    )
}

pub fn not_equal(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned();
        U8 U16 U32 U64 F32 F64 => test!(|a, b| a != b);
        C64 C128 => test!(|a, b| (a.re != b.re) | (a.im != b.im));
    )
}

pub fn less(ty: Type) -> Option<Kernel> {
    by_type!(ty; U8 U16 U32 U64 I8 I16 I32 I64 F32 F64 => test!(|a, b| a.lt(&b));)
}

pub fn less_equal(ty: Type) -> Option<Kernel> {
    by_type!(ty; U8 U16 U32 U64 I8 I16 I32 I64 F32 F64 => test!(|a, b| a <= b);)
}

/// Whether an int64 is above a uint64, and whether it is below. No type holds both exactly.
pub fn signed_against_unsigned() -> [Kernel; 2] {
    [
        lanes!(|a: i64, b: u64| -> u8 { ((a >= 0) & (a as u64 > b)) as u8 }),
        lanes!(|a: i64, b: u64| -> u8 { ((a < 0) | ((a as u64) < b)) as u8 }),
    ]
}

pub fn isnan(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => test!(|x| x.is_nan());
        C64 C128 => test!(|z| z.re.is_nan() | z.im.is_nan());
    )
}

pub fn isinf(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => test!(|x| x.abs() == T::INFINITY);
        C128 => test!(|z| z.re.is_infinite() | z.im.is_infinite());
    )
}

pub fn isfinite(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        F32 F64 => test!(|x| x.is_finite());
        C128 => test!(|z| z.re.is_finite() & z.im.is_finite());
    )
}

pub fn signbit(ty: Type) -> Option<Kernel> {
    by_type!(ty; F32 F64 => test!(|x| x.is_sign_negative());)
}

pub fn logical_and(ty: Type) -> Option<Kernel> {
    by_type!(ty; Bool => bytes!(|a, b| a.min(b).min(1));)
}

pub fn logical_or(ty: Type) -> Option<Kernel> {
    by_type!(ty; Bool => bytes!(|a, b| (a | b).min(1));)
}

pub fn logical_xor(ty: Type) -> Option<Kernel> {
    by_type!(ty; Bool => bytes!(|a, b| a.min(1) ^ b.min(1));)
}

pub fn logical_not(ty: Type) -> Option<Kernel> {
    by_type!(ty; Bool => bytes!(|x| x.min(1) ^ 1);)
}

macro_rules! bitwise {
    ($($name:ident, $logical:ident, |$($x:ident),+| $value:expr;)+) => {$(
        pub fn $name(ty: Type) -> Option<Kernel> {
            by_type!(ty.unsigned();
                Bool => $logical(ty)?;
                U8 => bytes!(|$($x),+| $value);
                U16 U32 U64 => lanes!(|$($x),+| $value);
            )
        }
    )+};
}

bitwise! {
    bitwise_and, logical_and, |a, b| a & b;
    bitwise_or, logical_or, |a, b| a | b;
    bitwise_xor, logical_xor, |a, b| a ^ b;
    bitwise_invert, logical_not, |x| !x;
}

/// A shift by a count that may vary, with quicker code for one that does not. A count that is
/// negative or past the width shifts every bit out, which leaves `emptied`.
macro_rules! shift {
    ($shift:ident, |$x:ident| $emptied:expr) => {{
        #[inline(always)]
        fn shifted($x: T, count: T) -> T {
            if (count as u64) < T::BITS as u64 { $x.$shift(count as u32) } else { $emptied }
        }
        fn run(chunk: &Chunk) {
            if chunk.uniform::<T>(1).is_none() {
                return (lanes!(|x, count| shifted(x, count)).run)(chunk);
            }
            (groups!(LIGHT, |_; x: T, count: T| -> T { map_group!(|x| shifted(x, count[0])) }).run)(
                chunk,
            )
        }
        Kernel::new(run, &[size_of::<T>(); 2], size_of::<T>(), LIGHT)
    }};
}

pub fn bitwise_left_shift(ty: Type) -> Option<Kernel> {
    by_type!(ty.unsigned(); U32 U64 => shift!(wrapping_shl, |x| 0);)
}

pub fn bitwise_right_shift(ty: Type) -> Option<Kernel> {
    by_type!(ty;
        U32 U64 => shift!(wrapping_shr, |x| 0);
        I32 I64 => shift!(wrapping_shr, |x| x >> (T::BITS - 1));
    )
}

/// Picks between elements of any type of `size` bytes.
pub fn select(size: usize) -> Option<Kernel> {
    by_type!(of_size(size);
        U8 U16 U32 U64 => lanes!(|pick: u8, a: T, b: T| -> T {
            b ^ ((a ^ b) & ((pick != 0) as T).wrapping_neg())
        });
        C128 => serial!(|pick: u8, a: T, b: T| -> T { if pick != 0 { a } else { b } });
    )
}
