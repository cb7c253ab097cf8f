//! The radix-2 transform, in arithmetic that gives the same bits everywhere.

use num_complex::Complex;
use tenvoy_runtime::{Result, checkpoint};

use crate::complex::{Fourier, Real, root, table};

pub struct Halving<T> {
    len: usize,
    /// Over half of the circle.
    roots: Vec<Complex<T>>,
}

impl<T: Real> Halving<T> {
    /// `len` is a power of two.
    pub fn new(len: usize, inverse: bool) -> Result<Self> {
        Ok(Self { len, roots: table(len / 2, &|part| root(part, len, inverse))? })
    }
}

impl<T: Real> Fourier<T> for Halving<T> {
    fn scratch_len(&self) -> usize {
        self.len
    }

    fn run(&self, rows: &mut [Complex<T>], scratch: &mut [Complex<T>]) -> Result<()> {
        let (half, scratch) = (self.len / 2, &mut scratch[..self.len]);
        for row in rows.chunks_exact_mut(self.len) {
            // Stockham's order: each pass doubles the number of interleaved, shorter transforms.
            for interleaved in (0..self.len.ilog2()).map(|pass| 1 << pass) {
                scratch.copy_from_slice(row);
                for at in 0..half {
                    let (low, high) = (scratch[at], scratch[at + half]);
                    let group = at & !(interleaved - 1);
                    row[at + group] = low + high;
                    row[at + group + interleaved] = (low - high) * self.roots[group];
                }
                checkpoint(2 * self.len)?;
            }
        }
        Ok(())
    }
}
