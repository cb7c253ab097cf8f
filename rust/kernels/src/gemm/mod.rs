//! Matrix products: `out = activation(alpha * a * b + bias + residual)`.
//!
//! The right side is packed into panels a few vectors wide. The left side is never copied: tiles
//! read it through a table of row addresses, which is also how a convolution becomes a product.
//! Calls use the threads that are free, so they are serial inside a parallel task.
//!
//! Start at [`paths`], which lists every way that a product can go. The usual one is [`pack`] for the
//! right side, [`cuts`] for the tasks, [`driver`] for a task's blocks, and [`tile`] for the sums.

mod cuts;
mod deep;
mod driver;
mod halves;
mod int16;
mod one_row;
mod pack;
mod paired;
mod paths;
mod rows;
mod skinny;
mod splatted;
mod store;
mod tile;

use std::ops::Range;

pub(crate) use driver::Product;
pub use halves::Half;
pub use pack::{Keeping, Packed};
use paths::PlainPath;
pub(crate) use rows::PlainRows;
pub use rows::{RowTable, Rows};
pub(crate) use store::Store;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};
use tile::{Shape, Strip};

use crate::activation::Activation;
use crate::copy::{Block, copy_block};
use crate::number::Number;

/// A strided matrix; element `[i, j]` is `data[i * strides[0] + j * strides[1]]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    data: &'a [T],
    rows: usize,
    columns: usize,
    strides: [usize; 2],
}

impl<'a, T: Number> Matrix<'a, T> {
    /// Panics unless every element is within `data`.
    pub fn new(data: &'a [T], [rows, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let last = || {
            let down = (rows - 1).checked_mul(strides[0])?;
            down.checked_add((columns - 1).checked_mul(strides[1])?)
        };
        assert!(rows == 0 || columns == 0 || last().is_some_and(|last| last < data.len()));
        let unit = |size: usize, stride: usize| if size == 1 { 1 } else { stride };
        Self { data, rows, columns, strides: [unit(rows, strides[0]), unit(columns, strides[1])] }
    }

    pub fn row_major(data: &'a [T], [rows, columns]: [usize; 2]) -> Self {
        Self::new(data, [rows, columns], [columns, 1])
    }

    pub fn transposed(self) -> Self {
        let strides = [self.strides[1], self.strides[0]];
        Self { rows: self.columns, columns: self.rows, strides, ..self }
    }

    /// The matrix of these rows, of which there must be at least one.
    fn some_rows(self, rows: Range<usize>) -> Self {
        assert!(rows.start < rows.end && rows.end <= self.rows);
        Self { data: &self.data[rows.start * self.strides[0]..], rows: rows.len(), ..self }
    }

    /// This matrix if the elements of each row are adjacent, else a copy of it in `room`.
    #[inline(always)]
    fn with_contiguous_rows(self, room: &'a mut Option<Buffer<T>>) -> Result<Self> {
        if self.strides[1] == 1 || self.columns == 0 {
            return Ok(self);
        }
        Ok(Self::row_major(room.insert(self.to_row_major()?), [self.rows, self.columns]))
    }

    /// A copy of a matrix that is not empty.
    fn to_row_major(self) -> Result<Buffer<T>> {
        let mut copy = Buffer::for_overwrite(self.rows.saturating_mul(self.columns))?;
        let height = ((1 << 14) / self.columns).next_multiple_of(16).max(16);
        parallel::for_chunks(&mut copy, height.saturating_mul(self.columns), 1, |start, out| {
            let rows = start / self.columns..(start + out.len()) / self.columns;
            self.some_rows(rows).copy_columns(0..self.columns, out, self.columns);
            Ok(())
        })?;
        Ok(copy)
    }

    /// One row as a slice. The elements of each row must be adjacent.
    #[inline(always)]
    fn row(&self, row: usize) -> &'a [T] {
        &self.data[row * self.strides[0]..][..self.columns]
    }

    /// Copies some columns to `out`, whose rows are `stride` apart.
    pub(crate) fn copy_columns(&self, columns: Range<usize>, out: &mut [T], stride: usize) {
        if self.rows == 0 || columns.is_empty() {
            return;
        }
        assert!(
            columns.end <= self.columns && (self.rows - 1) * stride + columns.len() <= out.len()
        );
        let from = self.data[columns.start * self.strides[1]..].as_ptr();
        let block = Block {
            sizes: [self.rows, columns.len()],
            to: [stride as isize, 1],
            from: self.strides.map(|step| step as isize),
        };
        // SAFETY: the block is within the matrix and, as asserted, within `out`.
        unsafe { copy_block(size_of::<T>(), out.as_mut_ptr().cast(), from.cast(), block) }
    }
}

#[derive(Clone, Copy)]
pub enum Right<'a, T: Number> {
    Plain(Matrix<'a, T>),
    Packed(&'a Packed<T>),
}

/// What happens to the sums before they are stored.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    pub alpha: T,
    /// A term for each column, which is added to all of its rows.
    pub bias: Option<&'a [T]>,
    /// A term for each element, laid out like the output.
    pub residual: Option<&'a [T]>,
    /// Adds what the output already holds, in place of `residual`.
    pub accumulate: bool,
    pub activation: Activation,
}

impl<T: Number> Default for Epilogue<'_, T> {
    fn default() -> Self {
        let activation = Activation::None;
        Self { alpha: T::ONE, bias: None, residual: None, accumulate: false, activation }
    }
}

impl<'a, T: Number> Epilogue<'a, T> {
    /// The same epilogue under another name for its type, for generic code that knows `T` to be
    /// `U`.
    pub(crate) fn cast<U: Number>(&self) -> Epilogue<'a, U> {
        Epilogue {
            alpha: bytemuck::cast(self.alpha),
            bias: self.bias.map(bytemuck::cast_slice),
            residual: self.residual.map(bytemuck::cast_slice),
            accumulate: self.accumulate,
            activation: self.activation,
        }
    }
}

/// Writes the product to `out`, whose rows are `out_stride` apart. Panics if the sizes disagree.
pub fn gemm<T: Number>(
    a: Matrix<T>,
    b: Right<T>,
    out: &mut [T],
    out_stride: usize,
    epilogue: &Epilogue<T>,
) -> Result<()> {
    let [depth, columns] = match b {
        Right::Plain(b) => [b.rows, b.columns],
        Right::Packed(b) => b.dims(),
    };
    assert_eq!(a.columns, depth);
    if a.rows == 0 || columns == 0 {
        return Ok(());
    }
    let reach = (a.rows - 1) * out_stride + columns;
    assert!(reach <= out.len() && (columns <= out_stride || a.rows == 1));
    assert!(epilogue.residual.is_none_or(|residual| reach <= residual.len()));
    let (fresh, mut row_major) = (&mut None, None);
    let packed = match b {
        Right::Packed(packed) => packed,
        Right::Plain(b) => match paths::for_plain(&a, &b) {
            PlainPath::Deep => return deep::multiply(a, b, out, out_stride, epilogue),
            PlainPath::Skinny => {
                let a = a.with_contiguous_rows(&mut row_major)?;
                return skinny::multiply(a, b, out, out_stride, epilogue);
            }
            PlainPath::Packing => fresh.insert(Packed::new(b)?),
        },
    };
    let a = a.with_contiguous_rows(&mut row_major)?;
    let rows = PlainRows { a, segments: 1, segment_step: 0, out_stride };
    // SAFETY: the assertions above put each row within the output and the residual, and apart.
    unsafe { Product::new(&rows, packed, Disjoint::new(out), epilogue).run() }
}
