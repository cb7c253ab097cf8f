//! Partitions in place, a vector at a time.

use std::mem::MaybeUninit;

use fearless_simd::SimdIntElement;
use tenvoy_runtime::{Result, checkpoint};

use super::Key;
use super::network::MIN_LANES;
use crate::simd::*;

/// Vectors read from one end before choosing an end again.
const GROUP: usize = 4;
const KEYS_PER_CHECK: usize = 1 << 15;

/// Moves the keys below `bound` to the front, and counts them.
#[inline(always)]
pub fn below<S: Simd, V: SimdInt<S, Element: Key>>(
    simd: S,
    keys: &mut [V::Element],
    bound: V::Element,
) -> Result<usize> {
    if V::LEN < MIN_LANES {
        let mut low = 0;
        for first in (0..keys.len()).step_by(KEYS_PER_CHECK) {
            for index in first..keys.len().min(first + KEYS_PER_CHECK) {
                let lower = keys[index] < bound;
                keys.swap(low, index);
                low += usize::from(lower);
            }
            checkpoint(KEYS_PER_CHECK)?;
        }
        return Ok(low);
    }
    let (group, len, data) = (GROUP * V::LEN, keys.len(), keys.as_mut_ptr());
    assert!(len >= 2 * group);
    let mut ends = Ends { data, low: 0, high: len };
    let (mut front, mut back, bounds) = (group, len - group, V::splat(simd, bound));
    let mut aside = MaybeUninit::<[V::Element; 3 * GROUP * 16]>::uninit();
    let aside = aside.as_mut_ptr().cast::<V::Element>();
    // SAFETY: a group from each end is set aside, and reading from the end with less room keeps a
    // group's room at both. So writes stay in bounds, and fall only on keys that have been read.
    unsafe {
        aside.copy_from_nonoverlapping(data, group);
        aside.add(group).copy_from_nonoverlapping(data.add(back), group);
        while back - front >= group {
            let from_front = front - ends.low <= ends.high - back;
            let start = if from_front { front } else { back - group };
            (front, back) = if from_front { (front + group, back) } else { (front, start) };
            let mut vectors = [bounds; GROUP];
            for index in 0..GROUP {
                vectors[index] = load(simd, data.add(start + index * V::LEN));
            }
            for vector in vectors {
                ends.place(vector, bounds);
            }
            if (back - front) % KEYS_PER_CHECK >= KEYS_PER_CHECK - group {
                checkpoint(KEYS_PER_CHECK)?;
            }
        }
        // The group set aside from the back followed `back`, so a whole group can be read here.
        aside.add(2 * group).copy_from_nonoverlapping(data.add(front), group);
        let rest = 2 * group + back - front;
        for index in rest - rest % V::LEN..rest {
            let key = *aside.add(index);
            (*data.add(ends.low), *data.add(ends.high - 1)) = (key, key);
            ends.low += usize::from(key < bound);
            ends.high -= usize::from(key >= bound);
        }
        for index in 0..rest / V::LEN {
            ends.place(load::<S, V>(simd, aside.add(index * V::LEN)), bounds);
        }
    }
    Ok(ends.low)
}

#[inline(always)]
unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller passes the address of a vector's worth of keys.
    V::from_slice(simd, unsafe { std::slice::from_raw_parts(from, V::LEN) })
}

/// Where the next low key goes, and where the high ones start.
struct Ends<K> {
    data: *mut K,
    low: usize,
    high: usize,
}

impl<K: SimdIntElement> Ends<K> {
    /// Writes a whole vector at each end, which must have room for it.
    #[inline(always)]
    unsafe fn place<S: Simd, V: SimdInt<S, Element = K>>(&mut self, keys: V, bounds: V) {
        let lower = keys.simd_lt(bounds);
        let arranged = keys.compress_merge(lower, keys.compress(!lower).reverse());
        for start in [self.low, self.high - V::LEN] {
            // SAFETY: `below` reads a vector from an end before it places one, so both ends
            // have room for `V::LEN` keys.
            arranged.store_slice(unsafe {
                std::slice::from_raw_parts_mut(self.data.add(start), V::LEN)
            });
        }
        let count = lower.to_bitmask().count_ones() as usize;
        (self.low, self.high) = (self.low + count, self.high + count - V::LEN);
    }
}
