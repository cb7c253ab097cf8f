//! Integer convolution in which each channel has its own filter.

use tenvoy_runtime::{Buffer, Result, parallel};

use super::output::Writer;
use super::{Left, Output, SLACK, Weights};
use crate::number::{lanes, load};
use crate::simd::*;
use crate::vectorized;

/// The sums that wait in the first-level cache to be written.
const PENDING_SUMS: usize = 4096;

pub fn convolve(left: &Left, weights: &Weights, output: Output) -> Result<()> {
    let (rows, channels) = (left.rows(), weights.columns);
    assert!(left.run == channels && left.taps.len() == weights.depth && left.taps.is_sorted());
    let writer = Writer::new(output, rows, left.affine.zero.into(), weights)?;
    let stride = channels.next_multiple_of(4 * lanes::<i32>());
    let height = (PENDING_SUMS / stride).max(1);
    let work = (height * stride).saturating_mul(weights.depth + 8) / 8;
    parallel::for_each(rows.div_ceil(height), work, |task| {
        let rows = task * height..rows.min((task + 1) * height);
        let mut sums = Buffer::for_overwrite(rows.len() * stride)?;
        let pixels = sums.chunks_exact_mut(stride).zip(left.starts(rows.start));
        vectorized!(simd => for (sums, start) in pixels {
            add_taps(simd, left, start, weights, sums);
        });
        // SAFETY: each task has its own rows.
        unsafe { writer.write(&mut sums, stride, rows, 0..channels) };
        Ok(())
    })
}

/// The sums of the pixel whose window starts at `start`.
#[inline(always)]
fn add_taps<S: Simd>(simd: S, left: &Left, start: usize, weights: &Weights, out: &mut [i32]) {
    let step = S::u8s::LEN;
    // The taps ascend, so a slice that reaches the last one covers them all.
    let pixels = &left.data[start..][..left.taps[left.taps.len() - 1] + out.len()];
    for (first, out) in (0..).step_by(step).zip(out.chunks_exact_mut(step)) {
        // SAFETY: `pixels` has these channels of each tap.
        unsafe {
            if step > 16 && weights.columns - first <= step / 2 {
                add_channels::<S, 2>(simd, left, pixels, first, weights, out);
            } else {
                add_channels::<S, 4>(simd, left, pixels, first, weights, out);
            }
        }
    }
}

/// `VECTORS` vectors of sums, from channel `first` on.
#[inline(always)]
unsafe fn add_channels<S: Simd, const VECTORS: usize>(
    simd: S,
    left: &Left,
    pixels: &[u8],
    first: usize,
    weights: &Weights,
    out: &mut [i32],
) {
    let (lanes, step, stride) =
        (S::i32s::LEN, S::u8s::LEN, weights.columns.next_multiple_of(SLACK));
    let mut sums = [S::i32s::splat(simd, 0); VECTORS];
    for (pair, taps) in left.taps.chunks(2).enumerate() {
        // SAFETY: the caller's `pixels` has a whole vector at each tap, and the weights have a
        // padded row for each two taps.
        unsafe {
            // An odd last tap is read twice; its second weight is zero.
            let (a, b) = (taps[0] + first, taps[taps.len() - 1] + first);
            let a = S::u8s::from_slice(simd, pixels.get_unchecked(a..a + step)) ^ left.affine.flip;
            let b = S::u8s::from_slice(simd, pixels.get_unchecked(b..b + step)) ^ left.affine.flip;
            let (low, high) = a.interleave(b);
            let ((a, b), (c, d)) = (low.widen(), high.widen());
            for part in 0..VECTORS {
                let factors = load::<i32, S>(
                    simd,
                    weights.words.as_ptr().add(pair * stride + first + part * lanes),
                );
                sums[part] += [a, b, c, d][part]
                    .bitcast::<S::i16s>()
                    .pairwise_dot_product(factors.bitcast::<S::i16s>());
            }
        }
    }
    for (sum, out) in sums.iter().zip(out.chunks_exact_mut(lanes)) {
        sum.store_slice(out);
    }
}
