//! Where a sliding window reads and writes in channels-last arrays of any rank.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::gemm::{RowTable, Rows};

/// One spatial axis. Position `p` reads `p * stride + first_tap + tap * tap_step` for each tap,
/// and writes `first_output + p * output_step`.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub positions: usize,
    pub stride: usize,
    pub taps: usize,
    pub first_tap: i64,
    pub tap_step: i64,
    pub first_output: usize,
    pub output_step: usize,
}

impl Axis {
    /// One pixel, read by one tap.
    pub const SINGLE: Self = Self {
        input: 1,
        output: 1,
        positions: 1,
        stride: 1,
        taps: 1,
        first_tap: 0,
        tap_step: 1,
        first_output: 0,
        output_step: 1,
    };

    #[inline(always)]
    pub fn coordinate(&self, position: usize, tap: usize) -> i64 {
        position as i64 * self.stride as i64 + self.first_tap + tap as i64 * self.tap_step
    }

    /// The positions at which `tap` is inside the input.
    pub(crate) fn inside(&self, tap: usize) -> Range<usize> {
        let start = self.coordinate(0, tap);
        let reaching = |edge: i64| {
            let steps = ((edge - start).max(0) as u64).div_ceil(self.stride as u64);
            steps.min(self.positions as u64) as usize
        };
        reaching(0)..reaching(self.input as i64)
    }
}

#[derive(Clone, Debug)]
pub struct Sweep {
    pub batch: usize,
    /// At least one.
    pub axes: SmallVec<[Axis; 2]>,
}

impl Sweep {
    fn product(&self, size: fn(&Axis) -> usize) -> usize {
        self.axes.iter().map(size).product()
    }

    pub fn taps(&self) -> usize {
        self.product(|axis| axis.taps)
    }

    pub fn positions(&self) -> usize {
        self.batch * self.product(|axis| axis.positions)
    }

    pub fn input_pixels(&self) -> usize {
        self.batch * self.product(|axis| axis.input)
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.product(|axis| axis.output)
    }

    /// The last axis, and the sweep of the others with a whole line as each pixel.
    pub fn by_lines(&self) -> (Self, Axis) {
        let mut lines = self.clone();
        let across = lines.axes.pop().expect("a sweep has an axis");
        if lines.axes.is_empty() {
            lines.axes.push(Axis::SINGLE);
        }
        (lines, across)
    }

    pub fn writes_inside(&self) -> bool {
        self.axes.iter().all(|axis| {
            axis.positions == 0
                || axis.first_output + (axis.positions - 1) * axis.output_step < axis.output
        })
    }

    /// Whether each position reads just the pixel that it writes.
    pub fn is_pointwise(&self) -> bool {
        self.axes.iter().all(|axis| {
            let whole = axis.input == axis.positions && axis.output == axis.positions;
            whole && axis.taps == 1 && axis.first_tap == 0 && axis.stride == 1
        })
    }
}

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

/// Writes the digits of `number` in the axes' sizes, and gives what is left over.
#[inline(always)]
pub(crate) fn digits(
    mut number: usize,
    axes: &[Axis],
    size: impl Fn(&Axis) -> usize,
    digits: &mut [usize],
) -> usize {
    for (digit, axis) in digits.iter_mut().zip(axes).rev() {
        (*digit, number) = (number % size(axis), number / size(axis));
    }
    number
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
