//! The end of a training step, which changes everything or nothing.

use std::ops::Range;

use tenvoy_kernels::optimizer::{self, Rule};
use tenvoy_runtime::limits::uninterrupted;
use tenvoy_tensor::prelude::*;

/// A weight, its two moments, its step count, its gradient and its settings.
const INPUTS_PER_WEIGHT: usize = 6;
const ELEMENTS_PER_TASK: usize = 1 << 12;

/// `((destination, source)..., enabled?, (weight, first?, second?, step, gradient, settings)...)
/// {copies, in_place}`: makes the copies and, unless `enabled` is false, takes an optimiser step:
/// Adam's where there is a `second` moment, else SGD's. `settings` is as [`Rule::new`] reads it.
///
/// Every source is read as it was before the op. Without `in_place`, the op gives new tensors for
/// those that it would write.
pub fn update(attrs: &mut Attrs) -> Result<Op> {
    let copies: usize = attrs.take_or("copies", 0)?;
    let in_place = attrs.take_or("in_place", true)?;
    Op::new(move |args| {
        let first = copies.saturating_mul(2).saturating_add(1);
        let whole = args.len() >= first && (args.len() - first).is_multiple_of(INPUTS_PER_WEIGHT);
        ensure!(whole, Input, "{} inputs do not suit {copies} copies", args.len());
        let weights = (first..args.len()).step_by(INPUTS_PER_WEIGHT);
        let written = (0..first - 1).step_by(2).chain(weights.clone().flat_map(|at| at..at + 4));
        let (mut fresh, mut spans) = (Vec::new(), Vec::new());
        for index in written {
            let Some(mut tensor) = args.optional(index)?.cloned() else { continue };
            if !in_place {
                tensor = tensor.copied()?;
                args[index] = tensor.clone().into();
                fresh.push(tensor.clone());
            }
            tensor.check_writable()?;
            spans.push(tensor.address_range());
        }
        // A nanosecond for each byte is several times what the writing takes.
        let bytes = spans.iter().map(Range::len).fold(0, usize::saturating_add);
        let spans = joined(spans);
        let mut plan = Plan { spans, copies: Vec::new(), tasks: Vec::new(), kept: Vec::new() };
        for index in (0..first - 1).step_by(2) {
            plan.add_copy(args.tensor(index)?, args.tensor(index + 1)?)?;
        }
        if args.optional(first - 1)?.map_or(Ok(1), Tensor::item::<i64>)? != 0 {
            weights.clone().try_for_each(|index| plan.add_weight(args, index))?;
        }
        uninterrupted(bytes, || plan.commit())?;
        Ok(fresh)
    })
}

/// The same addresses as ranges that are in order and apart, so that one can be searched for.
fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    spans
}

/// All that can fail is done while this is made.
struct Plan {
    spans: Vec<Range<usize>>,
    copies: Vec<(Tensor, Tensor)>,
    tasks: Vec<Task>,
    /// What the tasks point into.
    kept: Vec<Tensor>,
}

struct Task {
    rule: Rule,
    wide: bool,
    len: usize,
    /// Of the weight, its moments (0 if absent) and its gradient.
    addresses: [usize; 4],
}

impl Plan {
    /// `source`, copied if the update may change it.
    fn apart(&self, source: Tensor) -> Result<Tensor> {
        let own = source.address_range();
        let next = self.spans.partition_point(|span| span.end <= own.start);
        let touched = self.spans.get(next).is_some_and(|span| span.start < own.end);
        checkpoint(256)?;
        if touched { source.copied() } else { Ok(source) }
    }

    fn add_copy(&mut self, destination: &Tensor, source: &Tensor) -> Result<()> {
        let source = self.apart(source.cast(destination.dtype())?)?;
        self.copies.push((destination.clone(), source.broadcast_to(destination.shape())?));
        Ok(())
    }

    fn add_weight(&mut self, args: &Args, at: usize) -> Result<()> {
        let (weight, step) = (args.tensor(at)?, args.tensor(at + 3)?);
        ensure!(weight.dtype().is_float(), Type, "cannot train {weight:?}");
        let dtype = weight.dtype().computed_as();
        let mut addresses = [0; 4];
        for (address, index) in addresses.iter_mut().zip([at, at + 1, at + 2, at + 4]) {
            let Some(given) = args.optional(index)? else { continue };
            ensure!(given.shape() == weight.shape(), Input, "{given:?} does not suit {weight:?}");
            let mut packed = given.contiguous_as(dtype)?;
            if index == at + 4 {
                packed = self.apart(packed)?;
            }
            *address = packed.as_ptr() as usize;
            if index != at + 4 && packed.as_ptr() != given.as_ptr() {
                self.copies.push((given.clone(), packed.clone()));
            }
            self.kept.push(packed);
        }
        let [_, first, second, gradient] = addresses.map(|address| address != 0);
        ensure!(gradient && (first || !second), Input, "a gradient or a moment is missing");
        let settings = args.tensor(at + 5)?.to_vec::<f64>()?.try_into();
        let settings = settings.map_err(|_| error!(Input, "an optimiser has six settings"))?;
        let count = step.item::<f64>()? + 1.0;
        self.add_copy(step, &Tensor::scalar(count)?)?;
        let rule = Rule::new(settings, count, second);
        for start in (0..weight.len()).step_by(ELEMENTS_PER_TASK) {
            self.tasks.push(Task {
                rule,
                wide: dtype == DType::F64,
                len: ELEMENTS_PER_TASK.min(weight.len() - start),
                addresses: addresses.map(|at| if at == 0 { 0 } else { at + start * dtype.size() }),
            });
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let total: usize = self.tasks.iter().map(|task| task.len).sum();
        parallel::for_each(self.tasks.len(), total / self.tasks.len().max(1), |index| {
            let Task { rule, wide, len, addresses } = &self.tasks[index];
            // SAFETY: each address is null or has `len` elements in a tensor of `kept`; the
            // gradient is apart from all that is written, and tasks cover different elements.
            unsafe {
                if *wide {
                    optimizer::step_f64(rule, *len, addresses.map(|at| at as *mut f64));
                } else {
                    optimizer::step_f32(rule, *len, addresses.map(|at| at as *mut f32));
                }
            }
            Ok(())
        })?;
        // SAFETY: the tasks above have ended, and they took addresses rather than slices.
        self.copies.iter().try_for_each(|(to, from)| unsafe { to.assign(&from.cast(to.dtype())?) })
    }
}
