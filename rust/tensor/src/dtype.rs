//! The element types, and dispatch over them.

use std::fmt;

use tenvoy_runtime::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DTypeKind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
    /// These types are only moved and cast, never computed in. Each element takes a byte, even if
    /// it has fewer than 8 bits.
    Storage,
}

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $size:literal, $kind:ident;)+) => {
        /// Numbered as in ONNX. The numbers are part of the host interface.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType { $($variant = $code),+ }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            /// The bytes that one element takes.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size),+ }
            }

            #[inline]
            pub const fn kind(self) -> DTypeKind {
                match self { $(Self::$variant => DTypeKind::$kind),+ }
            }

            pub fn from_code(code: i64) -> Result<Self> {
                match code {
                    $($code => Ok(Self::$variant),)+
                    _ => Err(error!(Unsupported, "element type {code} is not supported")),
                }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", 4, Float;
    U8 = 2, "uint8", 1, Unsigned;
    I8 = 3, "int8", 1, Signed;
    U16 = 4, "uint16", 2, Unsigned;
    I16 = 5, "int16", 2, Signed;
    I32 = 6, "int32", 4, Signed;
    I64 = 7, "int64", 8, Signed;
    Bool = 9, "bool", 1, Bool;
    F16 = 10, "float16", 2, Float;
    F64 = 11, "float64", 8, Float;
    U32 = 12, "uint32", 4, Unsigned;
    U64 = 13, "uint64", 8, Unsigned;
    C64 = 14, "complex64", 8, Complex;
    C128 = 15, "complex128", 16, Complex;
    BF16 = 16, "bfloat16", 2, Float;
    F8E4M3FN = 17, "float8_e4m3fn", 1, Storage;
    F8E4M3FNUZ = 18, "float8_e4m3fnuz", 1, Storage;
    F8E5M2 = 19, "float8_e5m2", 1, Storage;
    F8E5M2FNUZ = 20, "float8_e5m2fnuz", 1, Storage;
    U4 = 21, "uint4", 1, Storage;
    I4 = 22, "int4", 1, Storage;
    F4E2M1 = 23, "float4_e2m1fn", 1, Storage;
    F8E8M0 = 24, "float8_e8m0fnu", 1, Storage;
    U2 = 25, "uint2", 1, Storage;
    I2 = 26, "int2", 1, Storage;
    F6E2M3 = 27, "float6_e2m3fn", 1, Storage;
    F6E3M2 = 28, "float6_e3m2fn", 1, Storage;
}

impl DType {
    pub fn from_name(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| error!(Type, "there is no dtype {name:?}"))
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), DTypeKind::Signed | DTypeKind::Unsigned)
    }

    pub fn is_float(self) -> bool {
        self.kind() == DTypeKind::Float
    }

    /// The type that arithmetic happens in: float32 for the half-precision types.
    pub fn computed_as(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) { Self::F32 } else { self }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// `match_dtype!(dtype, [floats, integers], T => expression)` evaluates the expression, a
/// `Result`, with `T` as the element type; any other dtype is a `Type` error.
///
/// The groups are `floats` (32 and 64 bits), `halves`, `signed`, `unsigned`, `integers`, `bools`,
/// `complexes` and `all`. Each type is another copy of the code, so list only what is needed.
#[macro_export]
macro_rules! match_dtype {
    ($dtype:expr, [$($group:ident),+], $T:ident => $body:expr) => {
        $crate::match_dtype!(@ [$($group)+] [] $dtype, $T => $body)
    };
    (@ [all $($g:ident)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [floats halves integers bools complexes $($g)*] $($rest)+)
    };
    (@ [integers $($g:ident)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [signed unsigned $($g)*] $($rest)+)
    };
    (@ [floats $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* F32 f32, F64 f64,] $($rest)+)
    };
    (@ [halves $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* F16 $crate::f16, BF16 $crate::bf16,] $($rest)+)
    };
    (@ [signed $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* I8 i8, I16 i16, I32 i32, I64 i64,] $($rest)+)
    };
    (@ [unsigned $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* U8 u8, U16 u16, U32 u32, U64 u64,] $($rest)+)
    };
    (@ [bools $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* Bool $crate::Bool,] $($rest)+)
    };
    (@ [complexes $($g:ident)*] [$($t:tt)*] $($rest:tt)+) => {
        $crate::match_dtype!(@ [$($g)*] [$($t)* C64 $crate::c64, C128 $crate::c128,] $($rest)+)
    };
    (@ [] [$($variant:ident $type:ty,)+] $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })+
            other => Err($crate::prelude::error!(Type, "{other} is not supported")),
        }
    };
}

/// `match_size!(dtype, T => expression)`: for ops that only move data, `T` is any type of the
/// element's size.
#[macro_export]
macro_rules! match_size {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::match_size!(@ $dtype, $T => $body; 1 u8, 2 u16, 4 u32, 8 u64, _ [u64; 2])
    };
    (@ $dtype:expr, $T:ident => $body:expr; $($size:tt $type:ty),+) => {
        match $dtype.size() {
            $($size => {
                type $T = $type;
                $body
            })+
        }
    };
}
