//! The memory that a tensor and its views share.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tenvoy_runtime::Buffer;

enum Owner {
    Engine { buffer: Buffer<u8> },
    Host { _keep_alive: Box<dyn Any + Send + Sync> },
}

pub struct Storage {
    data: *mut u8,
    len: usize,
    writable: bool,
    owner: Owner,
    /// An op chose to lay these elements out in another order than row-major.
    reordered: AtomicBool,
    growth: AtomicUsize,
}

// SAFETY: the bytes are plain data. As with NumPy, a user who writes to an array while another
// thread reads it gets unspecified values; ops never trust an index that they read twice.
unsafe impl Send for Storage {}
// SAFETY: the bytes are plain data, and writes through a shared tensor are `unsafe` calls.
unsafe impl Sync for Storage {}

impl Storage {
    pub fn new(mut buffer: Buffer<u8>) -> Self {
        let (data, len) = (buffer.as_mut_ptr(), buffer.len());
        Self {
            data,
            len,
            writable: true,
            owner: Owner::Engine { buffer },
            reordered: false.into(),
            growth: 0.into(),
        }
    }

    /// Memory that the host lends.
    ///
    /// # Safety
    /// `len` bytes at `data` must stay valid for as long as `owner` lives, and be aligned to the
    /// size of the elements that they are viewed as, or to 8 bytes.
    pub unsafe fn borrowed(
        data: *mut u8,
        len: usize,
        writable: bool,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self {
            data,
            len,
            writable,
            owner: Owner::Host { _keep_alive: owner },
            reordered: false.into(),
            growth: 0.into(),
        }
    }

    pub(crate) fn data(&self) -> *mut u8 {
        self.data
    }

    pub(crate) fn uncount(&mut self) {
        if let Owner::Engine { buffer } = &mut self.owner {
            buffer.uncount();
        }
    }

    /// How far a growing cache has filled this memory. The attention ops give it its meaning.
    pub fn growth(&self) -> &AtomicUsize {
        &self.growth
    }

    pub fn byte_len(&self) -> usize {
        self.len
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub fn is_reordered(&self) -> bool {
        self.reordered.load(Relaxed)
    }

    pub fn mark_reordered(&self) {
        self.reordered.store(true, Relaxed);
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.owner, Owner::Host { .. })
    }
}
