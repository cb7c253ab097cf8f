//! Builds a graph from chains such as `x.op("sum").with("axes", axes) * 0.5`.

use std::cell::{OnceCell, RefCell};

use tenvoy_graph::{Graph, Node, ValueId};
use tenvoy_tensor::prelude::*;

use crate::facts::{Fact, Facts};
use crate::halves::Halves;
use crate::scope::Body;

#[derive(Default)]
pub struct Builder {
    graph: RefCell<Graph>,
    facts: RefCell<Facts>,
    pub halves: Halves,
    /// A failure to make a constant, kept so that chains need no `?`.
    failure: OnceCell<Error>,
}

/// A value of the graph that is being built.
#[derive(Clone, Copy)]
pub struct Var<'a> {
    pub builder: &'a Builder,
    pub id: ValueId,
}

impl Builder {
    pub fn var(&self, id: ValueId) -> Var<'_> {
        Var { builder: self, id }
    }

    pub fn input(&self, fact: Fact) -> Var<'_> {
        let id = self.graph.borrow_mut().add_input();
        if let Some(dtype) = fact.dtype {
            self.graph.borrow_mut().promise(id, dtype, fact.rank.unwrap_or(0));
        }
        self.facts.borrow_mut().set(id, fact);
        self.var(id)
    }

    pub fn constant(&self, value: impl Into<Value>) -> Var<'_> {
        let id = self.graph.borrow_mut().add_constant(value);
        let fact = self.graph.borrow().constant_tensor(id).map(Fact::of);
        self.facts.borrow_mut().set(id, fact.unwrap_or_default());
        self.var(id)
    }

    pub fn absent(&self) -> Var<'_> {
        self.constant(Value::None)
    }

    fn try_constant(&self, tensor: Result<Tensor>) -> Var<'_> {
        let tensor = tensor.map_err(|error| self.failure.set(error));
        tensor.map_or_else(|_| self.absent(), |tensor| self.constant(tensor))
    }

    /// Starts a node without inputs.
    pub fn op(&self, name: &'static str) -> Var<'_> {
        self.var(self.graph.borrow_mut().add_node(Node::new(name, attrs! {}, &[]), 1)[0])
    }

    /// Joins sizes, each a number or a vector, into one vector.
    pub fn sizes<'a>(&'a self, parts: &[&dyn Operand<'a>]) -> Var<'a> {
        let vectors = parts.iter().map(|part| part.vector(self)).collect::<Vec<_>>();
        self.op("concat").and_all(&vectors).with("axis", 0)
    }

    /// Names the nodes that were added since the last call, and learns about their outputs.
    pub fn settle(&self, name: &str) -> Result<()> {
        let (mut graph, mut facts) = (self.graph.borrow_mut(), self.facts.borrow_mut());
        for node in &mut graph.nodes[facts.nodes_seen..] {
            node.name = name.to_owned();
        }
        facts.catch_up(&graph);
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn finish(&self, outputs: Vec<ValueId>) -> Graph {
        Graph { outputs, ..self.graph.take() }
    }
}

/// An input of a node: a [`Var`], a number that takes the dtype of what it meets, or integers.
pub trait Operand<'a> {
    fn var(&self, builder: &'a Builder) -> Var<'a>;

    fn vector(&self, builder: &'a Builder) -> Var<'a> {
        self.var(builder)
    }
}

impl<'a> Operand<'a> for Var<'a> {
    fn var(&self, _: &'a Builder) -> Var<'a> {
        *self
    }
}

impl<'a> Operand<'a> for f64 {
    fn var(&self, builder: &'a Builder) -> Var<'a> {
        builder.try_constant(Tensor::weak(*self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn var(&self, builder: &'a Builder) -> Var<'a> {
        builder.try_constant(Tensor::weak(*self))
    }

    fn vector(&self, builder: &'a Builder) -> Var<'a> {
        [*self].var(builder)
    }
}

impl<'a, const N: usize> Operand<'a> for [i64; N] {
    fn var(&self, builder: &'a Builder) -> Var<'a> {
        builder.try_constant(Tensor::vector(self))
    }
}

/// The value of an attribute.
pub enum Param {
    Plain(Attr),
    Computed(ValueId),
    Body(Box<Graph>),
}

impl<T: Into<Attr>> From<T> for Param {
    fn from(value: T) -> Self {
        Self::Plain(value.into())
    }
}

impl From<Body<'_>> for Param {
    fn from(body: Body) -> Self {
        Self::Body(Box::new(body.graph))
    }
}

impl From<Var<'_>> for Param {
    fn from(var: Var) -> Self {
        if var.is_absent() { Self::Plain(Attr::None) } else { Self::Computed(var.id) }
    }
}

/// `and`, `with` and `outputs` change the node that made this value, which nothing may have read yet.
impl<'a> Var<'a> {
    /// Starts a node with this as its first input.
    pub fn op(self, name: &'static str) -> Self {
        self.builder.op(name).and(self)
    }

    /// Adds an input.
    pub fn and(self, input: impl Operand<'a>) -> Self {
        self.and_all(&[input.var(self.builder)])
    }

    pub fn and_all(self, inputs: &[Self]) -> Self {
        self.edit(&mut |node| node.inputs.extend(inputs.iter().map(|input| input.id)))
    }

    /// Sets an attribute, unless the value is `None` or absent.
    pub fn with(self, name: &'static str, value: impl Into<Param>) -> Self {
        self.with_param(name, value.into())
    }

    fn with_param(self, name: &'static str, value: Param) -> Self {
        let mut value = Some(value);
        self.edit(&mut |node| match value.take() {
            None | Some(Param::Plain(Attr::None)) => {}
            Some(Param::Plain(attr)) => node.attrs.set(name, attr),
            Some(Param::Computed(id)) => node.computed_attrs.push((name, id)),
            Some(Param::Body(graph)) => node.bodies.push((name, *graph)),
        })
    }

    /// Adds attributes as they are.
    pub fn with_all(self, mut attrs: Attrs) -> Self {
        self.edit(&mut |node| node.attrs.0.append(&mut attrs.0))
    }

    /// The node's first `count` outputs, at least one.
    pub fn outputs(self, count: usize) -> Vec<Self> {
        let more: Vec<_> =
            (1..count).map(|_| self.builder.graph.borrow_mut().add_value()).collect();
        self.edit(&mut |node| node.outputs.extend(&more));
        std::iter::once(self.id).chain(more).map(|id| self.builder.var(id)).collect()
    }

    /// The node moves to the end, since what it is given may have been made after it.
    fn edit(self, change: &mut dyn FnMut(&mut Node)) -> Self {
        let nodes = &mut self.builder.graph.borrow_mut().nodes;
        let index = nodes.iter().rposition(|node| node.outputs[0] == self.id);
        let mut node = nodes.remove(index.expect("the value is a node's first output"));
        change(&mut node);
        nodes.push(node);
        self
    }

    /// The value, if it is a constant.
    pub fn constant(self) -> Option<Value> {
        self.builder.graph.borrow().constants[self.id].clone()
    }

    pub fn constant_tensor(self) -> Option<Tensor> {
        self.constant()?.into_tensor().ok()
    }

    /// The inputs of the op that gave this value, if an earlier ONNX node ended in that op.
    pub fn made_by<const N: usize>(self, op: &str) -> Option<[Self; N]> {
        let graph = self.builder.graph.borrow();
        let node = &graph.nodes[self.builder.facts.borrow().maker(self.id)?];
        let inputs: [ValueId; N] = node.inputs[..].try_into().ok().filter(|_| node.op == op)?;
        Some(inputs.map(|id| self.builder.var(id)))
    }

    /// Whether `op` made this value, or one of the few before it along the ops' first inputs.
    pub fn comes_from(self, op: &str) -> bool {
        const MOST_STEPS: usize = 16;
        let (graph, facts) = (self.builder.graph.borrow(), self.builder.facts.borrow());
        let maker = |id| facts.maker(id).map(|index| &graph.nodes[index]);
        std::iter::successors(maker(self.id), |node| maker(*node.inputs.first()?))
            .take(MOST_STEPS)
            .any(|node| node.op == op)
    }

    /// Whether this stands for an optional input that was left out.
    pub fn is_absent(self) -> bool {
        self.constant().is_some_and(|value| value.is_none())
    }

    pub fn present(self) -> Option<Self> {
        (!self.is_absent()).then_some(self)
    }

    /// Whether this is strings. As with [`Self::fact`], the current node's values are not inferred yet.
    pub fn is_text(self) -> bool {
        self.builder.facts.borrow().is_text(self.id)
    }

    /// Says that these integers stand for strings.
    pub fn text_if(self, is_text: bool) -> Self {
        if is_text {
            self.builder.facts.borrow_mut().set_text(self.id);
        }
        self
    }

    /// What is known at load. Nothing is, of a value that the current node has made.
    pub fn fact(self) -> Fact {
        self.builder.facts.borrow().get(self.id)
    }
}
