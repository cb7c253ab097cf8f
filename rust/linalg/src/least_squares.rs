//! The shortest solution that leaves the least residual, and the pseudo-inverse.

use tenvoy_runtime::Result;

use crate::matrix::{Block, Matrix, View, add_product};
use crate::qr::Qr;
use crate::scalar::Scalar;
use crate::svd;
use crate::triangular::Triangle;
use crate::vectors::divide;

/// Writes the solution for the right sides `b`, or with none the pseudo-inverse, over the zeros of
/// `x`. Writes the singular values too, and gives how many are above `cutoff` times the greatest.
pub fn solve<T: Scalar>(
    a: View<T>,
    b: Option<View<T>>,
    cutoff: f64,
    x: &mut Block<T>,
    values: &mut [f64],
) -> Result<usize> {
    let (rows, columns, count) = (a.rows, a.columns, values.len());
    let Some(b) = b.filter(|_| rows >= columns) else { return by_svd(a, b, cutoff, x, values) };
    // With full rank, which is usual, the triangle gives the solution and no vectors are needed.
    let (qr, mut sides) = (Qr::new(a)?, Matrix::copy_of(b.transposed())?);
    qr.q().multiply(&mut sides.block(), true)?;
    let (r, turned) = (qr.square_r()?, sides.view().transposed().part(0..columns, 0..b.columns));
    svd::decompose(r.view(), values, None)?;
    if rank(values, cutoff) < count {
        return by_svd(r.view(), Some(turned), cutoff, x, values);
    }
    x.copy_from(turned)?;
    Triangle::UPPER.solve(r.view(), x)?;
    Ok(count)
}

/// A NaN counts, so that it reaches the solution.
fn rank(values: &[f64], cutoff: f64) -> usize {
    values.iter().filter(|&&value| value.is_nan() || value > cutoff.max(0.0) * values[0]).count()
}

fn by_svd<T: Scalar>(
    a: View<T>,
    b: Option<View<T>>,
    cutoff: f64,
    x: &mut Block<T>,
    values: &mut [f64],
) -> Result<usize> {
    let count = values.len();
    let (mut left, mut right) = (Matrix::zeros(count, a.rows)?, Matrix::zeros(count, a.columns)?);
    svd::decompose(a, values, Some([left.block(), right.block()]))?;
    let rank = rank(values, cutoff);
    let left = left.view().part(0..rank, 0..a.rows).conjugated();
    let mut shares = match b {
        Some(b) => Matrix::product(left, b)?,
        None => Matrix::copy_of(left)?,
    };
    for (row, &value) in values[..rank].iter().enumerate() {
        divide(shares.block().row(row), T::new(value, 0.0));
    }
    add_product(x, 1.0, right.view().part(0..rank, 0..a.columns).adjoint(), shares.view())?;
    Ok(rank)
}
