//! Lowers a model's graph, with its subgraphs and functions, to a graph of the engine's ops.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use tenvoy_graph::{Graph, ValueId};
use tenvoy_runtime::ErrorKind;
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use crate::builder::{Builder, Var};
use crate::facts::Fact;
use crate::proto::*;
use crate::site::Site;
use crate::survey::{Callee, Library, Survey, canonical, op_name};
use crate::text::{STRING, StringTable, Strings, is_declared_text};
use crate::{ModelFile, limits, lowerings, modes, order};

/// About what one ONNX node costs as a graph's nodes and as a plan's.
const BYTES_PER_NODE: usize = 1024;
/// Errors and profiles show no more of a node's name.
const MAX_NAME_LEN: usize = 256;

/// A model as an unoptimised graph.
pub struct Lowered<'a> {
    pub graph: Graph,
    /// The model's inputs that have no initializer, in the order of the graph's.
    pub inputs: Vec<&'a ValueInfoProto>,
    /// Each named value of the main graph: inputs, initializers and node outputs.
    pub names: HashMap<String, ValueId>,
    /// The ONNX ops that the model uses, and their numbers of nodes.
    pub ops: Vec<(String, usize)>,
    pub(crate) strings: Strings,
    /// Counts the graph against the memory limit.
    pub reservation: Reservation,
}

/// `allowed_ops` restricts the ops. Inputs named in `overridden` are fed despite their initializers.
pub fn lower<'a>(
    file: &'a ModelFile,
    allowed_ops: Option<&[String]>,
    overridden: &[String],
) -> Result<Lowered<'a>> {
    lower_model(file, allowed_ops, overridden, false)
}

/// The `weights` become inputs, and each batch norm and dropout stays one op.
pub fn lower_for_training<'a>(file: &'a ModelFile, weights: &[String]) -> Result<Lowered<'a>> {
    lower_model(file, None, weights, true)
}

fn lower_model<'a>(
    file: &'a ModelFile,
    allowed_ops: Option<&[String]>,
    overridden: &[String],
    trains: bool,
) -> Result<Lowered<'a>> {
    let overridden: HashSet<&String> = overridden.iter().collect();
    let proto = file.proto.graph.as_ref().ok_or_else(|| error!(Model, "the model has no graph"))?;
    let opsets = &file.proto.opset_import;
    ensure!(!opsets.is_empty(), Model, "the model is cut off or damaged: it names no opset");
    let library = Library::new(&file.proto);
    let survey = Survey::of(proto, &library, allowed_ops)?;
    let reservation = Reservation::new(survey.nodes * BYTES_PER_NODE)?;
    // The empty string is index 0, so that padding with zeros pads with it.
    file.intern(b"")?;
    let builder = &Builder::default();
    let model = &Model {
        file,
        library,
        trains,
        nodes: Cell::new(0),
        bytes: Cell::new(0),
        main: builder,
        string_table: Cell::new(None),
    };
    let scope = Scope::new(model, builder, opsets, &[], None, 0);
    let mut inputs = vec![];
    let mut run = || {
        scope.define_initializers(proto)?;
        for input in &proto.input {
            if !scope.names.borrow().contains_key(&input.name) || overridden.contains(&input.name) {
                scope.define(
                    &input.name,
                    builder.input(Fact::declared(input)).text_if(is_declared_text(input)),
                );
                inputs.push(input);
            }
        }
        scope.lower_graph(proto)
    };
    let mut graph = run().map_err(as_model_error)?;
    let strings = Strings::finish(file, builder, model.string_table.get(), &mut graph);
    let ops = survey.ops.into_iter().collect();
    Ok(Lowered { graph, inputs, names: scope.names.take(), ops, strings, reservation })
}

/// At load, a bad value can only have come from the model.
pub fn as_model_error(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Input | ErrorKind::Index | ErrorKind::Type => error!(Model, "{error}"),
        _ => error,
    }
}

/// Many nodes have no name of their own, and then go by their first output's.
fn node_name(node: &NodeProto) -> &str {
    let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
    name.map_or("", |name| &name[..name.floor_char_boundary(MAX_NAME_LEN)])
}

/// What all the scopes of one model share.
pub struct Model<'a> {
    pub file: &'a ModelFile,
    library: Library<'a>,
    trains: bool,
    nodes: Cell<usize>,
    /// What lowering has copied from the nodes so far.
    bytes: Cell<u64>,
    main: &'a Builder,
    string_table: Cell<Option<StringTable>>,
}

/// An attribute and the name that it goes by, which differs when a function passes it on.
pub type Named<'a> = (&'a str, &'a AttributeProto);

/// A subgraph whose last inputs are the outer values in `captures`.
pub struct Body<'a> {
    pub graph: Graph,
    pub captures: Vec<Var<'a>>,
    /// Whether each output is strings.
    pub gives_text: Vec<bool>,
}

