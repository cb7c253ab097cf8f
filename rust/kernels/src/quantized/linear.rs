//! Conversion between floats and bytes that stand for them.

use super::SLACK;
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
    /// `zero` is the zero point as it is stored, so the bits of a signed byte if `signed`.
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

/// Turns numbers of steps into codes.
pub(super) struct Rounding<S: Simd> {
    bounds: [S::f32s; 2],
    /// The byte that stands for zero, as it is stored.
    zero: u8,
    offset: i32,
    flip: u8,
}

impl<S: Simd> Rounding<S> {
    #[inline(always)]
    pub fn new(simd: S, Affine { zero, flip, .. }: Affine) -> Self {
        let bounds =
            [S::f32s::splat(simd, -f32::from(zero)), S::f32s::splat(simd, f32::from(255 - zero))];
        Self {
            bounds,
            zero: zero ^ flip,
            offset: ROUNDER.to_bits() as i32 + 128 - i32::from(zero),
            flip,
        }
    }

    /// Clamps and rounds, which leaves the whole number of steps in each lane's lowest byte.
    #[inline(always)]
    pub fn round(&self, steps: S::f32s) -> S::i32s {
        let [low, high] = self.bounds;
        let steps = low.simd_lt(steps).select(steps, low);
        (steps.simd_lt(high).select(steps, high) + ROUNDER).bitcast()
    }

    #[inline(always)]
    pub fn codes(&self, simd: S, [a, b, c, d]: [S::i32s; 4]) -> S::u8s {
        if S::u8s::LEN == 64 {
            // One instruction picks bytes from two vectors.
            let lowest = S::u8s::from_fn(simd, |at| (at % 32 * 4) as u8);
            let halves = S::u8s::from_fn(simd, |at| (at % 32 + at / 32 * 64) as u8);
            let first = a.bitcast::<S::u8s>().concat_swizzle_dyn(b.bitcast::<S::u8s>(), lowest);
            let second = c.bitcast::<S::u8s>().concat_swizzle_dyn(d.bitcast::<S::u8s>(), lowest);
            return first.concat_swizzle_dyn(second, halves) + self.zero;
        }
        let first = (a - self.offset).saturating_narrow(b - self.offset);
        let second = (c - self.offset).saturating_narrow(d - self.offset);
        first.saturating_narrow(second).bitcast::<S::u8s>() ^ (self.flip ^ 0x80)
    }
}

/// Rounds ties to even and saturates. NaN has no code, and may give any.
pub fn quantize(values: &[f32], affine: Affine, out: &mut [u8]) {
    assert_eq!(values.len(), out.len());
    vectorized!(simd => quantize_lanes(simd, values, affine, out))
}

#[inline(always)]
fn quantize_lanes<S: Simd>(simd: S, values: &[f32], affine: Affine, out: &mut [u8]) {
    let (lanes, step) = (S::f32s::LEN, S::u8s::LEN);
    let [low, high] = [0.0, 255.0].map(|code| code - f32::from(affine.zero));
    if values.len() < step {
        for (out, value) in out.iter_mut().zip(values) {
            let rounded = (value / affine.scale).max(low).min(high) + ROUNDER;
            *out = (rounded.to_bits() as u8).wrapping_add(affine.zero) ^ affine.flip;
        }
        return;
    }
    let rounding = Rounding::new(simd, affine);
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
            codes[part] = rounding.round(x);
        }
        rounding.codes(simd, codes).store_slice(&mut out[start..][..step]);
    }
}

pub fn dequantize(codes: &[u8], affine: Affine, out: &mut [f32]) {
    assert_eq!(codes.len(), out.len());
    vectorized!(simd => dequantize_lanes(simd, codes, affine, out))
}

#[inline(always)]
fn dequantize_lanes<S: Simd>(simd: S, codes: &[u8], affine: Affine, out: &mut [f32]) {
    let (codes, mut out) = (codes.chunks_exact(S::u8s::LEN), out.chunks_exact_mut(S::u8s::LEN));
    let rest = codes.remainder();
    for (codes, out) in codes.zip(&mut out) {
        let (first, second) = (S::u8s::from_slice(simd, codes) ^ affine.flip).widen();
        let (a, b) = (first.bitcast::<S::i16s>() - i16::from(affine.zero)).widen();
        let (c, d) = (second.bitcast::<S::i16s>() - i16::from(affine.zero)).widen();
        for (steps, out) in [a, b, c, d].into_iter().zip(out.chunks_exact_mut(S::f32s::LEN)) {
            (steps.to_float::<S::f32s>() * affine.scale).store_slice(out);
        }
    }
    for (code, out) in rest.iter().zip(out.into_remainder()) {
        *out = (f32::from(code ^ affine.flip) - f32::from(affine.zero)) * affine.scale;
    }
}

