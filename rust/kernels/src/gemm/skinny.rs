//! Products with so few rows or columns that packing the right side would cost more than the sums.

use std::mem::MaybeUninit;
use std::ops::Range;

use tenvoy_runtime::Result;
use tenvoy_runtime::parallel::{self, Disjoint};

use super::paths::SKINNY_ROWS;
use super::{Epilogue, Matrix, Store};
use crate::number::{Number, load, load_part, store_part};
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The output columns that are made at a time. Their sums live on the stack.
const RUN: usize = 1024;
/// The multiplications in a task. Fewer would not repay handing it to a thread.
const TASK: usize = 1 << 14;
/// Up to this length, much of a dot's time goes to adding up its lanes.
const SHORT_DOT: usize = 256;

/// The caller has checked the sizes, and that the rows of `a` are contiguous.
pub fn multiply<T: Number>(
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
    out_stride: usize,
    epilogue: &Epilogue<T>,
) -> Result<()> {
    let (depth, columns) = (b.rows, b.columns);
    let by_dots = b.strides[0] == 1;
    let out = Disjoint::new(out);
    let block = |rows: Range<usize>, left: usize, width: usize| {
        let mut space = [MaybeUninit::<T>::uninit(); RUN];
        space[..width].fill(MaybeUninit::new(T::ZERO));
        // SAFETY: the line above initialised these elements.
        let sums = unsafe { space[..width].assume_init_mut() };
        vectorized!(simd => for row in rows.clone() {
            let start = row * out_stride + left;
            // SAFETY: no other task has these columns of this row.
            let out = unsafe { out.slice(start, width) };
            if by_dots {
                dots(simd, a.row(row), &b.transposed(), left, sums);
            } else {
                scaled_rows(simd, a.row(row), &b, left, sums);
            }
            finish(simd, sums, out, epilogue, left, start);
        });
        Ok(())
    };
    if columns <= RUN && (a.rows * columns).saturating_mul(depth) <= TASK {
        return block(0..a.rows, 0, columns);
    }
    let shared = columns.div_ceil(parallel::threads()).next_multiple_of(64);
    let width = if by_dots { (TASK / depth).max(4) } else { shared }.min(RUN).min(columns);
    let height = (TASK / depth / width).max(SKINNY_ROWS).min(a.rows);
    let across = columns.div_ceil(width);
    let work = (height * width).saturating_mul(depth) / 8;
    parallel::for_each(a.rows.div_ceil(height) * across, work, |task| {
        let (top, left) = (task / across * height, task % across * width);
        block(top..a.rows.min(top + height), left, width.min(columns - left))
    })
}

/// Stores `sums` through the epilogue. `out` starts at that `column`, and that `offset` overall.
#[inline(always)]
pub fn finish<T: Number, S: Simd>(
    simd: S,
    sums: &[T],
    out: &mut [T],
    epilogue: &Epilogue<T>,
    column: usize,
    offset: usize,
) {
    let lanes = T::Vector::<S>::LEN;
    let bias = epilogue.bias.map(|bias| &bias[column..][..out.len()]);
    let residual = epilogue.residual.map(|residual| &residual[offset..][..out.len()]);
    let store =
        Store::new(out.as_mut_ptr(), 0, &Epilogue { bias, residual, ..*epilogue }, [true, false]);
    for at in (0..out.len()).step_by(lanes) {
        let len = lanes.min(out.len() - at);
        // SAFETY: the sums, the bias and the residual are as long as `out`.
        unsafe { store.tile(simd, [[load_part(simd, sums.as_ptr().add(at), len)]], [0], at, len) };
    }
    if epilogue.activation != Default::default() {
        T::activate(out, epilogue.activation);
    }
}

/// `sums[j]` is `a` times row `first + j` of `rows`.
#[inline(always)]
fn dots<T: Number, S: Simd>(simd: S, a: &[T], rows: &Matrix<T>, first: usize, sums: &mut [T]) {
    let lanes = T::Vector::<S>::LEN;
    let zero = T::Vector::<S>::splat(simd, T::ZERO);
    let is_short = T::HOT && (1..=SHORT_DOT).contains(&a.len()) && a.len().is_multiple_of(lanes);
    let done = if is_short { sums.len() / 4 * 4 } else { 0 };
    for (index, four) in sums[..done].as_chunks_mut().0.iter_mut().enumerate() {
        *four = four_dots(simd, a, rows, first + 4 * index);
    }
    for (index, sum) in sums.iter_mut().enumerate().skip(done) {
        let mut total = zero;
        // Summing in blocks keeps a long sum accurate.
        for (a, b) in a.chunks(4096).zip(rows.row(first + index).chunks(4096)) {
            let mut partial = [zero; 4];
            let whole = a.len() - a.len() % (4 * lanes);
            // SAFETY: the chunks have one length, and each load is within it.
            unsafe {
                for start in (0..whole).step_by(4 * lanes) {
                    for (part, sum) in partial.iter_mut().enumerate() {
                        let at = start + part * lanes;
                        *sum = T::mul_add::<S>(
                            load(simd, a.as_ptr().add(at)),
                            load(simd, b.as_ptr().add(at)),
                            *sum,
                        );
                    }
                }
                for at in (whole..a.len()).step_by(lanes) {
                    let len = lanes.min(a.len() - at);
                    let x = load_part(simd, a.as_ptr().add(at), len);
                    partial[0] =
                        T::mul_add::<S>(x, load_part(simd, b.as_ptr().add(at), len), partial[0]);
                }
            }
            total += (partial[0] + partial[1]) + (partial[2] + partial[3]);
        }
        *sum = total.reduce_sum();
    }
}

