//! Dynamic quantization says `cast(integer product) * (the input's scale * the weights' scale)`.

use tenvoy_ops::quantized::input;
use tenvoy_tensor::prelude::*;

use super::is_integer_product;
use crate::editor::Editor;
use crate::{Node, ValueId};

pub fn absorb_scales(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let found = node.both_orders().filter(|_| node.op == "multiply").find_map(|[floats, scale]| {
        let cast = editor.sole_producer(floats).filter(|cast| cast.op == "cast")?;
        let product =
            editor.sole_producer(*cast.inputs.first()?).filter(|node| is_integer_product(node))?;
        let is_bare = |index| {
            matches!(index, input::A_ZERO | input::B_ZERO) || editor.input(product, index).is_none()
        };
        let bare = (input::BIAS..input::COUNT).all(is_bare)
            && product.attrs.peek::<String>("activation").is_none();
        (bare && cast.attrs.peek("dtype") == Some(DType::F32)).then_some(())?;
        Some((product.clone(), factors(editor, product, scale)?))
    });
    if let Some((mut product, (dynamic, constant))) = found {
        let constant = editor.add_constant(constant);
        editor.set_input(&mut product, input::B_SCALE, constant);
        if let Some(dynamic) = dynamic {
            editor.set_input(&mut product, input::A_SCALE, dynamic);
        }
        node.replace_with(product);
    }
    Ok(())
}

/// A scale as the one that `dynamic_quantize` gave, if any, and a constant for each column.
fn factors(editor: &Editor, product: &Node, scale: ValueId) -> Option<(Option<ValueId>, Tensor)> {
    if editor.constant(scale).is_some() {
        return Some((None, by_column(editor, product, scale)?));
    }
    editor.made_by(scale, "multiply")?.both_orders().find_map(|[dynamic, constant]| {
        let source = editor.producer(dynamic).filter(|source| source.op == "dynamic_quantize")?;
        (source.outputs.get(1) == Some(&dynamic)).then_some(())?;
        Some((Some(dynamic), by_column(editor, product, constant)?))
    })
}

fn by_column(editor: &Editor, product: &Node, id: ValueId) -> Option<Tensor> {
    let scales = editor.constant(id).filter(|scales| scales.dtype() == DType::F32)?;
    if product.op == "integer_matmul" {
        return Some(scales.clone());
    }
    // A convolution's channels are followed by its spatial axes.
    let rank = editor.constant(*product.inputs.get(input::B)?)?.rank();
    let mut sizes = scales.shape().iter().rev().enumerate();
    let fits = scales.rank() <= rank && sizes.all(|(place, &size)| size == 1 || place + 2 == rank);
    scales.reshaped(&[scales.len()]).ok().filter(|_| fits)
}
