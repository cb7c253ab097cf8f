//! Loops that use the call's threads and honour its deadline.
//!
//! Results must not depend on the thread count: cut a sum into tasks by its size alone.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::limits::{Call, with_call};
use crate::{Result, checkpoint, error, pool, rehearsal};

/// Below this much work, handing some to another thread costs more than it saves.
const WORK_PER_THREAD: usize = 1 << 13;

/// The threads that a loop started here may use.
pub fn threads() -> usize {
    with_call(|call| call.map_or(1, |call| call.threads))
}

/// Runs `task(0..count)`. Each costs about `work` units of [`checkpoint`].
pub fn for_each(
    count: usize,
    work: usize,
    task: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    run(count, work, &task)
}

/// Runs `task(start, chunk)` over chunks of `items`. Each item costs about `work` units.
pub fn for_chunks<T: Send>(
    items: &mut [T],
    chunk_len: usize,
    work: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (len, chunk_len) = (items.len(), chunk_len.max(1));
    let items = Disjoint::new(items);
    run(len.div_ceil(chunk_len), chunk_len.min(len).saturating_mul(work), &|index| {
        let start = index * chunk_len;
        // SAFETY: each task has its own chunk.
        task(start, unsafe { items.slice(start, chunk_len.min(len - start)) })
    })
}

type Task<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

fn run(count: usize, work: usize, task: &Task) -> Result<()> {
    let worthwhile = count.min(count.saturating_mul(work) / WORK_PER_THREAD);
    if worthwhile > 1 && threads() > 1 {
        return with_call(|call| {
            let call = call.expect("only a call has threads");
            run_on_threads(call, call.threads.min(worthwhile), count, work, task)
        });
    }
    (0..count).try_for_each(|index| task(index).and_then(|()| checkpoint(work)))
}

/// One thread's share of the tasks, on its own cache line.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

/// Each thread starts on its own contiguous share, so that consecutive ops find their data in the
/// same core's cache, and then helps with the others'.
fn run_on_threads(
    call: &Call,
    threads: usize,
    count: usize,
    work: usize,
    task: &Task,
) -> Result<()> {
    let boundary = |thread: usize| (count as u64 * thread as u64 / threads as u64) as usize;
    let shares: pool::PerThread<Share> = (0..threads)
        .map(|thread| Share { next: boundary(thread).into(), end: boundary(thread + 1) })
        .collect();
    let failure = OnceLock::new();
    let drain = |thread: usize| {
        for share in shares[thread..].iter().chain(&shares[..thread]) {
            while share.next.load(Relaxed) < share.end && failure.get().is_none() {
                let index = share.next.fetch_add(1, Relaxed);
                if index < share.end {
                    task(index)?;
                    checkpoint(work)?;
                }
            }
        }
        Ok(())
    };
    let mut nested = *call;
    nested.threads = 1;
    if rehearsal::is_on() {
        let step = |index| task(index).and_then(|()| checkpoint(work));
        return nested.enter(|| rehearsal::run(threads, count, &step));
    }
    pool::broadcast(threads, &|thread| {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| nested.enter(|| drain(thread))));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(error!(Internal, "a task panicked"))) {
            failure.get_or_init(|| error);
        }
    })?;
    failure.into_inner().map_or(Ok(()), Err)
}

/// A mutable slice that tasks write in parts which do not overlap.
#[derive(Clone, Copy)]
pub struct Disjoint<'a, T> {
    data: *mut T,
    len: usize,
    _borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: access is through `unsafe` methods whose callers keep the parts apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}
// SAFETY: it stands for a `&mut [T]`, which may go to another thread if `T` may.
unsafe impl<T: Send> Send for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(items: &'a mut [T]) -> Self {
        Self { data: items.as_mut_ptr(), len: items.len(), _borrow: PhantomData }
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the assertion keeps the range in bounds, and the caller uses these elements
        // nowhere else.
        unsafe { std::slice::from_raw_parts_mut(self.data.add(start), len) }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.data
    }
}
