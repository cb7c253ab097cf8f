//! `softmax(adjusted q @ k) @ v` for one head, without holding all the scores.
//!
//! Keys come in blocks. Each query keeps the highest score so far, and its sums scaled to match.
//! `scores` holds what happens between the two products, and `few` the products of a decoding step.

mod few;
mod scores;

use std::ops::Range;

pub use few::MOST_QUERIES as FEW_QUERIES;
use few::Rows;
use scores::GROUP;
pub use scores::{Adjustment, Grid};
use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Buffer, Result};

use crate::elementwise::{Type, conversion};
use crate::gemm::{Epilogue, Packed, Right, gemm};
use crate::number::Number;
use crate::simd::Simd;
use crate::vecmath::Real;
use crate::vectorized;

/// A tile of scores stays near the first-level cache.
const TILE_QUERIES: usize = 24;
const BLOCK_KEYS: usize = 512;
/// Few queries widen a float16 cache in blocks that fit the first-level cache.
const WIDENED_KEYS: usize = 64;
/// Fewer queries than this do not repay packing the keys and values.
const FEWEST_TO_PACK: usize = 5;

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
    /// The keys and values as the bits of float16, in contiguous rows. They then stand in for those
    /// of `operands`, `T` must be float32, and `undefined` must not be `ZeroWeights`.
    pub halves: Option<[Grid<'a, u16>; 2]>,
    /// Queries, keys, depth and width; only the depth may be zero.
    pub dims: [usize; 4],
    pub scale: T,
    pub adjustments: &'a [Adjustment<'a, T>],
    /// Query `i` sees the keys up to `i` plus this.
    pub causal_offset: Option<i64>,
    /// A query sees only the last this many of the keys that `causal_offset` leaves it.
    pub window: Option<usize>,
    /// `[queries, 1]`: the score of one more key, whose value is zero.
    pub sinks: Option<Grid<'a, T>>,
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
    fn rows(&self, operand: usize, first: usize, count: usize) -> Rows<'a, T> {
        let Grid { data, strides } = self.operands[operand];
        let columns = self.dims[if operand == 2 { 3 } else { 2 }];
        let data = data.get(first * strides[0]..).unwrap_or_default();
        Rows { grid: Grid { data, strides }, rows: count, columns }
    }

    /// A block of the keys and of the values. Those in float16 are widened into `space`.
    fn block<'b>(&'b self, first: usize, count: usize, space: &'b mut [T]) -> [Rows<'b, T>; 2] {
        let Some(halves) = self.halves else {
            return [1, 2].map(|operand| self.rows(operand, first, count));
        };
        let widening = conversion(Type::F16, Type::F32).expect("halves convert to float32");
        let (keys, values) = space.split_at_mut(count * self.dims[2]);
        [(0, keys), (1, values)].map(|(operand, space)| {
            let (Grid { data, strides }, columns) = (halves[operand], self.dims[2 + operand]);
            let run = if strides[0] == columns { count * columns } else { columns };
            for (row, out) in space[..count * columns].chunks_mut(run.max(1)).enumerate() {
                let bits = bytemuck::cast_slice(&data[(first + row) * strides[0]..][..run]);
                widening.run_flat(&[bits], bytemuck::cast_slice_mut(out));
            }
            Rows { grid: Grid { data: space, strides: [columns, 1] }, rows: count, columns }
        })
    }

    fn visible_keys(&self, query: usize) -> usize {
        let keys = self.dims[1];
        let visible = |offset: i64| offset.saturating_add(query as i64 + 1).clamp(0, keys as i64);
        self.causal_offset.map_or(keys, |offset| visible(offset) as usize)
    }

    /// How many of the first keys have left the query's window.
    fn expired_keys(&self, query: usize) -> usize {
        self.window.map_or(0, |window| self.visible_keys(query).saturating_sub(window))
    }

    /// The elements that [`Self::accumulate`] writes for a head of these `dims`.
    pub fn partial_len([queries, _, _, width]: [usize; 4]) -> usize {
        queries * (width + 2)
    }

    /// Each query's weighted sum of values, and then each one's highest score and total weight.
    fn parts<'b>(&self, partial: &'b mut [T]) -> (&'b mut [T], &'b mut [[T; 2]]) {
        let (sums, states) = partial.split_at_mut(self.dims[0] * self.dims[3]);
        (sums, states.as_chunks_mut().0)
    }

    /// Writes what a range of the keys, which is not empty, gives towards the result.
    pub fn accumulate(&self, keys: Range<usize>, partial: &mut [T]) -> Result<()> {
        let [queries, _, depth, width] = self.dims;
        let widens_few = self.halves.is_some() && queries <= FEW_QUERIES;
        let block_len = keys.len().min(if widens_few { WIDENED_KEYS } else { BLOCK_KEYS });
        let row_len = block_len.next_multiple_of(GROUP);
        let space_len = self.halves.map_or(0, |_| block_len * (depth + width));
        let mut scratch = Buffer::for_overwrite(queries.min(TILE_QUERIES) * row_len + space_len)?;
        let (tile, space) = scratch.split_at_mut(queries.min(TILE_QUERIES) * row_len);
        let (sums, states) = self.parts(partial);
        sums.fill(T::ZERO);
        states.fill([T::LOWEST, T::ZERO]);
        let end = self.visible_keys(queries - 1).min(keys.end);
        for first_key in (keys.start..end).step_by(block_len) {
            let count = block_len.min(end - first_key);
            let [keys, values] = self.block(first_key, count, space);
            let is_few = T::HOT
                && queries <= FEW_QUERIES
                && [self.rows(0, 0, queries), keys, values].iter().all(few::suits);
            let block = [keys.matrix().transposed(), values.matrix()];
            let packed;
            let [right_keys, right_values] = if is_few || queries < FEWEST_TO_PACK {
                block.map(Right::Plain)
            } else {
                packed = [Packed::new(block[0])?, Packed::new(block[1])?];
                packed.each_ref().map(Right::Packed)
            };
            for top in (0..queries).step_by(TILE_QUERIES) {
                let height = TILE_QUERIES.min(queries - top);
                if self.visible_keys(top + height - 1) <= first_key
                    || self.expired_keys(top) >= first_key + count
                {
                    continue;
                }
                let rows = self.rows(0, top, height);
                if is_few {
                    few::scores(rows, keys, self.scale, tile, row_len);
                } else {
                    let scaled = Epilogue { alpha: self.scale, ..Epilogue::default() };
                    gemm(rows.matrix(), right_keys, tile, row_len, &scaled)?;
                }
                let sums = &mut sums[top * width..][..height * width];
                let place = Place { top, first_key, count };
                let (scores, states) = (&mut tile[..height * row_len], &mut states[top..]);
                vectorized!(simd => self.weigh(simd, place, scores, row_len, states, sums));
                let weights = Rows {
                    grid: Grid { data: tile, strides: [row_len, 1] },
                    rows: height,
                    columns: count,
                };
                if is_few {
                    few::add_weighted(weights, values, sums);
                } else {
                    let added = Epilogue { accumulate: first_key > 0, ..Epilogue::default() };
                    gemm(weights.matrix(), right_values, sums, width, &added)?;
                }
            }
        }
        Ok(())
    }

    /// Joins what [`Self::accumulate`] wrote for ranges that cover the keys, one after another in
    /// `partials`. Writes query `i`'s result at `start + i * stride`.
    ///
    /// # Safety
    /// Nothing else may use those elements meanwhile.
    pub unsafe fn finish(&self, partials: &mut [T], out: Disjoint<T>, start: usize, stride: usize) {
        let width = self.dims[3];
        let (first, others) = partials.split_at_mut(Self::partial_len(self.dims));
        let (sums, states) = self.parts(first);
        for other in others.chunks_exact_mut(Self::partial_len(self.dims)) {
            let (terms, other_states) = self.parts(other);
            let rows = sums.chunks_exact_mut(width).zip(terms.chunks_exact(width));
            for ((sums, terms), (state, other)) in rows.zip(states.iter_mut().zip(other_states)) {
                scores::merge((sums, state), (terms, *other));
            }
        }
        vectorized!(_ => for (query, sums) in sums.chunks_exact(width).enumerate() {
            let [peak, mut total]: [f64; 2] = states[query].map(Into::into);
            if let Some(Grid { data, strides }) = self.sinks {
                total += (data[query * strides[0]].into() - peak).exp();
            }
            // SAFETY: each task has its own queries of its own head, so no other writes these rows.
            self.normalize(sums, total, unsafe { out.slice(start + query * stride, width) });
        });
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
            let expired = self.expired_keys(top + row).saturating_sub(first_key).min(visible);
            scores[..expired].fill(T::LOWEST);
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
