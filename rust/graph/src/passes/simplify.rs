//! Removes ops that change nothing, and gives common ones a single spelling.

use tenvoy_tensor::prelude::*;

use super::views::permutation;
use crate::editor::Editor;
use crate::{Node, ValueId};

pub fn simplify(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if let Some(source) = unchanged_input(editor, node) {
        editor.forward(node, &[source]);
    } else if let Some(simpler) = respelled(editor, node) {
        node.replace_with(simpler);
    }
    Ok(())
}

fn unchanged_input(editor: &Editor, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first().filter(|_| node.computed_attrs.is_empty())?;
    let unchanged = match node.op {
        "identity" => true,
        "concat" => node.inputs.len() == 1,
        "cast" => editor.facts(x).is_exactly(node.attrs.peek("dtype")?),
        "cast_like" => {
            let like = editor.facts(*node.inputs.get(1)?);
            like.exact && editor.facts(x).is_exactly(like.float?)
        }
        "permute" => permutation(node)?.iter().enumerate().all(|(to, &from)| to == from),
        "pad" => node.attrs.peek::<Vec<i64>>("pads")?.iter().all(|&pad| pad == 0),
        "multiply" | "divide" => {
            return editor.affine_step(node).filter(|step| step.scale == 1.0).map(|step| step.base);
        }
        _ => false,
    };
    unchanged.then_some(x)
}

fn respelled(editor: &Editor, node: &Node) -> Option<Node> {
    let square = |x| Some(Node::new("square", attrs! {}, &[x]));
    match (node.op, &node.inputs[..]) {
        ("multiply", &[x, y]) if x == y && editor.facts(x).float.is_some() => square(x),
        ("quotient", inputs) if inputs.iter().any(|&x| editor.facts(x).float.is_some()) => {
            Some(Node::new("divide", attrs! {}, inputs))
        }
        ("pow", &[x, power]) if editor.number(power, x)? == 2.0 => square(x),
        ("cast_like", &[x, like]) if node.attrs.0.is_empty() && editor.facts(like).exact => {
            Some(Node::new("cast", attrs! { dtype: editor.facts(like).float? }, &[x]))
        }
        ("permute", &[x]) => {
            let inner = editor.made_by(x, "permute")?;
            let (first, then) = (permutation(inner)?, permutation(node)?);
            let axes =
                then.iter().map(|&axis| first.get(axis).copied()).collect::<Option<Vec<_>>>();
            let axes = axes.filter(|axes| axes.len() == first.len())?;
            Some(Node::new("permute", attrs! { axes: axes }, &inner.inputs))
        }
        ("reshape", &[x]) if !node.attrs.peek::<Vec<i64>>("shape")?.contains(&0) => {
            let inner = editor.producer(x).filter(|inner| super::views::is_reshape(inner))?;
            Some(Node { inputs: inner.inputs.clone(), ..node.clone() })
        }
        _ => None,
    }
}
