//! The geometry that convolution and pooling share.

use tenvoy_kernels::planar;
use tenvoy_kernels::sweep::{Axis, Sweep};
use tenvoy_tensor::prelude::*;

use crate::choices::choices;

/// Strides, dilations, kernel sizes and pads stay below this, so that their products fit an `i64`.
const MAX_EXTENT: i64 = 1 << 30;

choices! {
    pub enum AutoPad {
        Explicit = "explicit",
        SameUpper = "same_upper",
        SameLower = "same_lower",
        Valid = "valid",
    }
}

/// The attributes `strides`, `dilations`, `pads` (all beginnings, then all ends) and `auto_pad`.
/// A single number serves every axis.
#[derive(Clone)]
pub struct Window {
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<i64>,
    pub auto_pad: AutoPad,
    /// Keeps a last window that overhangs the padding.
    pub ceil_mode: bool,
}

/// One axis of a [`Window`].
#[derive(Clone, Copy)]
pub struct Step {
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pads: [i64; 2],
}

impl Step {
    /// The size of the dilated kernel.
    pub fn extent(&self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }
}

impl Window {
    pub fn take(attrs: &mut Attrs) -> Result<Self> {
        let auto_pad = attrs.choice("auto_pad", AutoPad::NAMES)?;
        let mut list = |name: &str, default: i64, least: i64| {
            let values: Vec<i64> = attrs.take_or(name, Vec::new())?;
            let fits = values.iter().all(|value| (least..MAX_EXTENT).contains(value));
            ensure!(fits, Input, "{name} must be from {least} to {MAX_EXTENT}, not {values:?}");
            Ok(if values.is_empty() { vec![default] } else { values })
        };
        let (strides, dilations) = (list("strides", 1, 1)?, list("dilations", 1, 1)?);
        Ok(Self {
            strides,
            dilations,
            pads: list("pads", 0, -MAX_EXTENT)?,
            auto_pad,
            ceil_mode: false,
        })
    }

    pub fn has_unit_strides(&self) -> bool {
        self.strides.iter().all(|&stride| stride == 1)
    }

    /// Each axis of a kernel, with its explicit pads.
    pub fn steps(&self, kernel: &[usize]) -> Result<Vec<Step>> {
        let rank = kernel.len();
        let fits = rank > 0 && kernel.iter().all(|&taps| (1..MAX_EXTENT as usize).contains(&taps));
        ensure!(fits, Input, "{kernel:?} is not the shape of a kernel");
        shape::count(kernel)?;
        let lists = [
            ("strides", &self.strides, rank),
            ("dilations", &self.dilations, rank),
            ("pads", &self.pads, 2 * rank),
        ];
        for (name, values, wanted) in lists {
            ensure!(
                values.len() == 1 || values.len() == wanted,
                Input,
                "{name} {values:?} must be {wanted} numbers for a {rank}-D kernel"
            );
        }
        let at = |values: &[i64], index: usize| values[index % values.len()];
        let explicit = i64::from(self.auto_pad == AutoPad::Explicit);
        let step = |axis: usize| Step {
            taps: kernel[axis] as i64,
            stride: at(&self.strides, axis),
            dilation: at(&self.dilations, axis),
            pads: [axis, rank + axis].map(|index| explicit * at(&self.pads, index)),
        };
        Ok((0..rank).map(step).collect())
    }

    /// `total` padding split between the two ends.
    pub fn split_padding(&self, total: i64) -> [i64; 2] {
        let less = total.div_euclid(2);
        if self.auto_pad == AutoPad::SameUpper {
            [less, total - less]
        } else {
            [total - less, less]
        }
    }

    pub fn pads_to_same_size(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    /// The sweep over an input of shape `[batch, channels, spatial..]`, and its steps with the
    /// pads resolved.
    pub fn sweep(&self, input: &[usize], kernel: &[usize]) -> Result<(Sweep, Vec<Step>)> {
        let mut steps = self.steps(kernel)?;
        check_rank(input, kernel)?;
        let mut sweep = Sweep { batch: input[0], axes: Default::default() };
        for (step, &size) in steps.iter_mut().zip(&input[2..]) {
            let (len, stride) = (size as i64, step.stride);
            if self.pads_to_same_size() {
                let last = (len + stride - 1) / stride - 1;
                step.pads = self.split_padding((last * stride + step.extent() - len).max(0));
            }
            let room = len + step.pads[0] + step.pads[1] - step.extent();
            let mut positions = room.div_euclid(stride) + 1;
            // The extra window must start within the input or the padding before it.
            if self.ceil_mode && room.rem_euclid(stride) != 0 {
                positions += 1;
            }
            if self.ceil_mode && positions > 1 && (positions - 1) * stride >= len + step.pads[0] {
                positions -= 1;
            }
            ensure!(
                positions > 0 || size == 0,
                Input,
                "a kernel of {kernel:?} does not fit the padded input {input:?}"
            );
            let positions = shape::size(positions.max(0))?;
            sweep.axes.push(Axis {
                input: size,
                output: positions,
                positions,
                stride: stride as usize,
                taps: step.taps as usize,
                first_tap: -step.pads[0],
                tap_step: step.dilation,
                first_output: 0,
                output_step: 1,
            });
        }
        shape::count(&output_shape(&sweep, input[1]))?;
        Ok((sweep, steps))
    }
}

pub fn check_rank(input: &[usize], kernel: &[usize]) -> Result<()> {
    let rank = kernel.len() + 2;
    ensure!(
        input.len() == rank,
        Input,
        "a kernel of {kernel:?} needs an input of {rank} dimensions, not {input:?}"
    );
    Ok(())
}

/// The output's shape with its channels last: `[batch, spatial.., channels]`.
pub fn output_shape(sweep: &Sweep, channels: usize) -> Shape {
    [sweep.batch]
        .into_iter()
        .chain(sweep.axes.iter().map(|axis| axis.output))
        .chain([channels])
        .collect()
}

/// `[batch, channels, spatial..]` as row-major `[batch, spatial.., channels]` of that dtype.
pub fn channels_last(x: &Tensor, dtype: DType) -> Result<Tensor> {
    x.moved_axis(1, x.rank() - 1)?.contiguous_as(dtype)
}

/// The inverse of [`channels_last`], as a view: the next convolution finds it ready.
pub fn channels_first(x: &Tensor) -> Result<Tensor> {
    x.moved_axis(x.rank() - 1, 1)
}

/// The output's shape with its channels first: `[batch, channels, positions..]`.
pub fn planar_shape(sweep: &Sweep, channels: usize) -> Shape {
    [sweep.batch, channels]
        .into_iter()
        .chain(sweep.axes.iter().map(|axis| axis.positions))
        .collect()
}

/// Whether [`planar`] is the quicker way for `[groups, depth, width]` channels.
pub fn suits_planes(x: &Tensor, sweep: &Sweep, channels: [usize; 3]) -> bool {
    let is_float = x.dtype().computed_as() == DType::F32;
    is_float && !x.is_empty() && planar::is_quicker(sweep, channels, x.is_contiguous())
}
