//! Checks faer's eigenvectors, and finds the wrong ones again by inverse iteration.
//!
//! faer's back substitution overflows for a nearly defective matrix, and takes a real matrix's
//! small complex eigenvalues for repeated ones. Its eigenvalues are sound in both cases.

use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as turning_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as turn,
};
use faer::{Conj, MatMut, MatRef, Par};
use tenvoy_runtime::{Buffer, Result, checkpoint};
use tenvoy_tensor::c128;

use crate::iteration::iterate;
use crate::matrix::{Matrix, View};
use crate::scalar::{Scalar, largest_part};
use crate::vectors::{dot, normalize, scale, subtract_multiple};

/// The rows of `columns` are the columns of the matrix, whose largest element is near 1. The rows
/// of `vectors` belong to `values`.
pub fn mend(columns: Matrix<c128>, values: &[c128], vectors: &mut [c128]) -> Result<()> {
    let size = values.len();
    let norm = dot(&columns.data, &columns.data).re.sqrt();
    for vector in vectors.chunks_exact_mut(size) {
        if normalize(vector).is_err() {
            vector.fill(c128::ZERO);
        }
    }
    let mut residuals = Matrix::product(View::new(vectors, size, size), columns.view())?;
    let allowed = (size as f64 + 8.0) * 4.0 * f64::EPSILON * norm;
    let (mut wrong, mut count) = (Buffer::<u32>::zeroed(size)?, 0);
    for (index, residual) in residuals.data.chunks_exact_mut(size).enumerate() {
        let vector = &vectors[index * size..][..size];
        subtract_multiple(residual, values[index], vector);
        let length = dot(vector, vector).re.sqrt();
        if length == 0.0 || dot(residual, residual).re.sqrt() > allowed * length {
            (wrong[count], count) = (index as u32, count + 1);
        }
    }
    drop(residuals);
    if count == 0 { Ok(()) } else { replace(columns, norm, values, &wrong[..count], vectors) }
}

#[cold]
fn replace(
    mut columns: Matrix<c128>,
    norm: f64,
    values: &[c128],
    wrong: &[u32],
    vectors: &mut [c128],
) -> Result<()> {
    /// How many of the Hessenberg form's reflections faer joins.
    const GROUP: usize = 8;
    let size = values.len();
    let group = GROUP.min(size - 1);
    let mut joined = Buffer::<c128>::zeroed(group * (size - 1))?;
    let scratch = hessenberg_in_place_scratch::<c128>(size, group, Par::Seq, Default::default());
    iterate(scratch, size * size, &mut |stack| {
        let a = MatMut::from_column_major_slice_mut(&mut columns.data, size, size);
        let joined = MatMut::from_column_major_slice_mut(&mut joined, group, size - 1);
        hessenberg_in_place(a, joined, Par::Seq, stack, Default::default());
        true
    })?;
    let hessenberg = Matrix::copy_of(columns.view().transposed())?;
    let mut found = Matrix::zeros(wrong.len(), size)?;
    for (row, &index) in wrong.iter().enumerate() {
        let (value, floor) = (values[index as usize], f64::EPSILON * norm);
        let triangle = eliminated(hessenberg.view(), value)?;
        substitute(&triangle, floor, index, found.block().row(row));
    }
    iterate(turning_scratch::<c128>(size - 1, group, wrong.len()), size * size, &mut |stack| {
        let a = MatRef::from_column_major_slice(&columns.data, size, size);
        let joined = MatRef::from_column_major_slice(&joined, group, size - 1);
        let found = MatMut::from_column_major_slice_mut(&mut found.data, size, wrong.len());
        let (basis, found) =
            (a.submatrix(1, 0, size - 1, size - 1), found.subrows_mut(1, size - 1));
        turn(basis, joined, Conj::No, found, Par::Seq, stack);
        true
    })?;
    for (row, &index) in wrong.iter().enumerate() {
        vectors[index as usize * size..][..size].copy_from_slice(found.block().row(row));
    }
    Ok(())
}

/// A matrix whose upper triangle is that of the elimination of `hessenberg - value`.
fn eliminated(hessenberg: View<c128>, value: c128) -> Result<Matrix<c128>> {
    let (size, mut shifted) = (hessenberg.rows, Matrix::copy_of(hessenberg)?);
    shifted.data.iter_mut().step_by(size + 1).for_each(|x| *x -= value);
    for step in 0..size - 1 {
        let (row, next) = shifted.data[step * size..][..2 * size].split_at_mut(size);
        let (row, next) = (&mut row[step..], &mut next[step..]);
        if next[0].size() > row[0].size() {
            row.swap_with_slice(next);
        }
        if row[0] != c128::ZERO {
            subtract_multiple(next, next[0].over(row[0]), row);
        }
    }
    checkpoint(2 * size * size)?;
    Ok(shifted)
}

/// Solves with the nearly singular triangle, which magnifies the eigenvector's direction.
///
/// The right side differs for each `seed`, so that a repeated eigenvalue gets independent vectors.
fn substitute(triangle: &Matrix<c128>, floor: f64, seed: u32, x: &mut [c128]) {
    let (size, mut unit) = (x.len(), 1.0);
    for step in (0..size).rev() {
        let row = &triangle.data[step * size..][step..size];
        let side = libm::sin(f64::from(seed + 1) * (step * step + 1) as f64) * unit;
        let known: c128 = row[1..].iter().zip(&x[step + 1..]).map(|(a, b)| a * b).sum();
        let pivot = if row[0].size() < floor { c128::new(floor, 0.0) } else { row[0] };
        x[step] = (side - known).over(pivot);
        // Only the direction matters, so the solution and the right side shrink together.
        if x[step].size() > 1e100 {
            let factor = 1.0 / largest_part(x);
            scale(x, factor);
            unit *= factor;
        }
    }
}
