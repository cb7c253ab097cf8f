//! The activations that a product or convolution can apply while its result is still in cache.

use crate::number::{Number, bounded, load_part, store_part};
use crate::simd::*;
use crate::{vecmath, vectorized};

/// Replaces each vector `$x` of `$values` with `$result`.
macro_rules! map {
    ($simd:ident, $values:ident, $T:ty, $x:ident => $result:expr) => {
        for chunk in $values.chunks_mut(<$T as Number>::Vector::<S>::LEN) {
            // SAFETY: only the chunk's elements are read and written.
            unsafe {
                let $x = load_part::<$T, S>($simd, chunk.as_ptr(), chunk.len());
                store_part::<$T, S>($simd, chunk.as_mut_ptr(), $result, chunk.len());
            }
        }
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    None,
    /// ReLU too. Kernels apply it in registers.
    Clip(f64, f64),
    LeakyRelu(f64),
    Sigmoid,
    Tanh,
    Gelu,
    GeluTanh,
    Silu,
    HardSwish,
}

impl Activation {
    pub fn bounds<T: Number>(self) -> Option<[T; 2]> {
        if let Self::Clip(low, high) = self { Some([low, high].map(T::from_f64)) } else { None }
    }

    /// Whether there is more to it than [`Self::bounds`]. Kernels take those for float32 alone.
    #[inline]
    pub fn is_curved(self) -> bool {
        !matches!(self, Self::None | Self::Clip(..))
    }

    pub(crate) fn apply_bounds<T: Number>(self, values: &mut [T]) {
        if let Some(bounds) = self.bounds::<T>() {
            vectorized!(simd => apply_bounds(simd, values, bounds))
        }
    }

    pub fn apply_f32(self, values: &mut [f32]) {
        vectorized!(simd => self.apply_lanes(simd, values))
    }

    #[inline(always)]
    fn apply_lanes<S: Simd>(self, simd: S, values: &mut [f32]) {
        match self {
            Self::None | Self::Clip(..) => self.apply_bounds(values),
            Self::LeakyRelu(slope) => {
                map!(simd, values, f32, x => x.simd_lt(0.0).select(x * slope as f32, x))
            }
            Self::Sigmoid => map!(simd, values, f32, x => vecmath::sigmoid::<S>(x)),
            Self::Tanh => map!(simd, values, f32, x => vecmath::tanh::<S>(x)),
            Self::Gelu => map!(simd, values, f32, x => vecmath::gelu::<S>(x)),
            Self::GeluTanh => map!(simd, values, f32, x => vecmath::gelu_tanh::<S>(x)),
            Self::Silu => map!(simd, values, f32, x => vecmath::silu::<S>(x)),
            Self::HardSwish => map!(simd, values, f32, x => vecmath::hard_swish::<S>(x)),
        }
    }
}

/// Not a plain loop, which relaxed SIMD would turn into a maximum that may drop NaN.
#[inline(always)]
fn apply_bounds<T: Number, S: Simd>(simd: S, values: &mut [T], [low, high]: [T; 2]) {
    let (low, high) = (T::Vector::<S>::splat(simd, low), T::Vector::<S>::splat(simd, high));
    map!(simd, values, T, x => bounded(x, low, high))
}
