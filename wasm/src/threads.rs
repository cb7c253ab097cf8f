//! The exports for helper threads, and the rule by which one thread's trap ends the others' waits.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenvoy_runtime::hosted::{self, Seat};

use crate::control;

static COUNT: AtomicUsize = AtomicUsize::new(1);

pub fn set_count(threads: usize) {
    hosted::set_host(control::HOST_OF_HELPERS);
    COUNT.store(threads.max(1), Relaxed);
}

/// The threads of a call, its caller's included.
#[inline(always)]
pub fn count() -> usize {
    COUNT.load(Relaxed)
}

/// For a loop that waits for another thread, which may have trapped and so will never answer.
pub fn trap_if_another_has() {
    control::obey_halt();
    hosted::trap_if_a_job_was_lost();
}

/// To be called on a helper's own instance, with the seat that a summons named.
#[unsafe(no_mangle)]
pub extern "C" fn help(seat: &Seat, _: u32, _: u32, _: u32) -> i32 {
    hosted::help(seat);
    0
}

/// The build puts a call of this in place of each `memory.atomic.wait32`. It reports a wakening at
/// once, so that the standard library's locks spin.
#[unsafe(no_mangle)]
pub extern "C" fn instead_of_waiting(_address: u32, _expected: u32, _timeout: i64) -> i32 {
    trap_if_another_has();
    // With no other thread at work, the lock was left held by a call that trapped.
    if !hosted::any_job_is_running() {
        std::arch::wasm32::unreachable();
    }
    0
}
