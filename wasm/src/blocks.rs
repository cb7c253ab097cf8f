//! Keeps small blocks apart from large ones, so that freed tensors leave room for larger tensors.
//!
//! In one heap, a small block that was allocated while large ones lived, such as a cached op, would
//! cut the free memory in two for good. So small blocks have a heap of their own, whose segments
//! are blocks of the other, the first of them below all large ones.

use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;

use dlmalloc::{Allocator, Dlmalloc};

const LEAST_LARGE: usize = 32 << 10;
/// Segments grow with the small heap, since it searches them one by one.
const MAX_SEGMENT: usize = 512 << 10;
const SEGMENT_ALIGNMENT: usize = 8;
/// The allocator keeps its lists in the first and the last bytes of a free block.
const MARGIN: usize = 64;
const LEAST_RANGE: usize = 16 << 10;

/// The heap of large blocks, as the source of the small heap's segments.
struct Segments<P> {
    large: UnsafeCell<Dlmalloc<P>>,
    lent: Cell<usize>,
    /// What was lent when the newest segment was made.
    lent_before_newest: Cell<usize>,
    /// The size of the first segment, which is below every large block.
    first: usize,
}

// SAFETY: each segment is a block of the large heap. Its header lies between any two, so the small
// heap never joins them, and gives each back whole. The large heap never calls back into this.
unsafe impl<P: Allocator> Allocator for Segments<P> {
    fn alloc(&self, least: usize) -> (*mut u8, usize, u32) {
        let roomy = (self.lent.get() / 8).min(MAX_SEGMENT).max(least);
        let (mut block, mut size) = (null_mut::<u8>(), 0);
        for tried in [roomy.next_multiple_of(self.page_size()), least] {
            if block.is_null() {
                // SAFETY: nothing else is using the large heap, and the size is not zero.
                block = unsafe { (*self.large.get()).malloc(tried, SEGMENT_ALIGNMENT) };
                size = tried;
            }
        }
        if !block.is_null() {
            self.lent_before_newest.set(self.lent.replace(self.lent.get() + size));
        }
        (block, size, 0)
    }

    fn free(&self, block: *mut u8, size: usize) -> bool {
        self.lent.set(self.lent.get() - size);
        // SAFETY: nothing else is using the large heap, from which `alloc` took this block.
        unsafe { (*self.large.get()).free(block, size, SEGMENT_ALIGNMENT) };
        true
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        false
    }

    fn page_size(&self) -> usize {
        1 << 16
    }
}

/// The methods are dlmalloc's, and ask the same of their callers.
pub struct Blocks<P>(Dlmalloc<Segments<P>>);

impl<P: Allocator> Blocks<P> {
    pub const fn new_with_allocator(pages: P) -> Self {
        let large = UnsafeCell::new(Dlmalloc::new_with_allocator(pages));
        let (lent, lent_before_newest) = (Cell::new(0), Cell::new(0));
        Self(Dlmalloc::new_with_allocator(Segments { large, lent, lent_before_newest, first: 0 }))
    }

    /// Sets `size` bytes aside for small blocks. To be called before any large one is made.
    pub fn keep_low(&mut self, size: usize) {
        self.0.allocator_mut().first = size;
        self.add_segment(size);
    }

    /// Has the small heap take a new segment, unless it has `size` free bytes in one piece.
    fn add_segment(&mut self, size: usize) {
        // SAFETY: the block is freed as it was allocated.
        unsafe {
            let block = self.0.malloc(size, 1);
            if !block.is_null() {
                self.0.free(block, size, 1);
            }
        }
    }

    fn large(&mut self) -> &mut Dlmalloc<P> {
        self.0.allocator_mut().large.get_mut()
    }

    #[inline(always)]
    pub unsafe fn malloc(&mut self, size: usize, align: usize) -> *mut u8 {
        // SAFETY: the caller gives a power of two as `align`, which is all that either heap needs.
        unsafe {
            if size < LEAST_LARGE { self.0.malloc(size, align) } else { self.place(size, align) }
        }
    }

    #[inline(never)]
    unsafe fn place(&mut self, size: usize, align: usize) -> *mut u8 {
        // SAFETY: the caller vouches for `size` and `align`.
        unsafe {
            let block = self.large().malloc(size, align);
            if !block.is_null() {
                return block;
            }
            self.release_segments();
            self.large().malloc(size, align)
        }
    }

    /// Gives the small heap's empty segments back to the large one.
    fn release_segments(&mut self) {
        // SAFETY: only segments that hold no block are released.
        unsafe { self.0.trim(0) };
        // The newest segment is never released. If the heap has shrunk much since it was made, it
        // is likely to be an empty one high up, so a lower one takes its place.
        let Segments { lent, lent_before_newest, first, .. } = self.0.allocator();
        if lent_before_newest.get() > 2 * lent.get() + 4 * MAX_SEGMENT {
            self.add_segment(first + 2 * MAX_SEGMENT);
            // SAFETY: only segments that hold no block are released.
            unsafe { self.0.trim(0) };
        }
    }

    #[inline(always)]
    pub unsafe fn free(&mut self, block: *mut u8, size: usize, align: usize) {
        // SAFETY: the size tells which heap the block came from.
        unsafe {
            match size < LEAST_LARGE {
                true => self.0.free(block, size, align),
                false => self.large().free(block, size, align),
            }
        }
    }

    pub unsafe fn realloc(
        &mut self,
        block: *mut u8,
        size: usize,
        align: usize,
        new: usize,
    ) -> *mut u8 {
        // SAFETY: the old size tells which heap the block came from, and both blocks hold what is copied.
        unsafe {
            match (size < LEAST_LARGE, new < LEAST_LARGE) {
                (true, true) => self.0.realloc(block, size, align, new),
                (false, false) => self.large().realloc(block, size, align, new),
                _ => {
                    let moved = self.malloc(new, align);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(new));
                        self.free(block, size, align);
                    }
                    moved
                }
            }
        }
    }

    /// Fills the spare room of `ranges` with the addresses and sizes of bytes that are not in use.
    ///
    /// dlmalloc does not list its free blocks, so this takes them all, the largest first, and then
    /// gives them back. `P` must refuse new pages meanwhile.
    pub fn list_free(&mut self, ranges: &mut Vec<i64>) {
        self.release_segments();
        let mut size = 1 << 30;
        while size >= LEAST_RANGE && ranges.len() + 2 <= ranges.capacity() {
            // SAFETY: the size is not zero.
            match unsafe { self.large().malloc(size, 1) } {
                block if block.is_null() => size /= 2,
                block => ranges.extend([block.expose_provenance() as i64, size as i64]),
            }
        }
        for range in ranges.chunks_exact_mut(2) {
            let block = std::ptr::with_exposed_provenance_mut(range[0] as usize);
            // SAFETY: it was allocated above, with this size.
            unsafe { self.large().free(block, range[1] as usize, 1) };
            range[0] += MARGIN as i64;
            range[1] -= 2 * MARGIN as i64;
        }
    }
}
