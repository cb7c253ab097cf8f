//! Ops that pick or write elements by index or by mask. A negative index counts from the end.

mod gather;
mod mask;
mod scatter;
mod selection;

pub use gather::{gathered, gathered_elements};
pub use mask::{compressed, flat_nonzero};
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("gather", gather::gather).dtype(DTypeRule::Like(0)),
    Entry::fresh("gather_elements", gather::gather_elements).like_first(),
    Entry::fresh("gather_nd", gather::gather_nd).dtype(DTypeRule::Like(0)),
    Entry::fresh("scatter_elements", scatter::scatter_elements)
        .like_first()
        .writing(Writes::IntoFirst),
    Entry::fresh("scatter_nd", scatter::scatter_nd).like_first().writing(Writes::IntoFirst),
    Entry::fresh("index_add", scatter::index_add).like_first().writing(Writes::IntoFirst),
    Entry::fresh("nonzero", mask::nonzero).stepwise().shaped_by(0),
    Entry::fresh("compress", mask::compress).shaped_by(1),
    Entry::fresh("masked", mask::masked).shaped_by(1),
    Entry::fresh("one_hot", mask::one_hot).dtype(DTypeRule::Asked(&DTypeRule::Unknown)).stepwise(),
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
