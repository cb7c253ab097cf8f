//! The words that the host reads and writes in place, and the module's imports.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tenvoy_engine::{Result, error, unstoppable_work};
use tenvoy_runtime::hosted::{Host, Seat};

#[link(wasm_import_module = "tenvoy")]
unsafe extern "C" {
    /// Asks the host to bring `signal` and `now` up to date. `first` is set once in a call.
    safe fn poll(first: i32);
    /// Asks for a helper thread in the seat that the control block names.
    safe fn summon();
    /// Lets another thread have this core.
    safe fn pause();
}

const ASK: u32 = 0;
const QUIET: u32 = 1;
const INTERRUPT: u32 = 3;
const HALT: u32 = 4;
/// Nanoseconds of work that any host leaves room for between its deadline and its hard stop.
const BRIEF: usize = 20_000_000;

/// Helper threads use only the two atomic words. The rest belong to the caller's thread.
#[repr(C)]
struct Control {
    /// 0: poll every few milliseconds. 1: go on unasked. 2: the deadline has passed. 3: the user
    /// has interrupted. 4: the hard stop is imminent. A host's other thread may write it.
    signal: AtomicU32,
    reply: Cell<*const u8>,
    reply_len: Cell<usize>,
    /// Not 0 while the allocator's lists are being changed. With threads, it is their lock.
    allocating: AtomicU32,
    /// Monotonic seconds.
    now: Cell<f64>,
    /// During a poll, the nanoseconds of writing that will follow and must not be cut short.
    unstoppable: Cell<usize>,
    /// During a summons, the seat that needs a helper.
    seat: Cell<*const Seat>,
}

// SAFETY: only the caller's thread touches the cells. `ask_host` checks that, and a task on a helper
// neither replies nor starts a parallel loop.
unsafe impl Sync for Control {}

static CONTROL: Control = Control {
    signal: AtomicU32::new(ASK),
    reply: Cell::new(std::ptr::null()),
    reply_len: Cell::new(0),
    allocating: AtomicU32::new(0),
    now: Cell::new(0.0),
    unstoppable: Cell::new(0),
    seat: Cell::new(std::ptr::null()),
};

thread_local! {
    /// Whether the present call has yet to poll. `None` on a helper, which never does.
    static FIRST_POLL: Cell<Option<bool>> = const { Cell::new(None) };
}

pub fn address() -> u32 {
    &raw const CONTROL as u32
}

#[inline(always)]
fn signal() -> u32 {
    CONTROL.signal.load(Relaxed)
}

/// Forgets why the last call stopped.
#[inline]
pub fn begin_call() {
    FIRST_POLL.set(Some(true));
    if signal() > QUIET {
        CONTROL.signal.store(ASK, Relaxed);
    }
}

pub fn publish_reply(bytes: &[u8]) {
    CONTROL.reply.set(bytes.as_ptr());
    CONTROL.reply_len.set(bytes.len());
}

/// Gives the time, or nothing on a helper.
fn ask_host(unstoppable: usize) -> Option<f64> {
    let first = FIRST_POLL.get()?;
    FIRST_POLL.set(Some(false));
    // SAFETY: this is the caller's thread. The accesses are volatile because the host shares them.
    unsafe {
        CONTROL.unstoppable.as_ptr().write_volatile(unstoppable);
        poll(first.into());
        Some(CONTROL.now.as_ptr().read_volatile())
    }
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

/// Traps if the hard stop is imminent, or if the caller's thread has trapped.
#[inline(always)]
pub fn obey_halt() {
    if signal() == HALT {
        std::arch::wasm32::unreachable();
    }
}

#[inline(always)]
pub fn allocating() -> &'static AtomicU32 {
    &CONTROL.allocating
}

pub fn now() -> f64 {
    ask_host(0).unwrap_or_default()
}

pub const HOST_OF_HELPERS: Host = Host {
    summon: |seat| {
        // SAFETY: only the caller's thread starts a parallel loop. The host shares this word.
        unsafe { CONTROL.seat.as_ptr().write_volatile(seat) };
        summon();
    },
    pause: || pause(),
};
