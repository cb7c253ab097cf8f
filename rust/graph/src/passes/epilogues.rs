//! Gives a product or a convolution the padding before it, and the scale, bias, residual and
//! activation after it. A batch norm is a scale and a bias by the time that it gets here.

use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Node, ValueId};

pub const WEIGHTS: usize = 1;
pub const BIAS: usize = 2;
pub const RESIDUAL: usize = 3;

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let mut orders: Vec<_> = node.both_orders().collect();
    match node.op {
        // Of two products, the later one takes the other as its residual.
        "add" if node.inputs.first() < node.inputs.last() => orders.reverse(),
        "add" | "multiply" => {}
        "subtract" | "divide" => orders.truncate(1),
        _ => return absorb_activation(editor, node),
    }
    for [product, other] in orders {
        let Some(mut linear) = open_linear(editor, product).cloned() else { continue };
        let absorbed = match node.op {
            "add" | "subtract" => absorb_term(editor, &mut linear, node.op, other)?,
            _ => absorb_factor(editor, &mut linear, node.op, other)?,
        };
        if absorbed {
            node.replace_with(linear);
            break;
        }
    }
    Ok(())
}

fn is_matmul(node: &Node) -> bool {
    matches!(node.op, "matmul" | "integer_matmul" | "nbits_matmul")
}

/// The product or convolution that gives `id` for one reader, if it has no activation yet.
fn open_linear<'a>(editor: &'a Editor, id: ValueId) -> Option<&'a Node> {
    editor.sole_producer(id).filter(|node| {
        (is_matmul(node) || matches!(node.op, "conv" | "conv_transpose" | "integer_conv"))
            && node.inputs.len() > WEIGHTS
            && node.attrs.peek::<String>("activation").is_none()
    })
}

fn absorb_activation(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let Some(&x) = node.inputs.first() else { return Ok(()) };
    let parameter = |index, default| match editor.input(node, index) {
        Some(id) => editor.number(id, x).filter(|number| !number.is_nan()),
        None => default,
    };
    let parameters = match node.op {
        "relu" | "sigmoid" | "tanh" | "gelu" | "gelu_tanh" | "silu" | "hard_swish" => Some(vec![]),
        "leaky_relu" => parameter(1, None).map(|slope| vec![slope]),
        "clip" => parameter(1, Some(f64::NEG_INFINITY))
            .zip(parameter(2, Some(f64::INFINITY)))
            .and_then(|(low, high)| (low <= high).then(|| vec![low, high])),
        _ => None,
    };
    if let Some(parameters) = parameters
        && let Some(mut linear) = open_linear(editor, x).cloned()
    {
        linear.attrs.set("activation", node.op);
        linear.attrs.set("activation_args", parameters);
        node.replace_with(linear);
    }
    Ok(())
}

/// A finite constant with one value for each output channel, and the weights' axis of channels.
/// Products that give halves are left out, because folding into them would round.
fn per_channel(editor: &Editor, linear: &Node, id: ValueId) -> Option<(Tensor, usize)> {
    let (weights, constant) = (editor.constant(linear.inputs[WEIGHTS])?, editor.constant(id)?);
    let widens = editor.facts(linear.inputs[0]).float == Some(DType::F32);
    let dtype = if widens { weights.dtype().computed_as() } else { weights.dtype() };
    let rank = weights.rank();
    let (axis, output_rank, from_end) = match linear.op {
        "matmul" if rank == 2 => (1, editor.facts(linear.outputs[0]).min_rank.max(1), 0),
        "conv" if rank > 2 => (0, rank, rank - 2),
        "conv_transpose" if rank > 2 && linear.attrs.peek("groups").unwrap_or(1) == 1i64 => {
            (1, rank, rank - 2)
        }
        _ => return None,
    };
    let channels = weights.shape()[axis];
    let mut sizes = constant.shape().iter().rev().enumerate();
    let fits = sizes.all(|(place, &size)| size == 1 || (place == from_end && size == channels))
        && constant.rank() <= output_rank
        && matches!(dtype, DType::F32 | DType::F64)
        && crate::facts::Facts::typed(dtype, 0).absorbs_dtype(constant)
        && editor.input(linear, BIAS).is_none_or(|bias| {
            editor
                .constant(bias)
                .is_some_and(|bias| bias.dtype() == dtype && bias.shape() == [channels])
        })
        && constant.to_vec::<f64>().ok()?.iter().all(|value| value.is_finite());
    let flat =
        fits.then(|| constant.cast(dtype)?.reshaped(&[constant.len()])?.broadcast_to(&[channels]));
    Some((flat?.and_then(|flat| flat.contiguous()).ok()?, axis))
}

