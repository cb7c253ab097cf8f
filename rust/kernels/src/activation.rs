//! The activations that a product or convolution can apply while its result is still in cache.

use crate::number::{Number, bounded, load_part, store_part};
use crate::simd::*;
use crate::{vecmath, vectorized};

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
        let splat = |value: f32| S::f32s::splat(simd, value);
        macro_rules! map {
            ($x:ident => $result:expr) => {{
                let whole = values.len() - values.len() % S::f32s::LEN;
                let (body, tail) = values.split_at_mut(whole);
                let mut padded = [0.0; 16];
                let padded = &mut padded[..if tail.is_empty() { 0 } else { S::f32s::LEN }];
                padded.iter_mut().zip(&*tail).for_each(|(to, from)| *to = *from);
                for part in [body, &mut *padded] {
                    for chunk in part.chunks_exact_mut(S::f32s::LEN) {
                        let $x = S::f32s::from_slice(simd, chunk);
                        $result.store_slice(chunk);
                    }
                }
                tail.iter_mut().zip(&*padded).for_each(|(to, from)| *to = *from);
            }};
        }
        let (zero, one) = (splat(0.0), splat(1.0));
        match self {
            Self::None | Self::Clip(..) => self.apply_bounds(values),
            Self::LeakyRelu(slope) => map!(x => x.simd_lt(zero).select(x * slope as f32, x)),
            Self::Sigmoid => map!(x => vecmath::sigmoid::<S>(x)),
            Self::Tanh => map!(x => vecmath::tanh::<S>(x)),
            Self::Gelu => map!(x => vecmath::gelu::<S>(x)),
            Self::GeluTanh => map!(x => vecmath::gelu_tanh::<S>(x)),
            Self::Silu => map!(x => vecmath::silu::<S>(x)),
            Self::HardSwish => map!(x => x * bounded(x * (1.0 / 6.0) + 0.5, zero, one)),
        }
    }
}

/// Not a plain loop, which relaxed SIMD would turn into a maximum that may drop NaN.
#[inline(always)]
fn apply_bounds<T: Number, S: Simd>(simd: S, values: &mut [T], [low, high]: [T; 2]) {
    let (low, high) = (T::Vector::<S>::splat(simd, low), T::Vector::<S>::splat(simd, high));
    for chunk in values.chunks_mut(T::Vector::<S>::LEN) {
        // SAFETY: only the chunk's elements are read and written.
        unsafe {
            let x = load_part(simd, chunk.as_ptr(), chunk.len());
            store_part(simd, chunk.as_mut_ptr(), bounded(x, low, high), chunk.len());
        }
    }
}
