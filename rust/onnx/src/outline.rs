//! A model in the parts that a host needs to train it and to write it out again.

use std::collections::{HashMap, HashSet};

use prost::Message;
use serde_json::{Map, Value as Json, json};
use tenvoy_graph::Graph;
use tenvoy_tensor::prelude::*;

use crate::proto::*;
use crate::reader::visit_attributes;
use crate::scope::lower_for_training;
use crate::survey::canonical;
use crate::{ModelFile, describe, lower, modes, order, take_file};

/// The key under which torch.onnx notes the modules that a node came from.
const SCOPES_KEY: &str = "pkg.torch.onnx.name_scopes";

/// What goes to the host beside the JSON, which refers to it by position.
#[derive(Default)]
struct Attached {
    tensors: Vec<Value>,
    bytes: Vec<u8>,
}

impl Attached {
    fn tensor(&mut self, tensor: &Tensor) -> usize {
        self.tensors.push(tensor.clone().into());
        self.tensors.len() - 1
    }

    fn message(&mut self, encoded: Vec<u8>) -> Result<Json> {
        let start = self.bytes.len();
        self.bytes.try_reserve(encoded.len()).map_err(|_| error!(MemoryLimit, "out of memory"))?;
        self.bytes.extend(encoded);
        Ok(json!([start, self.bytes.len()]))
    }
}

/// Takes a reader that has all its bytes. Gives JSON, encoded ONNX messages, and tensors.
///
/// In the lowered graph each float initializer is an input, and each batch norm or dropout is one op.
pub fn outline_onnx(attrs: &mut Attrs) -> Result<Op> {
    let allowed_ops: Option<Vec<String>> = attrs.take("allowed_ops")?;
    Op::new(move |args| {
        let (mut file, mut attached) = (take_file(args)?, Attached::default());
        // Checks the model as it was written.
        let model = describe::model(&file, &lower(&file, allowed_ops.as_deref(), &[])?)?;
        let mut graph = file.proto.graph.take().unwrap_or_default();
        ensure!(
            graph.sparse_initializer.is_empty(),
            Unsupported,
            "cannot train sparse initializers"
        );
        name_each_weight(&mut graph);
        let outputs: Vec<_> = graph.output.iter().map(|output| output.name.clone()).collect();
        modes::write_for_inference(&mut graph.node, &outputs)?;
        for function in &mut file.proto.functions {
            modes::write_for_inference(&mut function.node, &function.output)?;
        }
        let mut outline = outline_messages(&mut file, &mut graph, &mut attached)?;
        let weights = graph.initializer.iter().filter(|tensor| is_float(tensor));
        let weights: Vec<String> = weights.map(|tensor| tensor.name.clone()).collect();
        let given: HashSet<&String> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
        graph.input.retain(|input| !given.contains(&input.name));
        graph
            .input
            .extend(graph.initializer.iter().filter(|tensor| is_float(tensor)).map(declared));
        file.proto.graph = Some(graph);
        let lowered = lower_for_training(&file, &weights)?;
        let names = lowered.names.iter().map(|(name, &id)| (name.clone(), id.into()));
        outline["names"] = names.collect::<Map<_, _>>().into();
        outline["graph"] = graph_json(&lowered.graph, &mut attached)?;
        outline["model"] = model;
        let head = [Value::text(&outline.to_string())?, Tensor::vector(&attached.bytes)?.into()];
        Ok(head.into_iter().chain(attached.tensors).collect::<Vec<_>>())
    })
}

fn is_float(tensor: &TensorProto) -> bool {
    DType::from_code(tensor.data_type.into()).is_ok_and(DType::is_float)
}

