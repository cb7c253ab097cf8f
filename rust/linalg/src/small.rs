//! Gaussian elimination and the Cholesky factor, for a real matrix of a few rows, whose time would otherwise go to
//! allocations and to the starts and ends of loops.
//!
//! Each row is padded to the same width and updated whole, so no loop over a row is left.

use std::array::from_fn;

use tenvoy_kernels::vectorized;

use crate::matrix::Block;

/// The most rows, and the most right sides.
pub const SMALL: usize = 8;

/// Gives the pivots, with signs that make their product the determinant. Overwrites `sides`, which
/// may have no columns, with the solution of `a * solution = sides`.
pub fn eliminate(a: &[f64], sides: &mut Block<f64>) -> [f64; SMALL] {
    vectorized!(_ => match sides.rows.max(sides.columns) {
        0..=4 => padded::<4>(a, sides),
        _ => padded::<SMALL>(a, sides),
    })
}

#[inline(always)]
fn padded<const N: usize>(a: &[f64], sides: &mut Block<f64>) -> [f64; SMALL] {
    let (size, count, mut pivots) = (sides.rows.min(N), sides.columns, [1.0; SMALL]);
    let (mut u, mut x) = ([[0.0; N]; N], [[0.0; N]; N]);
    for row in 0..size {
        u[row] = widened(&a[row * size..][..size]);
        x[row] = widened(sides.row(row));
    }
    // What a step leaves to the left of the diagonal is never read.
    for step in 0..size {
        let (mut best, mut most) = (step, 0);
        for row in step..size {
            // As in `lu`, a NaN counts as the largest.
            let bits = u[row][step].abs().to_bits();
            (best, most) = if bits > most { (row, bits) } else { (best, most) };
        }
        let (top, known) = (u[best], x[best]);
        (u[best], x[best]) = (u[step], x[step]);
        (u[step], x[step]) = (top, known);
        let pivot = u[step][step];
        pivots[step] = if best == step { pivot } else { -pivot };
        for row in step + 1..size {
            let factor = if pivot == 0.0 { 0.0 } else { u[row][step] / pivot };
            u[row] = less(u[row], factor, &top);
            if count > 0 {
                x[row] = less(x[row], factor, &known);
            }
        }
    }
    for row in (0..if count > 0 { size } else { 0 }).rev() {
        let mut rest = x[row];
        for later in (row + 1..size).rev() {
            rest = less(rest, u[row][later], &x[later]);
        }
        x[row] = from_fn(|at| rest[at] / u[row][row]);
        narrow(&x[row], sides.row(row));
    }
    pivots
}

/// As `cholesky::factor`, from `a` to `out`. Gives the row at which it failed, if it did.
pub fn cholesky(a: &[f64], out: &mut Block<f64>) -> Option<usize> {
    vectorized!(_ => match out.rows {
        0..=4 => padded_cholesky::<4>(a, out),
        _ => padded_cholesky::<SMALL>(a, out),
    })
}

#[inline(always)]
fn padded_cholesky<const N: usize>(a: &[f64], out: &mut Block<f64>) -> Option<usize> {
    let (size, mut r) = (out.rows.min(N), [[0.0; N]; N]);
    for step in 0..size {
        let mut row = widened(&a[step * size..][..size]);
        for earlier in &r[..step] {
            row = less(row, earlier[step], earlier);
        }
        r[step] = row;
        let square = r[step][step];
        if square <= 0.0 {
            return Some(step);
        }
        let (root, factor) = (square.sqrt(), 1.0 / square.sqrt());
        r[step] = from_fn(|at| if at > step { row[at] * factor } else { 0.0 });
        narrow(&r[step], out.row(step));
        out.row(step)[step] = root;
    }
    None
}

#[inline(always)]
fn widened<const N: usize>(row: &[f64]) -> [f64; N] {
    from_fn(|at| row.get(at).copied().unwrap_or(0.0))
}

/// Written out, since a copy of unknown length is a call, which in WebAssembly leaves the module.
#[inline(always)]
fn narrow<const N: usize>(row: &[f64; N], out: &mut [f64]) {
    for at in 0..N {
        if at < out.len() {
            out[at] = row[at];
        }
    }
}

#[inline(always)]
fn less<const N: usize>(row: [f64; N], factor: f64, other: &[f64; N]) -> [f64; N] {
    from_fn(|at| row[at] - factor * other[at])
}
