//! Runs on buffers that the host has bound as both a layer's past and its present.

use std::sync::Arc;

use tenvoy_ops::attention::cache::allow_overwriting;
use tenvoy_tensor::prelude::*;

use super::at;
use crate::host::{LoadedModel, Shapes};

/// Takes a model. Gives the places of the inputs that may be cut to [`used_positions`].
pub fn trimmable_inputs(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let decoder = args.object::<LoadedModel>(0)?.decoder.as_deref();
        let places = decoder.iter().flat_map(|decoder| &decoder.trimmable);
        Tensor::vector(&places.map(|&place| place as i64).collect::<Vec<_>>())
    })
}

/// Takes a model and its inputs, of which the trimmable ones may be cut to nothing. Gives how many
/// of their positions a run would read or write.
pub fn used_positions(attrs: &mut Attrs) -> Result<Op> {
    let shapes: Shapes = attrs.take_or("shapes", vec![])?;
    Op::new(move |args| {
        let (model, mut inputs) = (args.object::<LoadedModel>(0)?, args[1..].to_vec());
        model.check(&inputs, &shapes)?;
        let decoder = model.decoder.as_deref();
        let decoder = decoder.ok_or_else(|| error!(Input, "the model has no caches"))?;
        let mut used = 0;
        for last_positions in decoder.last_positions.run(&mut inputs)?.0 {
            let last = tenvoy_ops::call("max", attrs! {}, &[last_positions.as_tensor()?])?;
            used = last.item::<i64>()?.saturating_add(1).max(used);
        }
        Tensor::scalar(used)
    })
}

/// As `run_onnx`, but attention may write into the inputs whose places are `lent`. With `in_place`
/// they are the host's own memory, so output `returned[i]` is left out if it is input `lent[i]`.
pub fn run_on_buffers(attrs: &mut Attrs) -> Result<Op> {
    let (lent, returned): (Vec<usize>, Vec<usize>) = (attrs.take("lent")?, attrs.take("returned")?);
    let (shapes, in_place): (Shapes, bool) = (attrs.take("shapes")?, attrs.take("in_place")?);
    Op::new(move |args| {
        let (model, mut inputs) = (args.object::<LoadedModel>(0)?, args[1..].to_vec());
        model.check(&inputs, &shapes)?;
        let mut buffers = Vec::new();
        for &index in &lent {
            let buffer = at(&mut inputs, index)?.as_tensor()?;
            allow_overwriting(buffer);
            buffers.push(buffer.clone());
        }
        let mut outputs = model.plan.run(&mut inputs)?;
        for (&index, buffer) in returned.iter().zip(&buffers).filter(|_| in_place) {
            let output = at(&mut outputs.0, index)?;
            let is_buffer = |x: &Tensor| {
                Arc::ptr_eq(x.storage(), buffer.storage())
                    && (x.offset(), x.shape()) == (buffer.offset(), buffer.shape())
                    && (x.is_contiguous() && buffer.is_contiguous()
                        || x.strides() == buffer.strides())
            };
            if output.as_tensor().is_ok_and(is_buffer) {
                *output = Value::None;
            }
        }
        Ok(outputs)
    })
}
