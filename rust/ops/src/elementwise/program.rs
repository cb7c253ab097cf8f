//! Runs one primitive, or a program of them, on tensors.

use smallvec::SmallVec;
use tenvoy_tensor::FromAttr;
use tenvoy_tensor::prelude::*;

use super::builder::{Builder, Term};
use super::flat;
use super::primitives::{self, Primitive};

const MAX_STEPS: usize = 1024;
/// From this size of result on, a step on far smaller operands is worth a pass of its own.
const HOISTING_LEN: usize = 1 << 11;

type Inputs<'a> = SmallVec<[Option<&'a Tensor>; 4]>;

#[derive(Clone, Copy)]
struct Step {
    primitive: &'static Primitive,
    /// The numbers of the step's operands. Places past its last one hold `ABSENT`.
    operands: [usize; 3],
}

const ABSENT: usize = usize::MAX;

/// Elementwise steps that run in one pass. Operands number the inputs, and then the steps.
pub struct Program(SmallVec<[Step; 1]>);

/// The op of one primitive.
pub fn single(name: &str) -> Result<Op> {
    let primitive = primitives::find(name)?;
    Op::new(move |args| {
        let (wanted, given) = (primitive.operands, args.len());
        ensure!(given <= wanted, Input, "expected {wanted} inputs, got {given}");
        if let Some(result) = flat::run(primitive, args) {
            return result;
        }
        let inputs = [args.optional(0)?, args.optional(1)?, args.optional(2)?];
        // SAFETY: the op borrows its arguments mutably, and has taken no slice of them.
        unsafe { run_single(primitive, inputs, true) }
    })
}

/// # Safety
/// With `may_reuse`, no slice of an input may be in use.
unsafe fn run_single(
    primitive: &Primitive,
    inputs: [Option<&Tensor>; 3],
    may_reuse: bool,
) -> Result<Tensor> {
    let mut builder = Builder::default();
    let terms = inputs.map(|input| input.map(|tensor| builder.load(tensor)));
    let result = builder.apply(primitive, terms)?;
    let result = builder.pipeline.convert(result.stream, result.kind.dtype);
    // SAFETY: `finish` overwrites an input only with `may_reuse`, which the caller sets only when no
    // slice of an input is in use.
    unsafe { builder.pipeline.finish(result, &broadcast(&inputs)?, may_reuse) }
}

fn broadcast(inputs: &[Option<&Tensor>]) -> Result<Shape> {
    let mut shapes = inputs.iter().flatten().map(|input| input.shape());
    let first = Shape::from_slice(shapes.next().unwrap_or_default());
    shapes.try_fold(
        first,
        |all, own| if *all == *own { Ok(all) } else { shape::broadcast(&all, own) },
    )
}

