//! Cuts a shape into tiles that fit the cache, and moves a tile between an array and scratch.

use smallvec::{SmallVec, smallvec};

use super::chunk::GROUP;
use crate::copy::{Block, copy_block};

pub(super) type PerAxis<T> = SmallVec<[T; 4]>;

/// A row this long is worth a call of each kernel.
const LONG_ROW: usize = 256;
/// Where some array runs down the columns, a tile is this many times larger and lives in the
/// second-level cache, so that memory is read in long runs both ways.
const TRANSPOSED_GROWTH: usize = 16;
/// From this many elements, arrays come from main memory, where only whole rows stream at full
/// speed. Tiles are then bands of that many rows, and at most that many bytes for all arrays.
const BANDED_LEN: usize = 1 << 22;
const BAND_HEIGHT: usize = 64;
const BAND_BYTES: usize = 3 << 20;

/// Strided memory that broadcasts to a program's shape.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub data: *mut u8,
    /// The size of one element, in bytes.
    pub item: usize,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

impl Array<'_> {
    /// The stride, in elements, along an axis counted from the last.
    #[inline]
    fn stride(&self, from_end: usize) -> isize {
        match self.shape.len().checked_sub(from_end + 1) {
            Some(axis) if self.shape[axis] != 1 => self.strides[axis],
            _ => 0,
        }
    }

    /// The number of elements, if they are row-major with no gaps.
    #[inline]
    pub(super) fn flat_len(&self) -> Option<usize> {
        let mut axes = self.shape.iter().zip(self.strides).rev();
        axes.try_fold(1, |len, (&size, &step)| {
            (size == 1 || step == len as isize).then_some(len * size)
        })
    }
}

/// How a tile of an array reaches the kernels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// The tile is contiguous, so the kernel uses the array's own memory.
    Direct,
    /// The tile repeats one value, so one group of copies stands for all of it.
    Uniform,
    /// The tile has gaps or another order, so it is copied through the scratch.
    Staged,
}

/// The axes that matter, merged where every array allows it, with the output's innermost first.
pub(super) struct Tiling {
    /// The original axis, counted from the last, whose strides each axis has.
    origins: PerAxis<usize>,
    pub sizes: PerAxis<usize>,
    /// The size of a whole tile.
    pub extents: PerAxis<usize>,
}

impl Tiling {
    /// `arrays` starts with the output. `capacity` elements fit the first-level cache.
    pub fn new(arrays: &[&Array], capacity: usize) -> Self {
        let mut tiling = Self::merged(arrays);
        tiling.extents = smallvec![1; tiling.sizes.len()];
        if let Some(rows) = arrays.iter().find_map(|array| tiling.transposed_axis(array)) {
            let (room, height) = if tiling.sizes[0] * tiling.sizes[rows] >= BANDED_LEN
                && tiling.sizes[0].min(tiling.sizes[rows]) >= LONG_ROW
            {
                let varying = arrays.iter().filter(|array| array.flat_len() != Some(1));
                let bytes: usize = varying.map(|array| array.item).sum();
                (1 << (BAND_BYTES / bytes).max(capacity).ilog2(), BAND_HEIGHT)
            } else {
                let room = (capacity * TRANSPOSED_GROWTH).min(1 << 15);
                (room, tiling.sizes[rows].min(1 << ((room.ilog2() - 1) / 2)))
            };
            let width = tiling.sizes[0].min(room / height.next_power_of_two());
            (tiling.extents[0], tiling.extents[rows]) =
                (width, tiling.sizes[rows].min(room / width));
            if width * tiling.extents[rows] >= capacity / 4 {
                return tiling;
            }
            tiling.extents.fill(1);
        }
        let mut len = 1;
        for axis in 0..tiling.sizes.len() {
            // Rows that repeat are staged once. Others are better read in place, a row at a time.
            let stages = |array: &&Array| {
                let (inner, outer) = (tiling.stride(array, 0), tiling.stride(array, axis));
                outer != 0 && outer != inner * len as isize
            };
            if len >= LONG_ROW && arrays.iter().any(stages) {
                break;
            }
            let (size, room) = (tiling.sizes[axis], capacity / len);
            if size > room {
                let for_whole_groups = GROUP >> len.trailing_zeros().min(GROUP.ilog2());
                let rounded = room / for_whole_groups * for_whole_groups;
                tiling.extents[axis] = if rounded > 0 { rounded } else { room };
                break;
            }
            tiling.extents[axis] = size;
            len *= size;
        }
        tiling
    }

