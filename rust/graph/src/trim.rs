//! Hands the memory of raw weights back to the system while a model loads.
//!
//! An allocator keeps freed pages for blocks of their size, which packed weights seldom are.

use std::sync::OnceLock;

/// Trimming sooner would make the system clear pages that were about to be reused.
const BYTES_PER_TRIM: usize = 4 << 20;

static TRIM: OnceLock<fn()> = OnceLock::new();

/// Names the function that makes the host's allocator return its unused pages.
pub fn set_trim(trim: fn()) {
    TRIM.get_or_init(|| trim);
}

/// Counts the bytes freed since the last trim.
#[derive(Default)]
pub struct Freed(usize);

impl Freed {
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
        self.trim_from(BYTES_PER_TRIM);
    }

    pub fn finish(mut self) {
        self.trim_from(BYTES_PER_TRIM / 4);
    }

    fn trim_from(&mut self, least: usize) {
        if self.0 >= least {
            self.0 = 0;
            TRIM.get().inspect(|trim| trim());
        }
    }
}
