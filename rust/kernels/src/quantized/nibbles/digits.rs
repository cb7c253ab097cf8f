//! Float rows as rows of signed bytes, and their product with 4-bit weights.
//!
//! Each group of up to 32 floats is written as three byte digits under one scale. That keeps 24
//! bits of the largest, as a float sum of the group would, and the integer sums are exact.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::{Nibbles, VECTORS};
use crate::activation::Activation;
use crate::gemm::Epilogue;
use crate::number::{lanes, load, quick_mul_add, store};
use crate::quantized::dot::{add_quads, byte_dot, pairs, sums_by_pairs, total_of_pairs, widened};
use crate::quantized::linear::ROUNDER;
use crate::select::prefetch;
use crate::simd::*;
use crate::{unrolled, vectorized};

/// Digits in a float, and rows of digits in a tile.
const DIGITS: usize = 3;
/// A remainder of half a step is then 127 steps of the next digit.
const BASE: f32 = 254.0;
/// Under this, the last digit's step would lose precision.
const TINY: f32 = 1e-25;
/// The most columns in a task.
const STRIP: usize = 128;
/// The most tiles in a task.
const BAND: usize = 16;
/// How many words before they are needed a single row asks for the weights.
const PREFETCH_WORDS: usize = 512;

/// One group of one row of digits.
#[derive(Clone, Copy)]
#[repr(C)]
struct Group {
    /// For each eight digits, a word of the even ones and a word of the odd, as weights pair them.
    words: [i32; 8],
    step: f32,
    negated_sum: f32,
}

// SAFETY: ten plain words with no padding.
unsafe impl bytemuck::Zeroable for Group {}
// SAFETY: a group is plain numbers with no padding, so any bytes are a valid one.
unsafe impl bytemuck::Pod for Group {}

pub struct Digits {
    /// `[tile, group, row of digits]`.
    groups: Buffer<Group>,
    group_len: usize,
    groups_per_row: usize,
    rows: usize,
    /// Rows of floats in a tile.
    tile_rows: usize,
}

impl Digits {
    /// One digit a float if `coarse`. `None` if a float is not finite, or a group is tiny.
    pub fn new(left: &[f32], rows: usize, weights: &Nibbles, coarse: bool) -> Result<Option<Self>> {
        let (group_len, tile_rows) = (weights.block.min(32), if coarse { DIGITS } else { 1 });
        let groups_per_row = weights.depth.div_ceil(group_len);
        let mut groups = Buffer::<Group>::zeroed(
            (rows.div_ceil(tile_rows) * DIGITS).saturating_mul(groups_per_row),
        )?;
        let (tile_len, all_fit) = (groups_per_row * DIGITS, AtomicBool::new(true));
        parallel::for_chunks(&mut groups, tile_len, group_len / 4, |start, tile| {
            let rows = left.chunks_exact(weights.depth).skip(start / tile_len * tile_rows);
            for (row, values) in rows.take(tile_rows).enumerate() {
                let (digits, mut fits) = (row..row + DIGITS / tile_rows, true);
                let groups = tile.chunks_exact_mut(DIGITS);
                vectorized!(simd => for (values, groups) in values.chunks(group_len).zip(groups) {
                    fits &= split(simd, values, &mut groups[digits.clone()]);
                });
                if !fits {
                    all_fit.store(false, Relaxed);
                }
            }
            Ok(())
        })?;
        let digits = Self { groups, group_len, groups_per_row, rows, tile_rows };
        Ok(all_fit.into_inner().then_some(digits))
    }

