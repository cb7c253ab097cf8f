//! The QR decomposition.
//!
//! Columns are stored as rows throughout, so that each reflection works on contiguous memory.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::{Block, Matrix, View};
use crate::reflections::{FEW, GROUP, Reflections, reflection};
use crate::scalar::Scalar;

pub struct Qr<T: Scalar> {
    /// Row `j` holds column `j` of `r` above its diagonal, and then the vector of reflection `j`.
    columns: Matrix<T>,
    /// The weights of the reflections, and then the diagonal of `r`.
    numbers: Buffer<T>,
}

impl<T: Scalar> Qr<T> {
    pub fn new(a: View<T>) -> Result<Self> {
        let count = a.rows.min(a.columns);
        let columns = Matrix::copy_of(a.transposed())?;
        let mut qr = Self { columns, numbers: Buffer::for_overwrite(2 * count)? };
        qr.reduce(0..count, a.columns, if count > FEW { GROUP } else { 1 })?;
        Ok(qr)
    }

    /// Finds the reflections of `steps` in groups, and applies them to the columns before `end`.
    fn reduce(&mut self, steps: Range<usize>, end: usize, group: usize) -> Result<()> {
        let (len, count) = (self.columns.columns, self.numbers.len() / 2);
        for start in steps.clone().step_by(group) {
            let stop = steps.end.min(start + group);
            if group == 1 {
                let (weight, head) = reflection(&mut self.columns.data[start * len..][start..len]);
                (self.numbers[start], self.numbers[count + start]) = (weight, T::new(head, 0.0));
            } else {
                self.reduce(start..stop, stop, if group > FEW { FEW } else { 1 })?;
            }
            let mut all = self.columns.block();
            let (done, mut rest) = all.split(stop);
            let found = Reflections { stored: done.data, stride: len, weights: &self.numbers };
            found.apply(start..stop, &mut rest.part(0..end - stop, 0..len), true)?;
        }
        Ok(())
    }

    pub fn q(&self) -> Reflections<'_, T> {
        let weights = &self.numbers[..self.numbers.len() / 2];
        Reflections { stored: &self.columns.data, stride: self.columns.columns, weights }
    }

    /// Writes `r` over `out`, which holds zeros.
    pub fn write_r(&self, out: &mut Block<T>) -> Result<()> {
        let (diagonal, source) = (&self.numbers[self.numbers.len() / 2..], self.columns.view());
        for (index, &value) in diagonal.iter().enumerate() {
            let row = out.row(index);
            row[index] = value;
            for column in index + 1..row.len() {
                row[column] = source.at(column, index);
            }
            checkpoint(2 * row.len())?;
        }
        Ok(())
    }

    /// The square `r` of a matrix that is not wide.
    pub fn square_r(&self) -> Result<Matrix<T>> {
        let mut r = Matrix::zeros(self.columns.rows, self.columns.rows)?;
        self.write_r(&mut r.block())?;
        Ok(r)
    }
}
