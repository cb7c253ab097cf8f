//! Eigenvalues and eigenvectors. Each vector is written as a row.

use bytemuck::cast_slice;
use faer::linalg::evd::{self, ComputeEigenvectors, EvdParams};
use faer::{ColMut, MatMut, MatRef, Par, Spec};
use tenvoy_runtime::{Buffer, Result, checkpoint, ensure, error};
use tenvoy_tensor::c128;

use crate::balance::Balance;
use crate::iteration::{Field, iterate};
use crate::matrix::{Block, Matrix, View};
use crate::mend::mend;
use crate::reductions::Tridiagonal;
use crate::scalar::{Scalar, largest_part};
use crate::sweeps::Diagonals;
use crate::vectors::{divide, dot, normalize, scale};

fn wanted<T>(vectors: &[T]) -> ComputeEigenvectors {
    if vectors.is_empty() { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes }
}

fn as_columns<T>(vectors: &mut [T], size: usize) -> Option<MatMut<'_, T>> {
    (!vectors.is_empty()).then(|| MatMut::from_column_major_slice_mut(vectors, size, size))
}

/// Reads the lower triangle of a Hermitian matrix. Writes the values from the least up, and the
/// vectors unless there is no room for any. All are NaN if the triangle is not finite.
pub fn hermitian<T: Scalar>(a: View<T>, values: &mut [f64], vectors: &mut [T]) -> Result<()> {
    let (size, mut columns) = (a.rows, Matrix::for_overwrite(a.rows, a.rows)?);
    for (index, column) in columns.data.chunks_exact_mut(size).enumerate() {
        for (row, value) in column.iter_mut().enumerate() {
            *value = if row > index { a.at(row, index) } else { T::ZERO };
        }
        column[index] = T::new(a.at(index, index).re(), 0.0);
        checkpoint(2 * size)?;
    }
    let Ok(unit) = normalize(&mut columns.data) else {
        values.fill(f64::NAN);
        vectors.fill(T::new(f64::NAN, f64::NAN));
        return Ok(());
    };
    let mut beside = Buffer::for_overwrite(size)?;
    let reduced = Tridiagonal::new(columns, values, &mut beside)?;
    let mut rows = Block::new(vectors, vectors.len() / size, size);
    if rows.rows > 0 {
        rows.set_diagonal(T::ONE);
        reduced.q().form_bordered(&mut rows)?;
    }
    let vectors = [rows.as_floats(), Block::new(&mut [], 0, 0)];
    Diagonals::new(values, &mut beside, vectors)?.find_eigenvalues()?;
    scale(values, unit);
    Ok(())
}

/// Writes the values of any square matrix, and the vectors unless there is no room for any.
///
/// As in LAPACK, each vector has length 1 and its largest element is real.
pub fn general<T: Scalar>(a: View<T>, values: &mut [c128], vectors: &mut [c128]) -> Result<()> {
    let (size, mut copy) = (a.rows, Matrix::copy_of(a)?);
    ensure!(largest_part(&copy.data).is_finite(), LinAlg, "the matrix holds an infinity or a NaN");
    let balance = Balance::new(&mut copy)?;
    let mut columns = Matrix::copy_of(copy.view().transposed())?;
    drop(copy);
    let unit = normalize(&mut columns.data).map_err(|_| error!(LinAlg, "the matrix overflows"))?;
    if T::COMPLEX {
        of_complex(cast_slice(&columns.data), values, vectors)?;
    } else {
        of_real(cast_slice(&columns.data), values, vectors)?;
    }
    // faer does not report a Schur iteration that gave up, but it leaves values unwritten.
    ensure!(largest_part(values).is_finite(), LinAlg, "the iteration did not converge");
    if !vectors.is_empty() {
        let widened = |at: usize| c128::new(columns.data[at].re(), columns.data[at].im());
        let data = Buffer::from_fn(size * size, widened)?;
        mend(Matrix { data, rows: size, columns: size }, values, vectors)?;
    }
    scale(values, unit);
    let mut scratch = Buffer::zeroed(size)?;
    for vector in vectors.chunks_exact_mut(size) {
        balance.undo(vector, &mut scratch);
        normalize(vector).map_err(|_| error!(LinAlg, "an eigenvector overflows"))?;
        let largest = vector.iter().copied().max_by_key(|x| x.norm_sqr().to_bits());
        divide(vector, largest.unwrap_or(c128::ONE));
        scale(vector, 1.0 / dot(vector, vector).re.sqrt());
        checkpoint(64 * size)?;
    }
    // A real matrix's pairs of vectors stay conjugate, though one of a pair was mended.
    let mut first = 0;
    while !T::COMPLEX && (first + 1) * size < vectors.len() {
        let is_pair = values[first].im != 0.0;
        for at in (first * size..(first + 1) * size).filter(|_| is_pair) {
            vectors[at + size] = vectors[at].conj();
        }
        first += 1 + usize::from(is_pair);
    }
    Ok(())
}

