//! What a graph that carries caches needs in order to be stepped quickly.

use tenvoy_ops::attention::cached::input;
use tenvoy_tensor::prelude::*;

use crate::editor::rewrite;
use crate::{Graph, Node, Plan, ValueId};

/// Other plans of a decoder, on the same weights and inputs as its own.
pub struct Decoder {
    /// The place of the logits among the outputs.
    pub logits: usize,
    /// Computes only the last row of the logits, wherever it can tell how.
    pub last_row: Plan,
    /// Gives the last positions that the run would use in the caches `trimmable`, which it ignores.
    pub last_positions: Plan,
    /// The inputs whose positions past those have no effect on any result.
    pub trimmable: Vec<usize>,
    /// The inputs and outputs that are float32 to the host, but may be float16 within a state.
    pub halved: [Vec<usize>; 2],
}

impl Decoder {
    /// Lets the graph's caches grow in place. `None` if it has none.
    pub fn of(graph: &mut Graph, logits: usize) -> Result<Option<Self>> {
        if graph.outputs.len() < 2 || !let_caches_grow(graph) {
            return Ok(None);
        }
        let (trimmable, outputs) = trimmable_caches(graph);
        let halved =
            if graph.may_round { halve_caches(graph, &trimmable) } else { [vec![], vec![]] };
        let mut shortened = graph.clone();
        keep_last_row(&mut shortened, logits);
        let mut positions = Graph { outputs, ..graph.clone() };
        rewrite(&mut positions, &[], &mut 0)?;
        let (last_row, last_positions) = (Plan::new(shortened)?, Plan::new(positions)?);
        Ok(Some(Self { logits, last_row, last_positions, trimmable, halved }))
    }
}

/// Whether the graph, or a branch in it, appends to one of its inputs.
fn let_caches_grow(graph: &mut Graph) -> bool {
    let mut is_input = vec![false; graph.constants.len()];
    graph.inputs.iter().for_each(|&id| is_input[id] = true);
    let mut found = false;
    for node in &mut graph.nodes {
        if node.op == "concat" && matches!(node.inputs[..], [past, _] if is_input[past]) {
            node.op = "extend";
        }
        found |= matches!(node.op, "extend" | "append_cache" | "cached_attention");
        for (_, body) in node.bodies.iter_mut().filter(|_| node.op == "branch") {
            found |= let_caches_grow(body);
        }
    }
    found
}

fn use_counts(graph: &Graph) -> Vec<usize> {
    let mut uses = vec![0; graph.constants.len()];
    let reads = graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied());
    reads.for_each(|id| uses[id] += 1);
    uses
}

/// The inputs that only attention reads, as caches, and the values that say how far it reads them.
fn trimmable_caches(graph: &Graph) -> (Vec<usize>, Vec<ValueId>) {
    let layers = || {
        graph
            .nodes
            .iter()
            .filter(|node| node.op == "cached_attention" && node.attrs.peek("evicts") != Some(true))
    };
    let mut other_uses = use_counts(graph);
    graph.outputs.iter().for_each(|&id| other_uses[id] -= 1);
    for node in layers() {
        node.inputs[input::PAST..][..2].iter().for_each(|&id| other_uses[id] -= 1);
    }
    let mut is_trimmable: Vec<_> = other_uses.iter().map(|&uses| uses == 0).collect();
    // A later layer may share a cache by taking an earlier one's present as its past.
    for node in layers().rev() {
        for (&past, &present) in node.inputs[input::PAST..].iter().zip(&node.outputs[1..]) {
            is_trimmable[past] &= is_trimmable[present];
        }
    }
    let mut is_past = vec![false; graph.constants.len()];
    layers().flat_map(|node| &node.inputs[input::PAST..][..2]).for_each(|&id| is_past[id] = true);
    let is_cache =
        |&index: &usize| is_past[graph.inputs[index]] && is_trimmable[graph.inputs[index]];
    let last_positions = layers().map(|node| node.inputs[input::LAST]);
    ((0..graph.inputs.len()).filter(is_cache).collect(), last_positions.collect())
}

/// Lets attention keep the float32 caches among those inputs in float16. Gives the places of the
/// inputs and of the outputs that this affects.
fn halve_caches(graph: &mut Graph, private: &[usize]) -> [Vec<usize>; 2] {
    let [mut is_single, mut is_halved] = [(); 2].map(|()| vec![false; graph.constants.len()]);
    graph.promises.iter().for_each(|&(id, dtype, _)| is_single[id] = dtype == DType::F32);
    private.iter().map(|&at| graph.inputs[at]).for_each(|id| is_halved[id] = is_single[id]);
    for node in graph.nodes.iter_mut().filter(|node| node.op == "cached_attention") {
        let caches = [0, 1].map(|part| node.inputs[input::PAST + part]);
        // The keys and the values are read together, so they must agree.
        let halves = caches.iter().all(|&id| is_halved[id]);
        node.attrs.set("in_halves", halves);
        node.outputs[1..].iter().for_each(|&id| is_halved[id] = halves);
    }
    [&graph.inputs, &graph.outputs]
        .map(|ids| (0..ids.len()).filter(|&at| is_halved[ids[at]]).collect())
}

/// Cuts the values that lead to an output down to their last rows, as early as is certainly right.
/// The output may still have more rows than that one.
fn keep_last_row(graph: &mut Graph, output: usize) {
    let Some(&logits) = graph.outputs.get(output) else { return };
    let uses = use_counts(graph);
    let mut is_cut = vec![false; uses.len()];
    is_cut[logits] = uses[logits] == 1;
    let mut reversed = Vec::new();
    while let Some(mut node) = graph.nodes.pop() {
        let mut cuts = Vec::new();
        match node.outputs.iter().position(|&id| is_cut[id]) {
            Some(output) if node.op == "branch" => {
                node.bodies.iter_mut().for_each(|body| keep_last_row(&mut body.1, output));
            }
            Some(0) if node.outputs.len() == 1 => {
                for at in operands_by_row(graph, &node) {
                    let whole = node.inputs[at];
                    if !matches!(graph.constants[whole], Some(Value::None)) {
                        is_cut[whole] = uses[whole] == 1;
                        node.inputs[at] = graph.add_value();
                        let cut = Node::new("last_row", attrs! {}, &[whole]);
                        cuts.push(Node { outputs: vec![node.inputs[at]], ..cut });
                    }
                }
            }
            _ => {}
        }
        reversed.push(node);
        reversed.extend(cuts);
    }
    reversed.reverse();
    graph.nodes = reversed;
}

/// The inputs of a node whose rows each give one row of its output, if it works row by row.
fn operands_by_row(graph: &Graph, node: &Node) -> Vec<usize> {
    let has_matrix = || match node.inputs.get(1).and_then(|&id| graph.constants[id].as_ref()) {
        Some(Value::Tensor(weights)) => weights.rank() == 2,
        weights => matches!(weights, Some(Value::Object(_))),
    };
    let all = 0..node.inputs.len();
    match node.op {
        _ if !node.computed_attrs.is_empty() => vec![],
        "matmul" | "nbits_matmul" if has_matrix() => all.filter(|&at| at != 1).collect(),
        "cast" | "identity" | "elementwise" => all.collect(),
        op if tenvoy_ops::elementwise::is_fusable(op) => all.collect(),
        _ => vec![],
    }
}
