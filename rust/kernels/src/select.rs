//! Picks elements by a mask of bytes, or by a list of offsets.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::u8x64;

use crate::simd::*;
use crate::vectorized;

/// A bit for each of up to 64 bytes, set unless the byte is zero.
#[inline(always)]
fn bits<S: Simd>(simd: S, bytes: &[u8]) -> u64 {
    if bytes.len() == 64 {
        return u8x64::from_slice(simd, bytes).simd_ne(0).to_bitmask();
    }
    bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte != 0))
}

pub fn count_set(mask: &[u8]) -> usize {
    vectorized!(simd => {
        let mut count = 0;
        for bytes in mask.chunks(64) {
            count += bits(simd, bytes).count_ones() as usize;
        }
        count
    })
}

/// Writes `value(position)` for each set bit, as far as there is room, and gives the count.
#[inline(always)]
fn each_set<T>(mut bits: u64, out: &mut [T], value: impl Fn(usize) -> T) -> usize {
    let count = out.len().min(bits.count_ones() as usize);
    for slot in &mut out[..count] {
        *slot = value(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
    }
    count
}

/// Fills `out` with the positions of the set bytes, counted from `first`.
pub fn positions(mask: &[u8], first: usize, out: &mut [i64]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, mask: &[u8], first: usize, out: &mut [i64]) {
        let lanes = S::i64s::from_fn(simd, |lane| (first + lane) as i64);
        pack(
            simd,
            mask,
            out,
            #[inline(always)]
            |at| (first + at) as i64,
            #[inline(always)]
            |at| lanes + at as i64,
        );
    }
    vectorized!(simd => run(simd, mask, first, out))
}

/// Fills `out` with the `values`, of `size` bytes each, whose byte in `mask` is set.
pub fn compress(size: usize, values: &[u8], mask: &[u8], out: &mut [u8]) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, size: usize, values: &[u8], mask: &[u8], out: &mut [u8]) {
        match size {
            1 => pack_values::<S, S::u8s>(simd, values, mask, out),
            2 => pack_values::<S, S::u16s>(simd, cast_slice(values), mask, cast_slice_mut(out)),
            4 => pack_values::<S, S::u32s>(simd, cast_slice(values), mask, cast_slice_mut(out)),
            8 => pack_values::<S, S::u64s>(simd, cast_slice(values), mask, cast_slice_mut(out)),
            _ => {
                let (values, mut out) = (cast_slice::<_, [u64; 2]>(values), cast_slice_mut(out));
                for (values, bytes) in values.chunks(64).zip(mask.chunks(64)) {
                    let count = each_set(bits(simd, bytes), out, |at| values[at]);
                    out = &mut out[count..];
                }
            }
        }
    }
    vectorized!(simd => run(simd, size, values, mask, out))
}

#[inline(always)]
fn pack_values<S: Simd, V: SimdBase<S>>(
    simd: S,
    values: &[V::Element],
    mask: &[u8],
    out: &mut [V::Element],
) {
    pack(
        simd,
        mask,
        out,
        #[inline(always)]
        |at| values[at],
        #[inline(always)]
        |at| V::from_slice(simd, &values[at..at + V::LEN]),
    );
}

/// Takes the value at a position from `one`, or a vector of them from `many`.
#[inline(always)]
fn pack<S: Simd, V: SimdBase<S>>(
    simd: S,
    mask: &[u8],
    out: &mut [V::Element],
    one: impl Fn(usize) -> V::Element,
    many: impl Fn(usize) -> V,
) {
    let mut filled = 0;
    for (group, bytes) in mask.chunks(64).enumerate() {
        let (bits, first) = (bits(simd, bytes), group * 64);
        // Whole vectors are stored, which needs room to spare, and pays only if they are wide.
        if V::LEN * size_of::<V::Element>() < 32
            || bits == 0
            || bytes.len() < 64
            || out.len() - filled < 64
        {
            filled += each_set(bits, &mut out[filled..], |at| one(first + at));
            continue;
        }
        for start in (0..64).step_by(V::LEN) {
            let kept = bits >> start & u64::MAX >> (64 - V::LEN);
            let packed = many(first + start).compress(V::Mask::from_bitmask(simd, kept));
            packed.store_slice(&mut out[filled..filled + V::LEN]);
            filled += kept.count_ones() as usize;
        }
    }
}

/// Adds each index times `stride` to its offset; a negative index counts from `size`. Gives the
/// first index that is out of range, in which case the offsets are not to be used.
pub fn add_indices(
    offsets: &mut [isize],
    indices: &[i64],
    size: usize,
    stride: isize,
) -> Option<i64> {
    let size = size as i64;
    let outside = vectorized!(_simd => {
        let mut outside = false;
        for (offset, &index) in offsets.iter_mut().zip(indices) {
            let index = index.wrapping_add(index >> 63 & size);
            outside |= index as u64 >= size as u64;
            *offset = offset.wrapping_add((index as isize).wrapping_mul(stride));
        }
        outside
    });
    // Another thread may have rewritten the indices since.
    outside.then(|| indices.iter().copied().find(|i| !(-size..size).contains(i)).unwrap_or(size))
}

/// Copies the element of `size` bytes at each offset from `from` to consecutive places at `to`.
///
/// # Safety
/// All of those elements must be valid.
pub unsafe fn gather(size: usize, to: *mut u8, from: *const u8, offsets: &[isize]) {
    unsafe fn typed<T: Copy>(to: *mut u8, from: *const u8, offsets: &[isize]) {
        for (index, &offset) in offsets.iter().enumerate() {
            // SAFETY: the caller has checked each offset against its source, and `to` has an
            // element for each.
            unsafe { *to.cast::<T>().add(index) = *from.cast::<T>().offset(offset) }
        }
    }
    // SAFETY: each arm copies elements of `size` bytes, which is the size that the caller checked.
    unsafe {
        match size {
            1 => typed::<u8>(to, from, offsets),
            2 => typed::<u16>(to, from, offsets),
            4 => typed::<u32>(to, from, offsets),
            8 => typed::<u64>(to, from, offsets),
            _ => typed::<[u64; 2]>(to, from, offsets),
        }
    }
}

/// Starts to load a cache line that will be needed soon.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}
