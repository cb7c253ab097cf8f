//! The singular value decomposition.

use tenvoy_runtime::{Buffer, Result};

use crate::matrix::{Block, Matrix, View};
use crate::qr::Qr;
use crate::reductions::Bidiagonal;
use crate::scalar::Scalar;
use crate::sweeps::Diagonals;
use crate::vectors::{normalize, scale};

/// The transpose of `u` and the adjoint of `v`, each with one row for each vector that is wanted.
pub type Vectors<'a, T> = Option<[Block<'a, T>; 2]>;

/// Writes the singular values from the greatest down, and their vectors over zeros.
///
/// All are NaN if `a` is not finite.
pub fn decompose<T: Scalar>(a: View<T>, values: &mut [f64], vectors: Vectors<T>) -> Result<()> {
    if a.rows < a.columns {
        return decompose(a.transposed(), values, vectors.map(|[left, right]| [right, left]));
    }
    let size = a.columns;
    if size > 0 && a.rows < size + size / 2 + 8 {
        return nearly_square(Matrix::copy_of(a.transposed())?, values, vectors);
    }
    // A tall matrix has the values of its triangle, and the triangle's left vectors turned by `q`.
    let qr = Qr::new(a)?;
    let r = Matrix::copy_of(qr.square_r()?.view().transposed())?;
    let Some([mut left, right]) = vectors else { return nearly_square(r, values, None) };
    left.set_diagonal(T::ONE);
    nearly_square(r, values, Some([left.part(0..size, 0..size), right]))?;
    qr.q().multiply(&mut left, false)
}

/// The rows of `columns` are the columns of a matrix that is not wide.
fn nearly_square<T: Scalar>(
    mut columns: Matrix<T>,
    values: &mut [f64],
    mut vectors: Vectors<T>,
) -> Result<()> {
    let size = columns.rows;
    if size == 0 {
        return Ok(());
    }
    let Ok(unit) = normalize(&mut columns.data) else {
        values.fill(f64::NAN);
        for block in vectors.iter_mut().flatten() {
            (0..block.rows).for_each(|row| block.row(row).fill(T::new(f64::NAN, f64::NAN)));
        }
        return Ok(());
    };
    let mut beside = Buffer::for_overwrite(size)?;
    let reduced = Bidiagonal::new(columns, values, &mut beside)?;
    let rows = match &mut vectors {
        None => [(); 2].map(|_| Block::new(&mut [], 0, 0)),
        Some([left, right]) => {
            left.set_diagonal(T::ONE);
            right.set_diagonal(T::ONE);
            reduced.q().form(left)?;
            reduced.p().form_bordered(right)?;
            [left.as_floats(), right.as_floats()]
        }
    };
    Diagonals::new(values, &mut beside, rows)?.find_singular_values()?;
    scale(values, unit);
    if let Some([_, right]) = vectors.as_mut().filter(|_| T::COMPLEX) {
        for row in 0..size {
            right.row(row).iter_mut().for_each(|x| *x = x.conjugate());
        }
    }
    Ok(())
}