    pub fn multiply(
        &self,
        weights: &Nibbles,
        out: &mut [f32],
        epilogue: &Epilogue<f32>,
    ) -> Result<()> {
        let (columns, panel) = (weights.columns, VECTORS * lanes::<f32>());
        let out = Disjoint::new(out);
        let tiles = self.groups.chunks_exact(self.groups_per_row * DIGITS).enumerate();
        // A decoding step's products have few strips, so each thread is given as many as the next.
        let strips = columns.div_ceil(STRIP).next_multiple_of(parallel::threads());
        let width = columns.div_ceil(strips).next_multiple_of(panel.max(16));
        let bands = tiles.len().div_ceil(BAND);
        // The first tile waits for the weights to come from memory, and counts three times.
        let work = (self.groups_per_row * weights.planes)
            .saturating_mul(width * (tiles.len().min(BAND) + 2));
        parallel::for_each(columns.div_ceil(width) * bands, work, |task| {
            let first = task / bands * width;
            let len = width.min(columns - first);
            let mut totals = Totals([[0.0; STRIP]; DIGITS]);
            for (tile, groups) in tiles.clone().skip(task % bands * BAND).take(BAND) {
                let top = tile * self.tile_rows;
                let height = self.tile_rows.min(self.rows - top);
                let strip = Strip {
                    weights,
                    groups,
                    group_len: self.group_len,
                    first_panel: first / panel,
                };
                strip.run(len.div_ceil(panel), self.tile_rows > 1 && height == 1, &mut totals);
                let Totals(sums) = &totals;
                for row in 0..height {
                    let start = (top + row) * columns + first;
                    let addends = [
                        (self.tile_rows == 1).then_some(&sums[1][..]),
                        (self.tile_rows == 1).then_some(&sums[2][..]),
                        epilogue.bias.map(|bias| &bias[first..]),
                        epilogue.residual.map(|residual| &residual[start..]),
                    ];
                    // SAFETY: each task has its own columns.
                    let out = unsafe { out.slice(start, len) };
                    out.copy_from_slice(&sums[row][..len]);
                    for addend in addends.into_iter().flatten() {
                        out.iter_mut().zip(addend).for_each(|(out, addend)| *out += addend);
                    }
                    if epilogue.activation != Activation::None {
                        epilogue.activation.apply_f32(out);
                    }
                }
                checkpoint(groups.len() * width / 16)?;
            }
            Ok(())
        })
    }
}

/// Writes `values` as one digit in each of `groups`, unless they do not suit.
#[inline(always)]
fn split<S: Simd>(simd: S, values: &[f32], groups: &mut [Group]) -> bool {
    use fearless_simd::{f32x16, i32x16, u8x16};
    const EVENS_FIRST: [u8; 16] = [0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15];
    let mut padded = [0.0; 32];
    let values = values.first_chunk::<32>().unwrap_or_else(|| {
        padded[..values.len()].copy_from_slice(values);
        &padded
    });
    let mut halves =
        [f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..])];
    let largest =
        f32::from_bits(halves[0].abs().to_bits().max(halves[1].abs().to_bits()).reduce_max());
    if !(TINY..f32::INFINITY).contains(&largest) {
        return largest == 0.0;
    }
    let (mut step, mut factor) = (largest / 127.0, 127.0 / largest);
    for group in groups {
        let mut sums = i32x16::splat(simd, 0);
        for (half, words) in halves.iter_mut().zip(group.words.chunks_exact_mut(4)) {
            let scaled = *half * factor;
            let rounded = scaled + ROUNDER;
            *half = scaled - (rounded - ROUNDER);
            let digits = rounded.bitcast::<i32x16<S>>() - ROUNDER.to_bits() as i32;
            sums += digits;
            let (low, high) = digits.split();
            let (low, high) = low.saturating_narrow(high).split();
            let bytes =
                low.saturating_narrow(high).swizzle_dyn(u8x16::load_array(simd, EVENS_FIRST));
            bytes.store_slice(bytemuck::cast_slice_mut(words));
        }
        (group.step, group.negated_sum) = (step, -sums.reduce_sum() as f32);
        (step, factor) = (step / BASE, BASE);
    }
    true
}

/// A strip's results for each row of digits. Aligned, so that no vector straddles cache lines.
#[repr(align(64))]
struct Totals([[f32; STRIP]; DIGITS]);

/// One tile's rows times some panels.
struct Strip<'a> {
    weights: &'a Nibbles,
    groups: &'a [Group],
    group_len: usize,
    first_panel: usize,
}

