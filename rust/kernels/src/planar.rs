//! Windows over float32 arrays whose last spatial axis is contiguous, a vector of positions at a
//! time. For convolution and pooling with too few channels to fill a vector.

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, error};

use crate::activation::Activation;
use crate::channelwise::Combine;
use crate::copy::{Block, copy_block};
use crate::number::{Number, lanes, load, store_part};
use crate::simd::*;
use crate::sweep::{Axis, Sweep};
use crate::{unrolled, vectorized};

/// Output channels that share each load of the input.
const ROWS: usize = 4;

/// One plane of a sweep for each channel. Pooling has a group for each.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    /// Weights are `[outputs, depth, taps]`.
    pub how: Combine<'a, f32>,
    pub groups: usize,
    /// Input and output channels in a group.
    pub depth: usize,
    pub width: usize,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

/// Lines of the input with their padding, each cut into one part for each remainder by the stride,
/// so that a tap reads neighbouring elements at neighbouring positions.
struct Lines {
    axis: Axis,
    /// The coordinate of the lowest tap at position 0.
    start: i64,
    parts: usize,
    part_len: usize,
}

impl Lines {
    fn new(axis: Axis) -> Result<Self> {
        let last = axis.coordinate(0, axis.taps.max(1) - 1);
        let reach = usize::try_from((last - axis.first_tap).abs()).ok();
        let reach = reach.ok_or_else(|| error!(MemoryLimit, "the kernel is too wide"))?;
        let part_len =
            (reach / axis.stride).saturating_add(axis.positions.next_multiple_of(lanes::<f32>()));
        Ok(Self {
            axis,
            start: last.min(axis.first_tap),
            parts: axis.stride.min(reach + 1),
            part_len,
        })
    }

    fn len(&self) -> usize {
        self.parts.saturating_mul(self.part_len)
    }

    fn offset(&self, tap: usize) -> usize {
        let along = (self.axis.coordinate(0, tap) - self.start) as usize;
        along % self.axis.stride * self.part_len + along / self.axis.stride
    }

    fn fill(&self, input: &[f32], padding: f32, out: &mut [f32]) {
        let (stride, count) = (self.axis.stride, out.len() / self.len());
        vectorized!(_ => out.fill(padding));
        for part in 0..self.parts {
            let first_tap = self.start + part as i64;
            let inside = Axis { first_tap, positions: self.part_len, ..self.axis }.inside(0);
            if !inside.is_empty() {
                let from = &input[(first_tap + (inside.start * stride) as i64) as usize
                    ..count * self.axis.input];
                let to = &mut out[part * self.part_len + inside.start..];
                let block = Block {
                    sizes: [count, inside.len()],
                    to: [self.len() as isize, 1],
                    from: [self.axis.input as isize, stride as isize],
                };
                // SAFETY: `inside` is within each line of both arrays.
                unsafe { copy_block(4, to.as_mut_ptr().cast(), from.as_ptr().cast(), block) };
            }
        }
    }
}

