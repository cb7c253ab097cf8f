//! The Rust type behind each dtype.

use bytemuck::{Pod, Zeroable};
pub use half::{bf16, f16};
pub use num_complex::{Complex32 as c64, Complex64 as c128};

use crate::DType;

/// A byte, true unless zero. Outside memory may hold any byte, which Rust's `bool` may not.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Bool(pub u8);

// SAFETY: `Bool` is a transparent `u8`, so zero is a valid value.
unsafe impl Zeroable for Bool {}
// SAFETY: `Bool` is a transparent `u8`, so any byte is a valid value.
unsafe impl Pod for Bool {}

impl Bool {
    #[inline(always)]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Self {
        Self(value as u8)
    }
}

/// Conversions are C's: integers wrap, floats truncate, and a complex number gives its real part.
pub trait Element: Pod + Send + Sync + PartialEq + std::fmt::Debug {
    const DTYPE: DType;

    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
}

macro_rules! elements {
    ($($type:ty, $dtype:ident, |$x:ident| $real:expr, |$v:ident| $from_f64:expr, $from_i64:expr;)+) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                let $x = self;
                $real as f64
            }

            #[inline(always)]
            fn to_i64(self) -> i64 {
                let $x = self;
                $real as i64
            }

            #[inline(always)]
            fn from_f64($v: f64) -> Self {
                $from_f64
            }

            #[inline(always)]
            fn from_i64($v: i64) -> Self {
                $from_i64
            }
        }
    )+};
}

elements! {
    Bool, Bool, |x| x.get() as u8, |v| (v != 0.0).into(), (v != 0).into();
    i8, I8, |x| x, |v| v as i64 as i8, v as i8;
    i16, I16, |x| x, |v| v as i64 as i16, v as i16;
    i32, I32, |x| x, |v| v as i64 as i32, v as i32;
    i64, I64, |x| x, |v| v as i64, v;
    u8, U8, |x| x, |v| v as i64 as u8, v as u8;
    u16, U16, |x| x, |v| v as i64 as u16, v as u16;
    u32, U32, |x| x, |v| v as i64 as u32, v as u32;
    u64, U64, |x| x, |v| if v < 0.0 { v as i64 as u64 } else { v as u64 }, v as u64;
    f16, F16, |x| x.to_f32(), |v| f16::from_f64(v), f16::from_f64(v as f64);
    bf16, BF16, |x| x.to_f32(), |v| bf16::from_f64(v), bf16::from_f64(v as f64);
    f32, F32, |x| x, |v| v as f32, v as f32;
    f64, F64, |x| x, |v| v, v as f64;
    c64, C64, |x| x.re, |v| (v as f32).into(), (v as f32).into();
    c128, C128, |x| x.re, |v| v.into(), (v as f64).into();
}
