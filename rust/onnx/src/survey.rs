//! Checks every op that a model can reach, before any work is spent on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tenvoy_tensor::prelude::*;

use crate::lowerings::{self, Lower};
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto};
use crate::{limits, order};

pub enum Callee<'a> {
    Op(Lower),
    Function(&'a FunctionProto),
}

/// What the nodes of one model may call.
pub struct Library<'a> {
    functions: &'a [FunctionProto],
    /// Indexes the functions, and after them the lowerings.
    index: HashMap<String, usize>,
    lowerings: Vec<Lower>,
}

/// The default domain has two spellings.
pub fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// "MatMul", "com.microsoft.Gelu", or "local.Block:overload".
fn qualified(domain: &str, name: &str, overload: &str) -> String {
    let domain = canonical(domain);
    let [dot, colon] = [(domain, "."), (overload, ":")]
        .map(|(part, separator)| if part.is_empty() { "" } else { separator });
    [domain, dot, name, colon, overload].concat()
}

pub fn op_name(node: &NodeProto) -> String {
    qualified(&node.domain, &node.op_type, &node.overload)
}

impl<'a> Library<'a> {
    pub fn new(model: &'a ModelProto) -> Self {
        let functions = &model.functions[..];
        let own = functions.iter().map(|f| qualified(&f.domain, &f.name, &f.overload));
        let names = own.chain(lowerings::all().map(|lowering| lowering.0.to_owned()));
        let mut index = HashMap::new();
        for (position, name) in names.enumerate() {
            index.entry(name).or_insert(position);
        }
        Self { functions, index, lowerings: lowerings::all().map(|lowering| lowering.1).collect() }
    }

    pub fn find(&self, node: &NodeProto) -> Option<Callee<'a>> {
        let position = *self.index.get(&op_name(node))?;
        Some(match position.checked_sub(self.functions.len()) {
            Some(position) => Callee::Op(self.lowerings[position]),
            None => Callee::Function(&self.functions[position]),
        })
    }
}

#[derive(Default)]
pub struct Survey {
    /// The ops that the model uses, other than its own functions, and their numbers of nodes.
    pub ops: BTreeMap<String, usize>,
    unsupported: BTreeSet<String>,
    /// With each call of a function expanded.
    pub nodes: usize,
    /// Inputs, outputs and attributes, counted the same way.
    parts: usize,
}

impl Survey {
    /// Fails if the model is past a limit or uses an op that is unsupported or not in `allowed`.
    pub fn of(graph: &GraphProto, library: &Library, allowed: Option<&[String]>) -> Result<Self> {
        let mut survey = Self::default();
        survey.visit(&graph.node, library, 0)?;
        if let Some(allowed) = allowed {
            let refused = listed(survey.ops.keys().filter(|op| !allowed.contains(op)));
            ensure!(refused.is_empty(), Unsupported, "these ops are not in allowed_ops: {refused}");
        }
        let missing = listed(survey.unsupported.iter());
        ensure!(missing.is_empty(), Unsupported, "these ops are not supported: {missing}");
        Ok(survey)
    }

    fn visit(&mut self, nodes: &[NodeProto], library: &Library, depth: usize) -> Result<()> {
        let limit = limits::NESTING;
        ensure!(depth <= limit, Model, "the model nests deeper than the limit of {limit}");
        for node in nodes {
            self.nodes += 1;
            self.parts += node.input.len() + node.output.len() + node.attribute.len();
            let limit = limits::NODES;
            let fits = self.nodes <= limit && self.parts <= 16 * limit;
            ensure!(fits, Model, "the model expands to more nodes than the limit of {limit}");
            checkpoint(256)?;
            match library.find(node) {
                Some(Callee::Function(function)) => {
                    self.visit(&function.node, library, depth + 1)?;
                    let defaults = function.attribute_proto.iter().flat_map(|default| &default.g);
                    for graph in defaults {
                        self.visit(&graph.node, library, depth + 1)?;
                    }
                }
                found => {
                    self.unsupported.extend(found.is_none().then(|| op_name(node)));
                    *self.ops.entry(op_name(node)).or_default() += 1;
                }
            }
            for graph in order::subgraphs(node) {
                self.visit(&graph.node, library, depth + 1)?;
            }
        }
        Ok(())
    }
}

/// The names come from the model, so control characters are escaped.
fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| name.escape_debug().to_string()).collect::<Vec<_>>().join(", ")
}
