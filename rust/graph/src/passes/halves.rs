//! Keeps large weights in 16 bits.
//!
//! A model that is stored in float16 computes in float32, so its graph widens each weight. Folding
//! those casts would double the weights. Instead, products and lookups read the narrow constant.

use tenvoy_tensor::prelude::*;

use super::epilogues::WEIGHTS;
use crate::editor::Editor;
use crate::{Node, ValueId};

/// A constant with fewer elements is simply widened: it is small, and other rules want its values.
const LEAST_WEIGHTS: usize = 1 << 12;
/// The least rows and columns of a table that is taken for an embedding.
const LEAST_TABLE: [usize; 2] = [512, 32];
/// The sizes that a row's largest element may have in float16. Below them the row's other elements
/// would lose bits, and above them whole numbers would be rounded.
const TABLE_PEAKS: std::ops::RangeInclusive<f32> = 1e-3..=2048.0;

/// The constant that `node` widens, if it is a cast of large half-precision weights to float32.
pub fn widened_weights(editor: &Editor, node: &Node) -> Option<ValueId> {
    let widens = node.op == "cast" && node.attrs.peek("dtype") == Some(DType::F32);
    let source = *node.inputs.first().filter(|_| widens && node.computed_attrs.is_empty())?;
    let weights = editor.constant(source)?;
    let is_half = matches!(weights.dtype(), DType::F16 | DType::BF16);
    (is_half && weights.rank() >= 2 && weights.len() >= LEAST_WEIGHTS).then_some(source)
}

/// Makes a product, a transpose or a lookup read half-precision weights without their cast.
pub fn read_narrow(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let is_product = matches!(node.op, "matmul" | "conv" | "conv_transpose");
    let slot = if is_product { WEIGHTS } else { 0 };
    let cast = node.inputs.get(slot).and_then(|&id| editor.producer(id));
    let Some(narrow) = cast.and_then(|cast| widened_weights(editor, cast)) else { return Ok(()) };
    match node.op {
        // The float32 input makes the product float32, so the cast changed nothing.
        _ if is_product && editor.facts(node.inputs[0]).float == Some(DType::F32) => {
            node.inputs[WEIGHTS] = narrow;
            Ok(())
        }
        "permute" | "gather" => widen_afterwards(editor, node, narrow),
        _ => Ok(()),
    }
}

/// Stores an embedding table in float16, in a model that may round.
pub fn round_table(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let picks_rows = node.op == "gather" && node.attrs.peek("axis").unwrap_or(0i64) == 0;
    let id = node.inputs.first().filter(|&&id| picks_rows && editor.uses(id) == 1);
    let Some(table) = id.and_then(|&id| editor.constant(id)).filter(|_| editor.may_round()) else {
        return Ok(());
    };
    let &[rows, columns] = table.shape() else { return Ok(()) };
    let is_large = rows >= LEAST_TABLE[0] && columns >= LEAST_TABLE[1];
    if !(is_large && table.dtype() == DType::F32 && table.is_contiguous()) {
        return Ok(());
    }
    for row in table.slice::<u32>().chunks_exact(columns) {
        // Without their signs, floats are ordered as their bits are, and NaN comes last.
        let peak = f32::from_bits(row.iter().fold(0, |peak, bits| peak.max(bits & !(1 << 31))));
        if !(peak == 0.0 || TABLE_PEAKS.contains(&peak)) {
            return Ok(());
        }
        checkpoint(columns)?;
    }
    let narrow = table.cast(DType::F16)?;
    let narrow = editor.add_constant(narrow);
    widen_afterwards(editor, node, narrow)
}

/// Runs `node` on `narrow` in place of its first input, and casts the result to float32.
fn widen_afterwards(editor: &mut Editor, node: &mut Node, narrow: ValueId) -> Result<()> {
    let mut moved = node.clone();
    moved.inputs[0] = narrow;
    let moved = editor.emit(moved)?;
    node.replace_with(Node::new("cast", attrs! { dtype: DType::F32 }, &[moved]));
    Ok(())
}
