//! A single row times several panels at once. Such a product waits on memory, which serves several
//! streams faster than one.

use std::ops::Range;

use super::{Packed, Shape, Store};
use crate::number::{Number, load};
use crate::simd::*;
use crate::{unrolled, vectorized};

pub const PANELS: usize = 3;

/// Native tiles prefetch instead, which WebAssembly cannot.
#[inline(always)]
pub fn pays<T: Number>(rows: usize) -> bool {
    cfg!(target_arch = "wasm32") && T::HOT && rows == 1
}

/// Stores `row` times the rows `depths` of whole panels, at `offset`. `columns` is where the first
/// panel starts, and how far apart they are.
///
/// # Safety
/// `row` must have as many elements, at least one, and the store room for those columns.
pub unsafe fn multiply<T: Number>(
    row: *const T,
    weights: &Packed<T>,
    depths: Range<usize>,
    columns: [usize; 2],
    store: &Store<T>,
    offset: usize,
) {
    // SAFETY: the caller's promise.
    vectorized!(simd => unsafe { with_token(simd, row, weights, depths, columns, store, offset) })
}

#[inline(always)]
unsafe fn with_token<T: Number, S: Simd>(
    simd: S,
    mut row: *const T,
    weights: &Packed<T>,
    depths: Range<usize>,
    [column, spacing]: [usize; 2],
    store: &Store<T>,
    offset: usize,
) {
    let shape = const { Shape::at::<T, S>() };
    let panel =
        |index: usize| weights.panel(shape, column + index * spacing, depths.start).0.as_ptr();
    let mut panels: [_; PANELS] = [panel(0), panel(1), panel(2)];
    let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); 4]; PANELS];
    let (mut left, steps) = (depths.len(), 8);
    // SAFETY: the caller's promise.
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
                            sums[panel][vector] += input * load(simd, panels[panel].add(at));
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
                let at = column + panel * spacing + vector * shape.lanes;
                store.tile(simd, [[sums[panel][vector]]], [offset], at, shape.lanes);
            }
        }
    }
}
