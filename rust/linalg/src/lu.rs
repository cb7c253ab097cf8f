//! Gaussian elimination with partial pivoting, and what follows from it.

use std::ops::Range;

use bytemuck::cast_slice;
use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::{Block, LEAF, Matrix, View, add_product, half};
use crate::scalar::{Scalar, largest_part, power_of_two_near};
use crate::small::{self, SMALL};
use crate::triangular::{Triangle, has_zero_on_diagonal};
use crate::vectors::{divide, subtract_rows};

/// A square matrix, with its rows exchanged, as a unit lower triangle times an upper one.
pub struct Lu<T: Scalar> {
    factors: Matrix<T>,
    /// The row that was exchanged with each row, in turn.
    pivots: Buffer<u32>,
}

impl<T: Scalar> Lu<T> {
    pub fn new(a: View<T>) -> Result<Self> {
        let mut lu = Self { factors: Matrix::copy_of(a)?, pivots: Buffer::zeroed(a.rows)? };
        lu.eliminate(0..a.rows)?;
        Ok(lu)
    }

    fn eliminate(&mut self, columns: Range<usize>) -> Result<()> {
        if columns.len() <= LEAF {
            return self.eliminate_panel(columns);
        }
        let (start, size, width) = (columns.start, self.factors.rows, half(columns.len()));
        let middle = start + width;
        self.eliminate(start..middle)?;
        {
            // The left columns share rows with those to be written, so they are read from a copy.
            let left = Matrix::copy_of(self.factors.view().part(start..size, start..middle))?;
            let mut whole = self.factors.block();
            let mut right = whole.part(start..size, middle..columns.end);
            let (mut top, mut bottom) = right.split(width);
            Triangle::UNIT_LOWER.solve(left.view().part(0..width, 0..width), &mut top)?;
            add_product(
                &mut bottom,
                -1.0,
                left.view().part(width..left.rows, 0..width),
                top.view(),
            )?;
        }
        self.eliminate(middle..columns.end)
    }

    /// Works on a transposed copy of a few columns, in which each is contiguous.
    fn eliminate_panel(&mut self, columns: Range<usize>) -> Result<()> {
        let (start, size) = (columns.start, self.factors.rows);
        let source = self.factors.view().part(start..size, columns.clone());
        let (mut panel, len) = (Matrix::copy_of(source.transposed())?, size - start);
        for step in 0..columns.len() {
            let (done, rest) = panel.data.split_at_mut(step * len);
            let (above, below) = rest[..len].split_at_mut(step);
            for earlier in 0..step {
                for row in earlier + 1..step {
                    above[row] = above[row] - above[earlier] * done[earlier * len + row];
                }
            }
            if step > 0 {
                subtract_rows(below, above, &done[step..], len);
            }
            let pivot = step + position_of_largest(below);
            panel.data.chunks_exact_mut(len).for_each(|column| column.swap(step, pivot));
            self.pivots[start + step] = (start + pivot) as u32;
            if columns.len() < size {
                self.factors.block().swap_rows(start + step, start + pivot);
            }
            let (head, tail) = panel.data[step * len..][..len].split_at_mut(step + 1);
            if head[step] != T::ZERO {
                divide(tail, head[step]);
            }
            checkpoint(size * LEAF / 2)?;
        }
        self.factors.block().part(start..size, columns).copy_from(panel.view().transposed())
    }

    fn is_singular(&self) -> bool {
        has_zero_on_diagonal(self.factors.view())
    }

    /// Overwrites `x` with the solution of `a * solution = x`.
    fn solve(&self, x: &mut Block<T>) -> Result<()> {
        for (row, &pivot) in self.pivots.iter().enumerate() {
            x.swap_rows(row, pivot as usize);
        }
        Triangle::UNIT_LOWER.solve(self.factors.view(), x)?;
        Triangle::UPPER.solve(self.factors.view(), x)
    }

    /// Writes the inverse over `out`, which holds zeros.
    fn invert(&self, out: &mut Block<T>) -> Result<()> {
        /// The lower triangle's inverse is solved for this many columns at once, below the diagonal.
        const BAND: usize = 128;
        let (factors, size) = (self.factors.view(), self.factors.rows);
        out.set_diagonal(T::ONE);
        for left in (0..size).step_by(BAND) {
            let mut band = out.part(left..size, left..size.min(left + BAND));
            Triangle::UNIT_LOWER.solve(factors.part(left..size, left..size), &mut band)?;
        }
        Triangle::UPPER.solve(factors, out)?;
        for row in 0..size {
            let row = out.row(row);
            for (column, &pivot) in self.pivots.iter().enumerate().rev() {
                row.swap(column, pivot as usize);
            }
            checkpoint(size)?;
        }
        Ok(())
    }

