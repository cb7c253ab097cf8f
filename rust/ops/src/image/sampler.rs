//! Reads a channels-last image between and beyond its pixels.

use num_traits::Float;
use smallvec::SmallVec;
use tenvoy_tensor::prelude::*;

use super::resize_taps::{CUBIC_A, cubic_weight};
use crate::choices::choices;

choices! {
    pub enum Mode {
        Linear = "linear",
        /// Halves go to the even pixel.
        Nearest = "nearest",
        Cubic = "cubic",
    }
}

choices! {
    /// What lies outside the image.
    pub enum Edge {
        Constant = "constant",
        Border = "border",
        /// Mirrored about the last pixel's centre.
        Reflect = "reflect",
        /// Mirrored about the last pixel's outer side.
        Symmetric = "symmetric",
        Wrap = "wrap",
    }
}

impl Edge {
    #[inline]
    fn resolve(self, index: i64, size: usize) -> Option<usize> {
        let size = size as i64;
        let mirrored = |period: i64, turn: i64| {
            let index = index.rem_euclid(period.max(1));
            if index < size { index } else { turn - index }
        };
        let inside = match self {
            _ if (0..size).contains(&index) => index,
            _ if size == 0 => return None,
            Self::Constant => return None,
            Self::Border => index.clamp(0, size - 1),
            Self::Reflect => mirrored(2 * size - 2, 2 * size - 2),
            Self::Symmetric => mirrored(2 * size, 2 * size - 1),
            Self::Wrap => index.rem_euclid(size),
        };
        Some(inside as usize)
    }
}

/// Cubic sampling reads 4 to the power of the rank pixels.
pub const MAX_RANK: usize = 6;

pub struct Sampler<'a, T> {
    pub mode: Mode,
    pub edge: Edge,
    pub fill: T,
    /// A contiguous `[images, sizes.., channels]`.
    pub images: &'a [T],
    pub sizes: &'a [usize],
    pub channels: usize,
}

impl<'a, T: Float + Element> Sampler<'a, T> {
    /// Linear, with zeros outside. `image` comes from [`sampled_image`].
    pub fn new(image: &'a Tensor) -> Self {
        let last = image.rank() - 1;
        Self {
            mode: Mode::Linear,
            edge: Edge::Constant,
            fill: T::zero(),
            images: image.slice(),
            sizes: &image.shape()[1..last],
            channels: image.shape()[last],
        }
    }

    /// About what one point costs, in the units of [`checkpoint`].
    pub fn work(&self) -> usize {
        let taps: usize = match self.mode {
            Mode::Nearest => 1,
            Mode::Linear => 2,
            Mode::Cubic => 4,
        };
        taps.pow(self.sizes.len() as u32).saturating_mul(16 + self.channels / 4)
    }

    /// Adds `weight` times the channels from `first` on, at `point`, to `out`.
    #[inline]
    pub fn add(&self, image: usize, point: &[f64], weight: f64, first: usize, out: &mut [T]) {
        // For each axis: the pixels that take part, and their weights.
        let mut axes = [([(None, 0.0); 4], 0); MAX_RANK];
        for ((taps, count), (&x, &size)) in axes.iter_mut().zip(point.iter().zip(self.sizes)) {
            // Far enough out for any edge rule, and safe as an integer; NaN goes there too.
            let x = if x > -1e15 { x.min(1e15) } else { -1e15 };
            let (base, part) = (x.floor() as i64, x - x.floor());
            let tap = |step: i64, weight: f64| (self.edge.resolve(base + step, size), weight);
            match self.mode {
                Mode::Nearest => {
                    (taps[0], *count) = (tap(x.round_ties_even() as i64 - base, 1.0), 1)
                }
                Mode::Linear => {
                    (taps[0], taps[1], *count) =
                        (tap(0, 1.0 - part), tap(1, part), 1 + usize::from(part > 0.0))
                }
                Mode::Cubic => {
                    let weight = |step: i64| cubic_weight(step as f64 - part, CUBIC_A);
                    (*taps, *count) = ([-1, 0, 1, 2].map(|step| tap(step, weight(step))), 4)
                }
            }
        }
        let axes = &axes[..point.len()];
        let mut choice = [0; MAX_RANK];
        loop {
            let (mut pixel, mut share) = (Some(image), weight);
            for ((taps, _), (&choice, &size)) in axes.iter().zip(choice.iter().zip(self.sizes)) {
                pixel = pixel.zip(taps[choice].0).map(|(pixel, index)| pixel * size + index);
                share *= taps[choice].1;
            }
            let share = T::from_f64(share);
            match pixel {
                Some(pixel) => {
                    let values = &self.images[pixel * self.channels + first..];
                    out.iter_mut()
                        .zip(values)
                        .for_each(|(out, &value)| *out = *out + share * value);
                }
                None => out.iter_mut().for_each(|out| *out = *out + share * self.fill),
            }
            let Some(axis) = (0..axes.len()).rfind(|&axis| choice[axis] + 1 < axes[axis].1) else {
                return;
            };
            choice[axis] += 1;
            choice[axis + 1..].fill(0);
        }
    }
}

pub type Point = SmallVec<[f64; MAX_RANK]>;

/// `x` as a contiguous channels-last image of a type that [`Sampler`] takes.
pub fn sampled_image(x: &Tensor) -> Result<Tensor> {
    let fits = (3..=MAX_RANK + 2).contains(&x.rank());
    ensure!(
        fits,
        Input,
        "expected [batch, channels] and 1 to {MAX_RANK} spatial axes, got {:?}",
        x.shape()
    );
    let dtype = if x.dtype().is_float() { x.dtype().computed_as() } else { DType::F64 };
    crate::window::channels_last(x, dtype)
}

/// Makes a tensor whose runs of `len` elements `fill(index, run)` adds to, from zero.
pub fn by_runs<T: Float + Element>(
    shape: &[usize],
    len: usize,
    fill: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<Tensor> {
    Tensor::build(shape, |out| {
        parallel::for_chunks(out, len.saturating_mul(256), 4, |start, out| {
            out.fill(T::zero());
            out.chunks_mut(len)
                .enumerate()
                .try_for_each(|(index, run)| fill(start / len + index, run))
        })
    })
}

/// Which of `batch` images each of `count` items reads.
pub fn image_indices(indices: &Tensor, count: usize, batch: usize) -> Result<Tensor> {
    ensure!(
        indices.shape() == [count],
        Input,
        "expected {count} image indices, got {:?}",
        indices.shape()
    );
    let indices = indices.cast(DType::I64)?.copied()?;
    match indices.slice::<i64>().iter().find(|&&index| !(0..batch as i64).contains(&index)) {
        Some(index) => bail!(Index, "image {index} is not in a batch of {batch}"),
        None => Ok(indices),
    }
}
