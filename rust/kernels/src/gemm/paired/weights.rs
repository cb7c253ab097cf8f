//! Brings the columns of packed weights to one size, and works out their part of the identity.

use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::power_of_two_below;
use crate::gemm::Shape;
use crate::gemm::driver::depth_blocks;
use crate::simd::*;
use crate::vectorized;

/// Sums of squares of weights of this size neither overflow nor vanish.
const USUAL_SIZES: std::ops::Range<f32> = 1e-12..1e12;
const LARGEST_FACTOR: f32 = 1e30;

pub(in crate::gemm) struct Balance {
    /// About the mean magnitude in each column.
    pub(super) unit: f32,
    /// For each row, the square of what its weights can be trusted to be, in units: their mean
    /// magnitude, or less if one of them is smaller than chance explains.
    pub(super) strengths: Buffer<f32>,
    scales: Buffer<f32>,
    corrections: Buffer<f32>,
}

impl Balance {
    /// Multiplies each column of `panels` by a power of two, which is exact. `None`, and no change,
    /// if the weights are of no usual size, or if few inputs could be paired with them, as when they
    /// are pruned or take a few exact values.
    pub fn new(panels: &mut [f32], [depth, columns]: [usize; 2]) -> Result<Option<Self>> {
        let (width, padded) = (Shape::of::<f32>().width(), panels.len() / depth);
        let mut sizes = Buffer::<f32>::zeroed(padded)?;
        for (panel, sizes) in panels.chunks(depth * width).zip(sizes.chunks_mut(width)) {
            vectorized!(simd => mean_magnitudes(simd, panel, sizes));
            checkpoint(panel.len() / 8)?;
        }
        let largest = sizes.iter().copied().fold(0.0, f32::max);
        if !USUAL_SIZES.contains(&largest) || sizes.iter().any(|size| size.is_nan()) {
            return Ok(None);
        }
        let unit = power_of_two_below(largest);
        let factor = |size: f32| power_of_two_below((1.5 * unit / size).clamp(1.0, LARGEST_FACTOR));
        let factors = Buffer::from_fn(padded, |column| factor(sizes[column]))?;
        // A scale of 0 keeps the sums of a column of zeros exact.
        let scale = |column: usize| f32::from(sizes[column] > 0.0) / factors[column];
        let scales = Buffer::from_fn(padded, scale)?;
        let mut corrections = Buffer::zeroed(depth_blocks(depth).count() * padded)?;
        let mut rows = Buffer::filled(depth, [[0.0; LANES], [f32::INFINITY; LANES]])?;
        for (index, panel) in panels.chunks_mut(depth * width).enumerate() {
            let columns = index * width..index * width + panel.len() / depth;
            let (factors, scales) = (&factors[columns.clone()], &scales[columns.clone()]);
            vectorized!(simd => {
                scale_and_survey(simd, panel, factors, scales, &mut rows);
                for (depths, sums) in depth_blocks(depth).zip(corrections.chunks_mut(padded)) {
                    let block = &panel[depths.start * columns.len()..depths.end * columns.len()];
                    pair_products(simd, block, &mut sums[columns.clone()]);
                }
            });
            checkpoint(panel.len() / 4)?;
        }
        let strengths = Buffer::from_fn(depth, |row| {
            let [sums, least] = &rows[row];
            let mean = sums.iter().sum::<f32>() / columns as f32;
            let least = least.iter().copied().fold(f32::INFINITY, f32::min);
            (mean.min(least * columns as f32) / unit).powi(2)
        })?;
        if strengths.iter().sum::<f32>() < depth as f32 / 16.0 {
            for (panel, factors) in panels.chunks_mut(depth * width).zip(factors.chunks(width)) {
                for row in panel.chunks_exact_mut(factors.len()) {
                    row.iter_mut().zip(factors).for_each(|(weight, factor)| *weight /= factor);
                }
                checkpoint(panel.len() / 8)?;
            }
            return Ok(None);
        }
        Ok(Some(Self { unit, strengths, scales, corrections }))
    }

    /// What undoes the balancing of each column, padded to whole vectors.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// The sum of each column's paired products in one block of the depth.
    pub(super) fn corrections(&self, block: usize) -> &[f32] {
        &self.corrections[block * self.scales.len()..][..self.scales.len()]
    }
}

/// The floats in a vector of AVX-512, which is the one level that pairs.
const LANES: usize = 16;

#[inline(always)]
fn mean_magnitudes<S: Simd>(simd: S, panel: &[f32], sizes: &mut [f32]) {
    let (stride, lanes) = (sizes.len(), S::f32s::LEN);
    for row in panel.chunks_exact(stride) {
        for (values, sums) in row.chunks_exact(lanes).zip(sizes.chunks_exact_mut(lanes)) {
            let magnitudes = S::f32s::from_slice(simd, values).abs();
            (S::f32s::from_slice(simd, sums) + magnitudes).store_slice(sums);
        }
    }
    let depth = (panel.len() / stride) as f32;
    // A column that is not all zeros keeps a size.
    for size in sizes.iter_mut().filter(|size| **size > 0.0) {
        *size = (*size / depth).max(f32::MIN_POSITIVE);
    }
}

/// Adds to each row's sum of magnitudes, and lowers its least one, lane by lane.
#[inline(always)]
fn scale_and_survey<S: Simd>(
    simd: S,
    panel: &mut [f32],
    factors: &[f32],
    scales: &[f32],
    rows: &mut [[[f32; LANES]; 2]],
) {
    let lanes = S::f32s::LEN;
    let vector = |values: &[f32], at: usize| S::f32s::from_slice(simd, &values[at..at + lanes]);
    for (row, [sums, least]) in panel.chunks_exact_mut(factors.len()).zip(rows) {
        let (mut sum, mut lowest) = (vector(sums, 0), vector(least, 0));
        for at in (0..factors.len()).step_by(lanes) {
            let scaled = vector(row, at) * vector(factors, at);
            scaled.store_slice(&mut row[at..at + lanes]);
            sum += scaled.abs();
            lowest = vector(scales, at).simd_eq(0.0).select(lowest, lowest.min(scaled.abs()));
        }
        sum.store_slice(&mut sums[..lanes]);
        lowest.store_slice(&mut least[..lanes]);
    }
}

/// Each row in the first third of `block` is paired with its match in the second.
#[inline(always)]
fn pair_products<S: Simd>(simd: S, block: &[f32], sums: &mut [f32]) {
    let (stride, lanes) = (sums.len(), S::f32s::LEN);
    let (first, rest) = block.split_at(block.len() / stride / 3 * stride);
    for (a, b) in first.chunks_exact(stride).zip(rest.chunks_exact(stride)) {
        let pairs = a.chunks_exact(lanes).zip(b.chunks_exact(lanes));
        for ((a, b), sums) in pairs.zip(sums.chunks_exact_mut(lanes)) {
            let (a, b) = (S::f32s::from_slice(simd, a), S::f32s::from_slice(simd, b));
            a.mul_add(b, S::f32s::from_slice(simd, sums)).store_slice(sums);
        }
    }
}