    fn determinant(&self) -> (T, i32) {
        product_of(self.pivots.iter().enumerate().map(|(index, &pivot)| {
            let sign = if pivot as usize == index { 1.0 } else { -1.0 };
            self.factors.view().at(index, index).times(sign)
        }))
    }

    /// Writes the transpose of the matrix of cofactors over `out`, which holds zeros.
    ///
    /// It is the determinant times the inverse. However small a pivot is, it cancels in that
    /// product, so a pivot of zero can be replaced by one that is too small to matter.
    pub fn adjugate(mut self, out: &mut Block<T>) -> Result<()> {
        let size = self.factors.rows;
        let pivots = (0..size).map(|index| self.factors.view().at(index, index).size());
        let least = pivots.filter(|&pivot| pivot > 0.0).fold(f64::INFINITY, f64::min);
        let stand_in = least.min(largest_part(&self.factors.data)) * 1e-40;
        for pivot in self.factors.data.iter_mut().step_by(size + 1) {
            if *pivot == T::ZERO {
                *pivot = T::new(power_of_two_near(stand_in), 0.0);
            }
        }
        self.invert(out)?;
        let (product, exponent) = self.determinant();
        for value in out.data.iter_mut() {
            *value = times_power_of_two(*value * product, exponent);
        }
        checkpoint(out.data.len())
    }
}

/// The determinant as a number and a power of two, since it may overflow.
pub fn determinant<T: Scalar>(a: &[T], size: usize) -> Result<(T, i32)> {
    if T::COMPLEX || size > SMALL {
        return Ok(Lu::new(View::new(a, size, size))?.determinant());
    }
    let pivots = small::eliminate(cast_slice(a), &mut Block::new(&mut [], size, 0));
    Ok(product_of(pivots[..size].iter().map(|&pivot| T::new(pivot, 0.0))))
}

/// Overwrites `x` with the solution of `a * solution = x`, and tells whether `a` is singular.
pub fn solve<T: Scalar>(a: &[T], x: &mut Block<T>) -> Result<bool> {
    if T::COMPLEX || x.rows.max(x.columns) > SMALL {
        let lu = Lu::new(View::new(a, x.rows, x.rows))?;
        return lu.solve(x).map(|()| lu.is_singular());
    }
    Ok(small::eliminate(cast_slice(a), &mut x.as_floats()).contains(&0.0))
}

/// Writes the inverse over `out`, which holds zeros, and tells whether `a` is singular.
pub fn invert<T: Scalar>(a: &[T], out: &mut Block<T>) -> Result<bool> {
    if out.rows > SMALL {
        let lu = Lu::new(View::new(a, out.rows, out.rows))?;
        return lu.invert(out).map(|()| lu.is_singular());
    }
    out.set_diagonal(T::ONE);
    solve(a, out)
}

fn product_of<T: Scalar>(factors: impl Iterator<Item = T>) -> (T, i32) {
    let (mut product, mut exponent) = (T::ONE, 0i32);
    let mut reduced = |value: T| {
        let size = value.size();
        if (1e-100..1e100).contains(&size) || !size.is_finite() || size == 0.0 {
            return value;
        }
        let unit = power_of_two_near(size);
        exponent += libm::ilogb(unit);
        value.times(1.0 / unit)
    };
    for factor in factors {
        let factor = reduced(factor);
        product = reduced(product * factor);
    }
    // Adding zero turns a singular matrix's -0 into 0.
    (product + T::ZERO, exponent)
}

pub fn times_power_of_two<T: Scalar>(value: T, exponent: i32) -> T {
    match exponent {
        0 => value,
        _ => T::new(libm::scalbn(value.re(), exponent), libm::scalbn(value.im(), exponent)),
    }
}

/// The first of the largest elements. A NaN counts as the largest, so that it spreads.
fn position_of_largest<T: Scalar>(values: &[T]) -> usize {
    let mut best = (0, 0);
    for (position, value) in values.iter().enumerate() {
        let bits = value.size().to_bits();
        if bits > best.1 {
            best = (position, bits);
        }
    }
    best.0
}
