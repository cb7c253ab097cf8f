//! Rewrites a graph in one sweep.
//!
//! A rule sees each node in order, looks back at what feeds it, and may change it, emit nodes before
//! it or forward its outputs. The editor counts uses, drops what is no longer read, and hides the
//! nodes that effects pin in place, so that no rule has to think of them.

use std::collections::HashMap;

use smallvec::SmallVec;
use tenvoy_tensor::Memory;
use tenvoy_tensor::prelude::*;

use crate::effects::{Effect, effect, volatile_values};
use crate::facts::Facts;
use crate::trim::Freed;
use crate::{Graph, Node, ValueId};

/// Runs again on a node for as long as it changes the node's op or what it reads.
pub type Rule = fn(&mut Editor, &mut Node) -> Result<()>;

pub type Ids = SmallVec<[ValueId; 6]>;

/// Marks a dropped node until the sweep ends.
const DROPPED: &str = "";

#[derive(Clone, Default)]
struct Info {
    /// An index in the nodes kept so far; only for a pure node.
    producer: Option<usize>,
    uses: usize,
    forwarded_to: Option<ValueId>,
    volatile: bool,
    facts: Facts,
}

pub struct Editor<'a> {
    graph: &'a mut Graph,
    values: Vec<Info>,
    /// Nodes before this one precede a write.
    after_last_write: usize,
    freed: Freed,
    /// The outputs of nodes by their fingerprint.
    pub(crate) seen: HashMap<Vec<u8>, Ids>,
    /// The bytes by which folding may still grow the constants.
    pub(crate) folding_budget: &'a mut usize,
}

pub fn rewrite(graph: &mut Graph, rules: &[Rule], folding_budget: &mut usize) -> Result<()> {
    let mut editor = Editor::new(graph, folding_budget);
    let nodes = editor.take_live_nodes();
    editor.graph.nodes.reserve(nodes.len());
    for node in nodes {
        editor.visit(node, rules)?;
        checkpoint(2048)?;
    }
    let Editor { graph, values, freed, .. } = editor;
    freed.finish();
    graph.outputs.iter_mut().for_each(|id| *id = values[*id].forwarded_to.unwrap_or(*id));
    graph.nodes.retain(|node| !node.op.is_empty());
    Ok(())
}