    fn merged(arrays: &[&Array]) -> Self {
        let out = arrays[0];
        let size = |origin: usize| out.shape[out.shape.len() - 1 - origin];
        let mut order = PerAxis::<usize>::new();
        for origin in (0..out.shape.len()).filter(|&origin| size(origin) != 1) {
            let step = out.stride(origin).abs();
            order.insert(order.partition_point(|&inner| out.stride(inner).abs() <= step), origin);
        }
        let (mut origins, mut sizes) = (PerAxis::<usize>::new(), PerAxis::<usize>::new());
        for origin in order {
            if let (Some(&inner), Some(run)) = (origins.last(), sizes.last_mut()) {
                let span = |array: &Array| array.stride(inner).wrapping_mul(*run as isize);
                if arrays.iter().all(|array| array.stride(origin) == span(array)) {
                    *run *= size(origin);
                    continue;
                }
            }
            origins.push(origin);
            sizes.push(size(origin));
        }
        if sizes.is_empty() {
            (origins, sizes) = (smallvec![0], smallvec![1]);
        }
        Self { origins, sizes, extents: PerAxis::new() }
    }

    /// The axis along which `array` is most compact, if that is not the innermost.
    fn transposed_axis(&self, array: &Array) -> Option<usize> {
        let step = |axis: usize| self.stride(array, axis).unsigned_abs();
        let compact =
            (1..self.sizes.len()).filter(|&axis| step(axis) != 0).min_by_key(|&a| step(a));
        compact.filter(|&axis| step(axis) < step(0))
    }

    #[inline]
    pub fn stride(&self, array: &Array, axis: usize) -> isize {
        array.stride(self.origins[axis])
    }

    pub fn access(&self, array: &Array) -> Access {
        let (mut direct, mut uniform, mut len, mut cut) = (true, true, 1, false);
        for (axis, &extent) in self.extents.iter().enumerate() {
            if extent > 1 {
                direct &= !cut && self.stride(array, axis) == len as isize;
                uniform &= self.stride(array, axis) == 0;
                cut |= extent < self.sizes[axis];
                len *= extent;
            }
        }
        match (direct, uniform) {
            (true, _) => Access::Direct,
            (_, true) => Access::Uniform,
            _ => Access::Staged,
        }
    }

    pub fn count(&self) -> usize {
        self.sizes.iter().zip(&self.extents).map(|(size, &extent)| size.div_ceil(extent)).product()
    }

    /// The indices of a tile's first element.
    pub fn corner(&self, mut tile: usize) -> PerAxis<usize> {
        let along = |(size, &extent): (&usize, &usize)| {
            let tiles = size.div_ceil(extent);
            let start = tile % tiles * extent;
            tile /= tiles;
            start
        };
        self.sizes.iter().zip(&self.extents).map(along).collect()
    }

    #[inline]
    pub fn advance(&self, corner: &mut [usize]) {
        for ((start, extent), &size) in corner.iter_mut().zip(&self.extents).zip(&self.sizes) {
            *start += extent;
            if *start < size {
                return;
            }
            *start = 0;
        }
    }
}

/// One axis of a copy: its length, and its strides in the destination and the source.
#[derive(Clone, Copy)]
struct Run {
    len: usize,
    to: isize,
    from: isize,
}

/// Copies a tile between an array, where it starts at `place`, and dense scratch.
///
/// # Safety
/// The tile must lie within the array, and fit the scratch.
pub(super) unsafe fn transfer(
    place: *mut u8,
    strides: &[isize],
    extents: &[usize],
    (scratch, item): (*mut u8, usize),
    into_scratch: bool,
) {
    let (mut runs, mut dense) = (PerAxis::<Run>::new(), 1);
    for (&len, &stride) in extents.iter().zip(strides).filter(|(len, _)| **len > 1) {
        let (to, from) = if into_scratch { (dense, stride) } else { (stride, dense) };
        runs.push(Run { len, to, from });
        dense *= len as isize;
    }
    while runs.len() < 2 {
        runs.push(Run { len: 1, to: 0, from: 0 });
    }
    let (to, from) = if into_scratch { (scratch, place) } else { (place, scratch) };
    // Blocks are copied fastest when the destination is compact along their second axis.
    if runs[1].len > 1 && runs[1].to.abs() < runs[0].to.abs() {
        runs.swap(0, 1);
    }
    // SAFETY: the runs cover exactly the tile, which the caller keeps within the array and the
    // scratch.
    unsafe { copy(item, to, from, &runs) }
}

/// # Safety
/// The runs, two or more, must be valid at both addresses.
unsafe fn copy(item: usize, to: *mut u8, from: *const u8, runs: &[Run]) {
    // SAFETY: each block or shorter list of runs is a part of `runs`, which the caller keeps in
    // bounds.
    unsafe {
        if let [columns, rows] = *runs {
            let sizes = [rows.len, columns.len];
            let block = Block { sizes, to: [rows.to, columns.to], from: [rows.from, columns.from] };
            return copy_block(item, to, from, block);
        }
        let (outer, inner) = runs.split_last().expect("there are runs");
        for step in (0..outer.len).map(|index| (index * item) as isize) {
            copy(item, to.offset(step * outer.to), from.offset(step * outer.from), inner);
        }
    }
}
