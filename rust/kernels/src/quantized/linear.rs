//! Conversion between floats and bytes that stand for them.

use crate::simd::*;
use crate::vectorized;

/// Adding this to a small float leaves the nearest integer, ties to even, in its low bits.
pub(super) const ROUNDER: f32 = 12582912.0;

/// A byte `b` stands for `((b ^ flip) - zero) * scale`. Signed bytes have a `flip` of 128, so that
/// kernels see only unsigned ones.
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub scale: f32,
    pub zero: u8,
    pub flip: u8,
}

impl Affine {
    /// `zero` is the stored byte.
    pub fn new(scale: f32, zero: u8, signed: bool) -> Self {
        let flip = u8::from(signed) << 7;
        Self { scale, zero: zero ^ flip, flip }
    }

    /// Unsigned bytes that span a [`range`].
    pub fn spanning([low, high]: [f32; 2]) -> Self {
        let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
        Self { scale, zero: (-low / scale).round_ties_even() as u8, flip: 0 }
    }
}

/// The least and greatest of `values` and zero; both are NaN unless all values are finite.
pub fn range(values: &[f32]) -> [f32; 2] {
    vectorized!(simd => range_lanes(simd, values))
}

#[inline(always)]
fn range_lanes<S: Simd>(simd: S, values: &[f32]) -> [f32; 2] {
    let lanes = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    // The bits of positive floats order like integers, and those of negative ones like unsigned.
    let (mut highs, mut lows) = ([zero.bitcast::<S::i32s>(); 2], [zero.to_bits(); 2]);
    let chunks = values.chunks_exact(4 * lanes);
    let (mut high, mut low) = (0, 0);
    for value in chunks.remainder() {
        (high, low) = (high.max(value.to_bits() as i32), low.max(value.to_bits()));
    }
    for chunk in chunks {
        for part in 0..4 {
            let x = S::f32s::from_slice(simd, &chunk[part * lanes..][..lanes]);
            highs[part % 2] = highs[part % 2].max(x.bitcast::<S::i32s>());
            lows[part % 2] = lows[part % 2].max(x.to_bits());
        }
    }
    let high = f32::from_bits(high.max(highs[0].max(highs[1]).reduce_max()) as u32);
    let low = f32::from_bits(low.max(lows[0].max(lows[1]).reduce_max()));
    if high.is_finite() && low.is_finite() { [low.min(0.0), high] } else { [f32::NAN; 2] }
}

/// Rounds ties to even and saturates. NaN gives the least code.
pub fn quantize(values: &[f32], affine: Affine, out: &mut [u8]) {
    assert_eq!(values.len(), out.len());
    vectorized!(simd => quantize_lanes(simd, values, affine, out))
}

#[inline(always)]
fn quantize_lanes<S: Simd>(simd: S, values: &[f32], affine: Affine, out: &mut [u8]) {
    let (lanes, step) = (S::f32s::LEN, S::u8s::LEN);
    let [low, high] = [0.0, 255.0].map(|code| code - f32::from(affine.zero));
    let offset = ROUNDER.to_bits() as i32 + 128 - i32::from(affine.zero);
    if values.len() < step {
        for (out, value) in out.iter_mut().zip(values) {
            let rounded = (value / affine.scale).max(low).min(high) + ROUNDER;
            *out = (rounded.to_bits() as u8).wrapping_add(affine.zero) ^ affine.flip;
        }
        return;
    }
    let (low, high) = (S::f32s::splat(simd, low), S::f32s::splat(simd, high));
    for index in 0..values.len().div_ceil(step) {
        // The last step overlaps the one before.
        let start = (index * step).min(values.len() - step);
        let chunk = &values[start..][..step];
        let mut codes = [S::i32s::splat(simd, 0); 4];
        for part in 0..4 {
            let mut x = S::f32s::from_slice(simd, &chunk[part * lanes..][..lanes]);
            if affine.scale != 1.0 {
                x /= affine.scale;
            }
            let x = low.simd_lt(x).select(x, low);
            let x = x.simd_lt(high).select(x, high);
            codes[part] = (x + ROUNDER).bitcast::<S::i32s>() - offset;
        }
        let halves = [codes[0].saturating_narrow(codes[1]), codes[2].saturating_narrow(codes[3])];
        let bytes: S::u8s = halves[0].saturating_narrow(halves[1]).bitcast();
        (bytes ^ (affine.flip ^ 0x80)).store_slice(&mut out[start..][..step]);
    }
}

/// Writes the values that `codes` stand for, or with `accumulate` adds them to `out`.
pub fn dequantize(codes: &[u8], affine: Affine, out: &mut [f32], accumulate: bool) {
    assert_eq!(codes.len(), out.len());
    vectorized!(simd => dequantize_lanes(simd, codes, affine, out, accumulate))
}

#[inline(always)]
fn dequantize_lanes<S: Simd>(simd: S, codes: &[u8], affine: Affine, out: &mut [f32], add: bool) {
    let (codes, mut out) = (codes.chunks_exact(S::u8s::LEN), out.chunks_exact_mut(S::u8s::LEN));
    let rest = codes.remainder();
    for (codes, out) in codes.zip(&mut out) {
        let (first, second) = (S::u8s::from_slice(simd, codes) ^ affine.flip).widen();
        let (a, b) = (first.bitcast::<S::i16s>() - i16::from(affine.zero)).widen();
        let (c, d) = (second.bitcast::<S::i16s>() - i16::from(affine.zero)).widen();
        for (steps, out) in [a, b, c, d].into_iter().zip(out.chunks_exact_mut(S::f32s::LEN)) {
            let value = steps.to_float::<S::f32s>() * affine.scale;
            (if add { S::f32s::from_slice(simd, out) + value } else { value }).store_slice(out);
        }
    }
    for (code, out) in rest.iter().zip(out.into_remainder()) {
        let value = (f32::from(code ^ affine.flip) - f32::from(affine.zero)) * affine.scale;
        *out = if add { *out + value } else { value };
    }
}
