//! Shares a long sum with a small result among threads.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, parallel};

use crate::number::Number;

/// Adds up `terms` terms, each of which touches all `len` elements of the result.
///
/// The terms are cut into `parts`, and `add(range, sums)` adds some to that part's own sums. Choose
/// `parts` by the sizes alone, so that the result does not depend on the thread count. `work` is
/// what one part costs for each element, in the units of [`parallel::for_chunks`].
pub fn sum_in_parts<T: Number>(
    [terms, len]: [usize; 2],
    parts: usize,
    work: usize,
    add: &(dyn Fn(Range<usize>, &mut [T]) -> Result<()> + Sync),
) -> Result<Buffer<T>> {
    let (mut sums, per_part) = (Buffer::zeroed(parts.saturating_mul(len))?, terms.div_ceil(parts));
    parallel::for_chunks(&mut sums, len, work, |start, sums| {
        let first = start / len * per_part;
        add(first..terms.min(first + per_part), sums)
    })?;
    if parts == 1 {
        return Ok(sums);
    }
    let (total, others) = sums.split_at_mut(len);
    for part in others.chunks(len.max(1)) {
        total.iter_mut().zip(part).for_each(|(total, &sum)| *total = total.plus(sum));
    }
    Buffer::from_slice(total)
}
