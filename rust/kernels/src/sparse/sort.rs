//! A stable radix sort of keys with a payload, from the top bits down, and the adding of repeats.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tenvoy_runtime::limits::in_steps;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::{Entries, Number, share};
use crate::sort::span_of;

/// Up to this many entries are sorted in one pass, in cache.
const IN_CACHE: usize = 1 << 15;
/// Buckets up to this size are left to an insertion sort.
const INSERTED: usize = 40;

/// Sorts entries of `block` values each, and adds up those that share a key, in their given order.
pub fn coalesce<T: Number>(keys: &[u64], values: &[T], block: usize) -> Result<Entries<T>> {
    let mut out = Entries::<T>::for_overwrite(keys.len(), block)?;
    if block == 1 {
        sort::<T::Word>(keys, cast_slice(values), &mut out.keys, cast_slice_mut(&mut out.values))?;
        let len = add_repeats(&mut out.keys, &mut out.values);
        return out.shortened(len, 1);
    }
    let positions = Buffer::from_fn(keys.len(), |position| position as u32)?;
    let mut order = Buffer::for_overwrite(keys.len())?;
    sort::<u32>(keys, &positions, &mut out.keys, &mut order)?;
    let mut len = 0;
    for (entry, &position) in order.iter().enumerate() {
        let source = &values[position as usize * block..][..block];
        if len > 0 && out.keys[len - 1] == out.keys[entry] {
            let sums = &mut out.values[(len - 1) * block..];
            sums.iter_mut().zip(source).for_each(|(sum, &value)| *sum = sum.plus(value));
        } else {
            out.keys[len] = out.keys[entry];
            out.values[len * block..][..block].copy_from_slice(source);
            len += 1;
        }
        checkpoint(block)?;
    }
    out.shortened(len, block)
}

/// Merges each run of equal keys in place, and gives the number of entries left.
#[inline]
pub(super) fn add_repeats<T: Number>(keys: &mut [u64], values: &mut [T]) -> usize {
    let Some(mut last) = keys.windows(2).position(|pair| pair[0] == pair[1]) else {
        return keys.len();
    };
    for entry in last + 1..keys.len() {
        if keys[entry] == keys[last] {
            values[last] = values[last].plus(values[entry]);
        } else {
            last += 1;
            (keys[last], values[last]) = (keys[entry], values[entry]);
        }
    }
    last + 1
}

fn sort<P: Pod + Send + Sync>(
    keys: &[u64],
    payload: &[P],
    out_keys: &mut [u64],
    out_payload: &mut [P],
) -> Result<()> {
    if keys.is_sorted() {
        return in_steps(keys.len(), 2, &mut |part| {
            out_keys[part.clone()].copy_from_slice(&keys[part.clone()]);
            out_payload[part.clone()].copy_from_slice(&payload[part]);
        });
    }
    let range = span_of(keys)?;
    if keys.len() > IN_CACHE {
        return sort_large(keys, payload, out_keys, out_payload, range);
    }
    let mut counts = Buffer::for_overwrite(2 * keys.len())?;
    sort_small(keys, payload, out_keys, out_payload, range, &mut counts)
}

fn sort_in_place<P: Pod + Send + Sync>(keys: &mut [u64], payload: &mut [P]) -> Result<()> {
    sort(&Buffer::from_slice(keys)?, &Buffer::from_slice(payload)?, keys, payload)
}

/// The shift that spreads keys of that range over at most `2^bits` buckets.
fn bucket_shift([low, high]: [u64; 2], bits: u32) -> u32 {
    (u64::BITS - (high - low).leading_zeros()).saturating_sub(bits)
}

