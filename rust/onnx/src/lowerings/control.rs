//! Branches and loops.

use super::prelude::*;
use crate::facts::Fact;
use crate::proto::ValueInfoProto;
use crate::scope::Body;

pub const OPS: &[Lowering] =
    &[("If", branch), ("Loop", repeat), ("Scan", scan), ("SequenceMap", sequence_map)];

/// Fails unless the body declares `inputs` and gives at least `outputs`.
pub fn check_arity(body: &Body, inputs: usize, outputs: usize) -> Result<()> {
    let (takes, gives) = (body.graph.inputs.len() - body.captures.len(), body.graph.outputs.len());
    ensure!(takes == inputs, Model, "the subgraph takes {takes} inputs, not {inputs}");
    ensure!(gives >= outputs, Model, "the subgraph gives {gives} outputs, not {outputs}");
    Ok(())
}

/// Gives the outputs of `run`, of which some are strings.
fn give_results(n: &Site, run: Var, is_text: &[bool]) -> Result<()> {
    let outputs = run.outputs(n.output_count());
    for (output, &is_text) in outputs.iter().zip(is_text) {
        output.text_if(is_text);
    }
    n.give_all(&outputs)
}

fn branch(n: &mut Site) -> Result<()> {
    let (yes, no, count) = (n.body("then_branch")?.0, n.body("else_branch")?.0, n.output_count());
    check_arity(&yes, 0, count)?;
    check_arity(&no, 0, count)?;
    let is_text = yes.gives_text.clone();
    let chosen = n.input(0)?.op("branch").and_all(&yes.captures).and_all(&no.captures);
    let chosen = chosen.with("then_inputs", yes.captures.len()).with("then", yes).with("else", no);
    give_results(n, chosen, &is_text)
}

/// What each stacked output is after no trips: only its declaration can tell.
fn empty_stacks(outputs: &[ValueInfoProto]) -> Result<Vec<Tensor>> {
    let empty = |info: &ValueInfoProto| {
        let dims = info.dims().unwrap_or_default().iter();
        let sizes = dims.map(|dim| shape::size(dim.dim_value.unwrap_or(0)).unwrap_or(0));
        let sizes: Shape = std::iter::once(0).chain(sizes).collect();
        Tensor::zeros(Fact::declared(info).dtype.unwrap_or(DType::F32), &sizes)
    };
    outputs.iter().map(empty).collect()
}

fn repeat(n: &mut Site) -> Result<()> {
    let ((body, proto), carried, count) = (n.body("body")?, n.inputs(2), n.output_count());
    check_arity(&body, 2 + carried.len(), 1 + count.max(carried.len()))?;
    let attrs =
        attrs! { carried: carried.len(), empty: empty_stacks(&proto.output[1 + carried.len()..])? };
    let run = n.optional(0).op("loop").and(n.optional(1)).and_all(&carried).and_all(&body.captures);
    let is_text = body.gives_text[1..].to_vec();
    give_results(n, run.with_all(attrs).with("body", body), &is_text)
}

fn scan(n: &mut Site) -> Result<()> {
    let ((body, proto), count) = (n.body("body")?, n.output_count());
    let batched = n.opset < 9;
    let (inputs, scanned) = (n.inputs(batched.into()), n.attrs.take::<usize>("num_scan_inputs")?);
    ensure!((1..=inputs.len()).contains(&scanned), Model, "cannot scan {scanned} of the inputs");
    let carried = inputs.len() - scanned;
    check_arity(&body, inputs.len(), count.max(carried))?;
    let mut attrs = attrs! { carried: carried, scanned: scanned, empty: empty_stacks(&proto.output[carried..])? };
    let lists: &[_] = match batched {
        true => &[("directions", "reverse_inputs")],
        false => &[
            ("scan_input_axes", "input_axes"),
            ("scan_input_directions", "reverse_inputs"),
            ("scan_output_axes", "output_axes"),
            ("scan_output_directions", "reverse_outputs"),
        ],
    };
    for &(theirs, ours) in lists {
        attrs.set(ours, n.attrs.take_or::<Vec<i64>>(theirs, vec![])?);
    }
    let run = if batched { n.optional(0).op("batched_scan") } else { n.builder.op("scan") };
    let run = run.and_all(&inputs).and_all(&body.captures).with_all(attrs);
    let is_text = body.gives_text.clone();
    give_results(n, run.with("body", body), &is_text)
}

fn sequence_map(n: &mut Site) -> Result<()> {
    let (body, inputs, count) = (n.body("body")?.0, n.inputs(0), n.output_count());
    check_arity(&body, inputs.len(), count)?;
    let is_text = body.gives_text.clone();
    let run = n.builder.op("sequence_map").and_all(&inputs).and_all(&body.captures);
    let run = run.with("mapped", inputs.len()).with("outputs", count).with("body", body);
    give_results(n, run, &is_text)
}
