//! The left side of a product, as addresses.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::Matrix;
use crate::number::Number;

/// The left side of a product. Each row is made of segments, which may lie anywhere.
pub trait Rows<T>: Sync {
    /// The rows, the segments in a row, and the elements in a segment.
    fn dims(&self) -> [usize; 3];

    /// Fills in where these segments of these rows are, and where the rows' results go.
    /// Both ranges count from 0 in the table.
    fn locate(&self, rows: Range<usize>, segments: Range<usize>, table: &mut RowTable<T>);
}

const TABLE_ROWS: usize = 240;
const TABLE_SEGMENTS: usize = 16;

/// Where one block of rows reads each of its segments, and where it writes. The table is large and
/// lives on the stack, so its entries start unset.
pub struct RowTable<T> {
    inputs: [[MaybeUninit<*const T>; TABLE_ROWS]; TABLE_SEGMENTS],
    outputs: [MaybeUninit<usize>; TABLE_ROWS],
}

impl<T> RowTable<T> {
    pub const ROWS: usize = TABLE_ROWS;
    pub const SEGMENTS: usize = TABLE_SEGMENTS;

    #[inline(always)]
    pub fn unfilled() -> Self {
        // SAFETY: every field is an array of `MaybeUninit`.
        #[allow(clippy::uninit_assumed_init)]
        unsafe {
            MaybeUninit::uninit().assume_init()
        }
    }

    /// Sets evenly spaced addresses, `step` elements apart.
    #[inline(always)]
    pub fn set_inputs(&mut self, segment: usize, rows: Range<usize>, first: *const T, step: usize) {
        for (index, entry) in self.inputs[segment][rows].iter_mut().enumerate() {
            entry.write(first.wrapping_add(index * step));
        }
    }

    #[inline(always)]
    pub fn set_outputs(&mut self, rows: Range<usize>, first: usize, step: usize) {
        for (index, entry) in self.outputs[rows].iter_mut().enumerate() {
            entry.write(first + index * step);
        }
    }

    /// # Safety
    /// The entry must have been set.
    #[inline(always)]
    pub unsafe fn input(&self, segment: usize, row: usize) -> *const T {
        // SAFETY: an entry that was set is in bounds.
        unsafe { self.inputs.get_unchecked(segment).get_unchecked(row).assume_init() }
    }

    /// # Safety
    /// The entry must have been set.
    #[inline(always)]
    pub unsafe fn output(&self, row: usize) -> usize {
        // SAFETY: an entry that was set is in bounds.
        unsafe { self.outputs.get_unchecked(row).assume_init() }
    }

    /// # Safety
    /// The entries must have been set.
    #[inline(always)]
    pub unsafe fn outputs(&self, rows: usize) -> &[usize] {
        // SAFETY: the caller has set the first `rows` entries.
        unsafe { self.outputs[..rows].assume_init_ref() }
    }
}

/// The rows of a matrix whose rows are contiguous.
pub(crate) struct PlainRows<'a, T> {
    /// The first segment of each row; the others follow `segment_step` apart.
    pub a: Matrix<'a, T>,
    pub segments: usize,
    pub segment_step: usize,
    pub out_stride: usize,
}

impl<T: Number> Rows<T> for PlainRows<'_, T> {
    fn dims(&self) -> [usize; 3] {
        [self.a.rows, self.segments, self.a.columns]
    }

    fn locate(&self, rows: Range<usize>, segments: Range<usize>, table: &mut RowTable<T>) {
        let step = self.a.strides[0];
        for (slot, segment) in segments.enumerate() {
            let first =
                self.a.data.as_ptr().wrapping_add(rows.start * step + segment * self.segment_step);
            table.set_inputs(slot, 0..rows.len(), first, step);
        }
        table.set_outputs(0..rows.len(), rows.start * self.out_stride, self.out_stride);
    }
}
