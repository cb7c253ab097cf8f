//! Transforms between real signals and the first half of their spectra.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use tenvoy_runtime::Result;
use tenvoy_runtime::limits::in_steps;

use crate::complex::{Fourier, Real, plan, root, table};
use crate::{Rows, Transform, fit};

/// Takes each pair of samples as one complex number, for a transform of half the length.
pub struct Even<T> {
    pairs: usize,
    inverse: bool,
    plan: Box<dyn Fourier<T>>,
    /// The turn that the odd samples' spectrum takes at each frequency from 1 to a quarter.
    turns: Vec<Complex<T>>,
}

impl<T: Real> Even<T> {
    pub fn new(len: usize, inverse: bool) -> Result<Self> {
        let quarter_turn = Complex::new(T::zero(), if inverse { T::one() } else { -T::one() });
        let turns = table(len / 4, &|at| root::<T>(at + 1, len, inverse) * quarter_turn)?;
        Ok(Self { pairs: len / 2, inverse, plan: plan(len / 2, inverse)?, turns })
    }

    /// Goes between the half-length spectrum and the real one, in either direction, for all
    /// frequencies but the first.
    fn untangle(&self, spectrum: &mut [Complex<T>], scale: T) -> Result<()> {
        let mixed = |low: Complex<T>, high: Complex<T>, turn: Complex<T>| {
            let (even, odd) = (low + high.conj(), (low - high.conj()) * turn);
            ((even + odd) * scale, (even - odd).conj() * scale)
        };
        let count = (spectrum.len() - 1) / 2;
        let (lows, rest) = spectrum[1..].split_at_mut(count);
        let (middle, highs) = rest.split_at_mut(rest.len() - count);
        if let [middle] = middle {
            *middle = middle.conj() * (scale + scale);
        }
        in_steps(count, 2, &mut |step| {
            let highs = highs[count - step.end..count - step.start].iter_mut().rev();
            let sides = lows[step.clone()].iter_mut().zip(highs);
            for ((low, high), &turn) in sides.zip(&self.turns[step]) {
                (*low, *high) = mixed(*low, *high, turn);
            }
        })
    }
}

impl<T: Real> Transform for Even<T> {
    fn scratch_bytes(&self) -> usize {
        self.plan.scratch_len().saturating_mul(size_of::<Complex<T>>())
    }

    fn run(&self, mut rows: Rows, scratch: &mut [u8]) -> Result<()> {
        let (pairs, scratch) = (self.pairs, cast_slice_mut(scratch));
        let (halved, scale) = (T::of(rows.scale / 2.0), T::of(rows.scale));
        for (source, row) in rows.pairs() {
            let row: &mut [Complex<T>] = cast_slice_mut(row);
            fit(source, &mut row[..pairs])?;
            if self.inverse {
                let last =
                    cast_slice::<_, Complex<T>>(source).get(pairs).map_or(T::zero(), |z| z.re);
                row[0] = Complex::new(row[0].re + last, row[0].re - last) * scale;
                self.untangle(row, scale)?;
                self.plan.run(row, scratch)?;
            } else {
                self.plan.run(&mut row[..pairs], scratch)?;
                let Complex { re, im } = row[0] * scale;
                (row[0], row[pairs]) = ((re + im).into(), (re - im).into());
                self.untangle(&mut row[..pairs], halved)?;
            }
        }
        Ok(())
    }
}

/// An odd length has no half, so the signal is made complex.
pub struct Odd<T> {
    len: usize,
    inverse: bool,
    plan: Box<dyn Fourier<T>>,
}

impl<T: Real> Odd<T> {
    pub fn new(len: usize, inverse: bool) -> Result<Self> {
        Ok(Self { len, inverse, plan: plan(len, inverse)? })
    }
}

impl<T: Real> Transform for Odd<T> {
    fn scratch_bytes(&self) -> usize {
        self.len.saturating_add(self.plan.scratch_len()).saturating_mul(size_of::<Complex<T>>())
    }

    fn run(&self, mut rows: Rows, scratch: &mut [u8]) -> Result<()> {
        let (len, scale) = (self.len, T::of(rows.scale));
        let (whole, scratch) = cast_slice_mut::<_, Complex<T>>(scratch).split_at_mut(len);
        for (source, row) in rows.pairs() {
            if self.inverse {
                fit(source, &mut whole[..len / 2 + 1])?;
                whole[0].im = T::zero();
                in_steps(len / 2, 1, &mut |step| {
                    step.for_each(|at| whole[len - 1 - at] = whole[at + 1].conj());
                })?;
                self.plan.run(whole, scratch)?;
                let row: &mut [T] = cast_slice_mut(row);
                in_steps(len, 1, &mut |step| step.for_each(|at| row[at] = whole[at].re * scale))?;
            } else {
                let samples: &[T] = cast_slice(source);
                let sample = |at: usize| samples.get(at).map_or(T::zero(), |&x| x * scale);
                in_steps(len, 1, &mut |step| step.for_each(|at| whole[at] = sample(at).into()))?;
                self.plan.run(whole, scratch)?;
                fit(cast_slice(whole), row)?;
            }
        }
        Ok(())
    }
}
