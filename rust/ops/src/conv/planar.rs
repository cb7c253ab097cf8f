//! Convolution with a vector of positions at a time, for groups of few output channels.

use tenvoy_kernels::channelwise::Combine;
use tenvoy_kernels::planar::Planes;
use tenvoy_tensor::prelude::*;

use super::forward::Phase;
use super::weights::Weights;
use crate::epilogue::Finish;
use crate::window::{planar_shape, suits_planes};

pub fn suits(x: &Tensor, weights: &Weights, phases: &[Phase]) -> bool {
    let [depth, width] = weights.channels.map(|count| count / weights.groups);
    let fits = |(sweep, _): &Phase| suits_planes(x, sweep, [weights.groups, depth, width]);
    let heaviest = phases.iter().rev().max_by_key(|(sweep, _)| sweep.taps());
    !weights.plain.is_empty() && heaviest.is_some_and(fits)
}

/// `shape` is the output's with its channels last, but the result is row-major with them second.
pub fn run(
    x: &Tensor,
    weights: &Weights,
    shape: &[usize],
    phases: &[Phase],
    mut finish: Finish,
) -> Result<Tensor> {
    let (input, groups) = (x.contiguous_as(DType::F32)?, weights.groups);
    let [depth, width] = weights.channels.map(|count| count / groups);
    let bias = finish.bias.take().map(|bias| bias.contiguous_as(DType::F32)).transpose()?;
    let activation = if finish.residual.is_none() {
        std::mem::take(&mut finish.activation)
    } else {
        Default::default()
    };
    let part = |(sweep, index): &Phase| {
        let plain = weights.plain.get(*index).ok_or_else(super::forward::foreign_weights)?;
        let (how, bias) = (Combine::Weighted(plain.slice()), bias.as_ref().map(Tensor::slice));
        let planes = Planes { how, groups, depth, width, bias, activation };
        Tensor::build(&planar_shape(sweep, groups * width), |out| {
            planes.run(sweep, input.slice(), out)
        })
    };
    let sums = if let [only] = phases {
        part(only)?
    } else {
        let mut turned = Shape::from(shape);
        turned[1..].rotate_right(1);
        let mut whole = Tensor::for_overwrite(DType::F32, &turned)?;
        for phase in phases {
            let view = |whole: &Tensor| {
                (2..).zip(&phase.0.axes).try_fold(whole.clone(), |view, (index, axis)| {
                    view.stepped(
                        index,
                        axis.first_output,
                        axis.positions,
                        axis.output_step as isize,
                    )
                })
            };
            whole.fill_part(view, &part(phase)?)?;
        }
        whole
    };
    finish.apply(sums.cast(x.dtype())?)
}
