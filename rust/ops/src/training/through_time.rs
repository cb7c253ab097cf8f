//! The part of a recurrent layer's gradient that goes one step at a time. It is linear, so the
//! caller computes its factors for all steps at once.

use num_traits::Float;
use tenvoy_kernels::gemm::{Epilogue, Matrix, Packed, Right, gemm};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

/// An input in `T`, stretched to `shape`.
fn dense<T: Element>(args: &Args, index: usize, shape: &[usize]) -> Result<Tensor> {
    args.tensor(index)?.broadcast_to(shape)?.contiguous_as(T::DTYPE)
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
    let (dh, dc) = (hidden.slice_mut::<T>(), memory.slice_mut::<T>());
    let len = dh.len();
    for step in (0..time).map(|step| if reverse { step } else { time - 1 - step }) {
        let total = &mut totals.slice_mut::<T>()[step * len..][..len];
        let [reach, keep] = [&reach, &keep].map(|all| &all.slice::<T>()[step * len..][..len]);
        let (dh, dc) = (&mut dh[..len], &mut dc[..len]);
        for at in 0..len {
            dh[at] += total[at];
            total[at] = dh[at] * reach[at] + dc[at];
            dc[at] = total[at] * keep[at];
        }
        let sums = &mut sums.slice_mut::<T>()[step * batch * width..][..batch * width];
        for (item, row) in sums.chunks_exact_mut(width).enumerate() {
            for (gate, slopes) in row.chunks_exact_mut(size).enumerate() {
                let source: &[T] = if Some(gate) == direct { dh } else { total };
                slopes.iter_mut().zip(&source[item * size..]).for_each(|(y, &x)| *y *= x);
            }
        }
        let sums = Matrix::row_major(sums, [batch, width]);
        gemm(sums, Right::Packed(&weights), dh, size, &Epilogue::default())?;
        checkpoint(256 + batch * width)?;
    }
    Ok([sums, totals, hidden, memory])
}
