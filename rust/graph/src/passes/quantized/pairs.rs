//! Keeps values as codes where a `dequantize` would only be followed by a `quantize`.

use tenvoy_tensor::prelude::*;

use super::tables::translation;
use crate::editor::Editor;
use crate::{Node, ValueId};

/// A `quantize` or `dequantize` between float32 and bytes, with a constant scale and zero point.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub source: ValueId,
    pub scale: ValueId,
    pub zero: Option<ValueId>,
    /// The integer type that the codes are stored in.
    pub dtype: DType,
    /// Whether there is one scale and zero point; else there is one for each place on `axis`.
    pub by_tensor: bool,
    pub axis: i64,
}

impl Conversion {
    pub fn of(editor: &Editor, node: &Node, op: &str) -> Option<Self> {
        let plain = node.op == op
            && node.computed_attrs.is_empty()
            && node.attrs.peek::<i64>("block_size").unwrap_or(0) == 0
            && node.attrs.peek("precision").unwrap_or(DType::F32) == DType::F32;
        let (source, scale) = (*node.inputs.first().filter(|_| plain)?, *node.inputs.get(1)?);
        let (zero, stated) = (editor.input(node, 2), node.attrs.peek::<DType>("dtype"));
        let scales = editor
            .constant(scale)
            .filter(|scales| scales.dtype() == DType::F32 && scales.rank() <= 1)?;
        let of_zero = match zero {
            Some(zero) => Some(
                editor
                    .constant(zero)
                    .filter(|zeros| zeros.len() == scales.len() && zeros.rank() <= 1)?
                    .dtype(),
            ),
            None => None,
        };
        let dtype = if op == "quantize" {
            stated.or(of_zero).unwrap_or(DType::U8)
        } else {
            (stated.unwrap_or(DType::F32) == DType::F32).then_some(())?;
            let made = || {
                Self::of(editor, editor.plain_producer(source)?, "quantize").map(|made| made.dtype)
            };
            editor.constant(source).map(Tensor::dtype).or(of_zero).or_else(made)?
        };
        let fits = matches!(dtype, DType::U8 | DType::I8) && of_zero.is_none_or(|own| own == dtype);
        let (by_tensor, axis) = (scales.len() == 1, node.attrs.peek("axis").unwrap_or(1));
        fits.then_some(Self { source, scale, zero, dtype, by_tensor, axis })
    }

    /// The `dequantize` with one scale that gives `id`.
    pub fn before(editor: &Editor, id: ValueId) -> Option<Self> {
        Self::of(editor, editor.plain_producer(id)?, "dequantize").filter(|this| this.by_tensor)
    }

    /// The scale, if there is one and it is ordinary, and the zero point.
    pub fn numbers(&self, editor: &Editor) -> Option<(f32, f32)> {
        let number = |id| editor.constant(id)?.item::<f32>().ok();
        let scale = number(self.scale).filter(|scale| (1e-30..1e30).contains(scale))?;
        Some((scale, self.zero.map_or(Some(0.0), number)?))
    }

    /// The zero point, as a constant that also tells the type of the codes.
    pub fn typed_zero(&self, editor: &mut Editor) -> Result<ValueId> {
        self.zero.map_or_else(|| Ok(editor.add_constant(Tensor::zeros(self.dtype, &[])?)), Ok)
    }

    /// The codes that `id` was dequantized from, if this conversion would give them back.
    fn codes_of(&self, editor: &Editor, id: ValueId) -> Option<ValueId> {
        let given = Self::before(editor, id)?;
        let same = given.dtype == self.dtype && given.numbers(editor)? == self.numbers(editor)?;
        same.then_some(given.source)
    }

