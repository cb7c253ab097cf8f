//! Elementary functions on vectors of float32 or float64. docs/math.md has their error bounds.
//!
//! Each is written once over the element type. None needs a fused multiply-add to be accurate.

pub mod activations;
pub mod exponential;
pub(crate) mod fits;
mod lanes;
pub mod logarithmic;
pub mod trigonometric;

pub use lanes::{Floats, Real, at_least, at_most, larger, quick_max, quick_min, smaller, splat};

use crate::simd::Simd;

macro_rules! on_float32 {
    ($($module:ident::$name:ident),+) => {$(
        #[doc = concat!("[`", stringify!($module::$name), "`] on the level's float32 vector.")]
        #[inline(always)]
        pub fn $name<S: Simd>(x: S::f32s) -> S::f32s {
            $module::$name(x)
        }
    )+};
}

on_float32!(
    exponential::exp,
    exponential::exp_flushed,
    exponential::tanh,
    logarithmic::log,
    activations::sigmoid,
    activations::erf,
    activations::gelu,
    activations::gelu_tanh,
    activations::silu,
    activations::hard_swish
);
