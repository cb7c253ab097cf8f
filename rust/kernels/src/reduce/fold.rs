//! Sums, products, maxima and minima. A long axis folds as a tree whose shape depends on the sizes
//! alone, which keeps float sums accurate and the same for any number of threads.

use std::ops::Range;

use bytemuck::Pod;
use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Buffer, Result};

use super::{Extents, TASK_LEN};
use crate::simd::*;
use crate::vecmath::{larger, smaller};
use crate::vectorized;

/// The fewest rows that one leaf of the tree folds.
pub(super) const LEAF_ROWS: usize = 256;
const NARROW_ROW: usize = 64;

pub trait Lane: Pod + SimdElement + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

/// A way to combine values in any order. Integers wrap, and NaN wins unless the fold says not.
pub trait Fold<T: Lane> {
    const IDENTITY: T;

    fn one(a: T, b: T) -> T;
    fn many<S: Simd>(a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S>;
    fn across<S: Simd>(lanes: T::Vector<S>) -> T;
}

pub struct Sum;
pub struct Product;
pub struct Max;
pub struct Min;
/// These two pass over NaN, and give it only if there is nothing else.
pub struct MaxNumber;
pub struct MinNumber;

macro_rules! fold {
    ($fold:ty, $type:ty, $identity:expr, |$a:ident, $b:ident| $one:expr, $many:expr, $across:expr) => {
        impl Fold<$type> for $fold {
            const IDENTITY: $type = $identity;

            #[inline(always)]
            fn one($a: $type, $b: $type) -> $type {
                $one
            }

            #[inline(always)]
            fn many<S: Simd>($a: Vector<$type, S>, $b: Vector<$type, S>) -> Vector<$type, S> {
                $many
            }

            #[inline(always)]
            fn across<S: Simd>($a: Vector<$type, S>) -> $type {
                $across
            }
        }
    };
}

type Vector<T, S> = <T as Lane>::Vector<S>;

macro_rules! lanes {
    (floats: $($float:ident $floats:ident),+; integers: $($int:ident $ints:ident),+) => {
        $(
            impl Lane for $float {
                type Vector<S: Simd> = S::$floats;
            }
            fold!(Sum, $float, 0.0, |a, b| a + b, a + b, a.reduce_sum());
            fold!(Product, $float, 1.0, |a, b| a * b, a * b, a.reduce_product());
            fold!(Max, $float, $float::NEG_INFINITY,
                |a, b| if b.is_nan() | (a < b) { b } else { a },
                larger(a, b),
                if a.is_nan().any_true() { $float::NAN } else { a.reduce_max() });
            fold!(Min, $float, $float::INFINITY,
                |a, b| if b.is_nan() | (b < a) { b } else { a },
                smaller(a, b),
                if a.is_nan().any_true() { $float::NAN } else { a.reduce_min() });
            // What the vector maximum makes of NaN is up to the engine under relaxed SIMD.
            fold!(MaxNumber, $float, $float::NAN, |a, b| a.max(b),
                (a.is_nan() | a.simd_lt(b)).select(b, a),
                a.as_slice().iter().fold($float::NAN, |a, &b| a.max(b)));
            fold!(MinNumber, $float, $float::NAN, |a, b| a.min(b),
                (a.is_nan() | b.simd_lt(a)).select(b, a),
                a.as_slice().iter().fold($float::NAN, |a, &b| a.min(b)));
        )+
        $(
            impl Lane for $int {
                type Vector<S: Simd> = S::$ints;
            }
            fold!(Sum, $int, 0, |a, b| a.wrapping_add(b), a + b, a.reduce_sum());
            fold!(Product, $int, 1, |a, b| a.wrapping_mul(b), a * b, a.reduce_product());
            fold!(Max, $int, $int::MIN, |a, b| a.max(b), a.max(b), a.reduce_max());
            fold!(Min, $int, $int::MAX, |a, b| a.min(b), a.min(b), a.reduce_min());
        )+
    };
}

lanes!(floats: f32 f32s, f64 f64s; integers: u8 u8s, i8 i8s, i16 i16s, i32 i32s, i64 i64s, u64 u64s);

#[inline(always)]
pub fn fold_row<S: Simd, T: Lane, F: Fold<T>>(simd: S, row: &[T]) -> T {
    let lanes = T::Vector::<S>::LEN;
    let (vectors, rest) = row.split_at(row.len() / lanes * lanes);
    let mut result = F::IDENTITY;
    if !vectors.is_empty() {
        let identity = T::Vector::<S>::splat(simd, F::IDENTITY);
        let mut total = identity;
        for block in vectors.chunks(128 * lanes) {
            let (mut parts, mut fours) = ([identity; 4], block.chunks_exact(4 * lanes));
            for four in &mut fours {
                for index in 0..4 {
                    let next = SimdBase::from_slice(simd, &four[index * lanes..][..lanes]);
                    parts[index] = F::many::<S>(parts[index], next);
                }
            }
            for next in fours.remainder().chunks_exact(lanes) {
                parts[0] = F::many::<S>(parts[0], SimdBase::from_slice(simd, next));
            }
            let halves = (F::many::<S>(parts[0], parts[1]), F::many::<S>(parts[2], parts[3]));
            total = F::many::<S>(total, F::many::<S>(halves.0, halves.1));
        }
        result = F::across::<S>(total);
    }
    for &value in rest {
        result = F::one(result, value);
    }
    result
}

/// Folds into each of `out` a row of `len` values; the rows start `stride` apart.
#[inline(never)]
pub(super) fn fold_rows<T: Lane, F: Fold<T>>(x: &[T], len: usize, stride: usize, out: &mut [T]) {
    vectorized!(simd => {
        for (index, result) in out.iter_mut().enumerate() {
            *result = fold_row::<_, T, F>(simd, &x[index * stride..][..len]);
        }
    })
}

/// Combines `totals` with each of `count` rows that start `stride` apart.
#[inline(never)]
fn absorb_rows<T: Lane, F: Fold<T>>(x: &[T], count: usize, stride: usize, totals: &mut [T]) {
    #[inline(always)]
    fn absorb<S: Simd, T: Lane, F: Fold<T>, const N: usize>(
        simd: S,
        x: &[T],
        stride: usize,
        totals: &mut [T],
    ) {
        let (lanes, width) = (T::Vector::<S>::LEN, totals.len());
        let mut rows = [&x[..width]; N];
        for row in 1..N {
            rows[row] = &x[row * stride..][..width];
        }
        let mut column = 0;
        while column + lanes <= width {
            let part = column..column + lanes;
            let mut value = SimdBase::from_slice(simd, &rows[0][part.clone()]);
            for row in &rows[1..] {
                value = F::many::<S>(value, SimdBase::from_slice(simd, &row[part.clone()]));
            }
            let total = &mut totals[part];
            F::many::<S>(SimdBase::from_slice(simd, total), value).store_slice(total);
            column += lanes;
        }
        for column in column..width {
            let mut value = rows[0][column];
            for row in &rows[1..] {
                value = F::one(value, row[column]);
            }
            totals[column] = F::one(totals[column], value);
        }
    }
    vectorized!(simd => {
        // A row from each quarter, so that memory is read in four long streams.
        for first in 0..count / 4 {
            absorb::<_, T, F, 4>(simd, &x[first * stride..], count / 4 * stride, totals);
        }
        for row in count / 4 * 4..count {
            absorb::<_, T, F, 1>(simd, &x[row * stride..], stride, totals);
        }
    })
}

/// The folds of the first `out.len()` columns of `count` rows of `stride` values.
fn fold_columns<T: Lane, F: Fold<T>>(x: &[T], count: usize, stride: usize, out: &mut [T]) {
    out.fill(F::IDENTITY);
    if stride > NARROW_ROW || count < 64 {
        return absorb_rows::<T, F>(x, count, stride, out);
    }
    // Narrow rows go side by side, to fill vectors.
    let abreast = 16 * 16usize.div_ceil(stride);
    let (width, done) = (abreast * stride, count / abreast * abreast);
    let wide = &mut [F::IDENTITY; 16 * NARROW_ROW][..width];
    absorb_rows::<T, F>(x, count / abreast, width, wide);
    absorb_rows::<T, F>(&x[done * stride..], 1, 0, &mut wide[..(count - done) * stride]);
    absorb_rows::<T, F>(wide, abreast, stride, out);
}

/// Folds away the middle axis. No extent may be zero.
pub fn fold<T: Lane, F: Fold<T>>(x: &[T], extents: Extents) -> Result<Buffer<T>> {
    let Extents { outer, len, inner } = extents;
    let leaf = LEAF_ROWS.max(TASK_LEN / inner).min(len);
    let leaves = len.div_ceil(leaf);
    let mut partial = Buffer::<T>::for_overwrite(outer * leaves * inner)?;
    let out = Disjoint::new(&mut partial);
    let task = |parts: Range<usize>, columns: Range<usize>| {
        if inner == 1 && leaves == 1 {
            // SAFETY: tasks have different parts.
            let out = unsafe { out.slice(parts.start, parts.len()) };
            fold_rows::<T, F>(&x[parts.start * len..], len, len, out);
            return Ok(());
        }
        for part in parts {
            let (plane, start) = (part / leaves, part % leaves * leaf);
            let (x, count) = (&x[(plane * len + start) * inner + columns.start..], len - start);
            // SAFETY: tasks have different parts or different columns.
            let out = unsafe { out.slice(part * inner + columns.start, columns.len()) };
            let kernel = if inner == 1 { fold_rows::<T, F> } else { fold_columns::<T, F> };
            kernel(x, count.min(leaf), inner, out);
        }
        Ok(())
    };
    let work = if len * inner < 16 { 8 } else { size_of::<T>().div_ceil(4) };
    Extents { outer: outer * leaves, len: leaf, inner }.for_strips(work, &task)?;
    if leaves == 1 {
        Ok(partial)
    } else {
        fold::<T, F>(&partial, Extents { len: leaves, ..extents })
    }
}
