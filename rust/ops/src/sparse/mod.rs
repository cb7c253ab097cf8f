//! The sparse ops.
//!
//! A sparse tensor reaches them as `keys`, the ascending int64 row-major positions of its entries,
//! and `values`, a dense tensor with a row for each entry. Matrix ops take the object that
//! `sparse_compress` makes of the keys.

/// Evaluates the expression with `T` as the type that sparse kernels compute `dtype` in.
macro_rules! match_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        tenvoy_tensor::match_dtype!(
            @ [] [F32 f32, F64 f64, I32 i32, I64 i64,] $crate::sparse::computed_as($dtype), $T => $body
        )
    };
}

mod entries;
mod keys;
mod matrix;

use tenvoy_kernels::sparse::Entries;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("sparse_keys", keys::from_indices),
    Entry::fresh("sparse_remap", keys::remap),
    Entry::fresh("sparse_concat_keys", keys::concat),
    Entry::fresh("sparse_intersect", keys::intersect).shaped_by(0),
    Entry::fresh("sparse_join", keys::join).shaped_by(0),
    Entry::fresh("sparse_coalesce", entries::coalesce).shaped_by(0),
    Entry::fresh("sparse_add", entries::add).shaped_by(0),
    Entry::sharing("sparse_between", entries::between).shaped_by(0),
    Entry::fresh("sparse_slice", entries::slice).shaped_by(0),
    Entry::sharing("sparse_compress", matrix::compress),
    Entry::sharing("sparse_transpose", matrix::transpose),
    Entry::fresh("sparse_spread", matrix::spread),
    Entry::fresh("sparse_reduce", matrix::reduce),
    Entry::fresh("sparse_matmul", matrix::matmul),
    Entry::fresh("sparse_sampled_matmul", matrix::sampled_matmul),
    Entry::fresh("sparse_product", matrix::product).shaped_by(0),
];

/// Wrapping sums and products have the same low bits in any wider integer, signed or not.
fn computed_as(dtype: DType) -> DType {
    match dtype.kind() {
        DTypeKind::Bool | DTypeKind::Signed | DTypeKind::Unsigned if dtype.size() <= 4 => {
            DType::I32
        }
        DTypeKind::Unsigned => DType::I64,
        _ => dtype.computed_as(),
    }
}

/// A list of keys, few enough for 32-bit positions.
fn key_list(keys: &Tensor) -> Result<Tensor> {
    let [len] = keys.dims()?;
    ensure!(len <= i32::MAX as usize, MemoryLimit, "{len} entries are more than 2^31 - 1");
    keys.contiguous_as(DType::I64)
}

/// The number of values that each of `len` entries has.
fn block_len(values: &Tensor, len: usize) -> Result<usize> {
    let shape = values.shape();
    ensure!(shape.first() == Some(&len), Input, "{len} entries cannot have values of {shape:?}");
    Ok(shape[1..].iter().product())
}

/// Keys and values, the latter with the dtype and trailing shape of `like`.
fn outputs<T: bytemuck::Pod>(
    entries: Entries<T>,
    dtype: DType,
    like: &Tensor,
) -> Result<[Tensor; 2]> {
    let mut shape = Shape::from(like.shape());
    shape[0] = entries.keys.len();
    let values = Tensor::from_buffer(dtype, &shape, entries.values)?.cast(like.dtype())?;
    Ok([Tensor::from_buffer(DType::I64, &shape[..1], entries.keys)?, values])
}
