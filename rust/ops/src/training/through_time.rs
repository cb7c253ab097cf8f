//! The part of a recurrent layer's gradient that goes one step at a time.

use num_traits::Float;
use tenvoy_kernels::gemm::{Epilogue, Matrix, Packed, Right, gemm};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

/// An input in `T`, stretched to `shape`.
fn dense<T: Element>(args: &Args, index: usize, shape: &[usize]) -> Result<Tensor> {
    args.tensor(index)?.broadcast_to(shape)?.contiguous_as(T::DTYPE)
}

/// `(dy, weights, dh, dc, keep, slopes){reverse}`: from the last step to the first,
///
/// ```text
/// total = dh + dy + dc;  dc = total * keep
/// sums = total * slopes;  dh = sums @ weights
/// ```
///
/// `slopes` is `[time, batch, gates * size]`. Gives every `sums`, the final `dh` and `dc`, and every
/// `total`.
pub fn recurrent_grad(attrs: &mut Attrs) -> Result<Op> {
    let reverse = attrs.take_or("reverse", false)?;
    Op::new(
        move |args| match_dtype!(args.tensor(5)?.dtype().computed_as(), [floats], T => linear_cell::<T>(args, reverse)),
    )
}

/// `(dy, weights, dh, dc, first, gates, memory, tanh(memory)){reverse}`: as `recurrent_grad` but
/// for the totals, from the gates and the memory that an LSTM kept, and its `first` memory.
pub fn lstm_grad(attrs: &mut Attrs) -> Result<Op> {
    let reverse = attrs.take_or("reverse", false)?;
    Op::new(
        move |args| match_dtype!(args.tensor(5)?.dtype().computed_as(), [floats], T => lstm_cell::<T>(args, reverse)),
    )
}

/// The time, the batch, the size of a state, and that of all the gates.
fn sizes(args: &Args) -> Result<[usize; 4]> {
    let ([time, batch, width], [_, size]) = (args.tensor(5)?.dims()?, args.tensor(1)?.dims()?);
    let fits = size > 0 && width > 0 && width.is_multiple_of(size);
    ensure!(fits, Input, "{width} slopes are not gates of {size}");
    Ok([time, batch, size, width])
}

fn row<T: Element>(x: &Tensor, index: usize, len: usize) -> &[T] {
    &x.slice()[index * len..][..len]
}

fn linear_cell<T: Element + Float + Number>(args: &Args, reverse: bool) -> Result<[Tensor; 4]> {
    let [time, batch, size, width] = sizes(args)?;
    let keep = dense::<T>(args, 4, &[time, batch, size])?;
    let slopes = dense::<T>(args, 5, &[time, batch, width])?;
    let mut totals = Tensor::zeros(T::DTYPE, &[time, batch, size])?;
    let all_totals = totals.slice_mut::<T>();
    let [sums, dh, dc] = unwind::<T>(args, reverse, &mut |index, dh, dc, sums| {
        let (total, keep) = (&mut all_totals[index * size..][..size], row::<T>(&keep, index, size));
        let (dh, dc) = (&dh[..size], &mut dc[..size]);
        for at in 0..size {
            total[at] = dh[at] + dc[at];
            dc[at] = total[at] * keep[at];
        }
        let gates = sums.chunks_mut(size).zip(row::<T>(&slopes, index, width).chunks(size));
        for (sums, slopes) in gates {
            for ((sum, &slope), &total) in sums.iter_mut().zip(slopes).zip(&*total) {
                *sum = slope * total;
            }
        }
    })?;
    Ok([sums, dh, dc, totals])
}

fn lstm_cell<T: Element + Float + Number>(args: &Args, reverse: bool) -> Result<[Tensor; 3]> {
    let [time, batch, size, width] = sizes(args)?;
    ensure!(width == 4 * size, Input, "{width} values are not four gates of {size}");
    let first = dense::<T>(args, 4, &[batch, size])?;
    let gates = dense::<T>(args, 5, &[time, batch, width])?;
    let memory = dense::<T>(args, 6, &[time, batch, size])?;
    let shown = dense::<T>(args, 7, &[time, batch, size])?;
    unwind::<T>(args, reverse, &mut |index, dh, dc, sums| {
        let earlier = if reverse { Some(index + batch) } else { index.checked_sub(batch) };
        let before = match earlier.filter(|&earlier| earlier < time * batch) {
            Some(earlier) => row(&memory, earlier, size),
            None => row(&first, index % batch, size),
        };
        let states = [dh, before, row(&shown, index, size)];
        tenvoy_kernels::gates::lstm_slopes(row(&gates, index, width), states, dc, sums)
    })
}

/// Takes the number of a row, and its `dh + dy` and `dc`. Updates `dc`, and writes the row's sums.
type Cell<'a, T> = dyn FnMut(usize, &[T], &mut [T], &mut [T]) + 'a;

fn unwind<T: Element + Float + Number>(
    args: &Args,
    reverse: bool,
    cell: &mut Cell<T>,
) -> Result<[Tensor; 3]> {
    let [time, batch, size, width] = sizes(args)?;
    let dy = dense::<T>(args, 0, &[time, batch, size])?;
    let weights = dense::<T>(args, 1, &[width, size])?;
    let weights = Packed::<T>::new(Matrix::row_major(weights.slice(), [width, size]))?;
    let mut hidden = dense::<T>(args, 2, &[batch, size])?.copied()?;
    let mut memory = dense::<T>(args, 3, &[batch, size])?.copied()?;
    let (dh, dc) = (hidden.slice_mut::<T>(), memory.slice_mut::<T>());
    let sums = Tensor::build(&[time, batch, width], |all: &mut [T]| {
        for step in (0..time).map(|step| if reverse { step } else { time - 1 - step }) {
            let sums = &mut all[step * batch * width..][..batch * width];
            dh.iter_mut().zip(row::<T>(&dy, step, batch * size)).for_each(|(y, &x)| *y += x);
            let states = dh.chunks(size).zip(dc.chunks_mut(size));
            for (item, ((dh, dc), sums)) in states.zip(sums.chunks_mut(width)).enumerate() {
                cell(step * batch + item, dh, dc, sums);
            }
            let sums = Matrix::row_major(sums, [batch, width]);
            gemm(sums, Right::Packed(&weights), dh, size, &Epilogue::default())?;
            checkpoint(256 + batch * width)?;
        }
        Ok(())
    })?;
    Ok([sums, hidden, memory])
}
