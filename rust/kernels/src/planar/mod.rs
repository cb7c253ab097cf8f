//! Windows over float32 arrays whose last spatial axis is contiguous, a vector of positions at a
//! time. For convolution and pooling with too few channels to fill a vector.

mod choice;
mod lines;
mod tile;

use std::ops::Range;

pub use choice::is_quicker;
use lines::Lines;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};
use tile::{ROWS, Row, Tile};

use crate::activation::Activation;
use crate::channelwise::Combine;
use crate::spans::Span;
use crate::sweep::Sweep;

/// The work of a task, as far as the sizes allow.
const TASK: usize = 1 << 14;
/// Lines are cut at multiples of this, which the width of every tile divides.
const SHORTEST_PIECE: usize = 128;

/// A convolution or pooling in which each channel is a whole plane. In pooling, each channel is a
/// group of its own.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    /// Weights are `[outputs, depth, taps]`.
    pub how: Combine<'a, f32>,
    pub groups: usize,
    /// Input and output channels in a group.
    pub depth: usize,
    pub width: usize,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

impl<'a> Planes<'a> {
    pub fn pooling(how: Combine<'a, f32>, channels: usize) -> Self {
        Self { how, groups: channels, depth: 1, width: 1, bias: None, activation: Activation::None }
    }

    /// From `[batch, channels, spatial..]`, fills `[batch, outputs, positions..]`.
    pub fn run(&self, sweep: &Sweep, input: &[f32], out: &mut [f32]) -> Result<()> {
        assert_eq!(input.len(), sweep.input_pixels() * self.groups * self.depth);
        assert_eq!(out.len(), sweep.positions() * self.groups * self.width);
        let (outer, across) = Sweep { batch: 1, ..sweep.clone() }.by_lines();
        let lines = Lines::new(across)?;
        let products = (self.width * self.depth).saturating_mul(sweep.taps() + 1);
        let piece_len =
            (TASK * 16 / products.max(1)).next_multiple_of(SHORTEST_PIECE).max(SHORTEST_PIECE);
        let pass = Pass {
            planes: self,
            offsets: Buffer::from_fn(across.taps, |tap| lines.offset(tap))?,
            piece_len,
            piece_work: products.saturating_mul(across.positions.min(piece_len) / 16 + 1),
            outer,
            lines,
            out: Disjoint::new(out),
        };
        let count = sweep.batch * self.groups;
        let len = input.len() / count.max(1);
        let run = |group: usize| pass.run_group(group, &input[group * len..][..len]);
        if count < 2 * parallel::threads() {
            return (0..count).try_for_each(run);
        }
        let pieces = pass.outer.positions() * pass.pieces();
        parallel::for_each(count, pieces.saturating_mul(pass.piece_work), run)
    }

    /// What padding holds, and what a window starts from if it has no bias.
    fn neutral(&self) -> f32 {
        if matches!(self.how, Combine::Max) { f32::NEG_INFINITY } else { 0.0 }
    }
}

struct Pass<'a> {
    planes: &'a Planes<'a>,
    /// The sweep of one image, with a whole line as each pixel.
    outer: Sweep,
    lines: Lines,
    /// Where each tap starts in a line.
    offsets: Buffer<usize>,
    /// Long lines are cut into pieces, so that threads can share them and a deadline stop them.
    piece_len: usize,
    piece_work: usize,
    out: Disjoint<'a, f32>,
}

impl Pass<'_> {
    /// The number of pieces in each line. The last one also takes what is left over.
    fn pieces(&self) -> usize {
        (self.lines.positions() / self.piece_len).max(1)
    }

    /// `group` counts on through the batch.
    fn run_group(&self, group: usize, input: &[f32]) -> Result<()> {
        let copy = self.lines.copied(input, self.planes.neutral())?;
        let input = copy.as_deref().unwrap_or(input);
        let (count, pieces) = (self.outer.positions(), self.pieces());
        let per_task = TASK / self.piece_work.max(1) + 1;
        let work = per_task.saturating_mul(self.piece_work);
        parallel::for_each(count.div_ceil(per_task) * pieces, work, |task| {
            let (top, piece) = (task / pieces * per_task, task % pieces);
            let end = if piece + 1 < pieces {
                (piece + 1) * self.piece_len
            } else {
                self.lines.positions()
            };
            self.run_piece(
                group,
                input,
                top..count.min(top + per_task),
                piece * self.piece_len..end,
            )
        })
    }

    fn run_piece(
        &self,
        group: usize,
        input: &[f32],
        lines: Range<usize>,
        piece: Range<usize>,
    ) -> Result<()> {
        let Planes { how, width, depth, activation, .. } = *self.planes;
        let mut terms = Buffer::for_overwrite(self.outer.taps() * self.offsets.len() * depth)?;
        let filter_len = terms.len();
        self.outer.for_spans(lines, self.piece_work / (self.outer.taps() + 1), &mut |span| {
            let terms = self.list_terms(span, &mut terms);
            for step in 0..span.len {
                let start = step * span.steps[0] * self.lines.len() + piece.start;
                let input = input.as_ptr().wrapping_add(start);
                for first in (0..width).step_by(ROWS) {
                    // Rows past the end repeat the last one.
                    let rows = std::array::from_fn(|row| {
                        let channel = group * width + (first + row).min(width - 1);
                        self.row(channel, [span.position + step, piece.start], filter_len)
                    });
                    let tile = Tile { terms, input, len: piece.len(), rows };
                    // SAFETY: no other task has this piece, and the terms lie within the input's lines.
                    unsafe { tile.run(how, ROWS.min(width - first), activation) };
                }
            }
        })
    }

    /// For each product at the span's first line: its weight in a filter, and where its inputs are.
    fn list_terms<'t>(&self, span: &Span, terms: &'t mut [[usize; 2]]) -> &'t [[usize; 2]] {
        let (taps, mut count) = (self.offsets.len(), 0);
        let (outer_taps, plane_lines) = (self.outer.taps(), self.outer.input_pixels());
        for channel in 0..self.planes.depth {
            for &[outer_tap, line] in span.taps {
                let weight = (channel * outer_taps + outer_tap) * taps;
                let start = (channel * plane_lines + line) * self.lines.len();
                for (tap, offset) in self.offsets.iter().enumerate() {
                    terms[count + tap] = [weight + tap, start + offset];
                }
                count += taps;
            }
        }
        &terms[..count]
    }

    /// `channel` counts on through the batch.
    #[inline(always)]
    fn row(&self, channel: usize, [line, start]: [usize; 2], filter_len: usize) -> Row {
        let Planes { how, groups, width, bias, .. } = *self.planes;
        let filter = channel % (groups * width);
        let weights = match how {
            Combine::Weighted(weights) => &weights[filter * filter_len..][..filter_len],
            _ => &[],
        };
        let first = (channel * self.outer.positions() + line) * self.lines.positions() + start;
        Row {
            weights: weights.as_ptr(),
            start: bias.map_or(self.planes.neutral(), |bias| bias[filter]),
            out: self.out.as_ptr().wrapping_add(first),
        }
    }
}
