//! Ops that pick or write elements by index or by mask. A negative index counts from the end.

mod gather;
mod mask;
mod scatter;
mod selection;

pub use gather::{gathered, gathered_elements};
pub use mask::{compressed, flat_nonzero};
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("gather", gather::gather),
    ("gather_elements", gather::gather_elements),
    ("gather_nd", gather::gather_nd),
    ("scatter_elements", scatter::scatter_elements),
    ("scatter_nd", scatter::scatter_nd),
    ("index_add", scatter::index_add),
    ("nonzero", mask::nonzero),
    ("compress", mask::compress),
    ("masked", mask::masked),
    ("one_hot", mask::one_hot),
];

/// Integers of any dtype as int64, with any strides.
pub fn as_indices(indices: &Tensor) -> Result<Tensor> {
    let dtype = indices.dtype();
    ensure!(dtype.is_integer(), Type, "expected integers, got {dtype}");
    let wide = indices.cast(DType::I64)?;
    if dtype == DType::U64 {
        let wrapped = wide.contiguous()?.slice::<i64>().iter().copied().find(|&index| index < 0);
        ensure!(wrapped.is_none(), Index, "index {} is too large", wrapped.unwrap_or(0) as u64);
    }
    Ok(wide)
}
