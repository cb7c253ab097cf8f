//! Cuts an integer product into tasks and cache-sized blocks.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use super::left::Block;
use super::output::Writer;
use super::tile::{MAX_ROWS, Tiles, VECTORS};
use super::weights::Form;
use super::{Left, Output, SLACK, Weights};
use crate::number::lanes;
use crate::vectorized;

/// The sums that wait in the first-level cache to be written.
const PENDING_SUMS: usize = 4096;
/// The most of the left side that a task holds.
const LEFT_BYTES: usize = 192 << 10;

struct Product<'a> {
    left: &'a Left<'a>,
    weights: &'a Weights,
    writer: Writer<'a>,
    signed: bool,
    /// Columns in a panel, in a strip of panels that stays in cache, and in a group.
    panel: usize,
    strip: usize,
    group_columns: usize,
    /// Words in a row of the left side, and from one row to the next.
    span: usize,
    stride: usize,
}

pub fn multiply(left: &Left, weights: &Weights, output: Output) -> Result<()> {
    let (rows, group_columns) = (left.rows(), weights.columns / weights.groups);
    let signed = weights.signed;
    let zero = i32::from(left.affine.zero) - 128 * i32::from(signed);
    let writer = Writer::new(output, rows, zero, weights)?;
    let panel = VECTORS * lanes::<i32>();
    let strip = match (weights.depth, group_columns) {
        (..=512, ..=256) => 256,
        (..=1024, _) => 128,
        _ => 64,
    };
    let span = weights.quads().next_multiple_of(lanes::<i32>());
    let stride = if weights.form == Form::Widened { 2 * span } else { span };
    // Rows a power of two apart would share cache sets.
    let stride = if stride % 256 == 0 { stride + 16 } else { stride };
    let product =
        Product { left, weights, writer, signed, panel, strip, group_columns, span, stride };

    // Threads share the rows if there are enough, since each task prepares its own.
    let threads = parallel::threads().div_ceil(weights.groups);
    let row_shares = if rows >= 32 * threads { threads } else { 1 };
    let tallest = (LEFT_BYTES / (4 * stride)).clamp(32, 256);
    let blocks = rows.div_ceil(tallest).next_multiple_of(row_shares);
    let height = rows.div_ceil(blocks).next_multiple_of(MAX_ROWS);
    let blocks = rows.div_ceil(height);
    let width = group_columns.div_ceil(threads.div_ceil(blocks)).next_multiple_of(panel);
    let parts = group_columns.div_ceil(width);
    let work = (height * width).saturating_mul(weights.depth + 32) / 256;
    parallel::for_each(blocks * parts * weights.groups, work, |task| {
        let (block, part, group) =
            (task / parts / weights.groups, task % parts, task / parts % weights.groups);
        let rows = block * height..rows.min((block + 1) * height);
        product.run(group, rows, part * width..group_columns.min((part + 1) * width))
    })
}

