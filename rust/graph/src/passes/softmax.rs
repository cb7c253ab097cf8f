//! Finds a softmax or its logarithm that is written out, shifted by the largest element.

use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Node, ValueId};

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some(fused) = fused(editor, node) {
        node.replace_with(fused);
    }
    Ok(())
}

/// The operand and the one axis of a reduction that keeps that axis.
fn reduced(editor: &Editor, id: ValueId, op: &str) -> Option<(ValueId, i64)> {
    let node = editor.made_by(id, op)?;
    let plain = node.attrs.peek("keepdims") == Some(true) && node.attrs.0.len() == 2;
    let [axis] = node.attrs.peek::<Vec<i64>>("axes").filter(|_| plain)?[..] else { return None };
    Some((*node.inputs.first()?, axis))
}

fn fused(editor: &Editor, node: &Node) -> Option<Node> {
    let (op, powers, total) = match (node.op, &node.inputs[..]) {
        ("divide", &[powers, total]) => ("softmax", Some(powers), total),
        ("subtract", &[_, shift]) => ("log_softmax", None, editor.argument(shift, "log")?),
        _ => return None,
    };
    let (summed, axis) = reduced(editor, total, "sum")?;
    let shifted = editor.argument(summed, "exp")?;
    let &[x, peak] = &editor.made_by(shifted, "subtract")?.inputs[..] else { return None };
    let whole = powers.map_or(node.inputs[0] == shifted, |powers| powers == summed);
    let fits =
        whole && editor.facts(x).float.is_some() && reduced(editor, peak, "max")? == (x, axis);
    fits.then(|| Node::new(op, attrs! { axis: axis }, &[x]))
}
