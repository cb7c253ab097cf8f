//! Turns steps on tensors into a pipeline of kernels: promotion, conversions and the result's shape.

use smallvec::SmallVec;
use tenvoy_kernels::elementwise as kernels;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::{FromAttr, Pipeline, Promotion, Stream};

use super::primitives::{self, Primitive, Rule};

const MAX_STEPS: usize = 1024;
/// From this size of result on, a step on far smaller operands is worth a pass of its own.
const HOISTING_LEN: usize = 1 << 11;

type Inputs<'a> = SmallVec<[Option<&'a Tensor>; 4]>;

#[derive(Clone, Copy)]
struct Step {
    primitive: &'static Primitive,
    /// `ABSENT` past the last.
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
        let inputs = [args.optional(0)?, args.optional(1)?, args.optional(2)?];
        run_single(primitive, inputs, true)
    })
}

fn run_single(
    primitive: &Primitive,
    inputs: [Option<&Tensor>; 3],
    may_reuse: bool,
) -> Result<Tensor> {
    let mut builder = Builder::default();
    let terms = inputs.map(|input| input.map(|tensor| builder.load(tensor)));
    let result = builder.apply(primitive, terms)?;
    let result = builder.pipeline.convert(result.stream, result.kind.dtype);
    builder.pipeline.finish(result, &broadcast(&inputs)?, may_reuse)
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
        self.evaluate(inputs.iter().copied().map(Some).collect(), None, false)
    }

    /// Writes the result into `out`, which may be one of the inputs or overlap them.
    pub fn run_into(&self, inputs: &[&Tensor], out: &Tensor) -> Result<()> {
        self.evaluate(inputs.iter().copied().map(Some).collect(), Some(out), false).map(drop)
    }

    pub(super) fn run_on(&self, args: &Args, into: bool) -> Result<Tensor> {
        let inputs = (0..args.len()).map(|index| args.optional(index)).collect::<Result<_>>()?;
        let out = into.then(|| args.tensor(args.len().saturating_sub(1))).transpose()?;
        self.evaluate(inputs, out, true)
    }

    fn evaluate(&self, inputs: Inputs, out: Option<&Tensor>, may_reuse: bool) -> Result<Tensor> {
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
        let Some(out) = out else { return builder.pipeline.finish(stream, &shape, may_reuse) };
        let (own, target) = (&shape[..], out.shape());
        ensure!(own == target, Input, "the result has shape {own:?}, the output {target:?}");
        let fits = dtype.kind_rank() <= out.dtype().kind_rank();
        ensure!(fits, Type, "cannot store a {dtype} result in {}", out.dtype());
        builder.pipeline.finish_into(stream, out)?;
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
            let result = small.then(|| run_single(step.primitive, operands, false)).transpose();
            hoisted.push(result.map_err(|error| error.in_op(step.primitive.name))?);
        }
        Ok(hoisted)
    }
}

/// A value in a pipeline. Between steps, one of a half-precision dtype stays in float32.
#[derive(Clone, Copy)]
struct Term<'a> {
    stream: Stream,
    kind: Promotion,
    tensor: Option<&'a Tensor>,
}

#[derive(Default)]
struct Builder<'a> {
    pipeline: Pipeline<'a>,
    fused: bool,
}

