//! Softmax and the normalisations. Rows that are contiguous have kernels of their own; any other
//! case is made of reductions and an elementwise program.

mod softmax;
mod standardize;

use tenvoy_tensor::prelude::*;

pub use softmax::softmax;

pub const OPS: &[Entry] = &[
    Entry::fresh("softmax", |attrs| softmax::define(attrs, false))
        .dtype(DTypeRule::FloatLike(0))
        .rank(RankRule::First)
        .in_single(),
    Entry::fresh("log_softmax", |attrs| softmax::define(attrs, true))
        .dtype(DTypeRule::FloatLike(0))
        .rank(RankRule::First)
        .in_single(),
    Entry::fresh("layer_norm", |attrs| standardize::layer_norm(attrs, true))
        .dtype(DTypeRule::OrWider(0))
        .rank(RankRule::Broadcast)
        .in_single(),
    Entry::fresh("rms_norm", |attrs| standardize::layer_norm(attrs, false))
        .dtype(DTypeRule::OrWider(0))
        .rank(RankRule::Broadcast)
        .in_single(),
    Entry::fresh("group_norm", standardize::group_norm)
        .dtype(DTypeRule::OrWider(0))
        .rank(RankRule::First)
        .in_single(),
];

/// A longer row is left to the general path, which shares it among threads.
const MAX_ROW_LEN: usize = 1 << 17;

/// Rows to a task, which then stay in the first-level cache.
fn rows_per_task(len: usize) -> usize {
    (1usize << 12).div_ceil(len)
}

/// The dtype of the result for inputs of `dtype`.
fn float_result(dtype: DType) -> Result<DType> {
    ensure!(dtype.kind() <= DTypeKind::Float, Type, "{dtype} is not supported");
    Ok(if dtype.is_float() { dtype } else { DType::F64 })
}
