//! Runs the tasks of a product, each in blocks that fit the caches.

use std::ops::Range;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::cuts::{Cuts, Sizes};
use super::{Epilogue, Packed, RowTable, Rows, Shape, Store, Strip, one_row, paired, splatted};
use crate::number::Number;

/// Products summed before they are added to the output. The same on every host and thread count.
pub(super) const BLOCK_DEPTH: usize = 512;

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

/// `0..depth` in even blocks, of which there is at least one.
pub(super) fn depth_blocks(depth: usize) -> impl Iterator<Item = Range<usize>> {
    let step = even_part(depth, BLOCK_DEPTH);
    let block = move |start: usize| start..depth.min(start + step);
    std::iter::successors(Some(block(0)), move |last| (last.end < depth).then(|| block(last.end)))
}

/// `count` cut into the fewest near-equal parts of at most `most`: the size of a part.
fn even_part(count: usize, most: usize) -> usize {
    if count <= most { count.max(1) } else { count.div_ceil(count.div_ceil(most)) }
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
        let pairing = (self.weights.balance())
            .filter(|balance| count >= paired::MIN_ROWS && balance.suits_most_inputs());
        let run_part = |rows: Range<usize>, columns: Range<usize>| {
            let (height, table) = (rows.len(), &mut RowTable::unfilled());
            // SAFETY: the caller's promise, and no other task has this part of the output.
            unsafe {
                match pairing {
                    Some(balance) => paired::run_block(self, balance, rows, columns.clone(), table),
                    None => self.run_block(rows, columns.clone(), table),
                }?;
                for row in (0..height).filter(|_| self.epilogue.activation.is_curved()) {
                    let start = table.output(row) + self.first_column + columns.start;
                    T::activate(self.out.slice(start, columns.len()), self.epilogue.activation);
                }
            }
            Ok(())
        };
        let sizes = Sizes { rows: count, depth, columns, segment_depth };
        if sizes.is_tiny() {
            return run_part(0..count, 0..columns);
        }
        let cuts = if pairing.is_some() { Cuts::paired(sizes) } else { Cuts::plain::<T>(sizes) };
        parallel::for_each(cuts.count(), cuts.work::<T>(), |task| {
            let (rows, columns) = cuts.part(task);
            run_part(rows, columns)
        })
    }

    /// The weights that come after those at `left` and `depths`, in a task that has `columns`.
    pub(super) fn strip_after(
        &self,
        shape: Shape,
        left: usize,
        columns: &Range<usize>,
        depths: &Range<usize>,
    ) -> *const T {
        let (weights, right) = (self.weights, left + shape.width());
        let (panel, _) = match (right >= columns.end, depths.end == weights.dims()[0]) {
            (false, _) => weights.panel(shape, right, depths.start),
            (true, false) => weights.panel(shape, columns.start, depths.end),
            (true, true) if right < weights.dims()[1] => weights.panel(shape, right, 0),
            (true, true) => self.upcoming.panel(shape, 0, 0),
        };
        panel.as_ptr()
    }

    /// Multiplies a single row by as many `columns` as suit [`one_row`], and gives the rest.
    unsafe fn run_one_row(
        &self,
        columns: Range<usize>,
        table: &mut RowTable<T>,
    ) -> Result<Range<usize>> {
        let (width, depth) = (Shape::of::<T>().width(), self.weights.dims()[0]);
        self.rows.locate(0..1, 0..1, table);
        // Each stream runs on through whole panels, which the processor then fetches ahead.
        let spacing = columns.len() / (one_row::PANELS * width) * width;
        for left in (columns.start..columns.start + spacing).step_by(width) {
            for depths in depth_blocks(depth) {
                let store = self.store([depths.start == 0, depths.end == depth]);
                checkpoint(depths.len())?;
                // SAFETY: `locate` filled the table for this row and segment.
                unsafe {
                    let (row, offset) = (table.input(0, 0).add(depths.start), table.output(0));
                    one_row::multiply(row, self.weights, depths, [left, spacing], &store, offset);
                }
            }
        }
        Ok(columns.start + one_row::PANELS * spacing..columns.end)
    }

    fn store(&self, ends: [bool; 2]) -> Store<T> {
        Store::new(self.out.as_ptr(), self.first_column, self.epilogue, ends)
    }

    unsafe fn run_block(
        &self,
        rows: Range<usize>,
        mut columns: Range<usize>,
        table: &mut RowTable<T>,
    ) -> Result<()> {
        let ([count, segments, depth], weights) = (self.rows.dims(), self.weights);
        let shape = Shape::of::<T>();
        // With no segments the weights have no rows, however deep a segment would be.
        let depth = if segments == 0 { 0 } else { depth };
        let segment_step =
            even_part(segments, (BLOCK_DEPTH / depth.max(1)).clamp(1, RowTable::<T>::SEGMENTS));
        if one_row::pays::<T>(count) && segments == 1 && depth > 0 {
            // SAFETY: the caller's promise.
            columns = unsafe { self.run_one_row(columns, table)? };
        }
        let block_depth = segment_step * even_part(depth, BLOCK_DEPTH);
        let spread_len = rows.len().next_multiple_of(splatted::ROWS) * block_depth * shape.lanes;
        let spreads = splatted::pays::<T>(columns.len()) && rows.len() >= 6 && segments * depth > 0;
        let mut spread = spreads.then(|| Buffer::for_overwrite(spread_len)).transpose()?;
        // Each loop runs once even if there is nothing to sum, so that the output is written.
        for first in (0..segments.max(1)).step_by(segment_step) {
            let located = segment_step.min(segments - first);
            self.rows.locate(rows.clone(), first..first + located, table);
            checkpoint(4 * rows.len() * (located + 1))?;
            for depths in depth_blocks(depth) {
                let top = first * depth + depths.start;
                let weight_rows = top..top + located * depths.len();
                let store = self.store([top == 0, weight_rows.end == segments * depth]);
                if let Some(spread) = &mut spread {
                    // SAFETY: just located.
                    unsafe { splatted::spread(table, rows.len(), located, depths.clone(), spread) };
                }
                for left in columns.clone().step_by(shape.width()) {
                    if cfg!(target_arch = "wasm32") {
                        weights.fetch(shape, left, weight_rows.clone());
                    }
                    let strip = Strip {
                        table,
                        rows: rows.len(),
                        segments: if depth == 0 { 0 } else { located },
                        depths: depths.clone(),
                        weights: weights.panel(shape, left, top).0.as_ptr(),
                        upcoming: self.strip_after(shape, left, &columns, &weight_rows),
                        columns: left..columns.end.min(left + shape.width()),
                        scales: weights.scales(),
                        store: &store,
                        splatted: spread.as_deref().unwrap_or_default(),
                    };
                    // SAFETY: `locate` filled the table for these rows and segments.
                    unsafe { strip.run() };
                    checkpoint(rows.len() * weight_rows.len() / 4)?;
                }
            }
        }
        Ok(())
    }
}
