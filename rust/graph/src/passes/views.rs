//! Moves permutes and reshapes after the elementwise ops that follow them, so that they part no ops
//! that could fuse. Channels-last exports put a permute on each side of every convolution.

use tenvoy_ops::elementwise::is_fusable;
use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Node, ValueId};

pub fn permutation(node: &Node) -> Option<Shape> {
    let axes: Vec<i64> =
        node.attrs.peek("axes").filter(|axes: &Vec<_>| axes.len() <= shape::MAX_RANK)?;
    shape::axes(&axes, axes.len()).ok()
}

pub fn is_reshape(node: &Node) -> bool {
    matches!(node.op, "reshape" | "flatten" | "squeeze" | "unsqueeze") && node.inputs.len() == 1
}

pub fn sink(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if !is_fusable(node.op) || !node.computed_attrs.is_empty() {
        return Ok(());
    }
    let Some(view) = shared_view(editor, node).cloned() else { return Ok(()) };
    let mut moved = node.clone();
    for input in &mut moved.inputs {
        *input = match editor.producer(*input) {
            Some(producer) => producer.inputs[0],
            None if is_scalar(editor, *input) => *input,
            None => {
                let axes = permutation(&view).expect("only a permute passes other constants");
                let constant = editor.constant(*input).expect("every other operand is constant");
                let unpermuted = unpermuted(constant, &axes)?;
                editor.add_constant(unpermuted)
            }
        };
    }
    let inputs = vec![editor.emit(moved)?];
    node.replace_with(Node { inputs, ..view });
    Ok(())
}

fn is_scalar(editor: &Editor, id: ValueId) -> bool {
    editor.constant_value(id).is_some_and(Value::is_none)
        || editor.constant(id).is_some_and(|constant| constant.rank() == 0)
}

/// The view through which the node sees every operand that is not constant.
fn shared_view<'a>(editor: &'a Editor, node: &Node) -> Option<&'a Node> {
    let mut operands = node.inputs.iter().copied().filter(|&id| !is_scalar(editor, id));
    let first = operands.clone().find(|&id| editor.constant(id).is_none())?;
    let view = editor.producer(first).filter(|view| view.inputs.len() == 1)?;
    if is_reshape(view) {
        return (editor.uses(first) == 1 && operands.count() == 1).then_some(view);
    }
    let axes = permutation(editor.made_by(first, "permute")?)?;
    let fits = |id| match editor.constant(id) {
        Some(constant) => constant.rank() <= axes.len(),
        None => editor.made_by(id, "permute").and_then(permutation).as_ref() == Some(&axes),
    };
    operands.all(fits).then_some(view)
}

fn unpermuted(constant: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut full = constant.clone();
    while full.rank() < axes.len() {
        full = full.unsqueezed(0)?;
    }
    let mut inverse = Shape::from_slice(axes);
    axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    full.permuted(&inverse)
}
