//! Stops a long call at its deadline or on Ctrl-C.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tenvoy_engine::{Result, error};

/// Looking for signals takes the GIL, so it is done rarely.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    static THREAD_MARK: u8 = const { 0 };
}

fn thread_mark() -> usize {
    THREAD_MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}

pub struct Watch {
    deadline: Option<(Instant, Duration)>,
    caller: usize,
    signals_seen: Mutex<Option<Instant>>,
    signal: OnceLock<PyErr>,
}

impl Watch {
    pub fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.map(|timeout| (Instant::now(), timeout));
        Self {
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
        self.signal.get().map_or(Ok(()), |_| Err(error!(Interrupted, "interrupted")))
    }

    /// What a signal handler raised during the call.
    pub fn into_signal(self) -> Option<PyErr> {
        self.signal.into_inner()
    }
}
