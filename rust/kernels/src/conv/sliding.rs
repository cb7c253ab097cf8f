//! Depthwise float32 convolution for the usual kernel widths. A tile of neighbouring positions
//! shares its loads, and takes the padding in its stride.

use tenvoy_runtime::Result;
use tenvoy_runtime::parallel::Disjoint;

use crate::gemm::{Epilogue, Store};
use crate::number::{Number, lanes, load, quick_mul_add};
use crate::simd::*;
use crate::sweep::{Axis, Sweep};
use crate::{unrolled, vectorized};

/// With a row of 7 weights and an input, these sums fill 16 registers.
const POSITIONS: usize = 7;

pub fn suits(sweep: &Sweep, channels: usize, epilogue: &Epilogue<f32>) -> bool {
    let across = &sweep.axes[sweep.axes.len() - 1];
    let known =
        matches!((across.taps, across.stride), (3 | 5, 1 | 2) | (7, 1)) && across.tap_step == 1;
    // The last vector steps back over its neighbour, which would be added to twice.
    let whole = channels.is_multiple_of(lanes::<f32>())
        || channels > lanes::<f32>() && !epilogue.accumulate;
    known
        && whole
        && across.positions >= POSITIONS / 2
        && sweep.axes.iter().all(|axis| axis.output == axis.positions)
}

/// `weights` is `[taps, channels]`. Panics unless the sweep [`suits`] and the lengths agree with it,
/// since the lines below are read and written through raw pointers.
pub fn convolve(
    sweep: &Sweep,
    weights: &[f32],
    input: &[f32],
    channels: usize,
    out: &mut [f32],
    epilogue: &Epilogue<f32>,
) -> Result<()> {
    let holds = |len: usize, pixels: usize| pixels.checked_mul(channels) == Some(len);
    assert!(suits(sweep, channels, epilogue) && sweep.writes_inside());
    assert!(holds(weights.len(), sweep.taps()));
    assert!(holds(input.len(), sweep.input_pixels()) && holds(out.len(), sweep.output_pixels()));
    assert!(epilogue.bias.is_none_or(|bias| bias.len() == channels));
    assert!(epilogue.residual.is_none_or(|residual| residual.len() == out.len()));
    let (lines, across) = sweep.by_lines();
    let line_len = across.positions * channels;
    let work = (line_len / 8).saturating_mul(sweep.taps());
    let out = Disjoint::new(out);
    lines.par_spans((1 << 13) / (work + 1) + 1, line_len / 8 * across.taps, &|span| {
        let store = &Store::new(out.as_ptr(), 0, epilogue, [true, true]);
        for step in 0..span.len {
            let input = input.as_ptr().wrapping_add(step * span.steps[0] * across.input * channels);
            let output = (span.position + step) * line_len;
            let line =
                Line { across: &across, rows: span.taps, weights, input, channels, store, output };
            // SAFETY: a span's lines are inside the sweep's input and output, which the assertions
            // above tie to the slices, and only this task writes them.
            unsafe {
                vectorized!(simd => match (across.taps, across.stride) {
                    (3, 1) => line.run::<_, 3, 1>(simd),
                    (3, _) => line.run::<_, 3, 2>(simd),
                    (5, 1) => line.run::<_, 5, 1>(simd),
                    (5, _) => line.run::<_, 5, 2>(simd),
                    _ => line.run::<_, 7, 1>(simd),
                });
                if epilogue.activation.is_curved() {
                    f32::activate(out.slice(output, line_len), epilogue.activation);
                }
            }
        }
    })
}

struct Line<'a> {
    across: &'a Axis,
    /// Each row of the kernel that is inside the input, and the line that it reads.
    rows: &'a [[usize; 2]],
    weights: &'a [f32],
    input: *const f32,
    channels: usize,
    store: &'a Store<f32>,
    output: usize,
}

