//! The masks and buffers around attention. Queries and keys are `[batch, heads, length, size]`.

use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use crate::attention::cache::{Slot, appended};
use crate::call;
use crate::creation::filled;
use crate::indexing::as_indices;
use crate::movement::concatenated;

/// One integer for each item of a batch; a single one serves all.
fn per_item(values: &Tensor, batch: usize) -> Result<Tensor> {
    as_indices(values)?.reshaped(&[values.len()])?.broadcast_to(&[batch])?.contiguous()
}

/// The mask to give `attention`, or nothing if every key is visible.
///
/// Takes the queries, the keys, and optionally a mask, each item's position of its first query
/// among the keys, and each item's count of real keys. A query sees `left` keys before its position
/// and `right` after, or all. With `causal` it sees none after, but what `attention` hides by itself
/// at the largest position is left to it. Keys past the mask's end are hidden, unless it has one
/// column and `stretch` is set. With `last_sees_all`, no key lies too far right for the last query,
/// and `attention` is taken to line that query up with the last key.
pub fn attention_mask(attrs: &mut Attrs) -> Result<Op> {
    let (left, right): (Option<i64>, Option<i64>) = (attrs.take("left")?, attrs.take("right")?);
    let (causal, stretch) = (attrs.take_or("causal", false)?, attrs.take_or("stretch", false)?);
    let last_sees_all = attrs.take_or("last_sees_all", false)?;
    Op::new(move |args| {
        let ([batch, _, queries, _], [_, _, keys, _]) =
            (args.tensor(0)?.dims()?, args.tensor(1)?.dims()?);
        let mask = args.optional(2)?.map(|mask| lengthened(mask, keys, stretch)).transpose()?;
        let listed = |index, default: i64| {
            per_item(&args.optional(index)?.cloned().map_or(Tensor::scalar(default), Ok)?, batch)
        };
        let (positions, counts) = (listed(3, 0)?, listed(4, keys as i64)?);
        let (positions, counts) = (positions.slice::<i64>(), counts.slice::<i64>());
        let uniform = |values: &[i64]| values.iter().all(|&value| value == values[0]);
        let is_early = |&position: &i64| position < keys as i64 - queries as i64;
        let is_uneven = !uniform(positions) || last_sees_all && positions.iter().any(is_early);
        let right = if causal { is_uneven.then_some(0) } else { right };
        let visible = |item: usize, query: usize| {
            let position = positions[item].saturating_add(query as i64);
            let first = left.map_or(0, |left| position.saturating_sub(left));
            let right = right.filter(|_| !last_sees_all || query + 1 < queries);
            let end =
                right.map_or(i64::MAX, |right| position.saturating_add(right).saturating_add(1));
            [first, end.min(counts[item])].map(|bound| bound.clamp(0, keys as i64) as usize)
        };
        let sees_all = |item| {
            queries == 0 || [0, queries - 1].iter().all(|&query| visible(item, query) == [0, keys])
        };
        if (0..batch).all(sees_all) {
            return Ok(mask.map_or(Value::None, Value::from));
        }
        let items = if uniform(positions) && uniform(counts) { 1 } else { batch };
        let rows = if left.or(right).is_some() { queries } else { 1 };
        let band = Tensor::build(&[items, 1, rows, keys], |flags: &mut [Bool]| {
            parallel::for_chunks(flags, keys, 1, |start, row| {
                let [first, end] = visible(start / keys / rows, start / keys % rows);
                row.fill(Bool(0));
                row[first.min(end)..end].fill(Bool(1));
                Ok(())
            })
        })?;
        let Some(mask) = mask else { return Ok(band.into()) };
        Ok(call("where", attrs! {}, &[&band, &mask, &hidden(&mask)?])?.into())
    })
}

