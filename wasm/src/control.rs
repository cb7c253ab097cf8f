//! The words that the host reads and writes in place, and the module's one import.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenvoy_engine::{Result, error, unstoppable_work};

#[link(wasm_import_module = "tenvoy")]
unsafe extern "C" {
    /// Asks the host to bring `signal` and `now` up to date. `first` is set once in a call.
    safe fn poll(first: i32);
}

const ASK: u32 = 0;
const QUIET: u32 = 1;
const INTERRUPT: u32 = 3;
const HALT: u32 = 4;
/// Nanoseconds of work that any host leaves room for between its deadline and its hard stop.
const BRIEF: usize = 20_000_000;

#[repr(C)]
struct Control {
    /// 0: poll every few milliseconds. 1: go on unasked. 2: the deadline has passed. 3: the user
    /// has interrupted. 4: the hard stop is imminent. A host's other thread may write it.
    signal: u32,
    reply: *const u8,
    reply_len: usize,
    /// Not 0 while the allocator's lists are being changed.
    allocating: u32,
    /// Monotonic seconds.
    now: f64,
    /// During a poll, the nanoseconds of writing that will follow and must not be cut short.
    unstoppable: usize,
}

static mut CONTROL: Control = Control {
    signal: ASK,
    reply: std::ptr::null(),
    reply_len: 0,
    allocating: 0,
    now: 0.0,
    unstoppable: 0,
};
static FIRST_POLL: AtomicBool = AtomicBool::new(true);

pub fn address() -> u32 {
    &raw const CONTROL as u32
}

#[inline(always)]
fn signal() -> u32 {
    // SAFETY: the module has one thread, and the host writes whole words.
    unsafe { (&raw const CONTROL.signal).read_volatile() }
}

/// Forgets why the last call stopped.
#[inline]
pub fn begin_call() {
    FIRST_POLL.store(true, Relaxed);
    if signal() > QUIET {
        // SAFETY: as in `signal`.
        unsafe { (&raw mut CONTROL.signal).write_volatile(ASK) };
    }
}

pub fn publish_reply(bytes: &[u8]) {
    // SAFETY: the module has one thread.
    unsafe { (CONTROL.reply, CONTROL.reply_len) = (bytes.as_ptr(), bytes.len()) };
}

fn ask_host(unstoppable: usize) {
    // SAFETY: the module has one thread.
    unsafe { (&raw mut CONTROL.unstoppable).write_volatile(unstoppable) };
    poll(FIRST_POLL.swap(false, Relaxed).into());
}

pub fn may_continue() -> Result<()> {
    let unstoppable = unstoppable_work();
    if signal() == ASK || unstoppable > BRIEF {
        ask_host(unstoppable);
    }
    match signal() {
        ASK | QUIET => Ok(()),
        INTERRUPT => Err(error!(Interrupted, "interrupted")),
        _ => Err(error!(Deadline, "the call passed its deadline")),
    }
}

#[inline(always)]
pub fn must_halt() -> bool {
    signal() == HALT
}

#[inline(always)]
pub fn set_allocating(allocating: bool) {
    // SAFETY: the module has one thread.
    unsafe { (&raw mut CONTROL.allocating).write_volatile(allocating.into()) };
}

pub fn is_allocating() -> bool {
    // SAFETY: as above.
    unsafe { (&raw const CONTROL.allocating).read_volatile() != 0 }
}

pub fn now() -> f64 {
    ask_host(0);
    // SAFETY: as in `signal`.
    unsafe { (&raw const CONTROL.now).read_volatile() }
}
