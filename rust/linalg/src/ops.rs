//! The ops. Each takes matrices in its inputs' last two axes, and gives results in their dtype.

use bytemuck::cast_slice_mut;
use tenvoy_tensor::prelude::*;

use crate::batch::Output::{Complex, Count, Own, Real};
use crate::batch::{Axes, Batch};
use crate::lu::{self, Lu, times_power_of_two};
use crate::matrix::Block;
use crate::qr::Qr;
use crate::scalar::{Scalar, largest_part};
use crate::triangular::{Triangle, has_zero_on_diagonal};
use crate::{cholesky, eigen, least_squares, svd};

pub const OPS: &[Entry] = &[
    Entry::fresh("cholesky", cholesky).like_first().in_single(),
    Entry::fresh("cofactors", cofactors).like_first().in_single(),
    Entry::fresh("determinant", determinant).dtype(DTypeRule::Like(0)).in_single(),
    Entry::fresh("eig", eig).dtype(DTypeRule::Complex).in_single(),
    Entry::fresh("eigh", eigh).dtype(DTypeRule::Real).in_single(),
    Entry::fresh("inverse", inverse).like_first().in_single(),
    Entry::fresh("least_squares", least_squares).in_single(),
    Entry::fresh("log_determinant", log_determinant).dtype(DTypeRule::Like(0)).in_single(),
    Entry::fresh("qr", qr).like_first().in_single(),
    Entry::fresh("solve", solve).in_single(),
    Entry::fresh("solve_triangular", solve_triangular).in_single(),
    Entry::fresh("svd", svd).dtype(DTypeRule::Real).in_single(),
];

/// Evaluates the expression with `T` as the kind of number that the batch holds.
macro_rules! match_kind {
    ($batch:expr, $T:ident => $body:expr) => {
        if $batch.is_complex() {
            type $T = c128;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}

fn block<T: Scalar>(floats: &mut [f64], rows: usize, columns: usize) -> Block<'_, T> {
    Block::new(cast_slice_mut(floats), rows, columns)
}

fn refuse_singular(singular: bool) -> Result<()> {
    ensure!(!singular, LinAlg, "the matrix is singular");
    Ok(())
}

/// `(a)`: the upper `r` with `r^H r = a`, from the upper triangle of `a`.
fn cholesky(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let a = Batch::square(args.tensor(0)?)?;
        a.map([Own(Axes::Matrix(a.rows, a.rows))], &|index, [r]| {
            match_kind!(a, T => cholesky::factor::<T>(a.elements(index), &mut block(r, a.rows, a.rows)))
        })
    })
}

fn determinant(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let a = Batch::square(args.tensor(0)?)?;
        a.map([Own(Axes::None)], &|index, [out]| {
            match_kind!(a, T => {
                let (product, exponent) = lu::determinant::<T>(a.elements(index), a.rows)?;
                cast_slice_mut(out)[0] = times_power_of_two(product, exponent);
            });
            Ok(())
        })
    })
}

/// `(a)`: the determinant's sign, and the logarithm of its magnitude.
fn log_determinant(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let a = Batch::square(args.tensor(0)?)?;
        a.map([Own(Axes::None), Real(Axes::None)], &|index, [sign, log]| {
            match_kind!(a, T => {
                let (product, exponent) = lu::determinant::<T>(a.elements(index), a.rows)?;
                let magnitude = product.magnitude();
                log[0] = libm::log(magnitude) + f64::from(exponent) * std::f64::consts::LN_2;
                cast_slice_mut(sign)[0] = match magnitude {
                    0.0 => product,
                    f64::INFINITY if !T::COMPLEX => T::new(product.re().signum(), 0.0),
                    _ => product.over(T::new(magnitude, 0.0)),
                };
            });
            Ok(())
        })
    })
}

