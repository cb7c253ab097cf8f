//! Reductions that are made of folds and elementwise steps. The axes stay, with size 1, and a
//! result may be of a wider dtype than the one asked for.

use tenvoy_tensor::prelude::*;

use super::along::complex_product;
use super::{Fold, fold, fold_mapped};
use crate::elementwise::{Program, apply};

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
            let sums = fold(how, &parts(&x.cast(dtype)?)?, axes, dtype.real())?;
            apply("complex", &[&sums.selected(x.rank(), 0)?, &sums.selected(x.rank(), 1)?])
        }
        Fold::Product if is_complex(dtype) => complex_product(x, axes),
        _ => fold(how, x, axes, dtype),
    }
}

/// A complex tensor as a real one, with a last axis for the two parts.
fn parts(z: &Tensor) -> Result<Tensor> {
    let shape = z.shape().iter().copied().chain([2]).collect();
    let strides = z.strides().iter().map(|step| step.wrapping_mul(2)).chain([1]).collect();
    Tensor::new(z.storage().clone(), z.dtype().real(), shape, strides, 2 * z.offset())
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
    let square = Program::new(&[("square", &[0])])?;
    fold_mapped(x, None, axes, wide, &|x, _| square.run(&[&x.cast(wide)?]))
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
    let steps: &[(&str, &[usize])] = match is_complex(mean.dtype()) {
        true => &[("subtract", &[0, 1]), ("abs", &[2]), ("square", &[3])],
        false => &[("subtract", &[0, 1]), ("square", &[2])],
    };
    let freedom = (count(x, axes) as f64 - correction).max(0.0);
    apply("divide", &[&sum_of(steps, x, mean, axes)?, &Tensor::weak(freedom)?])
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
