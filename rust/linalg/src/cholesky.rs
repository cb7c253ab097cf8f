//! The Cholesky factor of a Hermitian matrix that is positive definite.

use bytemuck::cast_slice;
use tenvoy_runtime::{Error, Result, checkpoint, error};

use crate::matrix::{Block, LEAF, Matrix, View, add_product, half};
use crate::scalar::Scalar;
use crate::small::{self, SMALL};
use crate::triangular::Triangle;
use crate::vectors::{scale, subtract_rows};

/// Up to this size, a row at a time is quicker than halving, since no rows are exchanged.
const MOST_ROWS: usize = 8 * LEAF;

/// Reads the upper triangle of `a`, and writes the upper `r` for which `r^H r = a`.
pub fn factor<T: Scalar>(a: &[T], r: &mut Block<T>) -> Result<()> {
    if !T::COMPLEX && r.rows <= SMALL {
        let failure = small::cholesky(cast_slice(a), &mut r.as_floats());
        return failure.map_or(Ok(()), |row| Err(indefinite(row)));
    }
    r.data.copy_from_slice(a);
    factor_from(r, 0)?;
    for row in 1..r.rows {
        r.row(row)[..row].fill(T::ZERO);
    }
    Ok(())
}

fn indefinite(row: usize) -> Error {
    let order = row + 1;
    error!(
        LinAlg,
        "the matrix is not positive definite: its leading minor of order {order} is not positive"
    )
}

/// `a` is a square on the diagonal of the whole matrix, from row `first` on.
fn factor_from<T: Scalar>(a: &mut Block<T>, first: usize) -> Result<()> {
    let size = a.rows;
    if size <= MOST_ROWS {
        return factor_by_rows(a, first);
    }
    let middle = half(size);
    let (mut top, mut bottom) = a.split(middle);
    factor_from(&mut top.part(0..middle, 0..middle), first)?;
    let lower = Matrix::copy_of(top.view().part(0..middle, 0..middle).adjoint())?;
    let mut beside = top.part(0..middle, middle..size);
    Triangle::LOWER.solve(lower.view(), &mut beside)?;
    drop(lower);
    let mut corner = bottom.part(0..size - middle, middle..size);
    subtract_gram(&mut corner, beside.view())?;
    factor_from(&mut corner, first + middle)
}

fn factor_by_rows<T: Scalar>(a: &mut Block<T>, first: usize) -> Result<()> {
    let mut factors = [T::ZERO; MOST_ROWS];
    for step in 0..a.rows {
        let (done, mut rest) = a.split(step);
        let row = &mut rest.row(0)[step..];
        if step > 0 {
            for (earlier, factor) in factors[..step].iter_mut().enumerate() {
                *factor = done.view().at(earlier, step).conjugate();
            }
            subtract_rows(row, &factors[..step], &done.data[step..], done.stride);
        }
        // As in NumPy, a NaN is no error: it spreads through the factor.
        let square = row[0].re();
        if square <= 0.0 {
            return Err(indefinite(first + step));
        }
        scale(row, 1.0 / square.sqrt());
        row[0] = T::new(square.sqrt(), 0.0);
    }
    checkpoint(a.rows.pow(3) / 8)
}

/// `out -= x^H x` on and above the diagonal, and anything below it.
fn subtract_gram<T: Scalar>(out: &mut Block<T>, x: View<T>) -> Result<()> {
    let size = out.rows;
    if size <= 4 * LEAF {
        return add_product(out, -1.0, x.adjoint(), x);
    }
    let middle = half(size);
    let (left, right) = (x.part(0..x.rows, 0..middle), x.part(0..x.rows, middle..size));
    subtract_gram(&mut out.part(0..middle, 0..middle), left)?;
    add_product(&mut out.part(0..middle, middle..size), -1.0, left.adjoint(), right)?;
    subtract_gram(&mut out.part(middle..size, middle..size), right)
}
