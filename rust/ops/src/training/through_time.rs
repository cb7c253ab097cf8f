//! The parts of a recurrent layer's gradient that go one step at a time. They are linear, so the
//! caller computes their factors for all steps at once.

use num_traits::Float;
use tenvoy_kernels::gemm::{Epilogue, Matrix, Packed, Right, gemm};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

/// With no more weights, a step is too short for threads to share, so they share the batch.
const MAX_UNSHARED_WEIGHTS: usize = 1 << 17;
const ITEMS_PER_TASK: usize = 16;

/// An input in `T`, stretched to `shape`.
fn dense<T: Element>(args: &Args, index: usize, shape: &[usize]) -> Result<Tensor> {
    args.tensor(index)?.broadcast_to(shape)?.contiguous_as(T::DTYPE)
}

fn steps(time: usize, reverse: bool) -> impl Iterator<Item = usize> {
    (0..time).map(move |step| if reverse { time - 1 - step } else { step })
}

/// `(terms, factors, first){reverse}`: `y[t] = terms[t] + factors[t] * y[t - 1]`, for terms of
/// `[time, batch, size]`.
pub fn linear_scan(attrs: &mut Attrs) -> Result<Op> {
    let reverse = attrs.take_or("reverse", false)?;
    Op::new(
        move |args| match_dtype!(args.tensor(0)?.dtype().computed_as(), [floats], T => scan::<T>(args, reverse)),
    )
}

fn scan<T: Element + Float>(args: &Args, reverse: bool) -> Result<Tensor> {
    let shape @ [time, batch, size] = args.tensor(0)?.dims()?;
    let mut out = dense::<T>(args, 0, &shape)?.copied()?;
    let factors = dense::<T>(args, 1, &shape)?;
    let mut state = dense::<T>(args, 2, &[batch, size])?.copied()?;
    let state = state.slice_mut::<T>();
    for step in steps(time, reverse) {
        let start = step * state.len();
        let step = out.slice_mut::<T>()[start..].iter_mut().zip(&factors.slice::<T>()[start..]);
        for (state, (y, &factor)) in state.iter_mut().zip(step) {
            *y = *y + factor * *state;
            *state = *y;
        }
        checkpoint(state.len())?;
    }
    Ok(out)
}

/// `(dy, weights, reach, keep, slopes, dh, dc){reverse, direct?}`: from the last step to the first,
///
/// ```text
/// dh += dy;  total = dh * reach + dc;  dc = total * keep
/// sums = total * slopes;  dh = sums @ weights
/// ```
///
/// `slopes` is `[time, batch, gates * size]`; gate number `direct` takes `dh` in place of `total`.
/// Gives every `sums`, every `total`, and the final `dh` and `dc`.
pub fn recurrent_grad(attrs: &mut Attrs) -> Result<Op> {
    let (reverse, direct) = (attrs.take_or("reverse", false)?, attrs.take("direct")?);
    Op::new(
        move |args| match_dtype!(args.tensor(4)?.dtype().computed_as(), [floats], T => unwind::<T>(args, reverse, direct)),
    )
}

fn unwind<T: Element + Float + Number>(
    args: &Args,
    reverse: bool,
    direct: Option<usize>,
) -> Result<[Tensor; 4]> {
    let ([time, batch, width], [_, size]) = (args.tensor(4)?.dims()?, args.tensor(1)?.dims()?);
    let fits = size > 0 && width > 0 && width.is_multiple_of(size);
    ensure!(fits, Input, "{width} slopes are not gates of {size}");
    let shape = [time, batch, size];
    let weights = dense::<T>(args, 1, &[width, size])?;
    let weights = Packed::<T>::new(Matrix::row_major(weights.slice(), [width, size]))?;
    let (reach, keep) = (dense::<T>(args, 2, &shape)?, dense::<T>(args, 3, &shape)?);
    let mut sums = dense::<T>(args, 4, &[time, batch, width])?.copied()?;
    let mut totals = dense::<T>(args, 0, &shape)?.copied()?;
    let mut hidden = dense::<T>(args, 5, &shape[1..])?.copied()?;
    let mut memory = dense::<T>(args, 6, &shape[1..])?.copied()?;
    let [all_sums, all_totals, all_dh, all_dc] = [&mut sums, &mut totals, &mut hidden, &mut memory]
        .map(|all| parallel::Disjoint::new(all.slice_mut::<T>()));
    let group = if width * size <= MAX_UNSHARED_WEIGHTS { ITEMS_PER_TASK } else { batch.max(1) };
    parallel::for_each(batch.div_ceil(group), group * width * size.min(64), |task| {
        let (first, items) = (task * group, group.min(batch - task * group));
        let len = items * size;
        // SAFETY: here and below, each task has its own items of the batch.
        let [dh, dc] = [&all_dh, &all_dc].map(|all| unsafe { all.slice(first * size, len) });
        for step in steps(time, !reverse) {
            let row = step * batch + first;
            // SAFETY: as above.
            let (total, sums) = unsafe {
                (all_totals.slice(row * size, len), all_sums.slice(row * width, items * width))
            };
            let [reach, keep] = [&reach, &keep].map(|all| &all.slice::<T>()[row * size..][..len]);
            let (dh, dc) = (&mut dh[..len], &mut dc[..len]);
            for at in 0..len {
                dh[at] += total[at];
                total[at] = dh[at] * reach[at] + dc[at];
                dc[at] = total[at] * keep[at];
            }
            for (item, row) in sums.chunks_exact_mut(width).enumerate() {
                for (gate, slopes) in row.chunks_exact_mut(size).enumerate() {
                    let source: &[T] = if Some(gate) == direct { dh } else { total };
                    slopes.iter_mut().zip(&source[item * size..]).for_each(|(y, &x)| *y *= x);
                }
            }
            let sums = Matrix::row_major(sums, [items, width]);
            gemm(sums, Right::Packed(&weights), dh, size, &Epilogue::default())?;
            checkpoint(256 + items * width)?;
        }
        Ok(())
    })?;
    Ok([sums, totals, hidden, memory])
}
