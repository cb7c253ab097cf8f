//! Workers that are threads of the operating system.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Mailbox;
use crate::Result;

const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);

#[derive(Default)]
struct Desk {
    mailbox: Mailbox,
    dismissed: AtomicBool,
}

pub struct Worker {
    desk: Arc<Desk>,
    thread: Thread,
}

impl Worker {
    pub(super) fn start(_index: usize, spin: Option<Duration>) -> Option<Self> {
        let desk = Arc::<Desk>::default();
        let (own, spin) = (desk.clone(), spin.unwrap_or(SPIN_BEFORE_SLEEP));
        let handle = thread::Builder::new().name("tenvoy".into()).spawn(move || serve(&own, spin));
        Some(Self { desk, thread: handle.ok()?.thread().clone() })
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.desk.mailbox
    }

    pub(super) fn wake(&self) {
        self.thread.unpark();
    }

    /// Waits for the end of the job that this worker has taken.
    pub(super) fn finish(&self) -> Result<()> {
        while !spin_until(|| self.mailbox().is_empty()) {}
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.desk.dismissed.store(true, Relaxed);
        self.wake();
    }
}

fn serve(desk: &Desk, spin: Duration) {
    while !desk.dismissed.load(Relaxed) {
        let idle_since = Instant::now();
        while !spin_until(|| !desk.mailbox.is_empty()) {
            if idle_since.elapsed() > spin {
                thread::park();
                break;
            }
        }
        desk.mailbox.serve();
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

/// A forked child inherits none of the threads.
#[cfg(unix)]
pub fn forget_pool_after_fork() {
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler is one atomic store, which is allowed after `fork`.
        unsafe { libc::pthread_atfork(None, None, Some(super::forget_pool)) };
    });
}
