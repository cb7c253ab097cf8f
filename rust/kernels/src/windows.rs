//! The left side of a convolution as a product.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::gemm::{RowTable, Rows};
use crate::sweep::{Sweep, digits};

/// The windows of a sweep as rows of a matrix, with a segment for each tap.
pub struct Windows<'a, T> {
    sweep: &'a Sweep,
    input: &'a [T],
    /// Elements from one pixel to the next.
    input_step: usize,
    output_step: usize,
    depth: usize,
    /// Stands for a tap outside the input.
    padding: &'a [T],
}

impl<'a, T> Windows<'a, T> {
    /// `input` starts at the first channel to read; a segment is `depth` elements from there.
    pub fn new(
        sweep: &'a Sweep,
        input: &'a [T],
        [input_step, output_step]: [usize; 2],
        depth: usize,
        padding: &'a [T],
    ) -> Self {
        assert!(sweep.writes_inside() && padding.len() >= depth);
        Self { sweep, input, input_step, output_step, depth, padding }
    }
}

impl<T: Sync> Rows<T> for Windows<'_, T> {
    fn dims(&self) -> [usize; 3] {
        [self.sweep.positions(), self.sweep.taps(), self.depth]
    }

    fn locate(&self, rows: Range<usize>, taps: Range<usize>, table: &mut RowTable<T>) {
        let axes = &self.sweep.axes[..];
        let (last, outer) = (axes.len() - 1, &axes[..axes.len() - 1]);
        let across = &axes[last];
        let padding = self.padding.as_ptr();
        let mut tap_digits: SmallVec<[usize; 32]> = smallvec![0; taps.len() * axes.len()];
        let mut insides = SmallVec::<[Range<usize>; 16]>::new();
        for (tap, tap_digits) in taps.zip(tap_digits.chunks_mut(axes.len())) {
            digits(tap, axes, |axis| axis.taps, tap_digits);
            insides.push(across.inside(tap_digits[last]));
        }
        let mut position: SmallVec<[usize; 4]> = smallvec![0; axes.len()];
        let mut slot = 0;
        // A run of positions along the last axis at a time, whose addresses are evenly spaced.
        while slot < rows.len() {
            let image = digits(rows.start + slot, axes, |axis| axis.positions, &mut position);
            let (first, len) =
                (position[last], (across.positions - position[last]).min(rows.len() - slot));
            let output = axes.iter().zip(&position).fold(image, |pixel, (axis, position)| {
                pixel * axis.output + axis.first_output + position * axis.output_step
            });
            let output_step = across.output_step.wrapping_mul(self.output_step);
            table.set_outputs(slot..slot + len, output * self.output_step, output_step);
            for (segment, (tap, inside)) in tap_digits.chunks(axes.len()).zip(&insides).enumerate()
            {
                let line = outer.iter().zip(&position).zip(tap).try_fold(
                    image,
                    |line, ((axis, &position), &tap)| {
                        let coordinate = usize::try_from(axis.coordinate(position, tap)).ok()?;
                        (coordinate < axis.input).then(|| line * axis.input + coordinate)
                    },
                );
                let [start, end] =
                    [inside.start, inside.end].map(|edge| edge.clamp(first, first + len) - first);
                let Some(line) = line.filter(|_| start < end) else {
                    table.set_inputs(segment, slot..slot + len, padding, 0);
                    continue;
                };
                let pixel =
                    line * across.input + across.coordinate(first + start, tap[last]) as usize;
                let step = across.stride.wrapping_mul(self.input_step);
                let span = (end - start - 1) * step + self.depth;
                let address = self.input[pixel * self.input_step..][..span].as_ptr();
                table.set_inputs(segment, slot..slot + start, padding, 0);
                table.set_inputs(segment, slot + start..slot + end, address, step);
                table.set_inputs(segment, slot + end..slot + len, padding, 0);
            }
            slot += len;
        }
    }
}
