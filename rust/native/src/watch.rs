//! Stops a long call at its deadline or on Ctrl-C.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tenvoy_engine::{Result, ensure, error};

/// Looking for signals takes the GIL, so it is done rarely.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    static THREAD_MARK: u8 = const { 0 };
}

fn thread_mark() -> usize {
    THREAD_MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}

/// What ends an instance's calls early. Any thread may change it.
pub struct Controls {
    timeout: Option<Duration>,
    origin: Instant,
    /// Nanoseconds from `origin` to a deadline that replaces the timeout, or 0 if there is none.
    deadline: AtomicU64,
    stopped: AtomicBool,
}

impl Controls {
    pub fn new(timeout: Option<f64>) -> Self {
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self { timeout, origin: Instant::now(), deadline: 0.into(), stopped: false.into() }
    }

    pub fn set_stopped(&self, stopped: bool) {
        self.stopped.store(stopped, Relaxed);
    }

    pub fn set_time_left(&self, seconds: Option<f64>) {
        let nanos =
            |left: f64| (((self.origin.elapsed().as_secs_f64() + left) * 1e9) as u64).max(1);
        self.deadline.store(seconds.map_or(0, nanos), Relaxed);
    }
}

pub struct Watch<'a> {
    controls: &'a Controls,
    /// The time from which the call is timed, and how long it has from then.
    allowance: Option<(Instant, Duration)>,
    caller: usize,
    signals_seen: Mutex<Option<Instant>>,
    signal: OnceLock<PyErr>,
}

impl<'a> Watch<'a> {
    pub fn new(controls: &'a Controls) -> Self {
        let allowance = match controls.deadline.load(Relaxed) {
            0 => controls.timeout.map(|timeout| (Instant::now(), timeout)),
            nanos => Some((controls.origin, Duration::from_nanos(nanos))),
        };
        let (signals_seen, signal) = (Mutex::new(None), OnceLock::new());
        Self { controls, allowance, caller: thread_mark(), signals_seen, signal }
    }

    pub fn poll(&self) -> Result<()> {
        let now = Instant::now();
        if let Some((start, allowed)) = self.allowance
            && now - start > allowed
        {
            ensure!(start != self.controls.origin, Deadline, "the call passed its deadline");
            return Err(error!(Deadline, "the call passed its deadline of {allowed:?}"));
        }
        ensure!(!self.controls.stopped.load(Relaxed), Interrupted, "the call was stopped");
        if thread_mark() == self.caller
            && let Ok(mut seen) = self.signals_seen.lock()
            && now - *seen.get_or_insert(now) > SIGNAL_INTERVAL
        {
            *seen = Some(now);
            if let Err(signal) = Python::attach(|py| py.check_signals()) {
                self.signal.get_or_init(|| signal);
            }
        }
        ensure!(self.signal.get().is_none(), Interrupted, "interrupted");
        Ok(())
    }

    /// What a signal handler raised during the call.
    pub fn into_signal(self) -> Option<PyErr> {
        self.signal.into_inner()
    }
}
