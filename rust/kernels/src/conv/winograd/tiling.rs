//! Takes blocks of tiles through the transforms and the products.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};

use super::Winograd;
use super::tiles::{Cursor, Line};
use super::transforms::{self, MAX_POINTS, outputs, points};
use crate::gemm::{Epilogue, Matrix, PlainRows, Product};
use crate::number::{Number, bounded, load, store};
use crate::simd::*;
use crate::sweep::Sweep;
use crate::vectorized;

/// What stays in the second-level cache.
const CACHE_BYTES: usize = 600 << 10;

/// Calls `$method::<S, DOWN, ACROSS>` for the transforms in use.
macro_rules! with_transforms {
    ($tiling:expr, $method:ident($($argument:expr),*)) => {
        vectorized!(simd => match $tiling.filters.pairs {
            [0, 2] => $tiling.$method::<_, 0, 2>(simd, $($argument),*),
            [0, _] => $tiling.$method::<_, 0, 3>(simd, $($argument),*),
            [1, _] => $tiling.$method::<_, 1, 1>(simd, $($argument),*),
            _ => $tiling.$method::<_, 2, 2>(simd, $($argument),*),
        })
    };
}

impl Winograd {
    /// False if a sum was not finite, and the output is then unspecified.
    pub fn convolve(
        &self,
        sweep: &Sweep,
        input: &[f32],
        out: &mut [f32],
        epilogue: &Epilogue<f32>,
    ) -> Result<bool> {
        let columns = self.weights[0].dims()[1];
        assert!(!epilogue.accumulate && epilogue.bias.is_none_or(|bias| bias.len() == columns));
        let (lines, last) = sweep.by_lines();
        let down = Line::new(&lines.axes[0], outputs(self.pairs[0]), 0);
        let across = Line::new(&last, outputs(self.pairs[1]), self.chunks - 1);
        let tiles = sweep.batch * down.count * across.count;
        let tiling = Tiling {
            filters: self,
            lines: [down, across],
            batch: sweep.batch,
            input,
            zeros: &Buffer::zeroed(self.channels)?,
            columns,
            out: Disjoint::new(out),
            epilogue,
            finite: AtomicBool::new(true),
        };
        // Small weights stay in cache beside a small block. Large ones must serve many tiles.
        let weight_bytes = self.points() * self.chunks * self.channels * columns * 4;
        let tile_bytes = self.points() * (self.channels + columns) * 4;
        let most = if weight_bytes <= CACHE_BYTES {
            ((CACHE_BYTES - weight_bytes / 2) / 2 / tile_bytes).clamp(24, 120)
        } else {
            72
        };
        // A block also transforms the tiles that its later chunks read, which must stay a minority.
        let most = most.max(4 * (self.chunks - 1) * tiling.lines[1].phases);
        let size = tiles.div_ceil(tiles.div_ceil(most).max(1)).next_multiple_of(12).max(1);
        let blocks = tiles.div_ceil(size);
        let run = |block: usize| tiling.run_block(block * size..tiles.min((block + 1) * size));
        if blocks < 3 * parallel::threads() {
            (0..blocks).try_for_each(run)?;
        } else {
            parallel::for_each(blocks, size * weight_bytes / 512, run)?;
        }
        Ok(tiling.finite.into_inner())
    }
}

struct Tiling<'a> {
    filters: &'a Winograd,
    lines: [Line; 2],
    batch: usize,
    input: &'a [f32],
    zeros: &'a [f32],
    columns: usize,
    out: Disjoint<'a, f32>,
    epilogue: &'a Epilogue<'a, f32>,
    finite: AtomicBool,
}

/// Vector starts that cover `len` elements; the last steps back rather than overrun.
#[inline(always)]
fn vector_starts<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::f32s::LEN)).map(move |index| (index * S::f32s::LEN).min(len - S::f32s::LEN))
}

