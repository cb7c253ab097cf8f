//! The left side of an integer product: a matrix, or the windows over a padded channels-last image.

use super::Affine;
use crate::simd::*;
use crate::vectorized;

/// Rows that are made of runs of bytes.
pub struct Left<'a> {
    /// For depthwise weights, it must end with [`super::SLACK`] spare bytes.
    pub data: &'a [u8],
    /// Its scale is not used.
    pub affine: Affine,
    /// The rows form a grid. For each of its axes, outermost first, the size and the step in `data`.
    pub grid: &'a [[usize; 2]],
    /// Where each run starts, from the start of the row.
    pub taps: &'a [usize],
    /// The length of a run, and the step from a group's runs to the next group's.
    pub run: usize,
}

/// Room for some rows, with [`super::SLACK`] after the last.
pub(super) struct Block<'a> {
    pub bytes: &'a mut [u8],
    pub first: usize,
    pub rows: usize,
    pub stride: usize,
}

impl Left<'_> {
    pub(super) fn rows(&self) -> usize {
        self.grid.iter().map(|axis| axis[0]).product()
    }

    /// Where each row from `first` on starts.
    #[inline(always)]
    pub(super) fn starts(&self, first: usize) -> impl Iterator<Item = usize> {
        let [size, step] = self.grid[self.grid.len() - 1];
        let (mut start, mut left) = (0, 0);
        (first..).map(move |row| {
            if left == 0 {
                (start, left) = (self.start(row), size - row % size);
            } else {
                start += step;
            }
            left -= 1;
            start
        })
    }

    fn start(&self, mut row: usize) -> usize {
        let mut start = 0;
        for [size, step] in self.grid.iter().rev() {
            start += row % size * step;
            row /= size;
        }
        start
    }

    /// Writes the block's rows as unsigned bytes, or 128 less if `signed`.
    pub(super) fn fill(&self, group: usize, signed: bool, block: Block) {
        let flip = self.affine.flip ^ u8::from(signed) << 7;
        vectorized!(simd => self.copy(simd, group, block, flip))
    }

    #[inline(always)]
    fn copy<S: Simd>(&self, simd: S, group: usize, block: Block, flip: u8) {
        let step = S::u8s::LEN;
        let whole = self.run.next_multiple_of(step);
        for (row, start) in (0..block.rows).zip(self.starts(block.first)) {
            for (index, tap) in self.taps.iter().enumerate() {
                let from = &self.data[start + tap + group * self.run..];
                let to = &mut block.bytes[row * block.stride + index * self.run..][..whole];
                // Whole vectors: what they copy past a run, the next one overwrites.
                if let Some(from) = from.get(..whole) {
                    for (to, from) in to.chunks_exact_mut(step).zip(from.chunks_exact(step)) {
                        (S::u8s::from_slice(simd, from) ^ flip).store_slice(to);
                    }
                } else {
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip);
                }
            }
        }
    }
}
