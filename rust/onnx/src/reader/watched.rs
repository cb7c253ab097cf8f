//! Bytes that look at the deadline while they are decoded.

use prost::bytes::Buf;
use tenvoy_tensor::prelude::*;

/// Bytes between two looks at the deadline.
const STEP: usize = 1 << 16;

/// One field can hold gigabytes, and the decoder cannot be told to stop. So once the call has been
/// stopped these bytes end early, and [`Watched::finish`] gives the real reason.
pub struct Watched<'a> {
    rest: &'a [u8],
    unreported: usize,
    outcome: Result<()>,
}

impl<'a> Watched<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, unreported: 0, outcome: Ok(()) }
    }

    pub fn finish(self) -> Result<()> {
        self.outcome
    }
}

impl Buf for Watched<'_> {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        self.rest
    }

    fn advance(&mut self, count: usize) {
        self.rest = self.rest.get(count..).unwrap_or_default();
        self.unreported += count;
        if self.unreported >= STEP {
            self.report();
        }
    }
}

impl Watched<'_> {
    #[cold]
    fn report(&mut self) {
        if let Err(error) = checkpoint(std::mem::take(&mut self.unreported).saturating_mul(4)) {
            (self.rest, self.outcome) = (&[], Err(error));
        }
    }
}
