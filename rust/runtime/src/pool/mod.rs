//! Workers that spin briefly between jobs and then sleep.
//!
//! A model's ops last microseconds, so waking a sleeping thread for each would cost as much as the
//! op. The caller works too, and never waits for a worker that has not started.
//!
//! This file hands out jobs, and is the same on every host. The workers themselves are threads of
//! the operating system (`system.rs`), or threads that a WebAssembly host lends (`hosted.rs`).

#[cfg(target_arch = "wasm32")]
pub mod hosted;
#[cfg(not(target_arch = "wasm32"))]
mod system;

use std::cell::OnceCell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use smallvec::SmallVec;

use crate::Result;
#[cfg(target_arch = "wasm32")]
use hosted::Worker;
#[cfg(not(target_arch = "wasm32"))]
use system::Worker;

/// One item for each thread of a loop, which needs no allocation on most machines.
pub(crate) type PerThread<T> = SmallVec<[T; 16]>;

struct Offer<'a> {
    job: &'a (dyn Fn(usize) + Sync),
    thread: usize,
}

/// Null when idle, then an offer, then [`TAKEN`] until the worker has finished it.
#[derive(Default)]
#[repr(C, align(128))]
struct Mailbox(AtomicPtr<Offer<'static>>);

const TAKEN: *mut Offer<'static> = ptr::dangling_mut();

impl Mailbox {
    fn is_empty(&self) -> bool {
        self.0.load(SeqCst).is_null()
    }

    /// The worker's side: runs the offer, unless there is none or the caller has taken it back.
    fn serve(&self) {
        let offer = self.0.load(Relaxed);
        if offer.is_null() || offer == TAKEN {
            return;
        }
        if self.0.compare_exchange(offer, TAKEN, Acquire, Relaxed).is_ok() {
            // SAFETY: `broadcast` keeps a taken offer alive until the mailbox is null again.
            let Offer { job, thread } = unsafe { &*offer };
            job(*thread);
            self.0.store(ptr::null_mut(), Release);
        }
    }
}

#[derive(Default)]
struct Pool {
    idle: Vec<Worker>,
    started: usize,
    spin: Option<Duration>,
}

thread_local! {
    static OWN_POOL: OnceCell<Mutex<Pool>> = const { OnceCell::new() };
}

/// Gives this thread workers of its own, which inherit its cores and priority and end with it.
/// They wait for more work for `spin` before they sleep.
pub fn use_own_workers(spin: Option<Duration>) {
    OWN_POOL.with(|own| drop(own.set(Mutex::new(Pool { spin, ..Pool::default() }))));
}

/// Null until first used, and again after [`forget_pool`].
static POOL: AtomicPtr<Mutex<Pool>> = AtomicPtr::new(ptr::null_mut());

fn pool() -> &'static Mutex<Pool> {
    if POOL.load(Acquire).is_null() {
        #[cfg(unix)]
        system::forget_pool_after_fork();
        let fresh = Box::into_raw(Box::default());
        let _ = POOL.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire);
    }
    // SAFETY: the pointer is a leaked box.
    unsafe { &*POOL.load(Acquire) }
}

/// After a fork or a trap, the pool may be locked or have workers on loan that will never return.
#[cfg(any(unix, target_arch = "wasm32"))]
extern "C" fn forget_pool() {
    POOL.store(ptr::null_mut(), Release);
}

impl Pool {
    /// Up to `wanted` workers: fewer while other callers hold some, or if no more can be started.
    fn lend(&mut self, wanted: usize) -> PerThread<Worker> {
        while self.started < wanted {
            let Some(worker) = Worker::start(self.started, self.spin) else { break };
            // The oldest workers are lent first, so that small loops keep to the same few.
            self.idle.insert(0, worker);
            self.started += 1;
        }
        let kept = self.idle.len().saturating_sub(wanted);
        self.idle.drain(kept..).rev().collect()
    }
}

/// Runs `job(0)` here, and `job(1..threads)` on whichever workers start before it returns.
/// `job` must not unwind. An error is that of a poll made while waiting for the workers.
pub(crate) fn broadcast(threads: usize, job: &(dyn Fn(usize) + Sync)) -> Result<()> {
    OWN_POOL.with(|own| broadcast_on(own.get().unwrap_or_else(|| pool()), threads, job))
}

fn broadcast_on(pool: &Mutex<Pool>, threads: usize, job: &(dyn Fn(usize) + Sync)) -> Result<()> {
    let lock = || pool.lock().unwrap_or_else(PoisonError::into_inner);
    let workers = lock().lend(threads - 1);
    let offers: PerThread<Offer> = (1..threads).map(|thread| Offer { job, thread }).collect();
    let address = |offer: &Offer| ptr::from_ref(offer).cast::<Offer<'static>>().cast_mut();
    for (worker, offer) in workers.iter().zip(&offers) {
        worker.mailbox().0.store(address(offer), SeqCst);
        worker.wake();
    }
    job(0);
    let mut outcome = Ok(());
    for (worker, offer) in workers.iter().zip(&offers) {
        let mailbox = &worker.mailbox().0;
        if mailbox.compare_exchange(address(offer), ptr::null_mut(), Relaxed, Relaxed).is_err() {
            outcome = outcome.and(worker.finish());
        }
    }
    lock().idle.extend(workers.into_iter().rev());
    outcome
}
