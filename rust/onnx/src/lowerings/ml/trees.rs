//! Tree ensembles, in the form with node ids and in the newer one with positions.

use tenvoy_ops::call;
use tenvoy_ops::ml::Keys;

use super::{Categories, TRANSFORMS, give_classification, give_regression, take_list, transformed};
use crate::lowerings::prelude::*;

/// In the order of the engine's tests.
const MODES: [&str; 8] = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
    "LEAF",
];
const LEAF: u8 = 7;
/// In the order of the codes that `TreeEnsemble` uses.
const AGGREGATES: [(&str, &str); 4] =
    [("AVERAGE", "mean"), ("SUM", "sum"), ("MIN", "min"), ("MAX", "max")];

/// Takes floats that may also be given as a tensor, which can hold doubles.
fn take_floats(n: &mut Site, name: &str) -> Result<Tensor> {
    let (list, tensor) =
        (take_list(n, name, DType::F64)?, take_list(n, &format!("{name}_as_tensor"), DType::F64)?);
    ensure!(list.is_empty() || tensor.is_empty(), Model, "{name} is given twice");
    Ok(if list.is_empty() { tensor } else { list })
}

fn take_missing_passes(n: &mut Site, count: usize) -> Result<Tensor> {
    let flags = take_list(n, "nodes_missing_value_tracks_true", DType::U8)?;
    if flags.is_empty() { Tensor::zeros(DType::U8, &[count]) } else { Ok(flags) }
}

/// One number for each pair of a tree and a node in it.
fn node_keys(trees: &Tensor, nodes: &Tensor) -> Result<Tensor> {
    ensure!(trees.len() == nodes.len(), Model, "the trees' lists differ in length");
    Tensor::build(&[trees.len()], |keys| {
        for ((key, &tree), &node) in
            keys.iter_mut().zip(trees.slice::<i64>()).zip(nodes.slice::<i64>())
        {
            let fits = i32::try_from(tree).is_ok() && i32::try_from(node).is_ok();
            ensure!(fits, Model, "node {node} of tree {tree} has too large an id");
            *key = tree << 32 | node & 0xFFFF_FFFF;
        }
        Ok(())
    })
}

/// The form with node ids, whose weights' attributes start with `prefix`.
fn by_ids<'a>(n: &mut Site<'a, '_>, prefix: &str) -> Result<Var<'a>> {
    let mut integers = |name: &str| take_list(n, name, DType::I64);
    let trees = integers("nodes_treeids")?;
    let nodes = Keys::new(&node_keys(&trees, &integers("nodes_nodeids")?)?)?;
    let if_true = nodes.positions(&node_keys(&trees, &integers("nodes_truenodeids")?)?)?;
    let if_false = nodes.positions(&node_keys(&trees, &integers("nodes_falsenodeids")?)?)?;
    let weighted = node_keys(
        &integers(&format!("{prefix}_treeids"))?,
        &integers(&format!("{prefix}_nodeids"))?,
    )?;
    let features = integers("nodes_featureids")?;
    let tests = n.take_choices("nodes_modes", &MODES)?;
    // A tree's first node is its root.
    let backwards =
        Keys::new(&trees.stepped(0, trees.len().saturating_sub(1), trees.len(), -1)?)?;
    let from_end = backwards.positions(&trees)?;
    let is_first = |&(at, &from_end): &(usize, &i64)| at + from_end as usize + 1 == trees.len();
    let roots: Vec<i64> =
        from_end.slice().iter().enumerate().filter(is_first).map(|root| root.0 as i64).collect();
    // Only a hint for laying out the nodes.
    take_floats(n, "nodes_hitrates")?;
    let attrs = attrs! {
        roots: Tensor::vector(&roots)?,
        tests: tests,
        features: features,
        thresholds: take_floats(n, "nodes_values")?,
        if_true: if_true,
        if_false: if_false,
        missing_passes: take_missing_passes(n, trees.len())?,
        weight_leaves: nodes.positions(&weighted)?,
        dtype: DType::F32,
    };
    Ok(n.input(0)?.op("tree_ensemble").with_all(attrs))
}

