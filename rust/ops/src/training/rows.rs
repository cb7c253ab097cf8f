//! Fused gradients along the last axis, in float32.

use tenvoy_kernels::norm_grad;
use tenvoy_tensor::prelude::*;

const ELEMENTS_PER_TASK: usize = 1 << 13;
/// A task has at least this many rows, so that the tasks' sums stay small beside the input.
const ROWS_PER_TASK: usize = 16;

/// The first two inputs, contiguous, and the length of their rows and of a task.
fn rows(args: &Args) -> Result<([Tensor; 2], usize, usize)> {
    let (grad, x) = (args.tensor(0)?, args.tensor(1)?);
    let len = x.shape().last().copied().unwrap_or(0);
    ensure!(grad.shape() == x.shape() && len > 0, Input, "{grad:?} is no gradient for {x:?}");
    let task = len.saturating_mul((ELEMENTS_PER_TASK / len).max(ROWS_PER_TASK));
    Ok(([grad.contiguous_as(DType::F32)?, x.contiguous_as(DType::F32)?], len, task))
}

/// `(dy, x, scale){epsilon}`: the gradient of `x`, and parts to sum, `[parts, 2, length]`, of those
/// of the scale and the bias.
pub fn layer_norm_grad(attrs: &mut Attrs) -> Result<Op> {
    let epsilon: f32 = attrs.take("epsilon")?;
    Op::new(move |args| {
        let ([grad, x], len, task) = rows(args)?;
        let scale = args.tensor(2)?.broadcast_to(&[len])?.contiguous_as(DType::F32)?;
        let mut sums = Tensor::zeros(DType::F32, &[x.len().div_ceil(task), 2, len])?;
        let parts = parallel::Disjoint::new(sums.slice_mut());
        let out = Tensor::build(x.shape(), |out| {
            parallel::for_chunks(out, task, 1, |start, out| {
                // SAFETY: each task has its own part.
                let sums = unsafe { parts.slice(start / task * 2 * len, 2 * len) };
                let (x, grad) = (&x.slice()[start..], &grad.slice()[start..]);
                norm_grad::layer_norm(x, grad, scale.slice(), epsilon, out, sums);
                Ok(())
            })
        })?;
        Ok([out, sums])
    })
}

/// `(dy, y)`: the gradient of the input whose softmax is `y`.
pub fn softmax_grad(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let ([grad, y], len, task) = rows(args)?;
        Tensor::build(y.shape(), |out| {
            parallel::for_chunks(out, task, 1, |start, out| {
                norm_grad::softmax(&y.slice()[start..], &grad.slice()[start..], len, out);
                Ok(())
            })
        })
    })
}
