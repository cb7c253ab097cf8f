//! The strings of a model that is being lowered: see [`tenvoy_ops::ml::strings`].

use serde_json::Value as Json;
use tenvoy_graph::{Graph, Node, ValueId};
use tenvoy_tensor::prelude::*;

use crate::ModelFile;
use crate::builder::{Builder, Var};
use crate::facts::Fact;
use crate::proto::{TypeProto, ValueInfoProto};

/// ONNX's code for the type.
pub const STRING: i32 = 8;

/// Whether a value is declared as strings, in whatever containers.
pub fn is_declared_text(info: &ValueInfoProto) -> bool {
    fn inner(kind: &TypeProto) -> Option<&TypeProto> {
        match kind.sequence_type.as_ref().or(kind.optional_type.as_ref()) {
            Some(container) => container.elem_type.as_ref(),
            None => kind.map_type.as_ref()?.value_type.as_ref(),
        }
    }
    let mut kinds = std::iter::successors(info.r#type.as_ref(), |kind| inner(kind));
    kinds.any(|kind| kind.tensor_type.as_ref().is_some_and(|tensor| tensor.elem_type == STRING))
}

/// Whether an op's first output is strings if an input is. Those that make strings say so themselves.
pub fn passes_on_text(node: &Node) -> bool {
    const READING: &str = "shape size equal nonzero lookup count_ngrams parse_numbers rank_strings \
        sequence_length has_value";
    node.bodies.is_empty() && !READING.split(' ').any(|op| op == node.op)
}

impl ModelFile {
    pub fn intern(&self, text: &[u8]) -> Result<i64> {
        let text = std::str::from_utf8(text).map_err(|_| error!(Model, "a string is not UTF-8"))?;
        Ok(self.vocabulary.borrow_mut().intern(text)? as i64)
    }

    pub fn interned(&self, texts: &[Vec<u8>], shape: &[usize]) -> Result<Tensor> {
        let mut indices = Buffer::for_overwrite(texts.len())?;
        for (index, text) in indices.iter_mut().zip(texts) {
            *index = self.intern(text)?;
            checkpoint(64)?;
        }
        Tensor::from_buffer(DType::I64, shape, indices)
    }
}

/// The table of a graph that reads or makes strings. It adds a last input and a last output, each
/// JSON with the strings that follow the model's own.
#[derive(Clone, Copy)]
pub struct StringTable {
    vocabulary: ValueId,
    pub table: ValueId,
}

impl StringTable {
    pub fn open(builder: &Builder) -> Self {
        // The vocabulary is still growing; `close` puts it in place.
        let vocabulary: Var = builder.constant(Value::object(()));
        let table = vocabulary.op("open_strings").and(builder.input(Fact::default()));
        Self { vocabulary: vocabulary.id, table: table.id }
    }

    fn close(self, graph: &mut Graph, vocabulary: Value) {
        graph.constants[self.vocabulary] = Some(vocabulary);
        let inputs = [&[self.table], &graph.outputs[..]].concat();
        let strings = graph.add_node(Node::new("close_strings", attrs! {}, &inputs), 1);
        graph.outputs.extend(strings);
    }
}

/// What a host needs in order to feed and read strings.
pub struct Strings {
    pub vocabulary: Json,
    pub has_table: bool,
    /// For each of the model's outputs.
    pub is_text: Vec<bool>,
}

impl Strings {
    pub fn finish(
        file: &ModelFile,
        builder: &Builder,
        table: Option<StringTable>,
        graph: &mut Graph,
    ) -> Self {
        let vocabulary = file.vocabulary.take();
        let is_text = graph.outputs.iter().map(|&id| builder.var(id).is_text()).collect();
        let this = Self { vocabulary: vocabulary.to_json(), has_table: table.is_some(), is_text };
        if let Some(table) = table {
            table.close(graph, Value::object(vocabulary));
        }
        this
    }
}