impl<'a> Builder<'a> {
    #[inline]
    fn load(&mut self, tensor: &'a Tensor) -> Term<'a> {
        let stream = self.pipeline.load(tensor);
        Term { stream, kind: Promotion::of(tensor), tensor: Some(tensor) }
    }

    fn apply(&mut self, primitive: &Primitive, given: [Option<Term<'a>>; 3]) -> Result<Term<'a>> {
        let rule = primitive.rule;
        match (rule, given) {
            (Rule::Clip, [x, None, None]) => return self.named("positive", [x, None, None]),
            (Rule::Clip, [x, low, None]) => return self.named("maximum", [x, low, None]),
            (Rule::Clip, [x, None, high]) => return self.named("minimum", [x, high, None]),
            _ => {}
        }
        let missing = |index: usize| error!(Input, "input {index} is missing");
        let mut all = [given[0].ok_or_else(|| missing(0))?; 3];
        for index in 1..primitive.operands {
            all[index] = given[index].ok_or_else(|| missing(index))?;
        }
        let (condition, terms) =
            all[..primitive.operands].split_at_mut((rule == Rule::Select) as usize);
        if matches!(rule, Rule::Compare | Rule::Mirror) {
            self.prepare_comparison(terms, rule == Rule::Mirror)?;
        }
        let kind = terms[1..].iter().try_fold(terms[0].kind, |kind, term| kind.with(term.kind))?;
        let dtype = working_dtype(rule, kind.dtype)?;
        if rule == Rule::Size && dtype.kind() == DTypeKind::Complex {
            let x = [Some(terms[0]), None, None];
            let parts = [Some(self.named("real", x)?), Some(self.named("imag", x)?), None];
            return self.named("hypot", parts);
        }
        if let (Rule::Power, Some(exponent)) = (rule, terms[terms.len() - 1].tensor) {
            let whole = !dtype.is_integer() || exponent.fits(DType::U64);
            ensure!(whole, Input, "an integer cannot be raised to a negative integer power");
        }
        let (kernel, wide) = match rule {
            Rule::Select => (kernels::select(dtype.size()).expect("every size has one"), dtype),
            _ => primitive.kernel_for(dtype)?,
        };
        let mut streams = SmallVec::<[Stream; 3]>::new();
        streams.extend(condition.iter().map(|x| self.pipeline.convert(x.stream, DType::Bool)));
        for term in terms.iter() {
            let mut stream = term.stream;
            if let (true, Some(number)) = (term.kind.weak, term.tensor) {
                ensure!(
                    number.fits(dtype),
                    Input,
                    "{} is out of range for {dtype}",
                    number.item::<f64>()?
                );
                // As in NumPy, 0.1 equals the float16 nearest to it.
                if !self.fused || matches!(rule, Rule::Compare | Rule::Mirror) {
                    stream = self.pipeline.convert(stream, dtype);
                }
            }
            streams.push(self.pipeline.convert(stream, wide));
        }
        let result_of = |dtype: DType| match rule {
            Rule::Test | Rule::Compare | Rule::Mirror => DType::Bool,
            Rule::Part => dtype.real(),
            Rule::Join if dtype == DType::F64 => DType::C128,
            Rule::Join => DType::C64,
            _ => dtype,
        };
        let (stream, dtype) =
            (self.pipeline.step(kernel, &streams, result_of(wide)), result_of(dtype));
        let unrounded = stream.dtype == dtype.computed_as();
        let stream = if unrounded { stream } else { self.pipeline.convert(stream, dtype) };
        let weak = kind.weak && dtype != DType::Bool && rule != Rule::Select;
        Ok(Term { stream, kind: Promotion { dtype, weak }, tensor: None })
    }

    fn named(&mut self, name: &str, operands: [Option<Term<'a>>; 3]) -> Result<Term<'a>> {
        self.apply(primitives::find(name)?, operands)
    }

    /// Rewrites the two operands so that comparing them in their promoted dtype is exact.
    fn prepare_comparison(&mut self, terms: &mut [Term<'a>], mirrored: bool) -> Result<()> {
        if mirrored {
            terms.swap(0, 1);
        }
        let dtype = terms[0].kind.with(terms[1].kind)?.dtype;
        for term in terms.iter_mut() {
            term.kind.weak &= term.tensor.is_none_or(|number| number.fits(dtype));
        }
        let integers = terms.iter().all(|term| term.kind.dtype.is_integer());
        if integers && terms[0].kind.with(terms[1].kind)?.dtype.is_float() {
            let signed = (terms[0].kind.dtype == DType::U64) as usize;
            let pair =
                [self.pipeline.convert(terms[signed].stream, DType::I64), terms[1 - signed].stream];
            let kind = Promotion { dtype: DType::U8, weak: false };
            for (side, exceeds) in
                [signed, 1 - signed].into_iter().zip(kernels::signed_against_unsigned())
            {
                let stream = self.pipeline.step(exceeds, &pair, DType::U8);
                terms[side] = Term { stream, kind, tensor: None };
            }
        }
        Ok(())
    }
}

fn working_dtype(rule: Rule, promoted: DType) -> Result<DType> {
    let exact = promoted.kind() < DTypeKind::Float;
    Ok(match rule {
        Rule::Number if promoted == DType::Bool => bail!(Type, "bool is not supported"),
        Rule::Count | Rule::Power if promoted == DType::Bool => DType::I8,
        Rule::Float | Rule::Join | Rule::Test => promoted.inexact(),
        Rule::Ratio if exact => DType::F64,
        Rule::Logical => DType::Bool,
        _ => promoted,
    })
}
