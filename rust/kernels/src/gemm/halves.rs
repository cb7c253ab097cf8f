//! Panels that stay in the 16 bits that a model's file stores them in.
//!
//! A task widens one strip at a time into its first-level cache, and then sums in float32 as usual.
//! So the results are those of float32 weights, from half the memory.

use tenvoy_runtime::{Buffer, Result, parallel};

use crate::elementwise::{Kernel, Type, conversion};

#[derive(Clone, Copy, PartialEq)]
pub enum Half {
    Float16,
    BFloat16,
}

pub struct Halves {
    bits: Buffer<u16>,
    widening: Kernel,
}

impl Halves {
    /// `panels` must hold only values that `half` represents, or they are rounded.
    pub fn new(panels: &[f32], half: Half) -> Result<Self> {
        let half = if half == Half::Float16 { Type::F16 } else { Type::BF16 };
        let kernel = |from, to| conversion(from, to).expect("halves convert to and from float32");
        let (mut bits, narrowing) = (Buffer::for_overwrite(panels.len())?, kernel(Type::F32, half));
        parallel::for_chunks(&mut bits, 1 << 14, 1, |start, bits: &mut [u16]| {
            let floats = bytemuck::cast_slice(&panels[start..][..bits.len()]);
            narrowing.run_flat(&[floats], bytemuck::cast_slice_mut(bits));
            Ok(())
        })?;
        Ok(Self { bits, widening: kernel(half, Type::F32) })
    }

    /// Fills `out` with the elements from index `start` on.
    pub fn widen(&self, start: usize, out: &mut [f32]) {
        let bits = bytemuck::cast_slice(&self.bits[start..][..out.len()]);
        self.widening.run_flat(&[bits], bytemuck::cast_slice_mut(out));
    }

    pub fn address(&self, index: usize) -> *const u8 {
        self.bits.as_ptr().wrapping_add(index).cast()
    }
}
