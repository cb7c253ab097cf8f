//! Products with a small output and a great depth, such as a dot or a Gram matrix.
//!
//! Threads share out the depth, and each packs only as much at a time as its cache holds.

use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use super::{Epilogue, Matrix, Right, gemm, skinny};
use crate::number::Number;
use crate::vectorized;

const MOST_OUTPUTS: usize = 128 * 128;
/// Summed side by side, whatever the thread count.
const MOST_PARTS: usize = 16;

/// The depth of each plain product.
fn step<T>(a: &Matrix<T>, b: &Matrix<T>) -> usize {
    ((1 << 16) / (a.rows + b.columns)).max(1024)
}

pub fn suits<T>(a: &Matrix<T>, b: &Matrix<T>) -> bool {
    // A long side gives threads enough to share.
    let least_steps = if a.rows.max(b.columns) <= 128 { 3 } else { 16 };
    b.rows > 1024
        && a.rows.saturating_mul(b.columns) <= MOST_OUTPUTS
        && b.rows > least_steps * step(a, b)
}

/// The caller has checked the sizes.
pub fn multiply<T: Number>(
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
    out_stride: usize,
    epilogue: &Epilogue<T>,
) -> Result<()> {
    let (depth, columns, len, step) = (b.rows, b.columns, a.rows * b.columns, step(&a, &b));
    let parts = depth.div_ceil(step).next_power_of_two().min(MOST_PARTS);
    let (mut sums, per_part) = (Buffer::<T>::zeroed(parts * len)?, depth.div_ceil(parts));
    let adding = Epilogue { accumulate: true, ..Epilogue::default() };
    parallel::for_chunks(&mut sums, len, per_part / 8, |start, sums| {
        let first = start / len * per_part;
        let end = depth.min(first + per_part);
        (first..end).step_by(step).try_for_each(|top| {
            let depths = top..end.min(top + step);
            let a = a.transposed().some_rows(depths.clone()).transposed();
            gemm(a, Right::Plain(b.some_rows(depths)), sums, columns, &adding)?;
            checkpoint(step)
        })
    })?;
    let (total, others) = sums.split_at_mut(len);
    for part in others.chunks(len) {
        total.iter_mut().zip(part).for_each(|(total, &sum)| *total = total.plus(sum));
    }
    for (row, sums) in total.chunks(columns).enumerate() {
        let (start, out) = (row * out_stride, &mut out[row * out_stride..][..columns]);
        vectorized!(simd => skinny::finish(simd, sums, out, epilogue, 0, start));
    }
    Ok(())
}
