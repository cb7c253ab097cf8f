//! Copies a block of elements between two strided layouts.

use fearless_simd::{u8x16, u16x8, u32x4, u64x2};

use crate::simd::*;
use crate::vectorized;

/// Rows and columns, with each side's strides in elements.
#[derive(Clone, Copy)]
pub struct Block {
    pub sizes: [usize; 2],
    pub to: [isize; 2],
    pub from: [isize; 2],
}

/// A loop this short costs more to start than to run.
const SHORT_ROW: usize = 8;

/// # Safety
/// The block must be valid at both addresses, in elements of `size` bytes, and no element may be
/// both read and written.
pub unsafe fn copy_block(size: usize, to: *mut u8, from: *const u8, block: Block) {
    let transposes = block.to[1] == 1 && block.from[0] == 1 && block.from[1] != 0;
    let side = if transposes { block.sizes[0].min(block.sizes[1]) } else { 0 };
    let tiled = side >= 16;
    let alternates = (block.to[1], block.from[1]) == (1, 2) && block.sizes[1] > 32;
    // SAFETY: every arm touches only the block's elements, which the caller keeps in bounds, and
    // takes a block of the shape that its guard tests.
    unsafe {
        match size {
            1 if alternates => {
                vectorized!(simd => every_second::<_, u8x16<_>>(simd, to, from, block))
            }
            2 if alternates => {
                vectorized!(simd => every_second::<_, u16x8<_>>(simd, to, from, block))
            }
            4 if alternates => {
                vectorized!(simd => every_second::<_, u32x4<_>>(simd, to, from, block))
            }
            8 if alternates => {
                vectorized!(simd => every_second::<_, u64x2<_>>(simd, to, from, block))
            }
            1 if tiled => vectorized!(simd => transpose::<_, u8x16<_>>(simd, to, from, block)),
            2 if tiled => vectorized!(simd => transpose::<_, u16x8<_>>(simd, to, from, block)),
            4 if tiled => vectorized!(simd => transpose_32(simd, to, from, block)),
            8 if tiled => vectorized!(simd => transpose_64(simd, to, from, block)),
            4 if side >= 4 => vectorized!(simd => transpose::<_, u32x4<_>>(simd, to, from, block)),
            4 if side == 3 && block.sizes[1] == 3 && block.to[0] == 3 => {
                vectorized!(_ => interleave_three(to.cast(), from.cast(), block))
            }
            1 => by_rows::<u8>(to, from, block),
            2 => by_rows::<u16>(to.cast(), from.cast(), block),
            4 => vectorized!(_ => rows::<u32>(to.cast(), from.cast(), block)),
            8 => by_rows::<u64>(to.cast(), from.cast(), block),
            _ => by_rows::<[u64; 2]>(to.cast(), from.cast(), block),
        }
    }
}

#[inline(never)]
unsafe fn by_rows<T: Copy>(to: *mut T, from: *const T, block: Block) {
    // SAFETY: `copy_block` passes on a block that is valid at both addresses.
    unsafe { rows(to, from, block) }
}

/// Rows with a step of two, such as the real parts of complex numbers.
#[inline(always)]
unsafe fn every_second<S: Simd, V: SimdBase<S>>(
    simd: S,
    to: *mut u8,
    from: *const u8,
    block: Block,
) {
    let [rows, len] = block.sizes;
    // A vector ends on a gap, so the last element is left to the plain loop.
    let turns = (len - 1) / (4 * V::LEN);
    for row in 0..rows as isize {
        // SAFETY: the row is within the block, and the gaps between its elements are memory too.
        unsafe {
            let mut to = to.cast::<V::Element>().offset(row * block.to[0]);
            let mut from = from.cast::<V::Element>().offset(row * block.from[0]);
            for _ in 0..turns {
                let pairs = std::slice::from_raw_parts(from, 8 * V::LEN);
                let load = |vector: usize| V::from_slice(simd, &pairs[vector * V::LEN..][..V::LEN]);
                for vector in 0..4 {
                    let (evens, _) = load(2 * vector).deinterleave(load(2 * vector + 1));
                    evens.store_slice(std::slice::from_raw_parts_mut(
                        to.add(vector * V::LEN),
                        V::LEN,
                    ));
                }
                (to, from) = (to.add(4 * V::LEN), from.add(8 * V::LEN));
            }
            copy_strided(to, 1, from, 2, len - turns * 4 * V::LEN);
        }
    }
}

/// Three planes into pixels, as for a colour image.
#[inline(always)]
unsafe fn interleave_three(to: *mut [u32; 3], from: *const u32, block: Block) {
    let len = block.sizes[0];
    // SAFETY: these are the block's columns in the source, and its rows in the destination.
    unsafe {
        let plane =
            |index: isize| std::slice::from_raw_parts(from.offset(index * block.from[1]), len);
        let pixels = plane(0).iter().zip(plane(1)).zip(plane(2));
        for (to, ((&a, &b), &c)) in std::slice::from_raw_parts_mut(to, len).iter_mut().zip(pixels) {
            *to = [a, b, c];
        }
    }
}

