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
// SAFETY: a shared buffer lends only shared slices of plain data.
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

    /// A buffer that holds arbitrary values, which spares a pass over memory. Reading an element
    /// before writing it gives a wrong result, but is not undefined behaviour: see [`freeze`].
    pub fn for_overwrite(len: usize) -> Result<Self> {
        let buffer = Self::allocate(len, alloc::alloc)?;
        freeze(buffer.data.as_ptr().cast());
        Ok(buffer)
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

    /// Stops counting this memory against the limit under which it was allocated.
    pub fn uncount(&mut self) {
        self._counted = Reservation::default();
    }

    pub fn into_bytes(mut self) -> Buffer<u8> {
        let counted = std::mem::take(&mut self._counted);
        let this = std::mem::ManuallyDrop::new(self);
        let len = this.len * size_of::<T>();
        Buffer { data: this.data.cast(), len, layout: this.layout, _counted: counted }
    }
}

/// Turns a fresh block's uninitialised bytes into arbitrary but fixed ones, without touching them.
///
/// To the compiler, fresh memory has no value at all, and a slice of it may not be read. To the
/// machine, it holds whatever bytes were there. So the block goes to code that the compiler cannot
/// see into, and must take to have written those very bytes. They then stay as they are, because
/// both allocators commit a block's pages before they hand it out.
#[inline(always)]
fn freeze(block: *mut u8) {
    #[cfg(not(target_arch = "wasm32"))]
    // SAFETY: there is no instruction. Without `nomem` or `readonly`, it counts as writing the block.
    unsafe {
        std::arch::asm!("/* {0} */", in(reg) block, options(nostack, preserves_flags));
    }
    // WebAssembly has no stable inline assembly. A call through a volatile pointer is as opaque.
    #[cfg(target_arch = "wasm32")]
    {
        static UNKNOWN_WRITER: fn(*mut u8) = |_| ();
        // SAFETY: a static is always readable.
        let writer = unsafe { std::ptr::read_volatile(&UNKNOWN_WRITER) };
        writer(block);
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
        // SAFETY: the allocation holds `len` elements, each constructor has zeroed or frozen its
        // bytes, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the allocation holds `len` initialised elements, and `&mut self` is its only loan.
        unsafe { std::slice::from_raw_parts_mut(self.data.as_ptr(), self.len) }
    }
}

impl<T: Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: `allocate` got this pointer with this layout.
        unsafe { alloc::dealloc(self.data.as_ptr().cast(), self.layout) }
    }
}
