//! The form of a graph.

use tenvoy_tensor::prelude::*;

/// Indexes [`Graph::constants`].
pub type ValueId = usize;

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// For errors and profiles; may be empty.
    pub name: String,
    /// A name in the op table.
    pub op: &'static str,
    pub attrs: Attrs,
    /// Attributes whose values the graph computes, such as the shape of a `reshape`.
    pub computed_attrs: Vec<(&'static str, ValueId)>,
    /// Attributes that are graphs. They capture nothing: outer values are passed as inputs.
    pub bodies: Vec<(&'static str, Graph)>,
    /// An absent optional input is a constant [`Value::None`].
    pub inputs: Vec<ValueId>,
    /// The op's first outputs; it may give more.
    pub outputs: Vec<ValueId>,
}

impl Node {
    pub fn new(op: &'static str, attrs: Attrs, inputs: &[ValueId]) -> Self {
        Self { op, attrs, inputs: inputs.to_vec(), ..Self::default() }
    }

    /// The op's line in the table. A node that has been dropped, or names no op, has none.
    pub fn entry(&self) -> Option<&'static Entry> {
        tenvoy_ops::find(self.op).ok()
    }

    /// Whether the op's line in the table says so.
    pub fn is(&self, has_trait: impl FnOnce(&Entry) -> bool) -> bool {
        self.entry().is_some_and(has_trait)
    }

    /// Every value that the node reads.
    pub fn reads(&self) -> impl Iterator<Item = ValueId> {
        self.inputs.iter().copied().chain(self.computed_attrs.iter().map(|attr| attr.1))
    }
}

/// Each value is an input, a constant or the output of one node, and each node follows those that
/// it reads.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The passes may round weights and the inputs of products to 16 bits, where that is accurate.
    pub may_round: bool,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub nodes: Vec<Node>,
    /// One slot for each value, filled if it is constant. Constants never change between runs.
    pub constants: Vec<Option<Value>>,
    /// See [`Self::promise`].
    pub promises: Vec<(ValueId, DType, usize)>,
}

impl Graph {
    pub fn add_value(&mut self) -> ValueId {
        self.constants.push(None);
        self.constants.len() - 1
    }

    pub fn add_input(&mut self) -> ValueId {
        let id = self.add_value();
        self.inputs.push(id);
        id
    }

    /// Tells the passes that an input always has this dtype, is not weak, and has at least this
    /// rank. An input with no promise may be anything but complex.
    pub fn promise(&mut self, input: ValueId, dtype: DType, rank: usize) {
        self.promises.push((input, dtype, rank));
    }

    pub fn add_constant(&mut self, value: impl Into<Value>) -> ValueId {
        self.constants.push(Some(value.into()));
        self.constants.len() - 1
    }

    /// Appends `node` with `count` new outputs, and gives them.
    pub fn add_node(&mut self, mut node: Node, count: usize) -> Vec<ValueId> {
        node.outputs = (0..count).map(|_| self.add_value()).collect();
        let outputs = node.outputs.clone();
        self.nodes.push(node);
        outputs
    }

    pub fn constant_tensor(&self, id: ValueId) -> Option<&Tensor> {
        self.constants[id].as_ref()?.as_tensor().ok()
    }
}