impl Product<'_> {
    fn run(&self, group: usize, rows: Range<usize>, columns: Range<usize>) -> Result<()> {
        let (weights, quads) = (self.weights, self.weights.quads());
        let padded = rows.len().next_multiple_of(MAX_ROWS);
        let as_is = weights.groups == 1 && weights.zeros.is_none() && weights.form != Form::Widened;
        let as_is = as_is && self.signed == (self.left.affine.flip != 0);
        let in_place = self.left.in_place(rows.start, padded, quads).filter(|_| as_is);
        let left_len = if in_place.is_some() {
            0
        } else {
            padded.saturating_mul(self.stride).saturating_add(SLACK / 4)
        };
        let mut scratch =
            Buffer::<i32>::for_overwrite(left_len.saturating_add(PENDING_SUMS + padded))?;
        let (sums, rest) = scratch.split_at_mut(PENDING_SUMS);
        let (copy, row_sums) = rest.split_at_mut(left_len);
        let (left, stride) = in_place.unwrap_or_else(|| {
            self.prepare(group, rows.clone(), copy, row_sums);
            (&*copy, self.stride)
        });

        let panels =
            &weights.words[group * self.group_columns.next_multiple_of(self.panel) * quads..];
        let first_panel = group * self.group_columns.div_ceil(self.panel);
        for start in columns.clone().step_by(self.strip) {
            let len = self.strip.min(columns.end - start);
            let (first, width) =
                (group * self.group_columns + start, len.next_multiple_of(self.panel));
            let panels = &panels[start * quads..][..width * quads];
            let batch = PENDING_SUMS / width / MAX_ROWS * MAX_ROWS;
            for top in (0..rows.len()).step_by(batch) {
                let count = batch.min(rows.len() - top);
                let left = &left[top * stride..];
                let tiles = Tiles {
                    left,
                    left_stride: stride,
                    form: weights.form,
                    odd_offset: self.span,
                    rows: count,
                    panels,
                    quads,
                };
                // SAFETY: the form was chosen for this machine.
                unsafe { tiles.run(sums) };
                if let Some(excess) = &weights.excess {
                    for panel in 0..width / self.panel {
                        let (left, sums) = (
                            (bytemuck::cast_slice(left), 4 * stride),
                            (&mut sums[panel * self.panel..], width),
                        );
                        excess.add(
                            first_panel + start / self.panel + panel,
                            left,
                            self.signed,
                            sums,
                            count,
                        );
                    }
                }
                if let Some(zeros) = &weights.zeros {
                    subtract_outer(
                        &mut sums[..count * width],
                        &row_sums[top..],
                        &zeros[first..][..width],
                    );
                }
                let top = rows.start + top;
                // SAFETY: each task has its own block of the output.
                unsafe { self.writer.write(sums, width, top..top + count, first..first + len) };
                checkpoint((count * width).saturating_mul(quads) / 64)?;
            }
        }
        Ok(())
    }

    /// Lays the rows out for the tiles, and sums each if the weights have zero points.
    fn prepare(&self, group: usize, rows: Range<usize>, left: &mut [i32], row_sums: &mut [i32]) {
        let (depth, padded_depth) = (self.weights.depth, 4 * self.weights.quads());
        let bytes = bytemuck::cast_slice_mut(left);
        let block = Block { bytes, first: rows.start, rows: rows.len(), stride: 4 * self.stride };
        self.left.fill(group, self.signed, block);
        let (summed, widened) = (self.weights.zeros.is_some(), self.weights.form == Form::Widened);
        let flip = u8::from(self.signed) << 7;
        vectorized!(_ => for (row, sum) in left.chunks_mut(self.stride).zip(row_sums).take(rows.len()) {
            // Tiles read a few bytes past the depth, against weights of zero. Clearing those changes
            // no sum, but lets a memory checker see that none depends on unwritten memory.
            if depth < padded_depth {
                bytemuck::cast_slice_mut::<_, u8>(row)[depth..padded_depth].fill(0);
            }
            if summed {
                let bytes = &bytemuck::cast_slice::<_, u8>(row)[..depth];
                let codes = bytes.iter().map(|byte| i32::from(byte ^ flip));
                let total = codes.fold(0, i32::wrapping_add);
                *sum = total.wrapping_sub((depth as i32).wrapping_mul(flip.into()));
            }
            if widened {
                let (even, odd) = row.split_at_mut(self.span);
                for (even, odd) in even.iter_mut().zip(odd) {
                    (*even, *odd) = (*even & 0x00FF_00FF, (*even >> 8) & 0x00FF_00FF);
                }
            }
        })
    }
}

fn subtract_outer(sums: &mut [i32], by_row: &[i32], by_column: &[i32]) {
    vectorized!(_ => for (sums, &row) in sums.chunks_exact_mut(by_column.len()).zip(by_row) {
        for (sum, column) in sums.iter_mut().zip(by_column) {
            *sum = sum.wrapping_sub(column.wrapping_mul(row));
        }
    })
}
