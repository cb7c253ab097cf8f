//! Turns elementwise arithmetic between a `dequantize` and a `quantize` into a table of all 256
//! codes. The table is made by the ops that it replaces, so the results are theirs.

use tenvoy_ops::elementwise::is_fusable;
use tenvoy_tensor::prelude::*;

use super::pairs::Conversion;
use crate::editor::Editor;
use crate::{Node, ValueId};

/// The most values that one table looks back at.
const MAX_VISITS: usize = 64;

pub fn tabulate(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if matches!(node.op, "quantize" | "quantized_add")
        && let Some(translation) = translation(editor, node)
    {
        node.replace_with(translation);
    }
    Ok(())
}

/// A node that gives the same codes as `node`, if those follow from the codes of one tensor.
pub fn translation(editor: &mut Editor, node: &Node) -> Option<Node> {
    let mut search = Search { editor, source: None, widest: 0, visits: 0 };
    let table = search.result(node)?;
    let (source, widest) = (search.source?, search.widest);
    let fits = matches!(table.dtype(), DType::U8 | DType::I8)
        && table.shape() == [256]
        && widest <= editor.facts(source).min_rank;
    fits.then(|| Node::new("translate_codes", attrs! {}, &[source, editor.add_constant(table)]))
}

/// Works out values for each code of `source`.
struct Search<'a, 'g> {
    editor: &'a Editor<'g>,
    source: Option<ValueId>,
    /// The highest rank among the numbers, which must not add axes to the source.
    widest: usize,
    visits: usize,
}

impl Search<'_, '_> {
    fn result(&mut self, node: &Node) -> Option<Tensor> {
        let mut inputs = Vec::new();
        for (position, &id) in node.inputs.iter().enumerate() {
            inputs.push(match (node.op, position) {
                ("dequantize", 0) => {
                    self.codes(id, Conversion::of(self.editor, node, node.op)?.dtype)?
                }
                ("quantized_add", 0 | 3) => {
                    self.codes(id, self.editor.constant(*node.inputs.get(position + 2)?)?.dtype())?
                }
                ("quantize", 0) => self.value(id)?,
                ("quantize" | "dequantize" | "quantized_add", _) => self.number(id)?,
                (op, _) if is_fusable(op) => self.value(id)?,
                _ => return None,
            });
        }
        let op = tenvoy_ops::bind(tenvoy_ops::find(node.op).ok()?, node.attrs.clone()).ok()?;
        op.run(&mut inputs).ok()?.into_tensor().ok().filter(|_| node.computed_attrs.is_empty())
    }

    /// A constant that is absent, or has one element and then comes without its axes.
    fn number(&self, id: ValueId) -> Option<Value> {
        match self.editor.constant_value(id)? {
            Value::Tensor(x) if x.rank() > 0 => x.reshaped(&[]).ok().map(Value::from),
            other => Some(other.clone()),
        }
    }

    fn value(&mut self, id: ValueId) -> Option<Value> {
        self.visits += 1;
        if self.editor.constant_value(id).is_some() {
            self.widest = self.widest.max(self.editor.facts(id).min_rank);
            return self.number(id);
        }
        let node = self.editor.plain_producer(id).filter(|_| self.visits <= MAX_VISITS)?;
        self.result(node).map(Value::from)
    }

    fn codes(&mut self, id: ValueId, dtype: DType) -> Option<Value> {
        if self.editor.constant_value(id).is_some() {
            return self.value(id);
        }
        let (source, table) = match self.editor.made_by(id, "translate_codes") {
            Some(node) => {
                (*node.inputs.first()?, self.editor.constant(*node.inputs.get(1)?)?.clone())
            }
            None => {
                let all = Tensor::vector(&std::array::from_fn::<u8, 256, _>(|code| code as u8));
                (id, all.ok()?.reinterpreted(dtype).ok()?)
            }
        };
        (*self.source.get_or_insert(source) == source).then(|| table.into())
    }
}
