//! Maps numbers of 32 or 64 bits to unsigned keys in the same order. NaN is the greatest.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::vectorized;

#[derive(Clone, Copy)]
pub struct Coding {
    /// Whether the numbers have 64 bits. Otherwise they have 32.
    pub wide: bool,
    pub signed: bool,
    pub float: bool,
    pub descending: bool,
}

macro_rules! coding {
    ($module:ident, $bits:ident, $signed:ident, $float:ident) => {
        mod $module {
            use super::*;

            const SIGN: $bits = 1 << ($bits::BITS - 1);
            const INFINITY: $bits = $float::INFINITY.to_bits();

            /// What to flip in every number, in a negative one, and in the key; and what to take
            /// off, so that the NaNs with a sign wrap round to the top.
            fn masks(coding: Coding) -> [$bits; 4] {
                let chosen = |flag: bool, mask: $bits| if flag { mask } else { 0 };
                [
                    chosen(coding.signed, SIGN),
                    chosen(coding.float, !SIGN),
                    chosen(coding.descending, !0),
                    chosen(coding.float, !SIGN - INFINITY),
                ]
            }

            #[inline(always)]
            fn key(bits: $bits, [all, negative, reverse, shift]: [$bits; 4]) -> $bits {
                let sign = (bits as $signed >> ($bits::BITS - 1)) as $bits;
                (bits ^ all ^ sign & negative).wrapping_sub(shift) ^ reverse
            }

            pub fn encode(coding: Coding, values: &[$bits], keys: &mut [$bits]) {
                let masks = masks(coding);
                vectorized!(_simd => for (out, &bits) in keys.iter_mut().zip(values) {
                    *out = key(bits, masks);
                })
            }

            pub fn decode(coding: Coding, keys: &mut [$bits]) {
                let [all, negative, reverse, shift] = masks(coding);
                vectorized!(_simd => for key in keys {
                    let bits = (*key ^ reverse).wrapping_add(shift) ^ all;
                    *key = bits ^ (bits as $signed >> ($bits::BITS - 1)) as $bits & negative;
                })
            }

            pub fn rank(coding: Coding, values: &[$bits], keys: &mut [u64]) {
                let masks = masks(coding);
                let (zero, limit) = if coding.float { (SIGN, INFINITY) } else { (0, !0) };
                vectorized!(_simd => for (out, &bits) in keys.iter_mut().zip(values) {
                    let bits = if bits == zero { 0 } else { bits };
                    *out = key(if bits & !SIGN > limit { !SIGN } else { bits }, masks).into();
                })
            }
        }
    };
}

coding!(narrow, u32, i32, f32);
coding!(wide, u64, i64, f64);

impl Coding {
    pub fn size(self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    /// Keys of the values' own size, which [`Self::decode`] turns back bit for bit.
    pub fn encode(self, values: &[u8], keys: &mut [u8]) {
        match self.wide {
            true => wide::encode(self, cast_slice(values), cast_slice_mut(keys)),
            false => narrow::encode(self, cast_slice(values), cast_slice_mut(keys)),
        }
    }

    pub fn decode(self, keys: &mut [u8]) {
        match self.wide {
            true => wide::decode(self, cast_slice_mut(keys)),
            false => narrow::decode(self, cast_slice_mut(keys)),
        }
    }

    /// Keys that are equal where the values are, and for all NaNs.
    pub fn rank(self, values: &[u8], keys: &mut [u64]) {
        match self.wide {
            true => wide::rank(self, cast_slice(values), keys),
            false => narrow::rank(self, cast_slice(values), keys),
        }
    }

    /// What [`Self::rank`] gives for NaN, if the values can be that.
    pub fn nan(self) -> Option<u64> {
        let mut key = [0];
        self.rank(&cast_slice(&[u64::MAX])[..self.size()], &mut key);
        self.float.then_some(key[0])
    }
}