#[inline(always)]
unsafe fn rows<T: Copy>(to: *mut T, from: *const T, mut block: Block) {
    if block.sizes[1] < SHORT_ROW && block.sizes[0] > block.sizes[1] {
        block.sizes.reverse();
        block.to.reverse();
        block.from.reverse();
    }
    let [rows, len] = block.sizes;
    for row in 0..rows as isize {
        // SAFETY: the row is within the block, which `copy_block`'s caller keeps in bounds.
        unsafe {
            let (to, from) = (to.offset(row * block.to[0]), from.offset(row * block.from[0]));
            // With constant steps, the loop is vectorised.
            match (block.to[1], block.from[1]) {
                (1, 1) if len * size_of::<T>() > 256 => to.copy_from_nonoverlapping(from, len),
                (1, 1) => copy_row(to, 1, from, 1, len),
                (1, 0) => fill(std::slice::from_raw_parts_mut(to, len), *from),
                (1, -1) => copy_row(to, 1, from, -1, len),
                #[cfg(target_arch = "wasm32")]
                (1, step) if size_of::<T>() == 4 => gather_words(to.cast(), from.cast(), step, len),
                (to_step, from_step) => copy_strided(to, to_step, from, from_step, len),
            }
        }
    }
}

/// Many elements a turn: in wasmtime, each turn of a loop looks at the deadline. In WebAssembly a
/// long row then doubles by copies, which the host makes with wider vectors.
#[inline(always)]
fn fill<T: Copy>(row: &mut [T], value: T) {
    let mut done = if cfg!(target_arch = "wasm32") { row.len().min(512) } else { row.len() };
    let (turns, rest) = row[..done].as_chunks_mut::<32>();
    for turn in turns {
        for slot in turn {
            *slot = value;
        }
        #[cfg(target_arch = "wasm32")]
        std::hint::black_box(());
    }
    rest.fill(value);
    while done < row.len() {
        let len = done.min(row.len() - done);
        row.copy_within(..len, done);
        done += len;
    }
}

#[inline(always)]
unsafe fn copy_row<T: Copy>(
    to: *mut T,
    to_step: isize,
    from: *const T,
    from_step: isize,
    len: usize,
) {
    for index in 0..len as isize {
        // SAFETY: the caller passes a row of the block.
        unsafe { *to.offset(index * to_step) = *from.offset(index * from_step) }
    }
}

/// Fills a vector lane by lane, which keeps up with memory at any step.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
unsafe fn gather_words(mut to: *mut u32, mut from: *const u32, step: isize, len: usize) {
    use std::arch::wasm32::{u32x4, v128_store};
    // SAFETY: the caller passes a row of the block.
    unsafe {
        for _ in 0..len / 4 {
            let at = |lane: isize| *from.offset(lane * step);
            v128_store(to.cast(), u32x4(at(0), at(1), at(2), at(3)));
            (to, from) = (to.add(4), from.wrapping_offset(4 * step));
        }
        copy_strided(to, 1, from, step, len % 4);
    }
}

/// Four elements a turn, by pointers that step: WebAssembly's compilers do neither themselves.
#[inline(always)]
unsafe fn copy_strided<T: Copy>(
    mut to: *mut T,
    to_step: isize,
    mut from: *const T,
    from_step: isize,
    len: usize,
) {
    let mut copy = |count: usize| {
        for _ in 0..count {
            // SAFETY: the caller passes a row of the block, and this runs `len` times.
            unsafe { *to = *from };
            (to, from) = (to.wrapping_offset(to_step), from.wrapping_offset(from_step));
        }
    };
    (0..len / 4).for_each(|_| copy(4));
    copy(len % 4);
}

#[inline(always)]
unsafe fn transpose_32<S: Simd>(simd: S, to: *mut u8, from: *const u8, block: Block) {
    // SAFETY: `copy_block` comes here only with a valid block of at least 16 elements a side.
    unsafe { transpose::<S, S::u32s>(simd, to, from, block) }
}

#[inline(always)]
unsafe fn transpose_64<S: Simd>(simd: S, to: *mut u8, from: *const u8, block: Block) {
    // SAFETY: `copy_block` comes here only with a valid block of at least 16 elements a side.
    unsafe { transpose::<S, S::u64s>(simd, to, from, block) }
}

/// Goes by squares of one vector a side, which the block must hold. The last square of each row
/// and column overlaps the one before.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>>(simd: S, to: *mut u8, from: *const u8, block: Block) {
    let (to, from) = (to.cast::<V::Element>(), from.cast::<V::Element>());
    let [rows, columns] = block.sizes;
    for row in (0..rows).step_by(V::LEN) {
        let row = row.min(rows - V::LEN) as isize;
        for column in (0..columns).step_by(V::LEN) {
            let column = column.min(columns - V::LEN) as isize;
            let load = |line: usize| {
                // SAFETY: the square lies within the block.
                unsafe {
                    let start = from.offset(row + (column + line as isize) * block.from[1]);
                    std::slice::from_raw_parts(start, V::LEN)
                }
            };
            let mut lines = [V::from_slice(simd, load(0)); 16];
            for line in 1..V::LEN {
                lines[line] = V::from_slice(simd, load(line));
            }
            // Written out, so that the lines stay in registers.
            lines = shuffled(lines);
            lines = if V::LEN > 2 { shuffled(lines) } else { lines };
            lines = if V::LEN > 4 { shuffled(lines) } else { lines };
            lines = if V::LEN > 8 { shuffled(lines) } else { lines };
            for line in 0..V::LEN {
                // SAFETY: the square lies within the block, on the destination's side too.
                lines[line].store_slice(unsafe {
                    let start = to.offset((row + line as isize) * block.to[0] + column);
                    std::slice::from_raw_parts_mut(start, V::LEN)
                });
            }
        }
    }
}

/// A perfect shuffle of a square's elements; log2 of its side of them transpose it.
#[inline(always)]
fn shuffled<S: Simd, V: SimdBase<S>>(lines: [V; 16]) -> [V; 16] {
    let mut next = lines;
    for line in 0..V::LEN / 2 {
        (next[2 * line], next[2 * line + 1]) = lines[line].interleave(lines[line + V::LEN / 2]);
    }
    next
}
