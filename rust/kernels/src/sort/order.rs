//! Finds the order of keys. Equal keys stay in the order of their positions.

use tenvoy_runtime::limits::in_steps;
use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use super::keys::Coding;
use super::sort_u64;
use crate::vectorized;

const KEYS_PER_TASK: usize = 1 << 14;
const NO_SPAN: [u64; 2] = [u64::MAX, 0];
const FEW: usize = if cfg!(target_arch = "wasm32") { 12 } else { 4 };

/// Fills `positions` with those of the keys, from the least key up.
pub fn order(keys: &[u64], positions: &mut [u64]) -> Result<()> {
    if keys.len() <= FEW {
        // Each key's place is the count of those before it, which takes no branch to find.
        for (position, &key) in keys.iter().enumerate() {
            let earlier = keys[..position].iter().filter(|&&other| other <= key).count();
            let later = keys[position + 1..].iter().filter(|&&other| other < key).count();
            positions[earlier + later] = position as u64;
        }
        return Ok(());
    }
    let bits = usize::BITS - keys.len().leading_zeros();
    let packing = Packing::new(span_of(keys)?, bits);
    parallel::for_chunks(positions, KEYS_PER_TASK, 1, |first, packed| {
        vectorized!(_simd => for (index, (out, &key)) in packed.iter_mut().zip(&keys[first..]).enumerate() {
            *out = packing.pack(key, (first + index) as u64);
        });
        Ok(())
    })?;
    finish(keys, positions, packing)
}

/// The least and the greatest key.
pub(crate) fn span_of(keys: &[u64]) -> Result<[u64; 2]> {
    let mut span = NO_SPAN;
    in_steps(keys.len(), 1, &mut |part| {
        span = vectorized!(_simd => widened(span, keys[part].iter().copied()));
    })?;
    Ok(span)
}

#[inline(always)]
fn widened(span: [u64; 2], keys: impl Iterator<Item = u64>) -> [u64; 2] {
    keys.fold(span, |[least, most], key| [least.min(key), most.max(key)])
}

/// A position goes in the low bits of a word, under as much of its key as fits.
#[derive(Clone, Copy)]
struct Packing {
    least: u64,
    dropped: u32,
    position_bits: u32,
}

impl Packing {
    fn new([least, most]: [u64; 2], position_bits: u32) -> Self {
        let dropped = position_bits.saturating_sub(most.wrapping_sub(least).leading_zeros());
        Self { least, dropped, position_bits }
    }

    #[inline(always)]
    fn pack(self, key: u64, position: u64) -> u64 {
        (key - self.least) >> self.dropped << self.position_bits | position
    }
}

/// Sorts packed words, then each run that the dropped bits may tell apart, and leaves positions.
fn finish(keys: &[u64], packed: &mut [u64], packing: Packing) -> Result<()> {
    sort_u64(packed)?;
    let bits = packing.position_bits;
    let mask = (1 << bits) - 1;
    if packing.dropped == 0 {
        return parallel::for_chunks(packed, KEYS_PER_TASK, 1, |_, words| {
            words.iter_mut().for_each(|word| *word &= mask);
            Ok(())
        });
    }
    // A piece ends where a run does, so that no run is split between two tasks.
    let (mut pieces, mut rest) = (smallvec::SmallVec::<[_; 1]>::new(), packed);
    while !rest.is_empty() {
        let prefix = rest[KEYS_PER_TASK.min(rest.len()) - 1] >> bits;
        let (piece, after) = rest.split_at_mut(rest.partition_point(|word| word >> bits <= prefix));
        pieces.push(piece);
        rest = after;
    }
    parallel::for_chunks(&mut pieces, 1, KEYS_PER_TASK, |_, piece| {
        for run in piece[0].chunk_by_mut(|a, b| a >> bits == b >> bits) {
            if let [word] = run {
                *word &= mask;
                continue;
            }
            let mut span = NO_SPAN;
            in_steps(run.len(), 4, &mut |part| {
                run[part.clone()].iter_mut().for_each(|word| *word &= mask);
                span = widened(span, run[part].iter().map(|&position| keys[position as usize]));
            })?;
            if span[0] < span[1] {
                let packing = Packing::new(span, bits);
                in_steps(run.len(), 4, &mut |part| {
                    let repack = |word: &mut u64| *word = packing.pack(keys[*word as usize], *word);
                    run[part].iter_mut().for_each(repack);
                })?;
                finish(keys, run, packing)?;
            }
        }
        Ok(())
    })
}

/// Keys are made and compared with the bar this many at a time.
const BLOCK: usize = 512;
const GROUP: usize = 32;

/// For each row of `len` values, fills a row of `k` with the positions of its least, in order.
pub fn smallest(
    coding: Coding,
    values: &[u8],
    len: usize,
    k: usize,
    out: &mut [u64],
) -> Result<()> {
    let limit = k.saturating_mul(2).max(GROUP);
    let room = limit.saturating_add(GROUP).min(len);
    let mut memory = Buffer::<u64>::for_overwrite(room.saturating_mul(3).saturating_add(k))?;
    let (keys, rest) = memory.split_at_mut(room);
    let (positions, rest) = rest.split_at_mut(room);
    let (ranking, kept_keys) = rest.split_at_mut(room);
    let mut block = [0; BLOCK];
    for (row, out) in values.chunks_exact(len * coding.size()).zip(out.chunks_exact_mut(k)) {
        // Candidates gather until there are too many; then the best k stay, and set the bar.
        let mut prune = |keys: &mut [u64], positions: &mut [u64]| -> Result<u64> {
            order(keys, &mut ranking[..keys.len()])?;
            for (place, &at) in ranking[..k].iter().enumerate() {
                (kept_keys[place], out[place]) = (keys[at as usize], positions[at as usize]);
            }
            keys[..k].copy_from_slice(kept_keys);
            positions[..k].copy_from_slice(out);
            Ok(keys[k - 1])
        };
        let (mut count, mut bar) = (0, u64::MAX);
        for (number, bytes) in row.chunks(BLOCK * coding.size()).enumerate() {
            let block = &mut block[..bytes.len() / coding.size()];
            coding.rank(bytes, block);
            let mut start = 0;
            while let Some(skipped) = first_group_within(&block[start..], bar) {
                start += skipped;
                let end = block.len().min(start + GROUP);
                for at in start..end {
                    (keys[count], positions[count]) = (block[at], (number * BLOCK + at) as u64);
                    count += usize::from(block[at] <= bar);
                }
                if count >= limit {
                    // A later key that ties with the worst one kept loses to it.
                    bar = prune(&mut keys[..count], &mut positions[..count])?.saturating_sub(1);
                    count = k;
                }
                start = end;
            }
            checkpoint(BLOCK)?;
        }
        prune(&mut keys[..count], &mut positions[..count])?;
    }
    Ok(())
}

fn first_group_within(keys: &[u64], bar: u64) -> Option<usize> {
    vectorized!(_simd => {
        let (groups, rest) = keys.as_chunks::<GROUP>();
        for (number, group) in groups.iter().enumerate() {
            if group.iter().fold(false, |any, &key| any | (key <= bar)) {
                return Some(number * GROUP);
            }
        }
        (!rest.is_empty()).then_some(groups.len() * GROUP)
    })
}
