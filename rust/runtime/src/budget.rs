//! Counts a model's memory, and holds the model and any one call to a limit.
//!
//! Each call has an account of its own, so calls that run at once never use up each other's room.
//! Whatever outlives its call, such as weights or a state, is settled and counts against them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::limits::with_call;
use crate::{Result, error};

/// With no limit the count is only a statistic, and counting less than this would slow small ops.
const LEAST_WORTH_COUNTING: usize = 1 << 10;
/// The bit of [`Account::used`] that says the call has ended. No allocation is large enough to set it.
const CLOSED: usize = 1 << (usize::BITS - 1);

pub(crate) struct Budget {
    limit: usize,
    settled: AtomicUsize,
    /// The settled bytes and those of every running call.
    pub total: AtomicUsize,
    pub peak: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, settled: 0.into(), total: 0.into(), peak: 0.into() }
    }
}

/// The memory of one call.
pub(crate) struct Account {
    budget: Arc<Budget>,
    used: AtomicUsize,
}

impl Account {
    /// Settles what the call leaves behind.
    pub fn close(&self) {
        let left = self.used.fetch_or(CLOSED, Relaxed);
        self.budget.settled.fetch_add(left, Relaxed);
    }

    fn add(&self, bytes: usize) -> Result<()> {
        let Budget { limit, settled, total, peak } = &*self.budget;
        // A drop on another thread can come just before `close` adds its bytes.
        let settled = (settled.load(Relaxed) as isize).max(0) as usize;
        let room = (*limit).min(CLOSED - 1).saturating_sub(settled);
        let grown = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= room);
        if let Err(used) = self.used.try_update(Relaxed, Relaxed, grown) {
            let used = used + settled;
            return Err(error!(
                MemoryLimit,
                "{bytes} bytes on top of {used} in use would pass the memory limit of {limit}"
            ));
        }
        let now = total.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if now > peak.load(Relaxed) {
            peak.fetch_max(now, Relaxed);
        }
        Ok(())
    }

    fn remove(&self, bytes: usize) {
        let shrunk = |used: usize| (used & CLOSED == 0).then(|| used - bytes);
        if self.used.try_update(Relaxed, Relaxed, shrunk).is_err() {
            self.budget.settled.fetch_sub(bytes, Relaxed);
        }
        self.budget.total.fetch_sub(bytes, Relaxed);
    }
}

/// Bytes counted against the memory limit until this is dropped.
#[derive(Default)]
pub struct Reservation(Option<(Arc<Account>, usize)>);

impl Reservation {
    /// Counts memory that a [`crate::Buffer`] does not hold, such as a library's own.
    pub fn new(bytes: usize) -> Result<Self> {
        let account = with_call(|call| {
            let budget = call?.limits.budget.as_ref()?;
            if bytes < LEAST_WORTH_COUNTING && budget.limit == usize::MAX {
                return None;
            }
            let open = || Arc::new(Account { budget: budget.clone(), used: 0.into() });
            Some(call?.account.get_or_init(open).clone())
        });
        let Some(account) = account else { return Ok(Self(None)) };
        account.add(bytes)?;
        Ok(Self(Some((account, bytes))))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((account, bytes)) = &self.0 {
            account.remove(*bytes);
        }
    }
}
