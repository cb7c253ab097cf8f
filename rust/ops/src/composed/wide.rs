//! Rare ops, computed in float64.

use tenvoy_tensor::prelude::*;

fn own_float64(x: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype().is_float(), Type, "expected floats, got {}", x.dtype());
    x.cast(DType::F64)?.copied()
}

/// The determinant of each matrix in the last two axes, by elimination with partial pivoting.
pub fn determinant(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let x = args.tensor(0)?;
        let (batch, size) = match x.shape() {
            [batch @ .., rows, columns] if rows == columns => (batch, *rows),
            shape => bail!(Input, "expected square matrices, got shape {shape:?}"),
        };
        let mut work = own_float64(x)?;
        let out = Tensor::build(batch, |out| {
            for (index, result) in out.iter_mut().enumerate() {
                *result =
                    eliminate(&mut work.slice_mut()[index * size * size..][..size * size], size)?;
                checkpoint(16)?;
            }
            Ok(())
        });
        out?.cast(x.dtype())
    })
}

fn eliminate(matrix: &mut [f64], size: usize) -> Result<f64> {
    let mut product = 1.0;
    for column in 0..size {
        let magnitude = |row: &usize| matrix[row * size + column].abs().to_bits();
        let best = (column..size).max_by_key(magnitude).unwrap_or(column);
        if best != column {
            (0..size).for_each(|index| matrix.swap(best * size + index, column * size + index));
            product = -product;
        }
        let (pivot_row, below) = matrix[column * size..].split_at_mut(size);
        let pivot = pivot_row[column];
        product *= pivot;
        for row in below.chunks_exact_mut(size).filter(|_| pivot != 0.0) {
            let factor = row[column] / pivot;
            row.iter_mut().zip(&*pivot_row).skip(column).for_each(|(x, p)| *x -= factor * p);
        }
        checkpoint(size * size)?;
    }
    Ok(product)
}

/// The running `log(sum(exp(x)))` along `axis`.
pub fn log_cumsum_exp(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, last) = (shape::axis(axis, x.rank())?, x.rank().saturating_sub(1));
        let mut lanes = own_float64(&x.moved_axis(axis, last)?)?;
        parallel::for_chunks(lanes.slice_mut(), x.shape()[axis], 32, |_, lane: &mut [f64]| {
            for index in 1..lane.len() {
                let (a, b) = (lane[index - 1], lane[index]);
                // Equal infinities have no difference, and `max` would drop a NaN but for the sum.
                let gap = if a == b { 0.0 } else { -(a - b).abs() };
                lane[index] = a.max(b) + libm::log1p(libm::exp(gap));
                checkpoint(32)?;
            }
            Ok(())
        })?;
        lanes.moved_axis(last, axis)?.cast(x.dtype())
    })
}
