//! Rounds a block of the left side to 16 bits, row by row.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result};

use super::{INPUT_NORM, MOST_LANES, Weights, rounded_pairs};
use crate::gemm::{RowTable, Rows};
use crate::number::{by_vectors, load, load_part, store};
use crate::simd::*;
use crate::vectorized;

/// The rows that are gathered at a time. They stay in the first-level cache until they are rounded.
const GROUP: usize = 8;
/// The floats in a cache line.
const LINE: usize = 16;
/// Sums of squares in this range have lost nothing to overflow or underflow.
const USUAL_ENERGIES: Range<f32> = 1e-24..1e24;

/// Copies of some rows, as the left side of a product over one block of the depth.
pub struct RowList {
    values: Buffer<f32>,
    stride: usize,
    /// The elements in each row.
    depth: usize,
    /// Where each row's results go.
    outputs: Vec<usize>,
}

impl RowList {
    fn new(rows: usize, depth: usize) -> Result<Self> {
        // An odd number of cache lines apart, rows do not compete for one cache set.
        let stride = (depth.div_ceil(LINE) | 1) * LINE;
        let values = Buffer::for_overwrite(rows * stride)?;
        Ok(Self { values, stride, depth, outputs: Vec::with_capacity(rows) })
    }

    pub fn len(&self) -> usize {
        self.outputs.len()
    }

    /// Adds a row, and gives the room for its values.
    #[inline(always)]
    fn push(&mut self, output: usize) -> &mut [f32] {
        self.outputs.push(output);
        &mut self.values[(self.outputs.len() - 1) * self.stride..][..self.stride]
    }
}

impl Rows<f32> for RowList {
    fn dims(&self) -> [usize; 3] {
        [self.len(), 1, self.depth]
    }

    fn locate(&self, rows: Range<usize>, _: Range<usize>, table: &mut RowTable<f32>) {
        let values = &self.values[rows.start * self.stride..rows.end * self.stride];
        table.set_inputs(0, 0..rows.len(), values.as_ptr(), self.stride);
        for (slot, &output) in self.outputs[rows].iter().enumerate() {
            table.set_outputs(slot..slot + 1, output, 0);
        }
    }
}

pub struct Inputs {
    /// Element `i` of a row holds the integers for depths `i` and `i + half`, where `half` is the
    /// depth of this list. Pairing distant depths spares a shuffle.
    pub rounded: RowList,
    /// What undoes the scaling of each rounded row.
    pub scales: Vec<f32>,
    /// The rows that 16 bits would serve badly, as floats. Most blocks have none.
    pub set_aside: RowList,
    gathered: RowList,
}

impl Inputs {
    /// Makes room for blocks of that many rows, and of up to that depth.
    pub fn new(rows: usize, depth: usize) -> Result<Self> {
        Ok(Self {
            rounded: RowList::new(rows, depth.div_ceil(2))?,
            scales: Vec::with_capacity(rows),
            set_aside: RowList::new(0, depth)?,
            // Whole vectors are written and read, up to one past the depth.
            gathered: RowList::new(rows.min(GROUP), depth + MOST_LANES)?,
        })
    }

    /// Takes `depths` of the `rows` of `source`, each element times the gain of its depth.
    ///
    /// # Safety
    /// The segments that `source` locates must be readable.
    pub unsafe fn fill(
        &mut self,
        source: &dyn Rows<f32>,
        rows: Range<usize>,
        depths: Range<usize>,
        weights: &Weights,
        table: &mut RowTable<f32>,
    ) -> Result<()> {
        let (segment_len, depth, stride) = (source.dims()[2], depths.len(), self.gathered.stride);
        let gains = &weights.gains[depths.start..];
        // `total² / energy` counts the elements that matter: it is 1 if one dwarfs the rest, and two
        // thirds of the depth for a normal distribution. At this limit, one element is about 300
        // times the others, which then keep an accuracy of 0.3%.
        let least_spread = if weights.has_holes { 2.0 + depth as f32 / 128.0 } else { 0.0 };
        let segments = depths.start / segment_len..depths.end.div_ceil(segment_len);
        (self.rounded.depth, self.set_aside.depth) = (depth.div_ceil(2), depth);
        self.rounded.outputs.clear();
        self.set_aside.outputs.clear();
        self.scales.clear();
        for row in self.gathered.values.chunks_exact_mut(stride) {
            row[depth..][..MOST_LANES].fill(0.0);
        }
        for top in rows.clone().step_by(GROUP) {
            let count = GROUP.min(rows.end - top);
            // For each row, the sum of squares and the sum of magnitudes.
            let mut sizes = [[0.0; 2]; GROUP];
            for first in segments.clone().step_by(RowTable::<f32>::SEGMENTS) {
                let located = first..segments.end.min(first + RowTable::<f32>::SEGMENTS);
                source.locate(top..top + count, located.clone(), table);
                vectorized!(simd => for row in 0..count {
                    let mut sums = Sums::new(simd);
                    for (slot, start) in located.clone().map(|index| index * segment_len).enumerate() {
                        let part = start.max(depths.start)..depths.end.min(start + segment_len);
                        let at = part.start - depths.start;
                        let to = &mut self.gathered.values[row * stride..][at..stride];
                        // SAFETY: the part is within a segment that was just located.
                        let from = unsafe {
                            let from = table.input(slot, row).add(part.start - start);
                            std::slice::from_raw_parts(from, part.len())
                        };
                        sums.gather(simd, from, &gains[at..], to);
                    }
                    sums.add_to(&mut sizes[row]);
                });
            }
            // SAFETY: `locate` set the outputs of these rows.
            let outputs = unsafe { table.outputs(count) };
            vectorized!(simd => self.sort_rows(simd, outputs, &sizes, least_spread, rows.len()))?;
        }
        Ok(())
    }

