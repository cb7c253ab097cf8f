//! Keeps the latest plans, since making one costs more than running it.

use std::cell::Cell;
use std::sync::Arc;

use tenvoy_fft::{Kind, Transform, plan};
use tenvoy_runtime::Result;

const MAX_PLANS: usize = 16;
/// The most memory that one thread's kept plans may take.
const MAX_BYTES: usize = if cfg!(target_arch = "wasm32") { 16 << 20 } else { 128 << 20 };

type Entry = (Kind, Arc<dyn Transform>);

thread_local! {
    /// The latest comes first.
    static PLANS: Cell<Vec<Entry>> = const { Cell::new(Vec::new()) };
}

/// A plan's tables are about as large as its signal or, for an awkward length, its scratch space.
fn bytes((kind, plan): &Entry) -> usize {
    plan.scratch_bytes().max(kind.len.saturating_mul(if kind.double { 16 } else { 8 }))
}

pub fn cached(kind: Kind) -> Result<Arc<dyn Transform>> {
    let mut plans = PLANS.take();
    let known = plans.iter().position(|entry| entry.0 == kind);
    let found = known.map_or_else(|| plan(kind), |index| Ok(plans.remove(index).1))?;
    plans.insert(0, (kind, found.clone()));
    let mut room = MAX_BYTES;
    plans.retain(|entry| room.checked_sub(bytes(entry)).map(|left| room = left).is_some());
    plans.truncate(MAX_PLANS);
    PLANS.set(plans);
    Ok(found)
}
