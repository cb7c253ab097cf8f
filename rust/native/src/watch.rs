//! Stops a long call at its deadline or on Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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

pub struct Watch<'a> {
    interrupted: &'a AtomicBool,
    deadline: Option<(Instant, Duration)>,
    caller: usize,
    signals_seen: Mutex<Option<Instant>>,
    signal: OnceLock<PyErr>,
}

impl<'a> Watch<'a> {
    pub fn new(timeout: Option<Duration>, interrupted: &'a AtomicBool) -> Self {
        let deadline = timeout.map(|timeout| (Instant::now(), timeout));
        Self {
            interrupted,
            deadline,
            caller: thread_mark(),
            signals_seen: Mutex::new(None),
            signal: OnceLock::new(),
        }
    }

    pub fn poll(&self) -> Result<()> {
        let now = Instant::now();
        if let Some((start, timeout)) = self.deadline
            && now - start > timeout
        {
            return Err(error!(Deadline, "the call passed its deadline of {timeout:?}"));
        }
        if thread_mark() == self.caller
            && let Ok(mut seen) = self.signals_seen.lock()
            && now - *seen.get_or_insert(now) > SIGNAL_INTERVAL
        {
            *seen = Some(now);
            if let Err(signal) = Python::attach(|py| py.check_signals()) {
                self.signal.get_or_init(|| signal);
            }
        }
        let interrupted = self.signal.get().is_some() || self.interrupted.load(Relaxed);
        ensure!(!interrupted, Interrupted, "interrupted");
        Ok(())
    }

    /// What a signal handler raised during the call.
    pub fn into_signal(self) -> Option<PyErr> {
        self.signal.into_inner()
    }
}
