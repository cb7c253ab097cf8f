//! What lets one function serve float32 and float64 at every SIMD level.

use bytemuck::Pod;
use fearless_simd::SimdFloatElement;

use super::fits::Fit;
use crate::simd::*;

pub trait Real: SimdFloatElement + Pod + Send + Sync + Into<f64> {
    /// The widest vector of this type that a level has.
    type Lanes<S: Simd>: Floats<S, Element = Self>;
    const DOUBLE: bool;
    const MANTISSA_BITS: u32 = if Self::DOUBLE { 52 } else { 23 };
    const BIAS: f64 = if Self::DOUBLE { 1023.0 } else { 127.0 };
    /// Adding this rounds a small number to an integer, which the sum's low bits then hold.
    const ROUNDER: f64 = (3u64 << (Self::MANTISSA_BITS - 1)) as f64;

    fn of(value: f64) -> Self;
}

impl Real for f32 {
    type Lanes<S: Simd> = S::f32s;
    const DOUBLE: bool = false;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    type Lanes<S: Simd> = S::f64s;
    const DOUBLE: bool = true;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

/// A vector of floats, `S::f32s` or `S::f64s`, so that one formula serves both widths.
pub trait Floats<S: Simd>: SimdFloat<S, Element: Real, ByteVector = S::u8s> {
    /// A constant in every lane.
    #[inline(always)]
    fn of(self, value: f64) -> Self {
        let constant = Self::splat(self.token(), Self::Element::of(value));
        #[cfg(target_arch = "wasm32")]
        if value != 0.0 {
            return hoisted(constant);
        }
        constant
    }

    /// Whichever constant suits the element type.
    #[inline(always)]
    fn either(self, single: f64, double: f64) -> Self {
        self.of(if Self::Element::DOUBLE { double } else { single })
    }

    /// The polynomial with these coefficients, constant term first.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let last = coefficients.len() - 1;
        let mut sum = self.of(coefficients[last]);
        // Written out, because the optimiser would keep a long loop and splat inside it.
        macro_rules! terms {
            ($($power:literal)+) => {$(
                if last > $power {
                    sum = sum.mul_add(self, self.of(coefficients[$power]));
                }
            )+};
        }
        terms!(19 18 17 16 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1 0);
        sum
    }

    #[inline(always)]
    fn fitted(self, fit: Fit) -> Self {
        self.polynomial(fit[Self::Element::DOUBLE as usize])
    }

    /// Only the leading `bits` of the significand, so that products of such numbers are exact.
    #[inline(always)]
    fn leading(self, bits: u32) -> Self {
        let dropped = Self::Element::MANTISSA_BITS + 1 - bits;
        Self::from_bits(self.to_bits() & (!self.of(0.0).to_bits() << dropped))
    }

    /// Negated in the lanes where `other` has its sign bit set.
    #[inline(always)]
    fn times_sign(self, other: Self) -> Self {
        Self::from_bits(self.to_bits() ^ (other.to_bits() & self.of(-0.0).to_bits()))
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Real, ByteVector = S::u8s>> Floats<S> for V {}

/// LLVM repeats a vector constant at each use, and V8 builds it there in three instructions. It does
/// move the average of a constant and itself out of loops, since it cannot tell what that is.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
fn hoisted<S: Simd, V: Floats<S>>(constant: V) -> V {
    use std::mem::transmute_copy;
    assert!(size_of::<V>() == 16);
    // SAFETY: a vector is its 16 bytes, and any bytes are valid floats.
    unsafe {
        let bytes = transmute_copy(&constant);
        transmute_copy(&std::arch::wasm32::u8x16_avgr(bytes, bytes))
    }
}

#[inline(always)]
pub fn splat<S: Simd, T: Real>(simd: S, value: T) -> T::Lanes<S> {
    SimdBase::splat(simd, value)
}

macro_rules! bounds {
    ($($quick:ident, $sure:ident, $either:ident, $method:ident, $past:ident, $single:ident, $double:ident;)+) => {$(
        /// `x` limited by `bound`, in one instruction. If either is NaN, it gives one of the two.
        #[inline(always)]
        pub fn $quick<S: Simd, V: Floats<S>>(x: V, bound: V) -> V {
            #[cfg(target_arch = "wasm32")]
            {
                use std::arch::wasm32::{$double, $single};
                use std::mem::transmute_copy;
                assert!(size_of::<V>() == 16);
                // SAFETY: a vector is its 16 bytes, and any bytes are valid floats.
                unsafe {
                    let (x, bound) = (transmute_copy(&x), transmute_copy(&bound));
                    let double = V::Element::DOUBLE;
                    transmute_copy(&if double { $double(x, bound) } else { $single(x, bound) })
                }
            }
            #[cfg(not(target_arch = "wasm32"))]
            bound.$method(x)
        }

        /// `x` limited by `bound`. A NaN in `x` stays; one in `bound` may not.
        #[inline(always)]
        pub fn $sure<S: Simd, V: SimdBase<S>>(x: V, bound: V) -> V {
            if BOUNDS_KEEP_NAN { bound.$method(x) } else { x.$past(bound).select(bound, x) }
        }

        /// One of each pair of lanes, or NaN if either is.
        #[inline(always)]
        pub fn $either<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
            b.simd_eq(b).select($sure(a, b), b)
        }
    )+};
}

/// x86 gives the second operand if either is NaN, and Arm gives NaN. With relaxed SIMD, each
/// WebAssembly engine may choose.
const BOUNDS_KEEP_NAN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

bounds! {
    quick_max, at_least, larger, max, simd_lt, f32x4_pmax, f64x2_pmax;
    quick_min, at_most, smaller, min, simd_gt, f32x4_pmin, f64x2_pmin;
}
