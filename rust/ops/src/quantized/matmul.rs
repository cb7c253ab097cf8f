//! Matrix products of 8-bit integers, with NumPy's rules for vectors and batches.

use tenvoy_kernels::quantized::{self, Affine, Left, Output, Scaling, Weights};
use tenvoy_tensor::prelude::*;

use super::linear::affine;
use super::product::{self, Packed, Tail, check_bytes, input};
use crate::call;
use crate::epilogue::take_activation;
use crate::matmul::product_shape;

/// A value to pass as the right side: packed with its zero point if `b` is a matrix.
pub fn pack(b: &Tensor, zero: Option<&Tensor>) -> Result<Value> {
    let weights = product::pack(b, zero, 1, false)?;
    Ok(Value::object(Packed { weights, shape: b.shape().into() }))
}

/// See [`input`]. The left side's scale and zero point may differ by row, the right's by column.
pub fn integer_matmul(attrs: &mut Attrs) -> Result<Op> {
    let activation = take_activation(attrs)?;
    Op::new(move |args| {
        let mut tail = Tail::from_args(args, activation)?;
        let (a, a_zero) = (args.tensor(input::A)?, args.optional(input::A_ZERO)?);
        let right = Right { value: args.value(input::B)?, zero: args.optional(input::B_ZERO)? };
        check_bytes(a, a_zero)?;
        let by_row =
            |t: &Tensor| if t.rank() == 1 && t.len() > 1 { t.unsqueezed(1) } else { Ok(t.clone()) };
        tail.a_scale = tail.a_scale.as_ref().map(by_row).transpose()?;
        let (Some(zero), None) = (a_zero, affine(a.dtype(), None, a_zero)?) else {
            return right.multiply(a, a_zero, tail);
        };
        // Each row's zero point times the sums of the columns.
        let sums = right.multiply(a, None, Tail::default())?;
        let ones = Tensor::scalar(1u8)?.broadcast_to(&[1, a.shape()[a.rank() - 1]])?;
        let totals = right.multiply(&ones, None, Tail::default())?;
        let excess = call("multiply", attrs! {}, &[&by_row(zero)?.cast(DType::I32)?, &totals])?;
        tail.apply(call("subtract", attrs! {}, &[&sums, &excess.broadcast_to(sums.shape())?])?)
    })
}

struct Right<'a> {
    value: &'a Value,
    zero: Option<&'a Tensor>,
}

impl Right<'_> {
    fn multiply(&self, a: &Tensor, a_zero: Option<&Tensor>, tail: Tail) -> Result<Tensor> {
        let affine = affine(a.dtype(), None, a_zero)?.expect("bytes with one zero point");
        if let Some(Packed { weights, shape }) = self.value.downcast() {
            ensure!(shape.len() == 2, Type, "the weights were packed for a convolution");
            return tail.run(&product_shape(a.shape(), shape)?, &|output| {
                rows_times(a, affine, weights, output)
            });
        }
        let b = self.value.as_tensor()?;
        let shape = product_shape(a.shape(), b.shape())?;
        if b.rank() == 1 {
            let column = Right { value: &b.unsqueezed(1)?.into(), zero: self.zero };
            return tail.apply(column.multiply(a, a_zero, Tail::default())?.reshaped(&shape)?);
        }
        tail.run(&shape, &|output| {
            if b.rank() == 2 {
                return rows_times(a, affine, &product::pack(b, self.zero, 1, false)?, output);
            }
            self.batches(
                &if a.rank() == 1 { a.unsqueezed(0)? } else { a.clone() },
                affine,
                b,
                output,
            )
        })
    }

    fn batches(&self, a: &Tensor, affine: Affine, b: &Tensor, output: Output) -> Result<()> {
        let batch = shape::broadcast(&a.shape()[..a.rank() - 2], &b.shape()[..b.rank() - 2])?;
        let ([rows, depth], columns) =
            (*a.shape().last_chunk().expect("a matrix"), b.shape()[b.rank() - 1]);
        let member = |x: &Tensor, dims: [usize; 2], mut index: usize| {
            let mut x = x.broadcast_to(&[&batch[..], &dims].concat())?;
            for (axis, size) in batch.iter().enumerate().rev() {
                (x, index) = (x.selected(axis, index % size)?, index / size);
            }
            Ok(x)
        };
        let Output { data, offsets, scaling } = output;
        let bytes = data.len() / shape::count(&batch)?;
        parallel::for_chunks(data, bytes, 1 + depth / 256, |start, data| {
            let index = start / bytes;
            let zero = self.zero.map(|zero| member(zero, [1, columns], index)).transpose()?;
            let weights =
                product::pack(&member(b, [depth, columns], index)?, zero.as_ref(), 1, false)?;
            let scaling = scaling.map(|scaling| {
                let residual =
                    scaling.residual.map(|all| &all[index * rows * columns..][..rows * columns]);
                Scaling { residual, ..scaling }
            });
            rows_times(
                &member(a, [rows, depth], index)?,
                affine,
                &weights,
                Output { data, offsets, scaling },
            )
        })
    }
}

/// All the rows of `a` times one matrix.
fn rows_times(a: &Tensor, affine: Affine, weights: &Weights, output: Output) -> Result<()> {
    let a = a.contiguous()?;
    let (&depth, outer) = a.shape().split_last().expect("a product has no scalar");
    let grid = [[outer.iter().product(), depth]];
    quantized::multiply(
        &Left { data: a.slice(), affine, grid: &grid, taps: &[0], run: depth },
        weights,
        output,
    )
}
