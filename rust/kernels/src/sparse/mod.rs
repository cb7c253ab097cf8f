//! Sparse kernels.
//!
//! An entry's *key* is its row-major position, in 64 bits on every host. Keys that ascend without
//! repeats are the general form of a pattern, and [`Compressed`] is the form for matrix work.

mod compressed;
mod matmul;
pub mod merge;
mod product;
mod reduce;
pub mod sort;

use bytemuck::Pod;
pub use compressed::Compressed;
pub use reduce::Reduction;
use tenvoy_runtime::{Buffer, Result};

/// How many stored entries one task visits.
pub const TASK: usize = 1 << 13;

/// What sparse kernels need of an element, beyond the dense kernels.
pub trait Number: crate::number::Number + PartialOrd {
    /// Stands for this type where values are only moved.
    type Word: Pod + Send + Sync;
    const HIGHEST: Self;

    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ident, $bits:ty, $highest:ident, $times:path;)+) => {$(
        impl Number for $type {
            type Word = $bits;
            const HIGHEST: Self = $type::$highest;

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+};
}

numbers! {
    f32, u32, INFINITY, std::ops::Mul::mul;
    f64, u64, INFINITY, std::ops::Mul::mul;
    i32, u32, MAX, i32::wrapping_mul;
    i64, u64, MAX, i64::wrapping_mul;
}

/// Keys, and the same number of values for each.
pub struct Entries<T: Pod> {
    pub keys: Buffer<u64>,
    pub values: Buffer<T>,
}

impl<T: Pod> Entries<T> {
    pub fn for_overwrite(len: usize, block: usize) -> Result<Self> {
        let values = Buffer::for_overwrite(len.saturating_mul(block))?;
        Ok(Self { keys: Buffer::for_overwrite(len)?, values })
    }

    /// Keeps the first `len` entries, and gives the memory back if most of it is unused.
    pub fn shortened(mut self, len: usize, block: usize) -> Result<Self> {
        if len < self.keys.len() / 3 {
            let values = Buffer::from_slice(&self.values[..len * block])?;
            return Ok(Self { keys: Buffer::from_slice(&self.keys[..len])?, values });
        }
        self.keys.truncate(len);
        self.values.truncate(len * block);
        Ok(self)
    }
}

/// The start of the `part`th of `parts` even shares of `len` items.
fn share(len: usize, part: usize, parts: usize) -> usize {
    (len as u64 * part as u64 / parts as u64) as usize
}