pub fn regressor(n: &mut Site) -> Result<()> {
    let aggregate =
        n.attrs.choice("aggregate_function", &[1, 0, 2, 3].map(|code| AGGREGATES[code]))?;
    let attrs = attrs! {
        weight_targets: take_list(n, "target_ids", DType::I64)?,
        weights: take_floats(n, "target_weights")?,
        base: take_floats(n, "base_values")?,
        targets: n.attrs.take_or::<i64>("n_targets", 1)?,
        aggregate: aggregate,
    };
    let scores = by_ids(n, "target")?.with_all(attrs);
    give_regression(n, scores)
}

pub fn classifier(n: &mut Site) -> Result<()> {
    let labels = Categories::take(n, "classlabels_int64s", "classlabels_strings")?;
    let (mut classes, weights) =
        (take_list(n, "class_ids", DType::I64)?, take_floats(n, "class_weights")?);
    let (mut base, mut targets) = (take_floats(n, "base_values")?, labels.values.len());
    // With two classes, exporters give one score, under either class.
    if let (2, &[first @ (0 | 1), ref rest @ ..]) = (targets, classes.slice::<i64>())
        && rest.iter().all(|&class| class == first)
    {
        (classes, targets) = (Tensor::zeros(DType::I64, classes.shape())?, 1);
        if base.len() == 2 {
            base = base.narrowed(0, first as usize, 1)?;
        }
    }
    let never_negative = weights.slice::<f64>().iter().all(|&weight| weight >= 0.0);
    let attrs = attrs! { weight_targets: classes, weights: weights, base: base, targets: targets };
    let scores = by_ids(n, "class")?.with_all(attrs);
    give_classification(n, scores, targets, labels, never_negative)
}

fn take_code(
    n: &mut Site,
    name: &str,
    default: usize,
    names: &[(&str, &'static str)],
) -> Result<&'static str> {
    let code = n.attrs.take_or(name, default)?;
    names.get(code).map(|name| name.1).ok_or_else(|| error!(Model, "there is no {name} {code}"))
}

/// Here leaves are numbered apart; they become nodes after the branches.
pub fn tree_ensemble(n: &mut Site) -> Result<()> {
    let (modes, weights) =
        (take_list(n, "nodes_modes", DType::U8)?, take_list(n, "leaf_weights", DType::F64)?);
    let (branches, leaves) = (modes.len(), weights.len());
    ensure!(!modes.slice::<u8>().contains(&LEAF), Model, "there is no mode {LEAF}");
    let extended = |list: Tensor, value: u8| {
        call("pad", attrs! { pads: [0, leaves], value: i64::from(value) }, &[&list])
    };
    let mut children = |side: &str| {
        let ids = take_list(n, &format!("nodes_{side}nodeids"), DType::I64)?;
        let is_leaf = take_list(n, &format!("nodes_{side}leafs"), DType::I64)?;
        ensure!(ids.len() == is_leaf.len(), Model, "the trees' lists differ in length");
        let nodes = Buffer::from_fn(ids.len(), |at| {
            match (ids.slice::<i64>()[at], is_leaf.slice::<i64>()[at]) {
                (id, 0) if id < branches as i64 => id,
                (id @ 0.., 1) => id.saturating_add(branches as i64),
                _ => -1,
            }
        })?;
        extended(Tensor::from_buffer(DType::I64, ids.shape(), nodes)?, 0)
    };
    let (if_true, if_false) = (children("true")?, children("false")?);
    // Only a hint for laying out the nodes.
    take_list(n, "nodes_hitrates", DType::F64)?;
    let leaf_nodes = attrs! { start: branches, stop: branches + leaves, step: 1 };
    let attrs = attrs! {
        roots: take_list(n, "tree_roots", DType::I64)?,
        tests: extended(modes, LEAF)?,
        features: extended(take_list(n, "nodes_featureids", DType::I64)?, 0)?,
        thresholds: extended(take_list(n, "nodes_splits", DType::F64)?, 0)?,
        if_true: if_true,
        if_false: if_false,
        missing_passes: extended(take_missing_passes(n, branches)?, 0)?,
        members: take_list(n, "membership_values", DType::F64)?,
        weight_leaves: call("arange", leaf_nodes, &[])?,
        weight_targets: take_list(n, "leaf_targetids", DType::I64)?,
        weights: weights,
        targets: n.attrs.take_or::<i64>("n_targets", 1)?,
        aggregate: take_code(n, "aggregate_function", 1, &AGGREGATES)?,
    };
    let transform = take_code(n, "post_transform", 0, &TRANSFORMS)?;
    n.give(transformed(n.input(0)?.op("tree_ensemble").with_all(attrs), transform))
}
