//! Finds `softmax(adjusted q @ k) @ v`.
//!
//! Whether it is attention depends on shapes that are known only at run time, so the fused node
//! keeps the original nodes as a body, which it runs for any operands that its kernel does not take.

use tenvoy_tensor::prelude::*;

use super::views::permutation;
use crate::editor::Editor;
use crate::{Graph, Node, ValueId};

/// The most ops between the product and the softmax.
const MAX_ADJUSTMENTS: usize = 6;

/// What has been matched so far. Its fields become the inputs and steps of a `fused_attention`
/// node.
#[derive(Default)]
struct Match {
    /// Queries, transposed keys and values.
    factors: Vec<ValueId>,
    steps: Vec<&'static str>,
    operands: Vec<ValueId>,
    /// The outputs of the absorbed nodes, each after those that it reads.
    absorbed: Vec<ValueId>,
}

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let Some((mut found, attrs)) = weighted_sum(editor, node) else { return Ok(()) };
    absorb_repeats(editor, &mut found)?;
    let inputs = [found.factors, found.operands].concat();
    if let Some(body) = original(editor, &inputs, &found.absorbed, node) {
        let fused = Node::new("fused_attention", attrs.with("steps", found.steps), &inputs);
        node.replace_with(Node { bodies: vec![("otherwise", body)], ..fused });
    }
    Ok(())
}

/// The reshape of a broadcast, which is how exporters repeat the heads of grouped attention.
fn repeat<'a>(editor: &'a Editor, id: ValueId) -> Option<&'a Node> {
    let node = editor.producer(id).filter(|node| node.op == "reshape")?;
    editor
        .producer(*node.inputs.first()?)
        .filter(|source| source.op == "broadcast_to")
        .and(Some(node))
}

/// Takes the shape of a [`repeat`] from a stand-in, so that attention is left its only reader.
pub fn measure_stand_in(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let ("shape", &[x]) = (node.op, &node.inputs[..]) else { return Ok(()) };
    let Some(mut reshape) = repeat(editor, x).cloned() else { return Ok(()) };
    if !editor.facts(reshape.inputs[0]).from_shapes {
        let shape = editor.emit_op("shape", attrs! {}, &reshape.inputs[..1])?;
        let mut stand_in =
            Node::new("broadcast_to", attrs! {}, &[editor.add_constant(Tensor::scalar(0u8)?)]);
        stand_in.computed_attrs.push(("shape", shape));
        reshape.inputs[0] = editor.emit(stand_in)?;
        node.inputs[0] = editor.emit(reshape)?;
    }
    Ok(())
}

/// Reads repeated keys and values before they are copied.
fn absorb_repeats(editor: &mut Editor, found: &mut Match) -> Result<()> {
    let (transposed, values) = (found.factors[1], found.factors[2]);
    let permute = editor.sole_producer(transposed).filter(|node| node.op == "permute");
    let permute =
        permute.filter(|node| permutation(node).is_some_and(|axes| axes[..] == [0, 1, 3, 2]));
    let Some(&keys) = permute.and_then(|node| node.inputs.first()) else { return Ok(()) };
    let (Some(a), Some(b)) = (repeat(editor, keys), repeat(editor, values)) else { return Ok(()) };
    let mut shapes = Vec::new();
    let reshapes = [a.clone(), b.clone()];
    for reshape in &reshapes {
        shapes.push(match (&reshape.computed_attrs[..], reshape.attrs.peek::<Vec<i64>>("shape")) {
            (&[("shape", shape)], _) => shape,
            ([], Some(sizes)) => editor.add_constant(Tensor::vector(&sizes)?),
            _ => return Ok(()),
        });
    }
    found.factors.splice(1.., reshapes.map(|reshape| reshape.inputs[0]));
    found.steps.insert(0, "repeat");
    found.operands.splice(..0, shapes);
    found.absorbed.splice(..0, [keys, transposed, values]);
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

fn weighted_sum(editor: &Editor, node: &Node) -> Option<(Match, Attrs)> {
    let [mut weights, values] = plain_product(editor, node)?;
    let mut after_softmax = Vec::new();
    if let Some(source) = editor.sole_producer(weights).and_then(cast_operand) {
        after_softmax.push(std::mem::replace(&mut weights, source));
    }
    let guard = editor.sole_producer(weights).and_then(|guard| nan_guard(editor, guard));
    if let Some([test, source]) = guard {
        after_softmax.extend([std::mem::replace(&mut weights, source), test]);
    }
    (editor.uses(weights) == 1 + usize::from(guard.is_some())).then_some(())?;
    let (mut found, axis) = softmax(editor, weights)?;
    found.absorbed.extend(after_softmax.into_iter().rev());
    found.factors.push(values);
    Some((found, attrs! { axis: axis, zero_nan: guard.is_some() }))
}

/// The test and the `x` of `where(isnan(x), 0, x)`.
fn nan_guard(editor: &Editor, node: &Node) -> Option<[ValueId; 2]> {
    let ("where", &[test, zero, x]) = (node.op, &node.inputs[..]) else { return None };
    let zero = editor.constant(zero).filter(|zero| zero.is_weak() || zero.dtype() == DType::F32)?;
    let guards = zero.rank() <= 2 && zero.item().ok() == Some(0.0);
    (guards && editor.argument(test, "isnan")? == x).then_some([test, x])
}

/// The match up to a softmax, and the axis that must turn out to be the last.
fn softmax(editor: &Editor, id: ValueId) -> Option<(Match, i64)> {
    let last = editor.producer(id)?;
    let (mut source, mut axis) = (*last.inputs.first()?, last.attrs.peek("axis"));
    let mut absorbed = vec![id];
    if let ("reshape", &[(_, shape)]) = (last.op, &last.computed_attrs[..]) {
        // Before opset 13, a softmax is over a flattened copy.
        let only = |id, op| editor.sole_producer(id).filter(|node| node.op == op);
        let softmax =
            only(source, "softmax").filter(|node| node.attrs.peek("axis") == Some(-1i64))?;
        let flat = *softmax.inputs.first()?;
        let (flatten, measure) = (only(flat, "flatten")?, only(shape, "shape")?);
        absorbed = vec![flat, source, shape, id];
        (source, axis) = (*flatten.inputs.first()?, flatten.attrs.peek("axis"));
        (measure.attrs.0.is_empty() && measure.inputs == [source] && editor.uses(source) == 2)
            .then_some(())?;
    } else if editor.made_by(id, "softmax").is_none() || editor.uses(source) != 1 {
        return None;
    }
    let mut found = scores(editor, source, MAX_ADJUSTMENTS)?;
    found.absorbed.extend(absorbed);
    Some((found, axis?))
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
    let node = editor.plain_producer(id)?;
    let earlier = |id| scores(editor, id, depth.checked_sub(1).filter(|_| editor.uses(id) == 1)?);
    let step = |source, step, operands: &[ValueId]| {
        let mut found = earlier(source)?;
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
                found.factors.push(operand);
            }
            found
        }
        ("cast", _) => earlier(cast_operand(node)?)?,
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
        for id in
            copy.inputs.iter_mut().chain(copy.computed_attrs.iter_mut().map(|attr| &mut attr.1))
        {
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
