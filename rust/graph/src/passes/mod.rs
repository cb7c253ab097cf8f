//! The rewrites that make a graph quicker, one kind in each file. They may change rounding, and
//! nothing else. This file holds the order in which they run.

mod activations;
mod attention;
mod elementwise;
mod epilogues;
mod fold;
mod halves;
mod norms;
mod pack;
mod projections;
mod quantized;
mod simplify;
mod softmax;
mod views;

pub use fold::fold_or_merge;
use tenvoy_tensor::prelude::*;

use crate::Graph;
use crate::editor::{Rule, rewrite};

/// Each list is one sweep through the graph, which tries its rules in order on each node.
const SWEEPS: &[&[Rule]] = &[
    &[fold::fix_attributes, simplify::simplify, halves::read_narrow, fold::fold_all_but_weights],
    quantized::EARLY,
    &[
        fold::fix_attributes,
        fold_or_merge,
        activations::fuse,
        norms::fuse,
        norms::group_in_place,
        softmax::fuse,
        attention::measure_stand_in,
        attention::fuse,
    ],
    &[views::sink, simplify::simplify],
    &[epilogues::absorb_padding, epilogues::fuse, norms::absorb_scale_and_bias],
];
/// Packed weights are opaque to the other rules, so packing comes last.
const LAST_SWEEP: &[Rule] = &[
    fold_or_merge,
    halves::round_table,
    pack::pack,
    quantized::pack,
    quantized::absorb_quantize,
    norms::absorb_residual,
    elementwise::fuse,
];

pub fn optimize(graph: &mut Graph) -> Result<()> {
    optimize_within(graph, &mut { fold::FOLDING_BUDGET })
}

fn optimize_within(graph: &mut Graph, folding_budget: &mut usize) -> Result<()> {
    for (_, body) in graph.nodes.iter_mut().flat_map(|node| &mut node.bodies) {
        body.may_round = graph.may_round;
        optimize_within(body, folding_budget)?;
    }
    for rules in SWEEPS {
        rewrite(graph, rules, folding_budget)?;
    }
    projections::merge(graph)?;
    rewrite(graph, LAST_SWEEP, folding_budget)
}