impl Planes<'_> {
    /// From `[batch, channels, spatial..]`, fills `[batch, outputs, positions..]`.
    pub fn run(&self, sweep: &Sweep, input: &[f32], out: &mut [f32]) -> Result<()> {
        let (channels, outputs) = (self.groups * self.depth, self.groups * self.width);
        assert!(
            input.len() == sweep.input_pixels() * channels
                && out.len() == sweep.positions() * outputs
        );
        let (outer, across) = Sweep { batch: 1, ..sweep.clone() }.by_lines();
        let (lines, plane_lines, out_lines) =
            (Lines::new(across)?, outer.input_pixels(), outer.positions());
        let offsets = Buffer::from_fn(across.taps, |tap| lines.offset(tap))?;
        let padding = if matches!(self.how, Combine::Max) { f32::NEG_INFINITY } else { 0.0 };
        let (plane, taps) = (plane_lines.saturating_mul(lines.len()), sweep.taps());
        let line_work = (self.width * self.depth)
            .saturating_mul(taps + 1)
            .saturating_mul(across.positions / 16 + 1);
        let out = Disjoint::new(out);
        let run_group = |index: usize| {
            let mut padded = Buffer::for_overwrite(plane.saturating_mul(self.depth))?;
            let input = &input[index * self.depth * plane_lines * across.input..];
            parallel::for_chunks(
                &mut padded,
                (8192 / lines.len() + 1) * lines.len(),
                1,
                |start, padded| {
                    lines.fill(&input[start / lines.len() * across.input..], padding, padded);
                    Ok(())
                },
            )?;
            let per_task = (1 << 14) / line_work + 1;
            parallel::for_each(
                out_lines.div_ceil(per_task),
                per_task.saturating_mul(line_work),
                |task| {
                    // For each product: its weight in a filter, and where its inputs are.
                    let mut terms = Buffer::<[usize; 2]>::for_overwrite(taps * self.depth)?;
                    let range = task * per_task..out_lines.min((task + 1) * per_task);
                    outer.for_spans(range, line_work / (outer.taps() + 1), &mut |span| {
                        let mut slots = terms.iter_mut();
                        for channel in 0..self.depth {
                            for &[outer_tap, line] in span.taps {
                                for ((tap, offset), slot) in
                                    offsets.iter().enumerate().zip(&mut slots)
                                {
                                    let weight = channel * taps + outer_tap * across.taps + tap;
                                    *slot = [weight, channel * plane + line * lines.len() + offset];
                                }
                            }
                        }
                        let terms = &terms[..self.depth * span.taps.len() * across.taps];
                        for step in 0..span.len {
                            let input = padded
                                [(step * span.steps[0] * lines.len()).min(padded.len())..]
                                .as_ptr();
                            for first in (0..self.width).step_by(ROWS) {
                                let count = ROWS.min(self.width - first);
                                let channel = |row: usize| first + row.min(count - 1);
                                let line = |row: usize| {
                                    (index * self.width + channel(row)) * out_lines
                                        + span.position
                                        + step
                                };
                                let filter =
                                    |row: usize| index % self.groups * self.width + channel(row);
                                // SAFETY: no other task has these lines, and each term reads whole
                                // vectors within a padded line.
                                unsafe {
                                    let row_of = |row: usize| {
                                        out.slice(line(row) * across.positions, across.positions)
                                    };
                                    let tile = Tile {
                                        terms,
                                        input,
                                        len: across.positions,
                                        rows: std::array::from_fn(|row| {
                                            self.row(filter(row), taps, row_of(row))
                                        }),
                                    };
                                    tile.run(self.how, count);
                                    for row in
                                        (0..count).filter(|_| self.activation != Activation::None)
                                    {
                                        f32::activate(row_of(row), self.activation);
                                    }
                                }
                            }
                        }
                    })
                },
            )
        };
        let count = sweep.batch * self.groups;
        if count < 2 * parallel::threads() {
            return (0..count).try_for_each(run_group);
        }
        parallel::for_each(count, out_lines.saturating_mul(line_work), run_group)
    }

    #[inline(always)]
    fn row(&self, filter: usize, taps: usize, out: &mut [f32]) -> Row {
        let len = self.depth * taps;
        let (weights, start) = match self.how {
            Combine::Weighted(weights) => {
                (&weights[filter * len..][..len], self.bias.map_or(0.0, |bias| bias[filter]))
            }
            Combine::Sum => (&[][..], 0.0),
            Combine::Max => (&[][..], f32::NEG_INFINITY),
        };
        Row { weights: weights.as_ptr(), start, out: out.as_mut_ptr() }
    }
}

/// One line of one output channel.
struct Row {
    weights: *const f32,
    start: f32,
    out: *mut f32,
}

struct Tile<'a> {
    terms: &'a [[usize; 2]],
    input: *const f32,
    len: usize,
    rows: [Row; ROWS],
}

impl Tile<'_> {
    unsafe fn run(&self, how: Combine<f32>, rows: usize) {
        // SAFETY: the caller's promise.
        vectorized!(simd => unsafe {
            match how {
                Combine::Weighted(_) if rows > 1 => self.line::<_, ROWS>(simd, #[inline(always)] |x, weight, sum| x.mul_add(*weight, sum)),
                Combine::Weighted(_) => self.line::<_, 1>(simd, #[inline(always)] |x, weight, sum| x.mul_add(*weight, sum)),
                Combine::Sum => self.line::<_, 1>(simd, #[inline(always)] |x, _, sum| x + sum),
                Combine::Max => self.line::<_, 1>(simd, #[inline(always)] |x, _, most| crate::number::larger(x, most)),
            }
        })
    }

    /// The widest tiles that fit the registers, then narrower ones.
    #[inline(always)]
    unsafe fn line<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        combine: impl Fn(S::f32s, *const f32, S::f32s) -> S::f32s,
    ) {
        let (lanes, mut at) = (S::f32s::LEN, 0);
        unrolled!(const VECTORS in [8, 4, 2, 1] {
            if const { HEIGHT * VECTORS <= if S::f32s::LEN == 16 { 16 } else { 8 } } {
                while at + (VECTORS - 1) * lanes < self.len {
                    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; HEIGHT];
                    for row in 0..HEIGHT {
                        sums[row] = [S::f32s::splat(simd, self.rows[row].start); VECTORS];
                    }
                    // SAFETY: the promise made to `run`.
                    unsafe {
                        for &[weight, offset] in self.terms {
                            for vector in 0..VECTORS {
                                let x = load::<f32, S>(simd, self.input.add(offset + at).add(vector * lanes));
                                for row in 0..HEIGHT {
                                    sums[row][vector] = combine(x, self.rows[row].weights.wrapping_add(weight), sums[row][vector]);
                                }
                            }
                        }
                        for row in 0..HEIGHT {
                            for vector in 0..VECTORS {
                                let len = if vector + 1 < VECTORS { lanes } else { lanes.min(self.len - at - vector * lanes) };
                                store_part::<f32, S>(simd, self.rows[row].out.add(at + vector * lanes), sums[row][vector], len);
                            }
                        }
                    }
                    at += VECTORS * lanes;
                }
            }
        });
    }
}