/// `(a)`: the derivative of the determinant by each element, whether `a` is singular or not.
fn cofactors(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let a = Batch::square(args.tensor(0)?)?;
        a.map([Own(Axes::Columns(a.rows, a.rows))], &|index, [out]| {
            match_kind!(a, T => Lu::<T>::new(a.view(index))?.adjugate(&mut block(out, a.rows, a.rows)))
        })
    })
}

/// `(a){checked}`. Unless it is checked, a singular matrix gives infinities and NaN.
fn inverse(attrs: &mut Attrs) -> Result<Op> {
    let checked = attrs.take_or("checked", true)?;
    Op::new(move |args| {
        let a = Batch::square(args.tensor(0)?)?;
        a.map([Own(Axes::Matrix(a.rows, a.rows))], &|index, [out]| {
            match_kind!(a, T => {
                let singular = lu::invert::<T>(a.elements(index), &mut block(out, a.rows, a.rows))?;
                refuse_singular(checked && singular)
            })
        })
    })
}

/// `(a, b)`: the `x` with `a x = b`.
fn solve(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let [a, b] = Batch::system(args.tensor(0)?, args.tensor(1)?, Batch::square)?;
        a.map([Own(Axes::Matrix(b.rows, b.columns))], &|index, [x]| {
            match_kind!(a, T => {
                let mut x = block::<T>(x, b.rows, b.columns);
                x.data.copy_from_slice(b.elements(index));
                refuse_singular(lu::solve(a.elements(index), &mut x)?)
            })
        })
    })
}

/// `(a, b){upper, unit, checked}`: as `solve`, from one triangle of `a`.
fn solve_triangular(attrs: &mut Attrs) -> Result<Op> {
    let (upper, unit) = (attrs.take_or("upper", false)?, attrs.take_or("unit", false)?);
    let checked = attrs.take_or("checked", true)? && !unit;
    Op::new(move |args| {
        let [a, b] = Batch::system(args.tensor(0)?, args.tensor(1)?, Batch::square)?;
        a.map([Own(Axes::Matrix(b.rows, b.columns))], &|index, [x]| {
            match_kind!(a, T => {
                let mut x = block::<T>(x, b.rows, b.columns);
                refuse_singular(checked && has_zero_on_diagonal::<T>(a.view(index)))?;
                x.data.copy_from_slice(b.elements(index));
                Triangle { upper, unit }.solve(a.view(index), &mut x)
            })
        })
    })
}

/// `(a){vectors, complete}`: `r`, and with `vectors` also `q`, which is square if `complete`.
fn qr(attrs: &mut Attrs) -> Result<Op> {
    let (vectors, complete) = (attrs.take_or("vectors", true)?, attrs.take_or("complete", false)?);
    Op::new(move |args| {
        let a = Batch::new(args.tensor(0)?)?;
        let inner = if complete { a.rows } else { a.rows.min(a.columns) };
        let count = if vectors { inner } else { 0 };
        let outputs = [Own(Axes::Matrix(inner, a.columns)), Own(Axes::Columns(a.rows, count))];
        let results = a.map(outputs, &|index, [r, q]| {
            match_kind!(a, T => {
                let qr = Qr::<T>::new(a.view(index))?;
                qr.write_r(&mut block(r, inner, a.columns))?;
                let mut q = block::<T>(q, count, a.rows);
                q.set_diagonal(T::ONE);
                if vectors { qr.q().form(&mut q) } else { Ok(()) }
            })
        });
        first_unless(vectors, results?)
    })
}

fn first_unless(all: bool, mut results: Vec<Tensor>) -> Result<Vec<Tensor>> {
    results.truncate(if all { results.len() } else { 1 });
    Ok(results)
}

/// NumPy's SVD raises for a NaN, and gives NaN for an infinity.
fn refuse_nan<T: Scalar>(a: &Batch, index: usize) -> Result<()> {
    ensure!(!largest_part::<T>(a.elements(index)).is_nan(), LinAlg, "the matrix holds a NaN");
    Ok(())
}

