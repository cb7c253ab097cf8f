//! Convolution in a half to a quarter of the multiplications, for 3x3 and 1-D kernels.
//!
//! Tiles of the input are transformed, multiplied by transformed weights one point at a time, and
//! transformed back.

mod tiles;
mod tiling;
mod transforms;

use tenvoy_runtime::Result;
use transforms::{outputs, points, taps};

use crate::gemm::{Keeping, Matrix, Packed};
use crate::simd::*;
use crate::vectorized;

/// With fewer channels, the transforms cost more than they save.
const MIN_CHANNELS: usize = 16;

pub struct Winograd {
    /// A matrix for each point of a tile, with a row for each chunk and input channel.
    weights: Vec<Packed<f32>>,
    /// Which transform is used down and across, as its number of pairs of points: see
    /// [`transforms`].
    pairs: [usize; 2],
    kernel: [usize; 2],
    /// A long 1-D kernel is a sum of chunks of taps, each one tile further along.
    chunks: usize,
    channels: usize,
    /// Whether the matrices may no longer be plain floats.
    is_rounded: bool,
}

impl Winograd {
    /// `plain` has a row for each channel and tap, in that order. `None` if it would not pay.
    pub fn new(plain: &Packed<f32>, channels: usize, kernel: &[usize]) -> Result<Option<Self>> {
        let columns = plain.dims()[1];
        // Wide layers have few pixels, so that fetching four times the weights takes longer than
        // the sums.
        let wide = channels * columns > 256 * 256;
        let (pairs, kernel) = match *kernel {
            [3, 3] if wide => ([1, 1], [3, 3]),
            [3, 3] => ([2, 2], [3, 3]),
            [3] if !wide => ([0, 2], [1, 3]),
            [length @ 4..=64] => ([0, 3], [1, length]),
            _ => return Ok(None),
        };
        let ordinary = |all: bool, weight: &f32| all & (weight.abs() < 1e30);
        if channels.min(columns) < MIN_CHANNELS || !plain.elements().iter().fold(true, ordinary) {
            return Ok(None);
        }
        let chunks = (kernel[1] - 1).div_ceil(outputs(pairs[1]));
        let mut filters =
            Self { weights: Vec::new(), pairs, kernel, chunks, channels, is_rounded: false };
        let count = kernel[0] * kernel[1];
        for point in 0..filters.points() {
            let shares = |chunk: usize| {
                let taps = (0..count).filter(|&tap| filters.chunk_of(tap) == chunk);
                let shares =
                    taps.map(|tap| (tap, filters.share(transforms::weight_share, point, tap)));
                shares.filter(|share| share.1 != 0.0).collect::<Vec<_>>()
            };
            let shares: Vec<_> = (0..chunks).map(shares).collect();
            let weights = Packed::derived(
                &[plain],
                chunks * channels,
                &|panel, sources, stride| {
                    vectorized!(simd => for (row, values) in panel.chunks_exact_mut(stride).enumerate() {
                        let filter = &sources[0][row % channels * count * stride..];
                        let terms = shares[row / channels].iter().map(|&(tap, share)| (&filter[tap * stride..], share));
                        mix(simd, terms, values);
                    })
                },
            )?;
            filters.weights.push(weights);
        }
        Ok(Some(filters))
    }

    /// Lets the products of the transformed inputs and weights run in 16 bits.
    pub fn rounded(self) -> Result<Self> {
        let keeping = Keeping { may_round: true, stored_as: None };
        let weights = self.weights.into_iter().map(|weights| weights.kept(keeping));
        Ok(Self { weights: weights.collect::<Result<_>>()?, is_rounded: true, ..self })
    }

    /// The weights again, with a row for each tap and channel, in that order.
    pub fn plain_weights(&self) -> Result<Packed<f32>> {
        let (count, channels) = (self.kernel[0] * self.kernel[1], self.channels);
        let repacked =
            |kept: &Packed<f32>| Packed::new(Matrix::row_major(&kept.unpacked()?, kept.dims()));
        let plain = self.weights.iter().filter(|_| self.is_rounded).map(repacked);
        let plain = plain.collect::<Result<Vec<_>>>()?;
        let sources: Vec<_> = if self.is_rounded { &plain } else { &self.weights }.iter().collect();
        Packed::derived(&sources, count * channels, &|panel, sources, stride| {
            for (tap, block) in panel.chunks_exact_mut(channels * stride).enumerate() {
                let start = self.chunk_of(tap) * channels * stride;
                let term = |point: usize| {
                    (&sources[point][start..], self.share(transforms::tap_share, point, tap))
                };
                let terms: Vec<_> = (0..self.points()).map(term).collect();
                vectorized!(simd => mix(simd, terms.iter().copied(), block));
            }
        })
    }

    fn points(&self) -> usize {
        points(self.pairs[0]) * points(self.pairs[1])
    }

    fn chunk_of(&self, tap: usize) -> usize {
        (tap % self.kernel[1] / outputs(self.pairs[1])).min(self.chunks - 1)
    }

    fn share(&self, along: fn(usize, usize, usize) -> f64, point: usize, tap: usize) -> f32 {
        let [down, across] = self.pairs;
        let column = tap % self.kernel[1] - self.chunk_of(tap) * outputs(across);
        debug_assert!(column < taps(across));
        let vertical = along(down, point / points(across), tap / self.kernel[1]);
        (vertical * along(across, point % points(across), column)) as f32
    }
}

#[inline(always)]
fn mix<'a, S: Simd>(
    simd: S,
    terms: impl Iterator<Item = (&'a [f32], f32)> + Clone,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    for (index, out) in out.chunks_exact_mut(lanes).enumerate() {
        let mut sum = S::f32s::splat(simd, 0.0);
        for (values, share) in terms.clone() {
            sum = S::f32s::from_slice(simd, &values[index * lanes..][..lanes]).mul_add(share, sum);
        }
        sum.store_slice(out);
    }
}
