//! The left side of an integer product: a matrix, or the windows over a padded channels-last image.

use super::Affine;
use crate::simd::*;
use crate::vectorized;

/// Rows that are made of runs of bytes.
pub struct Left<'a> {
    /// For depthwise weights, it must end with [`super::SLACK`] spare bytes.
    pub data: &'a [u8],
    /// How the bytes are read. Only the zero point and the sign matter here, since scales come
    /// later.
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
        let reach = self.taps.iter().max().map_or(0, |last| last + whole);
        assert!(
            self.taps.len() * self.run <= block.stride
                && block.rows * block.stride + step <= block.bytes.len()
        );
        for (row, start) in (0..block.rows).zip(self.starts(block.first)) {
            let (from, to) =
                (&self.data[start + group * self.run..], &mut block.bytes[row * block.stride..]);
            for (index, &tap) in self.taps.iter().enumerate() {
                if reach > from.len() {
                    let run = to[index * self.run..][..self.run].iter_mut();
                    run.zip(&from[tap..]).for_each(|(to, from)| *to = from ^ flip);
                    continue;
                }
                // Whole vectors: what they copy past a run, the next one overwrites.
                let mut done = 0;
                while done < whole {
                    // SAFETY: within `reach`, and within a vector of the row's end as asserted.
                    unsafe {
                        let bytes = S::u8s::from_slice(
                            simd,
                            from.get_unchecked(tap + done..tap + done + step),
                        );
                        let at = index * self.run + done;
                        (bytes ^ flip).store_slice(to.get_unchecked_mut(at..at + step));
                    }
                    done += step;
                }
            }
        }
    }

    /// `rows` rows of `words` words each, and the step between them, if they can be read in place.
    pub(super) fn in_place(
        &self,
        first: usize,
        rows: usize,
        words: usize,
    ) -> Option<(&[i32], usize)> {
        let mut step = Some(self.run);
        for &[size, stride] in self.grid.iter().rev().filter(|axis| axis[0] > 1) {
            step = step.filter(|&step| step == stride).map(|step| step * size);
        }
        // Rows a power of two apart would share cache sets.
        let suits = step.is_some()
            && self.taps == [0]
            && self.run.is_multiple_of(4)
            && !self.run.is_multiple_of(1024);
        let bytes = self
            .data
            .get(first * self.run..)?
            .get(..(rows - 1) * self.run + 4 * words)
            .filter(|_| suits)?;
        Some((bytemuck::try_cast_slice(bytes).ok()?, self.run / 4))
    }
}
