//! Branches and loops. A body captures nothing: the op's last inputs are passed on as the body's.

mod scan;
mod stack;

use stack::Stack;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::sharing("run_body", |attrs| attrs.take("body")),
    Entry::sharing("branch", branch),
    Entry::sharing("loop", repeat),
    Entry::sharing("scan", scan::scan),
    Entry::sharing("batched_scan", scan::batched_scan),
    Entry::sharing("sequence_map", sequence_map),
];

fn is_true(value: &Value) -> Result<bool> {
    Ok(value.as_tensor()?.item::<Bool>()?.get())
}

fn at_least(args: &Args, count: usize) -> Result<()> {
    ensure!(args.len() >= count, Input, "expected at least {count} inputs, got {}", args.len());
    Ok(())
}

/// Runs a body that must give at least `count` outputs.
fn run_body(
    body: &Op,
    inputs: &mut [Value],
    count: usize,
) -> Result<impl Iterator<Item = Value> + use<>> {
    checkpoint(256 + 16 * inputs.len())?;
    let outputs = body.run(inputs)?.0;
    ensure!(outputs.len() >= count, Input, "the body gives {} outputs, not {count}", outputs.len());
    Ok(outputs.into_iter())
}

/// If the first input is true, runs `then` on the next `then_inputs`, else `else` on the rest.
fn branch(attrs: &mut Attrs) -> Result<Op> {
    let (yes, no): (Op, Op) = (attrs.take("then")?, attrs.take("else")?);
    let count: usize = attrs.take("then_inputs")?;
    Op::new(move |args| {
        at_least(args, count.saturating_add(1))?;
        let condition = is_true(&args[0])?;
        let (for_yes, for_no) = args[1..].split_at_mut(count);
        let (body, inputs, unused) =
            if condition { (&yes, for_yes, for_no) } else { (&no, for_no, for_yes) };
        // So that the body may overwrite a value that both branches read.
        unused.fill(Value::None);
        body.run(inputs)
    })
}

/// Takes the most trips and the first condition, either of which may be absent, then the `carried`
/// values. `body` maps the trip's number, the condition and those values to the next condition and
/// values, and to one item of a stack for each of `empty`, which is that stack after no trips.
fn repeat(attrs: &mut Attrs) -> Result<Op> {
    let (body, carried): (Op, usize) = (attrs.take("body")?, attrs.take("carried")?);
    let empty: Vec<Tensor> = attrs.take_or("empty", vec![])?;
    Op::new(move |args| {
        at_least(args, carried.saturating_add(2))?;
        let trips = args.optional(0)?.map_or(Ok(i64::MAX), Tensor::item)?;
        // The standard calls the condition of a counted loop ignored, but models break out by it.
        let mut condition =
            args.optional(1)?.map_or(Tensor::scalar(Bool(1)), |c| Ok(c.clone()))?.into();
        let (states, captures) = args[2..].split_at_mut(carried);
        let mut stacks: Vec<_> = empty.iter().map(Stack::new).collect();
        let (mut inputs, mut counter) = (vec![], Tensor::scalar(0i64)?);
        for trip in 0..trips {
            if !is_true(&condition)? {
                break;
            }
            inputs.clear();
            // Most bodies keep no trip's number, and then one tensor serves them all.
            if counter.is_unique() {
                counter.slice_mut()[0] = trip;
            } else {
                counter = Tensor::scalar(trip)?;
            }
            inputs.extend([counter.clone().into(), condition]);
            inputs.extend(states.iter_mut().map(std::mem::take).chain(captures.iter().cloned()));
            let mut outputs = run_body(&body, &mut inputs, 1 + carried + stacks.len())?;
            condition = outputs.next().unwrap_or_default();
            keep(outputs, states, &mut stacks)?;
        }
        let stacked = stacks.into_iter().map(|stack| stack.finish().map(Value::from));
        states
            .iter_mut()
            .map(|state| Ok(std::mem::take(state)))
            .chain(stacked)
            .collect::<Result<Vec<_>>>()
    })
}

/// Stores one trip's outputs.
fn keep(
    mut outputs: impl Iterator<Item = Value>,
    states: &mut [Value],
    stacks: &mut [Stack],
) -> Result<()> {
    states.iter_mut().zip(&mut outputs).for_each(|(state, next)| *state = next);
    stacks.iter_mut().zip(outputs).try_for_each(|(stack, item)| stack.push(item.as_tensor()?))
}

/// Runs `body` once for each item of the first input, and gives `outputs` sequences. Those of the
/// first `mapped` inputs that are sequences are passed item by item.
fn sequence_map(attrs: &mut Attrs) -> Result<Op> {
    let (body, mapped): (Op, usize) = (attrs.take("body")?, attrs.take("mapped")?);
    let count: usize = attrs.take("outputs")?;
    Op::new(move |args| {
        let len = args.value(0)?.as_sequence()?.len();
        crate::sequence::check_room(len.max(1).saturating_mul(count))?;
        let uneven = args.iter().take(mapped).flat_map(Value::as_sequence).find(|s| s.len() != len);
        ensure!(uneven.is_none(), Input, "the sequences differ in length");
        let mut results = vec![vec![]; count];
        for item in 0..len {
            let pick = |(index, input): (usize, &Value)| match input {
                Value::Sequence(items) if index < mapped => items[item].clone(),
                whole => whole.clone(),
            };
            let mut inputs: Vec<_> = args.iter().enumerate().map(pick).collect();
            let outputs = run_body(&body, &mut inputs, count)?;
            results.iter_mut().zip(outputs).for_each(|(result, output)| result.push(output));
        }
        Ok(results.into_iter().map(Value::from).collect::<Vec<_>>())
    })
}
