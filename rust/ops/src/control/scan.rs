//! Loops over the positions of an axis.

use tenvoy_tensor::prelude::*;

use super::{Stack, at_least, keep, run_body};
use crate::movement::flipped;

struct Scan {
    body: Op,
    carried: usize,
    scanned: usize,
    empty: Vec<Tensor>,
    /// The axis of each scanned input, and whether it runs backwards.
    inputs: Vec<(i64, bool)>,
    outputs: Vec<(i64, bool)>,
}

/// Takes two lists that have `count` items each, or none for the defaults.
fn directions(attrs: &mut Attrs, names: [&str; 2], count: usize) -> Result<Vec<(i64, bool)>> {
    let (axes, reverse): (Vec<i64>, Vec<bool>) =
        (attrs.take_or(names[0], vec![])?, attrs.take_or(names[1], vec![])?);
    let fits = [axes.len(), reverse.len()].iter().all(|&len| len == 0 || len == count);
    ensure!(fits, Input, "{names:?} must have {count} items each");
    let pair = |index| (axes.get(index).copied().unwrap_or(0), reverse.get(index) == Some(&true));
    Ok((0..axes.len().max(reverse.len())).map(pair).collect())
}

impl Scan {
    fn take(attrs: &mut Attrs) -> Result<Self> {
        let (scanned, empty): (usize, Vec<Tensor>) =
            (attrs.take("scanned")?, attrs.take_or("empty", vec![])?);
        ensure!(scanned > 0, Input, "there is nothing to scan");
        let inputs = directions(attrs, ["input_axes", "reverse_inputs"], scanned)?;
        let outputs = directions(attrs, ["output_axes", "reverse_outputs"], empty.len())?;
        Ok(Self {
            body: attrs.take("body")?,
            carried: attrs.take("carried")?,
            scanned,
            empty,
            inputs,
            outputs,
        })
    }

    fn run(&self, args: &mut [Value]) -> Result<Vec<Value>> {
        let (states, rest) = args.split_at_mut(self.carried);
        let (scanned, captures) = rest.split_at(self.scanned);
        let oriented = |(index, input): (usize, &Value)| {
            let ((axis, reverse), x) =
                (self.inputs.get(index).unwrap_or(&(0, false)), input.as_tensor()?);
            let x = x.moved_axis(shape::axis(*axis, x.rank())?, 0)?;
            if *reverse { flipped(&x, 0) } else { Ok(x) }
        };
        let scanned = scanned.iter().enumerate().map(oriented).collect::<Result<Vec<_>>>()?;
        let trips = scanned[0].shape()[0];
        ensure!(
            scanned.iter().all(|x| x.shape()[0] == trips),
            Input,
            "the scanned inputs differ in length"
        );
        let mut stacks: Vec<_> = self.empty.iter().map(Stack::new).collect();
        let mut inputs = vec![];
        for trip in 0..trips {
            inputs.clear();
            inputs.extend(states.iter_mut().map(std::mem::take));
            for x in &scanned {
                inputs.push(x.selected(0, trip)?.into());
            }
            inputs.extend_from_slice(captures);
            let outputs = run_body(&self.body, &mut inputs, states.len() + stacks.len())?;
            keep(outputs, states, &mut stacks)?;
        }
        let mut results: Vec<_> = states.iter_mut().map(std::mem::take).collect();
        for (index, stack) in stacks.into_iter().enumerate() {
            let ((axis, reverse), y) =
                (self.outputs.get(index).unwrap_or(&(0, false)), stack.finish()?);
            let axis = shape::axis(*axis, y.rank())?;
            results.push(if *reverse { flipped(&y, 0)? } else { y }.moved_axis(0, axis)?.into());
        }
        Ok(results)
    }
}

/// Takes `carried` values, then `scanned` tensors. `body` maps those values and one position of each
/// tensor to the next values, and to one item of a stack for each of `empty`, as in `loop`.
pub fn scan(attrs: &mut Attrs) -> Result<Op> {
    let scan = Scan::take(attrs)?;
    Op::new(move |args| {
        at_least(args, scan.carried.saturating_add(scan.scanned))?;
        scan.run(args)
    })
}

/// A `scan` of each item of a batch, as long as an optional first input says; zeros pad the stacks.
pub fn batched_scan(attrs: &mut Attrs) -> Result<Op> {
    let scan = Scan::take(attrs)?;
    let batched = scan.carried.saturating_add(scan.scanned);
    Op::new(move |args| {
        at_least(args, batched.saturating_add(1))?;
        let &[batch, steps, ..] = args.tensor(batched)?.shape() else {
            bail!(Input, "a scanned input needs a batch axis and a time axis")
        };
        let mut results: Vec<Tensor> = vec![];
        for item in 0..batch.max(1) {
            let length = args.optional(0)?.map(|lengths| first_axis(lengths, item)?.item::<i64>());
            let length = length.map_or(Ok(steps), |length| shape::size(length?))?;
            let mut inputs = args[1..].to_vec();
            for (index, input) in inputs[..batched].iter_mut().enumerate() {
                let x = first_axis(input.as_tensor()?, item)?;
                shape::axis(0, x.rank() + usize::from(index < scan.carried))?;
                *input = if index < scan.carried { x } else { x.narrowed(0, 0, length)? }.into();
            }
            for (index, output) in scan.run(&mut inputs)?.into_iter().enumerate() {
                let (output, stacked) = (output.into_tensor()?, index >= scan.carried);
                let mut sizes = Shape::from(output.shape());
                sizes.insert(0, batch);
                if stacked {
                    sizes[1] = steps;
                }
                if item == 0 {
                    results.push(Tensor::zeros(output.dtype(), &sizes)?);
                } else if results[index].is_empty() {
                    results[index] = Tensor::zeros(output.dtype(), &sizes)?;
                }
                let slot = |result: &Tensor| {
                    let slot = result.selected(0, item)?;
                    if stacked { slot.narrowed(0, 0, length) } else { Ok(slot) }
                };
                if !output.is_empty() {
                    results[index].fill_part(slot, &output)?;
                }
            }
        }
        Ok(results)
    })
}

fn first_axis(x: &Tensor, index: usize) -> Result<Tensor> {
    x.selected(shape::axis(0, x.rank())?, index)
}
