//! Cuts a product's output into tasks. No sum is cut, so results do not depend on it.

use std::ops::Range;

use tenvoy_runtime::parallel::threads;

use super::driver::BLOCK_DEPTH;
use super::paired::TILE_ROWS;
use super::paths::{self, BlockPath};
use super::{RowTable, Shape, int16, one_row};
use crate::number::Number;

/// How much of the left side a task reads at a time. This stays in the second-level cache.
const BLOCK_BYTES: usize = 400 << 10;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub segment_depth: usize,
}

impl Sizes {
    /// Whether cutting the product would take about as long as its sums.
    pub fn is_tiny(self) -> bool {
        self.rows <= 4 && self.depth.max(1) * self.columns <= (1 << 14) / self.rows
    }

    /// Threads that share out the rows keep their inputs and outputs in their own caches from one
    /// op to the next. Those that share out the columns each read only their own weights.
    fn threads_share_rows(self) -> bool {
        let moved = self.rows.saturating_mul(self.segment_depth + self.columns);
        let reread = (self.depth * self.columns).saturating_mul(threads());
        threads() > 1 && self.rows >= 24 * threads() && reread / 8 <= moved
    }
}

/// A grid of tasks: blocks of rows by groups of columns. Each cut falls at a multiple of its unit, so
/// that no tile is split.
pub struct Cuts {
    sizes: Sizes,
    blocks: usize,
    groups: usize,
    row_unit: usize,
    column_unit: usize,
}

impl Cuts {
    pub fn plain<T: Number>(sizes: Sizes) -> Self {
        let (shape, Sizes { rows, depth, columns, .. }) = (Shape::of::<T>(), sizes);
        let row_bytes = depth.max(columns).min(BLOCK_DEPTH) * size_of::<T>();
        let path = paths::for_block::<T>(rows, columns);
        let spread = if path == BlockPath::Splatted { shape.lanes } else { 1 };
        let tallest = (BLOCK_BYTES / row_bytes / spread).min(RowTable::<T>::ROWS);
        let unit = shape.width() * if path == BlockPath::OneRow { one_row::PANELS } else { 1 };
        let (tiles, panels) = (rows.div_ceil(shape.rows), columns.div_ceil(unit));
        let wanted = if threads() == 1 { 1 } else { 6 * threads() };
        let fewest = tiles.div_ceil(tallest / shape.rows);
        let most_groups = if sizes.threads_share_rows() { 1 } else { panels };
        let groups = wanted.div_ceil(fewest).min(most_groups);
        let blocks = wanted.div_ceil(groups).min(tiles.div_ceil(4)).max(fewest);
        let blocks =
            if groups == 1 { blocks.next_multiple_of(threads()).min(tiles) } else { blocks };
        Self { sizes, blocks, groups, row_unit: shape.rows, column_unit: unit }
    }

    pub fn paired(sizes: Sizes) -> Self {
        Self::prepared(sizes, TILE_ROWS, BLOCK_BYTES / (BLOCK_DEPTH * size_of::<f32>()))
    }

    pub fn int16(sizes: Sizes) -> Self {
        let shape = Shape::of::<f32>();
        // Rounding a few rows costs little, so they get the small tasks that balance best.
        if sizes.rows <= 2 * shape.rows {
            return Self::plain::<f32>(sizes);
        }
        let path = paths::for_block::<f32>(sizes.rows, sizes.columns);
        let spread = if path == BlockPath::Splatted { shape.lanes } else { 1 };
        let row_bytes = sizes.depth.min(int16::BLOCK_DEPTH) * size_of::<i16>() * spread;
        Self::prepared(sizes, shape.rows, (BLOCK_BYTES / row_bytes).min(RowTable::<f32>::ROWS))
    }

    /// For paths on which each task first prepares its own rows, at most `tallest` of them. Tasks
    /// that share rows would repeat that work, so there are as few as the threads allow.
    fn prepared(sizes: Sizes, row_unit: usize, tallest: usize) -> Self {
        let column_unit = Shape::of::<f32>().width();
        let (tiles, panels) = (sizes.rows.div_ceil(row_unit), sizes.columns.div_ceil(column_unit));
        let fewest = tiles.div_ceil(tallest / row_unit);
        let by_rows = fewest >= threads() || sizes.threads_share_rows();
        let most_groups = if by_rows { 1 } else { threads().min(sizes.columns / 128) };
        let is_even = |&groups: &usize| {
            threads().is_multiple_of(groups)
                && (panels.is_multiple_of(groups) || panels > 8 * groups)
        };
        let groups = (1..=most_groups).rfind(is_even).unwrap_or(1);
        let blocks = fewest.next_multiple_of(threads() / groups).min(tiles);
        Self { sizes, blocks, groups, row_unit, column_unit }
    }

    pub fn count(&self) -> usize {
        self.blocks * self.groups
    }

    /// What one task costs, in the units that the deadline is checked in.
    pub fn work<T: Number>(&self) -> usize {
        let Sizes { rows, depth, columns, .. } = self.sizes;
        let vectors = columns.div_ceil(self.groups * Shape::of::<T>().lanes);
        (rows / self.blocks).max(self.row_unit).saturating_mul(vectors).saturating_mul(depth + 8)
            / 8
    }

    /// A task's rows and columns.
    pub fn part(&self, task: usize) -> (Range<usize>, Range<usize>) {
        let rows = part(self.sizes.rows, self.row_unit, self.blocks, task / self.groups);
        (rows, part(self.sizes.columns, self.column_unit, self.groups, task % self.groups))
    }
}

/// Part `index` of `0..len`, cut into `parts` at multiples of `unit`.
fn part(len: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    let edge =
        |index: usize| (index as u64 * len.div_ceil(unit) as u64 / parts as u64) as usize * unit;
    edge(index)..len.min(edge(index + 1))
}
