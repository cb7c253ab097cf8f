//! A graph with its ops bound, ready to run on any number of threads at once.

use std::sync::Mutex;

use tenvoy_tensor::prelude::*;

use crate::effects::{Effect, effect, volatile_values};
use crate::step::{Binding, Read, Slot, Step, Workspace};
use crate::{Graph, Node, ValueId, profile};

/// The most that a workspace keeps between runs, for one value and for all.
const MAX_KEPT_BYTES: [usize; 2] = [16 << 10, 16 << 20];

pub struct Plan {
    pub(crate) steps: Vec<Step>,
    /// `None` for an input that nothing reads.
    pub(crate) inputs: Vec<Option<usize>>,
    pub(crate) outputs: Vec<Read>,
    /// The slots as each run starts with them: empty, but for the constants.
    pub(crate) initial_slots: Vec<Slot>,
    pub(crate) late_op_count: usize,
    pub(crate) idle: Mutex<Vec<Workspace>>,
}

impl Plan {
    pub fn new(mut graph: Graph) -> Result<Self> {
        let keeps = shape_only_nodes(&graph);
        let keeping = keeps.iter().filter(|&&keeps| keeps).count();
        let keeps_bytes = (MAX_KEPT_BYTES[1] / keeping.max(1)).min(MAX_KEPT_BYTES[0]);
        let slot_of = vec![None; graph.constants.len()];
        let mut builder = Builder { slot_of, slots: Vec::new(), late_op_count: 0 };
        // Backwards, so that the first read met is the last one run.
        let outputs = builder.reads(&graph.outputs);
        let mut steps = Vec::with_capacity(graph.nodes.len());
        for keeps in keeps.into_iter().rev() {
            let mut node = graph.nodes.pop().expect("one flag for each node");
            let step = builder.step(&mut node, if keeps { keeps_bytes } else { 0 });
            steps.push(step.map_err(|error| error.in_node(&node.name))?);
            checkpoint(1024)?;
        }
        steps.reverse();
        let Builder { slot_of, mut slots, late_op_count } = builder;
        for (constant, slot) in graph.constants.into_iter().zip(&slot_of) {
            if let (Some(value), &Some(slot)) = (constant, slot) {
                slots[slot] = Slot { value, kept: true, unchanged: true };
            }
        }
        let inputs = graph.inputs.iter().map(|&id| slot_of[id]).collect();
        let idle = Mutex::default();
        Ok(Self { steps, inputs, outputs, initial_slots: slots, late_op_count, idle })
    }

    /// Moves the inputs out. An output may share memory with an input, a constant or another output.
    pub fn run(&self, inputs: &mut [Value]) -> Result<Outputs> {
        let (wanted, given) = (self.inputs.len(), inputs.len());
        ensure!(wanted == given, Input, "the graph takes {wanted} inputs, not {given}");
        // Never waiting for the lock keeps a fork or a hard stop from wedging the plan.
        let idle = self.idle.try_lock().ok().and_then(|mut idle| idle.pop());
        let mut workspace = idle.unwrap_or_else(|| Workspace {
            slots: self.initial_slots.clone(),
            late_ops: vec![None; self.late_op_count],
            args: Vec::new(),
        });
        for (slot, input) in self.inputs.iter().zip(inputs) {
            if let &Some(slot) = slot {
                workspace.slots[slot].value = std::mem::take(input);
            }
        }
        let profiling = profile::is_on();
        for step in &self.steps {
            if step.reuse_results(&mut workspace.slots) {
                continue;
            }
            let done = match profiling {
                true => profile::record(step, &mut workspace),
                false => step.run(&mut workspace),
            };
            // The workspace is half updated then, and is dropped.
            done.map_err(|error| error.in_op(step.op).in_node(&step.name))?;
            checkpoint(256)?;
        }
        let outputs = self.outputs.iter().map(|read| read.fetch(&mut workspace.slots)).collect();
        if let Ok(mut idle) = self.idle.try_lock() {
            idle.push(workspace);
        }
        Ok(Outputs(outputs))
    }

    pub fn into_op(self) -> Result<Op> {
        Op::new(move |args| self.run(args))
    }
}

/// Marks the nodes whose results follow from shapes and constants alone.
fn shape_only_nodes(graph: &Graph) -> Vec<bool> {
    let volatile = volatile_values(graph);
    let known = graph.constants.iter().zip(&volatile);
    let mut known: Vec<_> =
        known.map(|(constant, volatile)| constant.is_some() && !volatile).collect();
    let mark = |node: &Node| {
        let follows = (node.is(|op| op.measures) || node.reads().all(|id| known[id]))
            && effect(node) == Effect::Pure
            && !node.outputs.iter().any(|&id| volatile[id]);
        node.outputs.iter().for_each(|&id| known[id] = follows);
        follows
    };
    graph.nodes.iter().map(mark).collect()
}

struct Builder {
    slot_of: Vec<Option<usize>>,
    slots: Vec<Slot>,
    late_op_count: usize,
}

impl Builder {
    fn reads(&mut self, ids: &[ValueId]) -> Vec<Read> {
        let read = |&id: &ValueId| {
            let last = self.slot_of[id].is_none();
            let slot = *self.slot_of[id].get_or_insert(self.slots.len());
            self.slots.extend(last.then(Slot::default));
            Read { slot, last }
        };
        let mut reads: Vec<_> = ids.iter().rev().map(read).collect();
        reads.reverse();
        reads
    }

    fn step(&mut self, node: &mut Node, keeps_bytes: usize) -> Result<Step> {
        let entry = tenvoy_ops::find(node.op)?;
        let mut attrs = std::mem::take(&mut node.attrs);
        for (name, body) in node.bodies.drain(..) {
            attrs.set(name, Plan::new(body)?.into_op()?);
        }
        let outputs: Vec<_> = node.outputs.iter().map(|&id| self.slot_of[id]).collect();
        let inputs = self.reads(&node.inputs);
        let binding = if node.computed_attrs.is_empty() {
            Binding::Static(tenvoy_ops::bind(entry, attrs)?)
        } else {
            let (names, ids): (Vec<_>, Vec<_>) = node.computed_attrs.iter().copied().unzip();
            let computed = names.into_iter().zip(self.reads(&ids)).collect();
            self.late_op_count += 1;
            Binding::Late { entry, attrs, computed, cache: self.late_op_count - 1 }
        };
        let name = std::mem::take(&mut node.name);
        Ok(Step { name, op: node.op, binding, inputs, outputs, keeps_bytes })
    }
}
