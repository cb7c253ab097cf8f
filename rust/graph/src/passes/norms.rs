//! Finds layer and RMS norms, and gives them the scale, bias and residual beside them.

use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Node, ValueId};

const SCALE: usize = 1;
const BIAS: usize = 2;
const RESIDUAL: usize = 3;

/// `sqrt(mean(square(x)) + epsilon)`, or with the variance if `centered`.
struct Deviation {
    x: ValueId,
    centered: bool,
    axes: Vec<i64>,
    epsilon: f64,
}

impl Deviation {
    fn norm(&self, parameters: &[ValueId]) -> Node {
        let op = if self.centered { "layer_norm" } else { "rms_norm" };
        let attrs = attrs! { axes: self.axes.clone(), epsilon: self.epsilon };
        Node::new(op, attrs, &[&[self.x], parameters].concat())
    }
}

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let norm = match node.op {
        "multiply" | "divide" => scaled_by_deviation(editor, node),
        "add" => node.both_orders().find_map(|terms| expanded_layer_norm(editor, terms)),
        _ => None,
    };
    if let Some(norm) = norm {
        node.replace_with(norm);
    }
    Ok(())
}

/// `(x - mean) / deviation * scale`, with the factors in any order and the scale optional.
fn scaled_by_deviation(editor: &Editor, node: &Node) -> Option<Node> {
    let mut product = editor.product(node).filter(|product| product.coefficient == 1.0)?;
    let alone = |id| Some(id).filter(|&id| editor.uses(id) == 1);
    let deviation = match product.divisors[..] {
        [divisor] => deviation(editor, alone(divisor)?)?,
        [] => {
            let mut factors = product.factors.iter().enumerate();
            let (index, found) = factors
                .find_map(|(index, &id)| Some((index, inverse_deviation(editor, alone(id)?)?)))?;
            product.factors.remove(index);
            found
        }
        _ => return None,
    };
    let is_numerator = |&id: &ValueId| match deviation.centered {
        true => centered(editor, id, &deviation.axes) == Some(deviation.x),
        false => id == deviation.x,
    };
    product.factors.remove(product.factors.iter().position(is_numerator)?);
    (product.factors.len() <= 1).then(|| deviation.norm(&product.factors))
}

/// Keras's form: `x * gain + (bias - mean * gain)`, where `gain = scale / deviation`.
fn expanded_layer_norm(editor: &Editor, [scaled, shift]: [ValueId; 2]) -> Option<Node> {
    let &[bias, moved] = &editor.made_by(shift, "subtract")?.inputs[..] else { return None };
    editor.made_by(scaled, "multiply")?.both_orders().find_map(|[x, gain]| {
        let mut gains = editor.made_by(gain, "multiply")?.both_orders();
        let (deviation, scale) =
            gains.find_map(|[a, b]| Some((inverse_deviation(editor, a)?, b)))?;
        let is_mean = |id| mean(editor, id) == Some((x, deviation.axes.clone()));
        let moves =
            editor.made_by(moved, "multiply")?.both_orders().any(|[a, b]| b == gain && is_mean(a));
        (moves && deviation.centered && deviation.x == x).then(|| deviation.norm(&[scale, bias]))
    })
}

fn kept_axes(node: &Node) -> Option<Vec<i64>> {
    let plain = node.attrs.peek("keepdims")? && node.attrs.peek::<DType>("dtype").is_none();
    node.attrs.peek("axes").filter(|axes: &Vec<i64>| plain && !axes.is_empty())
}

fn mean(editor: &Editor, id: ValueId) -> Option<(ValueId, Vec<i64>)> {
    let node = editor.made_by(id, "mean")?;
    Some((*node.inputs.first()?, kept_axes(node)?))
}

/// The value `x`, if `id` is `x - mean(x)` over these axes.
fn centered(editor: &Editor, id: ValueId, axes: &[i64]) -> Option<ValueId> {
    let &[x, center] = &editor.made_by(id, "subtract")?.inputs[..] else { return None };
    mean(editor, center).filter(|mean| mean.0 == x && mean.1 == axes).map(|mean| mean.0)
}

fn inverse_deviation(editor: &Editor, id: ValueId) -> Option<Deviation> {
    let node = editor.plain_producer(id)?;
    match (node.op, &node.inputs[..]) {
        ("rsqrt", &[x]) => padded_variance(editor, x),
        ("pow", &[x, power]) if editor.number(power, x)? == -0.5 => padded_variance(editor, x),
        ("reciprocal", &[x]) => deviation(editor, x),
        ("divide", &[one, x]) if editor.number(one, x)? == 1.0 => deviation(editor, x),
        _ => None,
    }
}

