//! Makes weights safe for instructions that sum products in 16 bits.
//!
//! Such a sum fits for any activations if its positive weights add up to 128 at most, and its
//! negative ones likewise. Few weights of a real model break that, so what they have in excess is
//! set aside, and multiplied one by one.

use bytemuck::{Pod, Zeroable};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::dot::widened;
use super::tile::VECTORS;
use crate::simd::*;
use crate::vectorized;

const LIMIT: i16 = 128;

/// What was taken from one weight.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    depth: u32,
    /// The weight's column, counted from the start of its panel.
    column: u16,
    amount: i16,
}

// SAFETY: plain numbers with no padding.
unsafe impl Zeroable for Entry {}
// SAFETY: the fields are plain numbers with no padding between them, so any bits are valid.
unsafe impl Pod for Entry {}

pub struct Excess {
    entries: Buffer<Entry>,
    /// Where each panel's entries start, and where the last ones end.
    starts: Buffer<usize>,
}

/// By how much each sum's weights pass the limit: those of one row of words, or of two.
#[inline(always)]
fn overshoot<S: Simd>(simd: S, rows: &[S::i32s]) -> S::i16s {
    let zero = S::i16s::splat(simd, 0);
    let (mut positive, mut total) = (zero, zero);
    for &words in rows {
        let (even, odd) = (widened::<S, false>(words), widened::<S, true>(words));
        (positive, total) = (positive + even.max(zero) + odd.max(zero), total + even + odd);
    }
    (positive.max(positive - total) - LIMIT).max(zero)
}

/// Writes a panel's column sums. Gives how many sums over one row of words are unsafe, and over two.
#[inline(always)]
pub fn survey<S: Simd>(simd: S, panel: &[i32], totals: &mut [i32]) -> [usize; 2] {
    let (lanes, width) = (S::i32s::LEN, VECTORS * S::i32s::LEN);
    let mut counts = [S::i32s::splat(simd, 0); 2];
    for vector in 0..VECTORS {
        let mut sum = S::i32s::splat(simd, 0);
        for rows in panel.chunks_exact(2 * width) {
            let first = S::i32s::from_slice(simd, &rows[vector * lanes..][..lanes]);
            let second = S::i32s::from_slice(simd, &rows[width + vector * lanes..][..lanes]);
            let evens = widened::<S, false>(first) + widened::<S, false>(second);
            sum += (evens + widened::<S, true>(first) + widened::<S, true>(second))
                .pairwise_widening_add();
            // AVX-512 never saturates.
            if S::u8s::LEN < 64 {
                let single = overshoot(simd, &[first]).min(1) + overshoot(simd, &[second]).min(1);
                counts[0] += single.pairwise_widening_add();
                counts[1] += overshoot(simd, &[first, second]).min(1).pairwise_widening_add();
            }
        }
        sum.store_slice(&mut totals[vector * lanes..][..lanes]);
    }
    [counts[0].reduce_sum() as usize, counts[1].reduce_sum() as usize]
}

impl Excess {
    /// Makes each sum over `rows` rows of words safe; [`survey`] counted the `unsafe_sums`.
    pub fn take(
        words: &mut [i32],
        panel_len: usize,
        rows: usize,
        unsafe_sums: usize,
    ) -> Result<Self> {
        let mut entries = Buffer::zeroed(unsafe_sums.saturating_mul(2 * rows))?;
        let (mut starts, mut len) = (Buffer::zeroed(words.len() / panel_len + 1)?, 0);
        for (index, panel) in words.chunks_exact_mut(panel_len).enumerate() {
            let mut record = |entry| (entries[len], len) = (entry, len + 1);
            vectorized!(simd => take_from_panel(simd, panel, rows, &mut record));
            starts[index + 1] = len;
            checkpoint(panel_len)?;
        }
        Ok(Self { entries, starts })
    }

    /// Adds a panel's share to its `sums`. Both they and the rows of `left` have the given strides.
    pub fn add(
        &self,
        panel: usize,
        left: (&[u8], usize),
        signed: bool,
        sums: (&mut [i32], usize),
        rows: usize,
    ) {
        let flip = u8::from(signed) << 7;
        for entry in &self.entries[self.starts[panel]..self.starts[panel + 1]] {
            let (inputs, sums_of_column) =
                (&left.0[entry.depth as usize..], &mut sums.0[entry.column.into()..]);
            for row in 0..rows {
                let input = i32::from(inputs[row * left.1] ^ flip) - i32::from(flip);
                let sum = &mut sums_of_column[row * sums.1];
                *sum = sum.wrapping_add(input * i32::from(entry.amount));
            }
        }
    }
}

#[inline(always)]
fn take_from_panel<S: Simd>(
    simd: S,
    panel: &mut [i32],
    rows: usize,
    record: &mut dyn FnMut(Entry),
) {
    let (lanes, width) = (S::i32s::LEN, VECTORS * S::i32s::LEN);
    for (step, words) in panel.chunks_exact_mut(rows * width).enumerate() {
        for first in (0..width).step_by(lanes) {
            let top = S::i32s::from_slice(simd, &words[first..][..lanes]);
            let bottom = S::i32s::from_slice(simd, &words[(rows - 1) * width + first..][..lanes]);
            let over =
                if rows == 1 { overshoot(simd, &[top]) } else { overshoot(simd, &[top, bottom]) };
            if over.simd_gt(0).any_true() {
                for column in first..first + lanes {
                    take_from_column(
                        bytemuck::cast_slice_mut(words),
                        4 * width,
                        column,
                        step * rows * 4,
                        record,
                    );
                }
            }
        }
    }
}

/// Takes whole weights from the column's two sums, the largest first, until both are safe.
fn take_from_column(
    bytes: &mut [i8],
    stride: usize,
    column: usize,
    top: usize,
    record: &mut dyn FnMut(Entry),
) {
    let rows = bytes.len() / stride;
    let at = |depth: usize| depth / 4 * stride + 4 * column + depth % 4;
    for (half, sign) in [(0, 1), (0, -1), (2, 1), (2, -1)] {
        let depths = &[half, half + 1, half + 4, half + 5][..2 * rows];
        loop {
            let size = |&depth: &usize| (sign * i16::from(bytes[at(depth)])).max(0);
            let largest = depths
                .iter()
                .copied()
                .max_by_key(size)
                .filter(|_| depths.iter().map(size).sum::<i16>() > LIMIT);
            let Some(depth) = largest else { break };
            let amount = std::mem::take(&mut bytes[at(depth)]).into();
            record(Entry { depth: (top + depth) as u32, column: column as u16, amount });
        }
    }
}
