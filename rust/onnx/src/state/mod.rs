//! Runs of a model whose outputs are the next run's inputs.
//!
//! A step takes a state and gives another, so a step that fails has changed nothing. `sampling`
//! picks a token from a step's logits, and `buffers` runs on caches that the host keeps itself.

pub mod buffers;
mod sampling;

use sampling::Sampler;
use tenvoy_ops::attention::cache::allow_growth;
use tenvoy_tensor::prelude::*;

use crate::host::{LoadedModel, Shapes};

/// The values that a step leaves for the next, in the order of the step's `carried`.
struct Carried(Vec<Value>);

fn at(values: &mut [Value], index: usize) -> Result<&mut Value> {
    values.get_mut(index).ok_or_else(|| error!(Index, "the model has no value {index}"))
}

/// Takes a model, a state or nothing, a number to draw a token by or nothing, and the inputs whose
/// places are `fed`. Gives the next state, and then the `wanted` outputs.
///
/// Output `carried_outputs[i]` becomes input `carried_inputs[i]`, unless it is empty and
/// `skips_empty` is set. With a number, the one output that is wanted is logits, and the token
/// drawn from their last row stands in for it.
pub fn step_onnx(attrs: &mut Attrs) -> Result<Op> {
    let (fed, wanted): (Vec<usize>, Vec<usize>) = (attrs.take("fed")?, attrs.take("wanted")?);
    let (targets, sources): (Vec<usize>, Vec<usize>) =
        (attrs.take("carried_inputs")?, attrs.take("carried_outputs")?);
    let skips_empty = attrs.take_or("skips_empty", false)?;
    let (shapes, sampler) = (attrs.take_or::<Shapes>("shapes", vec![])?, Sampler::new(attrs)?);
    Op::new(move |args| {
        let draw = args.optional(2)?.map(Tensor::item::<f64>).transpose()?;
        ensure!(args.len() == 3 + fed.len(), Input, "expected {} inputs to feed", fed.len());
        let (handles, given) = args.split_at_mut(3);
        let handles = Args(handles);
        let model = handles.object::<LoadedModel>(0)?;
        let mut inputs = vec![Value::None; model.inputs.len()];
        if !handles[1].is_none() {
            for (&target, value) in targets.iter().zip(&handles.object::<Carried>(1)?.0) {
                *at(&mut inputs, target)? = value.clone();
            }
        }
        for (&target, value) in fed.iter().zip(given) {
            *at(&mut inputs, target)? = std::mem::take(value);
        }
        let decoder = model.decoder.as_deref();
        let is_halved = |side: usize, index, value: &Value| {
            value.as_tensor().is_ok_and(|cache| cache.dtype() == DType::F16)
                && decoder.is_some_and(|it| it.halved[side].binary_search(&index).is_ok())
        };
        // A cache that the state keeps in float16 is checked as the float32 that it stands for.
        let declared = |(index, input): (usize, &Value)| match input {
            Value::Tensor(cache) if is_halved(0, index, input) && !fed.contains(&index) => {
                Ok(Tensor::scalar(0f32)?.broadcast_to(cache.shape())?.into())
            }
            _ => Ok(input.clone()),
        };
        let declared = inputs.iter().enumerate().map(declared).collect::<Result<Vec<_>>>()?;
        model.check(&declared, &shapes)?;
        drop(declared);
        let mut earlier = Vec::new();
        for &target in &targets {
            let value = at(&mut inputs, target)?;
            value.as_tensor().into_iter().for_each(allow_growth);
            earlier.push(if skips_empty { value.clone() } else { Value::None });
        }

        let shortened = decoder.filter(|decoder| draw.is_some() && wanted == [decoder.logits]);
        let mut outputs = shortened.map_or(&model.plan, |it| &it.last_row).run(&mut inputs)?.0;

        let mut carried = Vec::new();
        for (&source, earlier) in sources.iter().zip(&earlier) {
            let value = at(&mut outputs, source)?;
            let is_skipped = skips_empty && value.as_tensor().is_ok_and(Tensor::is_empty);
            carried.push(owned(if is_skipped { earlier } else { value }, 0)?);
        }
        let mut results = vec![Value::object(Carried(carried))];
        for &index in &wanted {
            let output = at(&mut outputs, index)?;
            results.push(match draw {
                Some(draw) => Tensor::scalar(sampler.token(output.as_tensor()?, draw)?)?.into(),
                None if is_halved(1, index, output) => output.as_tensor()?.cast(DType::F32)?.into(),
                None => output.clone(),
            });
        }
        Ok(results)
    })
}

/// The value in the engine's own memory, since the host may change an array that it has fed.
fn owned(value: &Value, depth: usize) -> Result<Value> {
    ensure!(depth < crate::limits::NESTING, Model, "a carried sequence nests too deeply");
    Ok(match value {
        Value::Tensor(tensor) if tensor.storage().is_borrowed() => tensor.copied()?.into(),
        Value::Sequence(items) => {
            items.iter().map(|item| owned(item, depth + 1)).collect::<Result<Vec<_>>>()?.into()
        }
        other => other.clone(),
    })
}