    /// Puts each gathered row in one of the two lists. The block has `most` rows in all.
    #[inline(always)]
    fn sort_rows<S: Simd>(
        &mut self,
        simd: S,
        outputs: &[usize],
        sizes: &[[f32; 2]],
        least_spread: f32,
        most: usize,
    ) -> Result<()> {
        let (depth, half) = (self.set_aside.depth, self.rounded.depth);
        let rows = self.gathered.values.chunks_exact(self.gathered.stride);
        for ((row, &output), &[energy, total]) in rows.zip(outputs).zip(sizes) {
            let is_spread = total * total >= energy * least_spread;
            if !(USUAL_ENERGIES.contains(&energy) && is_spread || total == 0.0) {
                if self.set_aside.values.is_empty() {
                    self.set_aside = RowList { depth, ..RowList::new(most, row.len())? };
                }
                self.set_aside.push(output)[..depth].copy_from_slice(&row[..depth]);
                continue;
            }
            let scale = energy.sqrt() / INPUT_NORM;
            let factor = if total == 0.0 { 0.0 } else { 1.0 / scale };
            self.scales.push(scale);
            let (pairs, lanes) = (self.rounded.push(output), S::f32s::LEN);
            assert!(half.next_multiple_of(lanes) <= pairs.len().min(row.len() - half));
            for at in (0..half).step_by(lanes) {
                // SAFETY: the assertion above covers both loads and the store.
                unsafe {
                    let low = load::<f32, S>(simd, row.as_ptr().add(at)) * factor;
                    let high = load::<f32, S>(simd, row.as_ptr().add(half + at)) * factor;
                    store::<f32, S>(pairs.as_mut_ptr().add(at), rounded_pairs::<S>(low, high));
                }
            }
        }
        Ok(())
    }
}

/// A row's sums of squares and of magnitudes, lane by lane. Two of each keep the adders busy.
struct Sums<S: Simd>([[S::f32s; 2]; 2]);

impl<S: Simd> Sums<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([[S::f32s::splat(simd, 0.0); 2]; 2])
    }

    /// Writes `from * gains` to `to`, and adds it to the sums. The last vector is filled up with
    /// zeros and stored whole, since a masked store is slow, so the other two need room for it.
    #[inline(always)]
    fn gather(&mut self, simd: S, from: &[f32], gains: &[f32], to: &mut [f32]) {
        let (count, lanes) = (from.len(), S::f32s::LEN);
        assert!(count.next_multiple_of(lanes) <= to.len().min(gains.len()));
        macro_rules! step {
            ($sums:expr, $at:expr, $len:expr) => {{
                let [energy, total] = &mut $sums;
                // SAFETY: each step below reads within `from`, and the assertion covers the rest.
                let x = unsafe {
                    let x = load_part::<f32, S>(simd, from.as_ptr().add($at), $len)
                        * load::<f32, S>(simd, gains.as_ptr().add($at));
                    store::<f32, S>(to.as_mut_ptr().add($at), x);
                    x
                };
                (*energy, *total) = (*energy + x * x, *total + x.abs());
            }};
        }
        let whole = count - count % (4 * lanes);
        for at in (0..whole).step_by(4 * lanes) {
            crate::unrolled!(index in [0, 1, 2, 3] {
                step!(self.0[index % 2], at + index * lanes, lanes)
            });
        }
        by_vectors!(count - whole, lanes, |at, len| step!(self.0[0], whole + at, len));
    }

    #[inline(always)]
    fn add_to(&self, sizes: &mut [f32; 2]) {
        for index in 0..2 {
            sizes[index] += (self.0[0][index] + self.0[1][index]).reduce_sum();
        }
    }
}
