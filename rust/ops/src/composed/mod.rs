//! What ONNX's ops need beyond the other families, mostly composed of them at run time.

mod decoding;
mod wide;

use tenvoy_kernels::quantized::nibbles::Nibbles;
use tenvoy_runtime::series;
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
    Entry::fresh("log_cumsum_exp", wide::log_cumsum_exp),
];

/// Another seed on each run, in a series that follows from `seed`.
fn next_seed(attrs: &mut Attrs) -> Result<Op> {
    // The box gives each op an address, which tells it from others that have the same seed.
    let first = Box::new(attrs.take::<f64>("seed")?.to_bits());
    Op::new(move |_| Tensor::scalar(series::next_seed(*first, &raw const *first as usize) as i64))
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

/// Takes rows `[m, k]`, weights `[groups, k, n]` or from `pack_nbits_groups`, each row's groups
/// `[m, s]` and an optional bias `[groups, n]`. Gives `[m, s, n]`, by one product for each group.
/// `coarse` is as for `nbits_matmul`.
fn grouped_matmul(attrs: &mut Attrs) -> Result<Op> {
    let blocked = bind(find("nbits_matmul")?, attrs! { coarse: attrs.take_or("coarse", false)? })?;
    let plain = bind(find("matmul")?, attrs! {})?;
    Op::new(move |args| {
        let (x, weights, choices) = (args.tensor(0)?, args.value(1)?, as_indices(args.tensor(2)?)?);
        let ([rows, _], [chosen_for, picks]) = (x.dims()?, choices.dims()?);
        let [groups, _, width] = match weights {
            Value::Sequence(packed) => {
                let first = packed.first().and_then(Value::downcast::<Nibbles>);
                let [depth, width] =
                    first.ok_or_else(|| error!(Type, "expected packed weights"))?.dims();
                [packed.len(), depth, width]
            }
            _ => weights.as_tensor()?.dims()?,
        };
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
            let (multiply, own) = match weights {
                Value::Sequence(packed) => (&blocked, packed[group].clone()),
                _ => (&plain, weights.as_tensor()?.selected(0, group)?.into()),
            };
            let mut factors = vec![gathered(x, &sources, 0, 0)?.into(), own];
            if let Some(bias) = args.optional(3)? {
                ensure!(bias.shape() == [groups, width], Input, "the bias {bias:?} does not fit");
                factors.push(bias.selected(0, group)?.into());
            }
            let product = multiply.run(&mut factors)?.into_tensor()?;
            call("scatter_nd", attrs! { into: true }, &[&flat, &places.unsqueezed(1)?, &product])?;
            done += places.len();
        }
        ensure!(done == choices.len(), Index, "a group is not in the range from 0 to {groups}");
        Ok(out)
    })
}
