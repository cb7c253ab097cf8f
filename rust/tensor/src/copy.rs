//! Copies between any two layouts.

use std::cmp::Reverse;

use tenvoy_runtime::{Result, ensure, parallel};

use crate::walk::{self, Axis};
use crate::{Tensor, match_size};

const ELEMENTS_PER_TASK: usize = 1 << 14;
const TRANSPOSE_TILE: usize = 32;

impl Tensor {
    /// This tensor if it is row-major, else a row-major copy.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copied() }
    }

    /// A row-major copy in fresh memory.
    pub fn copied(&self) -> Result<Self> {
        let copy = Self::for_overwrite(self.dtype(), self.shape())?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// Writes `source`, broadcast, into this view. The two may overlap.
    pub fn assign(&self, source: &Self) -> Result<()> {
        self.check_writable()?;
        let (to, from) = (self.dtype(), source.dtype());
        ensure!(to == from, Type, "cannot store {from} in a {to} tensor");
        let strides = source.broadcast_strides(self.shape())?;
        if self.is_empty() {
            return Ok(());
        }
        if self.may_overlap(source) {
            return self.assign(&source.copied()?);
        }
        let mut axes = walk::axes(self.shape(), [self.strides(), &strides]);
        axes.sort_unstable_by_key(|axis| Reverse(axis.strides[0].unsigned_abs()));
        let mut outer = walk::merged(axes);
        let columns = outer.pop().unwrap_or(Axis::UNIT);
        // A transpose goes tile by tile, so that both sides use whole cache lines.
        let along_source = outer.iter().position(|axis| axis.strides[1] == 1);
        let transposed = along_source.filter(|_| columns.strides[1].unsigned_abs() > 1);
        let rows = transposed.map(|axis| outer.remove(axis)).or_else(|| outer.pop());
        let rows = rows.unwrap_or(Axis::UNIT);
        let width = columns.size.min(transposed.map_or(ELEMENTS_PER_TASK, |_| TRANSPOSE_TILE));
        let height = rows.size.min((ELEMENTS_PER_TASK / width).max(1));
        let (across, down) = (columns.size.div_ceil(width), rows.size.div_ceil(height));
        let planes = self.len() / (rows.size * columns.size);
        let planes_per_task = (ELEMENTS_PER_TASK / (width * height)).clamp(1, planes);
        let tasks = planes.div_ceil(planes_per_task) * down * across;
        parallel::for_each(tasks, planes_per_task * width * height / 4, |task| {
            let (column, row) = (task % across * width, task / across % down * height);
            let first = task / across / down * planes_per_task;
            let block = [
                Axis { size: height.min(rows.size - row), ..rows },
                Axis { size: width.min(columns.size - column), ..columns },
            ];
            for plane in walk::offsets(&outer, first).take(planes_per_task.min(planes - first)) {
                let [to, from] = [0, 1].map(|side| {
                    let corner = row as isize * rows.strides[side];
                    plane[side] + corner + column as isize * columns.strides[side]
                });
                // SAFETY: the block lies within both views, which do not overlap, and no other
                // task writes it.
                match_size!(self.dtype(), T => unsafe {
                    let to = self.as_ptr().cast::<T>().offset(to);
                    copy_block(to, source.as_ptr().cast::<T>().offset(from), block)
                });
            }
            Ok(())
        })
    }
}

/// # Safety
/// The block must be valid at both addresses, without overlap.
unsafe fn copy_block<T: Copy>(to: *mut T, from: *const T, [rows, columns]: [Axis<2>; 2]) {
    for row in 0..rows.size as isize {
        // SAFETY: the caller's promise.
        unsafe {
            let (to, from) = (to.offset(row * rows.strides[0]), from.offset(row * rows.strides[1]));
            match columns.strides {
                [1, 1] if columns.size >= 16 => to.copy_from_nonoverlapping(from, columns.size),
                [1, 0] => std::slice::from_raw_parts_mut(to, columns.size).fill(*from),
                [to_step, from_step] => {
                    for column in 0..columns.size as isize {
                        *to.offset(column * to_step) = *from.offset(column * from_step);
                    }
                }
            }
        }
    }
}
