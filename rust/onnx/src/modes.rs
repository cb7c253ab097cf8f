//! Batch norm and dropout, which act one way in training and another in inference.
//!
//! For inference they lower to plain arithmetic, or to nothing. A model that is to be trained keeps
//! each as one op, so that whoever runs the graph can choose the mode.

use std::collections::HashSet;

use tenvoy_tensor::prelude::*;

use crate::order;
use crate::proto::NodeProto;
use crate::site::Site;
use crate::survey::canonical;

fn has_modes(node: &NodeProto) -> bool {
    matches!(node.op_type.as_str(), "BatchNormalization" | "Dropout")
        && canonical(&node.domain).is_empty()
        // Old batch norms may have statistics for each position, and those stay as they are.
        && !node.attribute.iter().any(|a| a.name == "spatial" && a.i.unwrap_or(0) == 0)
}

/// Rewrites nodes that were exported in training mode as they would be for inference. One whose
/// further outputs are read, such as a dropout's mask, stays. `outputs` are those of their graph.
pub fn write_for_inference(nodes: &mut [NodeProto], outputs: &[String]) -> Result<()> {
    let read = nodes.iter().flat_map(order::reads).chain(outputs.iter().map(String::as_str));
    let read: HashSet<&str> = read.filter(|name| !name.is_empty()).collect();
    let is_free = |node: &NodeProto| node.output.iter().skip(1).all(|name| !read.contains(&**name));
    let chosen: Vec<bool> = nodes.iter().map(|node| has_modes(node) && is_free(node)).collect();
    for (node, chosen) in nodes.iter_mut().zip(chosen) {
        if chosen {
            node.output.truncate(1);
            node.input.truncate(if node.op_type == "Dropout" { 2 } else { 5 });
            node.attribute.retain(|attribute| attribute.name != "training_mode");
        }
        for body in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut()) {
            let outputs: Vec<_> = body.output.iter().map(|output| output.name.clone()).collect();
            write_for_inference(&mut body.node, &outputs)?;
        }
        checkpoint(1024)?;
    }
    Ok(())
}

/// The lowering for training of a node that [`write_for_inference`] has left with one output.
pub fn lowering(node: &NodeProto) -> Option<fn(&mut Site) -> Result<()>> {
    let lower = if node.op_type == "Dropout" { dropout } else { batch_norm };
    (has_modes(node) && node.output.len() == 1).then_some(lower)
}

fn batch_norm(n: &mut Site) -> Result<()> {
    ignore(n, &["is_test", "spatial"])?;
    let epsilon = n.attrs.take_or("epsilon", f64::from(1e-5f32))?;
    let momentum = n.attrs.take_or("momentum", f64::from(0.9f32))?;
    let parts = [n.input(3)?, n.input(4)?, n.input(1)?, n.input(2)?];
    let y = n.input(0)?.op("batch_norm").and_all(&parts);
    n.give(y.with("epsilon", epsilon).with("momentum", momentum))
}

fn dropout(n: &mut Site) -> Result<()> {
    // The trainer has a seed of its own.
    ignore(n, &["is_test", "seed"])?;
    let (x, stated) = (n.input(0)?, n.attrs.take_or("ratio", 0.5f64)?);
    n.give(match n.optional(1).present() {
        Some(ratio) => x.op("dropout").and(ratio),
        None => x.op("dropout").and(stated),
    })
}

fn ignore(n: &mut Site, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| n.attrs.take::<Attr>(name).map(drop))
}
