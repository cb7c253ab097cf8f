//! Hands freed pages back to the system once the engine has been quiet for a while.
//!
//! The allocator returns pages only in the course of later allocations, so a process that goes idle
//! would keep them for good. A thread looks out for that, and lives only until it has done so.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{process, thread};

const LEAST_COUNTED: usize = 1 << 10;
/// Freeing this much starts the thread, and freeing less in a second counts as being quiet.
const WORTH_RETURNING: usize = 1 << 22;
const QUIET_SECONDS: u32 = 4;

/// The bytes ever freed. Threads may lose each other's updates, which an estimate can bear.
static FREED: AtomicUsize = AtomicUsize::new(0);
/// The process in which the thread is running, since a forked child does not inherit it.
static WATCHED: AtomicU32 = AtomicU32::new(0);

#[inline]
pub fn note_freed(bytes: usize) {
    if bytes >= LEAST_COUNTED {
        let before = FREED.load(Relaxed);
        let after = before.wrapping_add(bytes);
        FREED.store(after, Relaxed);
        if before / WORTH_RETURNING != after / WORTH_RETURNING {
            watch();
        }
    }
}

#[cold]
fn watch() {
    let process = process::id();
    if WATCHED.swap(process, Relaxed) != process
        && thread::Builder::new().name("tenvoy-idle".into()).spawn(return_when_quiet).is_err()
    {
        WATCHED.store(0, Relaxed);
    }
}

fn return_when_quiet() {
    let mut quiet_seconds = 0;
    while quiet_seconds < QUIET_SECONDS {
        let before = FREED.load(Relaxed);
        thread::sleep(Duration::from_secs(1));
        let is_quiet = FREED.load(Relaxed).wrapping_sub(before) < WORTH_RETURNING;
        quiet_seconds = if is_quiet { quiet_seconds + 1 } else { 0 };
    }
    WATCHED.store(0, Relaxed);
    mimalloc::collect(true);
}
