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

/// Entries that one task visits.
pub const TASK: usize = 1 << 13;

/// An element that sparse kernels compute in. Integers wrap.
pub trait Number: Pod + Send + Sync + PartialOrd {
    /// Stands for this type where values are only moved.
    type Bits: Pod + Send + Sync;
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ident, $bits:ty, $lowest:ident, $highest:ident, $plus:path, $times:path;)+) => {$(
        impl Number for $type {
            type Bits = $bits;
            const ZERO: Self = 0 as $type;
            const ONE: Self = 1 as $type;
            const LOWEST: Self = $type::$lowest;
            const HIGHEST: Self = $type::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+};
}

numbers! {
    f32, u32, NEG_INFINITY, INFINITY, std::ops::Add::add, std::ops::Mul::mul;
    f64, u64, NEG_INFINITY, INFINITY, std::ops::Add::add, std::ops::Mul::mul;
    i32, u32, MIN, MAX, i32::wrapping_add, i32::wrapping_mul;
    i64, u64, MIN, MAX, i64::wrapping_add, i64::wrapping_mul;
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
