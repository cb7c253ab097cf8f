//! A block of the left side, with each row scaled to the size of the weights.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result};

use super::{Balance, TILE_ROWS, power_of_two_below};
use crate::gemm::driver::BLOCK_DEPTH;
use crate::gemm::{RowTable, Rows};
use crate::number::{Number, by_vectors, load_part, store_part};
use crate::simd::*;
use crate::vectorized;

/// An odd number of cache lines, so that rows do not compete for one cache set.
pub const STRIDE: usize = BLOCK_DEPTH + 16;
/// Sums of squares in this range have lost nothing to overflow or underflow.
const USUAL_ENERGIES: Range<f32> = 1e-24..1e24;
/// Rounding follows the size of the inputs. A row whose large inputs meet only small weights has
/// far smaller sums than that, which this keeps within a factor of 16.
const LEAST_STRENGTH: f32 = 1.0 / 256.0;

#[derive(Clone, Copy)]
pub struct Row {
    /// What the row's sums must be multiplied by, to undo its scaling.
    pub scale: f32,
    /// The sum of the row's paired products.
    pub correction: f32,
    pub can_pair: bool,
}

pub struct Inputs {
    /// Rows [`STRIDE`] apart, in whole tiles.
    pub values: Buffer<f32>,
    pub rows: Vec<Row>,
}

impl Inputs {
    pub fn new(count: usize) -> Result<Self> {
        let padded = count.next_multiple_of(TILE_ROWS);
        let values = Buffer::for_overwrite(padded * STRIDE)?;
        Ok(Self { values, rows: Vec::with_capacity(padded) })
    }

    /// Takes `depths` of the `rows` of `source`, and leaves their outputs in `table`. The last row
    /// repeats to the end of its tile.
    ///
    /// # Safety
    /// `T` must be `f32`, and the segments readable.
    pub unsafe fn fill<T: Number>(
        &mut self,
        source: &dyn Rows<T>,
        rows: Range<usize>,
        depths: Range<usize>,
        table: &mut RowTable<T>,
        balance: &Balance,
    ) {
        let (segment_len, count) = (source.dims()[2], rows.len());
        let segments = depths.start / segment_len..depths.end.div_ceil(segment_len);
        let strengths = &balance.strengths[depths.clone()];
        self.rows.clear();
        for first in segments.clone().step_by(RowTable::<T>::SEGMENTS) {
            let located = first..segments.end.min(first + RowTable::<T>::SEGMENTS);
            source.locate(rows.clone(), located.clone(), table);
            vectorized!(simd => for (row, values) in self.values.chunks_mut(STRIDE).enumerate() {
                let values = &mut values[..depths.len()];
                for (slot, start) in located.clone().map(|index| index * segment_len).enumerate() {
                    let part = start.max(depths.start)..depths.end.min(start + segment_len);
                    let to = &mut values[part.start - depths.start..][..part.len()];
                    // SAFETY: the part is within a segment that was just located.
                    unsafe {
                        let from = table.input(slot, row.min(count - 1)).add(part.start - start);
                        copy_scaled(simd, from.cast(), to.as_mut_ptr(), to.len(), 1.0);
                    }
                }
                if located.end == segments.end {
                    self.rows.push(balanced(simd, values, strengths, balance.unit));
                }
            });
        }
    }
}

/// # Safety
/// Both addresses must be valid for `count` elements, and equal or apart.
#[inline(always)]
unsafe fn copy_scaled<S: Simd>(simd: S, from: *const f32, to: *mut f32, count: usize, factor: f32) {
    // SAFETY: the caller vouches for `count` elements at both addresses, and the last vector is cut
    // to fit.
    unsafe {
        by_vectors!(count, S::f32s::LEN, |at, len| {
            let values: S::f32s = load_part(simd, from.add(at), len);
            store_part(simd, to.add(at), values * factor, len)
        })
    }
}

/// Scales `values` to about `unit` each, if their paired sums would then be accurate.
#[inline(always)]
fn balanced<S: Simd>(simd: S, values: &mut [f32], strengths: &[f32], unit: f32) -> Row {
    assert_eq!(values.len(), strengths.len());
    let (count, third, address) = (values.len(), values.len() / 3, values.as_mut_ptr());
    let [mut energy, mut strength, mut pairs] = [S::f32s::splat(simd, 0.0); 3];
    // SAFETY: every vector is within `values` or `strengths`.
    unsafe {
        by_vectors!(count, S::f32s::LEN, |at, len| {
            let x: S::f32s = load_part(simd, address.add(at), len);
            let weights: S::f32s = load_part(simd, strengths.as_ptr().add(at), len);
            energy += x * x;
            strength += x * x * weights;
        });
        by_vectors!(third, S::f32s::LEN, |at, len| {
            let x: S::f32s = load_part(simd, address.add(at), len);
            pairs += x * load_part::<f32, S>(simd, address.add(third + at), len);
        });
    }
    let (energy, strength) = (energy.reduce_sum(), strength.reduce_sum());
    if !USUAL_ENERGIES.contains(&energy) || strength < energy * LEAST_STRENGTH {
        let is_zero = energy == 0.0 && values.iter().all(|&x| x == 0.0);
        return Row { scale: f32::from(!is_zero), correction: 0.0, can_pair: is_zero };
    }
    let factor = power_of_two_below(1.75 * unit * (count as f32 / energy).sqrt());
    // SAFETY: these are the elements of `values`.
    unsafe { copy_scaled(simd, address, address, count, factor) };
    Row { scale: 1.0 / factor, correction: pairs.reduce_sum() * factor * factor, can_pair: true }
}
