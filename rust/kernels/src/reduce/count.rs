//! Counts the nonzero bytes of rows, which is how booleans are summed.

use tenvoy_runtime::{Buffer, Result, parallel};

use super::TASK_LEN;
use crate::simd::*;
use crate::vectorized;

const PART_LEN: usize = 4 * TASK_LEN;

/// The counts of the parts of each row of `len` bytes; a long row has several parts.
pub fn count_nonzero(x: &[u8], len: usize) -> Result<Buffer<i64>> {
    let parts = len.div_ceil(PART_LEN);
    let mut counts = Buffer::for_overwrite(x.len() / len * parts)?;
    let work = len.min(PART_LEN) / 32 + 4;
    parallel::for_chunks(&mut counts, TASK_LEN / len, work, |first, counts| {
        vectorized!(simd => {
            let (mut row, mut start) = (first / parts * len, first % parts * PART_LEN);
            for total in counts {
                *total = count(simd, &x[row..][start..len.min(start + PART_LEN)]);
                start += PART_LEN;
                if start >= len {
                    (row, start) = (row + len, 0);
                }
            }
        });
        Ok(())
    })?;
    Ok(counts)
}

#[inline(always)]
fn count<S: Simd>(simd: S, bytes: &[u8]) -> i64 {
    let lanes = S::u8s::LEN;
    let (vectors, rest) = bytes.split_at(bytes.len() / (4 * lanes) * (4 * lanes));
    let mut total = 0;
    // A lane's count must fit its byte.
    for block in vectors.chunks(252 * lanes) {
        let mut counts = S::u8s::splat(simd, 0);
        for four in block.chunks_exact(4 * lanes) {
            for index in 0..4 {
                counts += S::u8s::from_slice(simd, &four[index * lanes..][..lanes]).min(1);
            }
        }
        total += counts.pairwise_widening_add().reduce_sum() as i64;
    }
    let mut last = 0u8;
    for &byte in rest {
        last += byte.min(1);
    }
    total + last as i64
}
