//! The weight gradient of a convolution with few outputs, where copying out the windows would cost
//! more than multiplying them.

use tenvoy_runtime::{Buffer, Result};

use crate::number::{Number, lanes, lanes_of, load, store};
use crate::parts::sum_in_parts;
use crate::simd::*;
use crate::sweep::{Axis, Sweep};
use crate::vectorized;

const MOST_OUTPUTS: usize = 64;
/// Positions that stay in the first cache while every weight passes over them.
const BLOCK: usize = 128;
/// The positions are summed in at most this many parts side by side, whatever the thread count.
const MOST_PARTS: usize = 8;
/// The weights are padded to a multiple of this, which the height of every tile divides.
const ROW_GROUP: usize = 9;

/// Where every tap of every window is inside: `sweep` on an input that holds its padding.
fn padded(sweep: &Sweep) -> Option<Sweep> {
    let mut whole = sweep.clone();
    let mut pixels = sweep.batch;
    for axis in &mut whole.axes {
        let reach = axis.coordinate(axis.positions.checked_sub(1)?, axis.taps - 1) - axis.first_tap;
        (axis.input, axis.first_tap) = (usize::try_from(reach + 1).ok()?, 0);
        pixels = pixels.checked_mul(axis.input)?;
    }
    (pixels / 4 <= sweep.input_pixels()).then_some(whole)
}

/// As [`super::weight_grad`] for one group, or `None` if that is faster.
pub fn weight_grad<T: Number>(
    sweep: &Sweep,
    input: &[T],
    grad: &[T],
    [channels, outputs]: [usize; 2],
) -> Result<Option<Buffer<T>>> {
    let narrow = (1..=MOST_OUTPUTS).contains(&outputs) && outputs % lanes::<T>() == 0;
    let suits = T::HOT && narrow && !sweep.is_pointwise() && !input.is_empty();
    let Some(whole) = padded(sweep).filter(|_| suits) else { return Ok(None) };
    let image = with_padding(sweep, &whole, input, channels)?;
    let (positions, filter) = (sweep.positions(), sweep.taps() * channels);
    // Each weight's place in a window; the last group is filled up with the first place.
    let mut offsets = Buffer::zeroed(filter.next_multiple_of(ROW_GROUP))?;
    whole.for_spans(0..1, 1, &mut |span| {
        for (index, offset) in offsets[..filter].iter_mut().enumerate() {
            *offset = span.taps[index / channels][1] * channels + index % channels;
        }
    })?;
    let (len, parts) = (offsets.len() * outputs, (positions / BLOCK).clamp(1, MOST_PARTS));
    let sums = sum_in_parts([positions, len], parts, positions / parts / 64 + 1, &|part, sums| {
        let mut corners = [0; BLOCK];
        for top in part.clone().step_by(BLOCK) {
            let count = BLOCK.min(part.end - top);
            whole.for_spans(top..top + count, channels * outputs / 16 + 1, &mut |span| {
                for (index, corner) in
                    corners[span.position - top..][..span.len].iter_mut().enumerate()
                {
                    *corner = (span.taps[0][1] + index * span.steps[0]) * channels;
                }
            })?;
            let grad = &grad[top * outputs..][..count * outputs];
            let block = Block { image: &image, corners: &corners[..count], grad, outputs };
            vectorized!(simd => block.add(simd, &offsets, sums));
        }
        Ok(())
    })?;
    // The sums have a row for each weight of a filter, and the result one for each output.
    Buffer::from_fn(outputs * filter, |at| sums[at % filter * outputs + at / filter]).map(Some)
}

fn with_padding<T: Number>(
    sweep: &Sweep,
    whole: &Sweep,
    input: &[T],
    channels: usize,
) -> Result<Buffer<T>> {
    let mut copying = sweep.clone();
    for (axis, &Axis { input: size, .. }) in copying.axes.iter_mut().zip(&whole.axes) {
        *axis = Axis { output: size, positions: size, stride: 1, taps: 1, ..*axis };
    }
    let mut image = Buffer::zeroed(whole.input_pixels().saturating_mul(channels))?;
    copying.for_spans(0..copying.positions(), channels / 8 + 1, &mut |span| {
        if let [[_, pixel]] = span.taps {
            let run = &input[pixel * channels..][..span.len * channels];
            image[span.position * channels..][..run.len()].copy_from_slice(run);
        }
    })?;
    Ok(image)
}

struct Block<'a, T> {
    image: &'a [T],
    /// Where each position's window starts, in ascending order.
    corners: &'a [usize],
    grad: &'a [T],
    outputs: usize,
}

impl<T: Number> Block<'_, T> {
    /// Adds to `sums`, which is `[offsets, outputs]`.
    #[inline(always)]
    fn add<S: Simd>(&self, simd: S, offsets: &[usize], sums: &mut [T]) {
        if !T::HOT {
            return;
        }
        let reach = self.corners.iter().max().unwrap_or(&0) + offsets.iter().max().unwrap_or(&0);
        assert!(reach < self.image.len());
        // Only AVX-512 has the registers for the tall, wide tile.
        let (lanes, mut column) = (lanes_of::<T, S>(simd), 0);
        while column < self.outputs {
            let vectors = (self.outputs - column) / lanes;
            // SAFETY: the windows were just checked, and a tile's columns are within the outputs.
            column += unsafe {
                match (lanes == 16, vectors) {
                    (true, 2..) => self.tiles::<S, 9, 2>(simd, offsets, column, sums),
                    (false, 3 | 5..) => self.tiles::<S, 3, 3>(simd, offsets, column, sums),
                    (false, 2..) => self.tiles::<S, 3, 2>(simd, offsets, column, sums),
                    _ => self.tiles::<S, 9, 1>(simd, offsets, column, sums),
                }
            };
        }
    }

    /// Gives the number of columns that it did.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        offsets: &[usize],
        column: usize,
        sums: &mut [T],
    ) -> usize {
        let (lanes, outputs) = (lanes_of::<T, S>(simd), self.outputs);
        for (offsets, sums) in offsets.chunks_exact(ROWS).zip(sums.chunks_exact_mut(ROWS * outputs))
        {
            // SAFETY: the caller keeps the tile's columns within the outputs. The image holds its
            // padding, so every offset from every corner is inside it.
            unsafe {
                let (sums, zero) =
                    (sums.as_mut_ptr().add(column), T::Vector::<S>::splat(simd, T::ZERO));
                let (mut tile, mut rows) = ([[zero; VECTORS]; ROWS], [self.image.as_ptr(); ROWS]);
                for row in 0..ROWS {
                    rows[row] = rows[row].add(offsets[row]);
                    for vector in 0..VECTORS {
                        tile[row][vector] = load(simd, sums.add(row * outputs + vector * lanes));
                    }
                }
                let mut grad = self.grad.as_ptr().add(column);
                for &corner in self.corners {
                    let mut shares = [zero; VECTORS];
                    for (vector, share) in shares.iter_mut().enumerate() {
                        *share = load(simd, grad.add(vector * lanes));
                    }
                    for row in 0..ROWS {
                        let x = T::Vector::<S>::splat(simd, *rows[row].add(corner));
                        for vector in 0..VECTORS {
                            tile[row][vector] =
                                T::mul_add::<S>(x, shares[vector], tile[row][vector]);
                        }
                    }
                    grad = grad.wrapping_add(outputs);
                }
                for (row, vectors) in tile.iter().enumerate() {
                    for (vector, &sum) in vectors.iter().enumerate() {
                        store::<T, S>(sums.add(row * outputs + vector * lanes), sum);
                    }
                }
            }
        }
        VECTORS * lanes
    }
}
