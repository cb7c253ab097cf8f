//! Solves with a triangular matrix.

use tenvoy_runtime::{Result, checkpoint};

use crate::matrix::{Block, LEAF, View, add_product, half};
use crate::scalar::Scalar;
use crate::vectors::{divide, subtract_rows};

/// Which part of a square matrix is read.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub upper: bool,
    /// The diagonal is taken to be ones.
    pub unit: bool,
}

impl Triangle {
    pub const UPPER: Self = Self { upper: true, unit: false };
    pub const LOWER: Self = Self { upper: false, unit: false };
    pub const UNIT_LOWER: Self = Self { upper: false, unit: true };

    /// Overwrites `x` with the solution of `a * solution = x`.
    pub fn solve<T: Scalar>(self, a: View<T>, x: &mut Block<T>) -> Result<()> {
        let size = a.rows;
        if x.columns == 0 {
            return Ok(());
        }
        if size <= LEAF {
            self.substitute(a, x);
            return checkpoint(size * size * x.columns / 4);
        }
        let middle = half(size);
        let (top, bottom) = x.split(middle);
        let (top, bottom) = ((0..middle, top), (middle..size, bottom));
        let ((first, mut known), (second, mut rest)) =
            if self.upper { (bottom, top) } else { (top, bottom) };
        self.solve(a.part(first.clone(), first.clone()), &mut known)?;
        add_product(&mut rest, -1.0, a.part(second.clone(), first), known.view())?;
        self.solve(a.part(second.clone(), second), &mut rest)
    }

    fn substitute<T: Scalar>(self, a: View<T>, x: &mut Block<T>) {
        let (size, stride, mut factors) = (a.rows, x.stride, [T::ZERO; LEAF]);
        for step in 0..size {
            let row = if self.upper { size - 1 - step } else { step };
            let first_known = if self.upper { row + 1 } else { 0 };
            for (index, factor) in factors[..step].iter_mut().enumerate() {
                *factor = a.at(row, first_known + index);
            }
            let (mut top, mut bottom) = x.split(row + usize::from(self.upper));
            let (out, known) = if self.upper {
                (top.row(row), &*bottom.data)
            } else {
                (bottom.row(0), &*top.data)
            };
            if step > 0 {
                subtract_rows(out, &factors[..step], known, stride);
            }
            if !self.unit {
                divide(out, a.at(row, row));
            }
        }
    }
}

pub fn has_zero_on_diagonal<T: Scalar>(a: View<T>) -> bool {
    (0..a.rows).any(|index| a.at(index, index) == T::ZERO)
}
