//! The QR decomposition by Householder's reflections, with LAPACK's signs.
//!
//! Columns are stored as rows throughout, so that each reflection works on contiguous memory.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::{Block, Matrix, View, add_product};
use crate::scalar::{Scalar, largest_part, power_of_two_near};
use crate::vectors::{divide, dot, scale, subtract_multiple, subtract_rows};

/// The most reflections that are joined into one pair of products.
const GROUP: usize = 48;
/// Up to this many reflections, or columns to reflect, go one at a time.
const FEW: usize = 12;

/// Reflection `j` is `1 - weights[j] * v * v^H`, and `q` is their product in order.
pub struct Qr<T: Scalar> {
    /// Row `j` holds column `j` of `r` above its diagonal, and then `v`, which starts with 1.
    columns: Matrix<T>,
    weights: Buffer<T>,
    diagonal: Buffer<f64>,
}

impl<T: Scalar> Qr<T> {
    pub fn new(a: View<T>) -> Result<Self> {
        let count = a.rows.min(a.columns);
        let mut qr = Self {
            columns: Matrix::copy_of(a.transposed())?,
            weights: Buffer::zeroed(count)?,
            diagonal: Buffer::zeroed(count)?,
        };
        qr.reduce(0..count, a.columns, GROUP)?;
        Ok(qr)
    }

    /// Finds the reflections of `steps` in groups, and applies them to the columns before `end`.
    fn reduce(&mut self, steps: Range<usize>, end: usize, group: usize) -> Result<()> {
        let len = self.columns.columns;
        for start in steps.clone().step_by(group) {
            let stop = steps.end.min(start + group);
            if group == 1 {
                let column = &mut self.columns.data[start * len..][start..len];
                (self.weights[start], self.diagonal[start]) = reflection(column);
            } else {
                self.reduce(start..stop, stop, if group > FEW { FEW } else { 1 })?;
            }
            let mut all = self.columns.block();
            let (done, mut rest) = all.split(stop);
            let mut later = rest.part(0..end - stop, 0..len);
            reflect(done.data, &self.weights, start..stop, &mut later, true)?;
        }
        Ok(())
    }

    /// Writes `r` over `out`, which holds zeros.
    pub fn write_r(&self, out: &mut Block<T>) -> Result<()> {
        let (count, width) = (self.diagonal.len(), self.columns.rows);
        let source = self.columns.view().transposed().part(0..count, 0..width);
        out.part(0..count, 0..width).copy_from(source)?;
        for (index, &value) in self.diagonal.iter().enumerate() {
            out.row(index)[..index].fill(T::ZERO);
            out.row(index)[index] = T::new(value, 0.0);
        }
        Ok(())
    }

    /// The square `r` of a matrix that is not wide.
    pub fn square_r(&self) -> Result<Matrix<T>> {
        let mut r = Matrix::zeros(self.columns.rows, self.columns.rows)?;
        self.write_r(&mut r.block())?;
        Ok(r)
    }

    /// Writes the first columns of `q` over the rows of `out`, which holds zeros.
    pub fn write_q(&self, out: &mut Block<T>) -> Result<()> {
        out.set_diagonal(T::ONE);
        self.groups().rev().try_for_each(|steps| {
            // The earlier unit vectors are still zero wherever these reflections act.
            let mut later = out.part(steps.start..out.rows, 0..out.columns);
            reflect(&self.columns.data, &self.weights, steps, &mut later, false)
        })
    }

    /// Multiplies each row of `vectors`, taken as a column, by `q` or by its adjoint.
    pub fn multiply(&self, vectors: &mut Block<T>, adjoint: bool) -> Result<()> {
        let apply = |steps| reflect(&self.columns.data, &self.weights, steps, vectors, adjoint);
        if adjoint {
            self.groups().try_for_each(apply)
        } else {
            self.groups().rev().try_for_each(apply)
        }
    }

    fn groups(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        let count = self.weights.len();
        (0..count).step_by(GROUP).map(move |start| start..count.min(start + GROUP))
    }
}

/// Overwrites `column` with the `v` that clears all but its first element. Gives the reflection's
/// weight, and what that element becomes.
fn reflection<T: Scalar>(column: &mut [T]) -> (T, f64) {
    let squares = |column: &[T]| [&column[..1], &column[1..]].map(|part| dot(part, part).re());
    let (mut unit, [mut head, mut tail]) = (1.0, squares(column));
    if !(1e-200..1e200).contains(&(head + tail)) {
        unit = power_of_two_near(largest_part(column));
        scale(column, 1.0 / unit);
        [head, tail] = squares(column);
    }
    let first = std::mem::replace(&mut column[0], T::ONE);
    if tail == 0.0 && first.im() == 0.0 {
        return (T::ZERO, first.re() * unit);
    }
    let length = -(head + tail).sqrt().copysign(first.re());
    let gap = first - T::new(length, 0.0);
    divide(&mut column[1..], gap);
    (gap.times(-1.0 / length), length * unit)
}

/// Applies the product of the reflections `steps`, or its adjoint, to each row of `vectors`.
/// `stored` holds each `v` in a row of that same length.
fn reflect<T: Scalar>(
    stored: &[T],
    weights: &[T],
    steps: Range<usize>,
    vectors: &mut Block<T>,
    adjoint: bool,
) -> Result<()> {
    let (len, count) = (vectors.columns, steps.len());
    if count < FEW || vectors.rows < FEW || len - steps.start <= 4 * FEW {
        for row in 0..vectors.rows {
            for turn in 0..count {
                let step = if adjoint { steps.start + turn } else { steps.end - 1 - turn };
                let weight = if adjoint { weights[step].conjugate() } else { weights[step] };
                let (v, x) = (&stored[step * len..][step..len], &mut vectors.row(row)[step..]);
                if weight != T::ZERO {
                    subtract_multiple(x, weight * dot(v, x), v);
                }
            }
            checkpoint(count * len)?;
        }
        return Ok(());
    }
    // With the `v` as the columns of a matrix, the product is `1 - v t v^H` for a triangle `t`.
    let places = steps.start..len;
    let mut v =
        Matrix::copy_of(View::new(stored, steps.end, len).part(steps.clone(), places.clone()))?;
    for row in 1..count {
        v.block().row(row)[..row].fill(T::ZERO);
    }
    let v = v.view();
    let t = joining_triangle(v, &weights[steps])?;
    let t = if adjoint { t.view().adjoint() } else { t.view() };
    let mut x = vectors.part(0..vectors.rows, places);
    let shares = Matrix::product(Matrix::product(x.view(), v.adjoint())?.view(), t)?;
    add_product(&mut x, -1.0, shares.view(), v)
}

/// The transpose of the `t` that joins the reflections along the rows of `v`.
fn joining_triangle<T: Scalar>(v: View<T>, weights: &[T]) -> Result<Matrix<T>> {
    let (overlaps, count) = (Matrix::product(v, v.adjoint())?, weights.len());
    let mut t = Matrix::zeros(count, count)?;
    for (step, &weight) in weights.iter().enumerate() {
        let (earlier, rest) = t.data.split_at_mut(step * count);
        let row = &mut rest[..=step];
        subtract_rows(&mut row[..step], &overlaps.data[step * count..][..step], earlier, count);
        row[step] = T::ONE;
        row.iter_mut().for_each(|value| *value = *value * weight);
    }
    Ok(t)
}
