//! Runs the sweeps of a convolution, with its bias, residual and activation.

use tenvoy_kernels::conv::Filters;
use tenvoy_kernels::sweep::Sweep;
use tenvoy_tensor::prelude::*;

use super::weights::Weights;
use crate::epilogue::{Finish, kernel_dtype, match_number};
use crate::window::{Window, channels_first, channels_last, output_shape};

/// Some of the output's pixels, and the index in [`Weights::phases`] of the filters for them.
pub type Phase = (Sweep, usize);

/// The channels-last output shape and the one phase of a plain convolution.
pub fn single_phase(
    window: &Window,
    input: &[usize],
    kernel: &[usize],
    outputs: usize,
) -> Result<(Shape, Vec<Phase>)> {
    let (sweep, _) = window.sweep(input, kernel)?;
    Ok((output_shape(&sweep, outputs), vec![(sweep, 0)]))
}

pub fn run(
    x: &Tensor,
    weights: &Weights,
    shape: &[usize],
    phases: &[Phase],
    mut finish: Finish,
) -> Result<Tensor> {
    let (dtype, rank) = (x.dtype(), shape.len());
    let mut input = channels_last(x, kernel_dtype(dtype))?;
    if weights.repeats > 1 {
        input = input
            .unsqueezed(rank)?
            .broadcast_to(&[input.shape(), &[weights.repeats]].concat())?
            .copied()?;
    }
    // Turn the residual like the output. One of higher rank changes the axes, so it waits.
    let late = finish.residual.take_if(|residual| residual.rank() > rank);
    let late = late.map(|residual| Finish {
        bias: None,
        residual: Some(residual),
        activation: std::mem::take(&mut finish.activation),
    });
    if let Some(mut residual) = finish.residual.take() {
        while residual.rank() < rank {
            residual = residual.unsqueezed(0)?;
        }
        finish.residual = Some(residual.moved_axis(1, rank - 1)?);
    }
    let fused = finish.take_fusable(dtype, shape);
    let sums = match_number!(input.dtype(), T => {
        let filters = |index: usize| {
            let filters = weights.phases.get(index).and_then(Value::downcast::<Filters<T>>);
            filters.ok_or_else(foreign_weights)
        };
        fused.run::<T>(shape, filters(0)?.can_accumulate(), &|out, epilogue| {
            phases.iter().try_for_each(|(sweep, index)| filters(*index)?.convolve(sweep, input.slice(), out, epilogue))
        })
    })?;
    let result = channels_first(&finish.apply(sums.cast(dtype)?)?)?;
    late.unwrap_or_default().apply(result)
}

pub fn foreign_weights() -> Error {
    error!(Input, "the weights were packed for another convolution")
}
