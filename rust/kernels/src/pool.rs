//! What pooling needs beyond [`crate::channelwise`]: the places of maxima, and gradients.

use tenvoy_runtime::{Buffer, Result, parallel};

use crate::channelwise::{Combine, combine};
use crate::gemm::Epilogue;
use crate::number::Number;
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
    parallel::for_chunks(
        &mut pixels,
        image.positions() * channels,
        sweep.taps() / 4 + 1,
        |start, pixels| {
            let input = &input[start / pixels.len() * image.input_pixels() * channels..];
            image.for_spans(0..image.positions(), channels / 8 + 1, &mut |span| {
            vectorized!(_ => span.for_taps(#[inline(always)] |position, _, pixel| {
                let found = pixels[position * channels..][..channels].iter_mut();
                let values = input[pixel * channels..].iter().zip(&maxima[start + position * channels..]);
                for (found, (x, most)) in found.zip(values) {
                    #[allow(clippy::eq_op)]
                    let wins = (x == most) | (x != x);
                    *found = (*found).min(if wins { pixel as u32 } else { NOWHERE });
                }
            }))
        })
        },
    )?;
    Ok(pixels)
}

/// Adds each of `shares` to `out` at the pixel that [`max_pixels`] gave for it.
pub fn route<T: Number>(
    batch: usize,
    shares: &[T],
    pixels: &[u32],
    channels: usize,
    out: &mut [T],
) -> Result<()> {
    let (len, per_image) = (out.len() / batch.max(1), shares.len() / batch.max(1));
    parallel::for_chunks(out, len, 1, |start, out| {
        let image = start / len * per_image..(start / len + 1) * per_image;
        for (shares, pixels) in
            shares[image.clone()].chunks(channels).zip(pixels[image].chunks(channels))
        {
            for (channel, (&share, &pixel)) in shares.iter().zip(pixels).enumerate() {
                if pixel != NOWHERE {
                    let sum = &mut out[pixel as usize * channels + channel];
                    *sum = sum.plus(share);
                }
            }
        }
        Ok(())
    })
}

/// Adds each pixel of `shares` to every pixel of its window in `out`.
pub fn spread<T: Number>(
    sweep: &Sweep,
    shares: &[T],
    channels: usize,
    out: &mut [T],
) -> Result<()> {
    let image = Sweep { batch: 1, ..sweep.clone() };
    let (len, positions) = (image.input_pixels() * channels, image.positions());
    parallel::for_chunks(out, len, 1, |start, out| {
        let shares = &shares[start / len * positions * channels..];
        image.for_spans(0..positions, channels / 8 + 1, &mut |span| {
            vectorized!(_ => span.for_taps(#[inline(always)] |position, _, pixel| {
                let share = &shares[position * channels..][..channels];
                out[pixel * channels..].iter_mut().zip(share).for_each(|(out, &share)| *out = out.plus(share));
            }))
        })
    })
}
