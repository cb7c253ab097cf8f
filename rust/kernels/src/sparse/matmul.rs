//! Products of a sparse and a dense matrix. Dense matrices are row-major, with `n` columns.

use std::ops::Range;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Result, checkpoint};

use super::reduce::fold;
use super::{Compressed, Number, TASK};
use crate::vectorized;

impl Compressed {
    /// `out = self @ dense`, for an `out` that is not empty.
    pub fn matmul<T: Number>(&self, values: &[T], dense: &[T], out: &mut [T]) -> Result<()> {
        let n = out.len() / self.height();
        assert_eq!(dense.len(), self.width()? * n);
        self.for_rows(out, n, &|rows, out| {
            if n == 1 {
                self.times_vector(rows, values, dense, out);
            } else {
                vectorized!(_ => self.times_matrix(rows, values, dense, n, out));
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn times_vector<T: Number>(&self, rows: Range<usize>, values: &[T], x: &[T], out: &mut [T]) {
        for (out, (columns, values)) in out.iter_mut().zip(self.rows(rows, values)) {
            // SAFETY: `fold` stays within the row, and `x` has an element for each column.
            let term = move |at: usize| unsafe {
                values
                    .get_unchecked(at)
                    .times(*x.get_unchecked(*columns.get_unchecked(at) as usize))
            };
            *out = fold(values.len(), T::ZERO, term, T::plus);
        }
    }

    #[inline(always)]
    fn times_matrix<T: Number>(
        &self,
        rows: Range<usize>,
        values: &[T],
        dense: &[T],
        n: usize,
        out: &mut [T],
    ) {
        for (out, row) in out.chunks_exact_mut(n).zip(self.rows(rows, values)) {
            let mut done = 0;
            if size_of::<T>() == 4 {
                tiles::<T, 32>(row, dense, out, &mut done);
            }
            tiles::<T, 16>(row, dense, out, &mut done);
            if done < n {
                tiles::<T, 8>(row, dense, out, &mut done);
                tiles::<T, 4>(row, dense, out, &mut done);
                tiles::<T, 2>(row, dense, out, &mut done);
                tiles::<T, 1>(row, dense, out, &mut done);
            }
        }
    }

    /// `out = transpose(self) @ dense`, for an `out` that is not empty.
    pub fn transposed_matmul<T: Number>(
        &self,
        values: &[T],
        dense: &[T],
        out: &mut [T],
    ) -> Result<()> {
        let n = out.len() / self.width()?;
        let absorb = |sums: &mut [T], terms: &[T]| add_scaled(sums, T::ONE, terms);
        self.for_columns(out, n, T::ZERO, &absorb, &|rows, out| {
            let dense = &dense[rows.start * n..];
            if n == 1 {
                for (&x, (columns, values)) in dense.iter().zip(self.rows(rows, values)) {
                    for (&column, &value) in columns.iter().zip(values) {
                        out[column as usize] = out[column as usize].plus(value.times(x));
                    }
                }
                return;
            }
            vectorized!(_ => {
                for (x, (columns, values)) in dense.chunks_exact(n).zip(self.rows(rows, values)) {
                    for (&column, &value) in columns.iter().zip(values) {
                        add_scaled(&mut out[column as usize * n..][..n], value, x);
                    }
                }
            })
        })
    }

    /// `left @ transpose(right)` at the stored positions only: the gradient of a product's values.
    pub fn sampled_matmul<T: Number>(
        &self,
        left: &[T],
        right: &[T],
        n: usize,
        out: &mut [T],
    ) -> Result<()> {
        let work = self.entries().saturating_mul(n + 1);
        let (parts, out) = (work.div_ceil(4 * TASK), Disjoint::new(out));
        parallel::for_each(parts, 4 * TASK, |part| {
            for row in self.part(part, parts) {
                let (span, a) = (self.span(row..row + 1), &left[row * n..][..n]);
                // SAFETY: parts have different rows.
                let out = unsafe { out.slice(span.start, span.len()) };
                for (out, &column) in out.iter_mut().zip(&self.columns()[span]) {
                    let b = &right[column as usize * n..][..n];
                    *out = fold(n, T::ZERO, |index| a[index].times(b[index]), T::plus);
                }
                checkpoint(1)?;
            }
            Ok(())
        })
    }
}

/// Computes one row of a product from column `done` on, `W` columns at a time in registers.
#[inline(always)]
fn tiles<T: Number, const W: usize>(
    (columns, values): (&[u32], &[T]),
    dense: &[T],
    out: &mut [T],
    done: &mut usize,
) {
    let n = out.len();
    while *done + W <= n {
        let mut sums = [T::ZERO; W];
        for (&column, &value) in columns.iter().zip(values) {
            // SAFETY: `dense` has a row of `n` for each column, and the tile ends within it.
            let x = unsafe { &*dense.as_ptr().add(column as usize * n + *done).cast::<[T; W]>() };
            for lane in 0..W {
                sums[lane] = sums[lane].plus(value.times(x[lane]));
            }
        }
        out[*done..][..W].copy_from_slice(&sums);
        *done += W;
    }
}

#[inline(always)]
fn add_scaled<T: Number>(sums: &mut [T], factor: T, terms: &[T]) {
    let (wide, rest) = sums.as_chunks_mut::<8>();
    let tail = &terms[wide.len() * 8..];
    for (sums, terms) in wide.iter_mut().zip(terms.as_chunks::<8>().0) {
        *sums = std::array::from_fn(|lane| sums[lane].plus(factor.times(terms[lane])));
    }
    rest.iter_mut().zip(tail).for_each(|(sum, &term)| *sum = sum.plus(factor.times(term)));
}
