//! What ONNX's ops need beyond the other families, mostly composed of them at run time.

mod decoding;
mod wide;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tenvoy_tensor::prelude::*;

use crate::indexing::{as_indices, flat_nonzero, gathered};
use crate::{bind, call, find};

pub const OPS: &[Entry] = &[
    Entry::fresh("quotient", quotient)
        .dtype(DTypeRule::Promoted(Inputs::ALL))
        .rank(RankRule::Broadcast),
    Entry::fresh("grouped_matmul", grouped_matmul),
    Entry::view("split_channels", split_channels).rank(RankRule::AtLeast(3)),
    Entry::fresh("next_seed", next_seed).random(),
    Entry::sharing("attention_mask", decoding::attention_mask).shaped_by(3),
    Entry::sharing("add_mask", decoding::add_mask),
    Entry::fresh("padding_bias", decoding::padding_bias).stepwise(),
    Entry::sharing("append_cache", decoding::append_cache),
    Entry::fresh("determinant", wide::determinant),
    Entry::fresh("log_cumsum_exp", wide::log_cumsum_exp),
];

/// Another seed on each run, in a series that follows from `seed`.
fn next_seed(attrs: &mut Attrs) -> Result<Op> {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let state = AtomicU64::new(attrs.take::<f64>("seed")?.to_bits());
    Op::new(move |_| Tensor::scalar(state.fetch_add(ODD, Relaxed) as i64))
}

/// `divide`, except that integers give a truncated integer.
fn quotient(_: &mut Attrs) -> Result<Op> {
    let (exact, whole) =
        (bind(find("divide")?, attrs! {})?, bind(find("trunc_divide")?, attrs! {})?);
    Op::new(move |args| {
        if args.tensor(0)?.dtype().is_integer() { &whole } else { &exact }.run(args)
    })
}

/// `[batch, channels, rest..]` as the view `[batch, groups, channels / groups, rest..]`. A tensor
/// that is empty or does not split so becomes `[batch, groups, -1]`.
fn split_channels(attrs: &mut Attrs) -> Result<Op> {
    let groups: usize = attrs.take("groups")?;
    Op::new(move |args| match (args.tensor(0)?, args.tensor(0)?.shape()) {
        (x, &[batch, channels, ref rest @ ..])
            if !x.is_empty() && channels.is_multiple_of(groups) =>
        {
            x.reshaped(&[&[batch, groups, channels / groups], rest].concat())
        }
        (x, _) => call("reshape", attrs! { shape: [0, groups as i64, -1], zero_keeps: true }, &[x]),
    })
}

/// Takes rows `[m, k]`, weights `[groups, k, n]`, each row's groups `[m, s]` and an optional bias
/// `[groups, n]`. Gives `[m, s, n]`, by one product for each group.
fn grouped_matmul(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (x, weights, choices) =
            (args.tensor(0)?, args.tensor(1)?, as_indices(args.tensor(2)?)?);
        let ([rows, _], [groups, _, width], [chosen_for, picks]) =
            (x.dims()?, weights.dims()?, choices.dims()?);
        ensure!(rows == chosen_for, Input, "{rows} rows have groups for {chosen_for}");
        let out = Tensor::for_overwrite(x.dtype(), &[rows, picks, width])?;
        let (flat, choices) =
            (out.reshaped(&[rows * picks, width])?, choices.reshaped(&[rows * picks])?);
        let mut done = 0;
        for group in 0..groups {
            let places = flat_nonzero(&call(
                "equal",
                attrs! {},
                &[&choices, &Tensor::weak(group as i64)?],
            )?)?;
            checkpoint(1024)?;
            if places.is_empty() {
                continue;
            }
            let sources =
                call("floor_divide", attrs! {}, &[&places, &Tensor::weak(picks as i64)?])?;
            let mut factors = vec![gathered(x, &sources, 0, 0)?, weights.selected(0, group)?];
            if let Some(bias) = args.optional(3)? {
                bias.dims::<2>()?;
                factors.push(bias.selected(0, group)?);
            }
            let product = call("matmul", attrs! {}, &factors.iter().collect::<Vec<_>>())?;
            call("scatter_nd", attrs! { into: true }, &[&flat, &places.unsqueezed(1)?, &product])?;
            done += places.len();
        }
        ensure!(done == choices.len(), Index, "a group is not in the range from 0 to {groups}");
        Ok(out)
    })
}
