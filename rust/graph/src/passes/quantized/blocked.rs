//! Keeps 4-bit weights at 4 bits where a graph dequantizes them for a product.

use tenvoy_tensor::prelude::*;

use crate::Node;
use crate::editor::Editor;

pub fn lift(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let Some((inputs, attrs)) = blocked_weights(editor, node) else { return Ok(()) };
    let inputs: Vec<_> = inputs.into_iter().map(|input| editor.add_constant(input)).collect();
    let packed = editor.emit_op("pack_nbits", attrs, &inputs)?;
    if editor.constant_value(packed).is_some() {
        (node.op, node.inputs[1]) = ("nbits_matmul", packed);
    }
    Ok(())
}

/// The inputs and attributes of `pack_nbits`.
fn blocked_weights(editor: &Editor, node: &Node) -> Option<(Vec<Tensor>, Attrs)> {
    let weights = node.inputs.get(1).filter(|_| node.op == "matmul" && node.attrs.0.is_empty())?;
    let dequantize = editor.made_by(*weights, "dequantize")?;
    let by_column = |id| editor.constant(id)?.permuted(&[1, 0]).ok();
    let (codes, scales) =
        (by_column(*dequantize.inputs.first()?)?, by_column(*dequantize.inputs.get(1)?)?);
    let ([columns, depth], block): (_, usize) =
        (codes.dims().ok()?, dequantize.attrs.peek("block_size")?);
    let fits = matches!(codes.dtype(), DType::I4 | DType::U4)
        && matches!(dequantize.attrs.peek::<i64>("axis"), Some(0 | -2))
        && scales.shape() == [columns, depth.div_ceil(block.max(1))]
        && matches!(scales.dtype(), DType::F32 | DType::F16)
        && dequantize.attrs.peek("dtype").unwrap_or(scales.dtype()) == scales.dtype()
        && editor.facts(node.inputs[0]).float.is_none_or(|dtype| dtype == scales.dtype());
    let zeros = match editor.input(dequantize, 2).filter(|_| fits) {
        Some(zeros) => by_column(zeros).filter(|zeros| zeros.shape() == scales.shape())?,
        None => Tensor::zeros(codes.dtype(), scales.shape()).ok().filter(|_| fits)?,
    };
    let inputs = vec![codes, scales, zeros.cast(DType::F32).ok()?];
    Some((inputs, attrs! { depth: depth, columns: columns, block_size: block }))
}
