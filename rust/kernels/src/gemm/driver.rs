//! Runs the tasks of a product, each in blocks that fit the caches.

use std::ops::Range;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::cuts::{Cuts, Sizes};
use super::halves::Halves;
use super::paths::{self, BlockPath, PackedPath};
use super::tile::Scales;
use super::{
    Epilogue, Packed, RowTable, Rows, Shape, Store, Strip, int16, one_row, paired, splatted,
};
use crate::number::Number;

/// How many products are summed in registers before they are added to the output. This is the same
/// on every host and thread count, so that rounding is too.
pub(super) const BLOCK_DEPTH: usize = 512;

pub(crate) struct Product<'a, T: Number> {
    pub rows: &'a dyn Rows<T>,
    pub weights: &'a Packed<T>,
    /// The weights of the product after this one, which are prefetched as this one ends.
    pub upcoming: &'a Packed<T>,
    pub out: Disjoint<'a, T>,
    /// Where the product's columns start in each output row, and in the bias.
    pub first_column: usize,
    pub epilogue: &'a Epilogue<'a, T>,
    pub scales: Scales<'a, T>,
}

/// `0..depth` in even blocks, of which there is at least one.
pub(super) fn depth_blocks(depth: usize) -> impl Iterator<Item = Range<usize>> {
    even_blocks(depth, BLOCK_DEPTH)
}

/// As [`depth_blocks`], with blocks of at most `most`.
pub(super) fn even_blocks(depth: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let step = even_part(depth, most);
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
        let scales = Scales { rows: &[], columns: weights.scales() };
        Self { rows, weights, upcoming: weights, out, first_column: 0, epilogue, scales }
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
        let path = paths::for_packed(self.weights, count);
        let run_part = |rows: Range<usize>, columns: Range<usize>| {
            let (height, table) = (rows.len(), &mut RowTable::unfilled());
            // SAFETY: the caller vouches for the rows, no other task has this part of the output,
            // and only float32 weights take the first two paths. Each path leaves the rows' outputs
            // in the table.
            unsafe {
                let part = columns.clone();
                match path {
                    PackedPath::Int16(weights) => {
                        int16::run_block(self, weights, rows, part, table)
                    }
                    PackedPath::Paired(balance) => {
                        paired::run_block(self, balance, rows, part, table)
                    }
                    PackedPath::Floats => self.run_block::<false>(rows, part, table),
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
        let cuts = match path {
            PackedPath::Int16(_) => Cuts::int16(sizes),
            PackedPath::Paired(_) => Cuts::paired(sizes),
            PackedPath::Floats => Cuts::plain::<T>(sizes),
        };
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
    ) -> *const u8 {
        let (weights, right) = (self.weights, left + shape.width());
        match (right >= columns.end, depths.end == weights.dims()[0]) {
            (false, _) => weights.address(shape, right, depths.start),
            (true, false) => weights.address(shape, columns.start, depths.end),
            (true, true) if right < weights.dims()[1] => weights.address(shape, right, 0),
            (true, true) => self.upcoming.address(shape, 0, 0),
        }
    }

    /// Multiplies a single row of one segment by as many `columns` as suit [`one_row`], and gives
    /// the rest.
    ///
    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn run_one_row<const INT16: bool>(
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
                    let streams = one_row::Streams {
                        row: table.input(0, 0).add(depths.start),
                        weights: self.weights,
                        depths,
                        first_column: left,
                        spacing,
                        scales: self.scales,
                        store: &store,
                        offset: table.output(0),
                    };
                    streams.run::<INT16>();
                }
            }
        }
        Ok(columns.start + one_row::PANELS * spacing..columns.end)
    }

    fn store(&self, ends: [bool; 2]) -> Store<T> {
        Store::new(self.out.as_ptr(), self.first_column, self.epilogue, ends)
    }

    /// Computes one task's part of the output, but for any curved activation. With `INT16`, each
    /// element of the rows and the weights is really two 16-bit integers: see [`int16`].
    ///
    /// # Safety
    /// As for [`Self::run`], and nothing else may use this part of the output. With `INT16`, `T`
    /// must be `f32`, and the scales must cover the rows and, in whole vectors, the columns.
    pub(super) unsafe fn run_block<const INT16: bool>(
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
        let halves = weights.halves().filter(|_| !INT16);
        let path = paths::for_block::<T>(rows.len(), columns.len());
        if path == BlockPath::OneRow && [count, segments] == [1, 1] && depth > 0 && halves.is_none()
        {
            // SAFETY: the caller's conditions are the same.
            columns = unsafe { self.run_one_row::<INT16>(columns, table)? };
        }
        let block_depth = segment_step * even_part(depth, BLOCK_DEPTH);
        let spread_len = rows.len().next_multiple_of(splatted::ROWS) * block_depth * shape.lanes;
        let spreads = path == BlockPath::Splatted && depth > 0;
        let mut spread = spreads.then(|| Buffer::for_overwrite(spread_len)).transpose()?;
        let room = |halves| Ok((halves, Buffer::<T>::for_overwrite(block_depth * shape.width())?));
        let mut widened: Option<(&Halves, _)> = halves.map(room).transpose()?;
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
                    // SAFETY: `locate` has just filled the table for these rows and segments.
                    unsafe { splatted::spread(table, rows.len(), located, depths.clone(), spread) };
                }
                for left in columns.clone().step_by(shape.width()) {
                    let panel = if let Some((halves, room)) = &mut widened {
                        let (start, stride) = weights.place(shape, left, top);
                        let panel = &mut room[..weight_rows.len() * stride];
                        halves.widen(start, bytemuck::cast_slice_mut(panel));
                        panel
                    } else {
                        if cfg!(target_arch = "wasm32") {
                            weights.fetch(shape, left, weight_rows.clone());
                        }
                        weights.panel(shape, left, top).0
                    };
                    let strip = Strip {
                        table,
                        rows: rows.len(),
                        segments: if depth == 0 { 0 } else { located },
                        depths: depths.clone(),
                        weights: panel.as_ptr(),
                        upcoming: self.strip_after(shape, left, &columns, &weight_rows),
                        columns: left..columns.end.min(left + shape.width()),
                        scales: self.scales,
                        store: &store,
                        splatted: spread.as_deref().unwrap_or_default(),
                    };
                    // SAFETY: `locate` filled the table for these rows and segments, and the panel
                    // has a row for each of their elements.
                    unsafe { strip.run::<INT16>() };
                    checkpoint(rows.len() * weight_rows.len() / 4)?;
                }
            }
        }
        Ok(())
    }
}
