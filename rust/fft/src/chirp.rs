//! A transform of any length, as a convolution of a more convenient one (Bluestein's algorithm).

use bytemuck::cast_slice;
use num_complex::Complex;
use tenvoy_runtime::limits::in_steps;
use tenvoy_runtime::{Buffer, Result};

use crate::complex::{Fourier, Real, plan, root, table};
use crate::fit;

pub struct Chirp<T> {
    chirp: Vec<Complex<T>>,
    /// The spectrum of the chirp's mirror image, conjugated and over its length.
    filter: Vec<Complex<T>>,
    /// Forward; with conjugates around it, it is also the inverse.
    padded: Box<dyn Fourier<T>>,
}

impl<T: Real> Chirp<T> {
    /// `padded_len` is at least twice `len`.
    pub fn new(len: usize, padded_len: usize, inverse: bool) -> Result<Self> {
        let square = |at: usize| ((at as u64).pow(2) % (2 * len as u64)) as usize;
        let chirp = table(len, &|at| root::<T>(square(at), 2 * len, inverse))?;
        let scale = T::of(1.0 / padded_len as f64);
        // The filter is even, so its conjugate's spectrum is its spectrum's conjugate.
        let tap = |at: usize| chirp.get(at.min(padded_len - at)).map_or(T::zero().into(), |&z| z);
        let mut filter = table(padded_len, &|at| tap(at) * scale)?;
        let padded = plan(padded_len, false)?;
        padded.run(&mut filter, &mut Buffer::for_overwrite(padded.scratch_len())?)?;
        Ok(Self { chirp, filter, padded })
    }
}

impl<T: Real> Fourier<T> for Chirp<T> {
    fn scratch_len(&self) -> usize {
        self.filter.len().saturating_add(self.padded.scratch_len())
    }

    fn run(&self, rows: &mut [Complex<T>], scratch: &mut [Complex<T>]) -> Result<()> {
        let (wide, scratch) = scratch.split_at_mut(self.filter.len());
        for row in rows.chunks_exact_mut(self.chirp.len()) {
            fit(cast_slice(row), wide)?;
            multiply(wide, &self.chirp, false)?;
            self.padded.run(wide, scratch)?;
            multiply(wide, &self.filter, true)?;
            self.padded.run(wide, scratch)?;
            multiply(wide, &self.chirp, true)?;
            fit(cast_slice(wide), row)?;
        }
        Ok(())
    }
}

/// Multiplies the first values, or their conjugates, by `factors`.
#[inline(never)]
fn multiply<T: Real>(
    values: &mut [Complex<T>],
    factors: &[Complex<T>],
    conjugate: bool,
) -> Result<()> {
    let sign = if conjugate { -T::one() } else { T::one() };
    in_steps(factors.len(), 2, &mut |step| {
        for (z, factor) in values[step.clone()].iter_mut().zip(&factors[step]) {
            *z = Complex::new(z.re, z.im * sign) * factor;
        }
    })
}
