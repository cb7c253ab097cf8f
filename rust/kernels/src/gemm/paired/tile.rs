//! The register tile of paired products.

use std::ops::Range;

use super::TILE_ROWS;
use super::inputs::{Inputs, STRIDE};
use crate::gemm::Store;
use crate::number::load;
use crate::select::prefetch;
use crate::simd::*;
use crate::{unrolled, vectorized};

/// One panel of the output, over a block of rows and of the depth.
pub struct Strip<'a> {
    pub inputs: &'a Inputs,
    /// Where each row's results start in the output.
    pub outputs: &'a [usize],
    pub depth: usize,
    pub weights: *const f32,
    /// The next strip's weights, which are fetched from memory meanwhile.
    pub upcoming: *const u8,
    /// These two start at the panel's first column, and fill whole vectors.
    pub corrections: &'a [f32],
    pub scales: &'a [f32],
    pub columns: Range<usize>,
    pub store: &'a Store<f32>,
}

impl Strip<'_> {
    /// # Safety
    /// The weights must have `depth` rows, and the store room for these rows and columns.
    pub unsafe fn run(&self) {
        // SAFETY: the conditions are the caller's, and the methods below share them.
        vectorized!(simd => unsafe { self.by_width(simd) })
    }

    #[inline(always)]
    unsafe fn by_width<S: Simd>(&self, simd: S) {
        unrolled!(const VECTORS in [1, 2, 3, 4] {
            if const { S::f32s::LEN == 16 } && self.columns.len().div_ceil(16) == VECTORS {
                // SAFETY: the caller of `run` vouches for the strip, which is this many vectors
                // wide.
                unsafe { self.tiles::<S, VECTORS>(simd) };
            }
        });
    }

    /// Its own function, so that the tile has all the registers.
    #[inline(never)]
    unsafe fn tiles<S: Simd, const VECTORS: usize>(&self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            || {
                let tiles = self.outputs.len().div_ceil(TILE_ROWS);
                let fetch_step = (VECTORS * S::u8s::LEN).div_ceil(tiles).min(64);
                for tile in 0..tiles {
                    let upcoming = self.upcoming.wrapping_add(tile * self.depth * fetch_step);
                    // SAFETY: the caller of `run` vouches for the strip, and the inputs are padded
                    // to whole tiles.
                    unsafe {
                        self.tile::<S, VECTORS>(simd, tile * TILE_ROWS, upcoming, fetch_step)
                    };
                }
            },
        )
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        top: usize,
        mut upcoming: *const u8,
        fetch_step: usize,
    ) {
        let lanes = S::f32s::LEN;
        let rows = &self.inputs.rows[top..][..TILE_ROWS];
        let output = |row: usize| self.outputs[(top + row).min(self.outputs.len() - 1)];
        let inputs = self.inputs.values[top * STRIDE..][..TILE_ROWS * STRIDE].as_ptr();
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; TILE_ROWS];
        // SAFETY: the caller of `run` vouches for the weights and the store. The steps are below
        // the depth, which a row of inputs holds.
        unsafe {
            macro_rules! input {
                ($row:expr, $step:expr) => {
                    S::f32s::splat(simd, *inputs.add($step).add($row * STRIDE))
                };
            }
            macro_rules! vectors_at {
                ($address:expr) => {{
                    let mut vectors = sums[0];
                    for vector in 0..VECTORS {
                        vectors[vector] = load::<f32, S>(simd, $address.add(vector * lanes));
                    }
                    vectors
                }};
            }
            macro_rules! add_plain {
                ($step:expr) => {{
                    let weights = vectors_at!(self.weights.add($step * VECTORS * lanes));
                    for row in 0..TILE_ROWS {
                        let x = input!(row, $step);
                        for vector in 0..VECTORS {
                            sums[row][vector] = x.mul_add(weights[vector], sums[row][vector]);
                        }
                    }
                }};
            }
            for row in 0..TILE_ROWS {
                self.store.prefetch(output(row) + self.columns.start, VECTORS * lanes);
            }
            let third = if rows.iter().all(|row| row.can_pair) { self.depth / 3 } else { 0 };
            if third > 0 {
                let corrections = vectors_at!(self.corrections.as_ptr());
                for row in 0..TILE_ROWS {
                    let start = S::f32s::splat(simd, -rows[row].correction);
                    for vector in 0..VECTORS {
                        sums[row][vector] = start - corrections[vector];
                    }
                }
            }
            for step in 0..third {
                let first = vectors_at!(self.weights.add(step * VECTORS * lanes));
                let second = vectors_at!(self.weights.add((third + step) * VECTORS * lanes));
                for row in 0..TILE_ROWS {
                    let (x, y) = (input!(row, step), input!(row, third + step));
                    for vector in 0..VECTORS {
                        let sum = &mut sums[row][vector];
                        *sum = (x + second[vector]).mul_add(y + first[vector], *sum);
                    }
                }
                add_plain!(2 * third + step);
                for _ in 0..3 {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(fetch_step);
                }
            }
            for step in 3 * third..self.depth {
                add_plain!(step);
            }
            let (scales, mut offsets) = (vectors_at!(self.scales.as_ptr()), [0; TILE_ROWS]);
            for row in 0..TILE_ROWS {
                offsets[row] = output(row);
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector] * rows[row].scale * scales[vector];
                }
            }
            let last = self.columns.len() - (VECTORS - 1) * lanes;
            self.store.tile(simd, sums, offsets, self.columns.start, last);
        }
    }
}
