//! Checks what ops do against the traits that they declare. The test suite turns it on.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenvoy_tensor::prelude::*;
use tenvoy_tensor::{Memory, Rank};

use crate::attention::cache::is_lent;

/// A call is checked by running it three times, so only small ones are.
const MAX_LEN: usize = 1 << 14;

static IS_ON: AtomicBool = AtomicBool::new(false);
static CHECKED: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

/// Applies to the ops that are bound from now on.
pub fn turn(on: bool) {
    IS_ON.store(on, Relaxed);
}

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// The ops of which at least one call has been checked.
pub fn checked() -> Vec<&'static str> {
    CHECKED.lock().map_or(Vec::new(), |names| names.iter().copied().collect())
}

/// An op that does what `op` does, but fails if that contradicts `entry`.
#[cold]
pub fn audited(entry: Entry, attrs: Attrs, op: Op) -> Result<Op> {
    let seeded = attrs.peek::<Attr>("seed").is_some();
    ensure!(entry.random || !seeded, Internal, "audit: it takes a seed, so it is random");
    Op::new(move |args| {
        // Holding the inputs keeps the op from reusing their memory, which would look like a view.
        let inputs = args.to_vec();
        let is_sequence = |value: &Value| matches!(value, Value::Sequence(_));
        if tensors(&inputs).any(|(_, x)| x.len() > MAX_LEN) || inputs.iter().any(is_sequence) {
            drop(inputs);
            return op.run(args);
        }
        let before = inputs.iter().map(bytes).collect::<Result<Vec<_>>>()?;
        let outputs = op.run(args)?;
        let call = Call { entry, attrs: &attrs, inputs: &inputs, outputs: &outputs.0 };
        call.check_memory(&before)?;
        call.check_result()?;
        call.check_repeats(&op)?;
        CHECKED.lock().map(|mut names| names.insert(entry.name)).ok();
        Ok(outputs)
    })
}

fn tensors(values: &[Value]) -> impl Iterator<Item = (usize, &Tensor)> {
    values.iter().enumerate().filter_map(|(index, value)| Some((index, value.as_tensor().ok()?)))
}

fn bytes(value: &Value) -> Result<Option<Vec<u8>>> {
    let small = value.as_tensor().ok().filter(|x| x.len() <= MAX_LEN);
    small.map(|x| Ok(x.copied()?.bytes().to_vec())).transpose()
}

struct Call<'a> {
    entry: Entry,
    attrs: &'a Attrs,
    inputs: &'a [Value],
    outputs: &'a [Value],
}

