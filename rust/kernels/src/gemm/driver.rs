//! Cuts a product into tasks, and each task into blocks that fit the caches.

use std::ops::Range;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::{Epilogue, Packed, RowTable, Rows, Shape, Store, Strip, one_row, splatted};
use crate::number::Number;

/// Products summed before they are added to the output. The same on every host and thread count.
const BLOCK_DEPTH: usize = 512;
/// The left side's share of the second-level cache.
const BLOCK_BYTES: usize = 400 << 10;

pub(crate) struct Product<'a, T: Number> {
    pub rows: &'a dyn Rows<T>,
    pub weights: &'a Packed<T>,
    /// The weights of the product after this one.
    pub upcoming: &'a Packed<T>,
    pub out: Disjoint<'a, T>,
    /// Where the product's columns start in each output row, and in the bias.
    pub first_column: usize,
    pub epilogue: &'a Epilogue<'a, T>,
}

/// `count` cut into the fewest near-equal parts of at most `most`: the size of a part.
fn even_part(count: usize, most: usize) -> usize {
    count.div_ceil(count.div_ceil(most).max(1)).max(1)
}

/// Part `index` of `0..len`, cut into `parts` at multiples of `unit`.
fn part(len: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    let edge =
        |index: usize| (index as u64 * len.div_ceil(unit) as u64 / parts as u64) as usize * unit;
    edge(index)..len.min(edge(index + 1))
}

impl<'a, T: Number> Product<'a, T> {
    pub fn new(
        rows: &'a dyn Rows<T>,
        weights: &'a Packed<T>,
        out: Disjoint<'a, T>,
        epilogue: &'a Epilogue<T>,
    ) -> Self {
        Self { rows, weights, upcoming: weights, out, first_column: 0, epilogue }
    }

    /// # Safety
    /// The rows must locate readable segments, and output rows that are apart and lie within both
    /// the output and the residual.
    pub unsafe fn run(&self) -> Result<()> {
        let ([count, segments, segment_depth], [depth, columns]) =
            (self.rows.dims(), self.weights.dims());
        assert_eq!(segments * segment_depth, depth);
        assert!(self.epilogue.bias.is_none_or(|bias| self.first_column + columns <= bias.len()));
        if count == 0 || columns == 0 {
            return Ok(());
        }
        let shape = Shape::of::<T>();
        let row_bytes = depth.max(columns).min(BLOCK_DEPTH) * size_of::<T>();
        let spread = if splatted::pays::<T>(columns) { shape.lanes } else { 1 };
        let tallest = (BLOCK_BYTES / row_bytes / spread).min(RowTable::<T>::ROWS);
        let unit = shape.width() * if one_row::pays::<T>(count) { one_row::PANELS } else { 1 };
        let (tiles, panels) = (count.div_ceil(shape.rows), columns.div_ceil(unit));
        let wanted = if parallel::threads() == 1 { 1 } else { 6 * parallel::threads() };
        let mut blocks = tiles.div_ceil(tallest / shape.rows);
        // Threads share out the columns first, so that each reads only its own weights.
        let groups = wanted.div_ceil(blocks).clamp(1, panels);
        if blocks * groups < wanted {
            blocks = wanted.div_ceil(groups).min(tiles.div_ceil(4)).max(blocks);
        }
        let tile_count =
            (count / blocks).max(shape.rows).saturating_mul(columns.div_ceil(groups * shape.lanes));
        parallel::for_each(blocks * groups, tile_count.saturating_mul(depth + 8) / 8, |task| {
            let rows = part(count, shape.rows, blocks, task / groups);
            // SAFETY: the caller's promise, and no other task has this part of the output.
            unsafe { self.run_block(shape, rows, part(columns, unit, groups, task % groups)) }
        })
    }

