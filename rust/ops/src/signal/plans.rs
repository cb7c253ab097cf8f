//! Keeps the latest plans, since making one costs more than running it.

use std::cell::Cell;
use std::sync::Arc;

use tenvoy_fft::{Kind, Transform, plan};
use tenvoy_runtime::Result;

const MAX_PLANS: usize = 16;
/// Of the lengths together. A plan's tables are about as large as its signal.
const MAX_LEN: usize = if cfg!(target_arch = "wasm32") { 1 << 20 } else { 1 << 24 };

thread_local! {
    /// The latest comes first.
    static PLANS: Cell<Vec<(Kind, Arc<dyn Transform>)>> = const { Cell::new(Vec::new()) };
}

pub fn cached(kind: Kind) -> Result<Arc<dyn Transform>> {
    if kind.len > MAX_LEN {
        return plan(kind);
    }
    let mut plans = PLANS.take();
    let known = plans.iter().position(|entry| entry.0 == kind);
    let found = known.map_or_else(|| plan(kind), |index| Ok(plans.remove(index).1))?;
    plans.insert(0, (kind, found.clone()));
    while plans.len() > MAX_PLANS || plans.iter().map(|entry| entry.0.len).sum::<usize>() > MAX_LEN
    {
        plans.pop();
    }
    PLANS.set(plans);
    Ok(found)
}
