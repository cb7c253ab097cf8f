//! Picks elements by a mask of bytes, or by a list of offsets.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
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
    vectorized!(simd => {
        let mut filled = 0;
        for (group, bytes) in mask.chunks(64).enumerate() {
            let first = first + group * 64;
            filled += each_set(bits(simd, bytes), &mut out[filled..], |at| (first + at) as i64);
        }
    })
}

/// Fills `out` with the `values`, of `size` bytes each, whose byte in `mask` is set.
pub fn compress(size: usize, values: &[u8], mask: &[u8], out: &mut [u8]) {
    match size {
        1 => compress_by_bits::<u8>(values, mask, out),
        2 => compress_by_bits::<u16>(cast_slice(values), mask, cast_slice_mut(out)),
        4 => vectorized!(simd => compress_32(simd, cast_slice(values), mask, cast_slice_mut(out))),
        8 => compress_by_bits::<u64>(cast_slice(values), mask, cast_slice_mut(out)),
        _ => compress_by_bits::<[u64; 2]>(cast_slice(values), mask, cast_slice_mut(out)),
    }
}

fn compress_by_bits<T: Pod>(values: &[T], mask: &[u8], out: &mut [T]) {
    vectorized!(simd => {
        let mut filled = 0;
        for (values, bytes) in values.chunks(64).zip(mask.chunks(64)) {
            filled += each_set(bits(simd, bytes), &mut out[filled..], |at| values[at]);
        }
    })
}

#[inline(always)]
fn compress_32<S: Simd>(simd: S, values: &[u32], mask: &[u8], out: &mut [u32]) {
    let (lanes, mut filled) = (S::u32s::LEN, 0);
    for (values, bytes) in values.chunks(64).zip(mask.chunks(64)) {
        let mut bits = bits(simd, bytes);
        // Whole vectors are stored, which needs room to spare, and pays only if they are wide.
        if lanes < 8 || values.len() < 64 || out.len() - filled < 64 {
            filled += each_set(bits, &mut out[filled..], |at| values[at]);
            continue;
        }
        for values in values.chunks_exact(lanes) {
            let kept = bits & ((1 << lanes) - 1);
            let packed =
                S::u32s::from_slice(simd, values).compress(S::mask32s::from_bitmask(simd, kept));
            packed.store_slice(&mut out[filled..filled + lanes]);
            filled += kept.count_ones() as usize;
            bits >>= lanes;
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
            // SAFETY: the caller's promise.
            unsafe { *to.cast::<T>().add(index) = *from.cast::<T>().offset(offset) }
        }
    }
    // SAFETY: the caller's promise.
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
