//! The register tile of the integer product.

use super::dot::{add_quads, pairs, sums_by_pairs, total_of_pairs};
use super::weights::Form;
use crate::number::{load, store};
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The vectors across a tile, and so across a panel of the weights.
pub const VECTORS: usize = 2;
/// A multiple of every tile's height.
pub const MAX_ROWS: usize = 8;

// What a tile multiplies at each step: see `Form`. Widened weights take two passes.
const QUADS: u8 = 0;
const EVEN_BYTES: u8 = 1;
const ODD_BYTES: u8 = 2;
const DOUBLED: u8 = 3;

/// The operands of a block of an integer product: some rows, and some whole panels of weights.
pub struct Tiles<'a> {
    /// Rows of four bytes a word, padded to a multiple of [`MAX_ROWS`].
    pub left: &'a [i32],
    pub left_stride: usize,
    pub form: Form,
    /// If widened, a row holds its even bytes in 16 bits each, and this many words on its odd ones.
    pub odd_offset: usize,
    pub rows: usize,
    pub panels: &'a [i32],
    pub quads: usize,
}

impl Tiles<'_> {
    /// Writes the sums, row-major with the panels' whole width.
    ///
    /// # Safety
    /// The machine must have the instructions that the form needs.
    pub unsafe fn run(&self, sums: &mut [i32]) {
        let padded = self.rows.next_multiple_of(MAX_ROWS);
        let reach = self.quads + if self.form == Form::Widened { self.odd_offset } else { 0 };
        assert!(self.quads > 0 && self.quads.is_multiple_of(2) && self.rows > 0);
        assert!(self.left.len() >= (padded - 1) * self.left_stride + reach);
        assert!(sums.len() >= padded * (self.panels.len() / self.quads));
        vectorized!(simd => {
            // SAFETY: the sizes are checked above, and the caller vouches for the instructions.
            unsafe { self.by_height(simd, sums.as_mut_ptr()) }
        })
    }

    #[inline(always)]
    unsafe fn by_height<S: Simd>(&self, simd: S, sums: *mut i32) {
        let tall = const { S::u8s::LEN == 64 || cfg!(target_arch = "aarch64") };
        // Up to four last rows get a lower tile, and a very last one its own.
        let low = if !tall {
            0
        } else if self.rows % 8 > 5 {
            self.rows
        } else {
            self.rows / 8 * 8
        };
        let single = low.max(self.rows - usize::from(self.rows % 4 == 1));
        // SAFETY: `run` checked the sizes for rows padded to `MAX_ROWS`, which no tile passes.
        unsafe {
            if const { S::u8s::LEN == 64 || cfg!(target_arch = "aarch64") } {
                self.by_form::<S, 8>(simd, sums, 0, low);
            }
            self.by_form::<S, 4>(simd, sums, low, single);
            self.by_form::<S, 1>(simd, sums, single, self.rows);
        }
    }

    #[inline(always)]
    unsafe fn by_form<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        sums: *mut i32,
        top: usize,
        end: usize,
    ) {
        if top == end {
            return;
        }
        // SAFETY: `run` checked the sizes, and its caller that the machine has this form's
        // instructions.
        unsafe {
            if S::u8s::LEN < 64 && self.form == Form::Widened {
                self.tiles::<S, ROWS, EVEN_BYTES>(simd, sums, top, end)
            } else if sums_by_pairs::<S>() && self.form == Form::Doubled {
                self.tiles::<S, ROWS, DOUBLED>(simd, sums, top, end)
            } else {
                self.tiles::<S, ROWS, QUADS>(simd, sums, top, end)
            }
        }
    }

    /// Its own function, so that the tile has all the registers.
    #[inline(never)]
    unsafe fn tiles<S: Simd, const ROWS: usize, const PART: u8>(
        &self,
        simd: S,
        out: *mut i32,
        top: usize,
        end: usize,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let lanes = S::i32s::LEN;
                let columns = self.panels.len() / self.quads;
                for top in (top..end).step_by(ROWS) {
                    for panel in 0..columns / (VECTORS * lanes) {
                        let column = panel * VECTORS * lanes;
                        let mut sums = [[S::i32s::splat(simd, 0); VECTORS]; ROWS];
                        // SAFETY: `run` checked that whole tiles fit all three arrays.
                        unsafe {
                            let left = self.left.as_ptr().add(top * self.left_stride);
                            let weights = self.panels.as_ptr().add(column * self.quads);
                            self.add::<S, ROWS, PART>(simd, &mut sums, left, weights);
                            if PART == EVEN_BYTES {
                                self.add::<S, ROWS, ODD_BYTES>(
                                    simd,
                                    &mut sums,
                                    left.add(self.odd_offset),
                                    weights,
                                );
                            }
                            for row in 0..ROWS {
                                for vector in 0..VECTORS {
                                    let at = (top + row) * columns + column + vector * lanes;
                                    store::<i32, S>(out.add(at), sums[row][vector]);
                                }
                            }
                        }
                    }
                }
            },
        )
    }

    #[inline(always)]
    unsafe fn add<S: Simd, const ROWS: usize, const PART: u8>(
        &self,
        simd: S,
        sums: &mut [[S::i32s; VECTORS]; ROWS],
        left: *const i32,
        mut weights: *const i32,
    ) {
        let lanes = S::i32s::LEN;
        // As in the float tile, WebAssembly needs long bodies with an exit after each step.
        let steps = const { if cfg!(target_arch = "wasm32") { 8 } else { 2 } };
        let words = if PART == DOUBLED { 2 } else { 1 };
        let mut remaining = self.quads / words;
        // SAFETY: `run` checked that each row and panel has `quads` words, which `remaining` counts
        // down.
        unsafe {
            let mut inputs = [left; ROWS];
            for row in 0..ROWS {
                inputs[row] = left.add(row * self.left_stride);
            }
            loop {
                unrolled!(step in [0, 1, 2, 3, 4, 5, 6, 7] {
                    if step < steps {
                        let weights = weights.add(step * words * VECTORS * lanes);
                        add_step::<S, ROWS, PART>(simd, sums, inputs, step * words, weights);
                        if remaining == step + 1 {
                            return;
                        }
                    }
                });
                remaining -= steps;
                weights = weights.add(steps * words * VECTORS * lanes);
                for input in &mut inputs {
                    *input = input.add(steps * words);
                }
            }
        }
    }
}

