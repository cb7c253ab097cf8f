//! Walks a sweep in runs of positions that share the taps which are inside the input.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use crate::sweep::{Axis, Sweep, digits};

/// The most in one span, after which the deadline is checked.
const SPAN_WORK: usize = 1 << 20;

/// Neighbouring positions along the last axis.
pub struct Span<'a> {
    /// The first position, and the pixel that it writes.
    pub position: usize,
    pub output: usize,
    pub len: usize,
    /// Pixels from one position to the next, in the input and the output.
    pub steps: [usize; 2],
    /// The number of each tap, in order, and the pixel that it reads at the first position.
    pub taps: &'a [[usize; 2]],
}

impl Axis {
    /// The taps of `position` that are inside the input.
    fn live_taps(&self, position: usize) -> Range<usize> {
        let (start, last, step) =
            (self.coordinate(position, 0), self.input as i64 - 1, self.tap_step);
        let (before, room) = if step > 0 { (-start, last - start) } else { (start - last, start) };
        let step = step.unsigned_abs();
        let within = |distance: i64| {
            let distance = distance.max(0) as u64;
            (if step == 1 { distance } else { distance.div_ceil(step) }).min(self.taps as u64)
                as usize
        };
        within(before)..within(room + 1).max(within(before))
    }
}

impl Sweep {
    /// [`Self::for_spans`] over all positions, in tasks of `per_task` that threads share.
    pub fn par_spans(
        &self,
        per_task: usize,
        work: usize,
        visit: &(dyn Fn(&Span) + Sync),
    ) -> Result<()> {
        let count = self.positions();
        let task_work = per_task.saturating_mul(work).saturating_mul(self.taps() + 1);
        parallel::for_each(count.div_ceil(per_task), task_work, |task| {
            let positions = task * per_task..count.min((task + 1) * per_task);
            self.for_spans(positions, work, &mut |span| visit(span))
        })
    }

    /// Calls `visit` for the spans that cover `positions`, in order. Each tap of each position
    /// costs `work`.
    pub fn for_spans(
        &self,
        positions: Range<usize>,
        work: usize,
        visit: &mut dyn FnMut(&Span),
    ) -> Result<()> {
        let axes = &self.axes[..];
        let (last, across) = (axes.len() - 1, &axes[axes.len() - 1]);
        let mut taps = Buffer::for_overwrite(
            axes.iter().map(|axis| axis.taps.min(axis.input).max(1)).product(),
        )?;
        // Between these, every tap along the last axis is inside.
        let ends = [0, across.taps.saturating_sub(1)].map(|tap| across.inside(tap));
        let interior = ends[0].start.max(ends[1].start)..ends[0].end.min(ends[1].end);
        let longest = (SPAN_WORK / work.max(1) / taps.len()).max(4);
        let mut place: SmallVec<[usize; 4]> = smallvec![0; axes.len()];
        let (mut position, mut image) = (positions.start, 0);
        while position < positions.end {
            if position == positions.start || place[last] == across.positions {
                image = digits(position, axes, |axis| axis.positions, &mut place);
            }
            let len = if interior.contains(&place[last]) { interior.end - place[last] } else { 1 };
            let len = len.min(positions.end - position).min(longest);
            let (mut count, mut output) = (1, image);
            taps[0] = [0, image];
            for (axis, &place) in axes.iter().zip(&place) {
                let live = axis.live_taps(place);
                // Each entry becomes one for each live tap, from the back so that none is lost.
                for entry in (0..count).rev() {
                    let [number, pixel] = taps[entry];
                    for (slot, tap) in taps[entry * live.len()..].iter_mut().zip(live.clone()) {
                        *slot = [
                            number * axis.taps + tap,
                            pixel * axis.input + axis.coordinate(place, tap) as usize,
                        ];
                    }
                }
                count *= live.len();
                output = output * axis.output + axis.first_output + place * axis.output_step;
            }
            let steps = [across.stride, across.output_step];
            visit(&Span { position, output, len, steps, taps: &taps[..count] });
            checkpoint((len * (count + 1)).saturating_mul(work))?;
            (position, place[last]) = (position + len, place[last] + len);
        }
        Ok(())
    }
}

impl Span<'_> {
    /// Calls `visit(position, tap, pixel)` for each tap of each position.
    #[inline(always)]
    pub fn for_taps(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for index in 0..self.len {
            for &[tap, pixel] in self.taps {
                visit(self.position + index, tap, pixel + index * self.steps[0]);
            }
        }
    }
}