/// What stands for a hidden key in this mask.
fn hidden(mask: &Tensor) -> Result<Tensor> {
    match mask.dtype() {
        DType::Bool => Tensor::scalar(Bool(0)),
        dtype => Tensor::scalar(f32::NEG_INFINITY)?.cast(if dtype.is_float() {
            dtype
        } else {
            DType::F32
        }),
    }
}

fn lengthened(mask: &Tensor, keys: usize, stretch: bool) -> Result<Tensor> {
    let mut rest = Shape::from(mask.shape());
    match rest.last_mut() {
        Some(columns) if *columns < keys && !(stretch && *columns == 1) => {
            *columns = keys - *columns
        }
        _ => return Ok(mask.clone()),
    }
    let rest = filled(&rest, &hidden(mask)?)?;
    concatenated(&[&mask.cast(rest.dtype())?, &rest], mask.rank() - 1)
}

/// Takes one of onnxruntime's integer masks and the keys. Gives what to add to the scores: `fill` for
/// a hidden key, else 0.
///
/// A vector has each item's count of real keys, and may go on with each one's first real key. With
/// more axes, it is `[batch, keys]` or `[batch, queries, keys]`, and 0 hides a key.
pub fn padding_bias(attrs: &mut Attrs) -> Result<Op> {
    let fill: f64 = attrs.take("fill")?;
    Op::new(move |args| {
        let (mask, keys) = (as_indices(args.tensor(0)?)?, args.tensor(1)?);
        let [batch, _, length, _] = keys.dims()?;
        let visible = match *mask.shape() {
            [count] if [batch, 2 * batch, 3 * batch + 2].contains(&count) => {
                let bounds = mask.contiguous()?;
                let (ends, starts) = bounds.slice::<i64>().split_at(batch);
                // The longest form goes on with offsets that only a GPU's kernel needs.
                let starts = if count == 2 * batch { starts } else { &[] };
                Tensor::build(&[batch, 1, 1, length], |flags: &mut [Bool]| {
                    for (item, row) in flags.chunks_exact_mut(length).enumerate() {
                        let real = starts.get(item).copied().unwrap_or(0)..ends[item];
                        row.iter_mut()
                            .zip(0..)
                            .for_each(|(flag, key)| *flag = real.contains(&key).into());
                    }
                    Ok(())
                })?
            }
            [_, _] => mask.unsqueezed(1)?.unsqueezed(1)?.cast(DType::Bool)?,
            [_, _, _] => mask.unsqueezed(1)?.cast(DType::Bool)?,
            ref shape => bail!(Unsupported, "a mask of shape {shape:?} for a batch of {batch}"),
        };
        let dtype = keys.dtype().computed_as();
        call(
            "where",
            attrs! {},
            &[&visible, &Tensor::zeros(dtype, &[])?, &Tensor::scalar(fill)?.cast(dtype)?],
        )
    })
}

/// Takes a buffer `[batch, heads, positions, size]`, new keys or values, and the position where
/// they go. Gives the buffer with them.
pub fn append_cache(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (past, new) = (args.tensor(0)?, args.tensor(1)?);
        let ([batch, _, added, _], held) = (new.dims()?, past.dims::<4>()?[2]);
        let start = shape::size(args.tensor(2)?.item()?)?;
        let room = held.checked_sub(start).is_some_and(|room| added <= room);
        ensure!(room, Input, "{added} positions from {start} do not fit a cache of {held}");
        let _counted = Reservation::new(batch.saturating_mul(size_of::<Slot>()))?;
        appended(past, new, &vec![Slot { start, added }; batch], held)
    })
}

/// Applies an optional mask to scores, as `attention` does.
pub fn add_mask(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| match (args.tensor(0)?, args.optional(1)?) {
        (scores, None) => Ok(scores.clone()),
        (scores, Some(mask)) if mask.dtype() == DType::Bool => {
            call("where", attrs! {}, &[mask, scores, &hidden(scores)?])
        }
        (scores, Some(mask)) => call("add", attrs! {}, &[scores, mask]),
    })
}
