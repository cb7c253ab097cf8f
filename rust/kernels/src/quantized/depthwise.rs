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
    assert!(left.run == channels && left.taps.len() == weights.depth);
    let writer = Writer::new(output, rows, left.affine.zero.into(), weights)?;
    let stride = channels.next_multiple_of(4 * lanes::<i32>());
    let height = (PENDING_SUMS / stride).max(1);
    let work = (height * stride).saturating_mul(weights.depth) / 16;
    parallel::for_each(rows.div_ceil(height), work, |task| {
        let rows = task * height..rows.min((task + 1) * height);
        let mut sums = Buffer::for_overwrite(rows.len() * stride)?;
        vectorized!(simd => for (sums, start) in sums.chunks_exact_mut(stride).zip(left.starts(rows.start)) {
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
    let (lanes, step, flip) = (S::i32s::LEN, S::u8s::LEN, left.affine.flip);
    let stride = weights.columns.next_multiple_of(SLACK);
    for (index, out) in out.chunks_exact_mut(step).enumerate() {
        let pixels = &left.data[start + index * step..];
        let mut sums = [S::i32s::splat(simd, 0); 4];
        for (pair, taps) in left.taps.chunks(2).enumerate() {
            // An odd last tap is read twice; its second weight is zero.
            let first = S::u8s::from_slice(simd, &pixels[taps[0]..][..step]) ^ flip;
            let second = S::u8s::from_slice(simd, &pixels[taps[taps.len() - 1]..][..step]) ^ flip;
            let (low, high) = first.interleave(second);
            let ((a, b), (c, d)) = (low.widen(), high.widen());
            for (part, inputs) in [a, b, c, d].into_iter().enumerate() {
                // SAFETY: the weights have a row for each two taps, padded to the widest vector.
                let factors = unsafe {
                    load::<i32, S>(
                        simd,
                        weights.words.as_ptr().add(pair * stride + index * step + part * lanes),
                    )
                };
                sums[part] +=
                    inputs.bitcast::<S::i16s>().pairwise_dot_product(factors.bitcast::<S::i16s>());
            }
        }
        for (sum, out) in sums.iter().zip(out.chunks_exact_mut(lanes)) {
            sum.store_slice(out);
        }
    }
}
