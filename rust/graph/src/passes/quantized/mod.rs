//! Puts quantized models on the integer kernels, with all that can be done in the same pass.

mod blocked;
mod dynamic;
mod pairs;
mod products;
mod tables;

use tenvoy_ops::quantized::input;
use tenvoy_tensor::prelude::*;

use crate::Node;
use crate::editor::{Editor, Rule};

/// These must see each `dequantize` of weights before it is folded.
pub const EARLY: &[Rule] = &[
    products::lift,
    blocked::lift,
    dynamic::absorb_scales,
    pairs::cancel,
    tables::tabulate,
    pairs::gather_first,
];
pub use products::absorb_quantize;

fn is_integer_product(node: &Node) -> bool {
    matches!(node.op, "integer_matmul" | "integer_conv")
}

/// Whether an integer product gives float32, as opposed to int32 or codes.
fn gives_floats(editor: &Editor, product: &Node) -> bool {
    editor.input(product, input::B_SCALE).is_some()
        && editor.input(product, input::Y_SCALE).is_none()
}

pub fn pack(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let weights = node.inputs.get(input::B).filter(|_| is_integer_product(node));
    let Some(&weights) = weights.filter(|&&id| editor.constant(id).is_some()) else {
        return Ok(());
    };
    let (packer, attrs) = match node.op {
        "integer_conv" => {
            ("pack_integer_conv", attrs! { groups: node.attrs.peek::<i64>("groups") })
        }
        _ => ("pack_integer_matmul", attrs! {}),
    };
    let inputs: Vec<_> =
        [Some(weights), editor.input(node, input::B_ZERO)].into_iter().flatten().collect();
    let packed = editor.emit_op(packer, attrs, &inputs)?;
    if editor.constant_value(packed).is_some() {
        node.inputs[input::B] = packed;
    }
    Ok(())
}
