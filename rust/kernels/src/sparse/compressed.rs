//! Compressed rows.

use std::ops::Range;

use bytemuck::Pod;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, ensure};

use super::sort::counts_to_cursors;
use super::{Entries, TASK, share};
use crate::unrolled::each;

/// The pattern of a matrix. Kernels rely on it for their bounds: `starts` ascends from 0 to the
/// number of entries, and each row's `columns` ascend below `width`.
pub struct Compressed {
    starts: Buffer<u32>,
    columns: Buffer<u32>,
    width: u64,
}

impl Compressed {
    /// Past a `width` of 2^32, the columns are lost and only work along rows is possible.
    pub fn new(keys: &[u64], height: usize, width: u64) -> Result<Self> {
        let size = (height as u64).saturating_mul(width);
        let mut starts = Buffer::<u32>::zeroed(height.saturating_add(1))?;
        let mut columns = Buffer::for_overwrite(keys.len())?;
        let ends = Disjoint::new(&mut starts[1..]);
        let valid = keys.is_sorted_by(|a, b| a < b) && keys.last().is_none_or(|&key| key < size);
        ensure!(valid, Input, "the keys do not ascend within a {height} by {width} matrix");
        parallel::for_chunks(&mut columns, TASK, 2, |first, columns| {
            let (width, end) = (width, first + columns.len());
            let shared = keys.get(end).map_or(u64::MAX, |key| key / width);
            for (entry, (column, &key)) in columns.iter_mut().zip(&keys[first..]).enumerate() {
                let row = key / width;
                *column = (key - row * width) as u32;
                if row != shared {
                    // SAFETY: only the task that has a row's last entry writes its end.
                    unsafe { ends.slice(row as usize, 1)[0] = (first + entry + 1) as u32 };
                }
            }
            Ok(())
        })?;
        let mut end = 0;
        for start in starts.iter_mut() {
            end = end.max(*start);
            *start = end;
        }
        Ok(Self { starts, columns, width })
    }

    pub fn height(&self) -> usize {
        self.starts.len() - 1
    }

    /// Fails for a matrix too wide for work on its columns.
    pub fn width(&self) -> Result<usize> {
        let width = self.width;
        ensure!(width <= u32::MAX.into(), MemoryLimit, "{width} dense columns are too many");
        Ok(width as usize)
    }

    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub(super) fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The entries that some rows hold.
    #[inline(always)]
    pub(super) fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start] as usize..self.starts[rows.end] as usize
    }

    /// The columns and values of each of some rows.
    #[inline(always)]
    pub(super) fn rows<'a, T>(
        &'a self,
        rows: Range<usize>,
        values: &'a [T],
    ) -> impl Iterator<Item = (&'a [u32], &'a [T])> {
        let (columns, values) = (self.columns(), &values[..self.entries()]);
        self.starts[rows.start..=rows.end].windows(2).map(move |ends| {
            let span = ends[0] as usize..ends[1] as usize;
            // SAFETY: `starts` ascends to the number of entries.
            unsafe { (columns.get_unchecked(span.clone()), values.get_unchecked(span)) }
        })
    }

    /// The rows of the `part`th of `parts` tasks of about equal work.
    pub(super) fn part(&self, part: usize, parts: usize) -> Range<usize> {
        let cost = |row: usize| self.starts[row] as usize + row;
        let [start, end] = [part, part + 1].map(|part| {
            let target = share(cost(self.height()), part, parts);
            let (mut low, mut high) = (0, self.height());
            while low < high {
                let middle = low + (high - low) / 2;
                if cost(middle) < target { low = middle + 1 } else { high = middle }
            }
            low
        });
        start..end
    }

    /// Runs `task(rows, their share of out)`, where `out` has `block` elements for each row.
    #[allow(clippy::type_complexity)]
    pub(super) fn for_rows<T: Send>(
        &self,
        out: &mut [T],
        block: usize,
        task: &(dyn Fn(Range<usize>, &mut [T]) -> Result<()> + Sync),
    ) -> Result<()> {
        let work = (self.entries() + self.height()).saturating_mul(block.div_ceil(4));
        let (parts, out) = ((work / TASK).clamp(1, 64.max(work >> 20)), Disjoint::new(out));
        parallel::for_each(parts, work / parts, |part| {
            let rows = self.part(part, parts);
            // SAFETY: parts have different rows.
            task(rows.clone(), unsafe { out.slice(rows.start * block, rows.len() * block) })
        })
    }

    /// For each entry, the element of `x` at its column or else at its row.
    pub fn spread<T: Pod + Send + Sync>(
        &self,
        x: &[T],
        by_column: bool,
        out: &mut [T],
    ) -> Result<()> {
        parallel::for_chunks(out, TASK, 1, |first, out| {
            if by_column {
                let columns = &self.columns[first..][..out.len()];
                each(out.len(), |entry| out[entry] = x[columns[entry] as usize]);
                return Ok(());
            }
            let row = self.starts.partition_point(|&start| start as usize <= first) - 1;
            let mut done = 0;
            for (&end, &value) in self.starts[row + 1..].iter().zip(&x[row..]) {
                // Most rows take one write of fixed length, whose excess the next rows overwrite.
                let end = (end as usize - first).min(out.len());
                match out[done..].first_chunk_mut::<16>() {
                    Some(ahead) if end - done <= 16 => *ahead = [value; 16],
                    _ => out[done..end].fill(value),
                }
                done = end;
                if done == out.len() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// The entries of the transposed matrix, by a counting sort on the columns.
    pub fn transposed<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Entries<T>> {
        let (len, width, height) = (self.entries(), self.width()?.max(1), self.height() as u64);
        // Parts write beside each other, which pays only once the output is out of cache.
        let parts = parallel::threads().min(len >> 18).min(len / width).max(1);
        let mut cursors = Buffer::<u32>::zeroed(parts * width)?;
        let work = len / parts / width + 1;
        parallel::for_chunks(&mut cursors, width, work, |start, counts| {
            let columns = &self.columns[self.span(self.part(start / width, parts))];
            each(columns.len(), |entry| counts[columns[entry] as usize] += 1);
            Ok(())
        })?;
        counts_to_cursors(&mut cursors, width);
        let mut out = Entries::<T>::for_overwrite(len, 1)?;
        let to = (Disjoint::new(&mut out.keys), Disjoint::new(&mut out.values));
        parallel::for_chunks(&mut cursors, width, 2 * work, |start, cursors| {
            let (rows, (to_keys, to_values), height) =
                (self.part(start / width, parts), to, height);
            for (row, (columns, values)) in rows.clone().zip(self.rows(rows, values)) {
                each(columns.len(), |entry| {
                    let (column, value) = (columns[entry], values[entry]);
                    let place = cursors[column as usize];
                    cursors[column as usize] = place + 1;
                    // SAFETY: the counts gave each part its own places in each column.
                    unsafe {
                        *to_keys.as_ptr().add(place as usize) = column as u64 * height + row as u64;
                        *to_values.as_ptr().add(place as usize) = value;
                    }
                });
            }
            Ok(())
        })?;
        Ok(out)
    }
}
