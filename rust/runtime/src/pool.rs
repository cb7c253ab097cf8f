//! Worker threads that spin briefly between jobs and then sleep.
//!
//! A model's ops last microseconds, so waking a sleeping thread for each would cost as much as the
//! op. The caller works too and never waits for a worker that has not started.

use std::cell::OnceCell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);

struct Offer<'a> {
    job: &'a (dyn Fn(usize) + Sync),
    thread: usize,
}

/// Null when idle, then an offer, then [`TAKEN`] until the worker has finished it.
#[repr(align(128))]
struct Mailbox(AtomicPtr<Offer<'static>>);

const TAKEN: *mut Offer<'static> = ptr::dangling_mut();
/// Ends an idle worker.
const DISMISSED: *mut Offer<'static> = TAKEN.wrapping_add(1);

struct Worker {
    mailbox: Arc<Mailbox>,
    thread: Thread,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Worker>,
    spawned: usize,
    spin: Option<Duration>,
}

impl Drop for Pool {
    fn drop(&mut self) {
        for worker in &self.idle {
            worker.mailbox.0.store(DISMISSED, Release);
            worker.thread.unpark();
        }
    }
}

thread_local! {
    static OWN_POOL: OnceCell<Mutex<Pool>> = const { OnceCell::new() };
}

/// Gives this thread workers of its own, which inherit its cores and priority and end with it.
/// They wait for more work for `spin` before they sleep.
pub fn use_own_workers(spin: Option<Duration>) {
    OWN_POOL.with(|own| drop(own.set(Mutex::new(Pool { idle: Vec::new(), spawned: 0, spin }))));
}

/// Null until first used, and again in a forked child, which inherits none of the threads.
static POOL: AtomicPtr<Mutex<Pool>> = AtomicPtr::new(ptr::null_mut());

fn pool() -> &'static Mutex<Pool> {
    if POOL.load(Acquire).is_null() {
        static FORK_HANDLER: Once = Once::new();
        FORK_HANDLER.call_once(forget_pool_after_fork);
        let fresh = Box::into_raw(Box::default());
        let _ = POOL.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire);
    }
    // SAFETY: the pointer is a leaked box.
    unsafe { &*POOL.load(Acquire) }
}

fn forget_pool_after_fork() {
    #[cfg(unix)]
    {
        extern "C" fn forget() {
            POOL.store(ptr::null_mut(), Release);
        }
        // SAFETY: the handler is one atomic store, which is allowed after `fork`.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
    }
}

impl Pool {
    /// Up to `wanted` workers: fewer while other callers hold some.
    fn lend(&mut self, wanted: usize) -> SmallVec<[Worker; 4]> {
        while self.spawned < wanted {
            let mailbox = Arc::new(Mailbox(AtomicPtr::default()));
            let (own, spin) = (mailbox.clone(), self.spin.unwrap_or(SPIN_BEFORE_SLEEP));
            let builder = thread::Builder::new().name("tenvoy".into());
            let Ok(handle) = builder.spawn(move || serve(&own, spin)) else { break };
            self.idle.push(Worker { mailbox, thread: handle.thread().clone() });
            self.spawned += 1;
        }
        let kept = self.idle.len().saturating_sub(wanted);
        self.idle.drain(kept..).collect()
    }
}

fn serve(mailbox: &Mailbox, spin: Duration) {
    loop {
        let idle_since = Instant::now();
        while !spin_until(|| !mailbox.0.load(Relaxed).is_null()) {
            if idle_since.elapsed() > spin {
                thread::park();
                break;
            }
        }
        let offer = mailbox.0.load(Relaxed);
        if offer == DISMISSED {
            return;
        }
        if !offer.is_null() && mailbox.0.compare_exchange(offer, TAKEN, Acquire, Relaxed).is_ok() {
            // SAFETY: `broadcast` keeps a taken offer alive until the mailbox is null again.
            let Offer { job, thread } = unsafe { &*offer };
            job(*thread);
            mailbox.0.store(ptr::null_mut(), Release);
        }
    }
}

/// Spins for some microseconds, then lets another thread have the core and reports failure.
fn spin_until(done: impl Fn() -> bool) -> bool {
    for _ in 0..512 {
        if done() {
            return true;
        }
        std::hint::spin_loop();
    }
    thread::yield_now();
    false
}

/// Runs `job(0)` here, and `job(1..threads)` on whichever workers start before it returns.
/// `job` must not unwind.
pub(crate) fn broadcast(threads: usize, job: &(dyn Fn(usize) + Sync)) {
    OWN_POOL.with(|own| broadcast_on(own.get().unwrap_or_else(|| pool()), threads, job));
}

fn broadcast_on(pool: &Mutex<Pool>, threads: usize, job: &(dyn Fn(usize) + Sync)) {
    let lock = || pool.lock().unwrap_or_else(PoisonError::into_inner);
    let workers = lock().lend(threads - 1);
    let offers: SmallVec<[Offer; 4]> = (1..threads).map(|thread| Offer { job, thread }).collect();
    let address = |offer: &Offer| ptr::from_ref(offer).cast::<Offer<'static>>().cast_mut();
    for (worker, offer) in workers.iter().zip(&offers) {
        worker.mailbox.0.store(address(offer), Release);
        worker.thread.unpark();
    }
    job(0);
    for (Worker { mailbox, .. }, offer) in workers.iter().zip(&offers) {
        if mailbox.0.compare_exchange(address(offer), ptr::null_mut(), Relaxed, Relaxed).is_err() {
            while !spin_until(|| mailbox.0.load(Acquire).is_null()) {}
        }
    }
    lock().idle.extend(workers);
}
