//! Recurrent layers.

mod activation;
mod cells;
mod linear_attention;

use activation::Curve;
use cells::{Cell, Kind, Real, Stepper};
use tenvoy_tensor::prelude::*;

use crate::indexing::as_indices;

pub const OPS: &[Entry] = &[
    Entry::fresh("recurrent", recurrent).dtype(DTypeRule::FloatLike(0)),
    Entry::fresh("linear_attention", linear_attention::define),
];

/// One direction of a plain, GRU or LSTM layer, with gates in ONNX's order.
///
/// Takes the projected and biased input `[time, batch, gates * hidden]`, the recurrent weights,
/// plain or packed, and optionally the cell's own input (see [`Kind`]), the lengths of
/// the sequences, the first hidden state and the first cell state. Gives every hidden state, with
/// zeros past a sequence's end, the last hidden state and the last cell state. For a gradient,
/// `history` adds every step's gates and cell state.
fn recurrent(attrs: &mut Attrs) -> Result<Op> {
    let kind = attrs.choice("cell", Kind::NAMES)?;
    let names: Vec<String> = attrs.take("activations")?;
    let parameters: Vec<[f64; 2]> = attrs
        .take_or("activation_args", vec![])?
        .chunks_exact(2)
        .map(|p: &[f64]| [p[0], p[1]])
        .collect();
    let wanted = kind.activations();
    let fits = names.len() == wanted && parameters.len() == wanted;
    ensure!(fits, Input, "the cell needs {wanted} activations, with two arguments each");
    let curves = names.iter().zip(parameters).map(|(name, args)| Curve::new(name, args));
    let cell = Cell { kind, curves: curves.collect::<Result<_>>()?, clip: attrs.take("clip")? };
    let (reverse, history) = (attrs.take_or("reverse", false)?, attrs.take_or("history", false)?);
    let stated: Option<usize> = attrs.take("hidden")?;
    Op::new(move |args| {
        let (dtype, [_, _, width]) = (args.tensor(0)?.dtype(), args.tensor(0)?.dims()?);
        let (hidden, gates) = (stated.unwrap_or(width / kind.gates()), kind.gates());
        let fits = hidden > 0 && hidden.checked_mul(gates) == Some(width);
        ensure!(fits, Input, "weights for {width} values do not fit {gates} gates of {hidden}");
        let outputs = match_dtype!(dtype.computed_as(), [floats], T => run::<T>(&cell, args, reverse, history))?;
        outputs
            .iter()
            .take(if history { 5 } else { 3 })
            .map(|output| output.cast(dtype))
            .collect::<Result<Vec<_>>>()
    })
}

fn run<T: Real>(cell: &Cell, args: &Args, reverse: bool, history: bool) -> Result<[Tensor; 5]> {
    let projected = args.tensor(0)?.contiguous_as(T::DTYPE)?;
    let [time, batch, width] = projected.dims()?;
    let hidden = width / cell.kind.gates();
    let lengths = lengths(args.optional(3)?, time, batch)?;
    let first = |index| match args.optional(index)? {
        Some(state) => state.cast(T::DTYPE)?.broadcast_to(&[batch, hidden])?.copied(),
        None => Tensor::zeros(T::DTYPE, &[batch, hidden]),
    };
    let mut states = [first(4)?, first(5)?];
    let mut all = Tensor::zeros(T::DTYPE, &[time, batch, hidden])?;
    let kept = |size| Tensor::zeros(T::DTYPE, &[if history { time } else { 0 }, batch, size]);
    let (mut gates, mut memories) = (kept(width)?, kept(hidden)?);
    let own = args.get(2).unwrap_or(&Value::None);
    let weights = match args.value(1)? {
        Value::Tensor(plain) => crate::matmul::pack(&plain.contiguous_as(T::DTYPE)?)?,
        packed => packed.clone(),
    };
    let mut stepper = Stepper::<T>::new(cell, &weights, own, [batch, hidden])?;
    let ([state, memory], inputs) = (states.each_mut().map(Tensor::slice_mut), projected.slice());
    let outputs = all.slice_mut();
    for step in 0..lengths.iter().copied().max().unwrap_or(0) {
        // The row of each sequence's input and output at this step, until it has ended.
        let row = |item: usize| {
            let time = if reverse { lengths[item].checked_sub(step + 1)? } else { step };
            (step < lengths[item]).then_some(time * batch + item)
        };
        stepper
            .step(state, memory, &|item| row(item).map(|row| &inputs[row * width..][..width]))?;
        for (item, values) in state.chunks_exact(hidden).enumerate() {
            if let Some(row) = row(item) {
                outputs[row * hidden..][..hidden].copy_from_slice(values);
                if history {
                    let own = stepper.gates(item);
                    gates.slice_mut()[row * width..][..own.len()].copy_from_slice(own);
                    let own = &memory[item * hidden..][..hidden];
                    memories.slice_mut()[row * hidden..][..hidden].copy_from_slice(own);
                }
            }
        }
        checkpoint(256 + 8 * batch * width)?;
    }
    // A sequence of no steps has no last state.
    for item in (0..batch).filter(|&item| lengths[item] == 0) {
        for last in [&mut *state, &mut *memory] {
            last[item * hidden..][..hidden].fill(T::zero());
        }
    }
    let [state, memory] = states;
    Ok([all, state, memory, gates, memories])
}

fn lengths(given: Option<&Tensor>, time: usize, batch: usize) -> Result<Buffer<usize>> {
    let mut lengths = Buffer::filled(batch, time)?;
    if let Some(given) = given {
        ensure!(given.shape() == [batch], Input, "a batch of {batch} has the lengths {given:?}");
        for (slot, &length) in
            lengths.iter_mut().zip(as_indices(given)?.contiguous()?.slice::<i64>())
        {
            ensure!(
                (0..=time as i64).contains(&length),
                Input,
                "length {length} is not within {time} steps"
            );
            *slot = length as usize;
        }
    }
    Ok(lengths)
}
