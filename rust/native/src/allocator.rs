//! The allocator. It keeps freed tensors' pages for the next ones, where the system's would unmap
//! them.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;
use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_set_default};

/// A freed block this large goes back to the system at once; a smaller one waits a few seconds for
/// reuse. Fresh pages cost a large op as much again as its own work.
const KEPT_KIB: std::ffi::c_long = 256 << 10;
const HUGE: usize = 1 << 30;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

pub fn configure() {
    // SAFETY: the option is only a number that the allocator reads when it frees.
    unsafe { mi_option_set_default(mi_option_arena_purge_immediate_size, KEPT_KIB) };
    tenvoy_engine::set_trim(|| mimalloc::collect(true));
}

/// mimalloc maps memory without reserving it, so it grants more than the machine has, and the
/// process is killed on writing. The system's allocator refuses such a size.
#[inline]
fn can_exist(size: usize) -> bool {
    #[cold]
    fn system_grants(layout: Layout) -> bool {
        // SAFETY: the size is not zero, and the block is freed as it was allocated.
        unsafe {
            let block = std::hint::black_box(System.alloc(layout));
            if !block.is_null() {
                System.dealloc(block, layout);
            }
            !block.is_null()
        }
    }
    size < HUGE || Layout::from_size_align(size, 1).is_ok_and(system_grants)
}

// SAFETY: each call either fails, or goes to mimalloc with the caller's own arguments.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc`'s caller gives a layout whose size is not zero.
        if can_exist(layout.size()) {
            unsafe { MiMalloc.alloc(layout) }
        } else {
            std::ptr::null_mut()
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc`'s caller gives a layout whose size is not zero.
        if can_exist(layout.size()) {
            unsafe { MiMalloc.alloc_zeroed(layout) }
        } else {
            std::ptr::null_mut()
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `GlobalAlloc`'s caller gives a block from this allocator, with its layout.
        if can_exist(size) {
            unsafe { MiMalloc.realloc(block, layout, size) }
        } else {
            std::ptr::null_mut()
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `GlobalAlloc`'s caller gives a block from this allocator, with its layout.
        unsafe { MiMalloc.dealloc(block, layout) };
        crate::idle::note_freed(layout.size());
    }
}