/// The names of one graph, or of one call of a function.
pub struct Scope<'a, 'm> {
    pub model: &'a Model<'m>,
    pub builder: &'a Builder,
    opsets: &'a [OperatorSetIdProto],
    /// The attributes of the enclosing function's call.
    bindings: &'a [Named<'a>],
    outer: Option<&'a Scope<'a, 'm>>,
    depth: usize,
    names: RefCell<HashMap<String, ValueId>>,
    captures: RefCell<Vec<ValueId>>,
}

impl<'a, 'm> Scope<'a, 'm> {
    fn new(
        model: &'a Model<'m>,
        builder: &'a Builder,
        opsets: &'a [OperatorSetIdProto],
        bindings: &'a [Named<'a>],
        outer: Option<&'a Self>,
        depth: usize,
    ) -> Self {
        let (names, captures) = Default::default();
        Self { model, builder, opsets, bindings, outer, depth, names, captures }
    }

    fn define(&self, name: &str, value: Var) {
        if !name.is_empty() {
            self.names.borrow_mut().insert(name.to_owned(), value.id);
        }
    }

    fn lookup(&self, name: &str) -> Result<Var<'a>> {
        if name.is_empty() {
            return Ok(self.builder.absent());
        }
        if let Some(&id) = self.names.borrow().get(name) {
            return Ok(self.builder.var(id));
        }
        let missing =
            || error!(Model, "{name:?} is not an input, an initializer or a node's output");
        let outer = self.outer.ok_or_else(missing)?.lookup(name)?;
        // A constant of the body's own can be folded and packed.
        let inner = outer.constant().map_or_else(
            || {
                self.captures.borrow_mut().push(outer.id);
                self.builder.input(outer.fact())
            },
            |value| self.builder.constant(value),
        );
        self.define(name, inner.text_if(outer.is_text()));
        Ok(inner)
    }

    /// The first input of the ops that read or make strings.
    pub fn string_table(&self) -> Result<Var<'a>> {
        let in_main = std::ptr::eq(self.builder, self.model.main);
        ensure!(
            in_main,
            Unsupported,
            "computing on strings within a branch or loop is not supported"
        );
        let table =
            self.model.string_table.get().unwrap_or_else(|| StringTable::open(self.builder));
        self.model.string_table.set(Some(table));
        Ok(self.builder.var(table.table))
    }

    fn define_initializers(&self, graph: &GraphProto) -> Result<()> {
        let file = self.model.file;
        for tensor in &graph.initializer {
            let value = self.builder.constant(file.tensor(tensor)?);
            self.define(&tensor.name, value.text_if(tensor.data_type == STRING));
            checkpoint(1024)?;
        }
        for sparse in &graph.sparse_initializer {
            let name = sparse.values.as_ref().map_or("", |values| &values.name);
            self.define(name, self.builder.constant(file.densified(sparse)?));
        }
        Ok(())
    }

    fn lower_graph(&self, graph: &GraphProto) -> Result<Graph> {
        self.lower_nodes(&graph.node)?;
        let outputs = graph.output.iter().map(|output| Ok(self.lookup(&output.name)?.id));
        Ok(self.builder.finish(outputs.collect::<Result<_>>()?))
    }

    /// The last of `given`, its node's inputs, go to the body's inputs.
    pub fn lower_body(&self, graph: &GraphProto, given: &[Var]) -> Result<Body<'a>> {
        let builder = Builder::default();
        let Self { model, opsets, bindings, .. } = *self;
        let inner = Scope::new(model, &builder, opsets, bindings, Some(self), self.depth + 1);
        inner.define_initializers(graph)?;
        // Old models list their initializers as inputs.
        let is_fed = |input: &&ValueInfoProto| !inner.names.borrow().contains_key(&input.name);
        let inputs: Vec<_> = graph.input.iter().filter(is_fed).collect();
        let given = &given[given.len().saturating_sub(inputs.len())..];
        for (index, input) in inputs.into_iter().enumerate() {
            let is_text = is_declared_text(input) || given.get(index).is_some_and(|x| x.is_text());
            // A loop may change a value's rank.
            inner.define(&input.name, builder.input(Fact::default()).text_if(is_text));
        }
        let lowered = inner.lower_graph(graph)?;
        let is_text = |(&id, info)| builder.var(id).is_text() || is_declared_text(info);
        let gives_text = lowered.outputs.iter().zip(&graph.output).map(is_text).collect();
        let captures = inner.captures.take().into_iter().map(|id| self.builder.var(id)).collect();
        Ok(Body { graph: lowered, captures, gives_text })
    }

    fn lower_nodes(&self, nodes: &[NodeProto]) -> Result<()> {
        // The survey cannot count a graph that a function takes as an attribute and uses often.
        let total = self.model.nodes.get() + nodes.len();
        self.model.nodes.set(total);
        let fits = total <= limits::NODES && self.depth <= limits::NESTING;
        ensure!(fits, Model, "the model expands past the limit on nodes or on nesting");
        for node in order::sorted(nodes)? {
            let name = node_name(node);
            let lowered = self.lower_node(node).and_then(|()| self.builder.settle(name));
            lowered.map_err(|error| error.in_op(&node.op_type).in_node(name))?;
            checkpoint(4096)?;
        }
        Ok(())
    }

    fn lower_node(&self, node: &NodeProto) -> Result<()> {
        let mut inputs =
            node.input.iter().map(|name| self.lookup(name)).collect::<Result<Vec<_>>>()?;
        let attributes = node.attribute.iter().filter_map(|attribute| {
            let value = match attribute.ref_attr_name.as_str() {
                "" => attribute,
                name => self.bindings.iter().find(|binding| binding.0 == name)?.1,
            };
            Some((attribute.name.as_str(), value))
        });
        let attributes: Vec<_> = attributes.collect();
        self.count_copies(node, &attributes)?;
        let outputs = match self.model.library.find(node) {
            Some(Callee::Function(function)) => self.call(function, &inputs, attributes)?,
            Some(Callee::Op(lower)) => {
                let halves = &self.builder.halves;
                // A trainer must find the model's own statistics among a batch norm's inputs.
                let (lower, half) = match modes::lowering(node).filter(|_| self.model.trains) {
                    Some(kept_whole) => (kept_whole, None),
                    None => (lower, halves.widen(node, &mut inputs)),
                };
                self.builder.settle(node_name(node))?;
                let mut site = Site::new(self, node, self.opset(node)?, inputs, attributes)?;
                lower(&mut site)?;
                let outputs = site.finish()?.into_iter().map(|id| self.builder.var(id));
                outputs.map(|output| halves.narrow(node, output, half).id).collect()
            }
            None => bail!(Unsupported, "{:?} is not supported", op_name(node)),
        };
        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let output =
                outputs.get(index).ok_or_else(|| error!(Model, "has no output {index}"))?;
            self.define(name, self.builder.var(*output));
        }
        Ok(())
    }

    /// A function's nodes are copied for each call, so a small file can stand for much memory.
    fn count_copies(&self, node: &NodeProto, attributes: &[Named]) -> Result<()> {
        let size = |(name, attribute): &Named| {
            let AttributeProto { s, ints, floats, strings, .. } = attribute;
            let texts = s.iter().chain(strings).map(|text| text.len() + size_of::<Attr>());
            name.len() + 8 * (ints.len() + floats.len()) + texts.sum::<usize>()
        };
        let names = node.input.iter().chain(&node.output).map(String::len).sum::<usize>();
        let copied =
            if self.depth > 0 { names + attributes.iter().map(size).sum::<usize>() } else { 0 };
        // Some ops lower to a node for each input.
        let bytes = copied as u64 + node.input.len() as u64 * (128 + node_name(node).len() as u64);
        let (total, limit) = (self.model.bytes.get() + bytes, limits::STRUCTURE_BYTES);
        ensure!(
            total <= limit,
            Model,
            "the model's structure expands past the limit of {limit} bytes"
        );
        if self.model.bytes.replace(total) >> 20 != total >> 20 {
            Reservation::new(total as usize)?;
        }
        let searched = self.bindings.len().saturating_mul(node.attribute.len());
        checkpoint(searched.saturating_add(
            bytes as usize + self.opsets.len() + self.model.file.proto.opset_import.len(),
        ))
    }

    fn opset(&self, node: &NodeProto) -> Result<i64> {
        let domain = canonical(&node.domain);
        let imports = self.opsets.iter().chain(&self.model.file.proto.opset_import);
        let version =
            imports.filter(|import| canonical(&import.domain) == domain).map(|i| i.version).next();
        let (version, newest) =
            (version.or((!domain.is_empty()).then_some(1)), lowerings::NEWEST_OPSET);
        let version = version.ok_or_else(|| error!(Model, "the model names no default opset"))?;
        let known = !domain.is_empty() || version <= newest;
        ensure!(known, Unsupported, "opset {version} is newer than {newest}, the newest supported");
        Ok(version)
    }

    /// Inlines a function.
    fn call<'b>(
        &self,
        function: &'b FunctionProto,
        inputs: &[Var],
        mut bindings: Vec<Named<'b>>,
    ) -> Result<Vec<ValueId>> {
        let defaults = function.attribute_proto.iter().map(|default| (&*default.name, default));
        for (name, _) in &bindings {
            let declared = function.attribute.iter().any(|known| known == name)
                || defaults.clone().any(|default| default.0 == *name);
            ensure!(declared, Model, "unknown attribute {name:?}");
            checkpoint(function.attribute.len() + function.attribute_proto.len())?;
        }
        bindings.extend(defaults);
        let (given, most) = (inputs.len(), function.input.len());
        ensure!(given <= most, Model, "takes {most} inputs, not {given}");
        let (opsets, depth) = (&function.opset_import, self.depth + 1);
        let inner = Scope::new(self.model, self.builder, opsets, &bindings, None, depth);
        for (index, name) in function.input.iter().enumerate() {
            inner.define(name, inputs.get(index).copied().unwrap_or_else(|| self.builder.absent()));
        }
        inner.lower_nodes(&function.node)?;
        function.output.iter().map(|name| Ok(inner.lookup(name)?.id)).collect()
    }
}
