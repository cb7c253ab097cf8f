//! One ONNX node, as its lowering sees it.

use std::cell::Cell;

use tenvoy_graph::ValueId;
use tenvoy_tensor::FromAttr;
use tenvoy_tensor::prelude::*;

use crate::ModelFile;
use crate::builder::{Builder, Param, Var};
use crate::proto::{AttributeProto, GraphProto, NodeProto, attribute_type};
use crate::scope::{Body, Named, Scope};

/// Lists longer than this are tensors, which take a tenth of the memory and read the same.
const LONG_LIST: usize = 64;

/// A lowering takes the inputs and attributes that it knows; any left over are an error.
pub struct Site<'a, 'm> {
    pub builder: &'a Builder,
    pub node: &'a NodeProto,
    /// The version of the node's domain.
    pub opset: i64,
    /// Lists of numbers can be taken as a `Vec` or, through [`Self::list_tensor`], as a tensor.
    pub attrs: Attrs,
    scope: &'a Scope<'a, 'm>,
    attributes: Vec<Named<'a>>,
    graphs: Vec<(&'a str, &'a GraphProto)>,
    inputs: Vec<Var<'a>>,
    taken: Vec<Cell<bool>>,
    outputs: Cell<Vec<ValueId>>,
}

impl<'a, 'm> Site<'a, 'm> {
    pub fn new(
        scope: &'a Scope<'a, 'm>,
        node: &'a NodeProto,
        opset: i64,
        inputs: Vec<Var<'a>>,
        attributes: Vec<Named<'a>>,
    ) -> Result<Self> {
        let (mut attrs, mut graphs) = (Attrs::default(), vec![]);
        for &(name, attribute) in &attributes {
            match &attribute.g {
                Some(graph) => graphs.push((name, &**graph)),
                // A hint about memory from before opset 6.
                None if name == "consumed_inputs" && opset < 6 => {}
                None => {
                    attrs.0.push((name.to_owned().into(), convert(scope.model.file, attribute)?))
                }
            }
        }
        let taken = inputs.iter().map(|input| input.is_absent().into()).collect();
        let (builder, outputs) = (scope.builder, Cell::default());
        Ok(Self { builder, node, opset, attrs, scope, attributes, graphs, inputs, taken, outputs })
    }

