//! Finds the integer products in a graph that says `quantize(dequantize(a) * dequantize(b))`.

use tenvoy_ops::quantized::input;
use tenvoy_tensor::prelude::*;

use super::pairs::Conversion;
use super::{gives_floats, is_integer_product};
use crate::editor::Editor;
use crate::{Node, ValueId};

/// Up to this many products of bytes cannot overflow a sum.
const MAX_DEPTH: usize = 1 << 15;

/// A float product of dequantized bytes and constant weights becomes an integer one.
pub fn lift(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let op = match node.op {
        "matmul" if node.attrs.peek("alpha").unwrap_or(1.0) == 1.0 => "integer_matmul",
        "conv" => "integer_conv",
        _ => return Ok(()),
    };
    let (&[a, b, ..], true) = (&node.inputs[..], node.inputs.len() <= input::A_SCALE) else {
        return Ok(());
    };
    let (Some(a), Some((b, codes))) = (Conversion::before(editor, a), weights(editor, b, node.op))
    else {
        return Ok(());
    };
    node.op = op;
    node.attrs.0.retain(|attr| attr.0 != "alpha");
    (node.inputs[input::A], node.inputs[input::B]) = (a.source, editor.add_constant(codes));
    let parameters = [Some(a.scale), a.zero, Some(b.scale), b.zero];
    for (index, parameter) in (input::A_SCALE..).zip(parameters) {
        // A scale of shape [1] must not give a product of vectors an axis.
        if let Some(values) = parameter.and_then(|id| editor.constant(id)) {
            let values = if values.len() == 1 { values.reshaped(&[])? } else { values.clone() };
            let values = editor.add_constant(values);
            editor.set_input(node, index, values);
        }
    }
    Ok(())
}

/// Constant codes with one scale, or one for each output of `op`, perhaps transposed after.
fn weights(editor: &Editor, id: ValueId, op: &str) -> Option<(Conversion, Tensor)> {
    let transposed = editor.made_by(id, "permute").filter(|permute| {
        op == "matmul"
            && permute
                .attrs
                .peek::<Vec<i64>>("axes")
                .is_none_or(|axes| axes == [1, 0] || axes == [-1, -2])
    });
    let id = transposed.map_or(Some(id), |permute| permute.inputs.first().copied())?;
    let conversion = Conversion::of(editor, editor.plain_producer(id)?, "dequantize")?;
    let codes = editor.constant(conversion.source)?;
    let outputs = usize::from(op == "matmul" && transposed.is_none());
    let shaped = if op == "matmul" { codes.rank() == 2 } else { codes.rank() > 2 };
    let count = *codes.shape().get(outputs).filter(|_| shaped)?;
    let by_output = shape::axis(conversion.axis, codes.rank()).ok() == Some(outputs)
        && editor.constant(conversion.scale)?.len() == count;
    ((conversion.by_tensor || by_output) && codes.len() / count.max(1) <= MAX_DEPTH)
        .then_some(())?;
    Some((
        conversion,
        if transposed.is_some() { codes.permuted(&[1, 0]).ok()? } else { codes.clone() },
    ))
}

/// An integer product quantizes its own result.
pub fn absorb_quantize(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some(result) = Conversion::of(editor, node, "quantize").filter(|result| result.by_tensor)
        && let Some(product) = editor.sole_producer(result.source)
        && is_integer_product(product)
        && gives_floats(editor, product)
    {
        let mut product = product.clone();
        let zero = result.typed_zero(editor)?;
        editor.set_input(&mut product, input::Y_SCALE, result.scale);
        editor.set_input(&mut product, input::Y_ZERO, zero);
        node.replace_with(product);
    }
    Ok(())
}
