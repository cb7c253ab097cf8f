//! Attention that the optimiser found among separate ops.

use tenvoy_kernels::attention::Undefined;
use tenvoy_tensor::prelude::*;

use super::heads::{Attention, ScoreStep};

/// `softmax(steps(q @ k), axis) @ v`, where the operands of the `steps` follow `q`, `k` and `v`.
///
/// A step is `multiply`, `divide` or `add` with one operand, or `keep` or `drop` with a condition
/// and a replacement. `zero_nan` replaces NaN weights by zeros. `otherwise` is the same computation
/// as a graph, for the shapes and dtypes that are not attention's.
pub fn define(attrs: &mut Attrs) -> Result<Op> {
    let steps: Vec<String> = attrs.take("steps")?;
    let axis: i64 = attrs.take("axis")?;
    let undefined = if attrs.take("zero_nan")? { Undefined::ZeroWeights } else { Undefined::Nan };
    let otherwise: Op = attrs.take("otherwise")?;
    Op::new(move |args| match attend(args, &steps, axis, undefined) {
        Some(result) => result.map(Outputs::from),
        None => otherwise.run(args),
    })
}

fn attend(
    args: &Args,
    names: &[String],
    axis: i64,
    undefined: Undefined,
) -> Option<Result<Tensor>> {
    let tensors = args.tensors(0).ok()?;
    let (&[q, k, v], mut operands) =
        tensors.split_first_chunk().map(|(a, b)| (a, b.iter().copied()))?;
    let rank = q.rank().max(k.rank());
    let is_f32 = |x: &&Tensor| x.dtype() == DType::F32;
    let usual = [q, k, v].iter().all(|x| is_f32(x) && x.rank() >= 2 && !x.is_empty());
    (usual && shape::axis(axis, rank).ok()? == rank - 1).then_some(())?;
    let number = |x: &Tensor| {
        let fits = x.rank() <= q.rank().min(k.rank()) && (is_f32(&x) || x.is_weak());
        x.item::<f64>().ok().filter(|_| fits && x.dtype().kind() != DTypeKind::Complex)
    };
    let (mut scale, mut steps) = (1.0, Vec::new());
    for name in names {
        // An operand of higher rank would move the softmax's axis.
        let operand = operands.next().filter(|operand| operand.rank() <= rank)?;
        match &name[..] {
            "multiply" | "divide" => {
                let factor =
                    if name == "divide" { 1.0 / number(operand)? } else { number(operand)? };
                (factor as f32).is_normal().then_some(())?;
                if steps.is_empty() {
                    scale *= factor
                } else {
                    steps.push(ScoreStep::Multiply(factor))
                }
            }
            "add" if is_f32(&operand) => steps.push(ScoreStep::Add(operand.clone())),
            "keep" | "drop" if operand.dtype() == DType::Bool => {
                let value = number(operands.next()?)?;
                steps.push(ScoreStep::Replace(operand.clone(), name == "drop", value));
            }
            _ => return None,
        }
    }
    let keys = k.moved_axis(k.rank() - 1, k.rank() - 2).ok()?;
    let mut attention = Attention::new([q, &keys, v], steps, false).ok()?;
    (attention.scale, attention.undefined) = (scale, undefined);
    Some(attention.run(DType::F32))
}
