//! Where a sliding window reads and writes in channels-last arrays of any rank.

use std::ops::Range;

use smallvec::SmallVec;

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
    /// An axis that changes nothing: it has one pixel, which one tap reads.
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
    /// The spatial axes, outermost first. There is always at least one.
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