impl Tiling<'_> {
    fn run_block(&self, tiles: Range<usize>) -> Result<()> {
        let Winograd { weights, chunks, channels, .. } = self.filters;
        let (count, points) = (tiles.len(), weights.len());
        let chunk_step = self.lines[1].phases;
        let read = count + (chunks - 1) * chunk_step;
        // An odd number of cache lines apart, the points do not compete for one cache set.
        let spacing = |len: usize| len.next_multiple_of(32) + 16;
        let (input_step, sum_step) = (spacing(read * channels), spacing(count * self.columns));
        let mut scratch = Buffer::<f32>::for_overwrite(points * (input_step + sum_step))?;
        let (inputs, sums) = scratch.split_at_mut(points * input_step);
        let per_task = read.div_ceil(4 * parallel::threads() - 3);
        let cursor = |slot: usize| Cursor::new(&self.lines, self.batch, tiles.start + slot);

        let shared = Disjoint::new(inputs);
        parallel::for_each(read.div_ceil(per_task), per_task * points * channels / 4, |task| {
            let first = task * per_task;
            let to = shared.as_ptr().wrapping_add(first * channels);
            // SAFETY: each point has room for `read` tiles, and these are this task's.
            unsafe {
                with_transforms!(
                    self,
                    transform_inputs(cursor(first), per_task.min(read - first), to, input_step)
                )
            };
            Ok(())
        })?;
        let inputs = &*inputs;
        parallel::for_chunks(sums, sum_step, chunks * channels / 128 + 1, |start, sums| {
            let point = start / sum_step;
            let a = Matrix::row_major(
                &inputs[point * input_step..][..read * channels],
                [count, *channels],
            );
            let rows = PlainRows {
                a,
                segments: *chunks,
                segment_step: chunk_step * channels,
                out_stride: self.columns,
            };
            let epilogue = Epilogue::default();
            let product = Product::new(&rows, &weights[point], Disjoint::new(sums), &epilogue);
            // SAFETY: the chunk has room for `count` rows.
            unsafe { Product { upcoming: &weights[(point + 1) % points], ..product }.run() }
        })?;
        let sums = &*sums;
        parallel::for_each(count.div_ceil(per_task), per_task * points * self.columns / 4, |task| {
            let first = task * per_task;
            let from = sums[first * self.columns..].as_ptr();
            // SAFETY: each point holds `count` tiles, and tiles write distinct pixels.
            unsafe {
                with_transforms!(
                    self,
                    transform_outputs(cursor(first), per_task.min(count - first), from, sum_step)
                )
            };
            Ok(())
        })
    }

    /// Writes `count` tiles one after another at `to`, and their further points `step` apart.
    #[inline(always)]
    unsafe fn transform_inputs<S: Simd, const DOWN: usize, const ACROSS: usize>(
        &self,
        simd: S,
        mut cursor: Cursor,
        count: usize,
        to: *mut f32,
        step: usize,
    ) {
        let channels = self.filters.channels;
        let mut sources = [[self.zeros.as_ptr(); MAX_POINTS]; MAX_POINTS];
        let mut half = [[S::f32s::splat(simd, 0.0); MAX_POINTS]; MAX_POINTS];
        let mut line = half[0];
        for slot in 0..count {
            cursor.pixels::<true>(
                [points(DOWN), points(ACROSS)],
                channels,
                #[inline(always)]
                |row, column, offset| {
                    let input = |offset: usize| self.input.as_ptr().wrapping_add(offset);
                    sources[column][row] = offset.map_or(self.zeros.as_ptr(), input);
                },
            );
            cursor.advance();
            // SAFETY: each source is a whole pixel; the caller vouches for the destination.
            unsafe {
                for channel in vector_starts::<S>(channels) {
                    for column in 0..points(ACROSS) {
                        for row in 0..points(DOWN) {
                            line[row] = load::<f32, S>(simd, sources[column][row].add(channel));
                        }
                        let transformed = transforms::of_inputs::<S, DOWN>(line);
                        for row in 0..points(DOWN) {
                            half[row][column] = transformed[row];
                        }
                    }
                    let mut to = to.add(slot * channels + channel);
                    for row in 0..points(DOWN) {
                        let transformed = transforms::of_inputs::<S, ACROSS>(half[row]);
                        for column in 0..points(ACROSS) {
                            store::<f32, S>(to, transformed[column]);
                            to = to.wrapping_add(step);
                        }
                    }
                }
            }
        }
    }

    /// The way back, from sums laid out like the transformed inputs.
    #[inline(always)]
    unsafe fn transform_outputs<S: Simd, const DOWN: usize, const ACROSS: usize>(
        &self,
        simd: S,
        mut cursor: Cursor,
        count: usize,
        from: *const f32,
        step: usize,
    ) {
        let Epilogue { bias, residual, activation, .. } = *self.epilogue;
        let (out, columns) = (self.out, self.columns);
        let zero = S::f32s::splat(simd, 0.0);
        let [low, high] = activation.bounds().unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let (low, high) = (S::f32s::splat(simd, low), S::f32s::splat(simd, high));
        let (mut half, mut line, mut poison) = ([[zero; MAX_POINTS]; 4], [zero; MAX_POINTS], zero);
        let mut targets = [[None; 4]; 4];
        for slot in 0..count {
            cursor.pixels::<false>(
                [outputs(DOWN), outputs(ACROSS)],
                columns,
                #[inline(always)]
                |row, column, offset| {
                    targets[column][row] = offset;
                },
            );
            cursor.advance();
            // SAFETY: each target is a whole pixel of this tile; the caller vouches for the source.
            unsafe {
                for channel in vector_starts::<S>(columns) {
                    let mut from = from.add(slot * columns + channel);
                    for row in 0..points(DOWN) {
                        for column in 0..points(ACROSS) {
                            line[column] = load::<f32, S>(simd, from);
                            from = from.wrapping_add(step);
                        }
                        let transformed = transforms::to_outputs::<S, ACROSS>(line);
                        for column in 0..outputs(ACROSS) {
                            half[column][row] = transformed[column];
                        }
                    }
                    let bias = if let Some(bias) = bias {
                        load::<f32, S>(simd, bias.as_ptr().add(channel))
                    } else {
                        zero
                    };
                    let mut total = zero;
                    for column in 0..outputs(ACROSS) {
                        let sums = transforms::to_outputs::<S, DOWN>(half[column]);
                        for row in 0..outputs(DOWN) {
                            let Some(target) = targets[column][row] else { continue };
                            total += sums[row];
                            let mut value = sums[row] + bias;
                            if let Some(residual) = residual {
                                value +=
                                    load::<f32, S>(simd, residual.as_ptr().add(target + channel));
                            }
                            store::<f32, S>(
                                out.as_ptr().add(target + channel),
                                bounded(value, low, high),
                            );
                        }
                    }
                    poison = total.mul_add(0.0, poison);
                }
                if activation.is_curved() {
                    for &target in targets.as_flattened().iter().flatten() {
                        f32::activate(out.slice(target, columns), activation);
                    }
                }
            }
        }
        if poison.is_nan().any_true() {
            self.finite.store(false, Relaxed);
        }
    }
}
