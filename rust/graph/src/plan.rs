//! A graph with its ops bound, ready to run.

use tenvoy_tensor::prelude::*;

use crate::{Graph, Node};

pub struct Plan {
    graph: Graph,
    ops: Vec<Op>,
}

impl Plan {
    pub fn new(mut graph: Graph) -> Result<Self> {
        let bind = |node: &mut Node| bind(node).map_err(|error| error.in_node(&node.name));
        let ops = graph.nodes.iter_mut().map(bind).collect::<Result<_>>()?;
        Ok(Self { graph, ops })
    }

    pub fn run(&self, inputs: &mut [Value]) -> Result<Outputs> {
        let graph = &self.graph;
        let (wanted, given) = (graph.inputs.len(), inputs.len());
        ensure!(wanted == given, Input, "the graph takes {wanted} inputs, not {given}");
        let mut values: Vec<Value> =
            graph.constants.iter().map(|constant| constant.clone().unwrap_or_default()).collect();
        for (&id, input) in graph.inputs.iter().zip(inputs) {
            values[id] = std::mem::take(input);
        }
        for (node, op) in graph.nodes.iter().zip(&self.ops) {
            let mut args: Vec<Value> = node.reads().map(|id| values[id].clone()).collect();
            let outputs = op.run(&mut args).map_err(|e| e.in_op(node.op).in_node(&node.name))?;
            for (&id, output) in node.outputs.iter().zip(outputs.0) {
                values[id] = output;
            }
            checkpoint(256)?;
        }
        Ok(graph.outputs.iter().map(|&id| values[id].clone()).collect::<Vec<_>>().into())
    }

    pub fn into_op(self) -> Result<Op> {
        Op::new(move |args| self.run(args))
    }
}

/// The node's op. Its computed attributes follow its inputs.
fn bind(node: &mut Node) -> Result<Op> {
    let entry = tenvoy_ops::find(node.op)?;
    let mut attrs = node.attrs.clone();
    for (name, body) in node.bodies.drain(..) {
        attrs.set(name, Plan::new(body)?.into_op()?);
    }
    if node.computed_attrs.is_empty() {
        return tenvoy_ops::bind(entry, attrs);
    }
    let (count, computed) = (node.inputs.len(), node.computed_attrs.clone());
    Op::new(move |args| {
        let (inputs, values) = args.split_at_mut(count);
        let mut attrs = attrs.clone();
        for ((name, _), value) in computed.iter().zip(values) {
            attrs.set(*name, Attr::from_value(std::mem::take(value))?);
        }
        let op = (entry.1)(&mut attrs)?;
        attrs.finish()?;
        op.run(inputs)
    })
}
