//! Running sums and products.

use bytemuck::Pod;
use num_complex::Complex64;
use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Result, checkpoint};

use super::{Extents, TASK_LEN, checkpoint_at};

/// An element type, and the wider one that its running value is kept in.
pub trait Running: Pod + Send + Sync {
    type Total: Copy + Sync;
    const ZERO: Self::Total;
    const ONE: Self::Total;

    fn plus(total: Self::Total, value: Self) -> Self::Total;
    fn times(total: Self::Total, value: Self) -> Self::Total;
    fn narrowed(total: Self::Total) -> Self;
}

macro_rules! running {
    ($($type:ty, $total:ty, $zero:expr, $one:expr, |$a:ident, $b:ident| $sum:expr, $product:expr, $narrow:expr;)+) => {$(
        impl Running for $type {
            type Total = $total;
            const ZERO: $total = $zero;
            const ONE: $total = $one;

            #[inline(always)]
            fn plus($a: $total, $b: Self) -> $total {
                $sum
            }

            #[inline(always)]
            fn times($a: $total, $b: Self) -> $total {
                $product
            }

            #[inline(always)]
            fn narrowed($a: $total) -> Self {
                $narrow
            }
        }
    )+};
}

running! {
    f32, f64, 0.0, 1.0, |a, b| a + b as f64, a * b as f64, a as f32;
    f64, f64, 0.0, 1.0, |a, b| a + b, a * b, a;
    i32, i32, 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b), a;
    i64, i64, 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b), a;
    Complex64, Complex64, Complex64::ZERO, Complex64::ONE, |a, b| a + b, a * b, a;
}

#[derive(Clone, Copy)]
pub struct Scan {
    pub product: bool,
    /// Each result leaves out its own element.
    pub exclusive: bool,
    pub reverse: bool,
}

/// Scans along the middle axis. No extent may be zero.
pub fn scan<T: Running>(x: &[T], extents: Extents, how: Scan, out: &mut [T]) -> Result<()> {
    match how.product {
        true => scan_by(x, extents, how, out, T::ONE, T::times),
        false => scan_by(x, extents, how, out, T::ZERO, T::plus),
    }
}

fn scan_by<T: Running>(
    x: &[T],
    extents: Extents,
    Scan { exclusive, reverse, .. }: Scan,
    out: &mut [T],
    identity: T::Total,
    combine: impl Fn(T::Total, T) -> T::Total + Sync,
) -> Result<()> {
    let (Extents { len, inner, .. }, out) = (extents, Disjoint::new(out));
    // An exclusive scan is an inclusive one of all but the last, written one place further on.
    let (count, skipped) = (len - exclusive as usize, exclusive as usize);
    let (from, to, edge) = if reverse { (skipped, 0, len - 1) } else { (0, skipped, 0) };
    extents.for_strips(if inner == 1 { 6 } else { 2 }, &|planes, columns| {
        let width = columns.len();
        let mut totals = smallvec::SmallVec::<[T::Total; 4]>::from_elem(identity, width);
        for plane in planes {
            let at = |index: usize| (plane * len + index) * inner + columns.start;
            // SAFETY: tasks have different planes or different columns.
            let part = |index: usize, len: usize| unsafe { out.slice(at(index), len) };
            part(edge, width).fill(T::narrowed(identity));
            if inner == 1 {
                let mut total = identity;
                for done in (0..count).step_by(TASK_LEN) {
                    let len = TASK_LEN.min(count - done);
                    let first = if reverse { count - done - len } else { done };
                    let step = |(out, &value): (&mut T, &T)| {
                        total = combine(total, value);
                        *out = T::narrowed(total);
                    };
                    let pairs = part(to + first, len).iter_mut().zip(&x[at(from + first)..][..len]);
                    if reverse {
                        pairs.rev().for_each(step)
                    } else {
                        pairs.for_each(step)
                    }
                    if len == TASK_LEN {
                        checkpoint(len)?;
                    }
                }
                continue;
            }
            totals.fill(identity);
            for step in 0..count {
                let index = if reverse { count - 1 - step } else { step };
                let pairs = part(to + index, width).iter_mut().zip(&x[at(from + index)..][..width]);
                for ((out, &value), total) in pairs.zip(&mut totals[..]) {
                    *total = combine(*total, value);
                    *out = T::narrowed(*total);
                }
                checkpoint_at(step, width)?;
            }
        }
        Ok(())
    })
}
