//! The singular value decomposition.

use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{ColMut, MatMut, MatRef, Par};
use tenvoy_runtime::{Buffer, Result};

use crate::iteration::{Field, iterate, normalize};
use crate::matrix::{Block, Matrix, View};
use crate::qr::Qr;
use crate::scalar::Scalar;

/// The transpose of `u` and the adjoint of `v`, each with one row for each vector that is wanted.
pub type Vectors<'a, T> = Option<[Block<'a, T>; 2]>;

/// Writes the singular values from the greatest down, and their vectors over zeros.
///
/// All are NaN if `a` is not finite.
pub fn decompose<T: Field>(a: View<T>, values: &mut [f64], vectors: Vectors<T>) -> Result<()> {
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
    qr.multiply(&mut left, false)
}

/// The rows of `columns` are the columns of a matrix that is not wide.
fn nearly_square<T: Field>(
    mut columns: Matrix<T>,
    values: &mut [f64],
    mut vectors: Vectors<T>,
) -> Result<()> {
    let (len, size) = (columns.columns, columns.rows);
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
    let wanted = match &vectors {
        None => ComputeSvdVectors::No,
        Some([left, _]) if left.rows > size => ComputeSvdVectors::Full,
        Some(_) => ComputeSvdVectors::Thin,
    };
    let mut found = Buffer::<T>::zeroed(size)?;
    let scratch = svd_scratch::<T>(len, size, wanted, wanted, Par::Seq, Default::default());
    iterate(scratch, len * size, &mut |stack| {
        let a = MatRef::from_column_major_slice(&columns.data, len, size);
        let found = ColMut::from_slice_mut(&mut found).as_diagonal_mut();
        let (u, v) = vectors.as_mut().map(|[u, v]| (as_columns(u), as_columns(v))).unzip();
        svd(a, found, u, v, Par::Seq, stack, Default::default()).is_ok()
    })?;
    values.iter_mut().zip(found.iter()).for_each(|(y, &x)| *y = Scalar::re(x) * unit);
    if let Some([_, right]) = vectors.as_mut().filter(|_| T::COMPLEX) {
        for row in 0..size {
            right.row(row).iter_mut().for_each(|x| *x = x.conjugate());
        }
    }
    Ok(())
}

fn as_columns<'a, T>(block: &'a mut Block<T>) -> MatMut<'a, T> {
    MatMut::from_column_major_slice_with_stride_mut(
        block.data,
        block.columns,
        block.rows,
        block.stride,
    )
}
