//! The left side with each element already spread over a vector.
//!
//! Cranelift takes three instructions to load and spread one element. When a block of rows meets
//! many columns, spreading it once ahead is a fifth quicker.

use std::ops::Range;

use super::RowTable;
use crate::number::{Number, lanes_of, store};
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The rows in a tile whose inputs are spread.
pub const ROWS: usize = 3;

/// Fills `out` with tiles of [`ROWS`], a vector for each row at each step. The last row repeats.
///
/// # Safety
/// The table must hold these rows and segments.
pub unsafe fn spread<T: Number>(
    table: &RowTable<T>,
    rows: usize,
    segments: usize,
    depths: Range<usize>,
    out: &mut [T],
) {
    vectorized!(simd => {
        let lanes = lanes_of::<T, _>(simd);
        assert!(out.len() >= rows.next_multiple_of(ROWS) * segments * depths.len() * lanes);
        let mut to = out.as_mut_ptr();
        for top in (0..rows).step_by(ROWS) {
            for segment in 0..segments {
                // SAFETY: the caller filled the table, and the assertion above leaves room in `out`.
                unsafe {
                    let input = |row: usize| table.input(segment, (top + row).min(rows - 1));
                    let inputs = [input(0), input(1), input(2)];
                    for step in depths.clone() {
                        unrolled!(row in [0, 1, 2] {
                            store_splat(simd, to.add(row * lanes), *inputs[row].add(step));
                        });
                        to = to.add(ROWS * lanes);
                    }
                }
            }
        }
    })
}

/// # Safety
/// A whole vector must be writable at `address`.
#[inline(always)]
unsafe fn store_splat<T: Number, S: Simd>(simd: S, address: *mut T, value: T) {
    // SAFETY: the caller has room for a vector.
    unsafe { store::<T, S>(address, T::Vector::<S>::splat(simd, value)) }
}
