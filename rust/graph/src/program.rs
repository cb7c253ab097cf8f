//! Graphs that the host describes as JSON: compiled functions and training steps.

use serde_json::Value as Json;
use tenvoy_tensor::prelude::*;

use crate::{Graph, Node, Plan, ValueId, optimize};

struct Program {
    plan: Plan,
    /// How many of the plan's outputs the host gets.
    results: usize,
    /// Runs last, on values numbered through the plan's outputs and then its inputs.
    update: Option<(Op, Vec<Option<usize>>)>,
}

/// `(description, constants...)`: an optimised program.
pub fn compile_program(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let json: Json = serde_json::from_slice(args.tensor(0)?.contiguous()?.bytes())
            .map_err(|cause| error!(Input, "a program is not JSON: {cause}"))?;
        let mut graph = read_graph(&json, &args[1..])?;
        let update = match &json["update"] {
            Json::Null => None,
            update => {
                let op =
                    tenvoy_ops::bind(tenvoy_ops::find("update")?, Attrs::from_json(&update[0])?)?;
                Some((op, items(&update[1]).map(|slot| number(slot).ok()).collect()))
            }
        };
        optimize(&mut graph)?;
        let (plan, results) = (Plan::new(graph)?, number(&json["results"])?);
        Ok(Value::object(Program { plan, results, update }))
    })
}

/// `(program, inputs...)`: the results. Nothing is written unless everything succeeds.
pub fn run_program(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (program, inputs) = (args.object::<Program>(0)?, &args[1..]);
        let mut outputs = program.plan.run(&mut inputs.to_vec())?;
        for output in &mut outputs.0 {
            if let Value::Tensor(tensor) = output
                && !(tensor.is_unique() && tensor.check_writable().is_ok())
            {
                *tensor = tensor.copied()?;
            }
        }
        if let Some((update, slots)) = &program.update {
            let count = outputs.0.len();
            let at =
                |slot: usize| outputs.0.get(slot).or_else(|| inputs.get(slot - count)).cloned();
            let operands = slots.iter().map(|slot| slot.and_then(at).unwrap_or_default());
            update.run(&mut operands.collect::<Vec<_>>())?;
        }
        outputs.0.truncate(program.results);
        Ok(outputs)
    })
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn number(json: &Json) -> Result<usize> {
    shape::size(json.as_i64().ok_or_else(|| error!(Input, "expected a number, got {json}"))?)
}

/// Values are numbered in the order that they are defined: inputs, constants, nodes' outputs.
fn read_graph(json: &Json, constants: &[Value]) -> Result<Graph> {
    let mut graph = Graph::default();
    for layout in items(&json["inputs"]) {
        let input = graph.add_input();
        if let Some(Ok(dtype)) = layout[0].as_i64().map(DType::from_code) {
            graph.promise(input, dtype, number(&layout[1])?);
        }
    }
    for constant in constants {
        graph.add_constant(constant.clone());
    }
    let value = |graph: &Graph, json: &Json| -> Result<ValueId> {
        let id = number(json)?;
        ensure!(id < graph.constants.len(), Input, "value {id} is not defined yet");
        Ok(id)
    };
    let values =
        |graph: &Graph, list| items(list).map(|id| value(graph, id)).collect::<Result<Vec<_>>>();
    for node in items(&json["nodes"]) {
        let op = tenvoy_ops::find(node[0].as_str().unwrap_or_default())?.name;
        let mut built = Node::new(op, Attrs::from_json(&node[1])?, &values(&graph, &node[2])?);
        if !node[4].is_null() {
            built.computed_attrs.push(("seed", value(&graph, &node[4])?));
        }
        built.name = node[5].as_str().unwrap_or_default().into();
        graph.add_node(built, number(&node[3])?);
    }
    graph.outputs = values(&graph, &json["outputs"])?;
    Ok(graph)
}
