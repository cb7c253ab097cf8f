//! The element types that products and convolutions are computed in.

use bytemuck::Pod;

use crate::activation::Activation;
use crate::simd::*;
use crate::vecmath::{at_least, at_most};

/// Integers wrap. Narrower and unsigned types reach these through casts.
pub trait Number: Pod + SimdElement + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    const ZERO: Self;
    const ONE: Self;
    /// No other value is lower, so a maximum can start from this.
    const LOWEST: Self;
    /// Whether the type earns kernels for each tile shape; the others share a few.
    const HOT: bool;

    fn from_f64(value: f64) -> Self;
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    fn mul_add<S: Simd>(
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn activate(values: &mut [Self], activation: Activation);

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.times_plus(Self::ONE, other)
    }
}

macro_rules! numbers {
    ($($type:ident, $vector:ident, $lowest:expr, $activate:ident, |$a:ident, $b:ident, $c:ident| $scalar:expr, $lanes:expr;)+) => {$(
        impl Number for $type {
            type Vector<S: Simd> = S::$vector;

            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = $lowest;
            const HOT: bool = size_of::<Self>() == 4 && 0.5 as Self != 0 as Self;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn times_plus(self, $b: Self, $c: Self) -> Self {
                let $a = self;
                $scalar
            }

            #[inline(always)]
            fn mul_add<S: Simd>($a: S::$vector, $b: S::$vector, $c: S::$vector) -> S::$vector {
                $lanes
            }

            fn activate(values: &mut [Self], activation: Activation) {
                activation.$activate(values)
            }
        }
    )+};
}

numbers! {
    f32, f32s, f32::NEG_INFINITY, apply_f32, |a, b, c| a * b + c, a.mul_add(b, c);
    f64, f64s, f64::NEG_INFINITY, apply_bounds, |a, b, c| a * b + c, a.mul_add(b, c);
    i32, i32s, i32::MIN, apply_bounds, |a, b, c| a.wrapping_mul(b).wrapping_add(c), a * b + c;
    i64, i64s, i64::MIN, apply_bounds, |a, b, c| a.wrapping_mul(b).wrapping_add(c), a * b + c;
}

/// Elements in a vector at the current level.
pub fn lanes<T: Number>() -> usize {
    crate::vectorized!(simd => lanes_of::<T, _>(simd))
}

#[inline(always)]
pub fn lanes_of<T: Number, S: Simd>(_: S) -> usize {
    T::Vector::<S>::LEN
}

/// # Safety
/// A whole vector must be readable at `address`.
#[inline(always)]
pub unsafe fn load<T: Number, S: Simd>(simd: S, address: *const T) -> T::Vector<S> {
    // SAFETY: the caller vouches for a whole vector at this address.
    SimdBase::from_slice(simd, unsafe { std::slice::from_raw_parts(address, T::Vector::<S>::LEN) })
}

/// # Safety
/// A whole vector must be writable at `address`.
#[inline(always)]
pub unsafe fn store<T: Number, S: Simd>(address: *mut T, vector: T::Vector<S>) {
    // SAFETY: the caller vouches for a whole vector at this address.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(address, T::Vector::<S>::LEN) })
}

/// `a * b + c`, in two steps in WebAssembly, where Cranelift follows a fused one with moves and
/// spills.
#[inline(always)]
pub fn quick_mul_add<T: Number, S: Simd>(
    a: T::Vector<S>,
    b: T::Vector<S>,
    c: T::Vector<S>,
) -> T::Vector<S> {
    if cfg!(target_arch = "wasm32") { a * b + c } else { T::mul_add::<S>(a, b, c) }
}

/// Limits each lane, keeping NaN.
#[inline(always)]
pub fn bounded<S: Simd, V: SimdBase<S>>(x: V, low: V, high: V) -> V {
    at_most(at_least(x, low), high)
}

/// The first `len` lanes, at least one, from memory; the others are zero.
///
/// # Safety
/// `len` elements must be readable at `address`.
#[inline(always)]
pub unsafe fn load_part<T: Number, S: Simd>(
    simd: S,
    address: *const T,
    len: usize,
) -> T::Vector<S> {
    // SAFETY: only `len` elements are read, with instructions that the token proves present.
    unsafe {
        if len == T::Vector::<S>::LEN {
            return load(simd, address);
        }
        let mut vector = T::Vector::<S>::splat(simd, T::ZERO);
        copy_part::<S>(
            address.cast(),
            vector.as_mut_slice().as_mut_ptr().cast(),
            len * size_of::<T>() / 4,
            true,
        );
        vector
    }
}

/// # Safety
/// `len` elements, at least one, must be writable at `address`.
#[inline(always)]
pub unsafe fn store_part<T: Number, S: Simd>(
    _: S,
    address: *mut T,
    vector: T::Vector<S>,
    len: usize,
) {
    // SAFETY: only `len` elements are written, with instructions that the token proves present.
    unsafe {
        if len == T::Vector::<S>::LEN {
            return store::<T, S>(address, vector);
        }
        copy_part::<S>(
            vector.as_slice().as_ptr().cast(),
            address.cast(),
            len * size_of::<T>() / 4,
            false,
        );
    }
}

/// Replaces `values` by `map` of them, a vector at a time. The last is filled up with zeros.
#[inline(always)]
pub fn map_in_place<S: Simd, T: Number, V: SimdBase<S, Element = T>>(
    simd: S,
    values: &mut [T],
    map: impl Fn(V) -> V,
) {
    for part in values.chunks_mut(V::LEN) {
        // SAFETY: only the part's elements are read and written.
        unsafe {
            let x = load_part(simd, part.as_ptr(), part.len());
            let result = map(V::from_slice(simd, x.as_slice()));
            let result = T::Vector::<S>::from_slice(simd, result.as_slice());
            store_part(simd, part.as_mut_ptr(), result, part.len());
        }
    }
}

/// Copies fewer `words` than a vector has, into a zeroed vector if `loading`, else out of one.
#[inline(always)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    allow(unused_variables, clippy::extra_unused_type_parameters)
)]
unsafe fn copy_part<S: Simd>(from: *const i32, to: *mut i32, words: usize, loading: bool) {
    // SAFETY: both callers have `words` elements in memory, and the mask or the loop touches no
    // more. On x86, only AVX-512 and AVX2 have vectors of these sizes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::*;
            if S::u8s::LEN == 64 {
                let mask = (1 << words) - 1;
                return match loading {
                    true => _mm512_storeu_epi32(to, _mm512_maskz_loadu_epi32(mask, from)),
                    false => _mm512_mask_storeu_epi32(to, mask, _mm512_loadu_epi32(from)),
                };
            }
            if S::u8s::LEN == 32 {
                let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
                let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), lanes);
                return match loading {
                    true => _mm256_storeu_si256(to.cast(), _mm256_maskload_epi32(from, mask)),
                    false => _mm256_maskstore_epi32(to, mask, _mm256_loadu_si256(from.cast())),
                };
            }
        }
        for word in 0..3 {
            if word < words {
                *to.add(word) = *from.add(word);
            }
        }
    }
}

/// Calls `$body` with the start and length of each `$lanes` that cover `$total` elements. The length
/// is a constant in all but the last.
macro_rules! by_vectors {
    ($total:expr, $lanes:expr, |$at:ident, $len:ident| $body:expr) => {{
        let total = $total;
        let whole = total - total % $lanes;
        for $at in (0..whole).step_by($lanes) {
            let $len = $lanes;
            $body
        }
        if whole < total {
            let ($at, $len) = (whole, total - whole);
            $body
        }
    }};
}
pub(crate) use by_vectors;
