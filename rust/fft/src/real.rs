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

/// An odd length has no half, so two rows go through one complex transform, as its real and its
/// imaginary parts.
pub struct Odd<T> {
    len: usize,
    inverse: bool,
    plan: Box<dyn Fourier<T>>,
}

/// One row's input and output, and the power of two by which it is multiplied on the way in.
type Row<'a, T> = (&'a [u8], &'a mut [u8], T);

impl<T: Real> Odd<T> {
    pub fn new(len: usize, inverse: bool) -> Result<Self> {
        Ok(Self { len, inverse, plan: plan(len, inverse)? })
    }

    fn forward(&self, rows: &mut [Row<T>], work: &mut [Complex<T>], scale: T) -> Result<()> {
        let (len, (whole, scratch)) = (self.len, work.split_at_mut(self.len));
        let samples = |index: usize| {
            rows.get(index).map_or((&[][..], T::zero()), |row| (cast_slice(row.0), row.2))
        };
        let ((first, gain), (second, other_gain)) = (samples(0), samples(1));
        let at = |row: &[T], at: usize| row.get(at).copied().unwrap_or(T::zero());
        // Where both rows have samples, the loop has no test and so uses vectors.
        let (both, rest) = whole.split_at_mut(first.len().min(second.len()));
        in_steps(both.len(), 1, &mut |step| {
            let samples = first[step.clone()].iter().zip(&second[step.clone()]);
            for (z, (&a, &b)) in both[step].iter_mut().zip(samples) {
                *z = Complex::new(a * gain, b * other_gain);
            }
        })?;
        in_steps(rest.len(), 1, &mut |step| {
            for (z, i) in rest[step.clone()].iter_mut().zip(both.len() + step.start..) {
                *z = Complex::new(at(first, i) * gain, at(second, i) * other_gain);
            }
        })?;
        self.plan.run(whole, scratch)?;
        let paired = rows.len() == 2;
        for (index, (_, out, gain)) in rows.iter_mut().enumerate() {
            let (out, factor): (&mut [Complex<T>], _) = (cast_slice_mut(out), scale / *gain);
            // A real row's spectrum is the part that is even under reflection and conjugation.
            let half = factor * T::of(0.5);
            let part = |z: Complex<T>, w: Complex<T>| match (paired, index) {
                (false, _) => z * factor,
                (true, 0) => Complex::new(z.re + w.re, z.im - w.im) * half,
                (true, _) => Complex::new(z.im + w.im, w.re - z.re) * half,
            };
            out[0] = part(whole[0], whole[0]);
            in_steps(len / 2, 1, &mut |step| {
                let mirrored = whole[len - step.end..len - step.start].iter().rev();
                let bins = whole[1..][step.clone()].iter().zip(mirrored);
                out[1..][step].iter_mut().zip(bins).for_each(|(y, (&z, &w))| *y = part(z, w));
            })?;
        }
        Ok(())
    }

    fn backward(&self, rows: &mut [Row<T>], work: &mut [Complex<T>], scale: T) -> Result<()> {
        let (len, (whole, scratch)) = (self.len, work.split_at_mut(self.len));
        let bins = |index: usize| {
            rows.get(index).map_or((&[][..], T::zero()), |row| (cast_slice(row.0), row.2))
        };
        let ((first, gain), (second, other_gain)) = (bins(0), bins(1));
        let at = |row: &[Complex<T>], at: usize| row.get(at).copied().unwrap_or(T::zero().into());
        whole[0] = Complex::new(at(first, 0).re * gain, at(second, 0).re * other_gain);
        in_steps(len / 2, 1, &mut |step| {
            for k in step.start + 1..=step.end {
                let (a, b) = (at(first, k) * gain, at(second, k) * other_gain);
                whole[k] = Complex::new(a.re - b.im, a.im + b.re);
                whole[len - k] = Complex::new(a.re + b.im, b.re - a.im);
            }
        })?;
        self.plan.run(whole, scratch)?;
        for (index, (_, out, gain)) in rows.iter_mut().enumerate() {
            let (out, factor): (&mut [T], _) = (cast_slice_mut(out), scale / *gain);
            let part = |z: Complex<T>| if index == 0 { z.re } else { z.im };
            in_steps(len, 1, &mut |step| {
                let values = whole[step.clone()].iter();
                out[step].iter_mut().zip(values).for_each(|(y, &z)| *y = part(z) * factor);
            })?;
        }
        Ok(())
    }
}

/// The power of two that gives a row a length near 1, so that its rounding errors stay as small
/// beside its partner as they would be alone. A row of zeros, or one with a NaN or an extreme size,
/// has none and takes no partner.
fn gain<T: Real>(row: &[u8]) -> Option<T> {
    let mut sums = [T::zero(); 8];
    let mut add = |values: &[T]| {
        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = *sum + value * value);
    };
    let (chunks, rest) = cast_slice::<_, T>(row).as_chunks::<8>();
    chunks.iter().for_each(|chunk| add(chunk));
    add(rest);
    let squares = sums.into_iter().fold(T::zero(), |total, sum| total + sum).wide();
    (1e-30..1e30).contains(&squares).then(|| T::of(libm::ldexp(1.0, -libm::ilogb(squares) / 2)))
}

impl<T: Real> Transform for Odd<T> {
    fn scratch_bytes(&self) -> usize {
        self.len.saturating_add(self.plan.scratch_len()).saturating_mul(size_of::<Complex<T>>())
    }

    fn run(&self, mut rows: Rows, scratch: &mut [u8]) -> Result<()> {
        let (scale, work, is_alone) = (T::of(rows.scale), cast_slice_mut(scratch), rows.count == 1);
        let transform = if self.inverse { Self::backward } else { Self::forward };
        // An inverse transform reads only the first half of a spectrum.
        let used = if self.inverse { self.len + 1 } else { self.len } * size_of::<T>();
        let mut waiting = None;
        for (source, out) in rows.pairs() {
            let source = &source[..source.len().min(used)];
            let Some(gain) = (!is_alone).then(|| gain(source)).flatten() else {
                transform(self, &mut [(source, out, T::one())], work, scale)?;
                continue;
            };
            match waiting.take() {
                Some(first) => transform(self, &mut [first, (source, out, gain)], work, scale)?,
                None => waiting = Some((source, out, gain)),
            }
        }
        waiting.map_or(Ok(()), |last| transform(self, &mut [last], work, scale))
    }
}
