//! Workers that a WebAssembly host lends.
//!
//! A module cannot start a thread, and this one never blocks, so that a host can always stop it.
//! When it has work for a sleeping worker it calls `summon`. Some thread of the host then calls
//! [`help`], on another instance with the same memory, and leaves when the work runs out. So one
//! set of host threads serves any number of modules.

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::{Mailbox, TAKEN};
use crate::{Result, checkpoint};

/// What the host does for the pool. Only the thread that called into the module asks.
pub struct Host {
    /// Has another thread call [`help`] with this seat. Only one may be in a seat at a time.
    pub summon: fn(&Seat),
    /// Lets another thread have this core.
    pub pause: fn(),
}

static HOST: OnceLock<Host> = OnceLock::new();

/// Until this is called, there are no workers.
pub fn set_host(host: Host) {
    HOST.get_or_init(|| host);
}

const MAX_WORKERS: usize = 255;
/// The room below each seat, for its worker's stack and thread-locals.
const STACK: usize = 512 << 10;
/// The module has no clock. This many looks at a mailbox take about half a millisecond.
const SPINS: usize = 1 << 20;

/// The values of a seat's state. The host writes the last when a worker traps.
const ASLEEP: u32 = 0;
const AWAKE: u32 = 1;
const TRAPPED: u32 = 2;

/// A worker's place in the module's memory. The host knows that it begins with its state.
#[derive(Default)]
#[repr(C)]
pub struct Seat {
    state: AtomicU32,
    mailbox: Mailbox,
}

/// Seats are made in order and never freed.
static SEATS: [AtomicPtr<Seat>; MAX_WORKERS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_WORKERS];

fn seats() -> impl Iterator<Item = &'static Seat> {
    // SAFETY: each pointer is null or a leaked seat.
    SEATS.iter().map_while(|seat| unsafe { seat.load(SeqCst).as_ref() })
}

fn new_seat(place: &AtomicPtr<Seat>) -> Option<&'static Seat> {
    let layout = Layout::from_size_align(STACK + size_of::<Seat>(), align_of::<Seat>()).ok()?;
    // SAFETY: the size is not zero, and the block has room for an aligned seat after the stack.
    unsafe {
        let seat = ptr::NonNull::new(alloc::alloc(layout))?.add(STACK).cast();
        seat.write(Seat::default());
        place.store(seat.as_ptr(), SeqCst);
        Some(seat.as_ref())
    }
}

pub(super) struct Worker {
    host: &'static Host,
    seat: &'static Seat,
}

impl Worker {
    pub fn start(index: usize, _spin: Option<Duration>) -> Option<Self> {
        let host = HOST.get()?;
        let seat = seats().nth(index).or_else(|| new_seat(SEATS.get(index)?))?;
        Some(Self { host, seat })
    }

    pub fn mailbox(&self) -> &Mailbox {
        &self.seat.mailbox
    }

    pub fn wake(&self) {
        let state = &self.seat.state;
        if state.load(SeqCst) != AWAKE && state.swap(AWAKE, SeqCst) != AWAKE {
            (self.host.summon)(self.seat);
        }
    }

    /// Waits for the end of the job that this worker has taken.
    pub fn finish(&self) -> Result<()> {
        let mut outcome = Ok(());
        while !spin_until(|| self.mailbox().is_empty()) {
            trap_if_a_job_was_lost();
            // Only this thread can ask the host the time, and the worker learns the answer too.
            outcome = outcome.and(checkpoint(usize::MAX));
            (self.host.pause)();
        }
        outcome
    }
}

fn spin_until(done: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| done())
}

/// Runs the jobs that come to a seat, until none has come for a while.
pub fn help(seat: &Seat) {
    seat.state.store(AWAKE, SeqCst);
    loop {
        while spin_until(|| !seat.mailbox.is_empty()) {
            seat.mailbox.serve();
        }
        seat.state.store(ASLEEP, SeqCst);
        // A job that came just now was offered without a summons.
        if seat.mailbox.is_empty() || seat.state.swap(AWAKE, SeqCst) == AWAKE {
            return;
        }
    }
}

/// A worker that traps in a job never finishes it, nor frees its locks. Every loop that waits for
/// another thread calls this, so that the whole call ends in a trap.
pub fn trap_if_a_job_was_lost() {
    if seats().any(|seat| seat.state.load(SeqCst) == TRAPPED && is_in_a_job(seat)) {
        std::arch::wasm32::unreachable();
    }
}

fn is_in_a_job(seat: &Seat) -> bool {
    seat.mailbox.0.load(SeqCst) == TAKEN
}

/// Whether more than one thread may be running the engine's code just now.
pub fn any_job_is_running() -> bool {
    seats().any(is_in_a_job)
}

/// Starts afresh after a trap. The host keeps every worker out of the module meanwhile.
pub fn reset() {
    super::forget_pool();
    for seat in seats() {
        seat.mailbox.0.store(ptr::null_mut(), SeqCst);
        seat.state.store(ASLEEP, SeqCst);
    }
}
