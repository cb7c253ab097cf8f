//! Caches that take new keys and values without being copied.
//!
//! A cache that a state carries is the start of a longer buffer. A step writes after its end and
//! gives a longer view, so the view that the state holds is as it was if the step fails. The
//! buffer's `growth` word says how much of it is filled, which lets only one step write there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tenvoy_tensor::prelude::*;

use crate::movement::concatenated;

/// The `growth` of ordinary memory. Any other but `LENT` is one more than the elements filled.
const FIXED: usize = 0;
/// The `growth` of a buffer that the caller has bound as both past and present.
const LENT: usize = usize::MAX;

/// Lets the coming step extend its clone of a tensor that a state holds.
pub fn allow_growth(carried: &Tensor) {
    let storage = carried.storage();
    // What lies beyond the view is free only if nothing but the state and this step can see it.
    let is_free = Arc::strong_count(storage) <= 2 && !storage.is_borrowed();
    storage.growth().store(1 + if is_free { carried.len() } else { storage.byte_len() }, Relaxed);
}

/// Lets the coming run write new keys or values into this input.
pub fn allow_overwriting(buffer: &Tensor) {
    if buffer.check_writable().is_ok() {
        buffer.storage().growth().store(LENT, Relaxed);
    }
}

/// Whether a state carries this cache.
pub fn is_carried(cache: &Tensor) -> bool {
    !matches!(cache.storage().growth().load(Relaxed), FIXED | LENT)
}

/// Whether the caller of a run has given this buffer to be written in place.
pub fn is_lent(buffer: &Tensor) -> bool {
    buffer.storage().growth().load(Relaxed) == LENT
}

/// `concat` of a cache and what is new, which leaves room to grow if a state carries the cache.
pub fn extend(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let (past, new) = (args.tensor(0)?, args.tensor(1)?);
        extended(past, new, shape::axis(axis, past.rank())?)
    })
}

fn extended(past: &Tensor, new: &Tensor, axis: usize) -> Result<Tensor> {
    let held = past.shape()[axis];
    // A state does not know the other sizes of a cache that is still empty.
    let agrees = |at: usize| at == axis || held == 0 || past.shape()[at] == new.shape()[at];
    let fits = past.rank() == new.rank() && (held == 0 || past.dtype() == new.dtype());
    if !(is_carried(past) && fits && (0..past.rank()).all(agrees)) || new.is_empty() {
        return concatenated(&[past, new], axis);
    }
    let added = new.shape()[axis];
    let mut sizes = Shape::from(new.shape());
    let (length, per_position) = (held + added, new.len() / added);
    sizes[axis] = past.storage().byte_len() / past.dtype().size() / per_position;
    let [before, after] = [held, length].map(|positions| positions * per_position + 1);
    if held > 0
        && length <= sizes[axis]
        && (past.offset(), past.strides()) == (0, &shape::row_major(&sizes)[..])
        && past.storage().growth().compare_exchange(before, after, Relaxed, Relaxed).is_ok()
    {
        let whole = past.restrided(sizes, past.strides().into(), 0)?;
        // SAFETY: the exchange shows that no view reaches these positions yet, and that no other
        // step will write them. This step runs one op at a time, so it has no slice in use.
        unsafe { whole.narrowed(axis, held, added)?.assign_disjoint(new)? };
        return whole.narrowed(axis, 0, length);
    }
    // Growing by a share of the length copies each position only a few times in all.
    sizes[axis] = length.saturating_add(length / 2 + 16);
    let mut whole = Tensor::for_overwrite(new.dtype(), &sizes)?;
    if held > 0 {
        whole.fill_part(|whole| whole.narrowed(axis, 0, held), past)?;
    }
    whole.fill_part(|whole| whole.narrowed(axis, held, added), new)?;
    whole.storage().growth().store(after, Relaxed);
    whole.narrowed(axis, 0, length)
}

/// Where one item of a batch puts its new positions in a cache, and how many of them.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    pub start: usize,
    pub added: usize,
}

/// The cache `[batch, heads, positions, size]` with each item's new positions in their slot.
///
/// A lent buffer that has room takes them in place. Otherwise the result has at least `length`
/// positions and no fewer than `past`, with zeros after the new ones.
pub fn appended(past: &Tensor, new: &Tensor, slots: &[Slot], length: usize) -> Result<Tensor> {
    let ([batch, heads, added, size], held) = (new.dims()?, past.dims::<4>()?[2]);
    let fits = past.dtype() == new.dtype() && past.shape() == [batch, heads, held, size];
    ensure!(fits || held == 0, Input, "the cache {past:?} cannot take {new:?}");
    let needed = slots.iter().map(|slot| slot.start).max().unwrap_or(0);
    ensure!(needed <= held, Input, "the cache holds {held} positions, not {needed}");
    let end = slots.iter().map(|slot| slot.start + slot.added).max().unwrap_or(0);
    let place = |all: &Tensor, item, start, len| all.selected(0, item)?.narrowed(1, start, len);
    if fits && end <= held && is_lent(past) {
        for (item, slot) in slots.iter().enumerate() {
            let new = place(new, item, 0, slot.added)?;
            // SAFETY: the caller lent the buffer to this run, which runs one op at a time.
            unsafe { place(past, item, slot.start, slot.added)?.assign(&new)? };
        }
        return Ok(past.clone());
    }
    if length <= held + added && slots.iter().all(|&slot| slot == Slot { start: held, added }) {
        return match (held, added) {
            (1.., 0) => Ok(past.clone()),
            (0, _) if !(fits || is_carried(past)) => new.copied(),
            _ => extended(past, new, 2),
        };
    }
    let mut cache = Tensor::zeros(new.dtype(), &[batch, heads, length.max(held).max(end), size])?;
    for (item, &Slot { start, added }) in slots.iter().enumerate() {
        if start > 0 {
            cache.fill_part(|all| place(all, item, 0, start), &place(past, item, 0, start)?)?;
        }
        cache.fill_part(|all| place(all, item, start, added), &place(new, item, 0, added)?)?;
    }
    Ok(cache)
}
