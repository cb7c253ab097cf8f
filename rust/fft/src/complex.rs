//! Chooses how to transform complex rows of one length.
//!
//! The library does the short ones. Nothing can stop it halfway, and its tables cannot fail to be
//! allocated, so a long transform is made of short ones.

use std::f64::consts::TAU;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;
use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum};
use tenvoy_runtime::limits::in_steps;
use tenvoy_runtime::{Result, checkpoint, error};

use crate::chirp::Chirp;
use crate::halving::Halving;
use crate::split::Split;

/// The longest transform that is done in one go. Planning a prime this long takes some 20 ms.
const SHORT: usize = 1 << 18;
const SHORT_FOR_LIBRARY: usize = if cfg!(target_arch = "wasm32") { SHORT } else { 4 * SHORT };
/// The work of a sine and a cosine.
const WORK_PER_ROOT: usize = 32;

static PORTABLE: AtomicBool = AtomicBool::new(false);

/// Does without the library, whose bits depend on the instruction set and the system's sines.
pub fn use_portable() {
    PORTABLE.store(true, Relaxed);
}

pub trait Real: FftNum + Pod {
    fn of(value: f64) -> Self {
        Self::from_f64(value).expect("a float takes any float")
    }

    fn wide(self) -> f64;
}

impl Real for f32 {
    fn wide(self) -> f64 {
        self.into()
    }
}

impl Real for f64 {
    fn wide(self) -> f64 {
        self
    }
}

pub trait Fourier<T>: Send + Sync {
    fn scratch_len(&self) -> usize;

    /// Transforms whole rows in place, with no scaling.
    fn run(&self, rows: &mut [Complex<T>], scratch: &mut [Complex<T>]) -> Result<()>;
}

pub fn plan<T: Real>(len: usize, inverse: bool) -> Result<Box<dyn Fourier<T>>> {
    let portable = PORTABLE.load(Relaxed);
    if len <= SHORT_FOR_LIBRARY && !portable {
        return Ok(Box::new(Library::new(len, inverse)));
    }
    if len <= SHORT && len.is_power_of_two() {
        return Ok(Box::new(Halving::new(len, inverse)?));
    }
    let mut heights = (len.div_ceil(SHORT)..=len.isqrt()).rev();
    if let Some(height) = heights.find(|&height| len > SHORT && len.is_multiple_of(height)) {
        return Ok(Box::new(Split::new(height, len / height, inverse)?));
    }
    // A length of at least twice this one that is quick to transform.
    let factors: &[usize] = if portable { &[1] } else { &[1, 3, 5, 7] };
    let padded = |&factor: &usize| {
        len.checked_mul(2)?.div_ceil(factor).checked_next_power_of_two()?.checked_mul(factor)
    };
    let padded = factors.iter().filter_map(padded).min().filter(|len| len.isqrt() < SHORT / 2);
    let padded = padded.ok_or_else(|| error!(MemoryLimit, "a signal of {len} is too long"))?;
    Ok(Box::new(Chirp::new(len, padded, inverse)?))
}

/// The turn by `part / whole` of a circle, clockwise unless `inverse`.
#[inline(never)]
pub fn root<T: Real>(part: usize, whole: usize, inverse: bool) -> Complex<T> {
    let (sin, cos) = libm::sincos(TAU * part as f64 / whole as f64);
    Complex::new(T::of(cos), T::of(if inverse { sin } else { -sin }))
}

/// Not a `Buffer`, since a plan is kept beyond its call and must not count against its model.
#[inline(never)]
pub fn table<T>(len: usize, entry: &dyn Fn(usize) -> T) -> Result<Vec<T>> {
    let mut table = Vec::new();
    table
        .try_reserve_exact(len)
        .map_err(|_| error!(MemoryLimit, "a table of {len} is too long"))?;
    in_steps(len, WORK_PER_ROOT, &mut |step| table.extend(step.map(entry)))?;
    Ok(table)
}

struct Library<T>(Arc<dyn Fft<T>>);

impl<T: Real> Library<T> {
    fn new(len: usize, inverse: bool) -> Self {
        // The general planner would bring the scalar kernels into the module too.
        #[cfg(target_arch = "wasm32")]
        let mut planner = rustfft::FftPlannerWasmSimd::new().expect("the module has SIMD128");
        #[cfg(not(target_arch = "wasm32"))]
        let mut planner = rustfft::FftPlanner::new();
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        Self(planner.plan_fft(len, direction))
    }
}

impl<T: Real> Fourier<T> for Library<T> {
    fn scratch_len(&self) -> usize {
        self.0.get_inplace_scratch_len()
    }

    fn run(&self, rows: &mut [Complex<T>], scratch: &mut [Complex<T>]) -> Result<()> {
        self.0.process_with_scratch(rows, scratch);
        checkpoint(8 * rows.len())
    }
}
