//! Singular values, for the spectral and nuclear norms.

use tenvoy_tensor::prelude::*;

/// Jacobi's method converges in about ten.
const MAX_SWEEPS: usize = 60;

/// The singular values of each real matrix, from the greatest down.
pub fn singular_values(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let x = args.tensor(0)?;
        let &[.., rows, columns] = x.shape() else {
            bail!(Input, "expected matrices, got shape {:?}", x.shape())
        };
        ensure!(x.dtype().is_float(), Type, "expected floats, got {}", x.dtype());
        let wide =
            if rows > columns { x.moved_axis(x.rank() - 1, x.rank() - 2)? } else { x.clone() };
        let (wide, count, len) =
            (wide.contiguous_as(DType::F64)?, rows.min(columns), rows.max(columns));
        let values = Tensor::build(&wide.shape()[..x.rank() - 1], |out: &mut [f64]| {
            parallel::for_chunks(out, count, count * len, |first, out| {
                let mut matrix = Buffer::from_slice(&wide.slice()[first * len..][..count * len])?;
                orthogonal_lengths(&mut matrix, len, out)
            })
        })?;
        crate::sort::sorted(&values, true)?.cast(x.dtype())
    })
}

/// Turns pairs of rows until all are orthogonal, when their lengths are the singular values.
fn orthogonal_lengths(matrix: &mut [f64], len: usize, out: &mut [f64]) -> Result<()> {
    if !matrix.iter().all(|value| value.is_finite()) {
        out.fill(f64::NAN);
        return Ok(());
    }
    let scale = matrix.iter().fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
    matrix.iter_mut().for_each(|value| *value /= scale);
    for _ in 0..MAX_SWEEPS {
        let mut settled = true;
        for second in 1..out.len() {
            let (earlier, rest) = matrix.split_at_mut(second * len);
            for first in earlier.chunks_exact_mut(len) {
                settled &= !turn(first, &mut rest[..len]);
            }
            checkpoint(second * len)?;
        }
        if settled {
            break;
        }
    }
    for (out, row) in out.iter_mut().zip(matrix.chunks_exact(len)) {
        *out = dot(row, row).sqrt() * scale;
    }
    Ok(())
}

/// Makes two rows orthogonal, and tells whether they were not.
fn turn(a: &mut [f64], b: &mut [f64]) -> bool {
    let (aa, bb, ab) = (dot(a, a), dot(b, b), dot(a, b));
    if ab.abs() <= f64::EPSILON * (a.len() as f64 * aa * bb).sqrt().max(f64::EPSILON.powi(3)) {
        return false;
    }
    let ratio = (bb - aa) / (2.0 * ab);
    let tangent = ratio.signum() / (ratio.abs() + (1.0 + ratio * ratio).sqrt());
    let cosine = 1.0 / (1.0 + tangent * tangent).sqrt();
    for (a, b) in a.iter_mut().zip(b) {
        (*a, *b) = (cosine * (*a - tangent * *b), cosine * (*b + tangent * *a));
    }
    true
}

/// In eight sums, which the compiler can keep in vectors.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
