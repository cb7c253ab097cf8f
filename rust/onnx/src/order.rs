//! Puts nodes after those that they read. The standard asks for that, but not all exporters comply.

use std::collections::HashMap;

use tenvoy_tensor::prelude::*;

use crate::proto::{GraphProto, NodeProto};

pub fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().filter_map(|attribute| attribute.g.as_deref())
}

fn producers(nodes: &[NodeProto]) -> HashMap<&str, usize> {
    let mut producers = HashMap::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        producers.extend(node.output.iter().map(|name| (name.as_str(), index)));
    }
    producers.remove("");
    producers
}

/// The names that a node reads, itself or from within its subgraphs.
pub fn reads(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    for graph in subgraphs(node) {
        let mut own = producers(&graph.node);
        own.extend(graph.input.iter().map(|input| (input.name.as_str(), 0)));
        own.extend(graph.initializer.iter().map(|tensor| (tensor.name.as_str(), 0)));
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        let read = graph.node.iter().flat_map(reads).chain(outputs);
        names.extend(read.filter(|name| !own.contains_key(name)));
    }
    names
}

/// Keeps an order that is already right. In a cycle, some node comes before what it reads.
pub fn sorted(nodes: &[NodeProto]) -> Result<Vec<&NodeProto>> {
    let producers = producers(nodes);
    let mut seen = vec![false; nodes.len()];
    let mut order = Vec::with_capacity(nodes.len());
    let mut path = vec![];
    for first in 0..nodes.len() {
        let mut next = Some(first);
        loop {
            checkpoint(128)?;
            if let Some(index) = next.filter(|&index| !seen[index]) {
                seen[index] = true;
                path.push((&nodes[index], reads(&nodes[index])));
            }
            let Some((node, unvisited)) = path.last_mut() else { break };
            next = match unvisited.pop() {
                Some(name) => producers.get(name).copied(),
                None => {
                    order.push(*node);
                    path.pop();
                    None
                }
            };
        }
    }
    Ok(order)
}
