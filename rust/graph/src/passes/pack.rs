//! Lays out constant weights for the kernels. The editor frees each raw weight at its last use.

use tenvoy_tensor::prelude::*;

use super::epilogues::WEIGHTS;
use crate::Node;
use crate::editor::Editor;

pub fn pack(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let (packer, attrs) = match node.op {
        "matmul" => ("pack_matmul", attrs! {}),
        "conv" => ("pack_conv", node.attrs.clone()),
        "conv_transpose" => ("pack_conv_transpose", node.attrs.clone()),
        _ => return Ok(()),
    };
    if let Some(&weights) = node.inputs.get(WEIGHTS)
        && editor.constant(weights).is_some()
        && node.computed_attrs.is_empty()
    {
        let attrs = attrs.with("may_round", editor.may_round());
        let packed = editor.emit_op(packer, attrs, &[weights])?;
        if matches!(editor.constant_value(packed), Some(Value::Object(_))) {
            node.inputs[WEIGHTS] = packed;
        }
    }
    Ok(())
}