/// `a`, which is whole vectors, times four rows, whose lanes are added up together.
#[inline(always)]
fn four_dots<T: Number, S: Simd>(simd: S, a: &[T], rows: &Matrix<T>, first: usize) -> [T; 4] {
    let lanes = T::Vector::<S>::LEN;
    let start = |index: usize| rows.row(first + index)[..a.len()].as_ptr();
    let starts = [start(0), start(1), start(2), start(3)];
    let mut sums = [T::Vector::<S>::splat(simd, T::ZERO); 4];
    let mut at = 0;
    // As in the tiles, WebAssembly needs a long body with an exit after each step.
    'steps: loop {
        unrolled!(_step in [0, 1, 2, 3, 4, 5, 6, 7] {
            // SAFETY: each row is as long as `a`, which has another whole vector.
            unsafe {
                let part = load(simd, a.as_ptr().add(at));
                for row in 0..4 {
                    sums[row] = T::mul_add::<S>(part, load(simd, starts[row].add(at)), sums[row]);
                }
            }
            at += lanes;
            if at == a.len() {
                break 'steps;
            }
        });
    }
    let halves = [pair_sums::<T, S>(sums[0], sums[1]), pair_sums::<T, S>(sums[2], sums[3])];
    let mut totals = pair_sums::<T, S>(halves[0], halves[1]);
    for _ in 2..lanes.ilog2() {
        totals = pair_sums::<T, S>(totals, totals);
    }
    std::array::from_fn(|row| totals[row])
}

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
#[inline(always)]
fn pair_sums<T: Number, S: Simd>(a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S> {
    let (evens, odds) = a.deinterleave(b);
    evens + odds
}

/// `sums` is the rows of `b`, from column `first` on, weighted by `a`.
#[inline(always)]
fn scaled_rows<T: Number, S: Simd>(simd: S, a: &[T], b: &Matrix<T>, first: usize, sums: &mut [T]) {
    if b.columns <= T::Vector::<S>::LEN && a.len() <= 64 {
        let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
        // SAFETY: each row has as many columns from `first` on as there are sums.
        unsafe {
            for (row, &factor) in a.iter().enumerate() {
                let values = load_part(simd, b.row(row)[first..].as_ptr(), sums.len());
                sum = T::mul_add::<S>(SimdBase::splat(simd, factor), values, sum);
            }
            return store_part(simd, sums.as_mut_ptr(), sum, sums.len());
        }
    }
    sums.fill(T::ZERO);
    let (groups, rest) = a.as_chunks::<8>();
    for (index, factors) in groups.iter().enumerate() {
        add_rows(simd, factors, b, [index * 8, first], sums);
    }
    for (index, factor) in rest.iter().enumerate() {
        add_rows(simd, &[*factor], b, [groups.len() * 8 + index, first], sums);
    }
}

#[inline(always)]
fn add_rows<T: Number, S: Simd, const N: usize>(
    simd: S,
    factors: &[T; N],
    b: &Matrix<T>,
    [top, left]: [usize; 2],
    sums: &mut [T],
) {
    let lanes = T::Vector::<S>::LEN;
    let rows: [_; N] = std::array::from_fn(|row| b.row(top + row)[left..][..sums.len()].as_ptr());
    macro_rules! add {
        ($at:expr, $len:expr) => {
            // SAFETY: each row is as long as `sums`, and the elements are within that.
            unsafe {
                let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
                for row in 0..N {
                    let factor = T::Vector::<S>::splat(simd, factors[row]);
                    sum = T::mul_add::<S>(factor, load_part(simd, rows[row].add($at), $len), sum);
                }
                let address = sums.as_mut_ptr().add($at);
                store_part(simd, address, sum + load_part(simd, address, $len), $len);
            }
        };
    }
    let whole = sums.len() - sums.len() % lanes;
    for at in (0..whole).step_by(lanes) {
        add!(at, lanes);
    }
    if whole < sums.len() {
        add!(whole, sums.len() - whole);
    }
}