fn deviation(editor: &Editor, id: ValueId) -> Option<Deviation> {
    let node = editor.plain_producer(id)?;
    match (node.op, &node.inputs[..]) {
        ("sqrt", &[x]) => padded_variance(editor, x),
        ("pow", &[x, power]) if editor.number(power, x)? == 0.5 => padded_variance(editor, x),
        _ => None,
    }
}

fn padded_variance(editor: &Editor, id: ValueId) -> Option<Deviation> {
    let padded = editor.affine_step(editor.made_by(id, "add")?)?;
    // Flax clamps its variance, which is a difference, at zero.
    let variance = editor.argument(padded.base, "relu").unwrap_or(padded.base);
    let node = editor.plain_producer(variance)?;
    let (x, centered, axes) = match (node.op, &node.inputs[..]) {
        ("var", &[x]) if node.attrs.peek("correction").unwrap_or(0.0) == 0.0 => {
            (x, true, kept_axes(node)?)
        }
        ("subtract", &[of_squares, squared]) => {
            let (x, axes) = mean_square(editor, of_squares)?;
            let center = mean(editor, editor.argument(squared, "square")?)?;
            (center.0 == x && center.1 == axes).then_some((x, true, axes))?
        }
        _ => {
            let (x, axes) = mean_square(editor, variance)?;
            let source = centered(editor, x, &axes);
            (source.unwrap_or(x), source.is_some(), axes)
        }
    };
    editor.facts(x).float?;
    (padded.offset >= 0.0).then_some(Deviation { x, centered, axes, epsilon: padded.offset })
}

fn mean_square(editor: &Editor, id: ValueId) -> Option<(ValueId, Vec<i64>)> {
    if let Some(node) = editor.made_by(id, "mean_square") {
        return Some((*node.inputs.first()?, kept_axes(node)?));
    }
    let (squares, axes) = mean(editor, id)?;
    Some((editor.argument(squares, "square")?, axes))
}

fn is_norm(node: &Node) -> bool {
    matches!(node.op, "layer_norm" | "rms_norm") && node.outputs.len() == 1
}

pub fn absorb_scale_and_bias(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let slot = match node.op {
        "multiply" => SCALE,
        "add" => BIAS,
        _ => return Ok(()),
    };
    let found = node.both_orders().find_map(|[normed, parameter]| {
        let norm = editor.sole_producer(normed).filter(|norm| is_norm(norm))?;
        let free = (slot..=BIAS).all(|slot| editor.input(norm, slot).is_none());
        (free && editor.constant(parameter).is_some()).then(|| (norm.clone(), parameter))
    });
    if let Some((norm, parameter)) = found {
        node.replace_with(norm);
        editor.set_input(node, slot, parameter);
    }
    Ok(())
}

pub fn absorb_residual(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if is_norm(node)
        && editor.input(node, RESIDUAL).is_none()
        && let Some(sum) = node.inputs.first().and_then(|&x| editor.sole_producer(x))
        && let ("add", &[x, residual]) = (sum.op, &sum.inputs[..])
        && editor.facts(x).float.is_some()
    {
        node.inputs[0] = x;
        editor.set_input(node, RESIDUAL, residual);
    }
    Ok(())
}

/// PyTorch writes a group norm as an instance norm between two reshapes. Splitting the channels in
/// place of the first reshape gives the same groups, and copies no channels-last image.
pub fn group_in_place(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some((mut norm, x, groups)) = flattened_group_norm(editor, node) {
        norm.inputs[0] = editor.emit_op("split_channels", attrs! { groups: groups }, &[x])?;
        node.inputs[0] = editor.emit(norm)?;
    }
    Ok(())
}

/// The norm that `last` reshapes, the input of the reshape before it, and the number of groups.
fn flattened_group_norm(editor: &Editor, last: &Node) -> Option<(Node, ValueId, i64)> {
    let ("reshape", &[normed]) = (last.op, &last.inputs[..]) else { return None };
    let norm = editor.sole_producer(normed).filter(|norm| norm.op == "group_norm")?;
    let first = editor.made_by(*norm.inputs.first()?, "reshape")?;
    let (x, groups) = (*first.inputs.first()?, norm.attrs.peek("groups")?);
    let flattens = first.attrs.peek("zero_keeps")?
        && first.attrs.peek::<Vec<i64>>("shape")? == [0, groups, -1];
    // A size of 0 would be taken from the norm's shape, which is about to change.
    let has_own_sizes = match last.computed_attrs[..] {
        [("shape", sizes)] => editor.argument(sizes, "shape")? == x,
        _ => !last.attrs.peek::<Vec<i64>>("shape")?.contains(&0),
    };
    (flattens && has_own_sizes).then(|| (norm.clone(), x, groups))
}
