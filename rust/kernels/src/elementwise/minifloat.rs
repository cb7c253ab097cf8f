//! The storage types of 8 bits and fewer, one to a byte, converted by ONNX's rules.

use super::chunk::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Up,
    Down,
    Nearest,
}

/// How a format spends codes on what is not a finite number.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    Ieee,
    /// No infinity; all ones is NaN.
    NanAtTop,
    /// No infinity; negative zero is NaN.
    NanAtZero,
    None,
}

#[derive(Clone, Copy)]
struct Layout {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

impl Layout {
    const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the largest finite number.
    const fn largest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.mantissa_bits) - 1,
            Specials::NanAtTop => self.sign() - 2,
            Specials::NanAtZero | Specials::None => self.sign() - 1,
        }
    }

    /// What turns a code, shifted into place, into the bits of a float32.
    const fn rebias(self) -> u32 {
        ((127 - self.bias) as u32) << 23
    }

    #[inline(always)]
    fn decode(self, code: u8) -> f32 {
        let (sign, size) = (code as u32 & self.sign(), code as u32 & (self.sign() - 1));
        let normal = f32::from_bits((size << (23 - self.mantissa_bits)) + self.rebias());
        let subnormal = 2.0 * normal - f32::from_bits(self.rebias() + (1 << 23));
        let value = match self.specials {
            Specials::Ieee if size == self.largest() + 1 => f32::INFINITY,
            Specials::NanAtZero if size == 0 && sign != 0 => f32::NAN,
            _ if size > self.largest() => f32::NAN,
            _ if size >> self.mantissa_bits == 0 => subnormal,
            _ => normal,
        };
        if sign == 0 { value } else { -value }
    }

    #[inline(always)]
    fn encode(self, x: f32, saturate: bool) -> u8 {
        let (bits, dropped) = (x.abs().to_bits(), 23 - self.mantissa_bits);
        let size = if bits < self.rebias() + (1 << 23) {
            // This number's last place is the format's smallest step.
            let rounder = self.rebias() + ((dropped + 1) << 23);
            (x.abs() + f32::from_bits(rounder)).to_bits() - rounder
        } else {
            (bits - self.rebias() + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
        };
        let sign = if x.is_sign_negative() { self.sign() } else { 0 };
        let limit = self.largest() + (!saturate && self.specials != Specials::None) as u32;
        let size = size.min(limit);
        (match self.specials {
            Specials::Ieee if x.is_nan() => sign | (self.largest() + 3),
            Specials::NanAtTop if x.is_nan() => sign | (self.largest() + 1),
            Specials::NanAtZero if x.is_nan() => self.sign(),
            Specials::NanAtZero if size == 0 => 0,
            Specials::None if x.is_nan() => sign ^ self.sign(),
            _ => sign | size,
        }) as u8
    }
}

/// One storage type's kernels, to and from float32 or, for the integers, a byte.
#[derive(Clone, Copy)]
pub struct Codec {
    pub decode: Kernel,
    pub encode: Kernel,
}

/// Not inlined, so that the formats share one copy of the code.
#[inline(never)]
fn decode(chunk: &Chunk, layout: Layout) {
    for index in 0..chunk.len {
        chunk.write::<f32, f32>(index, layout.decode(chunk.read::<u8, u8>(0, index)));
    }
}

#[inline(never)]
fn encode(chunk: &Chunk, layout: Layout, saturate: bool) {
    for index in 0..chunk.len {
        chunk.write::<u8, u8>(index, layout.encode(chunk.read::<f32, f32>(0, index), saturate));
    }
}

macro_rules! floats {
    ($($name:ident: $exponent:literal, $mantissa:literal, $bias:literal, $specials:ident;)+) => {$(
        /// With `saturate`, what is too large gives the largest number, not infinity or NaN.
        pub fn $name(saturate: bool) -> Codec {
            const LAYOUT: Layout = Layout {
                exponent_bits: $exponent,
                mantissa_bits: $mantissa,
                bias: $bias,
                specials: Specials::$specials,
            };
            let encoder: fn(&Chunk) = match saturate {
                true => |chunk| encode(chunk, LAYOUT, true),
                false => |chunk| encode(chunk, LAYOUT, false),
            };
            Codec {
                decode: Kernel::new(|chunk| decode(chunk, LAYOUT), &[1], 4, 4 * HEAVY),
                encode: Kernel::new(encoder, &[4], 1, 4 * HEAVY),
            }
        }
    )+};
}

floats! {
    e4m3fn: 4, 3, 7, NanAtTop;
    e4m3fnuz: 4, 3, 8, NanAtZero;
    e5m2: 5, 2, 15, Ieee;
    e5m2fnuz: 5, 2, 16, NanAtZero;
    e3m2: 3, 2, 3, None;
    e2m3: 2, 3, 1, None;
    e2m1: 2, 1, 1, None;
}

/// The code of the power of two next to |x|; 255 is NaN.
#[inline(never)]
fn power_code(x: f32, saturate: bool, rounding: Rounding) -> u8 {
    let bits = (x.abs() as f64).to_bits();
    let carry = match rounding {
        Rounding::Up => (1 << 52) - 1,
        Rounding::Down => 0,
        Rounding::Nearest => 1 << 51,
    };
    let code = ((bits + carry) >> 52) as i32 - (1023 - 127);
    if x.is_finite() { code.clamp(0, 255 - saturate as i32) as u8 } else { 255 }
}

/// Powers of two, with no sign and no zero.
pub fn e8m0(saturate: bool, rounding: Rounding) -> Codec {
    macro_rules! encoder {
        ($($saturate:literal $rounding:ident),+) => {
            match (saturate, rounding) {
                $(($saturate, Rounding::$rounding) => {
                    serial!(|x: f32| -> u8 { power_code(x, $saturate, Rounding::$rounding) })
                })+
            }
        };
    }
    let decode = serial!(|code: u8| -> u32 {
        match code {
            0 => 1 << 22,
            255 => f32::NAN.to_bits(),
            _ => (code as u32) << 23,
        }
    });
    let encode = encoder!(true Up, true Down, true Nearest, false Up, false Down, false Nearest);
    Codec { decode, encode }
}

macro_rules! integers {
    ($($name:ident: $byte:ty, $bits:literal;)+) => {$(
        pub fn $name() -> Codec {
            use crate::simd::*;
            Codec {
                decode: lanes!(|x: $byte| -> $byte { x << (8 - $bits) >> (8 - $bits) }),
                encode: lanes!(|x: u8| -> u8 { x & ((1 << $bits) - 1) }),
            }
        }
    )+};
}

integers! {
    int4: i8, 4;
    uint4: u8, 4;
    int2: i8, 2;
    uint2: u8, 2;
}
