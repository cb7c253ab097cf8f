//! Resampling along one axis. Inputs are [outer, length, inner], row-major.

use bytemuck::Pod;
use num_traits::Float;
use tenvoy_runtime::{Buffer, Result, parallel};

use crate::vectorized;

/// How many elements one task writes.
const TASK: usize = 1 << 14;

/// Output position `i` is the sum of the input at `sources` times `weights`, over the taps
/// `starts[i]..starts[i + 1]`.
pub struct Taps {
    pub starts: Buffer<usize>,
    pub sources: Buffer<usize>,
    pub weights: Buffer<f64>,
    pub input_len: usize,
}

impl Taps {
    pub fn output_len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The taps that send a gradient back.
    pub fn transposed(&self) -> Result<Self> {
        let mut starts = Buffer::<usize>::zeroed(self.input_len + 2)?;
        self.sources.iter().for_each(|&source| starts[source + 2] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let len = self.sources.len();
        let (mut sources, mut weights) = (Buffer::zeroed(len)?, Buffer::zeroed(len)?);
        for (output, ends) in self.starts.windows(2).enumerate() {
            for tap in ends[0]..ends[1] {
                let cursor = &mut starts[self.sources[tap] + 1];
                (sources[*cursor], weights[*cursor]) = (output, self.weights[tap]);
                *cursor += 1;
            }
        }
        starts.truncate(self.input_len + 1);
        Ok(Self { starts, sources, weights, input_len: self.output_len() })
    }
}

/// Calls `task(input plane, first position, output)` for runs of positions within one plane.
#[allow(clippy::type_complexity)]
fn for_runs<T: Send + Sync>(
    x: &[T],
    [input_len, output_len, inner]: [usize; 3],
    work: usize,
    out: &mut [T],
    task: &(dyn Fn(&[T], usize, &mut [T]) + Sync),
) -> Result<()> {
    parallel::for_chunks(out, (TASK / inner).max(1) * inner, work, |start, mut out| {
        let (mut plane, mut first) = (start / inner / output_len, start / inner % output_len);
        while !out.is_empty() {
            let (run, rest) = out.split_at_mut(out.len().min((output_len - first) * inner));
            task(&x[plane * input_len * inner..][..input_len * inner], first, run);
            (out, plane, first) = (rest, plane + 1, 0);
        }
        Ok(())
    })
}

/// Copies, for taps that have one source for each position. Nothing is empty.
pub fn pick<T: Pod + Send + Sync>(taps: &Taps, x: &[T], inner: usize, out: &mut [T]) -> Result<()> {
    let sources = &*taps.sources;
    let doubles = sources.iter().enumerate().all(|(position, &source)| source == position / 2);
    if inner == 1 && doubles && sources.len() == 2 * taps.input_len {
        return parallel::for_chunks(out.as_chunks_mut::<2>().0, TASK, 1, |start, out| {
            out.iter_mut().zip(&x[start..]).for_each(|(pair, &value)| *pair = [value; 2]);
            Ok(())
        });
    }
    for_runs(x, [taps.input_len, sources.len(), inner], 1, out, &|x, first, out| {
        if inner == 1 {
            out.iter_mut().zip(&sources[first..]).for_each(|(out, &source)| *out = x[source]);
            return;
        }
        for (out, &source) in out.chunks_exact_mut(inner).zip(&sources[first..]) {
            copy_short(out, &x[source * inner..][..inner]);
        }
    })
}

/// Short rows are common, and a call to `memcpy` costs more than they do, most of all in wasm.
#[inline(always)]
fn copy_short<T: Pod>(to: &mut [T], from: &[T]) {
    let (bytes, source) = (bytemuck::cast_slice_mut::<T, u8>(to), bytemuck::cast_slice(from));
    match bytes.len() {
        len @ 8..16 => [0, len - 8].iter().for_each(|&at| copy_at::<8>(bytes, source, at)),
        len @ 16..=128 => {
            (0..len).step_by(16).for_each(|at| copy_at::<16>(bytes, source, at.min(len - 16)));
        }
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
fn copy_at<const N: usize>(to: &mut [u8], from: &[u8], at: usize) {
    to[at..][..N].copy_from_slice(&from[at..][..N]);
}

/// Computes the weighted sums. Nothing is empty.
pub fn blend<T: Float + Pod + Send + Sync>(
    taps: &Taps,
    x: &[T],
    inner: usize,
    out: &mut [T],
) -> Result<()> {
    let narrowed = |tap: usize| T::from(taps.weights[tap]).unwrap_or(T::nan());
    let weights = Buffer::from_fn(taps.weights.len(), narrowed)?;
    let (starts, sources, weights) = (&*taps.starts, &*taps.sources, &*weights);
    let lens = [taps.input_len, taps.output_len(), inner];
    let in_pairs = starts.iter().enumerate().all(|(position, &start)| start == 2 * position);
    if inner == 1 && in_pairs {
        let (sources, weights) = (sources.as_chunks::<2>().0, weights.as_chunks::<2>().0);
        return for_runs(x, lens, 1, out, &|x, first, out| {
            let taps = sources[first..].iter().zip(&weights[first..]);
            for (out, (&[i, j], &[a, b])) in out.iter_mut().zip(taps) {
                *out = x[i] * a + x[j] * b;
            }
        });
    }
    let work = sources.len().div_ceil(lens[1] * inner.min(4));
    for_runs(x, lens, work, out, &|x, first, out| {
        let rows = out.chunks_exact_mut(inner).zip(starts[first..].windows(2));
        let rows = rows.map(|(out, at)| (out, &sources[at[0]..at[1]], &weights[at[0]..at[1]]));
        match inner {
            1 => blend_rows::<T, 1>(x, rows),
            2..4 => blend_rows::<T, 2>(x, rows),
            4..16 => blend_rows::<T, 4>(x, rows),
            _ => vectorized!(_ => blend_rows::<T, 16>(x, rows)),
        }
    })
}

/// Works in tiles of `W` elements. The last tile of a row overlaps the one before it.
#[inline(always)]
fn blend_rows<'a, T: Float + 'a, const W: usize>(
    x: &[T],
    rows: impl Iterator<Item = (&'a mut [T], &'a [usize], &'a [T])>,
) {
    for (out, sources, weights) in rows {
        let inner = if W == 1 { 1 } else { out.len() };
        for tile in 0..inner.div_ceil(W) {
            let (at, mut sums) = ((tile * W).min(inner - W), [T::zero(); W]);
            for (&source, &weight) in sources.iter().zip(weights) {
                let x = &x[source * inner + at..][..W];
                for lane in 0..W {
                    sums[lane] = sums[lane] + x[lane] * weight;
                }
            }
            out[at..][..W].copy_from_slice(&sums);
        }
    }
}
