//! Where a seeded random op is in its series.
//!
//! A model may be loaded more than once, to run several calls at a time or after a trap. Its series
//! must go on across those copies, so the host numbers the runs and the ops keep no state.

use std::cell::Cell;
use std::collections::BTreeMap;

thread_local! {
    static RUN: Cell<u64> = const { Cell::new(0) };
    /// How often each op has drawn in this run, which is more than once inside a loop.
    static DRAWS: Cell<BTreeMap<usize, u64>> = const { Cell::new(BTreeMap::new()) };
}

/// Names the run that this thread makes next.
pub fn begin_run(number: u64) {
    RUN.set(number);
    DRAWS.take();
}

/// The next seed of the op that `identity` stands for.
pub fn next_seed(first: u64, identity: usize) -> u64 {
    const PER_RUN: u64 = 0x9e37_79b9_7f4a_7c15;
    const PER_DRAW: u64 = 0xd1b5_4a32_d192_ed03;
    let mut draws = DRAWS.take();
    let count = draws.entry(identity).or_default();
    let offset = RUN.get().wrapping_mul(PER_RUN).wrapping_add(count.wrapping_mul(PER_DRAW));
    *count += 1;
    DRAWS.set(draws);
    first.wrapping_add(offset)
}
