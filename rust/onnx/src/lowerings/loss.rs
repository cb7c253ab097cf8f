//! Classification losses.

use super::prelude::*;

pub const OPS: &[Lowering] =
    &[("NegativeLogLikelihoodLoss", likelihood), ("SoftmaxCrossEntropyLoss", cross_entropy)];

fn likelihood(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    loss(n, x.widened()).and_then(|loss| n.give(loss.narrowed_like(x)))
}

fn cross_entropy(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    let log_probabilities = x.widened().op("log_softmax").with("axis", 1);
    let outputs = [loss(n, log_probabilities)?, log_probabilities];
    n.give_all(&outputs.map(|output| output.narrowed_like(x)))
}

fn loss<'a>(n: &mut Site<'a, '_>, log_probabilities: Var<'a>) -> Result<Var<'a>> {
    let labels = n.input(1)?.cast(DType::I64);
    let ignored =
        n.attrs.take::<Option<i64>>("ignore_index")?.map(|label| labels.op("equal").and(label));
    let counted = |x: Var<'a>| ignored.map_or(x, |ignored| ignored.choose(0, x));
    let labels = counted(labels);
    let picked = log_probabilities
        .op("gather_elements")
        .and(labels.unsqueeze([1]))
        .with("axis", 1)
        .squeeze([1]);
    let weights = match n.optional(2).present() {
        Some(weights) => weights.widened().op("gather").and(labels),
        None => picked.filled(1),
    };
    let losses = counted(-picked * weights);
    let total = |x: Var<'a>| x.op("sum").with("keepdims", false);
    Ok(match n.attrs.choice("reduction", &["mean", "sum", "none"].map(|name| (name, name)))? {
        "mean" => total(losses) / total(counted(weights)),
        "sum" => total(losses),
        _ => losses,
    })
}
