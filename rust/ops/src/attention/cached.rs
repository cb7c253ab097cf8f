//! One layer's step of a decoder, as onnxruntime's GroupQueryAttention defines it: rotate the
//! queries and keys, add the keys and values to their caches, and attend to what the caches hold.

use tenvoy_kernels::attention::Undefined;
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use super::cache::{Slot, appended, is_carried};
use super::heads::{Attention, ScoreStep};
use super::rotary::rotated;
use crate::indexing::{as_indices, gathered};
use crate::movement::concatenated;

/// The op's inputs after the queries, keys and values, which are `[batch, heads, length, size]`.
pub mod input {
    /// The past values follow the past keys.
    pub const PAST: usize = 3;
    /// Each item's last position after this step.
    pub const LAST: usize = 5;
    /// The least length of the caches after this step.
    pub const TOTAL: usize = 6;
    /// The sines follow the cosines.
    pub const COSINES: usize = 7;
    pub const POSITIONS: usize = 9;
    pub const BIAS: usize = 10;
    pub const SINKS: usize = 11;
    /// How many of each item's queries are not padding.
    pub const REAL_QUERIES: usize = 12;
}

struct Layer {
    scale: Option<f64>,
    softcap: Option<f64>,
    causal: bool,
    interleaved: bool,
    /// How many positions a query sees, its own included.
    window: Option<usize>,
    /// The caches drop positions that have left the window.
    evicts: bool,
    /// Caches that a state starts from nothing are kept in float16.
    in_halves: bool,
}

/// The positions of one item of the batch, counted from the first that its cache still holds.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    /// How many positions the cache had dropped before this step.
    dropped: usize,
    /// The position of the first query.
    start: usize,
    /// The position after the last key.
    end: usize,
}

/// Gives the result in heads, and the two caches.
pub fn define(attrs: &mut Attrs) -> Result<Op> {
    let layer = Layer {
        scale: attrs.take("scale")?,
        softcap: attrs.take("softcap")?,
        causal: attrs.take_or("causal", true)?,
        interleaved: attrs.take_or("interleaved", false)?,
        window: attrs.take("window")?,
        evicts: attrs.take_or("evicts", false)?,
        in_halves: attrs.take_or("in_halves", false)?,
    };
    let has_window = layer.window.is_some_and(|window| window > 0);
    ensure!(has_window || !layer.evicts, Input, "a sliding cache needs a window");
    ensure!(layer.causal || layer.window.is_none(), Input, "a window needs causal attention");
    Op::new(move |args| layer.run(args))
}

fn per_item(values: &Tensor, batch: usize, name: &str) -> Result<Tensor> {
    ensure!(values.len() == batch, Input, "{name} is {values:?} for a batch of {batch}");
    as_indices(values)?.contiguous()
}

