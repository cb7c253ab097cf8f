//! Reductions that are made of folds and elementwise steps. The axes stay, with size 1, and a
//! result may be of a wider dtype than the one asked for.

use tenvoy_kernels::reduce::{self as kernels, Extents};
use tenvoy_tensor::prelude::*;

use super::along::complex_product;
use super::folding::{folded_shape, longest_run};
use super::{Fold, fold, fold_mapped};
use crate::elementwise::{Program, apply};

/// The fewest columns that are worth a loop along each row.
const WIDE_ROW: usize = 16;

fn is_complex(dtype: DType) -> bool {
    dtype.kind() == DTypeKind::Complex
}

fn count(x: &Tensor, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| x.shape()[axis]).product()
}

/// The sum or the product.
pub fn total(how: Fold, x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    match how {
        Fold::Sum if dtype == DType::Bool => fold(Fold::Max, x, axes, dtype),
        Fold::Product if dtype == DType::Bool => fold(Fold::Min, x, axes, dtype),
        Fold::Sum if is_complex(dtype) => {
            let sums = fold(how, &x.cast(dtype)?.complex_parts()?, axes, dtype.real())?;
            apply("complex", &[&sums.selected(x.rank(), 0)?, &sums.selected(x.rank(), 1)?])
        }
        Fold::Product if is_complex(dtype) => complex_product(x, axes),
        _ => fold(how, x, axes, dtype),
    }
}

/// Integers add up in 64 bits and half-precision floats in 32, so that a mean does not overflow.
fn widened(dtype: DType) -> DType {
    match dtype.kind() {
        DTypeKind::Bool | DTypeKind::Signed => DType::I64,
        DTypeKind::Unsigned => DType::U64,
        _ => dtype.computed_as(),
    }
}

/// An integer mean is truncated.
fn divided(sum: Tensor, count: usize, dtype: DType) -> Result<Tensor> {
    let op = if widened(dtype).is_integer() { "trunc_divide" } else { "divide" };
    apply(op, &[&sum.cast(widened(dtype))?, &Tensor::weak(count as i64)?])
}

pub fn mean(x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    divided(total(Fold::Sum, x, axes, widened(dtype))?, count(x, axes), dtype)
}

pub fn sum_square(x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    let wide = widened(dtype);
    if is_complex(wide) {
        return total(Fold::Sum, &apply("square", &[&x.cast(wide)?])?, axes, wide);
    }
    if wide.is_float() {
        let origin = Tensor::zeros(wide, &[])?.broadcast_to(&folded_shape(x.shape(), axes))?;
        return squared_distances(x, &origin, axes);
    }
    fold_mapped(x, None, axes, wide, &|x, _| apply("square", &[&x.cast(wide)?]))
}

pub fn mean_square(x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    divided(sum_square(x, axes, dtype)?, count(x, axes), dtype)
}

fn float_for(dtype: DType) -> DType {
    if dtype.kind() < DTypeKind::Float { DType::F64 } else { dtype.computed_as() }
}

pub fn log_sum(x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    apply("log", &[&total(Fold::Sum, x, axes, float_for(dtype))?])
}

/// The sum of exp(x − `shift`), in the dtype of `shift`.
pub fn shifted_exp_sum(x: &Tensor, shift: &Tensor, axes: &[usize]) -> Result<Tensor> {
    sum_of(&[("subtract", &[0, 1]), ("exp", &[2])], x, shift, axes)
}

pub fn logsumexp(x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    let peak = fold(Fold::Max, x, axes, float_for(dtype))?;
    let finite = Program::new(&[("isfinite", &[0]), ("where", &[2, 0, 1])])?;
    let shift = finite.run(&[&peak, &Tensor::weak(0.0)?])?;
    let sum = shifted_exp_sum(x, &shift, axes)?;
    Program::new(&[("log", &[0]), ("add", &[2, 1])])?.run(&[&sum, &shift])
}

/// From the squares of the distances to the mean, so that nothing cancels.
pub fn variance(x: &Tensor, mean: &Tensor, axes: &[usize], correction: f64) -> Result<Tensor> {
    let sum = match is_complex(mean.dtype()) {
        true => sum_of(&[("subtract", &[0, 1]), ("abs", &[2]), ("square", &[3])], x, mean, axes),
        false => squared_distances(x, mean, axes),
    };
    let freedom = (count(x, axes) as f64 - correction).max(0.0);
    apply("divide", &[&sum?, &Tensor::weak(freedom)?])
}

/// The sum of (x − `center`)², in the float dtype of `center`, which has the result's shape.
fn squared_distances(x: &Tensor, center: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let dtype = center.dtype();
    // Each block comes back summed along its longest run of axes, or else only squared.
    fold_mapped(x, Some(center), axes, dtype, &|block, center| {
        let center = center.expect("it was passed");
        let summed = |axis: usize| center.shape()[axis] == 1;
        let Some((run, extents)) = longest_run(block.shape(), &summed)
            .filter(|(_, Extents { inner, .. })| *inner == 1 || *inner >= WIDE_ROW)
        else {
            return Program::new(&[("subtract", &[0, 1]), ("square", &[2])])?.run(&[block, center]);
        };
        let mut shape = Shape::from_slice(block.shape());
        shape[run].fill(1);
        let (block, centers) =
            (block.contiguous_as(dtype)?, center.broadcast_to(&shape)?.contiguous()?);
        match_dtype!(dtype, [floats], T => Tensor::build::<T>(&shape, |out| {
            kernels::squared_distances(block.slice(), extents, centers.slice(), out);
            Ok(())
        }))
    })
}

/// The sum of a program of `x` and `other`, which has the result's shape.
pub fn sum_of(
    steps: &[(&str, &[usize])],
    x: &Tensor,
    other: &Tensor,
    axes: &[usize],
) -> Result<Tensor> {
    let program = Program::new(steps)?;
    let map = |x: &Tensor, other: Option<&Tensor>| program.run(&[x, other.unwrap_or(x)]);
    fold_mapped(x, Some(other), axes, other.dtype().real(), &map)
}