/// faer's own choice for these sizes is zero when it is built without `std`.
extern "C" fn deflation_window(size: usize, _: usize) -> usize {
    match size {
        0..30 => 2,
        30..60 => 4,
        60..150 => 10,
        150..590 => size / size.ilog2() as usize,
        590..3000 => 96,
        _ => 192,
    }
}

fn settings<T: Field>() -> Spec<EvdParams, T> {
    let mut settings = Spec::<EvdParams, T>::default();
    settings.config.schur.recommended_deflation_window = deflation_window;
    // Many shifts at once pay through matrix products, which faer has slowly in WebAssembly.
    if cfg!(target_arch = "wasm32") {
        settings.config.schur.blocking_threshold = 130;
    }
    settings
}

fn of_complex(columns: &[c128], values: &mut [c128], vectors: &mut [c128]) -> Result<()> {
    let (size, left) = (values.len(), ComputeEigenvectors::No);
    values.fill(c128::new(f64::NAN, 0.0));
    let scratch = evd::evd_scratch::<c128>(size, left, wanted(vectors), Par::Seq, settings());
    iterate(scratch, size * size, &mut |stack| {
        let a = MatRef::from_column_major_slice(columns, size, size);
        let values = ColMut::from_slice_mut(values).as_diagonal_mut();
        evd::evd_cplx(a, values, None, as_columns(vectors, size), Par::Seq, stack, settings())
            .is_ok()
    })
}

fn of_real(columns: &[f64], values: &mut [c128], vectors: &mut [c128]) -> Result<()> {
    let (size, left) = (values.len(), ComputeEigenvectors::No);
    let (mut parts, mut packed) =
        (Buffer::filled(2 * size, f64::NAN)?, Buffer::zeroed(vectors.len())?);
    let (re, im) = parts.split_at_mut(size);
    let scratch = evd::evd_scratch::<f64>(size, left, wanted(vectors), Par::Seq, settings());
    iterate(scratch, size * size, &mut |stack| {
        let a = MatRef::from_column_major_slice(columns, size, size);
        let [re, im] =
            [&mut *re, &mut *im].map(|part| ColMut::from_slice_mut(part).as_diagonal_mut());
        let right = as_columns(&mut packed, size);
        evd::evd_real(a, re, im, None, right, Par::Seq, stack, settings()).is_ok()
    })?;
    let mut is_second = false;
    for index in 0..size {
        values[index] = c128::new(re[index], im[index]);
        // The two vectors of a conjugate pair are stored as the first one's two parts.
        let is_first = im[index] != 0.0 && !is_second && index + 1 < size;
        for at in (index * size..(index + 1) * size).filter(|_| !packed.is_empty()) {
            vectors[at] = match (is_first, is_second) {
                (true, _) => c128::new(packed[at], packed[at + size]),
                (_, true) => vectors[at - size].conj(),
                _ => c128::new(packed[at], 0.0),
            };
        }
        is_second = is_first;
    }
    Ok(())
}
