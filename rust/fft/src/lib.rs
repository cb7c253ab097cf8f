//! Fourier transforms of rows, complex or real. A crate of its own, so that the library's many
//! generic kernels are compiled once.

mod chirp;
mod complex;
mod halving;
mod real;
mod split;

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
pub use complex::use_portable;
use complex::{Fourier, Real};
use num_complex::Complex;
use tenvoy_runtime::Result;
use tenvoy_runtime::limits::in_steps;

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

/// Some rows to transform. All slices are the bytes of floats; a complex number is two of them.
pub struct Rows<'a> {
    pub count: usize,
    /// Its rows, which may be empty, are cropped or padded with zeros.
    pub input: &'a [u8],
    pub output: &'a mut [u8],
    /// Multiplies the result.
    pub scale: f64,
}

pub trait Transform: Send + Sync {
    fn scratch_bytes(&self) -> usize;

    fn run(&self, rows: Rows, scratch: &mut [u8]) -> Result<()>;
}

pub fn plan(kind: Kind) -> Result<Arc<dyn Transform>> {
    if kind.double { typed_plan::<f64>(kind) } else { typed_plan::<f32>(kind) }
}

fn typed_plan<T: Real>(Kind { len, inverse, real, .. }: Kind) -> Result<Arc<dyn Transform>> {
    Ok(match real {
        false => Arc::new(Whole(complex::plan::<T>(len, inverse)?)),
        true if len % 2 == 1 => Arc::new(real::Odd::<T>::new(len, inverse)?),
        true => Arc::new(real::Even::<T>::new(len, inverse)?),
    })
}

struct Whole<T>(Box<dyn Fourier<T>>);

impl<T: Real> Transform for Whole<T> {
    fn scratch_bytes(&self) -> usize {
        self.0.scratch_len().saturating_mul(size_of::<Complex<T>>())
    }

    fn run(&self, mut rows: Rows, scratch: &mut [u8]) -> Result<()> {
        rows.pairs().try_for_each(|(source, row)| fit(source, row))?;
        self.0.run(cast_slice_mut(rows.output), cast_slice_mut(scratch))?;
        if rows.scale == 1.0 {
            return Ok(());
        }
        let (values, scale) = (cast_slice_mut::<_, T>(rows.output), T::of(rows.scale));
        in_steps(values.len(), 1, &mut |step| {
            values[step].iter_mut().for_each(|value| *value = *value * scale);
        })
    }
}

impl Rows<'_> {
    fn pairs(&mut self) -> impl Iterator<Item = (&[u8], &mut [u8])> {
        let (input, from) = (self.input, self.input.len() / self.count);
        let pair = move |(row, out)| (&input[row * from..(row + 1) * from], out);
        self.output.chunks_exact_mut(self.output.len() / self.count).enumerate().map(pair)
    }
}

/// Copies what fits, and zeroes the rest.
fn fit<T: Pod>(source: &[u8], row: &mut [T]) -> Result<()> {
    let row: &mut [u8] = cast_slice_mut(row);
    let (copied, rest) = row.split_at_mut(source.len().min(row.len()));
    in_steps(copied.len(), 1, &mut |step| copied[step.clone()].copy_from_slice(&source[step]))?;
    in_steps(rest.len(), 1, &mut |step| rest[step].fill(0))
}
