//! Products with a small output and a great depth, such as a dot or a Gram matrix.
//!
//! Threads share out the depth, and each packs only as much at a time as its cache holds.

use tenvoy_runtime::{Result, checkpoint};

use super::{Epilogue, Matrix, Right, gemm, skinny};
use crate::number::Number;
use crate::parts::sum_in_parts;
use crate::vectorized;

/// The depth is summed in at most this many parts side by side, whatever the thread count.
const MOST_PARTS: usize = 16;

/// The depth of each of the plain products that make up a deep one.
pub fn step<T>(a: &Matrix<T>, b: &Matrix<T>) -> usize {
    ((1 << 16) / (a.rows + b.columns)).max(1024)
}

/// As [`gemm`], which has already checked the sizes.
pub fn multiply<T: Number>(
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
    out_stride: usize,
    epilogue: &Epilogue<T>,
) -> Result<()> {
    let (depth, columns, len, step) = (b.rows, b.columns, a.rows * b.columns, step(&a, &b));
    let parts = depth.div_ceil(step).next_power_of_two().min(MOST_PARTS);
    let adding = Epilogue { accumulate: true, ..Epilogue::default() };
    let total = sum_in_parts([depth, len], parts, depth / parts / 8, &|part, sums| {
        part.clone().step_by(step).try_for_each(|top| {
            let depths = top..part.end.min(top + step);
            let a = a.transposed().some_rows(depths.clone()).transposed();
            gemm(a, Right::Plain(b.some_rows(depths)), sums, columns, &adding)?;
            checkpoint(step)
        })
    })?;
    for (row, sums) in total.chunks(columns).enumerate() {
        let (start, out) = (row * out_stride, &mut out[row * out_stride..][..columns]);
        vectorized!(simd => skinny::finish(simd, sums, out, epilogue, 0, start));
    }
    Ok(())
}
