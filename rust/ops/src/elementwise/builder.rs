//! Adds one primitive to a pipeline: promotion, conversions and the choice of kernel.

use smallvec::SmallVec;
use tenvoy_kernels::elementwise as kernels;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::{Pipeline, Promotion, Stream};

use super::primitives::{self, Primitive, Rule};

/// A value in a pipeline. Between steps, one of a half-precision dtype stays in float32.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub stream: Stream,
    pub kind: Promotion,
    tensor: Option<&'a Tensor>,
}

#[derive(Default)]
pub struct Builder<'a> {
    pub pipeline: Pipeline<'a>,
    /// Whether there are several steps, between which nothing rounds to half precision.
    pub fused: bool,
}

impl<'a> Builder<'a> {
    #[inline]
    pub fn load(&mut self, tensor: &'a Tensor) -> Term<'a> {
        let stream = self.pipeline.load(tensor);
        Term { stream, kind: Promotion::of(tensor), tensor: Some(tensor) }
    }

    pub fn apply(
        &mut self,
        primitive: &Primitive,
        given: [Option<Term<'a>>; 3],
    ) -> Result<Term<'a>> {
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
        let stream = self.pipeline.step(kernel, &streams, result_dtype(rule, wide));
        let dtype = result_dtype(rule, dtype);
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

pub fn working_dtype(rule: Rule, promoted: DType) -> Result<DType> {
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

pub fn result_dtype(rule: Rule, working: DType) -> DType {
    match rule {
        Rule::Test | Rule::Compare | Rule::Mirror => DType::Bool,
        Rule::Part => working.real(),
        Rule::Join if working == DType::F64 => DType::C128,
        Rule::Join => DType::C64,
        _ => working,
    }
}
