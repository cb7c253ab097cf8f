//! The end of a register tile: its epilogue, and the way to memory.

use std::ptr;

use super::Epilogue;
use crate::number::{Number, bounded, load_part, store_part};
use crate::select::prefetch;
use crate::simd::*;

/// An [`Epilogue`] as raw addresses, for one block of the depth.
#[derive(Clone, Copy)]
pub(crate) struct Store<T> {
    out: *mut T,
    alpha: T,
    /// This is null if there is no bias, or if an earlier block has added it.
    bias: *const T,
    /// The residual or the sums so far, laid out like `out`. This is null if there are neither.
    addend: *const T,
    bounds: Option<[T; 2]>,
}

impl<T: Number> Store<T> {
    /// Columns are counted from `first_column`. A long sum is stored in parts, of which the `first`
    /// takes the bias and the residual, and the `last` the bounds.
    pub fn new(
        out: *mut T,
        first_column: usize,
        epilogue: &Epilogue<T>,
        [first, last]: [bool; 2],
    ) -> Self {
        let out = out.wrapping_add(first_column);
        let shifted = |values: Option<&[T]>| {
            values.map_or(ptr::null(), |values| values.as_ptr().wrapping_add(first_column))
        };
        Self {
            out,
            alpha: epilogue.alpha,
            bias: shifted(epilogue.bias.filter(|_| first)),
            addend: if first && !epilogue.accumulate { shifted(epilogue.residual) } else { out },
            bounds: epilogue.activation.bounds().filter(|_| last),
        }
    }

    /// Asks for `len` elements of the output and the residual, where the machine can.
    #[inline(always)]
    pub fn prefetch(&self, offset: usize, len: usize) {
        for line in 0..len.div_ceil(64 / size_of::<T>()) {
            let at = offset + line * 64 / size_of::<T>();
            prefetch(self.out.wrapping_add(at).cast());
            if !self.addend.is_null() && self.addend != self.out {
                prefetch(self.addend.wrapping_add(at).cast());
            }
        }
    }

    /// Stores each row at its offset, from `column` on; its last vector has `last` elements. Rows
    /// may repeat.
    ///
    /// # Safety
    /// Those elements must be within the output, the bias and the residual.
    #[inline(always)]
    pub unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: [[T::Vector<S>; VECTORS]; ROWS],
        offsets: [usize; ROWS],
        column: usize,
        last: usize,
    ) {
        let lanes = T::Vector::<S>::LEN;
        let splat = |value: T| T::Vector::<S>::splat(simd, value);
        // SAFETY: the caller vouches for these elements, and the last vector is cut to `last`.
        unsafe {
            macro_rules! each {
                (|$sum:ident, $row:ident, $at:ident, $len:ident| $body:expr) => {
                    for $row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let ($sum, $at) = (&mut sums[$row][vector], vector * lanes);
                            let $len = if vector + 1 == VECTORS { last } else { lanes };
                            $body
                        }
                    }
                };
            }
            if self.alpha != T::ONE {
                let alpha = splat(self.alpha);
                each!(|sum, _row, _at, _len| *sum *= alpha);
            }
            if !self.bias.is_null() {
                each!(|sum, _row, at, len| *sum +=
                    load_part(simd, self.bias.add(column).add(at), len));
            }
            if !self.addend.is_null() {
                each!(|sum, row, at, len| *sum +=
                    load_part(simd, self.addend.add(offsets[row] + column).add(at), len));
            }
            if let Some([low, high]) = self.bounds {
                let (low, high) = (splat(low), splat(high));
                each!(|sum, _row, _at, _len| *sum = bounded(*sum, low, high));
            }
            let out = self.out;
            each!(|sum, row, at, len| store_part(
                simd,
                out.add(offsets[row] + column).add(at),
                *sum,
                len
            ));
        }
    }
}
