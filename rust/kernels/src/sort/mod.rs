//! Sorts unsigned keys, and finds the order that sorts them.

pub mod keys;
mod network;
mod order;
mod partition;

use std::ops::Range;

use bytemuck::Pod;
pub(crate) use order::span_of;
pub use order::{order, smallest};
use tenvoy_runtime::{Result, checkpoint, parallel};

use crate::simd::*;
use crate::vectorized;

/// Shorter ranges are sorted by one thread.
const PARALLEL_LEN: usize = 1 << 14;

pub trait Key: Pod + Ord + Send + Sync + From<u8> {
    const MAX: Self;

    /// Moves the keys below `bound` to the front, and counts them. There are over [`Self::leaf`].
    fn partition(keys: &mut [Self], bound: Self) -> Result<usize>;
    /// The most keys that [`Self::sort_leaf`] takes.
    fn leaf() -> usize;
    fn sort_leaf(keys: &mut [Self]);
    fn successor(self) -> Option<Self>;
}

macro_rules! keys {
    ($($key:ident, $vector:ident;)+) => {$(
        impl Key for $key {
            const MAX: Self = $key::MAX;

            fn partition(keys: &mut [Self], bound: Self) -> Result<usize> {
                #[inline(always)]
                fn run<S: Simd>(simd: S, keys: &mut [$key], bound: $key) -> Result<usize> {
                    partition::below::<S, S::$vector>(simd, keys, bound)
                }
                vectorized!(simd => run(simd, keys, bound))
            }

            fn leaf() -> usize {
                fn run<S: Simd>(_: S) -> usize {
                    network::capacity(S::$vector::LEN)
                }
                vectorized!(simd => run(simd))
            }

            fn sort_leaf(keys: &mut [Self]) {
                #[inline(always)]
                fn run<S: Simd>(simd: S, keys: &mut [$key]) {
                    network::sort::<S, S::$vector>(simd, keys)
                }
                vectorized!(simd => run(simd, keys))
            }

            fn successor(self) -> Option<Self> {
                self.checked_add(1)
            }
        }
    )+};
}

keys! {
    u32, u32s;
    u64, u64s;
}

/// A quicksort on the call's threads.
pub fn sort_u32(keys: &mut [u32]) -> Result<()> {
    sort(keys)
}

/// As [`sort_u32`].
pub fn sort_u64(keys: &mut [u64]) -> Result<()> {
    sort(keys)
}

/// Puts in its sorted place the key at each of `places`, which ascend. Between them, the keys are
/// in any order.
pub fn select<K: Key>(keys: &mut [K], places: &[usize]) -> Result<()> {
    select_from(keys, 0, places, 2 * keys.len().max(1).ilog2())
}

/// A quicksort that leaves out each side in which no place is wanted. `keys` start at `first`.
fn select_from<K: Key>(keys: &mut [K], first: usize, places: &[usize], depth: u32) -> Result<()> {
    if places.is_empty() {
        return Ok(());
    }
    if keys.len() <= K::leaf() || depth == 0 {
        return quicksort(keys, K::leaf(), 0);
    }
    checkpoint(keys.len())?;
    let (low, high) = split(keys)?;
    let [before, after] = [low, high].map(|end| places.partition_point(|&at| at < first + end));
    select_from(&mut keys[..low], first, &places[..before], depth - 1)?;
    select_from(&mut keys[high..], first + high, &places[after..], depth - 1)
}

fn sort<K: Key>(keys: &mut [K]) -> Result<()> {
    let (threads, len) = (parallel::threads(), keys.len());
    if threads == 1 || len <= PARALLEL_LEN {
        return quicksort(keys, K::leaf(), 2 * len.max(1).ilog2());
    }
    let keys = parallel::Disjoint::new(keys);
    // SAFETY: the pieces never overlap, and each goes to one task.
    let piece = |range: &Range<usize>| unsafe { keys.slice(range.start, range.len()) };
    let mut pieces = vec![[0..len, len..len]];
    for _ in 0..(8 * threads).min(2 * len / PARALLEL_LEN).ilog2() {
        let whole = pieces.into_iter().flatten().filter(|range| !range.is_empty());
        pieces = whole.map(|range| [range, 0..0]).collect();
        let work = len / pieces.len().max(1);
        parallel::for_chunks(&mut pieces, 1, work, |_, halves| {
            let Range { start, end } = halves[0][0];
            if end - start > K::leaf() {
                let (low, high) = split(piece(&(start..end)))?;
                halves[0] = [start..start + low, start + high..end];
            }
            Ok(())
        })?;
    }
    let pieces = pieces.as_flattened();
    parallel::for_each(pieces.len(), len / pieces.len().max(1) * 4, |index| {
        quicksort(piece(&pieces[index]), K::leaf(), 2 * len.ilog2())
    })
}

fn quicksort<K: Key>(mut keys: &mut [K], leaf: usize, mut depth: u32) -> Result<()> {
    // Bad pivots, time after time, would take quadratic time: the library's sort cannot.
    while keys.len() > leaf && depth > 0 {
        checkpoint(keys.len())?;
        let (low, high) = split(keys)?;
        depth -= 1;
        quicksort(&mut keys[..low], leaf, depth)?;
        keys = &mut keys[high..];
    }
    if keys.len() > leaf {
        keys.sort_unstable();
    } else if keys.len() > 1 {
        K::sort_leaf(keys);
    }
    Ok(())
}

/// Partitions, and gives where the lower keys end and the higher ones start. Any between are in
/// their final places.
fn split<K: Key>(keys: &mut [K]) -> Result<(usize, usize)> {
    let pivot = pivot(keys);
    Ok(match K::partition(keys, pivot)? {
        0 => (0, pivot.successor().map_or(Ok(keys.len()), |bound| K::partition(keys, bound))?),
        low => (low, low),
    })
}

fn pivot<K: Key>(keys: &[K]) -> K {
    // The samples are unevenly spaced, so that a period in the keys cannot fool them.
    let sample = |index: usize, count: usize| {
        let step = keys.len() / count;
        keys[index * step + step / 16 * (index * 7 % 16)]
    };
    if keys.len() > 4096 {
        let mut samples: [K; 32] = std::array::from_fn(|index| sample(index, 32));
        K::sort_leaf(&mut samples);
        return samples[16];
    }
    let median = |[a, b, c]: [K; 3]| a.min(b).max(a.max(b).min(c));
    median([0, 3, 6].map(|first| median([0, 1, 2].map(|index| sample(first + index, 9)))))
}
