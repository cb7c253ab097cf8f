//! Times each node of whatever plans run during a call.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Write;

use serde_json::json;
use tenvoy_ops::{conv, matmul, quantized};
use tenvoy_runtime::clock::seconds;
use tenvoy_runtime::rehearsal::{Tally, take_tally};
use tenvoy_tensor::prelude::*;

use crate::step::{Step, Workspace};

#[derive(Default)]
struct Record {
    /// The step's address, which tells it from others of the same name across runs.
    identity: usize,
    name: String,
    op: &'static str,
    /// The shapes of the step's operands at its first call.
    shapes: String,
    calls: usize,
    seconds: f64,
    flops: f64,
    /// Its parallel loops, in a rehearsal.
    tally: Option<Tally>,
}

#[derive(Default)]
struct Profile {
    records: Vec<Record>,
    by_step: HashMap<usize, usize>,
    /// The time so far of the nodes nested in the one that is running.
    nested_seconds: f64,
}

thread_local! {
    static PROFILE: Cell<Option<Box<Profile>>> = const { Cell::new(None) };
}

fn with_profile<R>(work: impl FnOnce(&mut Profile) -> R) -> Option<R> {
    let mut profile = PROFILE.take()?;
    let result = work(&mut profile);
    PROFILE.set(Some(profile));
    Some(result)
}

pub fn is_on() -> bool {
    with_profile(|_| ()).is_some()
}

/// Runs `job`, and gives JSON: `[identity, name, op, shapes, calls, seconds, flops]` for each node
/// that ran. A node's time leaves out that of the nodes in its bodies. In a rehearsal, the
/// fields of its [`Tally`] follow.
pub fn profiled(job: &mut dyn FnMut() -> Result<Outputs>) -> Result<Value> {
    PROFILE.set(Some(Box::default()));
    let outcome = job();
    let records = PROFILE.take().unwrap_or_default().records;
    outcome?;
    let row = |r: &Record| {
        let mut row = json!([r.identity, r.name, r.op, r.shapes, r.calls, r.seconds, r.flops]);
        if let (Some(t), Some(row)) = (r.tally, row.as_array_mut()) {
            row.push(json!([t.loops, t.tasks, t.seconds, t.seconds_on_threads]));
        }
        row
    };
    Value::text(&serde_json::Value::from_iter(records.iter().map(row)).to_string())
}

pub fn record(step: &Step, workspace: &mut Workspace) -> Result<()> {
    let inputs = step.inputs.iter().map(|read| &workspace.slots[read.slot].value);
    let inputs: Vec<_> = inputs.map(shape_of).collect();
    let outer = with_profile(|profile| std::mem::take(&mut profile.nested_seconds));
    let start = seconds();
    step.run(workspace)?;
    let elapsed = seconds() - start;
    let output = step.outputs.iter().flatten().next();
    let output = output.and_then(|&slot| shape_of(&workspace.slots[slot].value));
    with_profile(|profile| {
        let identity = std::ptr::from_ref(step).addr();
        let index = *profile.by_step.entry(identity).or_insert(profile.records.len());
        if index == profile.records.len() {
            let (name, shapes) = (step.name.clone(), describe(&inputs, &output));
            profile.records.push(Record {
                identity,
                name,
                op: step.op,
                shapes,
                ..Record::default()
            });
        }
        let record = &mut profile.records[index];
        record.calls += 1;
        if let Some(tally) = take_tally() {
            *record.tally.get_or_insert_default() += tally;
        }
        record.seconds += elapsed - profile.nested_seconds;
        record.flops += flops(step.op, &inputs, &output).unwrap_or(0.0);
        profile.nested_seconds = outer.unwrap_or(0.0) + elapsed;
    });
    Ok(())
}

/// For packed weights, the shape of the raw ones.
fn shape_of(value: &Value) -> Option<Shape> {
    let matrix = || Some(value.downcast::<matmul::PackedMatrix>()?.shape()[..].into());
    let filters = || Some(value.downcast::<conv::Weights>()?.shape.clone());
    let codes = || Some(value.downcast::<quantized::Packed>()?.shape.clone());
    let tensor = || Some(value.as_tensor().ok()?.shape().into());
    matrix().or_else(filters).or_else(codes).or_else(tensor)
}

fn describe(inputs: &[Option<Shape>], output: &Option<Shape>) -> String {
    let mut text = String::new();
    for shape in inputs.iter().flatten().take(4) {
        let _ = write!(text, "{shape:?} ");
    }
    let _ = output.as_ref().map(|shape| write!(text, "-> {shape:?}"));
    text
}

/// The multiplies and adds of the plain algorithm, for the ops that are made of them.
fn flops(op: &str, inputs: &[Option<Shape>], output: &Option<Shape>) -> Option<f64> {
    let count = |shape: &[usize]| shape.iter().map(|&size| size as f64).product::<f64>();
    let input = |index: usize| inputs.get(index)?.as_deref();
    let from_end = |index: usize, place: usize| Some(*input(index)?.iter().nth_back(place)? as f64);
    let output = output.as_deref()?;
    let products = match op {
        "conv" | "integer_conv" => count(output) * count(input(1)?.get(1..)?),
        "conv_transpose" => count(input(0)?) * count(input(1)?.get(1..)?),
        "attention" | "fused_attention" => {
            count(output.split_last()?.1) * from_end(2, 1)? * (from_end(0, 0)? + from_end(2, 0)?)
        }
        _ if op.ends_with("matmul") => count(output) * from_end(0, 0)?,
        _ => return None,
    };
    Some(2.0 * products)
}
