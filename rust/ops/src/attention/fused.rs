//! Attention that the optimiser found among separate ops.

use tenvoy_kernels::attention::Undefined;
use tenvoy_tensor::prelude::*;

use super::heads::{Attention, ScoreStep};

/// `softmax(steps(q @ k), axis) @ v`, where the operands of the `steps` follow `q`, `k` and `v`.
///
/// A step is `multiply`, `divide` or `add` with one operand, or `keep` or `drop` with a condition
/// and a replacement. A first step `repeat` reshapes `k` and `v` to its two operands, and then
/// transposes `k`. `zero_nan` replaces NaN weights by zeros. `otherwise` is the same computation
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
    mut names: &[String],
    axis: i64,
    undefined: Undefined,
) -> Option<Result<Tensor>> {
    let tensors = args.tensors(0).ok()?;
    let (&[q, k, v], mut operands) =
        tensors.split_first_chunk().map(|(a, b)| (a, b.iter().copied()))?;
    let (grouped, [keys, values]) = match names.split_first() {
        Some((first, rest)) if first == "repeat" => {
            names = rest;
            (true, [shared_heads(q, k, operands.next()?)?, shared_heads(q, v, operands.next()?)?])
        }
        _ => (
            false,
            [k.moved_axis(k.rank().checked_sub(1)?, k.rank().checked_sub(2)?).ok()?, v.clone()],
        ),
    };
    let (k, v) = (&keys, &values);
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
    let mut attention = Attention::new([q, k, v], steps, grouped).ok()?;
    (attention.scale, attention.undefined) = (scale, undefined);
    Some(attention.run(DType::F32))
}

/// The distinct heads of `[batch, heads, repeats, length, size]`, if `target` only joins the repeats
/// to the heads and the queries have that many.
fn shared_heads(q: &Tensor, x: &Tensor, target: &Tensor) -> Option<Tensor> {
    let [batch, heads, repeats, length, size] = x.dims().ok()?;
    let joined = [batch, heads * repeats, length, size];
    let target: Vec<i64> = Some(target).filter(|target| target.shape() == [4])?.to_vec().ok()?;
    let fits = target.iter().zip(joined).all(|(&given, size)| given == -1 || given == size as i64)
        && (repeats == 1 || x.strides()[2] == 0)
        && matches!(q.shape(), &[_, query_heads, _, _] if query_heads == joined[1]);
    x.selected(2, 0).ok().filter(|_| fits)
}
