//! Attention's two products for the few queries of a decoding step.
//!
//! Such a step waits on the memory that holds the cache. So the keys and values are read where they
//! lie, and each vector that is loaded serves several queries.

use super::Grid;
use crate::gemm::Matrix;
use crate::number::{Number, lanes, load, quick_mul_add, store};
use crate::select::prefetch;
use crate::simd::*;
use crate::{unrolled, vectorized};

/// With more queries than this, packing the keys and values pays.
pub const MOST_QUERIES: usize = 8;
/// Queries in a tile.
const ROWS: usize = 3;
/// Keys, or vectors of a value, in a tile. Cranelift has too few registers for four.
const COLUMNS: usize = if cfg!(target_arch = "wasm32") { 2 } else { 4 };
/// Keys in a run, which stays in the first-level cache while every tile passes over it.
const RUN: usize = 32;

/// The top left corner of a grid.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub grid: Grid<'a, T>,
    pub rows: usize,
    pub columns: usize,
}

impl<'a, T: Number> Rows<'a, T> {
    /// Only for a grid whose rows are contiguous.
    #[inline(always)]
    fn row(&self, row: usize) -> &'a [T] {
        &self.grid.data[row * self.grid.strides[0]..][..self.columns]
    }

    pub fn matrix(self) -> Matrix<'a, T> {
        Matrix::new(self.grid.data, [self.rows, self.columns], self.grid.strides)
    }
}

/// Whether the rows of the matrix are whole vectors.
pub fn suits<T: Number>(x: &Rows<T>) -> bool {
    T::HOT && x.grid.strides[1] == 1 && x.columns > 0 && x.columns.is_multiple_of(lanes::<T>())
}

/// Writes `scale * queries @ keys.T` in rows that are `row_len` apart. Both must [suit](suits).
pub fn scores<T: Number>(queries: Rows<T>, keys: Rows<T>, scale: T, out: &mut [T], row_len: usize) {
    assert!(queries.columns == keys.columns && suits(&queries) && suits(&keys));
    vectorized!(simd => for first in (0..keys.rows).step_by(RUN) {
        let end = keys.rows.min(first + RUN);
        for top in (0..queries.rows).step_by(ROWS) {
            let out = &mut out[top * row_len..];
            unrolled!(const HEIGHT in [1, 2, 3] {
                if HEIGHT == ROWS.min(queries.rows - top) {
                    let rows: [_; HEIGHT] = std::array::from_fn(|row| queries.row(top + row));
                    for key in (first..end).step_by(COLUMNS) {
                        let dots = dots(simd, rows, &keys, key);
                        for (row, dots) in dots.iter().enumerate() {
                            let out = &mut out[row * row_len + key..][..COLUMNS];
                            for column in 0..COLUMNS {
                                out[column] = dots[column].times_plus(scale, T::ZERO);
                            }
                        }
                    }
                }
            });
        }
    })
}

/// Each query times a tile of keys from `first` on. Past the last key, the tile repeats it.
#[inline(always)]
fn dots<T: Number, S: Simd, const HEIGHT: usize>(
    simd: S,
    queries: [&[T]; HEIGHT],
    keys: &Rows<T>,
    first: usize,
) -> [[T; COLUMNS]; HEIGHT] {
    let lanes = T::Vector::<S>::LEN;
    let mut starts = [queries[0].as_ptr(); COLUMNS];
    for (column, start) in starts.iter_mut().enumerate() {
        *start = keys.row((first + column).min(keys.rows - 1)).as_ptr();
    }
    let ahead = RUN / 2 * keys.grid.strides[0];
    let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); COLUMNS]; HEIGHT];
    let mut at = 0;
    // WebAssembly needs a long body, with an exit after each step so that its loads do not spill.
    'steps: loop {
        unrolled!(step in [0, 1, 2, 3] {
            for column in 0..COLUMNS {
                if (step * lanes * size_of::<T>()).is_multiple_of(64) {
                    prefetch(starts[column].wrapping_add(at + ahead).cast());
                }
                // SAFETY: `scores` checked that all rows have one length, which is whole vectors.
                unsafe {
                    let key = load(simd, starts[column].add(at));
                    for row in 0..HEIGHT {
                        let query = load(simd, queries[row].as_ptr().add(at));
                        sums[row][column] = quick_mul_add::<T, S>(query, key, sums[row][column]);
                    }
                }
            }
            at += lanes;
            if at == keys.columns {
                break 'steps;
            }
        });
    }
    let mut dots = [[T::ZERO; COLUMNS]; HEIGHT];
    for row in 0..HEIGHT {
        for column in 0..COLUMNS {
            dots[row][column] = sums[row][column].reduce_sum();
        }
    }
    dots
}

