//! Sums of products along the middle axis of two arrays of one shape.

use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Buffer, Result};

use super::fold::LEAF_ROWS;
use super::{Extents, Fold, Lane, Sum, TASK_LEN, fold};
use crate::simd::*;
use crate::vecmath::{Real, splat};
use crate::vectorized;

/// The `[outer, inner]` dot products. As in [`fold`], a long axis is summed in leaves whose sums
/// are then folded. No extent may be zero.
pub fn dots<T>(x: &[T], y: &[T], extents: Extents) -> Result<Buffer<T>>
where
    T: Real + Lane + num_traits::Float,
    Sum: Fold<T>,
{
    let Extents { outer, len, inner } = extents;
    let leaf = if inner == 1 { TASK_LEN / 4 } else { LEAF_ROWS }.min(len);
    let leaves = len.div_ceil(leaf);
    let mut partial = Buffer::<T>::for_overwrite(outer * leaves * inner)?;
    let out = Disjoint::new(&mut partial);
    Extents { outer: outer * leaves, len: leaf, inner }.for_strips(2, &|parts, columns| {
        vectorized!(simd => {
            for part in parts {
                let (plane, start) = (part / leaves, part % leaves * leaf);
                let (first, count) = ((plane * len + start) * inner, leaf.min(len - start));
                // SAFETY: tasks have different parts or different columns.
                let totals = unsafe { out.slice(part * inner + columns.start, columns.len()) };
                if inner == 1 {
                    totals[0] = of_rows(simd, &x[first..][..count], &y[first..][..count]);
                    continue;
                }
                totals.fill(T::zero());
                for at in (0..count).map(|row| first + row * inner + columns.start) {
                    for ((total, &a), &b) in totals.iter_mut().zip(&x[at..]).zip(&y[at..]) {
                        *total += a * b;
                    }
                }
            }
        });
        Ok(())
    })?;
    if leaves == 1 {
        Ok(partial)
    } else {
        fold::<T, Sum>(&partial, Extents { len: leaves, ..extents })
    }
}

#[inline(always)]
fn of_rows<S: Simd, T: Real + num_traits::Float>(simd: S, x: &[T], y: &[T]) -> T {
    let (lanes, mut sums) = (T::Lanes::<S>::LEN, [splat(simd, T::zero()); 4]);
    let (mut xs, mut ys) = (x.chunks_exact(4 * lanes), y.chunks_exact(4 * lanes));
    for (x, y) in xs.by_ref().zip(ys.by_ref()) {
        for part in 0..4 {
            let a = T::Lanes::<S>::from_slice(simd, &x[part * lanes..][..lanes]);
            let b = T::Lanes::<S>::from_slice(simd, &y[part * lanes..][..lanes]);
            sums[part] = a.mul_add(b, sums[part]);
        }
    }
    let (mut xs, mut ys) = (xs.remainder().chunks_exact(lanes), ys.remainder().chunks_exact(lanes));
    for (x, y) in xs.by_ref().zip(ys.by_ref()) {
        let (a, b) = (T::Lanes::<S>::from_slice(simd, x), T::Lanes::<S>::from_slice(simd, y));
        sums[0] = a.mul_add(b, sums[0]);
    }
    let mut total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
    for (&a, &b) in xs.remainder().iter().zip(ys.remainder()) {
        total += a * b;
    }
    total
}
