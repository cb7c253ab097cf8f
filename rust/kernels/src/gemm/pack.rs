//! The right side of a product, in the order that tiles read it.

use tenvoy_runtime::{Buffer, Result, parallel};

use super::paired::{self, Balance};
use super::{Matrix, Shape};
use crate::number::Number;

/// Panels of columns, each stored row by row. The last is padded with zeros to whole vectors.
pub struct Packed<T: Number> {
    data: Buffer<T>,
    depth: usize,
    columns: usize,
    balance: Option<Box<Balance>>,
}

impl<T: Number> Packed<T> {
    pub fn new(b: Matrix<T>) -> Result<Self> {
        Self::from_panels([b.rows, b.columns], &|columns, panel, stride| {
            b.copy_columns(columns, panel, stride);
        })
    }

    /// `fill(columns, panel, stride)` writes those columns of each row, rows `stride` apart.
    pub fn from_panels(
        [depth, columns]: [usize; 2],
        fill: &(dyn Fn(std::ops::Range<usize>, &mut [T], usize) + Sync),
    ) -> Result<Self> {
        let shape = Shape::of::<T>();
        let width = shape.width();
        let mut data =
            Buffer::for_overwrite(depth.saturating_mul(columns.next_multiple_of(shape.lanes)))?;
        parallel::for_chunks(&mut data, depth.saturating_mul(width), 1, |start, panel| {
            let (first, stride) = (start / depth, panel.len() / depth);
            let end = columns.min(first + width);
            if end - first < stride {
                panel.fill(T::ZERO);
            }
            fill(first..end, panel, stride);
            Ok(())
        })?;
        Ok(Self { data, depth, columns, balance: None })
    }

    /// For weights that will be used many times: prepares them for [`paired`] products, where
    /// those are quicker. Panels then hold scaled columns, so nothing may be derived from them.
    pub fn balanced(mut self) -> Result<Self> {
        let dims = self.dims();
        if paired::suits::<T>(dims) {
            self.balance =
                Balance::new(bytemuck::cast_slice_mut(&mut self.data), dims)?.map(Box::new);
        }
        Ok(self)
    }

    #[inline(always)]
    pub(super) fn balance(&self) -> Option<&Balance> {
        self.balance.as_deref().filter(|_| cfg!(target_arch = "x86_64") && T::HOT)
    }

    /// What the sums of each column must be multiplied by, if anything.
    #[inline(always)]
    pub(super) fn scales(&self) -> Option<&[T]> {
        self.balance().map(|balance| bytemuck::cast_slice(balance.scales()))
    }

    /// As many columns and `depth` rows. `fill(panel, source, stride)` makes each panel from the
    /// same panel of each source.
    pub(crate) fn derived(
        sources: &[&Self],
        depth: usize,
        fill: &(dyn Fn(&mut [T], &[&[T]], usize) + Sync),
    ) -> Result<Self> {
        let shape = Shape::of::<T>();
        Self::from_panels([depth, sources[0].columns], &|columns, panel, stride| {
            let sources: Vec<_> =
                sources.iter().map(|source| source.panel(shape, columns.start, 0).0).collect();
            fill(panel, &sources, stride)
        })
    }

    pub(crate) fn elements(&self) -> &[T] {
        &self.data
    }

    pub fn dims(&self) -> [usize; 2] {
        [self.depth, self.columns]
    }

    /// The elements from row `row` on of the panel that starts at `column`, and its row length.
    #[inline]
    pub(super) fn panel(&self, shape: Shape, column: usize, row: usize) -> (&[T], usize) {
        let stride = (self.columns - column).next_multiple_of(shape.lanes).min(shape.width());
        (&self.data[column * self.depth + row * stride..], stride)
    }

    /// Reads one element of each cache line of part of a panel, several pages side by side.
    ///
    /// WebAssembly has no prefetch, and a tile on its own would wait for the lines one by one.
    #[inline]
    pub(super) fn fetch(&self, shape: Shape, column: usize, rows: std::ops::Range<usize>) {
        const STREAMS: usize = 16;
        if size_of_val(&*self.data) < 1 << 20 {
            return;
        }
        let (panel, stride) = self.panel(shape, column, rows.start);
        let len = rows.len() * stride / STREAMS;
        let panel = &panel[..STREAMS * len];
        for start in (0..len).step_by(64 / size_of::<T>()) {
            for stream in 0..STREAMS {
                // SAFETY: the index is below `STREAMS * len`.
                unsafe { panel.as_ptr().add(stream * len + start).read_volatile() };
            }
        }
    }

    /// A row-major copy.
    pub fn unpacked(&self) -> Result<Buffer<T>> {
        let shape = Shape::of::<T>();
        let mut plain = Buffer::for_overwrite(self.depth * self.columns)?;
        for (row, values) in plain.chunks_mut(self.columns.max(1)).enumerate() {
            for (index, part) in values.chunks_mut(shape.width()).enumerate() {
                part.copy_from_slice(
                    &self.panel(shape, index * shape.width(), row).0[..part.len()],
                );
            }
            for (value, &scale) in values.iter_mut().zip(self.scales().unwrap_or_default()) {
                *value = value.times_plus(scale, T::ZERO);
            }
        }
        Ok(plain)
    }
}