/// `(a){vectors, complete, checked}`: the singular values, and with `vectors` also `u` and `v^H`,
/// which are square if `complete`. Unless it is checked, a NaN gives NaN.
fn svd(attrs: &mut Attrs) -> Result<Op> {
    let (vectors, complete) = (attrs.take_or("vectors", true)?, attrs.take_or("complete", false)?);
    let checked = attrs.take_or("checked", true)?;
    Op::new(move |args| {
        let a = Batch::new(args.tensor(0)?)?;
        let (rows, columns, count) = (a.rows, a.columns, a.rows.min(a.columns));
        let [left, right] = match (vectors, complete) {
            (false, _) => [0, 0],
            (true, false) => [count, count],
            (true, true) => [rows, columns],
        };
        let (u, vh) = (Own(Axes::Columns(rows, left)), Own(Axes::Matrix(right, columns)));
        let results = a.map([Real(Axes::Vector(count)), u, vh], &|index, [values, u, vh]| {
            match_kind!(a, T => {
                if checked {
                    refuse_nan::<T>(&a, index)?;
                }
                let blocks = vectors.then(|| [block(u, left, rows), block(vh, right, columns)]);
                svd::decompose::<T>(a.view(index), values, blocks)
            })
        });
        first_unless(vectors, results?)
    })
}

/// `(a){vectors}`: the eigenvalues of a Hermitian matrix, from its lower triangle, and its vectors.
fn eigh(attrs: &mut Attrs) -> Result<Op> {
    let vectors = attrs.take_or("vectors", true)?;
    Op::new(move |args| {
        let a = Batch::square(args.tensor(0)?)?;
        let columns = Axes::Columns(a.rows, if vectors { a.rows } else { 0 });
        let results = a.map([Real(Axes::Vector(a.rows)), Own(columns)], &|index, [values, out]| {
            match_kind!(a, T => eigen::hermitian::<T>(a.view(index), values, cast_slice_mut(out)))
        });
        first_unless(vectors, results?)
    })
}

/// `(a){vectors}`: the eigenvalues and vectors of any square matrix, which are always complex.
fn eig(attrs: &mut Attrs) -> Result<Op> {
    let vectors = attrs.take_or("vectors", true)?;
    Op::new(move |args| {
        let a = Batch::square(args.tensor(0)?)?;
        let columns = Axes::Columns(a.rows, if vectors { a.rows } else { 0 });
        let outputs = [Complex(Axes::Vector(a.rows)), Complex(columns)];
        let results = a.map(outputs, &|index, [values, out]| {
            let (values, out) = (cast_slice_mut(values), cast_slice_mut(out));
            match_kind!(a, T => eigen::general::<T>(a.view(index), values, out))
        });
        first_unless(vectors, results?)
    })
}

/// `(a, cutoff, b?)`: the least-squares solution or with no `b` the pseudo-inverse, the rank, and
/// the singular values. Those at or below `cutoff` times the greatest count as zero.
fn least_squares(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (a, b) = match args.optional(2)? {
            Some(b) => Batch::system(args.tensor(0)?, b, Batch::new).map(|[a, b]| (a, Some(b)))?,
            None => (Batch::new(args.tensor(0)?)?, None),
        };
        let cutoffs = args.tensor(1)?.broadcast_to(a.outer())?.contiguous_as(DType::F64)?;
        let sides = b.as_ref().map_or(a.rows, |b| b.columns);
        let values = Real(Axes::Vector(a.rows.min(a.columns)));
        a.map([Own(Axes::Matrix(a.columns, sides)), Count, values], &|index, [x, rank, values]| {
            rank[0] = match_kind!(a, T => {
                refuse_nan::<T>(&a, index)?;
                let (b, mut x) = (b.as_ref().map(|b| b.view(index)), block(x, a.columns, sides));
                least_squares::solve::<T>(a.view(index), b, cutoffs.slice()[index], &mut x, values)?
            }) as f64;
            Ok(())
        })
    })
}