    /// Whether quantizing gives the same with and without `node` before it.
    fn saturates_like(&self, editor: &Editor, node: &Node) -> Option<bool> {
        let bound = |index, default: f32| match editor.input(node, index) {
            Some(id) => editor.number(id, node.inputs[0]).map(|bound| bound as f32),
            None => Some(default),
        };
        let [low, high] = match node.op {
            "relu" => [0.0, f32::INFINITY],
            "clip" => [bound(1, f32::NEG_INFINITY)?, bound(2, f32::INFINITY)?],
            _ => return None,
        };
        let (scale, zero) = self.numbers(editor)?;
        let least = if self.dtype == DType::I8 { -128.0 } else { 0.0 };
        let code = |value: f32| (value / scale).round_ties_even() + zero;
        Some(code(low) <= least && code(high) >= least + 255.0)
    }
}

pub fn cancel(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let Some(result) = Conversion::of(editor, node, "quantize").filter(|result| result.by_tensor)
    else {
        return Ok(());
    };
    if let Some(codes) = result.codes_of(editor, result.source) {
        editor.forward(node, &[codes]);
        return Ok(());
    }
    let Some(inner) =
        editor.producer(result.source).filter(|inner| inner.outputs.len() == 1).cloned()
    else {
        return Ok(());
    };
    if only_moves(&inner)
        && let Some(codes) = inner.inputs.first().and_then(|&x| result.codes_of(editor, x))
    {
        node.replace_with(inner);
        node.inputs[0] = codes;
    } else if inner.op == "concat" && editor.uses(result.source) == 1 {
        if let Some(inputs) = requantized(editor, node, &result, &inner.inputs)? {
            node.replace_with(Node { inputs, ..inner });
        }
    } else if result.saturates_like(editor, &inner) == Some(true) {
        node.inputs[0] = inner.inputs[0];
    } else if let ("add", &[a, b], 1) = (inner.op, &inner.inputs[..], editor.uses(result.source))
        && let (Some(a), Some(b)) = (Conversion::before(editor, a), Conversion::before(editor, b))
    {
        let mut inputs = vec![a.source, a.scale, a.typed_zero(editor)?];
        inputs.extend([
            b.source,
            b.scale,
            b.typed_zero(editor)?,
            result.scale,
            result.typed_zero(editor)?,
        ]);
        node.replace_with(Node::new("quantized_add", attrs! {}, &inputs));
    }
    Ok(())
}

/// Whether each element of the output is one of the first input's.
fn only_moves(node: &Node) -> bool {
    let text = |name| node.attrs.peek::<String>(name);
    match node.op {
        "reshape" | "flatten" | "squeeze" | "unsqueeze" | "permute" | "slice" | "gather" => true,
        "resize" => {
            text("mode").is_none_or(|mode| mode == "nearest")
                && text("coordinates").is_none_or(|system| system != "tf_crop_and_resize")
        }
        _ => false,
    }
}

/// What `quantize` makes of each of `parts`, if none has to pass through floats.
fn requantized(
    editor: &mut Editor,
    quantize: &Node,
    result: &Conversion,
    parts: &[ValueId],
) -> Result<Option<Vec<ValueId>>> {
    let (mut codes, mut of_part) = (Vec::new(), quantize.clone());
    for &part in parts {
        of_part.inputs[0] = part;
        if let Some(same) = result.codes_of(editor, part) {
            codes.push(same);
        } else if let Some(translation) = translation(editor, &of_part) {
            codes.push(editor.emit(translation)?);
        } else {
            return Ok(None);
        }
    }
    Ok(Some(codes))
}

/// An embedding table stays quantized, and only the rows that are looked up become floats.
pub fn gather_first(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if node.op == "gather"
        && let Some(&table) = node.inputs.first()
        && let Some(codes) = Conversion::before(editor, table).filter(|_| editor.uses(table) == 1)
    {
        let mut gather = node.clone();
        gather.inputs[0] = codes.source;
        let inputs = [editor.emit(gather)?, codes.scale, codes.typed_zero(editor)?];
        node.replace_with(Node::new("dequantize", attrs! {}, &inputs));
    }
    Ok(())
}