/// The questions that a rule may ask of the graph, and the changes that it may make.
impl Editor<'_> {
    pub fn facts(&self, id: ValueId) -> Facts {
        self.values[id].facts
    }

    /// See [`Graph::may_round`].
    pub fn may_round(&self) -> bool {
        self.graph.may_round
    }

    /// How many times the value is read, by nodes or as an output of the graph.
    pub fn uses(&self, id: ValueId) -> usize {
        self.values[id].uses
    }

    pub fn constant_value(&self, id: ValueId) -> Option<&Value> {
        self.graph.constants[id].as_ref().filter(|_| !self.values[id].volatile)
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        match self.constant_value(id)? {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The node that gives `id`, if running it here instead would give the same.
    pub fn producer(&self, id: ValueId) -> Option<&Node> {
        let index = self.values[id].producer.filter(|_| !self.values[id].volatile)?;
        let node = &self.graph.nodes[index];
        let stale = index < self.after_last_write && node.reads().any(|x| self.values[x].volatile);
        (!stale).then_some(node)
    }

    pub fn add_constant(&mut self, value: impl Into<Value>) -> ValueId {
        let value = value.into();
        self.values.push(Info { facts: Facts::of_constant(&value), ..Info::default() });
        self.graph.add_constant(value)
    }

    /// Adds a node before the current one and gives its output: a constant, if its inputs are.
    pub fn emit(&mut self, mut node: Node) -> Result<ValueId> {
        let output = self.graph.add_value();
        self.values.push(Info::default());
        node.outputs = vec![output];
        crate::passes::fold_or_merge(self, &mut node)?;
        if let Some(known) = self.values[output].forwarded_to {
            return Ok(known);
        }
        node.reads().for_each(|id| self.values[id].uses += 1);
        self.keep(node, Effect::Pure);
        Ok(output)
    }

    pub fn emit_op(
        &mut self,
        op: &'static str,
        attrs: Attrs,
        inputs: &[ValueId],
    ) -> Result<ValueId> {
        self.emit(Node::new(op, attrs, inputs))
    }

    /// Makes whatever reads the current node's outputs read `values`, which drops the node.
    pub fn forward(&mut self, node: &Node, values: &[ValueId]) {
        if values.len() < node.outputs.len() || values.iter().any(|&id| self.values[id].volatile) {
            return;
        }
        for (&output, &value) in node.outputs.iter().zip(values) {
            self.values[value].uses += std::mem::take(&mut self.values[output].uses);
            self.values[output].forwarded_to = Some(value);
        }
    }
}

/// The sweep, which shows each node to the rules in turn and drops what they leave unused.
impl<'a> Editor<'a> {
    fn new(graph: &'a mut Graph, folding_budget: &'a mut usize) -> Self {
        let describe = |(constant, volatile): (&Option<Value>, bool)| {
            let facts = constant.as_ref().map(Facts::of_constant).unwrap_or_default();
            Info { facts, volatile, ..Info::default() }
        };
        let values = graph.constants.iter().zip(volatile_values(graph)).map(describe);
        let mut values: Vec<_> = values.collect();
        for &(id, dtype, rank) in &graph.promises {
            values[id].facts = Facts::typed(dtype, rank);
        }
        Self {
            graph,
            values,
            after_last_write: 0,
            freed: Freed::default(),
            seen: HashMap::new(),
            folding_budget,
        }
    }

    /// Counts uses, and frees the constants that have none.
    fn take_live_nodes(&mut self) -> Vec<Node> {
        let mut nodes = std::mem::take(&mut self.graph.nodes);
        self.graph.outputs.iter().for_each(|&id| self.values[id].uses += 1);
        for node in nodes.iter_mut().rev() {
            if self.is_read(node) || effect(node) != Effect::Pure {
                node.reads().for_each(|id| self.values[id].uses += 1);
            } else {
                node.op = DROPPED;
            }
        }
        nodes.retain(|node| !node.op.is_empty());
        for (constant, info) in self.graph.constants.iter_mut().zip(&self.values) {
            constant.take_if(|_| info.uses == 0);
        }
        nodes
    }

    fn is_read(&self, node: &Node) -> bool {
        node.outputs.iter().any(|&id| self.values[id].uses > 0)
    }

    fn visit(&mut self, mut node: Node, rules: &[Rule]) -> Result<()> {
        let attrs = node.computed_attrs.iter_mut().map(|attr| &mut attr.1);
        for id in node.inputs.iter_mut().chain(attrs) {
            *id = self.values[*id].forwarded_to.unwrap_or(*id);
        }
        let effect = effect(&node);
        let pinned =
            effect != Effect::Pure || node.outputs.iter().any(|&x| self.values[x].volatile);
        let mut rules = if pinned { &[] } else { rules };
        let mut reads: Ids = node.reads().collect();
        while let Some(rule) = rules.first() {
            let (op, first_new) = (node.op, self.values.len());
            rule(self, &mut node)?;
            let live = self.is_read(&node);
            if live && op == node.op && node.reads().eq(reads.iter().copied()) {
                rules = &rules[1..];
            } else {
                let old = std::mem::replace(&mut reads, node.reads().filter(|_| live).collect());
                reads.iter().for_each(|&id| self.values[id].uses += 1);
                self.release(old);
            }
            for id in (first_new..self.values.len()).rev() {
                let orphans = self.drop_if_unused(id);
                self.release(orphans);
            }
            if !live {
                return Ok(());
            }
        }
        self.keep(node, effect);
        Ok(())
    }

    fn keep(&mut self, node: Node, effect: Effect) {
        let inputs: SmallVec<[Facts; 4]> = node.inputs.iter().map(|&id| self.facts(id)).collect();
        let steady = effect == Effect::Pure
            && node.computed_attrs.iter().all(|attr| self.facts(attr.1).from_shapes);
        let facts = Facts::of_node(&node, &inputs, steady);
        for (position, &id) in node.outputs.iter().enumerate() {
            let info = &mut self.values[id];
            info.producer = (effect == Effect::Pure).then_some(self.graph.nodes.len());
            info.facts = facts;
            if position > 0 && !node.is(|op| op.memory == Memory::View) {
                (info.facts.float, info.facts.min_rank) = (None, 0);
            }
        }
        self.graph.nodes.push(node);
        if effect == Effect::Writes {
            self.after_last_write = self.graph.nodes.len();
        }
    }

    /// Takes one use from each value.
    fn release(&mut self, mut ids: Ids) {
        while let Some(id) = ids.pop() {
            self.values[id].uses -= 1;
            ids.extend(self.drop_if_unused(id));
        }
    }

    /// Gives what the dropped node read.
    fn drop_if_unused(&mut self, id: ValueId) -> Ids {
        if self.values[id].uses > 0 {
            return Ids::new();
        }
        if let Some(Value::Tensor(tensor)) = self.graph.constants[id].take() {
            let bytes = if tensor.is_unique() { tensor.storage().byte_len() } else { 0 };
            drop(tensor);
            self.freed.add(bytes);
        }
        let unread = |&index: &usize| !self.is_read(&self.graph.nodes[index]);
        let Some(index) = self.values[id].producer.filter(unread) else { return Ids::new() };
        let node = std::mem::replace(
            &mut self.graph.nodes[index],
            Node { op: DROPPED, ..Node::default() },
        );
        node.outputs.iter().for_each(|&output| self.values[output].producer = None);
        node.reads().collect()
    }
}
