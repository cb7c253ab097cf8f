//! Computes what depends on constants alone, and computes nothing twice.

use std::sync::Arc;

use tenvoy_runtime::ErrorKind::{Deadline, Interrupted};
use tenvoy_tensor::prelude::*;

use crate::Node;
use crate::editor::{Editor, Ids};
use crate::effects::in_family;

/// The most that one node, and all the nodes of a model, may add to the constants. A result is free
/// up to the size of the inputs that it replaces, or `WIDENING` times that for a conversion.
const MAX_GROWTH: usize = 8 << 20;
pub const FOLDING_BUDGET: usize = 64 << 20;
const WIDENING: usize = 8;
/// Shapes and the like fold even when the budget is spent.
const MIN_GROWTH: usize = 512;

/// Tensors up to this long are told apart by their elements.
const MAX_COMPARED_LEN: usize = 64;

/// Makes computed attributes that turn out constant plain ones.
pub fn fix_attributes(editor: &mut Editor, node: &mut Node) -> Result<()> {
    node.computed_attrs.retain(|&(name, id)| {
        let attr = editor.constant_value(id).and_then(|value| Attr::from_value(value.clone()).ok());
        attr.map(|attr| node.attrs.set(name, attr)).is_none()
    });
    Ok(())
}

/// Leaves quantized and half-precision weights for the rules that look for them.
pub fn fold_all_but_weights(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if super::halves::widened_weights(editor, node).is_some() {
        return Ok(());
    }
    if in_family(node, tenvoy_ops::quantized::OPS) { Ok(()) } else { fold_or_merge(editor, node) }
}

pub fn fold_or_merge(editor: &mut Editor, node: &mut Node) -> Result<()> {
    if !node.bodies.is_empty() {
        return Ok(());
    }
    let key = fingerprint(editor, node);
    let alive = |&id: &_| editor.constant_value(id).is_some() || editor.producer(id).is_some();
    let twin = key.as_ref().and_then(|key| editor.seen.get(key));
    if let Some(twin) = twin.filter(|twin| twin.iter().all(alive)).cloned() {
        editor.forward(node, &twin);
        return Ok(());
    }
    let outputs = match evaluate(editor, node)? {
        Some(results) => {
            let constants: Ids = results.into_iter().map(|x| editor.add_constant(x)).collect();
            editor.forward(node, &constants);
            constants
        }
        None => Ids::from_slice(&node.outputs),
    };
    editor.seen.extend(key.map(|key| (key, outputs)));
    Ok(())
}

/// A node that fails is left to fail if it ever runs.
fn evaluate(editor: &mut Editor, node: &Node) -> Result<Option<Vec<Value>>> {
    if !node.computed_attrs.is_empty() || node.reads().any(|x| editor.constant_value(x).is_none()) {
        return Ok(None);
    }
    let inputs: Vec<_> = node.reads().filter_map(|x| editor.constant_value(x)).cloned().collect();
    let free = free_bytes(editor, node);
    let allowed = free.saturating_add((*editor.folding_budget).clamp(MIN_GROWTH, MAX_GROWTH));
    let sizes = node.attrs.peek::<Vec<i64>>("shape").filter(|_| node.op != "reshape");
    let asked = sizes.iter().flatten().fold(1usize, |count, &size| {
        count.saturating_mul(usize::try_from(size.max(1)).unwrap_or(usize::MAX))
    });
    let spread = total_bytes(&inputs, &|x| logical_bytes(x) - stored_bytes(x));
    if asked.max(spread) > allowed {
        return Ok(None);
    }
    let op = tenvoy_ops::find(node.op).and_then(|op| tenvoy_ops::bind(op, node.attrs.clone()));
    let mut results = match op.and_then(|op| op.run(&mut inputs.clone())) {
        Ok(results) => results.0.into_vec(),
        Err(error) if matches!(error.kind(), Deadline | Interrupted) => return Err(error),
        Err(_) => return Ok(None),
    };
    results.truncate(node.outputs.len());
    let source = inputs.first().and_then(|x| x.as_tensor().ok());
    let is_view =
        |x: &Tensor| source.is_some_and(|source| Arc::ptr_eq(source.storage(), x.storage()));
    let bytes = total_bytes(&results, &|x| if is_view(x) { 0 } else { x.storage().byte_len() });
    if bytes > allowed || results.len() < node.outputs.len() {
        return Ok(None);
    }
    *editor.folding_budget = editor.folding_budget.saturating_sub(bytes.saturating_sub(free));
    Ok(Some(results))
}

