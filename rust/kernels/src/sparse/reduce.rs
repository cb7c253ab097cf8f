//! Reductions of the stored values of each row or column.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, parallel};

use super::{Compressed, Number, TASK};
use crate::unrolled::each;

#[derive(Clone, Copy)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

/// Rows at least this long are folded in several lanes and by halves, for speed and accuracy.
const LONG: usize = 32;

/// Combines `term(0..len)`.
#[inline(always)]
pub(super) fn fold<T: Copy>(
    len: usize,
    identity: T,
    term: impl Fn(usize) -> T + Copy,
    combine: impl Fn(T, T) -> T + Copy,
) -> T {
    if len >= LONG {
        return fold_long(0..len, identity, term, combine);
    }
    let mut total = identity;
    each(len, |index| total = combine(total, term(index)));
    total
}

#[inline(never)]
fn fold_long<T: Copy>(
    Range { start, end }: Range<usize>,
    identity: T,
    term: impl Fn(usize) -> T + Copy,
    combine: impl Fn(T, T) -> T + Copy,
) -> T {
    if end - start > 1024 {
        let middle = start.midpoint(end);
        let half = |half| fold_long(half, identity, term, combine);
        return combine(half(start..middle), half(middle..end));
    }
    let (mut lanes, mut index) = ([identity; 4], start);
    while index + 4 <= end {
        for lane in 0..4 {
            lanes[lane] = combine(lanes[lane], term(index + lane));
        }
        index += 4;
    }
    let total = combine(combine(lanes[0], lanes[1]), combine(lanes[2], lanes[3]));
    (index..end).map(term).fold(total, combine)
}

impl Compressed {
    /// Reduces each row, or each column, to `block` elements of `out`, as many as an entry has.
    /// Where nothing is stored, the result is the reduction's identity.
    #[allow(clippy::eq_op)]
    pub fn reduce<T: Number>(
        &self,
        reduction: Reduction,
        of_columns: bool,
        values: &[T],
        block: usize,
        out: &mut [T],
    ) -> Result<()> {
        macro_rules! by {
            ($identity:expr, $combine:expr) => {
                self.reduce_by($identity, $combine, of_columns, values, block, out)
            };
        }
        // The comparison compiles to one instruction; the test for NaN is well predicted.
        match reduction {
            Reduction::Sum => by!(T::ZERO, T::plus),
            Reduction::Product => by!(T::ONE, T::times),
            Reduction::Max => by!(T::LOWEST, |a, b| if b != b {
                nan(b)
            } else if b > a {
                b
            } else {
                a
            }),
            Reduction::Min => by!(T::HIGHEST, |a, b| if b != b {
                nan(b)
            } else if b < a {
                b
            } else {
                a
            }),
        }
    }

    fn reduce_by<T: Number>(
        &self,
        identity: T,
        combine: impl Fn(T, T) -> T + Copy + Sync,
        of_columns: bool,
        values: &[T],
        block: usize,
        out: &mut [T],
    ) -> Result<()> {
        let absorb = |totals: &mut [T], values: &[T]| {
            totals
                .iter_mut()
                .zip(values)
                .for_each(|(total, &value)| *total = combine(*total, value));
        };
        if of_columns {
            return self.for_columns(out, block, identity, &absorb, &|rows, out| {
                let span = self.span(rows);
                let values = &values[span.start * block..span.end * block];
                let columns = &self.columns()[span];
                if block == 1 {
                    each(columns.len(), |entry| {
                        let total = &mut out[columns[entry] as usize];
                        *total = combine(*total, values[entry]);
                    });
                } else {
                    for (&column, values) in columns.iter().zip(values.chunks(block)) {
                        absorb(&mut out[column as usize * block..], values);
                    }
                }
            });
        }
        self.for_rows(out, block, &|rows, out| {
            if block == 1 {
                for (total, (_, values)) in out.iter_mut().zip(self.rows(rows, values)) {
                    *total = fold(values.len(), identity, |index| values[index], combine);
                }
                return Ok(());
            }
            out.fill(identity);
            for (row, totals) in rows.zip(out.chunks_mut(block)) {
                self.span(row..row + 1).for_each(|entry| absorb(totals, &values[entry * block..]));
            }
            Ok(())
        })
    }

    /// Runs `task(rows, totals)` for groups of rows, each with its own totals for every column,
    /// and `absorb`s those into `out`. The number of groups follows the sizes alone.
    #[allow(clippy::type_complexity)]
    pub(super) fn for_columns<T: Number>(
        &self,
        out: &mut [T],
        block: usize,
        identity: T,
        absorb: &(dyn Fn(&mut [T], &[T]) + Sync),
        task: &(dyn Fn(Range<usize>, &mut [T]) + Sync),
    ) -> Result<()> {
        let (len, work) = (out.len(), self.entries() * block);
        let parts = 1 << (work / (3 * len).max(2 * TASK)).clamp(1, 16).ilog2();
        let mut partial = Buffer::for_overwrite((parts - 1) * len)?;
        let mut totals: Vec<_> = [&mut *out].into_iter().chain(partial.chunks_mut(len)).collect();
        parallel::for_chunks(&mut totals, 1, work / parts, |part, totals| {
            totals[0].fill(identity);
            task(self.part(part, parts), totals[0]);
            Ok(())
        })?;
        parallel::for_chunks(out, 4 * TASK, parts - 1, |start, out| {
            partial.chunks(len).for_each(|totals| absorb(out, &totals[start..]));
            Ok(())
        })
    }
}

#[inline(always)]
fn nan<T>(value: T) -> T {
    std::hint::cold_path();
    value
}
