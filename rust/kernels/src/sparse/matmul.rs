//! Products of a sparse and a dense matrix. Dense matrices are row-major, with `n` columns.

use std::ops::Range;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Result, checkpoint};

use super::reduce::fold;
use super::{Compressed, Number, TASK};
use crate::select::prefetch;
use crate::unrolled::each;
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
        let width = self.width()?;
        let n = out.len() / width;
        if n == 1 {
            let absorb = |sums: &mut [T], terms: &[T]| {
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term))
            };
            return self.for_columns(out, 1, T::ZERO, &absorb, &|rows, out| {
                let factors = &dense[rows.start..];
                for (&x, (columns, values)) in factors.iter().zip(self.rows(rows, values)) {
                    // SAFETY: `each` stays within the row, and `out` has a sum for each column.
                    each(values.len(), |at| unsafe {
                        let sum = out.get_unchecked_mut(*columns.get_unchecked(at) as usize);
                        *sum = sum.plus(values.get_unchecked(at).times(x));
                    });
                }
            });
        }
        // Each thread takes a range of the output from every row, so none needs a copy of it.
        let share = width.div_ceil(parallel::threads());
        parallel::for_chunks(out, share * n, self.entries() / width + 1, |start, out| {
            let own = start / n..(start + out.len()) / n;
            out.fill(T::ZERO);
            let parts = self.entries().saturating_mul(n).div_ceil(4 * TASK).max(1);
            (0..parts).try_for_each(|part| {
                let rows = self.part(part, parts);
                vectorized!(_ => self.scatter_rows(rows.clone(), values, &dense[rows.start * n..], &own, out));
                checkpoint(TASK)
            })
        })
    }

    /// Adds each row of `dense`, scaled by the entries in the columns `own`, to their rows of `out`.
    #[inline(always)]
    fn scatter_rows<T: Number>(
        &self,
        rows: Range<usize>,
        values: &[T],
        dense: &[T],
        own: &Range<usize>,
        out: &mut [T],
    ) {
        let n = out.len() / own.len();
        let (mut entry, all) = (self.span(rows.clone()).start, self.columns());
        for (x, (columns, values)) in dense.chunks_exact(n).zip(self.rows(rows, values)) {
            entry += columns.len();
            if cfg!(target_arch = "x86_64") {
                for &column in all.iter().skip(entry + 16).take(columns.len()) {
                    let row = (column as usize).wrapping_sub(own.start);
                    let address = out[if row < own.len() { row * n } else { 0 }..].as_ptr();
                    prefetch(address.cast());
                    prefetch(address.wrapping_add(n - 1).cast());
                }
            }
            let below =
                |edge: usize| columns.iter().filter(|&&column| (column as usize) < edge).count();
            let first = if own.start == 0 { 0 } else { below(own.start) };
            let whole = columns.last().is_none_or(|&last| (last as usize) < own.end);
            let mine = first..if whole { columns.len() } else { below(own.end) };
            let (row, mut done) = ((&columns[mine.clone()], &values[mine]), 0);
            scatter::<T, 16>(row, x, own.start, out, &mut done);
            if done < n {
                scatter::<T, 4>(row, x, own.start, out, &mut done);
                scatter::<T, 1>(row, x, own.start, out, &mut done);
            }
        }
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

/// Adds `x` from column `done` on, `W` columns at a time, to the rows of `out` that entries name.
#[inline(always)]
fn scatter<T: Number, const W: usize>(
    (columns, values): (&[u32], &[T]),
    x: &[T],
    first: usize,
    out: &mut [T],
    done: &mut usize,
) {
    while let Some(&terms) = x[*done..].first_chunk::<W>() {
        for (&column, &value) in columns.iter().zip(values) {
            let sums = &mut out[(column as usize - first) * x.len() + *done..][..W];
            for lane in 0..W {
                sums[lane] = sums[lane].plus(value.times(terms[lane]));
            }
        }
        *done += W;
    }
}
