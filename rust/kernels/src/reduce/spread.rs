//! Sums of squared distances from given centres, for variances and norms.

use super::Extents;
use crate::simd::*;
use crate::vecmath::{Real, splat};
use crate::vectorized;

/// Sums (x − centre)² along the middle axis. `centers` and `out` are `[outer, inner]`. The terms
/// are added in a few long runs, which is accurate for a block that fits the cache.
pub fn squared_distances<T>(x: &[T], extents: Extents, centers: &[T], out: &mut [T])
where
    T: Real + num_traits::Float,
{
    let Extents { len, inner, .. } = extents;
    vectorized!(simd => {
        if inner == 1 {
            for ((row, &center), total) in x.chunks_exact(len).zip(centers).zip(out) {
                *total = of_row(simd, row, center);
            }
            return;
        }
        out.fill(T::zero());
        let results = centers.chunks_exact(inner).zip(out.chunks_exact_mut(inner));
        for (plane, (centers, totals)) in x.chunks_exact(len * inner).zip(results) {
            for row in plane.chunks_exact(inner) {
                for ((total, &value), &center) in totals.iter_mut().zip(row).zip(centers) {
                    *total += (value - center) * (value - center);
                }
            }
        }
    })
}

#[inline(always)]
fn of_row<S: Simd, T: Real + num_traits::Float>(simd: S, row: &[T], center: T) -> T {
    let (lanes, centers) = (T::Lanes::<S>::LEN, splat(simd, center));
    let (mut sums, mut total) = ([splat(simd, T::zero()); 4], T::zero());
    let (fours, rest) = row.split_at(row.len() / (4 * lanes) * (4 * lanes));
    for four in fours.chunks_exact(4 * lanes) {
        for part in 0..4 {
            let distance =
                T::Lanes::<S>::from_slice(simd, &four[part * lanes..][..lanes]) - centers;
            sums[part] = distance.mul_add(distance, sums[part]);
        }
    }
    let mut vectors = rest.chunks_exact(lanes);
    for vector in &mut vectors {
        let distance = T::Lanes::<S>::from_slice(simd, vector) - centers;
        sums[0] = distance.mul_add(distance, sums[0]);
    }
    for &value in vectors.remainder() {
        total += (value - center) * (value - center);
    }
    total + ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}