impl Strip<'_> {
    fn run(&self, panels: usize, single: bool, out: &mut Totals) {
        vectorized!(simd => {
            // SAFETY: the byte dot is used only where there is one.
            unsafe {
                match (single, byte_dot(simd).is_some()) {
                    (true, true) => self.tiles::<_, 1, true>(simd, panels, out),
                    (false, true) => self.tiles::<_, DIGITS, true>(simd, panels, out),
                    (true, false) => self.tiles::<_, 1, false>(simd, panels, out),
                    (false, false) => self.tiles::<_, DIGITS, false>(simd, panels, out),
                }
            }
        })
    }

    #[inline(never)]
    unsafe fn tiles<S: Simd, const ROWS: usize, const BYTES: bool>(
        &self,
        simd: S,
        panels: usize,
        out: &mut Totals,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                for row in &mut out.0[..ROWS] {
                    row[..panels * VECTORS * S::f32s::LEN].fill(0.0);
                }
                // A tile has no registers for its totals, and the compiler would spill the sums in
                // their place. It leaves the totals in memory if it cannot tell where they are.
                let out = std::hint::black_box(out.0.as_flattened_mut().as_mut_ptr());
                for panel in 0..panels {
                    for plane in 0..self.weights.planes {
                        let plane = (self.first_panel + panel) * self.weights.planes + plane;
                        let totals = out.wrapping_add(panel * VECTORS * S::f32s::LEN);
                        // SAFETY: the caller keeps `ROWS` and the panels within the operands, and
                        // filling the rows above checked their length.
                        unsafe { self.add_plane::<S, ROWS, BYTES>(simd, plane, totals) };
                    }
                }
            },
        )
    }

    #[inline(always)]
    unsafe fn add_plane<S: Simd, const ROWS: usize, const BYTES: bool>(
        &self,
        simd: S,
        plane: usize,
        totals: *mut f32,
    ) {
        let (weights, lanes, width) = (self.weights, S::i32s::LEN, VECTORS * S::i32s::LEN);
        let (blocks, words_per_group) = (weights.blocks * width, self.group_len / 8);
        let shift = (weights.block / self.group_len).trailing_zeros();
        let mut words = weights.words[plane * blocks * (weights.block / 8)..]
            [..blocks * (weights.block / 8)]
            .as_ptr();
        let zeros = weights.zeros.as_ref().map(|zeros| zeros[plane * blocks..][..blocks].as_ptr());
        for (index, groups) in self.groups.chunks_exact(DIGITS).enumerate() {
            let mut sums = [[S::i32s::splat(simd, 0); VECTORS]; ROWS];
            // SAFETY: the groups cover no more than the blocks of the plane.
            unsafe {
                unrolled!(word in [0, 1, 2, 3] {
                    if word < words_per_group {
                        if ROWS == 1 {
                            for line in (0..width).step_by(16) {
                                prefetch(words.wrapping_add(PREFETCH_WORDS + word * width + line).cast());
                            }
                        }
                        unrolled!(half in [0, 1] {
                            let mut codes = sums[0];
                            for vector in 0..VECTORS {
                                let at = word * width + vector * lanes;
                                let both = load::<i32, S>(simd, words.add(at));
                                let shifted = if half == 0 { both } else { both >> 4 };
                                codes[vector] = shifted & 0x0F0F_0F0F;
                            }
                            for row in 0..ROWS {
                                let digits = S::i32s::splat(simd, groups[row].words[2 * word + half]);
                                for vector in 0..VECTORS {
                                    let sum = &mut sums[row][vector];
                                    *sum = add_codes::<S, BYTES>(*sum, codes[vector], digits);
                                }
                            }
                        });
                    }
                });
                words = words.add(words_per_group * width);
                let scales = weights.scales(simd, plane * weights.blocks + (index >> shift));
                for (vector, scale) in scales.into_iter().enumerate() {
                    let at = (index >> shift) * width + vector * lanes;
                    let zero = match zeros {
                        Some(zeros) => load::<f32, S>(simd, zeros.add(at)),
                        None => S::f32s::splat(simd, 8.0),
                    };
                    for row in 0..ROWS {
                        let sum = sums[row][vector];
                        let sum = if BYTES && sums_by_pairs::<S>() {
                            total_of_pairs::<S>(sum.bitcast())
                        } else {
                            sum
                        };
                        let [negated_sum, step] = [groups[row].negated_sum, groups[row].step];
                        let negated_sum = S::f32s::splat(simd, negated_sum);
                        let centred = quick_mul_add::<f32, S>(zero, negated_sum, sum.to_float());
                        let total = totals.add(row * STRIP + vector * lanes);
                        let earlier = load::<f32, S>(simd, total);
                        store::<f32, S>(
                            total,
                            quick_mul_add::<f32, S>(centred, scale * step, earlier),
                        );
                    }
                }
            }
        }
    }
}

/// Where [`sums_by_pairs`], the sums stay in 16 bits: a group's reach 16 * 15 * 127 at most.
#[inline(always)]
unsafe fn add_codes<S: Simd, const BYTES: bool>(
    sums: S::i32s,
    codes: S::i32s,
    digits: S::i32s,
) -> S::i32s {
    // SAFETY: each instruction is used only where it exists.
    unsafe {
        if BYTES && sums_by_pairs::<S>() {
            (sums.bitcast::<S::i16s>() + pairs::<S>(codes, digits)).bitcast()
        } else if BYTES {
            add_quads::<S>(sums, codes, digits)
        } else {
            let even =
                (codes.bitcast::<S::i16s>() & 15).pairwise_dot_product(widened::<S, false>(digits));
            sums + even + widened::<S, true>(codes).pairwise_dot_product(widened::<S, true>(digits))
        }
    }
}
