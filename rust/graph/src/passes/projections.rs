//! Joins products of one input with several weights, such as queries, keys and values, into one.

use tenvoy_tensor::prelude::*;

use super::epilogues::{BIAS, WEIGHTS};
use crate::effects::volatile_values;
use crate::{Graph, Node, ValueId};

/// The joined weights are a copy, made while the parts still exist.
const MAX_JOINED: usize = 4;

pub fn merge(graph: &mut Graph) -> Result<()> {
    let volatile = volatile_values(graph);
    let mut uses = vec![0usize; graph.constants.len()];
    graph.nodes.iter().flat_map(Node::reads).for_each(|id| uses[id] += 1);
    // The first product of each input leads a group of the nodes with like weights.
    let mut leaders = vec![None; graph.constants.len()];
    let mut groups = vec![Vec::new(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        let steady = !node.reads().chain(node.outputs.iter().copied()).any(|id| volatile[id]);
        if let Some(kind) =
            weight_kind(graph, node).filter(|_| steady && uses[node.inputs[WEIGHTS]] == 1)
        {
            let (leader, wanted) = *leaders[node.inputs[0]].get_or_insert((index, kind));
            if kind == wanted && groups[leader].len() < MAX_JOINED {
                groups[leader].push(index);
            }
        }
    }
    let mut nodes: Vec<_> = std::mem::take(&mut graph.nodes).into_iter().map(Some).collect();
    for (index, group) in groups.iter().enumerate() {
        if group.len() > 1 {
            join(graph, group.iter().filter_map(|&member| nodes[member].take()).collect())?;
        }
        graph.nodes.extend(nodes[index].take());
    }
    Ok(())
}

fn bias(graph: &Graph, node: &Node) -> Option<ValueId> {
    node.inputs.get(BIAS).copied().filter(|&id| !matches!(graph.constants[id], Some(Value::None)))
}

/// For a product that has constant weights and nothing else but a constant bias: its depth, and the
/// dtypes of the two. Half-precision weights may have a float32 bias.
fn weight_kind(graph: &Graph, node: &Node) -> Option<(usize, [DType; 2])> {
    let plain = node.op == "matmul"
        && (node.outputs.len(), node.computed_attrs.len()) == (1, 0)
        && node.inputs.len() <= BIAS + 1
        && node.attrs.0.iter().all(|attr| attr.0 == "alpha")
        && node.attrs.peek("alpha").unwrap_or(1.0) == 1.0;
    let weights = graph.constant_tensor(*node.inputs.get(WEIGHTS).filter(|_| plain)?)?;
    let [depth, columns] = weights.dims().ok()?;
    let bias_dtype = match bias(graph, node) {
        Some(id) => graph.constant_tensor(id).filter(|bias| bias.shape() == [columns])?.dtype(),
        None => weights.dtype(),
    };
    Some((depth, [weights.dtype(), bias_dtype]))
}

/// Adds the joined product and a split of its result. The next sweep folds the concatenations.
fn join(graph: &mut Graph, members: Vec<Node>) -> Result<()> {
    let (mut weights, mut biases, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for member in &members {
        let matrix = graph.constant_tensor(member.inputs[WEIGHTS]).expect("weights are constant");
        let (dtype, columns) = (matrix.dtype(), matrix.shape()[1]);
        weights.push(member.inputs[WEIGHTS]);
        sizes.push(columns);
        biases.push(match bias(graph, member) {
            Some(bias) => bias,
            None => graph.add_constant(Tensor::zeros(dtype, &[columns])?),
        });
    }
    let mut inputs = vec![members[0].inputs[0]];
    for parts in [weights, biases] {
        inputs.extend(graph.add_node(Node::new("concat", attrs! { axis: -1 }, &parts), 1));
    }
    let product = Node { name: members[0].name.clone(), ..Node::new("matmul", attrs! {}, &inputs) };
    let joined = graph.add_node(product, 1);
    let outputs = members.iter().map(|member| member.outputs[0]).collect();
    graph
        .nodes
        .push(Node { outputs, ..Node::new("split", attrs! { axis: -1, sizes: sizes }, &joined) });
    Ok(())
}
