//! The gradients of layer norm and softmax along contiguous rows, each in one visit to a row.

use crate::number::{load_part, store_part};
use crate::simd::*;
use crate::vectorized;

/// Runs `body` for each vector of a row of `len`, with `at` and `count` as its place and its lanes.
macro_rules! along {
    ($len:expr, |$at:ident, $count:ident| $body:block) => {{
        let mut $at = 0;
        while $at + S::f32s::LEN <= $len {
            let $count = S::f32s::LEN;
            $body
            $at += $count;
        }
        if $at < $len {
            let $count = $len - $at;
            $body
        }
    }};
}

/// Lanes past `count` are zero.
#[inline(always)]
fn get<S: Simd>(simd: S, row: &[f32], at: usize, count: usize) -> S::f32s {
    // SAFETY: the slice has `count` elements.
    unsafe { load_part(simd, row[at..at + count].as_ptr(), count) }
}

#[inline(always)]
fn put<S: Simd>(simd: S, row: &mut [f32], at: usize, count: usize, values: S::f32s) {
    // SAFETY: the slice has `count` elements.
    unsafe { store_part::<f32, S>(simd, row[at..at + count].as_mut_ptr(), values, count) }
}

/// Writes the gradient of `x` to `out`, and adds those of the scale and the bias to the two halves
/// of `sums`. Rows are as long as `scale`.
pub fn layer_norm(
    x: &[f32],
    grad: &[f32],
    scale: &[f32],
    epsilon: f32,
    out: &mut [f32],
    sums: &mut [f32],
) {
    vectorized!(simd => layer_norm_with(simd, [x, grad, scale], epsilon, out, sums))
}

#[inline(always)]
fn layer_norm_with<S: Simd>(
    simd: S,
    [x, grad, scale]: [&[f32]; 3],
    epsilon: f32,
    out: &mut [f32],
    sums: &mut [f32],
) {
    let (len, zero) = (scale.len(), S::f32s::splat(simd, 0.0));
    let (share, (for_scale, for_bias)) = (1.0 / len as f32, sums.split_at_mut(len));
    let lanes = S::f32s::from_fn(simd, |lane| lane as f32);
    for ((x, grad), out) in
        x.chunks_exact(len).zip(grad.chunks_exact(len)).zip(out.chunks_exact_mut(len))
    {
        let mut total = zero;
        along!(len, |at, count| {
            total += get(simd, x, at, count);
        });
        let mean = S::f32s::splat(simd, total.reduce_sum() * share);
        let [mut squares, mut scaled, mut aligned] = [zero; 3];
        along!(len, |at, count| {
            let centred = lanes.simd_lt(count as f32).select(get(simd, x, at, count) - mean, zero);
            let g = get(simd, grad, at, count) * get(simd, scale, at, count);
            squares += centred * centred;
            scaled += g;
            aligned += g * centred;
        });
        let inverse = (squares.reduce_sum() * share + epsilon).sqrt().recip();
        let (shift, slope) = (scaled.reduce_sum() * share, aligned.reduce_sum() * share * inverse);
        along!(len, |at, count| {
            let unit = (get(simd, x, at, count) - mean) * inverse;
            let g = get(simd, grad, at, count);
            let part = g * get(simd, scale, at, count) - shift - unit * slope;
            put(simd, out, at, count, part * inverse);
            put(simd, for_scale, at, count, get(simd, for_scale, at, count) + g * unit);
            put(simd, for_bias, at, count, get(simd, for_bias, at, count) + g);
        });
    }
}

/// `y` is the softmax of rows of `len`.
pub fn softmax(y: &[f32], grad: &[f32], len: usize, out: &mut [f32]) {
    vectorized!(simd => softmax_with(simd, y, grad, len, out))
}

#[inline(always)]
fn softmax_with<S: Simd>(simd: S, y: &[f32], grad: &[f32], len: usize, out: &mut [f32]) {
    for ((y, grad), out) in
        y.chunks_exact(len).zip(grad.chunks_exact(len)).zip(out.chunks_exact_mut(len))
    {
        let mut total = S::f32s::splat(simd, 0.0);
        along!(len, |at, count| {
            total += get(simd, y, at, count) * get(simd, grad, at, count);
        });
        let mean = total.reduce_sum();
        along!(len, |at, count| {
            let part = get(simd, y, at, count) * (get(simd, grad, at, count) - mean);
            put(simd, out, at, count, part);
        });
    }
}
