//! Lines of the input, laid out so that a tap reads neighbouring elements at neighbouring positions.

use tenvoy_runtime::{Buffer, Result, error, parallel};

use crate::copy::{Block, copy_block};
use crate::number::{by_vectors, lanes, load_part, store_part};
use crate::simd::*;
use crate::sweep::Axis;
use crate::vectorized;

/// Each line holds its padding, and is cut into one part for each remainder by the stride. At least
/// one whole vector can be read for each tap.
pub struct Lines {
    axis: Axis,
    /// The coordinate of a line's first element.
    start: i64,
    parts: usize,
    part_len: usize,
}

/// Whether the input's own lines will not do.
pub fn need_copy(axis: &Axis) -> bool {
    let is_inside = |tap: usize| axis.inside(tap).len() == axis.positions;
    let has_padding = !is_inside(0) || !is_inside(axis.taps.max(1) - 1);
    has_padding || axis.stride > 1 || axis.positions < lanes::<f32>()
}

impl Lines {
    pub fn new(axis: Axis) -> Result<Self> {
        if !need_copy(&axis) {
            return Ok(Self { axis, start: 0, parts: 1, part_len: axis.input });
        }
        let last = axis.coordinate(0, axis.taps.max(1) - 1);
        let reach = usize::try_from((last - axis.first_tap).abs()).ok();
        let reach = reach.ok_or_else(|| error!(MemoryLimit, "the kernel is too wide"))?;
        let part_len = (reach / axis.stride).saturating_add(axis.positions.max(lanes::<f32>()));
        let parts = axis.stride.min(reach + 1);
        Ok(Self { axis, start: last.min(axis.first_tap), parts, part_len })
    }

    pub fn len(&self) -> usize {
        self.parts.saturating_mul(self.part_len)
    }

    pub fn positions(&self) -> usize {
        self.axis.positions
    }

    pub fn offset(&self, tap: usize) -> usize {
        let along = (self.axis.coordinate(0, tap) - self.start) as usize;
        along % self.axis.stride * self.part_len + along / self.axis.stride
    }

    /// `None` if `input` is already in this layout.
    pub fn copied(&self, input: &[f32], padding: f32) -> Result<Option<Buffer<f32>>> {
        if !need_copy(&self.axis) {
            return Ok(None);
        }
        let (count, len) = (input.len() / self.axis.input, self.len());
        let mut copy = Buffer::for_overwrite(count.saturating_mul(len))?;
        parallel::for_chunks(&mut copy, (4096 / len + 1) * len, 1, |start, out| {
            self.fill(&input[start / len * self.axis.input..], padding, out);
            Ok(())
        })?;
        Ok(Some(copy))
    }

    fn fill(&self, input: &[f32], padding: f32, out: &mut [f32]) {
        let (stride, count) = (self.axis.stride, out.len() / self.len());
        let input = &input[..count * self.axis.input];
        vectorized!(_ => out.fill(padding));
        for part in 0..self.parts {
            let first_tap = self.start + part as i64;
            let inside = Axis { first_tap, positions: self.part_len, ..self.axis }.inside(0);
            if inside.is_empty() {
                continue;
            }
            let from = &input[(first_tap + (inside.start * stride) as i64) as usize..];
            let to = &mut out[part * self.part_len + inside.start..];
            let block = Block {
                sizes: [count, inside.len()],
                to: [self.len() as isize, 1],
                from: [self.axis.input as isize, stride as isize],
            };
            // SAFETY: `inside` is within each line of both arrays.
            unsafe {
                match stride {
                    1 => {
                        vectorized!(simd => copy_lines::<_, 1>(simd, to.as_mut_ptr(), from.as_ptr(), block))
                    }
                    2 => {
                        vectorized!(simd => copy_lines::<_, 2>(simd, to.as_mut_ptr(), from.as_ptr(), block))
                    }
                    _ => copy_block(4, to.as_mut_ptr().cast(), from.as_ptr().cast(), block),
                }
            }
        }
    }
}

/// As [`copy_block`] for a source of that `STRIDE`, but quick on lines of a few vectors too.
#[inline(always)]
unsafe fn copy_lines<S: Simd, const STRIDE: usize>(
    simd: S,
    to: *mut f32,
    from: *const f32,
    block: Block,
) {
    let lanes = S::f32s::LEN;
    for line in 0..block.sizes[0] as isize {
        // SAFETY: nothing is read past the last element that is copied.
        unsafe {
            let (to, from) = (to.offset(line * block.to[0]), from.offset(line * block.from[0]));
            let reach = (block.sizes[1] - 1) * STRIDE + 1;
            by_vectors!(block.sizes[1], lanes, |at, len| {
                let (from, rest) = (from.add(at * STRIDE), reach - at * STRIDE);
                let mut values: S::f32s =
                    load_part(simd, from, if STRIDE == 1 { len } else { rest.min(lanes) });
                if STRIDE == 2 {
                    let next = if rest > lanes {
                        load_part(simd, from.add(lanes), lanes.min(rest - lanes))
                    } else {
                        values
                    };
                    values = values.deinterleave(next).0;
                }
                store_part(simd, to.add(at), values, len)
            })
        }
    }
}
