//! A transposed convolution is a plain one for each remainder of the output coordinates by the
//! stride, over the taps that land there. No zeros are multiplied.

use tenvoy_kernels::sweep::{Axis, Sweep};
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use super::forward::Phase;
use crate::window::{Step, Window};

/// What the filters of one group in one phase take, beyond their elements.
const BYTES_PER_PART: usize = 2048;

/// The attributes that size the output.
pub struct Sizing {
    output_padding: Vec<i64>,
    output_shape: Option<Vec<usize>>,
}

/// Taps this far apart land on outputs with the same remainder.
fn tap_period(step: &Step) -> i64 {
    let (mut a, mut b) = (step.stride, step.dilation);
    while b != 0 {
        (a, b) = (b, a % b);
    }
    step.stride / a
}

fn first_taps(step: &Step) -> std::ops::Range<i64> {
    0..tap_period(step).min(step.taps)
}

fn taps_from(step: &Step, first: i64) -> usize {
    ((step.taps - first) as usize).div_ceil(tap_period(step) as usize)
}

/// `[groups, outputs / groups, channels / groups, taps..]` for each combination of first taps, in
/// row-major order, and then with no taps.
pub fn phase_weights(w: &Tensor, groups: usize, steps: &[Step]) -> Result<Vec<Tensor>> {
    let count =
        steps.iter().map(|step| first_taps(step).count()).fold(groups, usize::saturating_mul);
    drop(Reservation::new(count.saturating_mul(BYTES_PER_PART))?);
    let grouped = w
        .reshaped(&[&[groups, w.shape()[0] / groups], &w.shape()[1..]].concat())?
        .moved_axis(2, 1)?;
    let mut parts = vec![grouped.clone()];
    for (axis, step) in (3..).zip(steps) {
        let period = tap_period(step) as isize;
        let pick = |part: &Tensor, first: i64| {
            part.stepped(axis, first as usize, taps_from(step, first), period)
        };
        let picks = parts.iter().flat_map(|part| first_taps(step).map(move |first| (part, first)));
        parts = picks.map(|(part, first)| pick(part, first)).collect::<Result<_>>()?;
    }
    parts.push(grouped.narrowed(3, 0, 0)?);
    Ok(parts)
}

impl Sizing {
    pub fn take(attrs: &mut Attrs) -> Result<Self> {
        let output_padding: Vec<i64> = attrs.take_or("output_padding", vec![0])?;
        let fits = !output_padding.is_empty()
            && output_padding.iter().all(|pad| (0..1 << 30).contains(pad));
        ensure!(fits, Input, "output_padding {output_padding:?} is out of range");
        Ok(Self { output_padding, output_shape: attrs.take("output_shape")? })
    }

    /// The channels-last output shape, and each axis with its pads resolved.
    pub fn resolve(
        &self,
        window: &Window,
        input: &[usize],
        kernel: &[usize],
        outputs: usize,
    ) -> Result<(Shape, Vec<Step>)> {
        let (mut steps, rank) = (window.steps(kernel)?, kernel.len());
        let fits = [1, rank].contains(&self.output_padding.len())
            && self.output_shape.as_ref().is_none_or(|shape| shape.len() == rank);
        ensure!(fits, Input, "output_padding and output_shape must have {rank} numbers");
        let mut shape = Shape::from(&input[..1]);
        for (axis, step) in steps.iter_mut().enumerate() {
            let len = input[axis + 2] as i64;
            let extra = self.output_padding[axis % self.output_padding.len()];
            let full = (len - 1).saturating_mul(step.stride).saturating_add(step.extent() + extra);
            let wanted = self.output_shape.as_ref().map(|shape| shape[axis] as i64);
            let wanted =
                wanted.or(window.pads_to_same_size().then(|| len.saturating_mul(step.stride)));
            // A larger output grows at its end.
            if let Some(wanted) = wanted {
                step.pads = window.split_padding((full - wanted).max(0));
            }
            let size = wanted.unwrap_or(full.saturating_sub(step.pads[0] + step.pads[1]));
            ensure!(size >= 0, Input, "the pads leave no output for the input {input:?}");
            shape.push(shape::size(size)?);
        }
        shape.push(outputs);
        Ok((shape, steps))
    }
}

/// Phases that cover a channels-last output of `shape`.
pub fn phases(steps: &[Step], input: &[usize], shape: &[usize]) -> Result<Vec<Phase>> {
    // Phases are listed before the output is made, so refuse an output that cannot be.
    let count = shape::count(shape)?;
    drop(Buffer::<u32>::for_overwrite(count)?);
    let empty = steps.iter().map(|step| first_taps(step).count()).product();
    let mut phases = vec![(Sweep { batch: input[0], axes: Default::default() }, 0)];
    for (axis, step) in steps.iter().enumerate().filter(|_| count > 0) {
        let lines = lines(step, input[axis + 2], shape[axis + 1]);
        let extend = |(sweep, index): &Phase, (line, first): &(Axis, Option<i64>)| {
            let mut sweep = sweep.clone();
            sweep.axes.push(*line);
            (sweep, index * first_taps(step).count() + first.unwrap_or(0) as usize)
        };
        ensure!(
            phases.len().saturating_mul(lines.len()) <= MAX_PHASES,
            Unsupported,
            "strides multiply to more than {MAX_PHASES}"
        );
        phases = phases
            .iter()
            .flat_map(|phase| lines.iter().map(move |line| extend(phase, line)))
            .collect();
    }
    for (sweep, index) in &mut phases {
        if sweep.taps() == 0 {
            *index = empty;
        }
    }
    Ok(phases)
}

const MAX_PHASES: usize = 1 << 16;

/// For each remainder along one axis, its sweep and its first tap, if any lands there.
fn lines(step: &Step, input: usize, output: usize) -> Vec<(Axis, Option<i64>)> {
    let stride = step.stride as usize;
    let mut lines: Vec<_> = (0..stride.min(output).min(MAX_PHASES + 1))
        .map(|first_output| {
            let positions = (output - first_output).div_ceil(stride);
            let tap_step = -(tap_period(step) * step.dilation / step.stride);
            (
                Axis {
                    input,
                    output,
                    positions,
                    stride: 1,
                    taps: 0,
                    first_tap: 0,
                    tap_step,
                    first_output,
                    output_step: stride,
                },
                None,
            )
        })
        .collect();
    for first in first_taps(step) {
        // Input 0 with this tap lands here.
        let landing = first * step.dilation - step.pads[0];
        if let Some((axis, tap)) = lines.get_mut(landing.rem_euclid(step.stride) as usize) {
            (axis.taps, axis.first_tap) =
                (taps_from(step, first), -landing.div_euclid(step.stride));
            *tap = Some(first);
        }
    }
    lines
}
