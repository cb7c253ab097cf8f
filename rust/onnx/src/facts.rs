//! The little that lowering needs to know of a value in order to pick the plainest ops.

use std::collections::HashMap;

use tenvoy_graph::{Graph, Node, ValueId};
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::{Memory, Rank};

use crate::proto::ValueInfoProto;

#[derive(Clone, Copy, Default)]
pub struct Fact {
    pub dtype: Option<DType>,
    pub rank: Option<usize>,
}

impl Fact {
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: (!tensor.is_weak()).then(|| tensor.dtype()), rank: Some(tensor.rank()) }
    }

    pub fn declared(info: &ValueInfoProto) -> Self {
        Self {
            dtype: info.tensor_type().and_then(|tensor| match tensor.elem_type {
                crate::text::STRING => Some(DType::I64),
                code => DType::from_code(code.into()).ok(),
            }),
            rank: info.dims().map(<[_]>::len),
        }
    }
}

#[derive(Default)]
pub struct Facts {
    known: Vec<Fact>,
    /// Whether each value is strings.
    texts: Vec<bool>,
    /// The position of the node that gives each value first.
    makers: HashMap<ValueId, usize>,
    pub nodes_seen: usize,
}

impl Facts {
    pub fn get(&self, id: ValueId) -> Fact {
        self.known.get(id).copied().unwrap_or_default()
    }

    pub fn set(&mut self, id: ValueId, fact: Fact) {
        self.known.resize(self.known.len().max(id + 1), Fact::default());
        self.known[id] = fact;
    }

    pub fn maker(&self, id: ValueId) -> Option<usize> {
        self.makers.get(&id).copied()
    }

    pub fn is_text(&self, id: ValueId) -> bool {
        self.texts.get(id) == Some(&true)
    }

    pub fn set_text(&mut self, id: ValueId) {
        self.texts.resize(self.texts.len().max(id + 1), false);
        self.texts[id] = true;
    }

    pub fn catch_up(&mut self, graph: &Graph) {
        for (position, node) in graph.nodes.iter().enumerate().skip(self.nodes_seen) {
            self.makers.insert(node.outputs[0], position);
            let fact = self.infer(node, graph);
            let count =
                if node.is(|op| op.memory == Memory::View) { node.outputs.len() } else { 1 };
            node.outputs[..count].iter().for_each(|&id| self.set(id, fact));
            if node.inputs.iter().any(|&id| self.is_text(id)) && crate::text::passes_on_text(node) {
                node.outputs[..count].iter().for_each(|&id| self.set_text(id));
            }
        }
        self.nodes_seen = graph.nodes.len();
    }

    /// Applies the dtype and rank rules that the node's op declares.
    fn infer(&self, node: &Node, graph: &Graph) -> Fact {
        let Some(entry) = node.entry() else { return Fact::default() };
        let is_absent = |id: ValueId| graph.constants[id].as_ref().is_some_and(Value::is_none);
        let rank_of = |&id: &ValueId| match self.get(id).rank {
            Some(rank) => Rank::exactly(rank),
            None => Rank { least: 0, exact: is_absent(id) },
        };
        let ranks: Vec<_> = node.inputs.iter().map(rank_of).collect();
        let listed = |name: &str| match node.computed_attrs.iter().find(|attr| attr.0 == name) {
            Some(attr) => graph.constant_tensor(attr.1).map(Tensor::len),
            None => node.attrs.peek::<Vec<i64>>(name).map(|list| list.len()),
        };
        let dtypes: Vec<_> = node.inputs.iter().map(|&id| self.get(id).dtype).collect();
        let input = |index: u8| dtypes.get(usize::from(index)).copied().flatten();
        // ONNX gives the operands of one op the same dtype, so any of them tells it.
        let any = |chosen: Inputs| chosen.of(&dtypes).flatten().next();
        let present = |index: usize| node.inputs.get(index).is_some_and(|&id| !is_absent(id));
        let dtype = match entry.dtype.resolved(&node.attrs, &present) {
            _ if node.computed_attrs.iter().any(|attr| attr.0 == "dtype") => None,
            DTypeRule::Fixed(dtype) => Some(dtype),
            DTypeRule::Like(index) | DTypeRule::OrWider(index) => input(index),
            DTypeRule::FloatLike(index) => input(index).filter(|dtype| dtype.is_float()),
            DTypeRule::Real => input(0).filter(|dtype| dtype.kind() != DTypeKind::Complex),
            DTypeRule::Promoted(chosen) => any(chosen),
            DTypeRule::PromotedFloat(chosen) => any(chosen).filter(|dtype| dtype.is_float()),
            _ => None,
        };
        Fact { dtype, rank: entry.rank.apply(&ranks, &node.attrs, &listed).known() }
    }
}
