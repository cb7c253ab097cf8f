//! What pooling needs beyond [`crate::channelwise`]: the places of maxima, and gradients.

use tenvoy_runtime::{Buffer, Result, parallel};

use crate::channelwise::{Combine, combine};
use crate::gemm::Epilogue;
use crate::number::{Number, lanes_of, load_part, store_part};
use crate::simd::*;
use crate::spans::Span;
use crate::sweep::Sweep;
use crate::vectorized;

/// Marks a window that is all padding.
pub const NOWHERE: u32 = u32::MAX;

/// The pixel, within its image, of each window's first maximum.
pub fn max_pixels<T: Number>(sweep: &Sweep, input: &[T], channels: usize) -> Result<Buffer<u32>> {
    let (len, image) = (sweep.positions() * channels, Sweep { batch: 1, ..sweep.clone() });
    tenvoy_runtime::ensure!(
        image.input_pixels() < NOWHERE as usize,
        Unsupported,
        "an image has 2^32 pixels or more"
    );
    let (mut maxima, mut pixels) = (Buffer::for_overwrite(len)?, Buffer::filled(len, NOWHERE)?);
    combine(Combine::Max, sweep, input, channels, &mut maxima, &Epilogue::default())?;
    let (image_len, work) = (image.positions() * channels, sweep.taps() / 4 + 1);
    parallel::for_chunks(&mut pixels, image_len, work, |start, pixels| {
        let input = &input[start / image_len * image.input_pixels() * channels..];
        let maxima = &maxima[start..];
        image.for_spans(0..image.positions(), channels / 8 + 1, &mut |span| {
            vectorized!(_ => span.for_taps(#[inline(always)] |position, _, pixel| {
                let found = pixels[position * channels..][..channels].iter_mut();
                let values = input[pixel * channels..].iter().zip(&maxima[position * channels..]);
                for (found, (x, most)) in found.zip(values) {
                    #[allow(clippy::eq_op)]
                    let wins = (x == most) | (x != x);
                    *found = (*found).min(if wins { pixel as u32 } else { NOWHERE });
                }
            }))
        })
    })?;
    Ok(pixels)
}

/// Adds each pixel of `shares` to `out` where its window of `input` has its first maximum.
pub fn route<T: Number>(
    sweep: &Sweep,
    input: &[T],
    shares: &[T],
    channels: usize,
    out: &mut [T],
) -> Result<()> {
    for_image_spans(
        sweep,
        shares,
        channels,
        out,
        &|span, start, shares, out| vectorized!(simd => route_span(simd, span, &input[start..], shares, channels, out)),
    )
}

/// A span of one image, where that image starts in the input, its shares, and its part of `out`.
type Visit<'a, T> = dyn Fn(&Span, usize, &[T], &mut [T]) + Sync + 'a;

/// Windows overlap, so threads share out whole images of `out`, which is shaped like the input.
fn for_image_spans<T: Number>(
    sweep: &Sweep,
    shares: &[T],
    channels: usize,
    out: &mut [T],
    visit: &Visit<T>,
) -> Result<()> {
    let image = Sweep { batch: 1, ..sweep.clone() };
    let (len, positions) = (image.input_pixels() * channels, image.positions());
    parallel::for_chunks(out, len, 1, |start, out| {
        let shares = &shares[start / len * positions * channels..];
        image.for_spans(0..positions, channels / 4 + 1, &mut |span| visit(span, start, shares, out))
    })
}

#[inline(always)]
fn route_span<T: Number, S: Simd>(
    simd: S,
    span: &Span,
    input: &[T],
    shares: &[T],
    channels: usize,
    out: &mut [T],
) {
    let lanes = lanes_of::<T, S>(simd);
    let (zero, one) = (T::Vector::<S>::splat(simd, T::ZERO), T::Vector::<S>::splat(simd, T::ONE));
    for index in 0..span.len {
        for first in (0..channels).step_by(lanes) {
            let (count, moved) = (lanes.min(channels - first), index * span.steps[0]);
            let at = |pixel: usize| pixel * channels + first..pixel * channels + first + count;
            // SAFETY: each pointer is to a slice of `count` elements.
            unsafe {
                let mut most = T::Vector::<S>::splat(simd, T::LOWEST);
                for &[_, pixel] in span.taps {
                    let x = load_part(simd, input[at(pixel + moved)].as_ptr(), count);
                    most = x.simd_eq(x).select(most.simd_lt(x).select(x, most), x);
                }
                let mut share = load_part(simd, shares[at(span.position + index)].as_ptr(), count);
                for &[_, pixel] in span.taps {
                    let x = load_part(simd, input[at(pixel + moved)].as_ptr(), count);
                    // A NaN is the maximum, though it equals nothing.
                    let taken = x.simd_eq(most).select(share, x.simd_eq(x).select(zero, share));
                    share = x.simd_eq(most).select(zero, x.simd_eq(x).select(share, zero));
                    let sums = out[at(pixel + moved)].as_mut_ptr();
                    let total = T::mul_add::<S>(taken, one, load_part(simd, sums, count));
                    store_part(simd, sums, total, count);
                }
            }
        }
    }
}

/// Adds each pixel of `shares` to every pixel of its window in `out`.
pub fn spread<T: Number>(
    sweep: &Sweep,
    shares: &[T],
    channels: usize,
    out: &mut [T],
) -> Result<()> {
    for_image_spans(sweep, shares, channels, out, &|span, _, shares, out| {
        vectorized!(_ => span.for_taps(#[inline(always)] |position, _, pixel| {
            let share = &shares[position * channels..][..channels];
            for (out, &share) in out[pixel * channels..].iter_mut().zip(share) {
                *out = out.plus(share);
            }
        }))
    })
}
