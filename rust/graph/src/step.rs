//! One node of a plan, and the slots that it reads and writes.

use tenvoy_tensor::prelude::*;

/// Only values this short are compared with the last run's.
const MAX_COMPARED_LEN: usize = 64;

/// Holds one value during a run.
#[derive(Clone, Default)]
pub struct Slot {
    pub value: Value,
    /// The value stays for the next run.
    pub kept: bool,
    /// The value is the one of the last run.
    pub unchanged: bool,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub slot: usize,
    /// Nothing reads the slot after this, so its value moves out and its memory can be reused.
    pub last: bool,
}

impl Read {
    #[inline]
    pub fn fetch(self, slots: &mut [Slot]) -> Value {
        let slot = &mut slots[self.slot];
        if self.last && !slot.kept { std::mem::take(&mut slot.value) } else { slot.value.clone() }
    }
}

#[derive(Clone)]
pub enum Binding {
    Static(Op),
    /// Bound at run time, with the attributes in `computed`.
    Late {
        entry: &'static Entry,
        attrs: Attrs,
        computed: Vec<(&'static str, Read)>,
        cache: usize,
    },
}

#[derive(Clone)]
pub struct Step {
    pub name: String,
    pub op: &'static str,
    pub binding: Binding,
    pub inputs: Vec<Read>,
    /// `None` for an output that nothing reads.
    pub outputs: Vec<Option<usize>>,
    /// Not zero if the step depends on shapes and constants alone: results up to this many bytes
    /// are kept, and the step is skipped until what it reads changes.
    pub keeps_bytes: usize,
}

/// What one run needs. It is reused by later runs, one at a time.
#[derive(Default)]
pub struct Workspace {
    pub slots: Vec<Slot>,
    pub late_ops: Vec<Option<Op>>,
    pub args: Vec<Value>,
}

impl Step {
    pub fn computed_attrs(&self) -> &[(&'static str, Read)] {
        match &self.binding {
            Binding::Static(_) => &[],
            Binding::Late { computed, .. } => computed,
        }
    }

    /// Whether the last run's results still hold; if so, marks them unchanged.
    #[inline]
    pub fn reuse_results(&self, slots: &mut [Slot]) -> bool {
        let holds = self.keeps_bytes > 0
            && self.inputs.iter().all(|read| slots[read.slot].unchanged)
            && self.computed_attrs().iter().all(|attr| slots[attr.1.slot].unchanged)
            && self.outputs.iter().flatten().all(|&slot| slots[slot].kept);
        if holds {
            self.outputs.iter().flatten().for_each(|&slot| slots[slot].unchanged = true);
        }
        holds
    }

    #[inline]
    pub fn run(&self, workspace: &mut Workspace) -> Result<()> {
        let Workspace { slots, late_ops, args } = workspace;
        let fresh;
        let op = match &self.binding {
            Binding::Static(op) => op,
            Binding::Late { entry, attrs, computed, cache } => {
                let cached = &mut late_ops[*cache];
                match cached {
                    Some(op) if computed.iter().all(|attr| slots[attr.1.slot].unchanged) => &*op,
                    _ => {
                        fresh = bind_late(entry, attrs, computed, slots)?;
                        let kept = computed.iter().all(|attr| slots[attr.1.slot].kept);
                        *cached = kept.then(|| fresh.clone());
                        &fresh
                    }
                }
            }
        };
        args.extend(self.inputs.iter().map(|read| read.fetch(slots)));
        let results = op.run(args);
        args.clear();
        let mut results = results?.0;
        let (wanted, given) = (self.outputs.len(), results.len());
        ensure!(wanted <= given, Model, "{wanted} outputs are asked of an op that gives {given}");
        for (slot, result) in self.outputs.iter().zip(&mut results) {
            let Some(slot) = slot.map(|slot| &mut slots[slot]) else { continue };
            if self.keeps_bytes > 0 {
                slot.unchanged = slot.kept && same(&slot.value, result);
                slot.kept = matches!(result, Value::Tensor(x) if x.storage().byte_len() <= self.keeps_bytes);
                slot.unchanged &= slot.kept;
            }
            std::mem::swap(&mut slot.value, result);
        }
        Ok(())
    }
}

fn bind_late(
    entry: &Entry,
    attrs: &Attrs,
    computed: &[(&'static str, Read)],
    slots: &mut [Slot],
) -> Result<Op> {
    let mut attrs = attrs.clone();
    for &(name, read) in computed {
        attrs.set(name, Attr::from_value(read.fetch(slots))?);
    }
    tenvoy_ops::bind_unnamed(entry, attrs)
}

fn same(a: &Value, b: &Value) -> bool {
    let (Value::Tensor(a), Value::Tensor(b)) = (a, b) else { return false };
    (a.dtype(), a.is_weak(), a.shape()) == (b.dtype(), b.is_weak(), b.shape())
        && a.len() <= MAX_COMPARED_LEN
        && a.is_contiguous()
        && b.is_contiguous()
        && a.bytes() == b.bytes()
}
