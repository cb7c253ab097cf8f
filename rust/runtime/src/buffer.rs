//! Aligned memory whose allocation can fail and is counted against the memory limit.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::limits::{Reservation, in_steps};
use crate::{Result, error};

/// A cache line natively; wasm's allocator is quickest at one vector.
const ALIGNMENT: usize = if cfg!(target_arch = "wasm32") { 16 } else { 64 };

/// A fixed-length array. Anything whose size follows the input lives in one of these.
pub struct Buffer<T: Pod> {
    data: NonNull<T>,
    len: usize,
    layout: Layout,
    _counted: Reservation,
}

// SAFETY: a buffer owns its plain-data elements, like a `Vec`.
unsafe impl<T: Pod> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    fn allocate(len: usize, allocator: unsafe fn(Layout) -> *mut u8) -> Result<Self> {
        let refusal = || error!(MemoryLimit, "cannot allocate {len} x {} bytes", size_of::<T>());
        let bytes = len.checked_mul(size_of::<T>()).ok_or_else(refusal)?;
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).map_err(|_| refusal())?;
        let counted = Reservation::new(bytes)?;
        // SAFETY: the layout's size is not zero.
        let data = NonNull::new(unsafe { allocator(layout) }).ok_or_else(refusal)?;
        Ok(Self { data: data.cast(), len, layout, _counted: counted })
    }

    /// The contents are unspecified: write each element before reading it.
    pub fn for_overwrite(len: usize) -> Result<Self> {
        Self::allocate(len, alloc::alloc)
    }

    pub fn zeroed(len: usize) -> Result<Self> {
        // Natively, a large block is fresh pages, which need no writing.
        if cfg!(not(target_arch = "wasm32")) {
            return Self::allocate(len, alloc::alloc_zeroed);
        }
        let mut buffer = Self::for_overwrite(len)?;
        clear(bytemuck::cast_slice_mut(&mut buffer))?;
        Ok(buffer)
    }

    pub fn filled(len: usize, value: T) -> Result<Self> {
        let mut buffer = Self::for_overwrite(len)?;
        in_steps(len, 1, &mut |step| buffer[step].fill(value))?;
        Ok(buffer)
    }

    pub fn from_slice(values: &[T]) -> Result<Self> {
        let mut buffer = Self::for_overwrite(values.len())?;
        copy(bytemuck::cast_slice(values), bytemuck::cast_slice_mut(&mut buffer))?;
        Ok(buffer)
    }

    pub fn from_fn(len: usize, mut value: impl FnMut(usize) -> T) -> Result<Self> {
        let mut buffer = Self::for_overwrite(len)?;
        in_steps(len, 1, &mut |step| {
            buffer[step.clone()]
                .iter_mut()
                .zip(step)
                .for_each(|(slot, index)| *slot = value(index));
        })?;
        Ok(buffer)
    }

    /// Shortens the buffer; the memory is kept.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn into_bytes(mut self) -> Buffer<u8> {
        let counted = std::mem::take(&mut self._counted);
        let this = std::mem::ManuallyDrop::new(self);
        let len = this.len * size_of::<T>();
        Buffer { data: this.data.cast(), len, layout: this.layout, _counted: counted }
    }
}

fn clear(bytes: &mut [u8]) -> Result<()> {
    in_steps(bytes.len(), 1, &mut |step| bytes[step].fill(0))
}

fn copy(from: &[u8], to: &mut [u8]) -> Result<()> {
    in_steps(to.len(), 1, &mut |step| to[step.clone()].copy_from_slice(&from[step]))
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the allocation holds `len` elements, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.data.as_ptr(), self.len) }
    }
}

impl<T: Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: `allocate` got this pointer with this layout.
        unsafe { alloc::dealloc(self.data.as_ptr().cast(), self.layout) }
    }
}
