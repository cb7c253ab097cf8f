//! Where along an axis the maximum or minimum lies.

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};

use super::fold::{Fold, Lane, fold, fold_rows};
use super::{Extents, TASK_LEN, checkpoint_at};
use crate::simd::*;
use crate::vectorized;

/// The extreme is NaN if any value is, so then any NaN is a match.
#[inline(always)]
#[allow(clippy::eq_op)]
fn matches<T: Lane>(value: T, extreme: T) -> bool {
    (value == extreme) | (value != value)
}

/// As [`matches`], for a vector of values.
#[inline(always)]
fn hits<S: Simd, T: Lane>(
    simd: S,
    values: &[T],
    extreme: T,
) -> <T::Vector<S> as SimdBase<S>>::Mask {
    let values = T::Vector::<S>::from_slice(simd, values);
    values.simd_eq(extreme) | values.simd_ne(values)
}

#[inline(always)]
fn position<S: Simd, T: Lane>(simd: S, row: &[T], extreme: T, last: bool) -> usize {
    let (lanes, len) = (T::Vector::<S>::LEN, row.len());
    let mut passed = 0;
    while !last && (passed + 4) * lanes <= len {
        let four = &row[passed * lanes..][..4 * lanes];
        let mut found = hits::<S, T>(simd, &four[..lanes], extreme);
        for vector in 1..4 {
            found |= hits::<S, T>(simd, &four[vector * lanes..][..lanes], extreme);
        }
        if found.any_true() {
            break;
        }
        passed += 4;
    }
    for vector in passed..len / lanes {
        let start = if last { len - (vector + 1) * lanes } else { vector * lanes };
        let found = hits::<S, T>(simd, &row[start..][..lanes], extreme).to_bitmask();
        if found != 0 {
            return start + if last { found.ilog2() } else { found.trailing_zeros() } as usize;
        }
    }
    // Without an early exit, short rows cost no mispredicted branches.
    let mut found = 0;
    for step in 0..len % lanes {
        let index = if last { step } else { len - 1 - step };
        found = if matches(row[index], extreme) { index } else { found };
    }
    found
}

/// The position of each of `extremes` in its row of `x`.
#[inline(never)]
fn positions<T: Lane>(x: &[T], extremes: &[T], last: bool, out: &mut [i64]) {
    let len = x.len() / out.len();
    vectorized!(simd => {
        for index in 0..out.len() {
            out[index] = position(simd, &x[index * len..][..len], extremes[index], last) as i64;
        }
    })
}

/// The index of the first extreme along the middle axis, or of the `last`. No extent may be zero.
pub fn locate<T: Lane, F: Fold<T>>(
    x: &[T],
    extents: Extents,
    last: bool,
    out: &mut [i64],
) -> Result<()> {
    let Extents { len, inner, .. } = extents;
    if inner > 1 {
        return in_columns(x, &fold::<T, F>(x, extents)?, extents, last, out);
    }
    in_rows(x, len, last, fold_rows::<T, F>, out)
}

type FoldRows<T> = fn(&[T], usize, usize, &mut [T]);

fn in_rows<T: Lane>(
    x: &[T],
    len: usize,
    last: bool,
    fold_rows: FoldRows<T>,
    out: &mut [i64],
) -> Result<()> {
    const BATCH: usize = 512;
    if len <= TASK_LEN {
        return parallel::for_chunks(out, BATCH.min(TASK_LEN / len), len / 2 + 8, |first, out| {
            let x = &x[first * len..][..out.len() * len];
            let extremes = &mut [x[0]; BATCH][..out.len()];
            fold_rows(x, len, len, extremes);
            positions(x, extremes, last, out);
            Ok(())
        });
    }
    // A long row is read once, and then only the part that holds its extreme.
    let parts = len.div_ceil(TASK_LEN);
    let part = |index: usize| {
        let (row, start) = (&x[index / parts * len..][..len], index % parts * TASK_LEN);
        &row[start..len.min(start + TASK_LEN)]
    };
    let mut extremes = Buffer::<T>::for_overwrite(out.len() * parts)?;
    parallel::for_chunks(&mut extremes, 1, TASK_LEN / 8, |index, extreme| {
        fold_rows(part(index), part(index).len(), 0, extreme);
        Ok(())
    })?;
    in_rows(&extremes, parts, last, fold_rows, out)?;
    parallel::for_chunks(out, 1, TASK_LEN / 8, |row, out| {
        let (best, index) = (out[0], row * parts + out[0] as usize);
        positions(part(index), &extremes[index..], last, out);
        out[0] += best * TASK_LEN as i64;
        Ok(())
    })
}

fn in_columns<T: Lane>(
    x: &[T],
    extremes: &[T],
    extents: Extents,
    last: bool,
    out: &mut [i64],
) -> Result<()> {
    let (Extents { len, inner, .. }, out) = (extents, Disjoint::new(out));
    extents.for_strips(2, &|planes, columns| {
        vectorized!(_ => {
            for plane in planes {
                let (start, width) = (plane * inner + columns.start, columns.len());
                // SAFETY: tasks have different planes or different columns.
                let out = unsafe { out.slice(start, width) };
                let extremes = &extremes[start..][..width];
                out.fill(0);
                for step in 0..len {
                    let index = if last { step } else { len - 1 - step };
                    let row = &x[(plane * len + index) * inner + columns.start..][..width];
                    for column in 0..width {
                        let found = -(matches(row[column], extremes[column]) as i64);
                        out[column] = index as i64 & found | out[column] & !found;
                    }
                    checkpoint_at(step, width)?;
                }
            }
            Ok(())
        })
    })
}
