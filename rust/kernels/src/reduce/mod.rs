//! Reductions and scans along the middle axis of a dense `[outer, len, inner]` array.

mod count;
mod dots;
mod fold;
mod locate;
mod scan;
mod spread;

use std::ops::Range;

use tenvoy_runtime::{Result, checkpoint, parallel};

pub use count::count_nonzero;
pub use dots::dots;
pub use fold::{Fold, Lane, Max, MaxNumber, Min, MinNumber, Product, Sum, fold, fold_row};
pub use locate::locate;
pub use scan::{Running, Scan, scan};
pub use spread::squared_distances;

#[derive(Clone, Copy, Debug)]
pub struct Extents {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

/// About this many elements make a task.
const TASK_LEN: usize = 1 << 14;
/// The most columns of a task, whose running values then stay in the first-level cache. One thread
/// alone reads memory faster in longer runs.
const STRIP: usize = if cfg!(target_arch = "wasm32") { 4096 } else { 2048 };

/// Looks at the deadline now and then, within a task that goes down one long strip.
#[inline(always)]
fn checkpoint_at(row: usize, width: usize) -> Result<()> {
    const ROWS: usize = 1 << 10;
    if row % ROWS == ROWS - 1 { checkpoint(ROWS * (width + 4)) } else { Ok(()) }
}

impl Extents {
    /// A row-major shape around one of its axes.
    pub fn around(shape: &[usize], axis: usize) -> Self {
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        Self { outer, len: shape[axis], inner }
    }

    /// Runs `task(outers, columns)` over whole lengths of the axis, in parallel.
    fn for_strips(
        self,
        work: usize,
        task: &(dyn Fn(Range<usize>, Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        let strips = self.inner.div_ceil(STRIP);
        let width = self.inner.div_ceil(strips).next_multiple_of(16).min(self.inner);
        let batch = (TASK_LEN / (self.len * width)).clamp(1, self.outer);
        let work = (batch * self.len * width / 8).saturating_mul(work);
        parallel::for_each(self.outer.div_ceil(batch) * strips, work, |index| {
            let (first, column) = (index / strips * batch, index % strips * width);
            task(first..self.outer.min(first + batch), column..self.inner.min(column + width))
        })
    }
}
