//! Estimates how a job would scale to more threads than this machine has cores.
//!
//! In a rehearsal, each parallel loop is cut up for the call's threads, but one thread runs and
//! times all its tasks. The estimate leaves out memory bandwidth and the cost of waking threads.

use std::cell::Cell;

use crate::{Result, clock};

/// The parallel loops since the tally was last taken.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub loops: usize,
    pub tasks: usize,
    /// The time of all their tasks.
    pub seconds: f64,
    /// The time that they would take if each task went to the thread that is free first.
    pub seconds_on_threads: f64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.loops += other.loops;
        self.tasks += other.tasks;
        self.seconds += other.seconds;
        self.seconds_on_threads += other.seconds_on_threads;
    }
}

thread_local! {
    static TALLY: Cell<Option<Tally>> = const { Cell::new(None) };
}

pub fn rehearse<R>(job: impl FnOnce() -> R) -> R {
    TALLY.set(Some(Tally::default()));
    let result = job();
    TALLY.set(None);
    result
}

/// Starts a new tally. Gives nothing outside a rehearsal.
pub fn take_tally() -> Option<Tally> {
    TALLY.get().inspect(|_| TALLY.set(Some(Tally::default())))
}

pub(crate) fn is_on() -> bool {
    TALLY.get().is_some()
}

#[cold]
pub(crate) fn run(threads: usize, tasks: usize, task: &dyn Fn(usize) -> Result<()>) -> Result<()> {
    let mut busy = vec![0.0_f64; threads];
    for index in 0..tasks {
        let start = clock::seconds();
        task(index)?;
        let seconds = clock::seconds() - start;
        busy.iter_mut().min_by(|a, b| a.total_cmp(b)).into_iter().for_each(|free| *free += seconds);
    }
    let (seconds, longest) = (busy.iter().sum(), busy.into_iter().fold(0.0, f64::max));
    let mut tally = TALLY.get().unwrap_or_default();
    tally += Tally { loops: 1, tasks, seconds, seconds_on_threads: longest };
    TALLY.set(Some(tally));
    Ok(())
}
