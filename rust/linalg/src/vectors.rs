//! The loops over one or a few vectors, compiled for each instruction set.

use std::array::from_fn;

use tenvoy_kernels::vectorized;

use crate::matrix::Block;
use crate::scalar::{Scalar, largest_part, power_of_two_near};

/// A sum has this many partial sums, on every instruction set, so that all round alike.
const LANES: usize = 8;

/// `out -= factors[k] * rows[k * stride..]` for each `k` in turn.
///
/// Every element sees the same operations, so that equal rows of a matrix cancel exactly.
#[inline(never)]
pub fn subtract_rows<T: Scalar>(out: &mut [T], factors: &[T], rows: &[T], stride: usize) {
    #[inline(always)]
    fn in_steps<T: Scalar, const N: usize>(
        out: &mut [T],
        start: usize,
        (factors, rows, stride): (&[T], &[T], usize),
    ) -> usize {
        let mut at = start;
        for chunk in out[start..].as_chunks_mut::<N>().0 {
            let mut sums = *chunk;
            for (index, &factor) in factors.iter().enumerate() {
                let row = &rows[index * stride + at..][..N];
                for lane in 0..N {
                    sums[lane] = sums[lane] - factor * row[lane];
                }
            }
            *chunk = sums;
            at += N;
        }
        at
    }

    let terms = (factors, rows, stride);
    vectorized!(_ => {
        let wide = if T::COMPLEX { 0 } else { in_steps::<T, 16>(out, 0, terms) };
        let done = in_steps::<T, 4>(out, wide, terms);
        in_steps::<T, 1>(out, done, terms)
    });
}

/// `out -= factor * row`.
#[inline(never)]
pub fn subtract_multiple<T: Scalar>(out: &mut [T], factor: T, row: &[T]) {
    vectorized!(_ => subtract(out, factor, row))
}

#[inline(always)]
fn subtract<T: Scalar>(out: &mut [T], factor: T, row: &[T]) {
    for (y, &x) in out.iter_mut().zip(row) {
        *y = *y - factor * x;
    }
}

/// The sum of `term` over the elements of `outs`, which it may change, and of `rows`.
#[inline(always)]
fn sum_over<T: Scalar, const OUTS: usize, const ROWS: usize>(
    mut outs: [&mut [T]; OUTS],
    rows: [&[T]; ROWS],
    term: impl Fn(&mut [T; OUTS], [T; ROWS]) -> T,
) -> T {
    let (len, mut total) = (rows[0].len(), T::ZERO);
    assert!(outs.iter().all(|out| out.len() == len) && rows.iter().all(|row| row.len() == len));
    // The odd elements go first, so that rows which end together keep their vectors in step.
    let odd = len % LANES;
    for at in 0..odd {
        let mut own = from_fn(|index| outs[index][at]);
        total = total + term(&mut own, from_fn(|index| rows[index][at]));
        (0..OUTS).for_each(|index| outs[index][at] = own[index]);
    }
    if odd == len {
        return total;
    }
    let mut sums = [T::ZERO; LANES];
    for start in (0..len / LANES).map(|chunk| odd + chunk * LANES) {
        // SAFETY: the chunk ends within `len`, which every slice has.
        let chunk =
            |values: &[T]| unsafe { values.as_ptr().add(start).cast::<[T; LANES]>().read() };
        let mut changed: [_; OUTS] = from_fn(|index| chunk(outs[index]));
        let read: [_; ROWS] = from_fn(|index| chunk(rows[index]));
        for lane in 0..LANES {
            let mut own = from_fn(|index| changed[index][lane]);
            sums[lane] = sums[lane] + term(&mut own, from_fn(|index| read[index][lane]));
            (0..OUTS).for_each(|index| changed[index][lane] = own[index]);
        }
        for (out, values) in outs.iter_mut().zip(changed) {
            // SAFETY: this is the chunk that was read.
            unsafe { out.as_mut_ptr().add(start).cast::<[T; LANES]>().write(values) };
        }
    }
    let pairs: [T; 4] = from_fn(|lane| sums[lane] + sums[lane + 4]);
    total + ((pairs[0] + pairs[2]) + (pairs[1] + pairs[3]))
}

