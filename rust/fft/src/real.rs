//! Transforms between real signals and the first half of their spectra.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum};

use crate::{Transform, fit, number, row_pairs};

/// Takes each pair of samples as one complex number, for a transform of half the length.
pub struct Even<T> {
    half: Arc<dyn Fft<T>>,
    /// The turn that the odd samples' spectrum takes at each frequency from 1 to a quarter.
    turns: Vec<Complex<T>>,
}

impl<T: FftNum + Pod> Even<T> {
    pub fn new(half: Arc<dyn Fft<T>>) -> Self {
        let sign = if half.fft_direction() == FftDirection::Forward { -1.0 } else { 1.0 };
        let turn = |frequency: usize| {
            let (sin, cos) =
                (std::f64::consts::PI * frequency as f64 / half.len() as f64).sin_cos();
            Complex::new(number(-sin), number(sign * cos))
        };
        Self { turns: (1..=half.len() / 2).map(turn).collect(), half }
    }

    /// Goes between the half-length spectrum and the real one, in either direction, for all
    /// frequencies but the first.
    fn untangle(&self, spectrum: &mut [Complex<T>], scale: T) {
        let mixed = |low: Complex<T>, high: Complex<T>, turn: Complex<T>| {
            let (even, odd) = (low + high.conj(), (low - high.conj()) * turn);
            ((even + odd) * scale, (even - odd).conj() * scale)
        };
        let pairs = (spectrum.len() - 1) / 2;
        let (lows, rest) = spectrum[1..].split_at_mut(pairs);
        let (middle, highs) = rest.split_at_mut(rest.len() - pairs);
        for ((low, high), &turn) in lows.iter_mut().zip(highs.iter_mut().rev()).zip(&self.turns) {
            (*low, *high) = mixed(*low, *high, turn);
        }
        if let [middle] = middle {
            *middle = middle.conj() * (scale + scale);
        }
    }
}

impl<T: FftNum + Pod> Transform for Even<T> {
    fn scratch_bytes(&self) -> usize {
        self.half.get_inplace_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], rows: usize, scale: f64, scratch: &mut [u8]) {
        let (half, scratch) = (self.half.len(), cast_slice_mut(scratch));
        let (halved, scale) = (number::<T>(scale / 2.0), number::<T>(scale));
        for (source, row) in row_pairs(input, output, rows) {
            let row: &mut [Complex<T>] = cast_slice_mut(row);
            fit(source, cast_slice_mut(&mut row[..half]));
            if self.half.fft_direction() == FftDirection::Forward {
                self.half.process_with_scratch(&mut row[..half], scratch);
                let Complex { re, im } = row[0] * scale;
                (row[0], row[half]) = ((re + im).into(), (re - im).into());
                self.untangle(&mut row[..half], halved);
            } else {
                let last =
                    cast_slice::<_, Complex<T>>(source).get(half).map_or(T::zero(), |z| z.re);
                row[0] = Complex::new(row[0].re + last, row[0].re - last) * scale;
                self.untangle(row, scale);
                self.half.process_with_scratch(row, scratch);
            }
        }
    }
}

/// An odd length has no half, so the signal is made complex.
pub struct Odd<T>(pub Arc<dyn Fft<T>>);

impl<T: FftNum + Pod> Transform for Odd<T> {
    fn scratch_bytes(&self) -> usize {
        (self.0.len() + self.0.get_inplace_scratch_len()) * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], rows: usize, scale: f64, scratch: &mut [u8]) {
        let (len, scale) = (self.0.len(), number::<T>(scale));
        let (whole, scratch) = cast_slice_mut::<_, Complex<T>>(scratch).split_at_mut(len);
        for (source, row) in row_pairs(input, output, rows) {
            whole.fill(T::zero().into());
            if self.0.fft_direction() == FftDirection::Forward {
                whole.iter_mut().zip(cast_slice(source)).for_each(|(z, &x)| z.re = x);
                self.0.process_with_scratch(whole, scratch);
                let row: &mut [Complex<T>] = cast_slice_mut(row);
                row.iter_mut().zip(&*whole).for_each(|(out, z)| *out = z * scale);
            } else {
                fit(source, cast_slice_mut(&mut whole[..len / 2 + 1]));
                whole[0].im = T::zero();
                (1..=len / 2).for_each(|at| whole[len - at] = whole[at].conj());
                self.0.process_with_scratch(whole, scratch);
                let row: &mut [T] = cast_slice_mut(row);
                row.iter_mut().zip(&*whole).for_each(|(out, z)| *out = z.re * scale);
            }
        }
    }
}
