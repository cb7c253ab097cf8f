//! Fourier transforms of rows, complex or real. A crate of its own, so that the library's many
//! generic kernels are compiled once.

mod real;

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum};

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    /// The length of the signal.
    pub len: usize,
    pub inverse: bool,
    /// The signal is real, and only the first half of its spectrum is held.
    pub real: bool,
    /// float64, else float32.
    pub double: bool,
}

/// All slices are the bytes of floats; a complex number is two of them.
pub trait Transform: Send + Sync {
    fn scratch_bytes(&self) -> usize;

    /// Transforms `rows` rows, each cropped or padded with zeros, and multiplies by `scale`.
    fn run(&self, input: &[u8], output: &mut [u8], rows: usize, scale: f64, scratch: &mut [u8]);
}

pub fn plan(kind: Kind) -> Arc<dyn Transform> {
    if kind.double { typed_plan::<f64>(kind) } else { typed_plan::<f32>(kind) }
}

fn typed_plan<T: FftNum + Pod>(kind: Kind) -> Arc<dyn Transform> {
    let direction = if kind.inverse { FftDirection::Inverse } else { FftDirection::Forward };
    match kind.real {
        false => Arc::new(Whole(library_plan::<T>(kind.len, direction))),
        true if kind.len % 2 == 1 => Arc::new(real::Odd(library_plan::<T>(kind.len, direction))),
        true => Arc::new(real::Even::new(library_plan::<T>(kind.len / 2, direction))),
    }
}

fn library_plan<T: FftNum>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    // The general planner would bring the scalar kernels into the module too.
    #[cfg(target_arch = "wasm32")]
    let mut planner = rustfft::FftPlannerWasmSimd::new().expect("the module has SIMD128");
    #[cfg(not(target_arch = "wasm32"))]
    let mut planner = rustfft::FftPlanner::new();
    planner.plan_fft(len, direction)
}

struct Whole<T>(Arc<dyn Fft<T>>);

impl<T: FftNum + Pod> Transform for Whole<T> {
    fn scratch_bytes(&self) -> usize {
        self.0.get_inplace_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], rows: usize, scale: f64, scratch: &mut [u8]) {
        for (source, row) in row_pairs(input, output, rows) {
            fit(source, row);
        }
        self.0.process_with_scratch(cast_slice_mut(output), cast_slice_mut(scratch));
        if scale != 1.0 {
            let scale = number::<T>(scale);
            cast_slice_mut::<_, T>(output).iter_mut().for_each(|value| *value = *value * scale);
        }
    }
}

fn number<T: FftNum>(value: f64) -> T {
    T::from_f64(value).expect("a float takes any float")
}

/// The input's rows may be empty.
fn row_pairs<'a>(
    input: &'a [u8],
    output: &'a mut [u8],
    rows: usize,
) -> impl Iterator<Item = (&'a [u8], &'a mut [u8])> {
    let (from, to) = (input.len() / rows, output.len() / rows);
    let pair = move |(row, out)| (&input[row * from..(row + 1) * from], out);
    output.chunks_exact_mut(to).enumerate().map(pair)
}

/// Copies what fits, and zeroes the rest.
fn fit(source: &[u8], row: &mut [u8]) {
    let (copied, rest) = row.split_at_mut(source.len().min(row.len()));
    copied.copy_from_slice(&source[..copied.len()]);
    rest.fill(0);
}
