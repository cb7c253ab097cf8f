//! A complex product is one real product of twice the depth and width.

use tenvoy_tensor::prelude::*;

use super::matmul_fused;
use crate::epilogue::Finish;

/// The elements of the product, which the caller shapes.
pub fn multiply(a: &Tensor, b: &Tensor, alpha: f64) -> Result<Tensor> {
    let b = if b.rank() == 1 { b.unsqueezed(1)? } else { b.clone() };
    // Each row of `b` is followed by `i` times it, to meet the imaginary parts of `a`.
    let turned = crate::call("multiply", attrs! {}, &[&b, &Tensor::weak(c128::I)?])?;
    let mut doubled = Shape::from(b.shape());
    doubled[b.rank() - 2] *= 2;
    let b = crate::call("stack", attrs! { axis: -2 }, &[&b, &turned])?.reshaped(&doubled)?;
    let product = matmul_fused(&parts(a)?, &parts(&b)?.into(), alpha, Finish::default())?;
    let count = product.len() / 2;
    Tensor::new(product.storage().clone(), a.dtype(), [count][..].into(), [1][..].into(), 0)
}

/// Real and imaginary parts in turn along the last axis.
fn parts(x: &Tensor) -> Result<Tensor> {
    let x = x.contiguous()?;
    let dtype = if x.dtype() == DType::C64 { DType::F32 } else { DType::F64 };
    let mut shape = Shape::from(x.shape());
    shape[x.rank() - 1] *= 2;
    shape::count(&shape)?;
    let strides = shape::row_major(&shape);
    Tensor::new(x.storage().clone(), dtype, shape, strides, 2 * x.offset())
}
