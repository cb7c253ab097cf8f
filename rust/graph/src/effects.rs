//! What a node does besides giving its outputs, which limits how it may be rewritten.

use tenvoy_tensor::Memory;
use tenvoy_tensor::prelude::*;

use crate::{Graph, Node, ValueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The outputs depend on the inputs alone.
    Pure,
    /// Must run exactly as often as written: it draws random numbers, or only checks its inputs.
    Pinned,
    /// Overwrites an input.
    Writes,
}

pub fn in_family(node: &Node, family: &[Entry]) -> bool {
    family.iter().any(|entry| entry.name == node.op)
}

pub fn effect(node: &Node) -> Effect {
    if !written(node).is_empty() {
        Effect::Writes
    } else if node.outputs.is_empty() || node.is(|op| op.random) {
        Effect::Pinned
    } else {
        effect_of_bodies(node)
    }
}

fn effect_of_bodies(node: &Node) -> Effect {
    let nested = node.bodies.iter().flat_map(|body| &body.1.nodes);
    nested.map(effect).max().unwrap_or(Effect::Pure)
}

/// The inputs that a node overwrites.
fn written(node: &Node) -> &[ValueId] {
    &node.inputs[node.entry().map_or(0..0, |op| op.written(&node.attrs, node.inputs.len()))]
}

/// Whether an output may share memory with an input.
fn may_alias(node: &Node) -> bool {
    !node.is(|op| op.memory == Memory::Fresh) || !written(node).is_empty()
}

/// Marks each value whose memory some node may overwrite.
pub fn volatile_values(graph: &Graph) -> Vec<bool> {
    let mut volatile = vec![false; graph.constants.len()];
    for node in graph.nodes.iter().rev() {
        let aliased = node.outputs.iter().any(|&id| volatile[id]) && may_alias(node);
        let all = aliased || effect_of_bodies(node) == Effect::Writes;
        for &id in if all { &node.inputs } else { written(node) } {
            volatile[id] = true;
        }
    }
    // A caller may pass views of one tensor as several inputs.
    if graph.inputs.iter().any(|&id| volatile[id]) {
        graph.inputs.iter().for_each(|&id| volatile[id] = true);
    }
    for node in &graph.nodes {
        if node.inputs.iter().any(|&id| volatile[id]) && may_alias(node) {
            node.outputs.iter().for_each(|&id| volatile[id] = true);
        }
    }
    volatile
}
