//! Softmax and normalisation of contiguous rows.

use crate::number::{Number, map_in_place};
use crate::reduce::{Fold, Lane, Max, Sum, fold_row};
use crate::simd::*;
use crate::vecmath::exponential::exp_flushed;
use crate::vecmath::{Floats, Real, quick_max, splat};
use crate::vectorized;

/// Vectors that are summed apart before they join a row's total, to keep a long one accurate.
const BLOCK: usize = 128;

/// The float types that have these kernels.
pub trait Normed: Real + Lane + Number + num_traits::Float {
    fn softmax(x: &[Self], len: usize, log: bool, out: &mut [Self]);
    fn normalize(rows: &Rows<Self>, out: &mut [Self]);
}

macro_rules! normed {
    ($($type:ty),+) => {$(
        impl Normed for $type {
            fn softmax(x: &[Self], len: usize, log: bool, out: &mut [Self]) {
                vectorized!(simd => softmax(simd, x, len, log, out))
            }

            fn normalize(rows: &Rows<Self>, out: &mut [Self]) {
                vectorized!(simd => normalize(simd, rows, out))
            }
        }
    )+};
}

normed!(f32, f64);

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T], start: usize) -> T::Lanes<S> {
    SimdBase::from_slice(simd, &values[start..start + T::Lanes::<S>::LEN])
}

#[inline(always)]
fn store<S: Simd, V: Floats<S>>(vector: V, out: &mut [V::Element], start: usize) {
    vector.store_slice(&mut out[start..start + V::LEN]);
}

/// Runs `body` at each whole vector of `range`, four to a turn, with `part` counting those four.
macro_rules! for_vectors {
    ($lanes:expr, $range:expr, |$part:pat_param, $start:ident| $body:block) => {{
        let std::ops::Range { start: mut next, end } = $range;
        while next + 4 * $lanes <= end {
            for part in 0..4 {
                let ($part, $start) = (part, next + part * $lanes);
                $body
            }
            next += 4 * $lanes;
        }
        while next + $lanes <= end {
            let ($part, $start) = (0, next);
            $body
            next += $lanes;
        }
    }};
}

#[inline(always)]
fn total<S: Simd, V: Floats<S>>(parts: [V; 4]) -> V {
    (parts[0] + parts[1]) + (parts[2] + parts[3])
}

#[inline(always)]
fn softmax<S: Simd, T: Normed>(simd: S, x: &[T], len: usize, log: bool, out: &mut [T])
where
    Max: Fold<T>,
    Sum: Fold<T>,
{
    let lanes = T::Lanes::<S>::LEN;
    if len < lanes {
        return short_softmax(simd, x, len, log, out);
    }
    let (zero, whole) = (splat(simd, T::zero()), len / lanes * lanes);
    // A row's last vector overlaps the one before; these are its lanes that do not.
    let positions = T::Lanes::<S>::from_fn(simd, |lane| T::of(lane as f64));
    let fresh = positions.simd_ge(T::of((lanes - len % lanes) as f64));
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let last = load(simd, x, len - lanes);
        let mut peaks = [last; 4];
        for_vectors!(lanes, 0..len, |part, start| {
            peaks[part] = quick_max(peaks[part], load(simd, x, start));
        });
        let peak = quick_max(quick_max(peaks[0], peaks[1]), quick_max(peaks[2], peaks[3]));
        let peak = splat(simd, peak.reduce_max());
        let last_power = if whole < len { exp_flushed(last - peak) } else { zero };
        let mut sum = fresh.select(last_power, zero);
        for block in (0..whole).step_by(BLOCK * lanes) {
            let mut sums = [zero; 4];
            for_vectors!(lanes, block..whole.min(block + BLOCK * lanes), |part, start| {
                let power = exp_flushed(load(simd, x, start) - peak);
                store(power, out, start);
                sums[part] += power;
            });
            sum += total(sums);
        }
        if log {
            if whole < len {
                store(last_power, out, len - lanes);
            }
            let shift = splat(simd, log_of_total(simd, sum.reduce_sum(), out));
            store(last - peak - shift, out, len - lanes);
            for_vectors!(lanes, 0..len, |_, start| {
                store(load(simd, x, start) - peak - shift, out, start);
            });
        } else {
            let scale = splat(simd, sum.reduce_sum().recip());
            for_vectors!(lanes, 0..len, |_, start| {
                store(load(simd, out, start) * scale, out, start);
            });
            if whole < len {
                store(last_power * scale, out, len - lanes);
            }
        }
    }
}