impl Program {
    pub fn new(steps: &[(&str, &[usize])]) -> Result<Self> {
        let count = steps.len();
        let fits = (1..=MAX_STEPS).contains(&count);
        ensure!(fits, Input, "a program has from 1 to {MAX_STEPS} steps, not {count}");
        let step = |&(name, operands): &(&str, &[usize])| {
            let (primitive, given) = (primitives::find(name)?, operands.len());
            let wanted = primitive.operands;
            ensure!(given <= wanted, Input, "{name} takes {wanted} operands, not {given}");
            let operands = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or(ABSENT));
            Ok(Step { primitive, operands })
        };
        steps.iter().map(step).collect::<Result<_>>().map(Self)
    }

    pub(super) fn from_attr(steps: &[Vec<Attr>]) -> Result<Self> {
        let parse = |step: &Vec<Attr>| match &step[..] {
            [name, operands] => Ok((String::from_attr(name)?, Vec::from_attr(operands)?)),
            _ => bail!(Input, "a step is a name and a list of operands"),
        };
        let steps: Vec<(String, Vec<usize>)> = steps.iter().map(parse).collect::<Result<_>>()?;
        Self::new(&steps.iter().map(|(name, operands)| (&**name, &**operands)).collect::<Vec<_>>())
    }

    /// The result, in fresh memory.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Tensor> {
        // SAFETY: the result goes to new memory.
        unsafe { self.evaluate(inputs.iter().copied().map(Some).collect(), None, false) }
    }

    /// Writes the result into `out`, which may be one of the inputs or overlap them.
    ///
    /// # Safety
    /// As for [`Tensor::assign`] on `out`.
    pub unsafe fn run_into(&self, inputs: &[&Tensor], out: &Tensor) -> Result<()> {
        let inputs = inputs.iter().copied().map(Some).collect();
        // SAFETY: the caller vouches for `out`, and no input is reused.
        unsafe { self.evaluate(inputs, Some(out), false).map(drop) }
    }

    pub(super) fn run_on(&self, args: &Args, into: bool) -> Result<Tensor> {
        let inputs = (0..args.len()).map(|index| args.optional(index)).collect::<Result<_>>()?;
        let out = into.then(|| args.tensor(args.len().saturating_sub(1))).transpose()?;
        // SAFETY: hosts and the executor hold no slice while an op runs, and this op takes none.
        unsafe { self.evaluate(inputs, out, true) }
    }

    /// # Safety
    /// No slice may be in use of `out`, nor with `may_reuse` of an input.
    unsafe fn evaluate(
        &self,
        inputs: Inputs,
        out: Option<&Tensor>,
        may_reuse: bool,
    ) -> Result<Tensor> {
        let (first_step, mut used) = (inputs.len(), Inputs::new());
        for (index, step) in self.0.iter().enumerate() {
            for operand in step.operands.into_iter().filter(|&operand| operand != ABSENT) {
                let known = operand < first_step + index;
                ensure!(known, Input, "step {index} reads value {operand}, which is not there yet");
                used.extend(inputs.get(operand).copied());
            }
        }
        let shape = broadcast(&used)?;
        let hoisted = self.hoist(&inputs, shape::count(&shape)?)?;
        let tensor = |value: usize| match value.checked_sub(first_step) {
            None => inputs[value],
            Some(step) => hoisted.get(step).and_then(Option::as_ref),
        };
        let mut builder = Builder { fused: self.0.len() > 1, ..Builder::default() };
        let mut terms = SmallVec::<[Option<Term>; 12]>::from_elem(None, first_step);
        for step in &self.0 {
            if tensor(terms.len()).is_some() {
                terms.push(None);
                continue;
            }
            let operands = step.operands.map(|operand| {
                let term = terms.get_mut(operand)?;
                if term.is_none() {
                    *term = tensor(operand).map(|tensor| builder.load(tensor));
                }
                *term
            });
            let term = builder.apply(step.primitive, operands);
            terms.push(Some(term.map_err(|error| error.in_op(step.primitive.name))?));
        }
        let result = terms.pop().flatten().expect("the last step is never hoisted");
        let dtype = result.kind.dtype;
        let stream = builder.pipeline.convert(result.stream, dtype);
        let Some(out) = out else {
            // SAFETY: the caller vouches for the inputs.
            return unsafe { builder.pipeline.finish(stream, &shape, may_reuse) };
        };
        let (own, target) = (&shape[..], out.shape());
        ensure!(own == target, Input, "the result has shape {own:?}, the output {target:?}");
        let fits = dtype.kind_rank() <= out.dtype().kind_rank();
        ensure!(fits, Type, "cannot store a {dtype} result in {}", out.dtype());
        // SAFETY: the caller vouches for `out`.
        unsafe { builder.pipeline.finish_into(stream, out)? };
        Ok(out.clone())
    }

    /// The results of the steps that are far smaller than the last, each at its own size.
    fn hoist(&self, inputs: &Inputs, len: usize) -> Result<Vec<Option<Tensor>>> {
        let mut hoisted: Vec<Option<Tensor>> = Vec::new();
        if len < HOISTING_LEN {
            return Ok(hoisted);
        }
        for step in &self.0[..self.0.len() - 1] {
            let known = |value: usize| match value.checked_sub(inputs.len()) {
                None => inputs[value],
                Some(step) => hoisted.get(step).and_then(Option::as_ref),
            };
            let operands = step.operands.map(known);
            let complete = (0..3).all(|i| operands[i].is_some() || step.operands[i] == ABSENT);
            // The pipeline computes a single value once anyway, and keeps it weak.
            let small = complete && (2..=len / 4).contains(&shape::count(&broadcast(&operands)?)?);
            // SAFETY: no input is reused.
            let result = small.then(|| unsafe { run_single(step.primitive, operands, false) });
            let result = result.transpose();
            hoisted.push(result.map_err(|error| error.in_op(step.primitive.name))?);
        }
        Ok(hoisted)
    }
}
