//! A long transform as short ones: the signal is read as a matrix, whose columns and then rows are
//! transformed (the four-step algorithm).

use num_complex::Complex;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};

use crate::complex::{Fourier, Real, plan, root};

/// Turns that are worked out one by one; the others are products of two.
const GROUP: usize = 64;
const WORK_PER_ELEMENT: usize = 4;

pub struct Split<T> {
    height: usize,
    width: usize,
    inverse: bool,
    down: Box<dyn Fourier<T>>,
    across: Box<dyn Fourier<T>>,
}

impl<T: Real> Split<T> {
    pub fn new(height: usize, width: usize, inverse: bool) -> Result<Self> {
        let (down, across) = (plan(height, inverse)?, plan(width, inverse)?);
        Ok(Self { height, width, inverse, down, across })
    }

    /// Writes the spectrum of each column, turned by its place in the signal, as a row of `out`.
    fn first_half(&self, signal: &[Complex<T>], out: &mut [Complex<T>]) -> Result<()> {
        let Self { height, width, inverse, .. } = *self;
        let chunk = lines_per_task(height) * height;
        parallel::for_chunks(out, chunk, WORK_PER_ELEMENT, |start, lines| {
            let first = start / height;
            transform_columns(&*self.down, &signal[first..], height, width, lines)?;
            for (column, line) in (first..).zip(lines.chunks_exact_mut(height)) {
                let turn = |at: usize| root::<T>(column * at, signal.len(), inverse);
                let near: [_; GROUP] = std::array::from_fn(|at| turn(at % height));
                for (index, group) in line.chunks_mut(GROUP).enumerate() {
                    let far = turn(index * GROUP);
                    group.iter_mut().zip(&near).for_each(|(z, near)| *z = *z * (far * near));
                }
            }
            Ok(())
        })
    }

    /// Transforms each column of `turned` into the same column of `out`.
    fn second_half(&self, turned: &[Complex<T>], out: &mut [Complex<T>]) -> Result<()> {
        let (height, width, out) = (self.height, self.width, Disjoint::new(out));
        let most = lines_per_task(width);
        parallel::for_each(height.div_ceil(most), most * width * WORK_PER_ELEMENT, |task| {
            let (first, count) = (task * most, most.min(height - task * most));
            let mut lines = Buffer::for_overwrite(count * width)?;
            transform_columns(&*self.across, &turned[first..], width, height, &mut lines)?;
            for row in 0..width {
                // SAFETY: these columns are this task's alone.
                let part = unsafe { out.slice(row * height + first, count) };
                for (line, z) in part.iter_mut().enumerate() {
                    *z = lines[line * width + row];
                }
            }
            Ok(())
        })
    }
}

impl<T: Real> Fourier<T> for Split<T> {
    fn scratch_len(&self) -> usize {
        self.height * self.width
    }

    fn run(&self, rows: &mut [Complex<T>], scratch: &mut [Complex<T>]) -> Result<()> {
        let scratch = &mut scratch[..self.scratch_len()];
        rows.chunks_exact_mut(scratch.len()).try_for_each(|row| {
            self.first_half(row, scratch)?;
            self.second_half(scratch, row)
        })
    }
}

/// Enough to read whole cache lines, unless the lines are very long.
fn lines_per_task(len: usize) -> usize {
    ((1 << 18) / len).clamp(1, 16)
}

/// Fills `lines` with the spectra of the first columns of `matrix`, whose rows are `stride` apart.
#[inline(never)]
fn transform_columns<T: Real>(
    plan: &dyn Fourier<T>,
    matrix: &[Complex<T>],
    rows: usize,
    stride: usize,
    lines: &mut [Complex<T>],
) -> Result<()> {
    let count = lines.len() / rows;
    for row in 0..rows {
        for (line, &z) in matrix[row * stride..][..count].iter().enumerate() {
            lines[line * rows + row] = z;
        }
    }
    plan.run(lines, &mut Buffer::for_overwrite(plan.scratch_len())?)
}