    /// An optional input, which may be [`Var::is_absent`].
    pub fn optional(&self, index: usize) -> Var<'a> {
        self.taken.get(index).inspect(|taken| taken.set(true));
        self.inputs.get(index).copied().unwrap_or_else(|| self.builder.absent())
    }

    pub fn input(&self, index: usize) -> Result<Var<'a>> {
        self.optional(index).present().ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// The inputs from `first` on.
    pub fn inputs(&self, first: usize) -> Vec<Var<'a>> {
        (first..self.inputs.len()).map(|index| self.optional(index)).collect()
    }

    /// Input `index` from opset `since` on, and the attribute `name` before that.
    pub fn input_or_attr(&mut self, index: usize, since: i64, name: &str) -> Result<Param> {
        Ok(if self.opset >= since {
            self.optional(index).into()
        } else {
            self.attrs.take::<Attr>(name)?.into()
        })
    }

    /// Takes a list of numbers as a vector of `dtype`.
    pub fn list_tensor(&mut self, name: &str, dtype: DType) -> Result<Option<Tensor>> {
        let list = match self.attrs.take::<Attr>(name)? {
            Attr::None => return Ok(None),
            Attr::Tensor(tensor) => tensor,
            list if dtype.is_float() => Tensor::vector(&Vec::<f64>::from_attr(&list)?)?,
            list => Tensor::vector(&Vec::<i64>::from_attr(&list)?)?,
        };
        list.cast(dtype).map(Some)
    }

    /// Takes a list of strings, or a single one; an absent list is empty.
    pub fn take_texts(&mut self, name: &str) -> Result<&'a [Vec<u8>]> {
        let Some(&(_, attribute)) = self.attributes.iter().find(|known| known.0 == name) else {
            return Ok(&[]);
        };
        self.attrs.take::<Vec<String>>(name)?;
        Ok(attribute.s.as_ref().map_or(&attribute.strings[..], std::slice::from_ref))
    }

    /// Takes a list of strings as a vector of their indices.
    pub fn take_strings(&mut self, name: &str) -> Result<Tensor> {
        let texts = self.take_texts(name)?;
        self.file().interned(texts, &[texts.len()])
    }

    /// Takes a list of strings as a vector of bytes, their positions in `options`.
    pub fn take_choices(&mut self, name: &str, options: &[&str]) -> Result<Tensor> {
        let texts = self.take_texts(name)?;
        Tensor::build(&[texts.len()], |positions| {
            for (position, text) in positions.iter_mut().zip(texts) {
                let found = options.iter().position(|option| option.as_bytes() == text);
                *position =
                    found.ok_or_else(|| error!(Model, "{name} must be among {options:?}"))? as u8;
            }
            Ok(())
        })
    }

    /// Whether that attribute is a tensor of strings.
    pub fn is_text_attribute(&self, name: &str) -> bool {
        let is_text = |attribute: &AttributeProto| {
            attribute.t.as_ref().is_some_and(|t| t.data_type == crate::text::STRING)
        };
        self.attributes.iter().any(|known| known.0 == name && is_text(known.1))
    }

    pub fn file(&self) -> &'m ModelFile {
        self.scope.model.file
    }

    pub fn string_table(&self) -> Result<Var<'a>> {
        self.scope.string_table()
    }

    /// Lowers the node, with the attributes that are left, as another op on other inputs.
    pub fn lower_as(&mut self, op: &str, opset: i64, inputs: Vec<Var<'a>>) -> Result<Vec<Var<'a>>> {
        let lowering = crate::lowerings::all().find(|lowering| lowering.0 == op);
        let lower = lowering.ok_or_else(|| error!(Unsupported, "{op:?} is not supported"))?.1;
        self.builder.settle(&self.node.name)?;
        let mut other = Self::new(self.scope, self.node, opset, inputs, vec![])?;
        other.attrs = std::mem::take(&mut self.attrs);
        lower(&mut other)?;
        Ok(other.finish()?.into_iter().map(|id| self.builder.var(id)).collect())
    }

    /// Takes a subgraph, if there is one of that name, and lowers it.
    pub fn optional_body(&mut self, name: &str) -> Result<Option<(Body<'a>, &'a GraphProto)>> {
        let Some(index) = self.graphs.iter().position(|graph| graph.0 == name) else {
            return Ok(None);
        };
        let graph = self.graphs.swap_remove(index).1;
        Ok(Some((self.scope.lower_body(graph, &self.inputs)?, graph)))
    }

    pub fn body(&mut self, name: &str) -> Result<(Body<'a>, &'a GraphProto)> {
        self.optional_body(name)?.ok_or_else(|| error!(Model, "the subgraph {name} is missing"))
    }

    pub fn output_count(&self) -> usize {
        self.node.output.len()
    }

    /// Whether the node names that output.
    pub fn wants(&self, index: usize) -> bool {
        self.node.output.get(index).is_some_and(|name| !name.is_empty())
    }

    /// Sets the node's only output.
    pub fn give(&self, output: Var) -> Result<()> {
        self.give_all(&[output])
    }

    pub fn give_all(&self, outputs: &[Var]) -> Result<()> {
        self.outputs.set(outputs.iter().map(|output| output.id).collect());
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<ValueId>> {
        self.attrs.finish()?;
        if let Some((name, _)) = self.graphs.first() {
            bail!(Model, "unknown attribute {name:?}");
        }
        match self.taken.iter().position(|taken| !taken.get()) {
            Some(index) => bail!(Unsupported, "input {index} is not supported"),
            None => Ok(self.outputs.take()),
        }
    }
}

fn convert(file: &ModelFile, attribute: &AttributeProto) -> Result<Attr> {
    use attribute_type::*;
    let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
    let AttributeProto { f, i, s, t, floats, ints, strings, sparse_tensor, .. } = attribute;
    // Writers of proto3 leave out a zero, and the oldest models leave out the type.
    let is = |kind: i32, set: bool| attribute.r#type == kind || attribute.r#type == 0 && set;
    Ok(match (t, sparse_tensor) {
        (Some(tensor), _) => file.tensor(tensor)?.into(),
        (_, Some(sparse)) => file.densified(sparse)?.into(),
        _ if is(FLOAT, f.is_some()) => f.unwrap_or(0.0).into(),
        _ if is(INT, i.is_some()) => i.unwrap_or(0).into(),
        _ if is(STRING, s.is_some()) => s.as_ref().map(text).unwrap_or_default().into(),
        _ if floats.len() > LONG_LIST => Tensor::vector(floats)?.into(),
        _ if ints.len() > LONG_LIST => Tensor::vector(ints)?.into(),
        // `take_texts` reads these where they are.
        _ if strings.len() > LONG_LIST => Attr::Text(format!("{} strings", strings.len())),
        _ if is(FLOATS, !floats.is_empty()) => floats.clone().into(),
        _ if is(INTS, !ints.is_empty()) => ints.clone().into(),
        _ if is(STRINGS, !strings.is_empty()) => {
            strings.iter().map(text).collect::<Vec<_>>().into()
        }
        // Only `Optional` has a type, and an empty optional needs none here.
        _ if attribute.r#type == TYPE_PROTO => Attr::None,
        _ => bail!(Model, "attribute {:?} has no value that tenvoy reads", attribute.name),
    })
}
