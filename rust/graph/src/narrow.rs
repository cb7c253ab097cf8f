//! A plan that gives only some of another's outputs, on the same weights.

use tenvoy_tensor::prelude::*;

use crate::Plan;
use crate::step::{Binding, Read, Slot, Step};

impl Plan {
    /// The steps that the outputs at `wanted` need. Every other output is `Value::None`.
    pub fn narrowed(&self, wanted: &[usize]) -> Result<Self> {
        let mut slots = self.initial_slots.clone();
        let mut outputs = vec![Read { slot: slots.len(), last: false }; self.outputs.len()];
        slots.push(Slot::default());
        for &index in wanted {
            ensure!(index < outputs.len(), Index, "there is no output {index}");
            outputs[index] = self.outputs[index];
        }
        let runs = self.needed_steps(&outputs, slots.len())?;

        // Backwards, so that the first read met is the last one run.
        let mut is_read = vec![false; slots.len()];
        let mark = |read: &mut Read, is_read: &mut [bool]| {
            read.last = !std::mem::replace(&mut is_read[read.slot], true);
        };
        outputs.iter_mut().rev().for_each(|read| mark(read, &mut is_read));
        let mut steps = Vec::new();
        for (step, _) in self.steps.iter().zip(runs).rev().filter(|pair| pair.1) {
            let mut step = step.clone();
            step.outputs.iter_mut().for_each(|slot| *slot = slot.filter(|&slot| is_read[slot]));
            step.inputs.iter_mut().rev().for_each(|read| mark(read, &mut is_read));
            if let Binding::Late { computed, .. } = &mut step.binding {
                computed.iter_mut().rev().for_each(|attr| mark(&mut attr.1, &mut is_read));
            }
            steps.push(step);
            checkpoint(256)?;
        }
        steps.reverse();
        let inputs = self.inputs.iter().map(|slot| slot.filter(|&slot| is_read[slot])).collect();
        let (late_op_count, idle) = (self.late_op_count, Default::default());
        Ok(Self { steps, inputs, outputs, initial_slots: slots, late_op_count, idle })
    }

    fn needed_steps(&self, outputs: &[Read], slot_count: usize) -> Result<Vec<bool>> {
        let mut is_needed = vec![false; slot_count];
        let mut is_skipped = vec![false; slot_count];
        outputs.iter().for_each(|read| is_needed[read.slot] = true);
        let mut runs = vec![false; self.steps.len()];
        for (step, runs) in self.steps.iter().zip(&mut runs).rev() {
            *runs = step.outputs.iter().flatten().any(|&slot| is_needed[slot]);
            match *runs {
                true => reads(step).for_each(|slot| is_needed[slot] = true),
                false => step.outputs.iter().flatten().for_each(|&slot| is_skipped[slot] = true),
            }
            checkpoint(64)?;
        }
        // A step with no outputs is a check. It stays if what it checks is still computed.
        for (step, runs) in self.steps.iter().zip(&mut runs) {
            *runs |= step.outputs.is_empty() && !reads(step).any(|slot| is_skipped[slot]);
        }
        Ok(runs)
    }
}

fn reads(step: &Step) -> impl Iterator<Item = usize> {
    let attrs = step.computed_attrs().iter().map(|attr| &attr.1);
    step.inputs.iter().chain(attrs).map(|read| read.slot)
}