/// The logarithm of `total`, the sum of `powers`, which it spoils. Where the largest power, 1, is most
/// of that sum, adding the others to it has rounded away digits that the logarithm needs.
#[inline(always)]
fn log_of_total<S: Simd, T: Normed>(simd: S, total: T, powers: &mut [T]) -> T
where
    Sum: Fold<T>,
{
    if total < T::of(1.5) {
        powers
            .iter_mut()
            .for_each(|power| *power = if *power < T::of(0.75) { *power } else { T::zero() });
        T::of(libm::log1p(fold_row::<S, T, Sum>(simd, powers).into()))
    } else {
        T::of(libm::log(total.into()))
    }
}

/// Rows shorter than a vector share vectors for their exponentials.
#[inline(always)]
fn short_softmax<S: Simd, T: Normed>(simd: S, x: &[T], len: usize, log: bool, out: &mut [T])
where
    Max: Fold<T>,
    Sum: Fold<T>,
{
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let peak = fold_row::<S, T, Max>(simd, x);
        for index in 0..len {
            out[index] = x[index] - peak;
        }
    }
    map_in_place(
        simd,
        out,
        #[inline(always)]
        |x: T::Lanes<S>| exp_flushed(x),
    );
    for (x, out) in x.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        let sum = fold_row::<S, T, Sum>(simd, out);
        if log {
            let (peak, shift) = (fold_row::<S, T, Max>(simd, x), log_of_total(simd, sum, out));
            for index in 0..len {
                out[index] = x[index] - peak - shift;
            }
        } else {
            let scale = sum.recip();
            for value in out {
                *value *= scale;
            }
        }
    }
}

/// Rows to bring to unit variance, then scale and shift. `scale` and `bias` are one row long.
pub struct Rows<'a, T> {
    pub x: &'a [T],
    /// Values to add to `x` before it is normalised, which spares a pass over memory.
    pub residual: Option<&'a [T]>,
    pub scale: &'a [T],
    pub bias: &'a [T],
    pub epsilon: T,
    /// Whether the mean is taken off, as in layer norm but not RMS norm.
    pub centered: bool,
}

#[inline(always)]
fn normalize<S: Simd, T: Normed>(simd: S, rows: &Rows<T>, out: &mut [T]) {
    let (lanes, len) = (T::Lanes::<S>::LEN, rows.scale.len());
    let (zero, whole, share) =
        (splat(simd, T::zero()), len / lanes * lanes, T::of(1.0 / len as f64));
    let (scale, bias) = (&rows.scale[..len], &rows.bias[..len]);
    for (index, out) in out.chunks_exact_mut(len).enumerate() {
        let (x, out, mut sums) = (&rows.x[index * len..][..len], &mut out[..len], [zero; 4]);
        if let Some(residual) = rows.residual {
            let residual = &residual[index * len..][..len];
            for_vectors!(lanes, 0..len, |part, start| {
                let value = load(simd, x, start) + load(simd, residual, start);
                store(value, out, start);
                sums[part] += value;
            });
            for index in whole..len {
                out[index] = x[index] + residual[index];
            }
        } else {
            for_vectors!(lanes, 0..len, |part, start| {
                let value = load(simd, x, start);
                store(value, out, start);
                sums[part] += value;
            });
            if whole < len {
                out[whole..].copy_from_slice(&x[whole..]);
            }
        }
        let mut sum = total(sums).reduce_sum();
        for index in whole..len {
            sum += out[index];
        }
        // Squares are of distances from this rough mean, so nothing cancels; their sum refines it.
        let rough = if rows.centered { sum * share } else { T::zero() };
        let (center, mut drift, mut square) = (splat(simd, rough), zero, zero);
        for block in (0..whole).step_by(BLOCK * lanes) {
            let (mut drifts, mut squares) = ([zero; 4], [zero; 4]);
            for_vectors!(lanes, block..len.min(block + BLOCK * lanes), |part, start| {
                let distance = load(simd, out, start) - center;
                drifts[part] += distance;
                squares[part] = distance.mul_add(distance, squares[part]);
            });
            (drift, square) = (drift + total(drifts), square + total(squares));
        }
        let (mut drift, mut square) = (drift.reduce_sum(), square.reduce_sum());
        for index in whole..len {
            let distance = out[index] - rough;
            (drift, square) = (drift + distance, square + distance * distance);
        }
        let drift = if rows.centered { drift * share } else { T::zero() };
        let variance = square * share - drift * drift;
        let variance = if variance < T::zero() { T::zero() } else { variance };
        let inverse = (variance + rows.epsilon).sqrt().recip();
        let (factor, offset) = (splat(simd, inverse), splat(simd, -drift * inverse));
        for_vectors!(lanes, 0..len, |_, start| {
            let unit = (load(simd, out, start) - center).mul_add(factor, offset);
            store(unit.mul_add(load(simd, scale, start), load(simd, bias, start)), out, start);
        });
        for index in whole..len {
            out[index] = (out[index] - rough - drift) * inverse * scale[index] + bias[index];
        }
    }
}
