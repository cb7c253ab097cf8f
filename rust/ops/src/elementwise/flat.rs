//! The usual small elementwise op, which is one call of its kernel with no planning.

use tenvoy_kernels::elementwise as kernels;
use tenvoy_tensor::prelude::*;

use super::builder::{result_dtype, working_dtype};
use super::primitives::{Primitive, Rule};

/// Above this size, writing the result over a spent input pays for its planning.
const REUSE_LEN: usize = 1 << 11;

/// `None` unless the operands are Python numbers and tensors of one dtype that has a kernel, each
/// contiguous and of one shape, or a single element.
#[inline]
pub fn run(primitive: &Primitive, args: &[Value]) -> Option<Result<Tensor>> {
    let (rule, count) = (primitive.rule, primitive.operands);
    let tensor = |index: usize| match args.get(index.min(count - 1)) {
        Some(Value::Tensor(x)) => Some(x),
        _ => None,
    };
    let operands = &[tensor(0)?, tensor(1)?, tensor(2)?][..count];
    let first_term = usize::from(rule == Rule::Select);
    let terms = &operands[first_term..];
    let dtype = terms.iter().find(|x| !x.is_weak()).unwrap_or(&terms[0]).dtype();
    let widest = operands.iter().max_by_key(|x| (x.len(), x.rank()))?;
    let (shape, len) = (widest.shape(), widest.len());
    let needs_checks = rule == Rule::Power && !dtype.is_float();
    if len == 0 || needs_checks || working_dtype(rule, dtype).ok()? != dtype {
        return None;
    }
    let kernel = match rule {
        Rule::Select => kernels::select(dtype.size()),
        _ => (primitive.kernel)(dtype.kernel_type()?),
    }?;
    let work = kernel.work_if_brief(len)?;
    let (mut numbers, mut inputs) = ([0; 3], [&[][..]; 3]);
    for (index, (x, number)) in operands.iter().zip(&mut numbers).enumerate() {
        let single = x.len() == 1 && x.rank() <= shape.len();
        let whole = || x.shape() == shape && x.is_contiguous();
        if !(single || whole() && (len <= REUSE_LEN || !x.is_unique())) {
            return None;
        }
        inputs[index] = if x.dtype() == if index < first_term { DType::Bool } else { dtype } {
            x.bytes()
        } else {
            *number = bits_as(x, dtype).filter(|_| index >= first_term)?.to_le();
            &bytemuck::bytes_of(number)[..dtype.size()]
        };
    }
    if rule == Rule::Mirror {
        inputs.swap(0, 1);
    }
    let out =
        checkpoint(work).and_then(|()| Tensor::for_overwrite(result_dtype(rule, dtype), shape));
    Some(out.map(|mut out| {
        kernel.run_flat(&inputs[..count], out.bytes_mut());
        out
    }))
}

/// A Python number as an element of `dtype`, in the low bits, if that is the dtype that it takes.
fn bits_as(number: &Tensor, dtype: DType) -> Option<u64> {
    let int = || number.slice::<i64>()[0];
    Some(match (number.is_weak().then(|| number.dtype())?, dtype) {
        (DType::F64, DType::F32) => (number.slice::<f64>()[0] as f32).to_bits().into(),
        (DType::I64, DType::F32) => (int() as f32).to_bits().into(),
        (DType::I64, DType::F64) => (int() as f64).to_bits(),
        (DType::I64, _) if dtype.is_integer() && number.fits(dtype) => int() as u64,
        _ => return None,
    })
}
