//! Walks two lists of keys together.

use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

use bytemuck::Pod;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::{Entries, Number, TASK, share};

/// Fills `out` in parallel: `fill(part, keys, values)` writes up to `room[part]` entries, and gives
/// their number. The gaps are then closed.
#[allow(clippy::type_complexity)]
pub fn packed<T: Pod + Send>(
    room: &[usize],
    block: usize,
    fill: &(dyn Fn(usize, &mut [u64], &mut [T]) -> Result<usize> + Sync),
) -> Result<Entries<T>> {
    let total = room.iter().sum();
    let mut out = Entries::for_overwrite(total, block)?;
    let (keys, values) = (Disjoint::new(&mut out.keys), Disjoint::new(&mut out.values));
    let mut written = vec![0..0; room.len()];
    parallel::for_chunks(&mut written, 1, total / room.len(), |part, written| {
        let (start, len) = (room[..part].iter().sum(), room[part]);
        // SAFETY: each part has its own room.
        let (keys, values) =
            unsafe { (keys.slice(start, len), values.slice(start * block, len * block)) };
        written[0] = start..start + fill(part, keys, values)?;
        Ok(())
    })?;
    let mut len = 0;
    for part in written {
        if part.start != len {
            out.keys.copy_within(part.clone(), len);
            out.values.copy_within(part.start * block..part.end * block, len * block);
        }
        len += part.len();
    }
    out.shortened(len, block)
}

/// Cuts two ascending lists at the same keys, once for each thread.
fn cut(a: &[u64], b: &[u64]) -> Vec<[Range<usize>; 2]> {
    let longer = if a.len() > b.len() { a } else { b };
    let parts = parallel::threads().min(longer.len() / (TASK / 2)).max(1);
    let mut starts = [0, 0];
    let part = |part: usize| {
        let pivot = longer.get(share(longer.len(), part, parts)).map_or(u64::MAX, |&key| key);
        [0, 1].map(|side| {
            let start = starts[side];
            starts[side] += [a, b][side][start..].partition_point(|&key| key < pivot);
            start..starts[side]
        })
    };
    (1..=parts).map(part).collect()
}

/// Calls `step(key, places, found)` for each key in order, until one list ends, and tells how far
/// each has come. It does not branch on the keys, whose order no predictor can guess.
#[inline(always)]
fn walk(
    a: &[u64],
    b: &[u64],
    mut step: impl FnMut(u64, [usize; 2], [bool; 2]),
) -> Result<[usize; 2]> {
    let (mut i, mut j) = (0, 0);
    while i < a.len() && j < b.len() {
        let (a_end, b_end) = (a.len().min(i + TASK), b.len().min(j + TASK));
        let (mut x, mut y) = (a[i], b[j]);
        while i < a_end && j < b_end {
            // Loading a step ahead takes the loads out of the chain from one comparison to the next.
            let (next_x, next_y) = (after(a, i), after(b, j));
            let (in_a, in_b) = (x <= y, y <= x);
            step(x.min(y), [i, j], [in_a, in_b]);
            (x, y) = (select_unpredictable(in_a, next_x, x), select_unpredictable(in_b, next_y, y));
            (i, j) = (i + in_a as usize, j + in_b as usize);
        }
        checkpoint(2 * TASK)?;
    }
    Ok([i, j])
}

#[inline(always)]
fn after(keys: &[u64], place: usize) -> u64 {
    if place + 1 < keys.len() {
        return keys[place + 1];
    }
    std::hint::cold_path();
    u64::MAX
}

/// `a + factor * b` on the union of two patterns, with one value for each key.
pub fn add<T: Number>(keys: [&[u64]; 2], values: [&[T]; 2], factor: T) -> Result<Entries<T>> {
    let parts = cut(keys[0], keys[1]);
    let room: Vec<_> = parts.iter().map(|[a, b]| a.len() + b.len()).collect();
    packed(&room, 1, &|part, out_keys, out_values| {
        let [a, b] = [0, 1].map(|side| &keys[side][parts[part][side].clone()]);
        let [x, y] = [0, 1].map(|side| &values[side][parts[part][side].clone()]);
        let (x, y, factor, mut len) = (&x[..a.len()], &y[..b.len()], factor, 0);
        // The compiler branches to choose between floats, but not between their addresses.
        let zero = T::ZERO;
        let zero = black_box(&zero);
        let kept = |keep: bool, value: &T| *select_unpredictable(keep, value, zero);
        let [i, j] = walk(a, b, |key, [i, j], [in_a, in_b]| {
            out_keys[len] = key;
            out_values[len] = kept(in_a, &x[i]).plus(kept(in_b, &y[j]).times(factor));
            len += 1;
        })?;
        let (rest, values, factor) =
            if i < a.len() { (&a[i..], &x[i..], T::ONE) } else { (&b[j..], &y[j..], factor) };
        out_keys[len..][..rest.len()].copy_from_slice(rest);
        out_values[len..]
            .iter_mut()
            .zip(values)
            .for_each(|(out, value)| *out = value.times(factor));
        Ok(len + rest.len())
    })
}

/// The keys that two patterns share, each with its position in both.
pub fn intersect(a: &[u64], b: &[u64]) -> Result<Entries<[u32; 2]>> {
    let parts = cut(a, b);
    let room: Vec<_> = parts.iter().map(|[a, b]| a.len().min(b.len())).collect();
    packed(&room, 1, &|part, keys, pairs| {
        let [first, second] = parts[part].clone();
        let (starts, a, mut len) = ([first.start, second.start], &a[first], 0);
        walk(a, &b[second], |key, [i, j], [in_a, in_b]| {
            (keys[len], pairs[len]) = (key, [(starts[0] + i) as u32, (starts[1] + j) as u32]);
            len += (in_a & in_b) as usize;
        })?;
        Ok(len)
    })
}

/// Every pair of positions at which the lists are equal. Both may repeat, and only `b` ascends.
pub fn join(a: &[u64], b: &[u64]) -> Result<Buffer<[u32; 2]>> {
    let mut runs = Buffer::<[u32; 2]>::for_overwrite(a.len())?;
    parallel::for_chunks(&mut runs, TASK, 32, |start, runs| {
        for (run, &key) in runs.iter_mut().zip(&a[start..]) {
            let first = b.partition_point(|&other| other < key);
            let rest = &b[first..];
            let len = rest.iter().take_while(|&&other| other == key).take(8).count();
            let len = if len < 8 { len } else { rest.partition_point(|&other| other == key) };
            *run = [first as u32, len as u32];
        }
        Ok(())
    })?;
    let total = runs.iter().fold(0usize, |total, run| total.saturating_add(run[1] as usize));
    let mut pairs = Buffer::for_overwrite(total)?;
    let mut slots = pairs.iter_mut();
    for (i, &[first, len]) in runs.iter().enumerate() {
        (first..first + len).zip(&mut slots).for_each(|(j, slot)| *slot = [i as u32, j]);
        checkpoint(len as usize)?;
    }
    Ok(pairs)
}