fn absorb_term(
    editor: &mut Editor,
    linear: &mut Node,
    op: &'static str,
    term: ValueId,
) -> Result<bool> {
    let is_free = |slot| editor.input(linear, slot).is_none();
    if let Some((values, _)) = per_channel(editor, linear, term) {
        let values = editor.add_constant(values);
        let bias = match editor.input(linear, BIAS) {
            Some(bias) => editor.emit_op(op, attrs! {}, &[bias, values])?,
            None if op == "add" => values,
            None => editor.emit_op("negative", attrs! {}, &[values])?,
        };
        editor.set_input(linear, BIAS, bias);
    } else if op == "add" && is_matmul(linear) && is_free(BIAS) && is_free(RESIDUAL) {
        // A product takes either in both places.
        editor.set_input(linear, BIAS, term);
    } else if op == "add" && is_free(RESIDUAL) {
        editor.set_input(linear, RESIDUAL, term);
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn absorb_factor(
    editor: &mut Editor,
    linear: &mut Node,
    op: &'static str,
    factor: ValueId,
) -> Result<bool> {
    let weights = linear.inputs[WEIGHTS];
    let open = editor.input(linear, RESIDUAL).is_none() && editor.uses(weights) == 1;
    let Some((values, axis)) = per_channel(editor, linear, factor).filter(|_| open) else {
        return Ok(false);
    };
    // The scaled weights are float32. A matrix in half precision is too large to pay that, where a
    // convolution gains a whole pass over its image.
    if linear.op == "matmul" && !editor.facts(weights).is_exactly(values.dtype()) {
        return Ok(false);
    }
    // An extreme factor could take the weights out of range where the product stays within it.
    if !values
        .to_vec::<f64>()?
        .iter()
        .all(|x| (1e-12..1e12).contains(&x.abs()) || (*x == 0.0 && op == "multiply"))
    {
        return Ok(false);
    }
    let mut shape = vec![1; editor.facts(weights).min_rank];
    shape[axis] = values.len();
    let shaped = editor.add_constant(values.reshaped(&shape)?);
    linear.inputs[WEIGHTS] = editor.emit_op(op, attrs! {}, &[weights, shaped])?;
    if let Some(bias) = editor.input(linear, BIAS) {
        let values = editor.add_constant(values);
        linear.inputs[BIAS] = editor.emit_op(op, attrs! {}, &[bias, values])?;
    }
    Ok(true)
}

pub fn absorb_padding(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some((x, pads)) = joined_padding(editor, node) {
        node.inputs[0] = x;
        node.attrs.set("pads", pads);
        node.attrs.set("auto_pad", "explicit");
    }
    Ok(())
}

/// A convolution's input before a padding with zeros, and the sum of both nodes' pads.
fn joined_padding(editor: &Editor, conv: &Node) -> Option<(ValueId, Vec<i64>)> {
    let text_is = |node: &Node, name, options: &[&str]| {
        node.attrs.peek::<String>(name).is_none_or(|text| options.contains(&&*text))
    };
    (conv.op == "conv" && conv.computed_attrs.is_empty()).then_some(())?;
    let pad = editor.made_by(*conv.inputs.first()?, "pad")?;
    let rank = editor.constant(*conv.inputs.get(WEIGHTS)?)?.rank();
    let spatial = rank.checked_sub(2)?;
    let zeros = text_is(pad, "mode", &["constant"])
        && pad.attrs.peek::<Option<f64>>("value").unwrap_or_default().unwrap_or(0.0) == 0.0
        && editor
            .input(pad, 1)
            .is_none_or(|id| editor.constant(id).is_some_and(|x| x.item().ok() == Some(0.0)));
    let amounts: Vec<i64> = pad.attrs.peek("pads")?;
    let axes = match pad.attrs.peek::<Vec<i64>>("axes") {
        Some(axes) => shape::axes(&axes, rank).ok()?,
        None => (0..rank).collect(),
    };
    let mut pads = conv.attrs.peek::<Vec<i64>>("pads").unwrap_or_else(|| vec![0; 2 * spatial]);
    let explicit = text_is(conv, "auto_pad", &["explicit"])
        || (text_is(conv, "auto_pad", &["valid"]) && pads.iter().all(|&pad| pad == 0));
    (zeros && explicit && amounts.len() == 2 * axes.len() && pads.len() == 2 * spatial)
        .then_some(())?;
    for (index, &amount) in amounts.iter().enumerate().filter(|amount| *amount.1 != 0) {
        let (side, axis) = (index / axes.len(), axes[index % axes.len()].checked_sub(2)?);
        let total = &mut pads[side * spatial + axis];
        *total = total.checked_add(amount).filter(|_| amount > 0 && *total >= 0)?;
    }
    Some((*pad.inputs.first()?, pads))
}