/// Deals the entries into buckets that fit the cache, and sorts each.
fn sort_large<P: Pod + Send + Sync>(
    keys: &[u64],
    payload: &[P],
    out_keys: &mut [u64],
    out_payload: &mut [P],
    range: [u64; 2],
) -> Result<()> {
    let len = keys.len();
    let shift = bucket_shift(range, (len / 2048).ilog2().min(10));
    let bucket = move |key: u64| ((key - range[0]) >> shift) as usize;
    let (buckets, parts) = (bucket(range[1]) + 1, len.div_ceil(1 << 20).max(parallel::threads()));
    let part = |part: usize| share(len, part, parts)..share(len, part + 1, parts);
    let mut cursors = Buffer::<u32>::zeroed(parts * buckets)?;
    parallel::for_chunks(&mut cursors, buckets, len / parts / buckets + 1, |start, counts| {
        keys[part(start / buckets)].iter().for_each(|&key| counts[bucket(key)] += 1);
        Ok(())
    })?;
    counts_to_cursors(&mut cursors, buckets);
    let (to_keys, to_payload) = (Disjoint::new(out_keys), Disjoint::new(out_payload));
    parallel::for_chunks(&mut cursors, buckets, len / parts / buckets + 1, |start, cursors| {
        let entries = part(start / buckets);
        for (&key, &item) in keys[entries.clone()].iter().zip(&payload[entries]) {
            let cursor = &mut cursors[bucket(key)];
            // SAFETY: the counts gave each part its own places in each bucket.
            unsafe {
                to_keys.slice(*cursor as usize, 1)[0] = key;
                to_payload.slice(*cursor as usize, 1)[0] = item;
            }
            *cursor += 1;
        }
        Ok(())
    })?;
    let ends = &cursors[(parts - 1) * buckets..];
    parallel::for_each(buckets, 4 * (len / buckets), |bucket| {
        let start = if bucket == 0 { 0 } else { ends[bucket - 1] as usize };
        let len = ends[bucket] as usize - start;
        // SAFETY: buckets do not overlap.
        unsafe { sort_in_place(to_keys.slice(start, len), to_payload.slice(start, len)) }
    })
}

/// Turns each part's count for each bucket into the place of its first entry there.
pub(super) fn counts_to_cursors(counts: &mut [u32], buckets: usize) {
    let (parts, mut total) = (counts.len() / buckets, 0);
    for bucket in 0..buckets {
        for part in 0..parts {
            total += std::mem::replace(&mut counts[part * buckets + bucket], total);
        }
    }
}

/// Deals at least one entry into about as many buckets, which leaves little for an insertion sort
/// to move. The keys lie in `range`, and `counts` has room for twice their number.
pub(super) fn sort_small<P: Pod + Send + Sync>(
    keys: &[u64],
    payload: &[P],
    out_keys: &mut [u64],
    out_payload: &mut [P],
    range: [u64; 2],
    counts: &mut [u32],
) -> Result<()> {
    let len = keys.len();
    let (out_keys, out_payload) = (&mut out_keys[..len], &mut out_payload[..len]);
    let shift = bucket_shift(range, len.ilog2() + 1);
    let bucket = move |key: u64| ((key - range[0]) >> shift) as usize;
    let counts = &mut counts[..=bucket(range[1])];
    counts.fill(0);
    keys.iter().for_each(|&key| counts[bucket(key)] += 1);
    let (mut total, mut fullest) = (0, 0);
    for count in counts.iter_mut() {
        fullest = fullest.max(*count);
        total += std::mem::replace(count, total);
    }
    for (&key, &item) in keys.iter().zip(payload) {
        let cursor = &mut counts[bucket(key)];
        (out_keys[*cursor as usize], out_payload[*cursor as usize]) = (key, item);
        *cursor += 1;
    }
    if fullest as usize > INSERTED {
        let mut start = 0;
        for &end in counts.iter() {
            let run = std::mem::replace(&mut start, end as usize)..end as usize;
            if run.len() > INSERTED {
                sort_in_place(&mut out_keys[run.clone()], &mut out_payload[run])?;
            }
        }
    }
    for entry in 1..len {
        let (key, item) = (out_keys[entry], out_payload[entry]);
        if out_keys[entry - 1] > key {
            let mut place = entry;
            while place > 0 && out_keys[place - 1] > key {
                (out_keys[place], out_payload[place]) =
                    (out_keys[place - 1], out_payload[place - 1]);
                place -= 1;
            }
            (out_keys[place], out_payload[place]) = (key, item);
        }
    }
    checkpoint(4 * len)
}
