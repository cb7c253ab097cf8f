//! Sorts a few vectors' worth of keys in registers, with a bitonic network.
//!
//! Position `lane * R + register` holds a key, so that the nearest comparisons, which are the most
//! frequent, need no shuffle.

use super::Key;
use crate::simd::*;

/// With fewer lanes than this, scalar code is faster.
pub const MIN_LANES: usize = 4;

pub fn capacity(lanes: usize) -> usize {
    if lanes < MIN_LANES { 1 << 15 } else { 16 * lanes }
}

#[inline(always)]
pub fn sort<S: Simd, V: SimdInt<S, Element: Key>>(simd: S, keys: &mut [V::Element]) {
    match keys.len().div_ceil(V::LEN) {
        _ if V::LEN < MIN_LANES => keys.sort_unstable(),
        ..=2 => sort_in::<S, V, 2>(simd, keys),
        3..=4 => sort_in::<S, V, 4>(simd, keys),
        5..=8 => sort_in::<S, V, 8>(simd, keys),
        _ => sort_in::<S, V, 16>(simd, keys),
    }
}

#[inline(always)]
fn sort_in<S: Simd, V: SimdInt<S, Element: Key>, const R: usize>(simd: S, keys: &mut [V::Element]) {
    let mut padded = [[<V::Element as Key>::MAX; 16]; R];
    let padded = &mut padded.as_flattened_mut()[..R * V::LEN];
    padded[..keys.len()].copy_from_slice(keys);
    let mut v = [V::from_slice(simd, &padded[..V::LEN]); R];
    for register in 1..R {
        v[register] = V::from_slice(simd, &padded[register * V::LEN..][..V::LEN]);
    }
    // `exchange!(a, b)` orders each register with those whose numbers differ by these bits.
    macro_rules! exchange {
        ($($bits:literal),+) => { $(exchange::<S, V, R, $bits>(&mut v);)+ };
    }
    exchange!(1, 3, 1);
    if R > 4 {
        exchange!(7, 2, 1);
    }
    if R > 8 {
        exchange!(15, 4, 2, 1);
    }
    let bytes = V::ByteVector::from_fn(simd, |byte| byte as u8);
    let lanes = V::from_fn(simd, |lane| (lane as u8).into());
    // The bytes of the lane whose number differs by `bits`, and the lanes that have `bit`.
    macro_rules! partners {
        ($bits:expr, $bit:expr) => {{
            let mut partners = bytes;
            for byte in partners.as_mut_slice() {
                *byte ^= ($bits * size_of::<V::Element>()) as u8;
            }
            let bit = V::splat(simd, ($bit as u8).into());
            (V::Bytes::from_bytes(partners), (lanes & bit).simd_eq(bit))
        }};
    }
    for level in 0..V::LEN.ilog2() {
        let (mirror, upper) = partners!((2usize << level) - 1, 1 << level);
        for register in 0..R / 2 {
            let (a, b) = (v[register], v[R - 1 - register].swizzle_dyn(mirror));
            v[register] = upper.select(a.max(b), a.min(b));
            v[R - 1 - register] = upper.select(a.min(b), a.max(b)).swizzle_dyn(mirror);
        }
        for step in (0..level).rev() {
            let (across, upper) = partners!(1usize << step, 1 << step);
            for register in 0..R {
                let (a, b) = (v[register], v[register].swizzle_dyn(across));
                v[register] = upper.select(a.max(b), a.min(b));
            }
        }
        exchange!(8, 4, 2, 1);
    }
    for _ in 0..R.ilog2() {
        let before = v;
        for pair in 0..R / 2 {
            (v[2 * pair], v[2 * pair + 1]) = before[pair].interleave(before[pair + R / 2]);
        }
    }
    for register in 0..R {
        v[register].store_slice(&mut padded[register * V::LEN..][..V::LEN]);
    }
    keys.copy_from_slice(&padded[..keys.len()]);
}

#[inline(always)]
fn exchange<S: Simd, V: SimdBase<S>, const R: usize, const BITS: usize>(v: &mut [V; R]) {
    for low in 0..R {
        let high = low ^ BITS;
        if low < high && high < R {
            (v[low], v[high]) = (v[low].min(v[high]), v[low].max(v[high]));
        }
    }
}