/// The sum of `conjugate(a) * b`.
#[inline(never)]
pub fn dot<T: Scalar>(a: &[T], b: &[T]) -> T {
    vectorized!(_ => sum_over([], [a, b], |_, [a, b]| a.conjugate() * b))
}

/// Multiplies each row, taken as a column, by `1 - weight * v * v^H`.
#[inline(never)]
pub fn reflect_rows<T: Scalar>(rows: &mut Block<T>, weight: T, v: &[T]) {
    vectorized!(_ => for index in 0..rows.rows {
        let row = rows.row(index);
        let overlap = sum_over([], [v, row], |_, [v, x]| v.conjugate() * x);
        subtract(row, weight * overlap, v);
    })
}

/// As [`reflect_rows`], after row `j` has lost `shares[j] * owed`.
#[inline(never)]
pub fn update_and_reflect<T: Scalar>(
    rows: &mut Block<T>,
    shares: &[T],
    owed: &[T],
    weight: T,
    v: &[T],
) {
    vectorized!(_ => for (index, &share) in shares.iter().enumerate() {
        let overlap = sum_over([rows.row(index)], [v, owed], |[x], [v, owed]| {
            *x = *x - share * owed;
            v.conjugate() * *x
        });
        subtract(rows.row(index), weight * overlap, v);
    })
}

/// Takes `v w^H + w v^H` from a Hermitian matrix, and adds its product with `x` to `product`.
///
/// All is from row and column `first` on. Each row of `columns` is read from the diagonal on.
#[inline(never)]
pub fn update_and_multiply<T: Scalar>(
    columns: &mut [T],
    [v, w, x]: [&[T]; 3],
    product: &mut [T],
    first: usize,
) {
    let size = product.len();
    vectorized!(_ => for (column, at) in columns.chunks_exact_mut(size).zip(first..) {
        let (v_factor, w_factor, x_factor) = (w[at].conjugate(), v[at].conjugate(), x[at]);
        let own = column[at].re() - 2.0 * (v[at] * v_factor).re();
        let outs = [&mut column[at + 1..], &mut product[at + 1..]];
        let rows = [&v[at + 1..], &w[at + 1..], &x[at + 1..]];
        let total = sum_over(outs, rows, |[a, sum], [v, w, x]| {
            *a = *a - (v * v_factor + w * w_factor);
            *sum = *sum + *a * x_factor;
            a.conjugate() * x
        });
        column[at] = T::new(own, 0.0);
        product[at] = product[at] + total + x_factor.times(own);
    })
}

/// Turns each pair of elements in their plane.
#[inline(never)]
pub fn rotate(first: &mut [f64], second: &mut [f64], cos: f64, sin: f64) {
    vectorized!(_ => for (a, b) in first.iter_mut().zip(second) {
        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
    })
}

/// A reciprocal would be quicker, but would leave a singular matrix a pivot that is not quite zero.
#[inline(never)]
pub fn divide<T: Scalar>(values: &mut [T], divisor: T) {
    vectorized!(_ => for value in values {
        *value = value.over(divisor);
    })
}

pub fn scale<T: Scalar>(values: &mut [T], factor: f64) {
    values.iter_mut().for_each(|value| *value = value.times(factor));
}

/// Divides `values` by a power of two near the largest, so that no square overflows or vanishes.
/// Gives that power, or as an error the infinity or NaN that is among them.
pub fn normalize<T: Scalar>(values: &mut [T]) -> Result<f64, f64> {
    let largest = largest_part(values);
    if !largest.is_finite() {
        return Err(largest);
    }
    let unit = power_of_two_near(largest);
    scale(values, 1.0 / unit);
    Ok(unit)
}
