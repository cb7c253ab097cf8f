//! Matrix products, with NumPy's rules for vectors and batches.

mod batch;
mod complex;

use tenvoy_kernels::gemm::{Keeping, Packed};
use tenvoy_tensor::prelude::*;

use crate::epilogue::{
    Finish, keeping, kernel_dtype, match_number, packed_product_dtype, take_activation,
};

pub const OPS: &[Entry] = &[
    Entry::fresh("matmul", matmul_op)
        .dtype(DTypeRule::Promoted(Inputs::ALL))
        .rank(RankRule::Product)
        .in_half(),
    Entry::fresh("linear", linear).dtype(DTypeRule::Promoted(Inputs::ALL)).in_half(),
    Entry::sharing("pack_matmul", pack_op),
];

/// A constant right side, laid out for the kernels.
pub struct PackedMatrix {
    /// A [`Packed`] of the kernels' type for `dtype`.
    panels: Value,
    dtype: DType,
    shape: [usize; 2],
}

impl PackedMatrix {
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The kernels' form, if `T` is their type for it.
    pub fn panels<T: tenvoy_kernels::number::Number>(&self) -> Option<&Packed<T>> {
        self.panels.downcast()
    }

    fn unpacked(&self) -> Result<Tensor> {
        let computed = kernel_dtype(self.dtype);
        let plain = match_number!(computed, T => {
            let panels = self.panels.downcast::<Packed<T>>().expect("packed in this type");
            Tensor::from_buffer(computed, &self.shape, panels.unpacked()?)
        });
        plain?.cast(self.dtype)
    }
}

/// A value to pass as the right side: packed if `b` is a real matrix, else `b` itself.
pub fn pack(b: &Tensor) -> Result<Value> {
    pack_with(b, None)
}

/// Packs a model's constant weights. With `may_round`, their products may run in 16 bits.
fn pack_op(attrs: &mut Attrs) -> Result<Op> {
    let may_round = attrs.take_or("may_round", false)?;
    Op::new(move |args| {
        let b = args.tensor(0)?;
        pack_with(b, Some(keeping(b.dtype(), may_round)))
    })
}

/// `keeping` is for weights that will serve many calls.
fn pack_with(b: &Tensor, keeping: Option<Keeping>) -> Result<Value> {
    let shape = match b.dims() {
        Ok(shape) if shape[1] > 1 && b.dtype().kind() < DTypeKind::Complex => shape,
        _ => return Ok(b.clone().into()),
    };
    let computed = batch::operand(b, kernel_dtype(b.dtype()))?;
    let panels = match_number!(computed.dtype(), T => {
        let packed = Packed::<T>::new(batch::matrix(&computed, 0))?;
        Ok(Value::object(if let Some(keeping) = keeping { packed.kept(keeping)? } else { packed }))
    })?;
    Ok(Value::object(PackedMatrix { panels, dtype: b.dtype(), shape }))
}

/// `activation(alpha * a @ b + bias + residual)`; `b` may come from `pack_matmul`.
fn matmul_op(attrs: &mut Attrs) -> Result<Op> {
    let alpha = attrs.take_or("alpha", 1.0)?;
    let activation = take_activation(attrs)?;
    Op::new(move |args| {
        let finish = Finish::from_args(args, activation)?;
        matmul_fused(args.tensor(0)?, args.value(1)?, alpha, finish)
    })
}

/// `(x, weight, bias?)`: `x @ weight.T + bias`, which an eager tape then records as one step.
fn linear(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let weight = args.tensor(1)?;
        ensure!(weight.rank() == 2, Input, "the weight must be a matrix, not {:?}", weight.shape());
        let finish = Finish { bias: args.optional(2)?.cloned(), ..Finish::default() };
        matmul_fused(args.tensor(0)?, &weight.moved_axis(0, 1)?.into(), 1.0, finish)
    })
}

pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    matmul_fused(a, &b.clone().into(), 1.0, Finish::default())
}

/// `b` is a tensor, or what [`pack`] gave.
pub fn matmul_fused(a: &Tensor, b: &Value, alpha: f64, mut finish: Finish) -> Result<Tensor> {
    let packed = b.downcast::<PackedMatrix>();
    let (b_shape, b_dtype) = match packed {
        Some(packed) if packed_product_dtype(a.dtype(), packed.dtype)?.is_none() => {
            return matmul_fused(a, &packed.unpacked()?.into(), alpha, finish);
        }
        Some(packed) => (&packed.shape[..], packed.dtype),
        None => (b.as_tensor()?.shape(), b.as_tensor()?.dtype()),
    };
    let shape = product_shape(a.shape(), b_shape)?;
    let dtype = a.dtype().promoted(b_dtype)?;
    let is_whole = |alpha: f64| alpha.fract() == 0.0 && alpha.abs() <= i32::MAX.into();
    if dtype.kind() < DTypeKind::Float && !is_whole(alpha) {
        let scaled = matmul_fused(a, b, 1.0, Finish::default())?.cast(DType::F64)?;
        let scaled = crate::call("multiply", attrs! {}, &[&scaled, &Tensor::weak(alpha)?])?;
        return finish.apply(scaled.cast(dtype)?);
    }
    if dtype.kind() == DTypeKind::Complex {
        let product = complex::multiply(&a.cast(dtype)?, &b.as_tensor()?.cast(dtype)?, alpha)?;
        return finish.apply(product.reshaped(&shape)?);
    }
    // A vector on the right has no axis in the result for a bias to follow.
    let fused =
        if b_shape.len() == 1 { Finish::default() } else { finish.take_fusable(dtype, &shape) };
    let b = packed.map_or(b, |packed| &packed.panels);
    let product =
        match_number!(kernel_dtype(dtype), T => batch::multiply::<T>(a, b, &shape, alpha, fused))?;
    finish.apply(if product.dtype() == dtype { product } else { product.cast(dtype)? })
}

pub(crate) fn product_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let mismatch = || error!(Input, "cannot multiply {a:?} by {b:?}");
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (depth, rows) = a_matrix.split_last().ok_or_else(mismatch)?;
    let (_, columns) = b_matrix.split_first().filter(|b| b.0 == depth).ok_or_else(mismatch)?;
    let mut shape = match b_batch {
        [] => Shape::from_slice(a_batch),
        _ => shape::broadcast(a_batch, b_batch).map_err(|_| mismatch())?,
    };
    rows.iter().chain(columns).for_each(|&size| shape.push(size));
    Ok(shape)
}