impl Call<'_> {
    fn check_memory(&self, before: &[Option<Vec<u8>>]) -> Result<()> {
        let written = self.entry.written(self.attrs, self.inputs.len());
        let destinations = &self.inputs[written.clone()];
        let aliases = |x: &Tensor, others| tensors(others).any(|(_, y)| x.may_overlap(y));
        let viewed = if self.entry.memory == Memory::View { &self.inputs[..1] } else { &[] };
        for (index, x) in tensors(self.inputs) {
            if written.contains(&index) || aliases(x, destinations) || is_lent(x) {
                continue;
            }
            let kept = bytes(&self.inputs[index])? == before[index];
            ensure!(kept, Internal, "audit: it wrote input {index}");
            let allowed = self.entry.memory == Memory::Any || aliases(x, viewed);
            let shared = !x.is_empty() && aliases(x, self.outputs);
            ensure!(allowed || !shared, Internal, "audit: an output shares input {index}");
        }
        Ok(())
    }

    fn check_result(&self) -> Result<()> {
        let rank = |value: &Value| match value {
            Value::Tensor(x) => Rank::exactly(x.rank()),
            other => Rank { least: 0, exact: other.is_none() },
        };
        let ranks: Vec<_> = self.inputs.iter().map(rank).collect();
        let listed = |name: &str| self.attrs.peek::<Vec<i64>>(name).map(|list| list.len());
        let Rank { least, exact } = self.entry.rank.apply(&ranks, self.attrs, &listed);
        let ruled = if self.entry.memory == Memory::View { usize::MAX } else { 1 };
        for (_, y) in tensors(self.outputs).take_while(|output| output.0 < ruled) {
            let fits = y.rank() == least || (y.rank() > least && !exact);
            ensure!(fits, Internal, "audit: it gave rank {}, not {least}", y.rank());
            ensure!(self.allows(y.dtype()), Internal, "audit: it gave {}", y.dtype());
        }
        Ok(())
    }

    fn allows(&self, given: DType) -> bool {
        let dtype =
            |value: &Value| value.as_tensor().ok().filter(|x| !x.is_weak()).map(Tensor::dtype);
        let dtypes: Vec<_> = self.inputs.iter().map(dtype).collect();
        let input = |index: u8| dtypes.get(usize::from(index)).copied().flatten();
        let is_complex = |dtype: DType| dtype.kind() == DTypeKind::Complex;
        let any_complex = tensors(self.inputs).any(|(_, x)| is_complex(x.dtype()));
        // Mixed inputs need only give a float that is as wide as each of their floats.
        let promotes = |chosen: Inputs, floats_only: bool| {
            let chosen: Vec<_> = chosen.of(&dtypes).flatten().collect();
            let alike = chosen.iter().all(|&dtype| dtype == chosen[0]);
            let is_held = |&dtype: &DType| match alike {
                true if dtype.is_float() => given == dtype,
                true if dtype.is_integer() && !floats_only => given == dtype || given.is_float(),
                _ => !dtype.is_float() || (given.is_float() && given.size() >= dtype.size()),
            };
            any_complex || chosen.iter().all(is_held)
        };
        let present = |index: usize| self.inputs.get(index).is_some_and(|value| !value.is_none());
        match self.entry.dtype.resolved(self.attrs, &present) {
            DTypeRule::Fixed(dtype) => given == dtype,
            DTypeRule::Codes => !given.is_float() && !is_complex(given),
            DTypeRule::Complex => true,
            DTypeRule::Like(index) => input(index).is_none_or(|dtype| given == dtype),
            DTypeRule::FloatLike(index) => input(index).is_none_or(|x| !x.is_float() || given == x),
            DTypeRule::Real => !is_complex(given) && promotes(Inputs(1), false),
            DTypeRule::OrWider(index) => {
                promotes(Inputs::ALL, false) || promotes(Inputs(1 << index), false)
            }
            DTypeRule::Promoted(chosen) => promotes(chosen, false),
            DTypeRule::PromotedFloat(chosen) => promotes(chosen, true),
            DTypeRule::SingleOrWider(_) => matches!(given, DType::F32 | DType::F64),
            _ => any_complex || !is_complex(given),
        }
    }

    /// The same inputs must give the same outputs, and other elements the same shapes.
    fn check_repeats(&self, op: &Op) -> Result<()> {
        let Entry { random, memory, shaped_by, measures, .. } = self.entry;
        if random || memory == Memory::Any || !self.entry.written(self.attrs, 1).is_empty() {
            return Ok(());
        }
        let all_bytes = |values: &[Value]| values.iter().map(bytes).collect::<Result<Vec<_>>>();
        let (first, again) = (all_bytes(self.outputs)?, op.run(&mut self.inputs.to_vec())?);
        ensure!(first == all_bytes(&again.0)?, Internal, "audit: it gave other elements again");
        let mut blanked = self.inputs.to_vec();
        let unread = shaped_by.map_or(usize::MAX, usize::from);
        for (index, x) in tensors(self.inputs).filter(|(at, x)| *at < unread && !x.is_weak()) {
            blanked[index] = Tensor::zeros(x.dtype(), x.shape())?.into();
        }
        // Zeros need not be valid inputs, and then they tell nothing.
        let Ok(others) = op.run(&mut blanked) else { return Ok(()) };
        let shapes = |values| tensors(values).map(|(_, x)| x.shape().to_vec()).collect::<Vec<_>>();
        let steady = shapes(self.outputs) == shapes(&others.0);
        ensure!(steady, Internal, "audit: its shapes depend on elements");
        ensure!(!measures || first == all_bytes(&others.0)?, Internal, "audit: it reads elements");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_false_declaration_is_caught() {
        let declared = |name| *crate::find(name).unwrap();
        let bare = |name| Entry::fresh(name, declared(name).define);
        let cases = [
            (bare("identity"), "shares input 0"),
            (bare("assign"), "wrote input 0"),
            (bare("nonzero"), "shapes depend"),
            (bare("less").like_first(), "gave bool"),
            (bare("sum").like_first(), "gave rank 0"),
            (declared("argsort").measuring(), "reads elements"),
        ];
        for (entry, complaint) in cases {
            let vector = |first: f32| {
                Tensor::build(&[2], |out: &mut [f32]| {
                    out.copy_from_slice(&[first, 1.0]);
                    Ok(())
                })
            };
            let op = audited(entry, attrs! {}, (entry.define)(&mut attrs! {}).unwrap()).unwrap();
            let mut inputs = [2.0, 3.0].map(|first| Value::from(vector(first).unwrap()));
            let error = op.run(&mut inputs).unwrap_err().to_string();
            assert!(error.contains(complaint), "{}: {error}", entry.name);
        }
    }
}
