//! Householder's reflections, with LAPACK's signs. Each vector is stored as a row.

use std::ops::Range;

use tenvoy_runtime::{Result, checkpoint};

use crate::matrix::{Block, Matrix, View, add_product};
use crate::scalar::{Scalar, largest_part, power_of_two_near};
use crate::vectors::{divide, dot, reflect_rows, scale, subtract_rows};

/// The most reflections that are joined into one pair of products.
pub const GROUP: usize = 48;
/// Up to this many reflections, or vectors to reflect, go one at a time.
pub const FEW: usize = 12;

/// Overwrites `column` with the `v` that clears all but its first element. Gives the reflection's
/// weight, and what that element becomes.
pub fn reflection<T: Scalar>(column: &mut [T]) -> (T, f64) {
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

/// Reflection `j` is `1 - weights[j] * v * v^H`, and `q` is their product in order.
pub struct Reflections<'a, T> {
    /// Row `j` holds its `v` from element `j` on. The elements before count as zeros.
    pub stored: &'a [T],
    pub stride: usize,
    pub weights: &'a [T],
}

impl<T: Scalar> Reflections<'_, T> {
    /// Turns the rows of `out`, which start as unit vectors, into the first columns of `q`.
    pub fn form(&self, out: &mut Block<T>) -> Result<()> {
        let group = if out.columns <= 4 * FEW { 1 } else { GROUP };
        self.groups(group).rev().try_for_each(|steps| {
            // The earlier unit vectors are still zero wherever these reflections act.
            let mut later = out.part(steps.start..out.rows, 0..out.columns);
            self.apply(steps, &mut later, false)
        })
    }

    /// As [`Self::form`], for a `q` with a first row and column of the identity before these.
    pub fn form_bordered(&self, out: &mut Block<T>) -> Result<()> {
        self.form(&mut out.part(1..out.rows, 1..out.columns))
    }

    /// Multiplies each row of `vectors`, taken as a column, by `q` or by its adjoint.
    pub fn multiply(&self, vectors: &mut Block<T>, adjoint: bool) -> Result<()> {
        let apply = |steps| self.apply(steps, vectors, adjoint);
        if adjoint {
            self.groups(GROUP).try_for_each(apply)
        } else {
            self.groups(GROUP).rev().try_for_each(apply)
        }
    }

    fn groups(&self, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + use<T> {
        let count = self.weights.len();
        (0..count.div_ceil(size)).map(move |group| group * size..count.min((group + 1) * size))
    }

    /// As [`Self::multiply`], for the product of the reflections `steps` alone.
    pub fn apply(&self, steps: Range<usize>, vectors: &mut Block<T>, adjoint: bool) -> Result<()> {
        let (len, count) = (vectors.columns, steps.len());
        if count < FEW || vectors.rows < FEW || len - steps.start <= 4 * FEW {
            for turn in 0..count {
                let step = if adjoint { steps.start + turn } else { steps.end - 1 - turn };
                let weight = self.weights[step];
                if weight != T::ZERO {
                    let weight = if adjoint { weight.conjugate() } else { weight };
                    let v = &self.stored[step * self.stride..][step..len];
                    reflect_rows(&mut vectors.part(0..vectors.rows, step..len), weight, v);
                }
                checkpoint(vectors.rows * len)?;
            }
            return Ok(());
        }
        // With the `v` as the columns of a matrix, the product is `1 - v t v^H` for a triangle `t`.
        let places = steps.start..len;
        let all = View::new(self.stored, steps.end, self.stride);
        let mut v = Matrix::copy_of(all.part(steps.clone(), places.clone()))?;
        for row in 1..count {
            v.block().row(row)[..row].fill(T::ZERO);
        }
        let v = v.view();
        let t = joining_triangle(v, &self.weights[steps])?;
        let t = if adjoint { t.view().adjoint() } else { t.view() };
        let mut x = vectors.part(0..vectors.rows, places);
        let shares = Matrix::product(Matrix::product(x.view(), v.adjoint())?.view(), t)?;
        add_product(&mut x, -1.0, shares.view(), v)
    }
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
