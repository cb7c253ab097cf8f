//! `softmax(adjusted q @ k) @ v` for one head, without holding all the scores.
//!
//! Keys come in blocks. Each query keeps the highest score so far, and its sums scaled to match.

mod scores;

use scores::GROUP;
pub use scores::{Adjustment, Grid};
use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Buffer, Result};

use crate::gemm::{Epilogue, Matrix, Packed, Right, gemm};
use crate::number::Number;
use crate::simd::Simd;
use crate::vecmath::Real;
use crate::vectorized;

/// A tile of scores stays near the first-level cache.
const TILE_QUERIES: usize = 24;
const BLOCK_KEYS: usize = 512;
/// Fewer queries than this do not repay packing the keys and values.
pub const FEWEST_TO_PACK: usize = 5;

/// What a query gets when its softmax is undefined.
#[derive(Clone, Copy, PartialEq)]
pub enum Undefined {
    Nan,
    /// Zeros if every key is masked out; a NaN among the scores stays.
    ZeroIfMasked,
    /// As if NaN weights were replaced by zeros.
    ZeroWeights,
}

pub struct Head<'a, T> {
    /// `[queries, depth]`, `[keys, depth]` and `[keys, width]`.
    pub operands: [Grid<'a, T>; 3],
    /// Queries, keys, depth and width; only the depth may be zero.
    pub dims: [usize; 4],
    pub scale: T,
    pub adjustments: &'a [Adjustment<'a, T>],
    /// Query `i` sees the keys up to `i` plus this.
    pub causal_offset: Option<i64>,
    pub undefined: Undefined,
}

/// Where a tile of scores starts among the queries and the keys, and how many keys it has.
#[derive(Clone, Copy)]
struct Place {
    top: usize,
    first_key: usize,
    count: usize,
}

impl<'a, T: Number + Real> Head<'a, T> {
    fn rows(&self, operand: usize, first: usize, count: usize) -> Matrix<'a, T> {
        let Grid { data, strides } = self.operands[operand];
        let columns = self.dims[if operand == 2 { 3 } else { 2 }];
        Matrix::new(data.get(first * strides[0]..).unwrap_or_default(), [count, columns], strides)
    }

    fn visible_keys(&self, query: usize) -> usize {
        let keys = self.dims[1];
        let visible = |offset: i64| offset.saturating_add(query as i64 + 1).clamp(0, keys as i64);
        self.causal_offset.map_or(keys, |offset| visible(offset) as usize)
    }

    /// Writes query `i`'s result at `start + i * stride`.
    ///
    /// # Safety
    /// Nothing else may use those elements meanwhile.
    pub unsafe fn attend(&self, out: Disjoint<T>, start: usize, stride: usize) -> Result<()> {
        let [queries, keys, _, width] = self.dims;
        let row_len = keys.min(BLOCK_KEYS).next_multiple_of(GROUP);
        let tile_len = queries.min(TILE_QUERIES) * row_len;
        let mut scratch = Buffer::<T>::for_overwrite(tile_len + queries * (width + 2))?;
        let (tile, rest) = scratch.split_at_mut(tile_len);
        let (sums, states) = rest.split_at_mut(queries * width);
        let states = states.as_chunks_mut::<2>().0;
        states.fill([T::LOWEST, T::ZERO]);
        for first_key in (0..self.visible_keys(queries - 1).max(1)).step_by(BLOCK_KEYS) {
            let count = BLOCK_KEYS.min(keys - first_key);
            let block =
                [self.rows(1, first_key, count).transposed(), self.rows(2, first_key, count)];
            let packed;
            let [block_keys, block_values] = if queries < FEWEST_TO_PACK {
                block.map(Right::Plain)
            } else {
                packed = [Packed::new(block[0])?, Packed::new(block[1])?];
                packed.each_ref().map(Right::Packed)
            };
            for top in (0..queries).step_by(TILE_QUERIES) {
                let height = TILE_QUERIES.min(queries - top);
                if first_key > 0 && self.visible_keys(top + height - 1) <= first_key {
                    continue;
                }
                let scaled = Epilogue { alpha: self.scale, ..Epilogue::default() };
                gemm(self.rows(0, top, height), block_keys, tile, row_len, &scaled)?;
                let sums = &mut sums[top * width..][..height * width];
                let place = Place { top, first_key, count };
                let (scores, states) = (&mut tile[..height * row_len], &mut states[top..]);
                vectorized!(simd => self.weigh(simd, place, scores, row_len, states, sums));
                let weights = Matrix::new(tile, [height, count], [row_len, 1]);
                let added = Epilogue { accumulate: first_key > 0, ..Epilogue::default() };
                gemm(weights, block_values, sums, width, &added)?;
            }
        }
        // SAFETY: the caller's promise.
        let row = |query: usize| unsafe { out.slice(start + query * stride, width) };
        vectorized!(_ => for (query, sums) in sums.chunks_exact(width).enumerate() {
            self.normalize(sums, states[query][1].into(), row(query));
        });
        Ok(())
    }

    /// Turns a tile's scores into weights, and brings its queries' states and sums up to date.
    /// Each stage goes through all the rows, since a single row would wait on its own results.
    #[inline(always)]
    fn weigh<S: Simd>(
        &self,
        simd: S,
        Place { top, first_key, count }: Place,
        tile: &mut [T],
        row_len: usize,
        states: &mut [[T; 2]],
        sums: &mut [T],
    ) {
        let width = self.dims[3];
        let (mut lens, mut peaks) = ([0; TILE_QUERIES], [T::ZERO; TILE_QUERIES]);
        for (row, scores) in tile.chunks_exact_mut(row_len).enumerate() {
            let visible = self.visible_keys(top + row).saturating_sub(first_key).min(count);
            for adjustment in self.adjustments {
                adjustment.apply(simd, &mut scores[..visible], [top + row, first_key]);
            }
            lens[row] = visible.next_multiple_of(GROUP);
            scores[visible..lens[row]].fill(T::LOWEST);
            if lens[row] < count {
                scores[lens[row]..count].fill(T::ZERO);
            }
        }
        for (row, scores) in tile.chunks_exact(row_len).enumerate() {
            peaks[row] = scores::highest(simd, &scores[..lens[row]], states[row][0]);
        }
        for (row, scores) in tile.chunks_exact_mut(row_len).enumerate() {
            let earlier = if first_key > 0 { &mut sums[row * width..][..width] } else { &mut [] };
            let scores = &mut scores[..lens[row]];
            scores::exponentiate(simd, scores, peaks[row], &mut states[row], earlier);
        }
    }

    #[inline(always)]
    fn normalize(&self, sums: &[T], total: f64, out: &mut [T]) {
        match self.undefined {
            Undefined::ZeroIfMasked if total == 0.0 => out.fill(T::ZERO),
            Undefined::ZeroWeights if total == 0.0 || total.is_nan() => self.weigh_by_zero(out),
            _ => {
                let factor = T::of(1.0 / total);
                out.iter_mut()
                    .zip(sums)
                    .for_each(|(out, sum)| *out = sum.times_plus(factor, T::ZERO));
            }
        }
    }

    /// Zeros, but for the columns where a value is not finite.
    #[cold]
    fn weigh_by_zero(&self, out: &mut [T]) {
        let Grid { data, strides } = self.operands[2];
        for (column, out) in out.iter_mut().enumerate() {
            let values = (0..self.dims[1]).map(|key| data[key * strides[0] + column * strides[1]]);
            *out = values.fold(T::ZERO, |sum, value| value.times_plus(T::ZERO, sum));
        }
    }
}
