//! An allocator that keeps the module's memory under its limit, and whole across a trap.
//!
//! Tensors are allocated fallibly, but a failed `Box` or `Vec` traps. So the heap holds a reserve,
//! which it gives up when one of those fails; from then on it refuses tensors, and the call ends
//! with an ordinary error.

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::{memory_grow, memory_size};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*, compiler_fence};

use crate::blocks::Blocks;
use crate::{control, threads};

const PAGE: usize = 1 << 16;
const RESERVE: usize = 4 * PAGE;
/// The alignment of a `Buffer`, which tells it from the allocations that must not fail.
const FALLIBLE_ALIGNMENT: usize = 16;

static PAGE_LIMIT: AtomicUsize = AtomicUsize::new(PAGE - 1);
static GROWN_TO: AtomicUsize = AtomicUsize::new(0);
/// Blocks below this address are of a heap that was given up, and are never freed.
static HEAP_START: AtomicUsize = AtomicUsize::new(0);
static RESERVE_SPENT: AtomicBool = AtomicBool::new(false);
/// Whether an allocation that must not fail has failed in this call, on any thread.
static FAILED: AtomicBool = AtomicBool::new(false);

struct Pages;

// SAFETY: `alloc` gives fresh, zeroed pages, and none is ever taken back.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        // Fewer pages than are asked for may do, since they join the free end of the heap.
        let (asked, limit) = (size.div_ceil(PAGE), PAGE_LIMIT.load(Relaxed));
        let pages = asked.min(limit.saturating_sub(memory_size(0)));
        if pages == 0 || asked > limit {
            return (null_mut(), 0, 0);
        }
        match memory_grow(0, pages) {
            usize::MAX => (null_mut(), 0, 0),
            first => {
                GROWN_TO.store(first + pages, Relaxed);
                ((first * PAGE) as *mut u8, pages * PAGE, 0)
            }
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

struct Heap {
    blocks: Blocks<Pages>,
    reserve: *mut u8,
}

impl Heap {
    const fn new() -> Self {
        Self { blocks: Blocks::new_with_allocator(Pages), reserve: null_mut() }
    }

    fn allocate(
        &mut self,
        align: usize,
        attempt: impl Fn(&mut Blocks<Pages>) -> *mut u8,
    ) -> *mut u8 {
        let fallible = align >= FALLIBLE_ALIGNMENT;
        let refused = fallible && RESERVE_SPENT.load(Relaxed);
        let mut block = if refused { null_mut() } else { attempt(&mut self.blocks) };
        if block.is_null() && !fallible && !self.reserve.is_null() {
            // SAFETY: `keep_reserve` allocated it so.
            unsafe { self.blocks.free(std::mem::take(&mut self.reserve), RESERVE, 1) };
            RESERVE_SPENT.store(true, Relaxed);
            block = attempt(&mut self.blocks);
        }
        if block.is_null() && !fallible {
            FAILED.store(true, Relaxed);
        }
        block
    }
}

struct Allocator(UnsafeCell<Heap>);

// SAFETY: `with_heap` gives the heap to one thread at a time.
unsafe impl Sync for Allocator {}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(UnsafeCell::new(Heap::new()));

#[inline(always)]
fn with_heap<R>(change: impl FnOnce(&mut Heap) -> R) -> R {
    // Stopping here, a moment early, keeps the hard stop from landing in the middle of a change.
    control::obey_halt();
    let shared = threads::count() > 1;
    if shared {
        lock();
    } else {
        mark_allocating(1);
    }
    // SAFETY: this thread holds the lock or is the only one, and the allocator does not allocate.
    let result = change(unsafe { &mut *ALLOCATOR.0.get() });
    if shared {
        control::allocating().store(0, Release);
    } else {
        mark_allocating(0);
    }
    result
}

/// For a module with one thread, where an atomic store would cost more than the allocation.
#[inline(always)]
fn mark_allocating(value: u32) {
    compiler_fence(SeqCst);
    // SAFETY: no other thread uses the word.
    unsafe { control::allocating().as_ptr().write_volatile(value) };
    compiler_fence(SeqCst);
}

#[inline(never)]
fn lock() {
    let word = control::allocating();
    while word.swap(1, Acquire) != 0 {
        while word.load(Relaxed) != 0 {
            threads::trap_if_another_has();
        }
    }
    // V8 tells a thread late that another has grown the memory, unless it tries to grow it too.
    if memory_size(0) < GROWN_TO.load(Relaxed) {
        memory_grow(0, 0);
    }
}

// SAFETY: each method hands its own arguments to dlmalloc, under the heap's lock.
unsafe impl GlobalAlloc for Allocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: a `Layout` has an alignment that is a power of two.
        with_heap(|heap| heap.allocate(align, |blocks| unsafe { blocks.malloc(size, align) }))
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        if is_abandoned(block) {
            // SAFETY: the caller vouches for the new size, and both blocks hold what is copied.
            unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(new_size, align));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(new_size));
                }
                return moved;
            }
        }
        with_heap(|heap| {
            // SAFETY: `GlobalAlloc`'s caller gives a block from this allocator, with its layout.
            heap.allocate(align, |blocks| unsafe { blocks.realloc(block, size, align, new_size) })
        })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_abandoned(block) {
            // SAFETY: `GlobalAlloc`'s caller gives a block from this allocator, with its layout.
            with_heap(|heap| unsafe { heap.blocks.free(block, layout.size(), layout.align()) })
        }
    }
}

fn is_abandoned(block: *mut u8) -> bool {
    (block as usize) < HEAP_START.load(Relaxed)
}

/// Fills the spare room of `ranges` with the addresses and sizes of bytes that the host may discard.
pub fn list_free(ranges: &mut Vec<i64>) {
    with_heap(|heap| {
        let limit = PAGE_LIMIT.swap(0, Relaxed);
        heap.blocks.list_free(ranges);
        PAGE_LIMIT.store(limit, Relaxed);
    });
}

pub fn set_limit(pages: usize) {
    let pages = pages.min(PAGE - 1);
    PAGE_LIMIT.store(pages, Relaxed);
    // A small share of the limit, which takes no real memory until it is used.
    with_heap(|heap| heap.blocks.keep_low(pages * (PAGE / 1024)));
}

/// Sets the reserve aside, if it is not and there is room.
pub fn keep_reserve() {
    with_heap(|heap| {
        if heap.reserve.is_null() {
            // SAFETY: the size is not zero.
            heap.reserve = unsafe { heap.blocks.malloc(RESERVE, 1) };
            RESERVE_SPENT.store(heap.reserve.is_null(), Relaxed);
        }
    });
}

#[inline]
pub fn is_exhausted() -> bool {
    RESERVE_SPENT.load(Relaxed)
}

/// Whether an allocation that may have caused a trap has failed since this was last asked.
#[inline]
pub fn take_failure() -> bool {
    FAILED.load(Relaxed) && FAILED.swap(false, Relaxed)
}

/// If a trap cut a change short, starts a new heap above the old one, whose blocks stay valid.
pub fn mend() {
    if control::allocating().load(Relaxed) != 0 {
        HEAP_START.store(memory_grow(0, 0) * PAGE, Relaxed);
        // SAFETY: the host keeps helpers out, and the change that was under way will never resume.
        unsafe { ALLOCATOR.0.get().write(Heap::new()) };
        control::allocating().store(0, Relaxed);
        RESERVE_SPENT.store(true, Relaxed);
    }
}
