//! Scaled dot-product attention, rotary embeddings and the caches of decoders.
//!
//! `heads` runs all attention. The plain op is here, `fused` has what the optimiser finds among
//! separate ops, and `cached` has a decoder's layer, whose keys and values are kept by `cache`.

pub mod cache;
pub mod cached;
mod fused;
mod heads;
mod rotary;

use heads::{Attention, ScoreStep};
use tenvoy_kernels::attention::Undefined;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("attention", attention)
        .dtype(DTypeRule::OrWider(0))
        .rank(RankRule::First)
        .in_half(),
    Entry::sharing("fused_attention", fused::define).dtype(DTypeRule::OrWider(2)),
    Entry::fresh("rotary", rotary::define).dtype(DTypeRule::OrWider(0)).rank(RankRule::First),
    Entry::sharing("cached_attention", cached::define)
        .dtype(DTypeRule::Like(0))
        .rank(RankRule::Fixed(4))
        .shaped_by(cached::input::LAST as u8),
    Entry::sharing("extend", cache::extend),
    Entry::view("last_row", last_row).rank(RankRule::First),
];

/// The last row of each matrix. A vector or a scalar, which would broadcast over rows, stays whole.
fn last_row(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| match (args.tensor(0)?, args.tensor(0)?.shape()) {
        (x, &[.., rows @ (2..), _]) => x.narrowed(x.rank() - 2, rows - 1, 1),
        (x, _) => Ok(x.clone()),
    })
}

/// `softmax(scale * q @ k.T + mask) @ v` on `[batch.., heads, length, size]`.
///
/// Keys and values may have fewer heads, each serving a run of query heads. A boolean mask keeps
/// where it is true. With `causal`, query `i` sees the keys up to `i + causal_offset`, which by
/// default lines up the last query and the last key. `softcap` bounds the scores before the mask.
/// A query that sees no key gets zeros.
fn attention(attrs: &mut Attrs) -> Result<Op> {
    let scale: Option<f64> = attrs.take("scale")?;
    let causal = attrs.take_or("causal", false)?;
    let causal_offset: Option<i64> = attrs.take("causal_offset")?;
    let softcap = attrs.take_or("softcap", 0.0)?;
    ensure!(causal || causal_offset.unwrap_or(0) == 0, Input, "causal_offset needs causal");
    Op::new(move |args| {
        let (q, k, v) = (args.tensor(0)?, args.tensor(1)?, args.tensor(2)?);
        let dtype = q.dtype().promoted(k.dtype())?.promoted(v.dtype())?;
        ensure!(dtype.is_float(), Type, "expected floats, got {dtype}");
        let mut steps = Vec::from_iter((softcap != 0.0).then_some(ScoreStep::Cap(softcap)));
        steps.extend(args.optional(3)?.cloned().map(|mask| match mask.dtype() {
            DType::Bool => ScoreStep::Replace(mask, false, f64::NEG_INFINITY),
            _ => ScoreStep::Add(mask),
        }));
        let mut attention = Attention::new([q, k, v], steps, true)?;
        let [queries, keys, depth, _] = attention.dims;
        attention.scale = scale.unwrap_or(1.0 / (depth.max(1) as f64).sqrt());
        attention.causal_offset =
            causal.then(|| causal_offset.unwrap_or(keys as i64 - queries as i64));
        attention.undefined = Undefined::ZeroIfMasked;
        attention.run(dtype.computed_as())?.cast(dtype)
    })
}
