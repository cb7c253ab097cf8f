//! Parts of matrices to read and to write, and their product.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use tenvoy_kernels::gemm::{self, Epilogue, Right};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::scalar::Scalar;

/// A matrix to read, with any strides.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    data: &'a [T],
    pub rows: usize,
    pub columns: usize,
    strides: [usize; 2],
    conjugated: bool,
}

impl<'a, T: Scalar> View<'a, T> {
    pub fn new(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self { data, rows, columns, strides: [columns, 1], conjugated: false }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> T {
        let value = self.data[row * self.strides[0] + column * self.strides[1]];
        if T::COMPLEX && self.conjugated { value.conjugate() } else { value }
    }

    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let start = rows.start * self.strides[0] + columns.start * self.strides[1];
        let data = self.data.get(start..).unwrap_or_default();
        Self { data, rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn transposed(self) -> Self {
        let strides = [self.strides[1], self.strides[0]];
        Self { rows: self.columns, columns: self.rows, strides, ..self }
    }

    pub fn conjugated(self) -> Self {
        Self { conjugated: !self.conjugated, ..self }
    }

    pub fn adjoint(self) -> Self {
        self.transposed().conjugated()
    }

    /// Whether each row is a plain slice.
    fn has_plain_rows(&self) -> bool {
        self.strides[1] == 1 && !(T::COMPLEX && self.conjugated)
    }
}

/// A matrix to write, whose rows are contiguous and `stride` apart.
pub struct Block<'a, T> {
    pub data: &'a mut [T],
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl<'a, T: Scalar> Block<'a, T> {
    pub fn new(data: &'a mut [T], rows: usize, columns: usize) -> Self {
        Self { data, rows, columns, stride: columns }
    }

    pub fn view(&self) -> View<'_, T> {
        View { strides: [self.stride, 1], ..View::new(self.data, self.rows, self.columns) }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        &mut self.data[row * self.stride..][..self.columns]
    }

    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> Block<'_, T> {
        let start = rows.start * self.stride + columns.start;
        let data = self.data.get_mut(start..).unwrap_or_default();
        Block { data, rows: rows.len(), columns: columns.len(), stride: self.stride }
    }

    /// The rows before `row`, and the others.
    pub fn split(&mut self, row: usize) -> (Block<'_, T>, Block<'_, T>) {
        let (columns, stride) = (self.columns, self.stride);
        let (top, bottom) = self.data.split_at_mut((row * stride).min(self.data.len()));
        (
            Block { data: top, rows: row, columns, stride },
            Block { data: bottom, rows: self.rows - row, columns, stride },
        )
    }

    /// The same rows, in which a complex number is two floats.
    pub fn as_floats(&mut self) -> Block<'_, f64> {
        let parts = 1 + usize::from(T::COMPLEX);
        let (columns, stride) = (parts * self.columns, parts * self.stride);
        Block { data: cast_slice_mut(self.data), rows: self.rows, columns, stride }
    }

    pub fn swap_rows(&mut self, earlier: usize, later: usize) {
        if earlier != later {
            let (mut top, mut bottom) = self.split(later);
            top.row(earlier).swap_with_slice(bottom.row(0));
        }
    }

    pub fn set_diagonal(&mut self, value: T) {
        for index in 0..self.rows.min(self.columns) {
            self.row(index)[index] = value;
        }
    }

    pub fn copy_from(&mut self, source: View<T>) -> Result<()> {
        /// A transposed source is read in strips this wide, whose lines stay in the cache.
        const STRIP: usize = 16;
        if source.has_plain_rows() && self.columns > 0 {
            for row in 0..self.rows {
                let values = &source.data[row * source.strides[0]..][..source.columns];
                self.row(row).copy_from_slice(values);
            }
            return checkpoint(self.rows * self.columns);
        }
        for left in (0..self.columns).step_by(STRIP) {
            for row in 0..self.rows {
                for (value, column) in self.row(row)[left..].iter_mut().zip(left..left + STRIP) {
                    *value = source.at(row, column);
                }
            }
            checkpoint(self.rows * STRIP)?;
        }
        Ok(())
    }
}

/// A row-major matrix in counted memory of its own.
pub struct Matrix<T: Scalar> {
    pub data: Buffer<T>,
    pub rows: usize,
    pub columns: usize,
}

impl<T: Scalar> Matrix<T> {
    pub fn zeros(rows: usize, columns: usize) -> Result<Self> {
        Ok(Self { data: Buffer::zeroed(rows.saturating_mul(columns))?, rows, columns })
    }

    pub fn for_overwrite(rows: usize, columns: usize) -> Result<Self> {
        Ok(Self { data: Buffer::for_overwrite(rows * columns)?, rows, columns })
    }

    pub fn copy_of(source: View<T>) -> Result<Self> {
        let mut copy = Self::for_overwrite(source.rows, source.columns)?;
        copy.block().copy_from(source)?;
        Ok(copy)
    }

    pub fn product(a: View<T>, b: View<T>) -> Result<Self> {
        let mut product = Self::zeros(a.rows, b.columns)?;
        add_product(&mut product.block(), 1.0, a, b)?;
        Ok(product)
    }

    pub fn view(&self) -> View<'_, T> {
        View::new(&self.data, self.rows, self.columns)
    }

    pub fn block(&mut self) -> Block<'_, T> {
        Block::new(&mut self.data, self.rows, self.columns)
    }
}

/// `out += alpha * a * b`.
pub fn add_product<T: Scalar>(
    out: &mut Block<T>,
    alpha: f64,
    a: View<T>,
    b: View<T>,
) -> Result<()> {
    let (rows, depth, columns) = (a.rows, a.columns, b.columns);
    if rows == 0 || depth == 0 || columns == 0 {
        return Ok(());
    }
    let epilogue = Epilogue { alpha, accumulate: true, ..Epilogue::default() };
    let sums: &mut [f64] = cast_slice_mut(out.data);
    if !T::COMPLEX {
        let a = gemm::Matrix::new(cast_slice(a.data), [rows, depth], a.strides);
        let b = gemm::Matrix::new(cast_slice(b.data), [depth, columns], b.strides);
        return gemm::gemm(a, Right::Plain(b), sums, out.stride, &epilogue);
    }
    // This is one real product of twice the depth and width, in which each row of `b` is followed
    // by `i` times it, to meet the imaginary parts of `a`.
    let mut doubled = Matrix::<T>::zeros(depth, 2 * columns)?;
    doubled.block().part(0..depth, 0..columns).copy_from(b)?;
    for pair in doubled.data.chunks_exact_mut(2 * columns) {
        let (row, turned) = pair.split_at_mut(columns);
        turned.iter_mut().zip(row).for_each(|(y, x)| *y = T::new(-x.im(), x.re()));
    }
    let copy = (!a.has_plain_rows()).then(|| Matrix::copy_of(a)).transpose()?;
    let a = copy.as_ref().map_or(a, Matrix::view);
    let a = gemm::Matrix::new(cast_slice(a.data), [rows, 2 * depth], [2 * a.strides[0], 1]);
    let b = gemm::Matrix::row_major(cast_slice(&doubled.data), [2 * depth, 2 * columns]);
    gemm::gemm(a, Right::Plain(b), sums, 2 * out.stride, &epilogue)
}

/// Up to this size, the direct methods work a row at a time. Above it, they halve the matrix.
pub const LEAF: usize = 16;

/// Where to halve `size`, which is above [`LEAF`], so that the parts are whole vectors.
pub fn half(size: usize) -> usize {
    (size / 2).next_multiple_of(8)
}
