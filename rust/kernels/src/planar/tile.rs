//! One line of a few output channels, by register tiles.

use crate::activation::Activation;
use crate::channelwise::Combine;
use crate::number::{load, quick_mul_add, store, store_part};
use crate::simd::*;
use crate::vecmath::larger;
use crate::{unrolled, vectorized};

/// Output channels that share each load of the input.
pub const ROWS: usize = 4;

/// One line of one output channel: its weights, the value that its sums start from, and where they
/// go.
pub struct Row {
    pub weights: *const f32,
    pub start: f32,
    pub out: *mut f32,
}

pub struct Tile<'a> {
    /// The index of a weight, and of its first input.
    pub terms: &'a [[usize; 2]],
    pub input: *const f32,
    pub len: usize,
    pub rows: [Row; ROWS],
}

impl Tile<'_> {
    /// Writes the first `count` rows, which the others must repeat.
    ///
    /// # Safety
    /// Each term must have its weights, and `len` inputs or a whole vector if that is more. Each row
    /// must have room for `len`.
    pub unsafe fn run(&self, how: Combine<f32>, count: usize, activation: Activation) {
        // SAFETY: the caller vouches for the terms, and for `len` elements in each row.
        unsafe {
            vectorized!(simd => self.combine(simd, how, count));
            for row in self.rows[..count].iter().filter(|_| activation != Activation::None) {
                activation.apply_f32(std::slice::from_raw_parts_mut(row.out, self.len));
            }
        }
    }

    #[inline(always)]
    unsafe fn combine<S: Simd>(&self, simd: S, how: Combine<f32>, count: usize) {
        // SAFETY: the caller of `run` vouches for the terms and the rows.
        unsafe {
            match how {
                Combine::Weighted(_) if count > 1 => self.line::<S, Weighted, ROWS>(simd),
                Combine::Weighted(_) => self.line::<S, Weighted, 1>(simd),
                Combine::Sum => self.line::<S, Sum, 1>(simd),
                Combine::Max => self.line::<S, Max, 1>(simd),
            }
        }
    }

    /// The widest tiles that fit the registers, then narrower ones.
    #[inline(always)]
    unsafe fn line<S: Simd, C: Step, const HEIGHT: usize>(&self, simd: S) {
        let (lanes, mut at) = (S::f32s::LEN, 0);
        unrolled!(const VECTORS in [8, 4, 2, 1] {
            if const { HEIGHT * VECTORS <= if S::f32s::LEN == 16 { 16 } else { 8 } } {
                while at + (VECTORS - 1) * lanes < self.len {
                    // SAFETY: the caller of `run` vouches for the line, within which the tile's
                    // last vector starts.
                    unsafe { self.tile::<S, C, HEIGHT, VECTORS>(simd, at) };
                    at += VECTORS * lanes;
                }
            }
        });
    }

    /// The last vector steps back over its neighbour rather than overrun the line.
    #[inline(always)]
    unsafe fn tile<S: Simd, C: Step, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        simd: S,
        at: usize,
    ) {
        let lanes = S::f32s::LEN;
        let last = (at + (VECTORS - 1) * lanes).min(self.len.saturating_sub(lanes));
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; HEIGHT];
        for row in 0..HEIGHT {
            sums[row] = [S::f32s::splat(simd, self.rows[row].start); VECTORS];
        }
        // See the tiles of products for why WebAssembly has long bodies.
        let long = const { cfg!(target_arch = "wasm32") && HEIGHT * VECTORS == 8 && C::IS_HOT };
        let (mut terms, inputs) = (self.terms, [at, last].map(|at| self.input.wrapping_add(at)));
        // SAFETY: each vector ends within the line, or is the one that `run` asks for beyond a
        // short line. The loop ends with the terms.
        unsafe {
            'terms: while !terms.is_empty() {
                unrolled!(index in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
                    if index == 0 || long {
                        let [weight, offset] = *terms.get_unchecked(index);
                        let mut values = sums[0];
                        for vector in 0..VECTORS - 1 {
                            values[vector] = load::<f32, S>(simd, inputs[0].add(offset).add(vector * lanes));
                        }
                        values[VECTORS - 1] = load::<f32, S>(simd, inputs[1].add(offset));
                        for row in 0..HEIGHT {
                            let weight = self.rows[row].weights.wrapping_add(weight);
                            for vector in 0..VECTORS {
                                sums[row][vector] = C::step(simd, values[vector], weight, sums[row][vector]);
                            }
                        }
                        if terms.len() == index + 1 {
                            break 'terms;
                        }
                    }
                });
                terms = terms.get_unchecked(if long { 9 } else { 1 }..);
            }
            for row in 0..HEIGHT {
                let out = self.rows[row].out;
                for vector in 0..VECTORS - 1 {
                    store::<f32, S>(out.add(at + vector * lanes), sums[row][vector]);
                }
                let len = if VECTORS == 1 { lanes.min(self.len) } else { lanes };
                store_part::<f32, S>(simd, out.add(last), sums[row][VECTORS - 1], len);
            }
        }
    }
}

/// How one term joins the others.
trait Step {
    const IS_HOT: bool = false;

    /// # Safety
    /// `weight` must be readable if the step has weights.
    unsafe fn step<S: Simd>(simd: S, x: S::f32s, weight: *const f32, so_far: S::f32s) -> S::f32s;
}

struct Weighted;
struct Sum;
struct Max;

impl Step for Weighted {
    const IS_HOT: bool = true;

    #[inline(always)]
    unsafe fn step<S: Simd>(simd: S, x: S::f32s, weight: *const f32, sum: S::f32s) -> S::f32s {
        // SAFETY: this step has weights, so the caller vouches for the address.
        quick_mul_add::<f32, S>(x, S::f32s::splat(simd, unsafe { *weight }), sum)
    }
}

impl Step for Sum {
    #[inline(always)]
    unsafe fn step<S: Simd>(_: S, x: S::f32s, _: *const f32, sum: S::f32s) -> S::f32s {
        x + sum
    }
}

impl Step for Max {
    #[inline(always)]
    unsafe fn step<S: Simd>(_: S, x: S::f32s, _: *const f32, most: S::f32s) -> S::f32s {
        larger(x, most)
    }
}
