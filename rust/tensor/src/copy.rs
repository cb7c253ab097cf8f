//! Copies between any two layouts.

use std::sync::Arc;

use tenvoy_kernels::copy::{Block, copy_block};
use tenvoy_runtime::{Result, ensure, parallel};

use crate::walk::{self, Axis};
use crate::{DType, Shape, Tensor, shape};

const ELEMENTS_PER_TASK: usize = 1 << 14;
const WORK_PER_PLANE: usize = 16;
const TRANSPOSE_SIDE: usize = 128;

impl Tensor {
    /// This tensor if it is row-major, else a row-major copy.
    #[inline(never)]
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copied() }
    }

    /// A row-major copy in fresh memory.
    pub fn copied(&self) -> Result<Self> {
        let mut copy = Self::for_overwrite(self.dtype(), self.shape())?;
        copy.fill(self)?;
        Ok(copy)
    }

    /// As [`Self::for_overwrite`], with this tensor's dtype and its axes' order in memory.
    /// `shape` has this tensor's rank.
    pub fn blank_in_order(&self, shape: &[usize]) -> Result<Self> {
        self.blank_in_order_as(self.dtype(), shape)
    }

    /// As [`Self::blank_in_order`], with another dtype.
    pub fn blank_in_order_as(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        let blank = Self::for_overwrite(dtype, shape)?;
        if self.is_contiguous() || self.is_broadcast() {
            return Ok(blank);
        }
        let long: Shape = (0..self.rank()).filter(|&axis| self.shape()[axis] > 1).collect();
        let step = |axis: usize| self.strides()[axis].unsigned_abs();
        // Axes of one element say nothing of the order, and keep their places.
        let (mut sorted, mut order) = (long.clone(), (0..self.rank()).collect::<Shape>());
        sort_descending(&mut sorted, |&axis| step(axis));
        long.iter().zip(sorted).for_each(|(&place, axis)| order[place] = axis);
        let (mut strides, mut stride) = (shape::row_major(shape), 1);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        blank.restrided(shape.into(), strides, 0)
    }

    /// Writes `source`, broadcast, over a tensor that [`Self::is_unique`], such as a new result.
    pub fn fill(&mut self, source: &Self) -> Result<()> {
        assert!(self.is_unique());
        // SAFETY: only `self` holds the storage, and borrowing it mutably ends every slice of it.
        unsafe { self.assign_disjoint(source) }
    }

    /// As [`Self::fill`], over the view of this tensor that `part` gives.
    pub fn fill_part(
        &mut self,
        part: impl FnOnce(&Self) -> Result<Self>,
        source: &Self,
    ) -> Result<()> {
        let (part, storage) = (part(self)?, self.storage());
        let holders = Arc::strong_count(storage);
        assert!(Arc::ptr_eq(part.storage(), storage) && holders == 2 && !storage.is_borrowed());
        // SAFETY: only `self` and `part` hold the storage, and neither can have lent a slice.
        unsafe { part.assign_disjoint(source) }
    }

    /// Writes `source`, broadcast, into a view whose storage others may share. The two may overlap.
    /// For a tensor that is not shared, [`Self::fill`] and [`Self::fill_part`] are safe.
    ///
    /// # Safety
    /// No slice of this storage, from this tensor or any other, may be in use until this returns,
    /// and no other task may read or write the view's elements.
    pub unsafe fn assign(&self, source: &Self) -> Result<()> {
        let source = if self.may_overlap(source) {
            // `x[i] += y` ends by assigning a view to itself.
            let layout = |x: &Self| (x.as_ptr(), x.dtype());
            if layout(self) == layout(source)
                && (self.shape(), self.strides()) == (source.shape(), source.strides())
            {
                return self.check_writable();
            }
            &source.copied()?
        } else {
            source
        };
        // SAFETY: the caller rules out slices, and a source that overlapped was just copied.
        unsafe { self.assign_disjoint(source) }
    }

    /// As [`Self::assign`], without the test for overlap.
    ///
    /// # Safety
    /// As for [`Self::assign`], and the two views must share no element. They may interleave.
    pub unsafe fn assign_disjoint(&self, source: &Self) -> Result<()> {
        self.check_writable()?;
        let (to, from) = (self.dtype(), source.dtype());
        ensure!(to == from, Type, "cannot store {from} in a {to} tensor");
        let (len, size) = (self.len(), to.size());
        let alike =
            self.shape() == source.shape() && self.is_contiguous() && source.is_contiguous();
        if alike && len <= ELEMENTS_PER_TASK {
            // SAFETY: each view is `len` adjacent elements.
            unsafe { self.as_ptr().copy_from(source.as_ptr(), len * size) };
            return Ok(());
        }
        let strides = source.broadcast_strides(self.shape())?;
        if len == 0 {
            return Ok(());
        }
        let mut axes = walk::axes(self.shape(), [self.strides(), &strides]);
        sort_descending(&mut axes, |axis| axis.strides[0].unsigned_abs());
        let mut outer = walk::merged(axes);
        let columns = outer.pop().unwrap_or(Axis::UNIT);
        // A transpose goes tile by tile, so that both sides use whole cache lines.
        let source_step = |axis: &Axis<2>| axis.strides[1].unsigned_abs();
        let closest = (0..outer.len()).filter(|&axis| source_step(&outer[axis]) != 0);
        let closest = closest.min_by_key(|&axis| source_step(&outer[axis]));
        let transposed = closest.filter(|&axis| source_step(&outer[axis]) < source_step(&columns));
        let rows = transposed.map(|axis| outer.remove(axis)).or_else(|| outer.pop());
        let rows = rows.unwrap_or(Axis::UNIT);
        let least_height = transposed.map_or(1, |_| rows.size.min(TRANSPOSE_SIDE));
        let (across, width) = even_parts(columns.size, ELEMENTS_PER_TASK / least_height);
        let (down, height) = even_parts(rows.size, ELEMENTS_PER_TASK / width);
        let planes = len / (rows.size * columns.size);
        let planes_per_task = (ELEMENTS_PER_TASK / (width * height)).clamp(1, planes);
        let tasks = planes.div_ceil(planes_per_task) * down * across;
        let work = planes_per_task * (width * height / 4 + width.min(height) + WORK_PER_PLANE);
        parallel::for_each(tasks, work, |task| {
            let (column, row) = (task % across * width, task / across % down * height);
            let first = task / across / down * planes_per_task;
            let block = Block {
                sizes: [height.min(rows.size - row), width.min(columns.size - column)],
                to: [rows.strides[0], columns.strides[0]],
                from: [rows.strides[1], columns.strides[1]],
            };
            for plane in walk::offsets(&outer, first).take(planes_per_task.min(planes - first)) {
                let [to, from] = [0, 1].map(|side| {
                    let corner = row as isize * rows.strides[side];
                    (plane[side] + corner + column as isize * columns.strides[side]) * size as isize
                });
                // SAFETY: the block lies within both views, and no other task writes it.
                unsafe {
                    copy_block(size, self.as_ptr().offset(to), source.as_ptr().offset(from), block);
                }
            }
            Ok(())
        })
    }
}

/// How many parts of at most `limit` cover `size`, and how long they are.
fn even_parts(size: usize, limit: usize) -> (usize, usize) {
    let len = size.div_ceil(size.div_ceil(limit.max(1))).next_multiple_of(16).min(limit.max(1));
    (size.div_ceil(len), len.min(size))
}

/// An insertion sort: there are few axes, and the library's sorts are large.
fn sort_descending<T>(items: &mut [T], key: impl Fn(&T) -> usize) {
    for end in 1..items.len() {
        let mut place = end;
        while place > 0 && key(&items[place - 1]) < key(&items[place]) {
            items.swap(place - 1, place);
            place -= 1;
        }
    }
}