fn declared(tensor: &TensorProto) -> ValueInfoProto {
    let size = |&size: &i64| Dimension { dim_value: Some(size), dim_param: None };
    let shape = Some(TensorShapeProto { dim: tensor.dims.iter().map(size).collect() });
    let tensor_type = Some(TensorType { elem_type: tensor.data_type, shape });
    let r#type = Some(TypeProto { tensor_type, ..TypeProto::default() });
    ValueInfoProto { name: tensor.name.clone(), r#type }
}

fn is(node: &NodeProto, op_type: &str) -> bool {
    node.op_type == op_type && canonical(&node.domain).is_empty() && !node.output.is_empty()
}

/// PyTorch stores weights that happen to be equal once, and names the rest with `Identity`; some
/// other exporters store every weight as a `Constant`. Each becomes an initializer of its own.
fn name_each_weight(graph: &mut GraphProto) {
    let floats = graph.initializer.iter().filter(|tensor| is_float(tensor));
    let floats: HashMap<&String, &TensorProto> =
        floats.map(|tensor| (&tensor.name, tensor)).collect();
    let mut named = Vec::new();
    graph.node.retain(|node| {
        let source = if is(node, "Identity") {
            node.input.first().and_then(|name| floats.get(name).copied())
        } else {
            let value = node.attribute.first().and_then(|attribute| attribute.t.as_deref());
            value.filter(|t| {
                is(node, "Constant")
                    && floats.is_empty()
                    && is_float(t)
                    && t.dims.iter().any(|&n| n > 1)
            })
        };
        named.extend(
            source.map(|tensor| TensorProto { name: node.output[0].clone(), ..tensor.clone() }),
        );
        source.is_none()
    });
    graph.initializer.extend(named);
}

fn outline_messages(
    file: &mut ModelFile,
    graph: &mut GraphProto,
    attached: &mut Attached,
) -> Result<Json> {
    let blobs = &file.blobs;
    let mut inline = |tensor: &mut TensorProto| {
        if let Some(blob) = tensor.blob.take().and_then(|index| blobs.get(index as usize)) {
            (tensor.raw_data, tensor.data_location) = (Some(blob.bytes().to_vec()), 0);
            tensor.external_data.clear();
        }
        Ok(())
    };
    let inner = file.proto.functions.iter_mut().flat_map(|function| &mut function.node);
    for node in graph.node.iter_mut().chain(inner) {
        visit_attributes(&mut node.attribute, &mut inline)?;
    }
    let mut initializers = Vec::new();
    let mut blobs_seen = HashSet::new();
    for tensor in &mut graph.initializer {
        let plain = (1..=DType::BF16 as i32).contains(&tensor.data_type)
            && DType::from_code(tensor.data_type.into()).is_ok();
        let held = if plain {
            let held = file.tensor(tensor)?;
            let shared = tensor.blob.is_some_and(|blob| !blobs_seen.insert(blob));
            attached.tensor(&if shared { held.copied()? } else { held }).into()
        } else {
            inline(tensor)?;
            attached.message(tensor.encode_to_vec())?
        };
        initializers.push(json!([tensor.name, held]));
    }
    let mut nodes = Vec::new();
    for node in order::sorted(&graph.node)? {
        let numbers = node.attribute.iter().filter_map(|attribute| {
            let order = (attribute.name == "perm").then(|| attribute.ints.clone().into());
            let number = attribute.i.map(Json::from).or(attribute.f.map(Json::from));
            Some((attribute.name.clone(), number.or(order)?))
        });
        let numbers: Map<_, _> = numbers.collect();
        let scopes = node.metadata_props.iter().find(|entry| entry.key == SCOPES_KEY);
        let bare = NodeProto { input: vec![], output: vec![], ..node.clone() };
        nodes.push(json!({
            "op_type": if canonical(&node.domain).is_empty() { &node.op_type } else { "" },
            "name": node.name,
            "inputs": node.input,
            "outputs": node.output,
            "reads": order::reads(node),
            "numbers": numbers,
            "scopes": scopes.map_or("", |scopes| &scopes.value),
            "operation": attached.message(bare.encode_to_vec())?,
        }));
        checkpoint(4096)?;
    }
    let mut declarations = Map::new();
    for info in graph.input.iter().chain(&graph.output) {
        declarations.insert(info.name.clone(), attached.message(info.encode_to_vec())?);
    }
    let (name, doc_string) = (graph.name.clone(), graph.doc_string.clone());
    let header = ModelProto { metadata_props: vec![], ..file.proto.clone() };
    let graph_header = GraphProto { name, doc_string, ..GraphProto::default() };
    Ok(json!({
        "header": attached.message(header.encode_to_vec())?,
        "graph_header": attached.message(graph_header.encode_to_vec())?,
        "declarations": declarations,
        "initializers": initializers,
        "nodes": nodes,
    }))
}

/// A constant is null if absent, `{"tensor": position}`, or a number.
fn graph_json(graph: &Graph, attached: &mut Attached) -> Result<Json> {
    let mut constants = Vec::new();
    for (id, constant) in graph.constants.iter().enumerate() {
        match constant {
            None => {}
            Some(Value::None) => constants.push(json!([id, null])),
            Some(value) => constants.push(json!([id, tensor_json(value.as_tensor()?, attached)?])),
        }
    }
    let mut nodes = Vec::new();
    for node in &graph.nodes {
        let (mut attrs, mut bodies) = (Map::new(), Map::new());
        for (name, attr) in &node.attrs.0 {
            attrs.insert(name.to_string(), attr_json(attr, attached)?);
        }
        for (name, body) in &node.bodies {
            bodies.insert(name.to_string(), graph_json(body, attached)?);
        }
        let computed: Map<_, _> =
            node.computed_attrs.iter().map(|&(name, id)| (name.into(), id.into())).collect();
        nodes.push(json!([node.op, attrs, node.inputs, node.outputs, computed, bodies, node.name]));
        checkpoint(1024)?;
    }
    let Graph { inputs, outputs, .. } = graph;
    Ok(json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": outputs }))
}

fn tensor_json(tensor: &Tensor, attached: &mut Attached) -> Result<Json> {
    match (tensor.is_weak(), tensor.dtype().is_float()) {
        (true, true) => attr_json(&Attr::Float(tensor.item()?), attached),
        (true, false) => Ok(tensor.item::<i64>()?.into()),
        _ => Ok(json!({ "tensor": attached.tensor(tensor) })),
    }
}

fn attr_json(attr: &Attr, attached: &mut Attached) -> Result<Json> {
    Ok(match attr {
        Attr::None => Json::Null,
        Attr::Int(int) => (*int).into(),
        Attr::Float(float) if float.is_finite() => (*float).into(),
        Attr::Float(float) => json!({ "float": float.to_string() }),
        Attr::Text(text) => text.as_str().into(),
        Attr::List(items) => {
            items.iter().map(|item| attr_json(item, attached)).collect::<Result<_>>()?
        }
        Attr::Tensor(tensor) => tensor_json(tensor, attached)?,
        Attr::Op(_) => bail!(Unsupported, "cannot train a model with a bound op as an attribute"),
    })
}