    unsafe fn run_block(
        &self,
        shape: Shape,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<()> {
        let ([_, segments, depth], weights) = (self.rows.dims(), self.weights);
        // With no segments the weights have no rows, however deep a segment would be.
        let depth = if segments == 0 { 0 } else { depth };
        let depth_step = even_part(depth, BLOCK_DEPTH);
        let segment_step =
            even_part(segments, (BLOCK_DEPTH / depth.max(1)).clamp(1, RowTable::<T>::SEGMENTS));
        let mut table = RowTable::unfilled();
        let mut rest = columns.clone();
        if one_row::pays::<T>(self.rows.dims()[0]) && segments == 1 && depth > 0 {
            self.rows.locate(rows.clone(), 0..1, &mut table);
            // Each stream runs on through whole panels, which the processor then fetches ahead.
            let spacing = columns.len() / (one_row::PANELS * shape.width()) * shape.width();
            for left in (columns.start..columns.start + spacing).step_by(shape.width()) {
                for start in (0..depth).step_by(depth_step) {
                    let end = depth.min(start + depth_step);
                    let ends = [start == 0, end == depth];
                    let store =
                        Store::new(self.out.as_ptr(), self.first_column, self.epilogue, ends);
                    // SAFETY: `locate` filled the table for this row and segment.
                    unsafe {
                        let (row, offset) = (table.input(0, 0).add(start), table.output(0));
                        one_row::multiply(
                            row,
                            weights,
                            start..end,
                            [left, spacing],
                            &store,
                            offset,
                        );
                    }
                    checkpoint(depth_step)?;
                }
            }
            rest.start += one_row::PANELS * spacing;
        }
        let spread_len = rows.len().next_multiple_of(3) * segment_step * depth_step * shape.lanes;
        let spreads = splatted::pays::<T>(columns.len()) && rows.len() >= 6 && segments * depth > 0;
        let mut spread = spreads.then(|| Buffer::for_overwrite(spread_len)).transpose()?;
        // Each loop runs once even if there is nothing to sum, so that the output is written.
        for segment in (0..segments.max(1)).step_by(segment_step) {
            let segment_end = segments.min(segment + segment_step);
            self.rows.locate(rows.clone(), segment..segment_end, &mut table);
            for start in (0..depth.max(1)).step_by(depth_step) {
                let end = depth.min(start + depth_step);
                let (first, last) =
                    (segment == 0 && start == 0, segment_end == segments && end == depth);
                let (top, height) =
                    (segment * depth + start, (segment_end - segment) * (end - start));
                let store =
                    Store::new(self.out.as_ptr(), self.first_column, self.epilogue, [first, last]);
                if let Some(spread) = &mut spread {
                    // SAFETY: just located.
                    unsafe {
                        splatted::spread(
                            &table,
                            rows.len(),
                            segment_end - segment,
                            start..end,
                            spread,
                        )
                    };
                }
                for left in rest.clone().step_by(shape.width()) {
                    let right = columns.end.min(left + shape.width());
                    let upcoming = match (right == columns.end, last) {
                        (false, _) => weights.panel(shape, right, top),
                        (true, false) => weights.panel(shape, columns.start, top + height),
                        (true, true) if right < weights.dims()[1] => weights.panel(shape, right, 0),
                        (true, true) => self.upcoming.panel(shape, 0, 0),
                    };
                    if cfg!(target_arch = "wasm32") {
                        weights.fetch(shape, left, top..top + height);
                    }
                    let strip = Strip {
                        table: &table,
                        rows: rows.len(),
                        segments: if depth == 0 { 0 } else { segment_end - segment },
                        depths: start..end,
                        weights: weights.panel(shape, left, top).0.as_ptr(),
                        upcoming: upcoming.0.as_ptr(),
                        columns: left..right,
                        store: &store,
                        splatted: spread.as_deref().unwrap_or_default(),
                    };
                    // SAFETY: `locate` filled the table for these rows and segments.
                    unsafe { strip.run() };
                    checkpoint(rows.len() * height / 4)?;
                }
            }
        }
        for row in (0..rows.len()).filter(|_| self.epilogue.activation.is_curved()) {
            // SAFETY: this task's part of a row that was located.
            let values = unsafe {
                self.out.slice(table.output(row) + self.first_column + columns.start, columns.len())
            };
            T::activate(values, self.epilogue.activation);
        }
        Ok(())
    }
}
