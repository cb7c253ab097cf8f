//! What calls into faer share: counted scratch memory.

use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::traits::ComplexField;
use tenvoy_runtime::{Buffer, Result, checkpoint, error};

use crate::scalar::Scalar;

/// A number that faer takes too.
pub trait Field: Scalar + ComplexField<Real = f64> {}

impl<T: Scalar + ComplexField<Real = f64>> Field for T {}

/// Runs one of faer's iterations on a matrix of `elements` elements. `run` tells if it converged.
pub fn iterate(
    scratch: StackReq,
    elements: usize,
    run: &mut dyn FnMut(&mut MemStack) -> bool,
) -> Result<()> {
    let layout = scratch.layout().map_err(|_| error!(MemoryLimit, "the matrix is too large"))?;
    let mut bytes = Buffer::<u8>::for_overwrite(layout.size() + layout.align())?;
    // SAFETY: the slice covers the buffer exactly, and the buffer is not read again as bytes.
    let memory: &mut [MaybeUninit<u8>] =
        unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) };
    if !run(MemStack::new(memory)) {
        return Err(error!(LinAlg, "the iteration did not converge"));
    }
    checkpoint(elements.saturating_mul(64))
}