/// How large a node's results may be without counting as growth.
fn free_bytes(editor: &Editor, node: &Node) -> usize {
    // Weights that an embedding shares would else be cast again in each run.
    let to_single = node.op == "cast" && node.attrs.peek("dtype") == Some(DType::F32);
    let replaced = node.reads().filter(|&x| editor.uses(x) <= 1 || to_single);
    let bytes: usize = replaced.filter_map(|x| editor.constant(x)).map(stored_bytes).sum();
    let widens =
        matches!(node.op, "cast" | "cast_like") || in_family(node, tenvoy_ops::quantized::OPS);
    bytes.saturating_mul(if widens { WIDENING } else { 1 })
}

fn stored_bytes(tensor: &Tensor) -> usize {
    tensor.storage().byte_len().min(logical_bytes(tensor))
}

fn logical_bytes(tensor: &Tensor) -> usize {
    tensor.len().saturating_mul(tensor.dtype().size())
}

fn total_bytes(values: &[Value], bytes: &dyn Fn(&Tensor) -> usize) -> usize {
    let of_value = |value: &Value| match value {
        Value::Tensor(tensor) => bytes(tensor),
        Value::Sequence(items) => total_bytes(items, bytes),
        _ => 0,
    };
    values.iter().map(of_value).fold(0, usize::saturating_add)
}

/// Equal for two nodes only if they compute the same.
fn fingerprint(editor: &Editor, node: &Node) -> Option<Vec<u8>> {
    let mut key = Key(Vec::with_capacity(128));
    key.bytes(node.op.as_bytes());
    for count in [node.outputs.len(), node.inputs.len(), node.computed_attrs.len()] {
        key.word(b'#', count as u64);
    }
    for id in node.reads() {
        match editor.constant_value(id) {
            Some(Value::None) => key.word(b'n', 0),
            Some(Value::Tensor(tensor)) if tensor.len() <= MAX_COMPARED_LEN => {
                key.tensor(tensor)?
            }
            _ => key.word(b'v', id as u64),
        }
    }
    node.computed_attrs.iter().for_each(|attr| key.bytes(attr.0.as_bytes()));
    for (name, attr) in &node.attrs.0 {
        key.bytes(name.as_bytes());
        key.attr(attr)?;
    }
    Some(key.0)
}

struct Key(Vec<u8>);

impl Key {
    fn word(&mut self, tag: u8, word: u64) {
        self.0.push(tag);
        self.0.extend(word.to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.word(b'b', bytes.len() as u64);
        self.0.extend(bytes);
    }

    fn tensor(&mut self, tensor: &Tensor) -> Option<()> {
        self.word(if tensor.is_weak() { b'w' } else { b't' }, tensor.dtype() as u64);
        tensor.shape().iter().for_each(|&size| self.word(b's', size as u64));
        self.bytes(tensor.contiguous().ok()?.bytes());
        Some(())
    }

    fn attr(&mut self, attr: &Attr) -> Option<()> {
        match attr {
            Attr::None => self.word(b'n', 0),
            Attr::Int(int) => self.word(b'i', *int as u64),
            Attr::Float(float) => self.word(b'f', float.to_bits()),
            Attr::Text(text) => self.bytes(text.as_bytes()),
            Attr::List(items) if items.len() <= MAX_COMPARED_LEN => {
                self.word(b'l', items.len() as u64);
                items.iter().try_for_each(|item| self.attr(item))?;
            }
            Attr::Tensor(tensor) if tensor.len() <= MAX_COMPARED_LEN => self.tensor(tensor)?,
            _ => return None,
        }
        Some(())
    }
}
