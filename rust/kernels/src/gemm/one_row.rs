//! A single row times several panels at once. Such a product waits on memory, which serves several
//! streams faster than one.

use std::ops::Range;

use super::tile::{Scales, multiply_add};
use super::{Packed, Shape, Store};
use crate::number::{Number, load};
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The panels that are read side by side. Their sums fill the registers.
pub const PANELS: usize = 3;

/// One row of inputs, and the same `depths` of [`PANELS`] whole panels.
pub struct Streams<'a, T: Number> {
    pub row: *const T,
    pub weights: &'a Packed<T>,
    pub depths: Range<usize>,
    /// Where the first panel starts. Each of the others starts `spacing` columns after the last.
    pub first_column: usize,
    pub spacing: usize,
    pub scales: Scales<'a, T>,
    pub store: &'a Store<T>,
    /// Where the row's results start in the output.
    pub offset: usize,
}

impl<T: Number> Streams<'_, T> {
    /// # Safety
    /// The row must have an element for each of the depths, of which there is at least one, and the
    /// store must have room for the panels' columns. With `INT16`, the scales must cover them too.
    pub unsafe fn run<const INT16: bool>(&self) {
        // SAFETY: the conditions are the caller's.
        vectorized!(simd => unsafe {
            if const { !INT16 } && is_cranelift() {
                self.run_with::<_, true, false>(simd)
            } else {
                self.run_with::<_, false, INT16>(simd)
            }
        })
    }

    #[inline(always)]
    unsafe fn run_with<S: Simd, const LONG: bool, const INT16: bool>(&self, simd: S) {
        let shape = const { Shape::at::<T, S>() };
        let column = |panel: usize| self.first_column + panel * self.spacing;
        let panel = |index| self.weights.panel(shape, column(index), self.depths.start).0.as_ptr();
        let mut panels: [_; PANELS] = [panel(0), panel(1), panel(2)];
        let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); 4]; PANELS];
        let (mut row, mut left, steps) = (self.row, self.depths.len(), 8);
        // SAFETY: `left` counts the elements that the row and each panel still have, and the caller
        // of `run` vouches for the store and the scales.
        unsafe {
            // The sums are those of a tile of one row, bit for bit.
            loop {
                // A panel at a time, with exits between the steps: else all loads come first and spill.
                unrolled!(panel in [0, 1, 2] {
                    'steps: {
                        unrolled!(step in [0, 1, 2, 3, 4, 5, 6, 7] {
                            let input = T::Vector::<S>::splat(simd, *row.add(step));
                            for vector in 0..shape.vectors {
                                let at = (step * shape.vectors + vector) * shape.lanes;
                                let operands = [input, load(simd, panels[panel].add(at)), sums[panel][vector]];
                                sums[panel][vector] = multiply_add::<T, S, LONG, INT16>(vector, operands);
                            }
                            if left == step + 1 {
                                break 'steps;
                            }
                        });
                    }
                });
                if left <= steps {
                    break;
                }
                (row, left) = (row.add(steps), left - steps);
                for panel in &mut panels {
                    *panel = panel.add(steps * shape.vectors * shape.lanes);
                }
            }
            for panel in 0..PANELS {
                for vector in 0..shape.vectors {
                    let at = column(panel) + vector * shape.lanes;
                    let mut sum = [[sums[panel][vector]]];
                    self.scales.apply::<S, INT16, 1, 1>(simd, &mut sum, [0], at);
                    self.store.tile(simd, sum, [self.offset], at, shape.lanes);
                }
            }
        }
    }
}
