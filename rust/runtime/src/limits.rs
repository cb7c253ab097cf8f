//! The limits of the call that is running on this thread.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::Result;
pub use crate::budget::Reservation;
use crate::budget::{Account, Budget};

/// Work between two polls of the host. Fresh memory can be tens of times slower than the estimate.
const WORK_PER_POLL: usize = 1 << 19;
const ITEMS_PER_STEP: usize = 1 << 16;

/// What one engine instance may use.
#[derive(Clone)]
pub struct Limits {
    pub threads: usize,
    pub(crate) budget: Option<Arc<Budget>>,
}

impl Limits {
    /// Memory is counted only if it has a limit, which may be `usize::MAX`. Clones share the count.
    pub fn new(threads: usize, memory: Option<usize>) -> Self {
        Self { threads: threads.max(1), budget: memory.map(|limit| Arc::new(Budget::new(limit))) }
    }

    /// The bytes in use now, and the most that ever were.
    pub fn memory(&self) -> (usize, usize) {
        let counts = |budget: &Budget| (budget.total.load(Relaxed), budget.peak.load(Relaxed));
        self.budget.as_deref().map_or((0, 0), counts)
    }

    /// Runs `job` under these limits. Long jobs call `poll`, from any thread, and stop on its error.
    pub fn run<R>(&self, poll: &(dyn Fn() -> Result<()> + Sync), job: impl FnOnce() -> R) -> R {
        struct Closing(OnceLock<Arc<Account>>);
        impl Drop for Closing {
            fn drop(&mut self) {
                self.0.get().inspect(|account| account.close());
            }
        }
        WORK.set(0);
        let account = Closing(OnceLock::new());
        Call { limits: self, account: &account.0, poll, threads: self.threads }.enter(job)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub limits: &'a Limits,
    /// Opened by the call's first reservation.
    pub account: &'a OnceLock<Arc<Account>>,
    poll: &'a (dyn Fn() -> Result<()> + Sync),
    /// 1 inside a parallel task, so that nested loops stay on their thread.
    pub threads: usize,
}

thread_local! {
    static CALL: Cell<*const Call<'static>> = const { Cell::new(ptr::null()) };
    static WORK: Cell<usize> = const { Cell::new(0) };
    static UNSTOPPABLE_WORK: Cell<usize> = const { Cell::new(0) };
}

impl Call<'_> {
    pub fn enter<R>(&self, job: impl FnOnce() -> R) -> R {
        struct Restore(*const Call<'static>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CALL.set(self.0);
            }
        }
        let _outer = Restore(CALL.replace(ptr::from_ref(self).cast()));
        job()
    }
}

pub(crate) fn with_call<R>(read: impl FnOnce(Option<&Call>) -> R) -> R {
    // SAFETY: `enter` publishes the pointer only for as long as it borrows the call.
    read(unsafe { CALL.get().as_ref() })
}

/// Runs `job` with no deadline and no interruption: for writes that must not stop halfway.
///
/// A host that stops late calls by force first gets to refuse this much `work`.
pub fn uninterrupted<R>(work: usize, job: impl FnOnce() -> Result<R>) -> Result<R> {
    UNSTOPPABLE_WORK.set(work);
    let allowed = checkpoint(work);
    UNSTOPPABLE_WORK.set(0);
    allowed?;
    with_call(|call| match call {
        Some(&call) => Call { poll: &|| Ok(()), ..call }.enter(job),
        None => job(),
    })
}

/// For a host that is being polled: the work that will follow with no further poll.
pub fn unstoppable_work() -> usize {
    UNSTOPPABLE_WORK.take()
}

/// Runs `step` over consecutive parts of `0..len`, with a [`checkpoint`] between them. Each item
/// costs about `work` units.
#[cfg_attr(not(target_arch = "wasm32"), inline)]
#[cfg_attr(target_arch = "wasm32", inline(never))]
pub fn in_steps(len: usize, work: usize, step: &mut dyn FnMut(Range<usize>)) -> Result<()> {
    if len <= ITEMS_PER_STEP {
        step(0..len);
        return checkpoint(len.saturating_mul(work));
    }
    in_many_steps(len, work, step)
}

#[inline(never)]
fn in_many_steps(len: usize, work: usize, step: &mut dyn FnMut(Range<usize>)) -> Result<()> {
    (0..len).step_by(ITEMS_PER_STEP).try_for_each(|start| {
        step(start..len.min(start.saturating_add(ITEMS_PER_STEP)));
        checkpoint(ITEMS_PER_STEP.saturating_mul(work))
    })
}

/// Reports `work` done, and fails once the deadline has passed or the user has interrupted.
///
/// A unit of work is about a nanosecond: one element visited, or a vector of multiply-adds.
#[inline]
pub fn checkpoint(work: usize) -> Result<()> {
    let total = WORK.get().saturating_add(work);
    if total < WORK_PER_POLL {
        WORK.set(total);
        return Ok(());
    }
    poll()
}

#[cold]
fn poll() -> Result<()> {
    WORK.set(0);
    with_call(|call| call.map_or(Ok(()), |call| (call.poll)()))
}
