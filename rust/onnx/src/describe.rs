//! What a host is told about a model, as JSON.

use serde_json::{Map, Value as Json, json};
use tenvoy_graph::{Graph, Node};
use tenvoy_tensor::prelude::*;

use crate::proto::{Dimension, TypeProto, ValueInfoProto};
use crate::{Lowered, ModelFile};

pub fn model(file: &ModelFile, lowered: &Lowered) -> Result<Json> {
    let proto = &file.proto;
    let graph = proto.graph.as_ref().ok_or_else(|| error!(Model, "the model has no graph"))?;
    let constant = |info: &&ValueInfoProto| {
        lowered.names.get(&info.name).is_some_and(|&id| lowered.graph.constants[id].is_some())
    };
    let opsets = proto.opset_import.iter().map(|set| (set.domain.clone(), set.version.into()));
    let properties = proto.metadata_props.iter().map(|p| (p.key.clone(), p.value.as_str().into()));
    let mut outputs = values(&mut graph.output.iter())?;
    for (output, _) in outputs.iter_mut().zip(&lowered.strings.is_text).filter(|output| *output.1) {
        output["dtype"] = "string".into();
    }
    Ok(json!({
        "strings": lowered.strings.vocabulary,
        "has_string_table": lowered.strings.has_table,
        "is_seeded": is_seeded(&lowered.graph),
        "inputs": values(&mut lowered.inputs.iter().copied())?,
        "outputs": outputs,
        "overridable": values(&mut graph.input.iter().filter(constant))?,
        "metadata": {
            "producer_name": proto.producer_name,
            "producer_version": proto.producer_version,
            "domain": proto.domain,
            "version": proto.model_version,
            "description": proto.doc_string,
            "graph_name": graph.name,
            "graph_description": graph.doc_string,
            "ir_version": proto.ir_version,
            "opsets": opsets.collect::<Map<_, _>>(),
            "ops": lowered.ops.iter().map(|(op, count)| (op.clone(), json!(count))).collect::<Map<_, _>>(),
            "properties": properties.collect::<Map<_, _>>(),
        },
    }))
}

fn is_seeded(graph: &Graph) -> bool {
    let draws =
        |node: &Node| node.op == "next_seed" || node.bodies.iter().any(|body| is_seeded(&body.1));
    graph.nodes.iter().any(draws)
}

fn values(infos: &mut dyn Iterator<Item = &ValueInfoProto>) -> Result<Vec<Json>> {
    infos
        .map(|info| value(info).map_err(|error| error.in_op(&format!("{:?}", info.name))))
        .collect()
}

/// `containers` lists the sequences, optionals and maps around the tensor, outermost first.
fn value(info: &ValueInfoProto) -> Result<Json> {
    checkpoint(4096)?;
    let (mut containers, mut declared, mut tensor) = (vec![], info.r#type.as_ref(), None);
    let mut key_dtype = None;
    while let Some(kind) = declared {
        let TypeProto { tensor_type, sparse_tensor_type, sequence_type, optional_type, .. } = kind;
        ensure!(
            key_dtype.is_none() || tensor_type.is_some(),
            Unsupported,
            "a map may only hold tensors"
        );
        containers.extend(sequence_type.as_ref().map(|_| "sequence"));
        containers.extend(optional_type.as_ref().map(|_| "optional"));
        tensor = tensor_type.as_ref().or(sparse_tensor_type.as_ref());
        let container = sequence_type.as_ref().or(optional_type.as_ref());
        declared = container.and_then(|container| container.elem_type.as_ref());
        if let Some(map) = &kind.map_type {
            containers.push("map");
            (key_dtype, declared) = (Some(dtype_name(map.key_type)?), map.value_type.as_ref());
        }
    }
    let dtype = tensor
        .map(|tensor| tensor.elem_type)
        .filter(|&code| code != 0)
        .map(dtype_name)
        .transpose()?;
    let dims = tensor.and_then(|tensor| tensor.shape.as_ref()).map(|shape| &shape.dim);
    let (rank, limit) = (dims.map_or(0, Vec::len), shape::MAX_RANK);
    ensure!(rank <= limit, Model, "{rank} dimensions are more than the limit of {limit}");
    let shape = dims.map(|dims| dims.iter().map(size).collect::<Vec<_>>());
    Ok(
        json!({ "name": info.name, "containers": containers, "dtype": dtype, "key_dtype": key_dtype, "shape": shape }),
    )
}

fn dtype_name(code: i32) -> Result<&'static str> {
    if code == crate::text::STRING {
        Ok("string")
    } else {
        DType::from_code(code.into()).map(DType::name)
    }
}

/// A number, a name, or null. Some exporters write -1 for a size that varies.
fn size(dim: &Dimension) -> Json {
    match dim.dim_value.filter(|&size| size >= 0) {
        Some(size) => size.into(),
        None => dim.dim_param.as_deref().filter(|name| !name.is_empty()).into(),
    }
}
