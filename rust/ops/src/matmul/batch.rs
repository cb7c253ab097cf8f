//! Hands each matrix of a batch to the kernels.

use tenvoy_kernels::gemm::{Epilogue, Matrix, Packed, Right, gemm};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::walk;

use crate::epilogue::Finish;

/// `x` in that dtype, without the backward strides that kernels do not take.
pub fn operand(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let x = x.cast(dtype)?;
    if x.strides().iter().any(|&stride| stride < 0) { x.copied() } else { Ok(x) }
}

/// The last two axes of an [`operand`], from `offset` on.
pub fn matrix<T: Number>(x: &Tensor, offset: isize) -> Matrix<'_, T> {
    let axes = [x.rank() - 2, x.rank() - 1];
    let data = x.memory().get(x.offset() + offset as usize..).unwrap_or_default();
    Matrix::new(data, axes.map(|axis| x.shape()[axis]), axes.map(|axis| x.strides()[axis] as usize))
}

/// `b` is a tensor or a [`Packed`]; `shape` is the product's.
pub fn multiply<T: Number + Element>(
    a: &Tensor,
    b: &Value,
    shape: &[usize],
    alpha: f64,
    finish: Finish,
) -> Result<Tensor> {
    let alpha = <T as Number>::from_f64(alpha);
    let (converted, is_dense) = (&mut None, a.dtype() == T::DTYPE && a.is_contiguous());
    let a = if is_dense { a } else { converted.insert(operand(a, T::DTYPE)?) };
    let depth = a.shape()[a.rank() - 1];
    let all_rows = [a.shape()[..a.rank() - 1].iter().product(), depth];
    let against_one = |b: Right<T>, columns: usize, finish: Finish| {
        let reshaped = &mut None;
        let rows = match is_dense {
            true => Matrix::row_major(a.slice(), all_rows),
            false => matrix(reshaped.insert(a.reshaped(&all_rows)?), 0),
        };
        finish.run(shape, true, &|out, epilogue| {
            gemm(rows, b, out, columns, &Epilogue { alpha, ..*epilogue })
        })
    };
    if let Some(packed) = b.downcast::<Packed<T>>() {
        return against_one(Right::Packed(packed), packed.dims()[1], finish);
    }
    let b = operand(b.as_tensor()?, T::DTYPE)?;
    let b = if b.rank() == 1 { b.unsqueezed(1)? } else { b };
    let (b_batch, columns) = (&b.shape()[..b.rank() - 2], b.shape()[b.rank() - 1]);
    let plain_finish = finish.bias.is_none() && finish.residual.is_none();
    if a.rank() == 2 && b.rank() == 2 && columns == 1 && a.strides()[0] == 1 && plain_finish {
        // Read as a row times the transpose, a column-major matrix needs no copy.
        let (row, transpose) =
            (matrix::<T>(&b, 0).transposed(), Right::Plain(matrix(a, 0).transposed()));
        return finish.run(shape, true, &|out, epilogue| {
            gemm(row, transpose, out, 0, &Epilogue { alpha, ..*epilogue })
        });
    }
    if b_batch.iter().all(|&size| size == 1) {
        return against_one(Right::Plain(matrix(&b, 0)), columns, finish);
    }
    let a = if a.rank() == 1 { a.unsqueezed(0)? } else { a.clone() };
    let rows = a.shape()[a.rank() - 2];
    let batch = shape::broadcast(&a.shape()[..a.rank() - 2], b_batch)?;
    let a_strides = a.broadcast_strides(&[&batch[..], &[rows, depth]].concat())?;
    let b_strides = b.broadcast_strides(&[&batch[..], &[depth, columns]].concat())?;
    let axes = walk::merged(walk::axes(&batch, [&a_strides, &b_strides]));
    finish.run(shape, true, &|out, epilogue| {
        let size = rows * columns;
        let run = |start: usize, out: &mut [T]| {
            let offsets = walk::offsets(&axes, start / size);
            for (index, (out, [a_offset, b_offset])) in
                out.chunks_mut(size).zip(offsets).enumerate()
            {
                let residual = epilogue.residual.map(|residual| &residual[start + index * size..]);
                let (a, b) = (matrix(&a, a_offset), Right::Plain(matrix(&b, b_offset)));
                gemm(a, b, out, columns, &Epilogue { alpha, residual, ..*epilogue })?;
            }
            Ok(())
        };
        // With few matrices, the threads share each one instead.
        if out.len() / size < 2 * parallel::threads() {
            return run(0, out);
        }
        let per_task = ((1 << 16) / size.saturating_mul(depth + 1)).max(1);
        parallel::for_chunks(out, per_task * size, depth / 64 + 1, run)
    })
}
