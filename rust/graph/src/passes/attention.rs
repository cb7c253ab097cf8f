//! Finds `softmax(adjusted q @ k) @ v`.
//!
//! Whether it is attention depends on shapes that are known only at run time, so the fused node
//! keeps the original nodes as a body, which it runs for any operands that its kernel does not take.

use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Graph, Node, ValueId};

/// The most ops between the product and the softmax.
const MAX_ADJUSTMENTS: usize = 6;

/// The op `fused_attention` so far.
#[derive(Default)]
struct Match {
    queries_and_keys: Vec<ValueId>,
    steps: Vec<&'static str>,
    operands: Vec<ValueId>,
    /// The outputs of the absorbed nodes, each after those that it reads.
    absorbed: Vec<ValueId>,
}

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some(fused) = fused(editor, node) {
        node.replace_with(fused);
    }
    Ok(())
}

fn plain_product(editor: &Editor, node: &Node) -> Option<[ValueId; 2]> {
    let plain = node.op == "matmul" && node.attrs.0.is_empty() && node.computed_attrs.is_empty();
    let [a, b] = node.inputs[..].try_into().ok().filter(|_| plain)?;
    // Constant weights are better packed once.
    editor.constant(b).is_none().then_some([a, b])
}

fn cast_operand(node: &Node) -> Option<ValueId> {
    let to_f32 = node.op == "cast" && node.attrs.peek("dtype") == Some(DType::F32);
    node.inputs.first().copied().filter(|_| to_f32)
}

fn fused(editor: &Editor, node: &Node) -> Option<Node> {
    let [mut weights, values] = plain_product(editor, node)?;
    let mut after_softmax = Vec::new();
    if let Some(source) = cast_operand(editor.sole_producer(weights)?) {
        after_softmax.push(std::mem::replace(&mut weights, source));
    }
    let mut softmax = editor.sole_producer(weights)?;
    let zero_nan = softmax.op == "where";
    if zero_nan {
        let &[test, zero, source] = &softmax.inputs[..] else { return None };
        let is_zero = |zero: &Tensor| {
            zero.rank() == 0
                && zero.item().ok() == Some(0.0)
                && (zero.is_weak() || zero.dtype() == DType::F32)
        };
        let guards = editor.argument(test, "isnan")? == source && is_zero(editor.constant(zero)?);
        softmax = editor.plain_producer(source).filter(|_| guards && editor.uses(source) == 2)?;
        after_softmax.extend([weights, test]);
    }
    let source = softmax.inputs.first().filter(|_| softmax.op == "softmax")?;
    let mut found = scores(editor, *source, MAX_ADJUSTMENTS)?;
    found.absorbed.push(softmax.outputs[0]);
    found.absorbed.extend(after_softmax.into_iter().rev());
    let inputs = [&found.queries_and_keys[..], &[values], &found.operands].concat();
    let axis: i64 = softmax.attrs.peek("axis")?;
    let attrs = attrs! { steps: found.steps, axis: axis, zero_nan: zero_nan };
    let bodies = vec![("otherwise", original(editor, &inputs, &found.absorbed, node)?)];
    Some(Node { bodies, ..Node::new("fused_attention", attrs, &inputs) })
}

/// A `multiply` or `divide` by what is likely one number: the other operand, and that number.
fn scaling(editor: &Editor, node: &Node) -> Option<[ValueId; 2]> {
    let orders = match node.op {
        "multiply" => 2,
        "divide" => 1,
        _ => 0,
    };
    node.both_orders().take(orders).find(|&[_, factor]| match editor.constant(factor) {
        Some(constant) => constant.len() == 1,
        None => editor.facts(factor).from_shapes && editor.facts(factor).min_rank <= 1,
    })
}

fn scores(editor: &Editor, id: ValueId, depth: usize) -> Option<Match> {
    let node = editor.sole_producer(id)?;
    let step = |source, step, operands: &[ValueId]| {
        let mut found = scores(editor, source, depth.checked_sub(1)?)?;
        found.steps.push(step);
        found.operands.extend(operands);
        Some(found)
    };
    let mut found = match (node.op, &node.inputs[..]) {
        ("matmul", _) => {
            let mut found = Match::default();
            for mut operand in plain_product(editor, node)? {
                if let Some(scaled) = editor.sole_producer(operand)
                    && let Some([source, factor]) = scaling(editor, scaled)
                {
                    found.steps.push(scaled.op);
                    found.operands.push(factor);
                    found.absorbed.push(std::mem::replace(&mut operand, source));
                }
                found.queries_and_keys.push(operand);
            }
            found
        }
        ("cast", _) => scores(editor, cast_operand(node)?, depth.checked_sub(1)?)?,
        ("add", _) => node.both_orders().find_map(|[source, mask]| step(source, "add", &[mask]))?,
        ("where", &[test, a, b]) => {
            step(a, "keep", &[test, b]).or_else(|| step(b, "drop", &[test, a]))?
        }
        _ => scaling(editor, node).and_then(|[source, factor]| step(source, node.op, &[factor]))?,
    };
    found.absorbed.push(id);
    Some(found)
}

/// The absorbed nodes and `last` as a graph of `inputs`.
fn original(
    editor: &Editor,
    inputs: &[ValueId],
    absorbed: &[ValueId],
    last: &Node,
) -> Option<Graph> {
    let mut body = Graph::default();
    let mut renamed: Vec<_> = inputs.iter().map(|&id| (id, body.add_input())).collect();
    for node in absorbed.iter().map(|&id| editor.producer(id)).chain([Some(last)]) {
        let mut copy = node?.clone();
        for id in &mut copy.inputs {
            *id = match renamed.iter().find(|pair| pair.0 == *id) {
                Some(pair) => pair.1,
                None => body.add_constant(editor.constant_value(*id)?.clone()),
            };
        }
        let outer = copy.outputs[0];
        body.outputs = body.add_node(copy, 1);
        renamed.push((outer, body.outputs[0]));
    }
    Some(body)
}