impl Layer {
    fn run(&self, args: &Args) -> Result<[Tensor; 3]> {
        let (mut q, mut k, v) = (args.tensor(0)?.clone(), args.tensor(1)?.clone(), args.tensor(2)?);
        let ([batch, _, queries, _], added) = (q.dims()?, k.dims::<4>()?[2]);
        let total = shape::size(args.tensor(input::TOTAL)?.item()?)?;
        let past = [args.optional(input::PAST)?, args.optional(input::PAST + 1)?];
        let held = past[0].map_or(Ok([0; 4]), Tensor::dims)?[2];
        let fits =
            [&k, v].iter().all(|x| x.dims().is_ok_and(|[b, _, n, _]| [b, n] == [batch, added]));
        ensure!(fits && batch > 0, Input, "queries {q:?}, keys {k:?} and values {v:?} do not fit");
        ensure!(
            added == queries || added == 0 || held == 0,
            Input,
            "with a cache, {queries} queries need as many keys or none, not {added}"
        );
        // A sliding cache that is shorter than the window grows until it is as long.
        let capacity = self.window.filter(|_| self.evicts).map(|len| held.max(len.min(total)));
        let _counted = Reservation::new(batch.saturating_mul(size_of::<(Span, Slot)>()))?;
        let (spans, slots) = self.places(args, [batch, queries, added], total, capacity)?;

        if let Some(cosines) = args.optional(input::COSINES)? {
            let positions = positions(args, &spans, queries, total)?;
            let rows = |table| gathered(table, &positions, 0, 0);
            let (cosines, sines) = (rows(cosines)?, rows(args.tensor(input::COSINES + 1)?)?);
            q = rotated([&q, &cosines, &sines], self.interleaved)?;
            if added > 0 {
                k = rotated([&k, &cosines, &sines], self.interleaved)?;
            }
        }
        let cache = |past: Option<&Tensor>, new: &Tensor| {
            let past = past.cloned().map_or_else(|| new.narrowed(2, 0, 0), Ok)?;
            // Empty keys and values need not say how large a head is.
            let new = if added == 0 { &past.narrowed(2, 0, 0)? } else { new };
            let is_half = past.dtype() == DType::F16 || past.is_empty() && is_carried(&past);
            let new = if self.in_halves && is_half { &new.cast(DType::F16)? } else { new };
            appended(&past, new, &slots, capacity.unwrap_or(total))
        };
        let caches = [cache(past[0], &k)?, cache(past[1], v)?];

        let y = if spans.iter().all(|&span| span == spans[0]) {
            self.attend(args, [&q, &caches[0], &caches[1]], spans[0], None)?
        } else {
            let item = |(item, &span): (usize, &Span)| {
                self.attend(args, [&q, &caches[0], &caches[1]], span, Some(item))
            };
            let items = spans.iter().enumerate().map(item).collect::<Result<Vec<_>>>()?;
            concatenated(&items.iter().collect::<Vec<_>>(), 0)?
        };
        let [keys, values] = caches.map(|cache| match capacity {
            Some(capacity) => self.evicted(cache, &spans, capacity),
            None => Ok(cache),
        });
        Ok([y, keys?, values?])
    }

    /// How many of `count` positions a sliding cache holds. It drops all that it can when it is full.
    fn resident(&self, count: usize, capacity: Option<usize>) -> usize {
        match capacity.zip(self.window) {
            Some((capacity, window)) if count > capacity => {
                count - (count - capacity).next_multiple_of(capacity - window + 1)
            }
            _ => count,
        }
    }

    fn places(
        &self,
        args: &Args,
        [batch, queries, added]: [usize; 3],
        total: usize,
        capacity: Option<usize>,
    ) -> Result<(Vec<Span>, Vec<Slot>)> {
        let last = per_item(args.tensor(input::LAST)?, batch, "seqlens_k")?;
        let real = args.optional(input::REAL_QUERIES)?;
        let real = real.map(|real| per_item(real, batch, "query_seqlens")).transpose()?;
        let place = |(item, &last): (usize, &i64)| {
            let count = shape::size(last.saturating_add(1))?;
            ensure!(count <= total, Input, "seqlens_k is {last}, past a total length of {total}");
            // The items of a first prompt are padded on the right, so each starts at 0.
            let (most, real) = (queries.min(count), real.as_ref().map(|all| all.slice()[item]));
            let real = real.map(shape::size).transpose()?;
            let start = count - real.unwrap_or(most).min(most);
            let real_fits = real.is_none_or(|real| real <= most.min(added));
            ensure!(real_fits, Input, "query_seqlens is more than the {most} new positions");
            let dropped = start - self.resident(start, capacity);
            let span = Span { dropped, start: start - dropped, end: count - dropped };
            let slot = match added {
                0 => Slot { start: span.end, added },
                _ if added == queries => Slot { start: span.start, added: real.unwrap_or(added) },
                _ => Slot { start: 0, added },
            };
            Ok((span, slot))
        };
        last.slice().iter().enumerate().map(place).collect()
    }