/// Replaces each code by its entry in `table`.
pub fn translate(codes: &[u8], table: &[u8; 256], out: &mut [u8]) {
    assert_eq!(codes.len(), out.len());
    vectorized!(simd => translate_lanes(simd, codes, table, out))
}

#[inline(always)]
fn translate_lanes<S: Simd>(simd: S, codes: &[u8], table: &[u8; 256], out: &mut [u8]) {
    let mut done = 0;
    // Only the widest vectors hold the table in so few registers that picking bytes pays.
    if S::u8s::LEN == 64 {
        let quarter = |index: usize| S::u8s::from_slice(simd, &table[64 * index..][..64]);
        let (a, b, c, d) = (quarter(0), quarter(1), quarter(2), quarter(3));
        for (codes, out) in codes.chunks_exact(64).zip(out.chunks_exact_mut(64)) {
            let codes = S::u8s::from_slice(simd, codes);
            let (low, high) =
                (a.concat_swizzle_dyn(b, codes & 127), c.concat_swizzle_dyn(d, codes & 127));
            codes.simd_lt(128).select(low, high).store_slice(out);
            done += 64;
        }
    }
    let entry = |code: u8| table[usize::from(code)];
    let ((groups, rest), (out_groups, out_rest)) =
        (codes[done..].as_chunks::<16>(), out[done..].as_chunks_mut::<16>());
    for (codes, out) in groups.iter().zip(out_groups) {
        (0..16).for_each(|at| out[at] = entry(codes[at]));
    }
    out_rest.iter_mut().zip(rest).for_each(|(out, &code)| *out = entry(code));
}

/// The codes of the sums of what two arrays of codes stand for; the last affine is the result's.
pub fn add(terms: [&[u8]; 2], affines: [Affine; 3], out: &mut [u8]) {
    let whole = out.len() / SLACK * SLACK;
    let mut padded = [[0; SLACK]; 3];
    let [a, b, sums] = &mut padded;
    for (padded, term) in [&mut *a, &mut *b].into_iter().zip(terms) {
        padded[..out.len() - whole].copy_from_slice(&term[whole..out.len()]);
    }
    for (terms, out) in [(terms, &mut out[..whole]), ([a, b], sums)] {
        vectorized!(simd => add_lanes(simd, terms, affines, out));
    }
    let rest = out.len() - whole;
    out[whole..].copy_from_slice(&padded[2][..rest]);
}

/// Each byte of a word is worked on where it is, so nothing is widened or narrowed.
#[inline(always)]
fn add_lanes<S: Simd>(
    simd: S,
    terms: [&[u8]; 2],
    [first, second, result]: [Affine; 3],
    out: &mut [u8],
) {
    let (step, rounding) = (S::u8s::LEN, Rounding::new(simd, result));
    let factors = [first.scale / result.scale, second.scale / result.scale];
    let offset = -f32::from(first.zero) * factors[0] - f32::from(second.zero) * factors[1];
    for ((out, a), b) in
        out.chunks_exact_mut(step).zip(terms[0].chunks_exact(step)).zip(terms[1].chunks_exact(step))
    {
        let a: S::i32s = (S::u8s::from_slice(simd, a) ^ first.flip).bitcast();
        let b: S::i32s = (S::u8s::from_slice(simd, b) ^ second.flip).bitcast();
        let mut codes = S::i32s::splat(simd, 0);
        for shift in [0, 8, 16, 24] {
            let (a, b) = (
                ((a >> shift) & 255).to_float::<S::f32s>(),
                ((b >> shift) & 255).to_float::<S::f32s>(),
            );
            codes |= (rounding.round(a.mul_add(factors[0], b.mul_add(factors[1], offset))) & 255)
                << shift;
        }
        (codes.bitcast::<S::u8s>() + rounding.zero).store_slice(out);
    }
}