impl Line<'_> {
    /// # Safety
    /// The input must hold each line that `rows` names, the weights each of its rows, and the store
    /// this line of the output. There must be at least a vector of channels.
    #[inline(always)]
    unsafe fn run<S: Simd, const TAPS: usize, const STRIDE: usize>(&self, simd: S) {
        let (across, reach) = (self.across, (POSITIONS - 1) * STRIDE + TAPS);
        for first in (0..across.positions).step_by(POSITIONS) {
            let (left, count) =
                (across.coordinate(first, 0), POSITIONS.min(across.positions - first));
            let below = |edge: i64| (1u32 << (edge - left).clamp(0, reach as i64)) - 1;
            let inside = below(across.input as i64) & !below(0);
            let ends = 1 | 1 << (reach - 1);
            let is_usual = count == POSITIONS && inside | ends == (1 << reach) - 1;
            // SAFETY: the conditions are the caller's, and `inside` has a bit for each pixel that is.
            unsafe {
                // With few taps, testing each pixel would be a good part of the work. WebAssembly's
                // engines need the tests, or they load all pixels first and spill.
                if const { TAPS == 3 && cfg!(not(target_arch = "wasm32")) } && is_usual {
                    self.tile::<S, TAPS, STRIDE, true>(simd, first, POSITIONS, inside);
                } else {
                    self.tile::<S, TAPS, STRIDE, false>(simd, first, count, inside);
                }
            }
        }
    }

    /// All channels of `count` positions from `first` on. Bit `i` of `inside` says that the tile's
    /// pixel `i` is inside the input. With `USUAL`, all but the two at the ends are known to be.
    ///
    /// # Safety
    /// As for [`Self::run`], and those bits must be true.
    #[inline(always)]
    unsafe fn tile<S: Simd, const TAPS: usize, const STRIDE: usize, const USUAL: bool>(
        &self,
        simd: S,
        first: usize,
        count: usize,
        inside: u32,
    ) {
        // Copies stay in registers, where fields would be read again after each store.
        let &Self { across, rows, weights, channels, store: &store, .. } = self;
        let (lanes, line_len) = (S::f32s::LEN, across.input * channels);
        let (zero, reach) = (S::f32s::splat(simd, 0.0), (POSITIONS - 1) * STRIDE + TAPS);
        let left = across.coordinate(first, 0) as usize;
        let start = self.input.wrapping_add(left.wrapping_mul(channels));
        // Positions past the end repeat the first.
        let mut offsets = [self.output + first * channels; POSITIONS];
        for position in 1..POSITIONS {
            offsets[position] += if position < count { position * channels } else { 0 };
        }
        let mut next = 0;
        while next < channels {
            let column = next.min(channels - lanes);
            let mut sums = [[zero]; POSITIONS];
            // SAFETY: only pixels that are inside are read, and only `count` are written.
            unsafe {
                for &[row, line] in rows {
                    let mut factors = [zero; TAPS];
                    for tap in 0..TAPS {
                        let at = (row * TAPS + tap) * channels + column;
                        factors[tap] = load::<f32, S>(simd, weights.as_ptr().add(at));
                    }
                    let mut pixel = start.wrapping_add(line * line_len + column);
                    unrolled!(index in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16] {
                        let is_known = USUAL && index > 0 && index + 1 < reach;
                        if index < reach && (is_known || inside >> index & 1 == 1) {
                            let x = load::<f32, S>(simd, pixel);
                            unrolled!(tap in [0, 1, 2, 3, 4, 5, 6] {
                                let shifted = index.wrapping_sub(tap);
                                if tap < TAPS && shifted.is_multiple_of(STRIDE) && shifted / STRIDE < POSITIONS {
                                    let [sum] = &mut sums[shifted / STRIDE];
                                    *sum = quick_mul_add::<f32, S>(x, factors[tap], *sum);
                                }
                            });
                        }
                        pixel = pixel.wrapping_add(channels);
                    });
                    let _ = pixel;
                }
                for position in 1..POSITIONS {
                    if position >= count {
                        sums[position] = sums[0];
                    }
                }
                store.tile(simd, sums, offsets, column, lanes);
            }
            next += lanes;
        }
    }
}