    /// Attends for one `item` of the batch, or for all if they share the span.
    fn attend(
        &self,
        args: &Args,
        [q, keys, values]: [&Tensor; 3],
        Span { dropped, start, end }: Span,
        item: Option<usize>,
    ) -> Result<Tensor> {
        let own = |x: &Tensor| match item {
            Some(item) if x.shape()[0] > 1 => x.narrowed(0, item, 1),
            _ => Ok(x.clone()),
        };
        let first = self.window.map_or(0, |window| (start + 1).min(end).saturating_sub(window));
        let seen = |cache| own(cache)?.narrowed(2, first, end - first);
        let (q, keys, values) = (own(q)?, seen(keys)?, seen(values)?);
        let mut steps = Vec::from_iter(self.softcap.map(ScoreStep::Cap));
        if let Some(bias) = args.optional(input::BIAS)? {
            bias.dims::<4>()?;
            steps.push(ScoreStep::Add(own(bias)?.narrowed(3, dropped + first, end - first)?));
        }
        ensure!(q.dtype().is_float(), Type, "expected floats, got {}", q.dtype());
        let mut attention = Attention::new([&q, &keys, &values], steps, true)?;
        let [_, heads, _, depth] = q.dims()?;
        attention.scale = self.scale.unwrap_or(1.0 / (depth.max(1) as f64).sqrt());
        attention.causal_offset = self.causal.then_some(start as i64 - first as i64);
        (attention.window, attention.undefined) = (self.window, Undefined::ZeroIfMasked);
        if let Some(sinks) = args.optional(input::SINKS)? {
            attention.sinks = Some(sinks.broadcast_to(&[heads])?.reshaped(&[heads, 1, 1])?);
        }
        attention.run(q.dtype().computed_as())?.cast(q.dtype())
    }

    /// A sliding cache without the positions that this step has pushed out.
    fn evicted(&self, cache: Tensor, spans: &[Span], capacity: usize) -> Result<Tensor> {
        let [batch, heads, length, size] = cache.dims()?;
        let kept = |span: &Span| self.resident(span.dropped + span.end, Some(capacity));
        if length == capacity && spans.iter().all(|span| kept(span) == span.end) {
            return Ok(cache);
        }
        if spans.iter().all(|span| (span.end, kept(span)) == (length, capacity)) {
            return cache.narrowed(2, length - capacity, capacity);
        }
        let mut shorter = Tensor::zeros(cache.dtype(), &[batch, heads, capacity, size])?;
        for (item, span) in spans.iter().enumerate() {
            let part = |all: &Tensor, first| all.selected(0, item)?.narrowed(1, first, kept(span));
            shorter.fill_part(|all| part(all, 0), &part(&cache, span.end - kept(span))?)?;
        }
        Ok(shorter)
    }
}

/// The rows `[batch, 1, queries]` of the rotary tables.
fn positions(args: &Args, spans: &[Span], queries: usize, total: usize) -> Result<Tensor> {
    let sizes = [spans.len(), 1, queries];
    let is_padded = args.optional(input::REAL_QUERIES)?.is_some();
    let mut base = None;
    if let Some(given) = args.optional(input::POSITIONS)? {
        let given = as_indices(given)?.reshaped(&[given.len()])?;
        // On a first prompt onnxruntime reads only the first position, and counts on from it.
        if given.len() > 1 && (total != queries || is_padded) {
            return given.narrowed(0, 0, shape::count(&sizes)?)?.reshaped(&sizes);
        }
        base = Some(given.narrowed(0, 0, 1)?.item::<i64>()?);
    }
    Tensor::build(&sizes, |positions: &mut [i64]| {
        for (row, span) in positions.chunks_exact_mut(queries).zip(spans) {
            let first = base.unwrap_or((span.dropped + span.start) as i64);
            // Padding may reach past the tables, and its results do not matter.
            let last = if is_padded { (span.end - span.start).saturating_sub(1) } else { queries };
            for (query, position) in row.iter_mut().enumerate() {
                *position = first.saturating_add(query.min(last) as i64);
            }
        }
        Ok(())
    })
}
