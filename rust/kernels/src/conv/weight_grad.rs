//! The gradient of a convolution with respect to its weights.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result};

use crate::gemm::{Epilogue, Matrix, Right, gemm};
use crate::number::{Number, by_vectors, lanes_of, load_part, store_part};
use crate::parts::sum_in_parts;
use crate::simd::Simd;
use crate::sweep::Sweep;
use crate::vectorized;

/// Positions whose windows are copied out for one product.
const BLOCK: usize = 240;
/// Small weights are summed in this many parts side by side, whatever the thread count.
const MOST_PARTS: usize = 8;
const SMALL_WEIGHTS: usize = 1 << 17;

/// `channels` is the input's and the gradient's. Gives `[taps, channels]` for a depthwise
/// convolution, where each group has one of each, else `[outputs, taps, channels / groups]`.
pub fn weight_grad<T: Number>(
    sweep: &Sweep,
    input: &[T],
    grad: &[T],
    channels: [usize; 2],
    groups: usize,
) -> Result<Buffer<T>> {
    if groups == 1
        && let Some(sums) = super::narrow_weight_grad::weight_grad(sweep, input, grad, channels)?
    {
        return Ok(sums);
    }
    let positions = sweep.positions();
    let len = channels[1].saturating_mul(sweep.taps()).saturating_mul(channels[0] / groups);
    let parts = if len <= SMALL_WEIGHTS { (positions / BLOCK).clamp(1, MOST_PARTS) } else { 1 };
    let add = if channels == [groups; 2] { add_depthwise } else { add_dense };
    sum_in_parts([positions, len], parts, positions / parts / 64 + 1, &|rows, sums| {
        add(sweep, input, grad, channels, groups, rows, sums)
    })
}

fn add_depthwise<T: Number>(
    sweep: &Sweep,
    input: &[T],
    grad: &[T],
    _: [usize; 2],
    channels: usize,
    rows: Range<usize>,
    sums: &mut [T],
) -> Result<()> {
    sweep.for_spans(rows, channels / 8 + 1, &mut |span| {
        let grad = &grad[span.position * channels..][..span.len * channels];
        let step = span.steps[0] * channels;
        vectorized!(simd => for &[tap, pixel] in span.taps {
            let input = &input[pixel * channels..][..(span.len - 1) * step + channels];
            add_products(simd, [input, grad], step, span.len, &mut sums[tap * channels..][..channels]);
        })
    })
}

/// Adds the products of `count` pixels of `input`, `step` apart, with those of the dense `grad`.
#[inline(always)]
fn add_products<T: Number, S: Simd>(
    simd: S,
    [input, grad]: [&[T]; 2],
    step: usize,
    count: usize,
    sums: &mut [T],
) {
    let channels = sums.len();
    assert!(input.len() == (count - 1) * step + channels && grad.len() == count * channels);
    by_vectors!(channels, lanes_of::<T, S>(simd), |at, len| {
        // SAFETY: `at + len` is within the channels, and each slice has all of its pixels.
        unsafe {
            let mut sum = load_part(simd, sums.as_ptr().add(at), len);
            for pixel in 0..count {
                let x = load_part(simd, input.as_ptr().add(pixel * step + at), len);
                let share = load_part(simd, grad.as_ptr().add(pixel * channels + at), len);
                sum = x * share + sum;
            }
            store_part(simd, sums.as_mut_ptr().add(at), sum, len);
        }
    });
}

fn add_dense<T: Number>(
    sweep: &Sweep,
    input: &[T],
    grad: &[T],
    [channels, outputs]: [usize; 2],
    groups: usize,
    rows: Range<usize>,
    sums: &mut [T],
) -> Result<()> {
    let (depth, width) = (channels / groups, outputs / groups);
    let filter = sweep.taps() * depth;
    let mut patches =
        Buffer::for_overwrite(if sweep.is_pointwise() { 0 } else { BLOCK.saturating_mul(filter) })?;
    let epilogue = Epilogue { accumulate: true, ..Epilogue::default() };
    for top in rows.clone().step_by(BLOCK) {
        let count = BLOCK.min(rows.end - top);
        for (group, sums) in sums.chunks_mut(width * filter).enumerate() {
            let input = input.get(group * depth..).unwrap_or_default();
            let windows = if sweep.is_pointwise() {
                Matrix::new(&input[top * channels..], [count, depth], [channels, 1])
            } else {
                sweep.for_spans(top..top + count, depth / 8 + 1, &mut |span| {
                    if span.taps.len() < sweep.taps() {
                        patches[(span.position - top) * filter..][..span.len * filter]
                            .fill(T::ZERO);
                    }
                    span.for_taps(|position, tap, pixel| {
                        let to = &mut patches[(position - top) * filter + tap * depth..][..depth];
                        match to {
                            [only] => *only = input[pixel * channels],
                            _ => to.copy_from_slice(&input[pixel * channels..][..depth]),
                        }
                    })
                })?;
                Matrix::row_major(&patches, [count, filter])
            };
            let grad =
                Matrix::new(&grad[top * outputs + group * width..], [width, count], [1, outputs]);
            gemm(grad, Right::Plain(windows), sums, filter, &epilogue)?;
        }
    }
    Ok(())
}
