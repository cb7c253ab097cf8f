//! The loops over one or a few vectors, compiled for each instruction set.

use tenvoy_kernels::vectorized;

use crate::scalar::Scalar;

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
    vectorized!(_ => for (y, &x) in out.iter_mut().zip(row) {
        *y = *y - factor * x;
    })
}

/// The sum of `conjugate(a) * b`.
#[inline(never)]
pub fn dot<T: Scalar>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    vectorized!(_ => {
        let mut sums = [T::ZERO; 8];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..8 {
                sums[lane] = sums[lane] + a[lane].conjugate() * b[lane];
            }
        }
        let mut total = T::ZERO;
        for (a, &b) in a_rest.iter().zip(b_rest) {
            total = total + a.conjugate() * b;
        }
        for lane in 0..4 {
            total = total + (sums[lane] + sums[lane + 4]);
        }
        total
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
