//! Joins neighbouring elementwise ops into programs that make one pass over memory.

use tenvoy_ops::elementwise::is_fusable;
use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::{Node, ValueId};

/// Bounds the work of joining, and the values that a program keeps in the cache.
const MAX_STEPS: usize = 24;

/// Operands number the inputs, then the steps.
struct Program {
    inputs: Vec<ValueId>,
    steps: Vec<(String, Vec<usize>)>,
}

impl Program {
    fn of(editor: &Editor, node: &Node) -> Option<Self> {
        let absent = |&id: &ValueId| editor.constant_value(id).is_some_and(Value::is_none);
        if node.outputs.len() != 1
            || !node.computed_attrs.is_empty()
            || node.inputs.iter().any(absent)
        {
            return None;
        }
        let inputs = node.inputs.clone();
        if node.op != "elementwise" {
            let step = || (node.op.into(), (0..node.inputs.len()).collect());
            return (node.attrs.0.is_empty() && is_fusable(node.op))
                .then(|| Self { inputs, steps: vec![step()] });
        }
        let mut steps = Vec::new();
        for step in node.attrs.peek::<Vec<Vec<Attr>>>("steps")? {
            let [op, operands] = &step[..] else { return None };
            let operands: Vec<usize> = tenvoy_tensor::FromAttr::from_attr(operands).ok()?;
            operands.iter().all(|&operand| operand < inputs.len() + steps.len()).then_some(())?;
            steps.push((tenvoy_tensor::FromAttr::from_attr(op).ok()?, operands));
        }
        (!steps.is_empty()).then_some(Self { inputs, steps })
    }

    /// Computes the input `inlined` by `first`, and reads each other input once.
    fn after(&self, first: &Self, inlined: ValueId) -> Self {
        let mut inputs = Vec::new();
        for &id in first.inputs.iter().chain(&self.inputs) {
            if id != inlined && !inputs.contains(&id) {
                inputs.push(id);
            }
        }
        let mut steps = Vec::new();
        for part in [first, self] {
            let base = inputs.len() + steps.len();
            let renumbered = |&operand: &usize| match part.inputs.get(operand) {
                Some(id) => inputs.iter().position(|input| input == id).unwrap_or_else(|| base - 1),
                None => base + operand - part.inputs.len(),
            };
            for (op, operands) in &part.steps {
                steps.push((op.clone(), operands.iter().map(renumbered).collect()));
            }
        }
        Self { inputs, steps }
    }

    fn into_node(self) -> Node {
        let step =
            |(op, operands): (String, Vec<usize>)| Attr::from([Attr::from(op), operands.into()]);
        let steps: Vec<_> = self.steps.into_iter().map(step).collect();
        Node::new("elementwise", attrs! { steps: steps }, &self.inputs)
    }
}

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let Some(program) = Program::of(editor, node) else { return Ok(()) };
    let from_shapes = node.inputs.iter().all(|&id| editor.facts(id).from_shapes);
    let joined = node.inputs.iter().find_map(|&id| {
        let only_here = editor.uses(id) == node.inputs.iter().filter(|&&input| input == id).count();
        // What follows from shapes alone is remembered between runs, if it stays apart.
        let alike = editor.facts(id).from_shapes == from_shapes;
        let first = Program::of(editor, editor.producer(id).filter(|_| only_here && alike)?)?;
        (first.steps.len() + program.steps.len() <= MAX_STEPS).then(|| program.after(&first, id))
    });
    if let Some(joined) = joined {
        node.replace_with(joined.into_node());
    }
    Ok(())
}
