//! Rounds packed float32 weights to 16 bits, or finds that this would lose accuracy.
//!
//! Models often have input channels that are far larger than the rest and meet weights as much
//! smaller, or the other way round. So each row of weights is first divided by its typical size, its
//! gain, and the inputs are multiplied by it. Then every channel has about its share of the result.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::{BLOCK_DEPTH, MOST_LANES, WEIGHT_NORM, rounded_pairs};
use crate::gemm::driver::even_blocks;
use crate::gemm::{Packed, Shape};
use crate::simd::*;
use crate::vectorized;

/// The least gain that is not zero. The largest is 1.
const LEAST_GAIN: f32 = 1e-12;
/// Weights whose typical size is outside this range could overflow or vanish when they are squared.
const USUAL_SIZES: Range<f32> = 1e-12..1e12;
/// An integer below this is off by more than 0.5% on average. A block of a column is coarse if more
/// than three quarters of its integers are.
const FEW_STEPS: f32 = 64.0;

pub struct Weights {
    /// What the inputs of each depth must be multiplied by, and then a vector of zeros.
    pub(super) gains: Buffer<f32>,
    /// Whether some output ignores an input that others read. Otherwise an outlier among the inputs
    /// makes all outputs large, and the bits that it costs the other inputs do not matter.
    pub(super) has_holes: bool,
    pub(super) blocks: Vec<Block>,
}

/// The weights for one block of the depth.
pub(super) struct Block {
    pub depths: Range<usize>,
    /// Row `i` holds the integers of the block's rows `i` and `i + half`, as the inputs do.
    pub pairs: Packed<f32>,
    /// What undoes the scaling of each column, padded to whole vectors.
    pub scales: Buffer<f32>,
}

/// How well the blocks of the columns came through rounding.
#[derive(Default)]
struct Survey {
    /// The blocks that are not all zeros, and those of them that are coarse.
    used: usize,
    coarse: usize,
    /// The largest scale of a coarse block, which is the size of its rounding steps.
    coarsest_step: f32,
    has_unusual: bool,
}

impl Weights {
    /// `None` if the weights must stay in float32: they are not finite, or mostly zeros, as filter
    /// banks are, or a few lone weights would leave the rest of their columns too few bits.
    pub fn new(panels: &[f32], [depth, columns]: [usize; 2]) -> Result<Option<Self>> {
        let (width, padded) = (Shape::of::<f32>().width(), panels.len() / depth);
        let (mut gains, has_holes) = typical_sizes(panels, depth, width)?;
        let typical = gains.iter().copied().fold(0.0, f32::max);
        if !USUAL_SIZES.contains(&typical) {
            return Ok(None);
        }
        for gain in gains.iter_mut().filter(|gain| **gain > 0.0) {
            *gain = (*gain / typical).max(LEAST_GAIN);
        }
        let inverse = |row: usize| if gains[row] > 0.0 { 1.0 / gains[row] } else { 1.0 };
        let inverses = Buffer::from_fn(depth, inverse)?;
        let (mut blocks, mut survey) = (Vec::new(), Survey::default());
        for depths in even_blocks(depth, BLOCK_DEPTH) {
            let half = depths.len().div_ceil(2);
            let mut pairs = Buffer::for_overwrite(half * padded)?;
            let mut scales = Buffer::for_overwrite(padded)?;
            let outputs = pairs.chunks_mut(half * width).zip(scales.chunks_mut(width));
            for (panel, (pairs, scales)) in panels.chunks(depth * width).zip(outputs) {
                let rows = &panel[depths.start * scales.len()..depths.end * scales.len()];
                let inverses = &inverses[depths.clone()];
                vectorized!(simd => round_panel(simd, rows, inverses, pairs, scales, &mut survey));
                checkpoint(rows.len() / 2)?;
            }
            blocks.push(Block {
                depths,
                pairs: Packed::from_buffer(pairs, [half, columns]),
                scales,
            });
        }
        let Survey { used, coarse, coarsest_step, has_unusual } = survey;
        let is_accurate = !has_unusual && 2 * coarse <= used && coarsest_step <= typical / 100.0;
        Ok(is_accurate.then_some(Self { gains, has_holes, blocks }))
    }

    pub fn first_block(&self) -> &Packed<f32> {
        &self.blocks[0].pairs
    }

    /// Writes the rounded weights as a row-major matrix.
    pub fn unpack(&self, out: &mut [f32]) {
        let (width, columns) = (Shape::of::<f32>().width(), self.first_block().dims()[1]);
        for block in &self.blocks {
            let rows = &mut out[block.depths.start * columns..];
            for left in (0..columns).step_by(width) {
                block.widen(left..columns.min(left + width), &mut rows[left..], columns);
            }
        }
        for (row, gain) in out.chunks_exact_mut(columns).zip(&*self.gains) {
            row.iter_mut().for_each(|weight| *weight *= gain);
        }
    }
}

impl Block {
    /// These columns, which start a panel, as floats that still lack the gains.
    pub fn widened(&self, columns: Range<usize>) -> Result<Packed<f32>> {
        Packed::from_panels([self.depths.len(), columns.len()], &|part, panel, stride| {
            self.widen(columns.start + part.start..columns.start + part.end, panel, stride)
        })
    }