/// Adds `weights @ values` to `sums`, which is row-major. The values must [suit](suits).
pub fn add_weighted<T: Number>(weights: Rows<T>, values: Rows<T>, sums: &mut [T]) {
    assert!(weights.columns == values.rows && weights.grid.strides[1] == 1 && suits(&values));
    vectorized!(simd => for first in (0..values.rows).step_by(RUN) {
        let count = RUN.min(values.rows - first);
        for top in (0..weights.rows).step_by(ROWS) {
            unrolled!(const HEIGHT in [1, 2, 3] {
                if HEIGHT == ROWS.min(weights.rows - top) {
                    let rows: [_; HEIGHT] =
                        std::array::from_fn(|row| &weights.row(top + row)[first..][..count]);
                    add_run(simd, rows, &values, first, &mut sums[top * values.columns..]);
                }
            });
        }
    })
}

#[inline(always)]
fn add_run<T: Number, S: Simd, const HEIGHT: usize>(
    simd: S,
    weights: [&[T]; HEIGHT],
    values: &Rows<T>,
    first: usize,
    sums: &mut [T],
) {
    let (lanes, width) = (T::Vector::<S>::LEN, values.columns);
    assert!(values.row(first + weights[0].len() - 1).len() * HEIGHT <= sums.len());
    let (start, sums) = (values.row(first).as_ptr(), sums.as_mut_ptr());
    let (strides, whole) = ([values.grid.strides[0], width], width - width % (COLUMNS * lanes));
    // SAFETY: the assertion covers the rows, and each tile ends within the width.
    unsafe {
        for at in (0..whole).step_by(COLUMNS * lanes) {
            add_tile::<T, S, HEIGHT, COLUMNS>(simd, weights, start.add(at), sums.add(at), strides);
        }
        for at in (whole..width).step_by(lanes) {
            add_tile::<T, S, HEIGHT, 1>(simd, weights, start.add(at), sums.add(at), strides);
        }
    }
}

/// # Safety
/// The rows of weights must be equally long. `values` must have a row for each weight and `sums`
/// one for each query, `strides` apart and of `VECTORS` vectors each.
#[inline(always)]
unsafe fn add_tile<T: Number, S: Simd, const HEIGHT: usize, const VECTORS: usize>(
    simd: S,
    weights: [&[T]; HEIGHT],
    mut values: *const T,
    sums: *mut T,
    strides: [usize; 2],
) {
    let lanes = T::Vector::<S>::LEN;
    let mut totals = [[T::Vector::<S>::splat(simd, T::ZERO); VECTORS]; HEIGHT];
    let (mut key, count) = (0, weights[0].len());
    // SAFETY: `add_weighted` has checked that each key's values, and each row of sums, hold
    // `VECTORS` vectors from these addresses.
    unsafe {
        'keys: loop {
            unrolled!(_step in [0, 1, 2, 3] {
                let mut factors = [totals[0][0]; HEIGHT];
                for row in 0..HEIGHT {
                    factors[row] = SimdBase::splat(simd, *weights[row].as_ptr().add(key));
                }
                for vector in 0..VECTORS {
                    if (vector * lanes * size_of::<T>()).is_multiple_of(64) {
                        prefetch(values.wrapping_add(RUN * strides[0] + vector * lanes).cast());
                    }
                    let value = load(simd, values.add(vector * lanes));
                    for row in 0..HEIGHT {
                        let total = &mut totals[row][vector];
                        *total = quick_mul_add::<T, S>(factors[row], value, *total);
                    }
                }
                (key, values) = (key + 1, values.wrapping_add(strides[0]));
                if key == count {
                    break 'keys;
                }
            });
        }
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                let sum = sums.add(row * strides[1] + vector * lanes);
                store::<T, S>(sum, load(simd, sum) + totals[row][vector]);
            }
        }
    }
}