/// Half a vector of signed bytes, in 16 bits each. This compiles to one instruction.
///
/// # Safety
/// Half a vector must be readable at `address`.
#[inline(always)]
unsafe fn load_widened<S: Simd>(simd: S, address: *const i32) -> S::i32s {
    let (mut words, count) = (S::i64s::splat(simd, 0), S::i64s::LEN / 2);
    for index in 0..count {
        // SAFETY: these words make up half a vector.
        words[index] = unsafe { address.cast::<i64>().add(index).read_unaligned() };
    }
    words.bitcast::<S::i8s>().widen().0.bitcast()
}

/// Adds each row's word `at`, or two words if [`DOUBLED`], times the weights.
#[inline(always)]
unsafe fn add_step<S: Simd, const ROWS: usize, const PART: u8>(
    simd: S,
    sums: &mut [[S::i32s; VECTORS]; ROWS],
    inputs: [*const i32; ROWS],
    at: usize,
    weights: *const i32,
) {
    let lanes = S::i32s::LEN;
    // SAFETY: `Tiles::add` stays within the rows and the panel, and the form suits this machine.
    unsafe {
        let mut factors = [sums[0]; 2];
        for word in 0..if PART == DOUBLED { 2 } else { 1 } {
            for vector in 0..VECTORS {
                let bytes = weights.add((word * VECTORS + vector) * lanes);
                factors[word][vector] = match PART {
                    EVEN_BYTES => load_widened(simd, bytes),
                    ODD_BYTES => load_widened(simd, bytes.add(lanes / 2)),
                    _ => load(simd, bytes),
                };
            }
        }
        for row in 0..ROWS {
            let input = S::i32s::splat(simd, *inputs[row].add(at));
            for vector in 0..VECTORS {
                let (sum, factor) = (sums[row][vector], factors[0][vector]);
                sums[row][vector] = match PART {
                    QUADS => add_quads::<S>(sum, input, factor),
                    DOUBLED => {
                        let next = S::i32s::splat(simd, *inputs[row].add(at + 1));
                        sum + total_of_pairs::<S>(
                            pairs::<S>(input, factor) + pairs::<S>(next, factors[1][vector]),
                        )
                    }
                    _ => {
                        sum + input
                            .bitcast::<S::i16s>()
                            .pairwise_dot_product(factor.bitcast::<S::i16s>())
                    }
                };
            }
        }
    }
}