    /// Writes the `columns` of one panel to `out`, whose rows are `stride` apart.
    fn widen(&self, columns: Range<usize>, out: &mut [f32], stride: usize) {
        let (pairs, pair_stride) = self.pairs.panel(Shape::of::<f32>(), columns.start, 0);
        let (half, scales) = (self.pairs.dims()[0], &self.scales[columns]);
        vectorized!(_ => for row in 0..self.depths.len() {
            let (pair_row, shift) = if row < half { (row, 16) } else { (row - half, 0) };
            let terms = pairs[pair_row * pair_stride..].iter().zip(scales);
            for (out, (pair, scale)) in out[row * stride..].iter_mut().zip(terms) {
                *out = ((pair.to_bits() as i32) << shift >> 16) as f32 * scale;
            }
        })
    }
}

/// The geometric mean of each row's magnitudes, leaving out zeros. Unlike the plain mean, it is not
/// swayed by a few columns that are far larger than the others. Also gives
/// [`Weights::has_holes`].
fn typical_sizes(panels: &[f32], depth: usize, width: usize) -> Result<(Buffer<f32>, bool)> {
    let mut rows = Buffer::<[[f32; MOST_LANES]; 2]>::zeroed(depth)?;
    for panel in panels.chunks(depth * width) {
        vectorized!(simd => add_logarithms(simd, panel, &mut rows));
        checkpoint(panel.len() / 8)?;
    }
    let (mut sizes, mut fullest, mut emptiest) =
        (Buffer::zeroed(depth + MOST_LANES)?, 0.0, f32::MAX);
    for (size, row) in sizes.iter_mut().zip(&*rows) {
        let [sum, count] = row.map(|lanes| lanes.iter().sum::<f32>());
        if count > 0.0 {
            // A row of subnormal weights must not pass for one of zeros.
            *size = f32::from_bits((sum / count) as u32).max(f32::MIN_POSITIVE);
            (fullest, emptiest) = (count.max(fullest), count.min(emptiest));
        }
    }
    Ok((sizes, emptiest < fullest))
}

/// Adds up each row's logarithms, and counts them, lane by lane. A float's bits, read as an integer,
/// are close enough to a scaled logarithm.
#[inline(always)]
fn add_logarithms<S: Simd>(simd: S, panel: &[f32], rows: &mut [[[f32; MOST_LANES]; 2]]) {
    let (stride, lanes) = (panel.len() / rows.len(), S::f32s::LEN);
    for (row, [sums, counts]) in panel.chunks_exact(stride).zip(rows) {
        let mut sum = S::f32s::from_slice(simd, &sums[..lanes]);
        let mut count = S::f32s::from_slice(simd, &counts[..lanes]);
        for values in row.chunks_exact(lanes) {
            let bits: S::i32s = S::f32s::from_slice(simd, values).abs().bitcast();
            let logarithms = bits.to_float::<S::f32s>();
            sum += logarithms;
            count += logarithms.min(1.0);
        }
        sum.store_slice(&mut sums[..lanes]);
        count.store_slice(&mut counts[..lanes]);
    }
}

/// Rounds the `rows` of one panel, each times its inverse gain, into `pairs`.
#[inline(always)]
fn round_panel<S: Simd>(
    simd: S,
    rows: &[f32],
    inverses: &[f32],
    pairs: &mut [f32],
    scales: &mut [f32],
    survey: &mut Survey,
) {
    let (stride, lanes, depth) = (scales.len(), S::f32s::LEN, inverses.len());
    let (half, zero) = (depth.div_ceil(2), S::f32s::splat(simd, 0.0));
    for at in (0..stride).step_by(lanes) {
        macro_rules! weights {
            ($row:expr) => {
                S::f32s::from_slice(simd, &rows[$row * stride + at..][..lanes]) * inverses[$row]
            };
        }
        let (mut energy, mut peak) = (zero, zero);
        for row in 0..depth {
            let weights = weights!(row);
            (energy, peak) = (energy + weights * weights, peak.max(weights.abs()));
        }
        // The squares of a faint column may have vanished, so its norm is bounded from its peak.
        let norm = peak.simd_lt(1e-15).select(peak * (depth as f32).sqrt(), energy.sqrt());
        // The least scale keeps the factor finite for a column of zeros.
        let scale = (norm / WEIGHT_NORM).max(peak / f32::from(i16::MAX - 1)).max(1e-36);
        let (factor, mut small) = (scale.recip(), zero);
        macro_rules! scaled {
            ($row:expr) => {{
                let weights = weights!($row);
                let size = weights.abs() * factor;
                small += size.simd_lt(FEW_STEPS).select(zero + 1.0, zero);
                // No weight rounds to zero, which would turn an infinite input into NaN.
                weights.simd_eq(0.0).select(zero, size.max(1.0).copysign(weights))
            }};
        }
        for row in 0..half {
            let high = if half + row < depth { scaled!(half + row) } else { zero };
            let words = rounded_pairs::<S>(scaled!(row), high);
            words.store_slice(&mut pairs[row * stride + at..][..lanes]);
        }
        scale.store_slice(&mut scales[at..][..lanes]);
        for lane in 0..lanes {
            survey.has_unusual |= !energy[lane].is_finite();
            survey.used += usize::from(peak[lane] > 0.0);
            if peak[lane] > 0.0 && small[lane] > 0.75 * depth as f32 {
                survey.coarse += 1;
                survey.coarsest_step = survey.coarsest_step.max(scale[lane]);
            }
        }
    }
}
