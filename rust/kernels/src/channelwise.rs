//! Windows that treat each channel alone: depthwise convolution, and pooling.

use tenvoy_runtime::Result;
use tenvoy_runtime::parallel::Disjoint;

use crate::gemm::{Epilogue, Store};
use crate::number::{Number, load_part};
use crate::simd::*;
use crate::spans::Span;
use crate::sweep::Sweep;
use crate::vecmath::larger;
use crate::{unrolled, vectorized};

/// How a window's taps combine. Those in the padding take no part.
#[derive(Clone, Copy)]
pub enum Combine<'a, T> {
    /// The pixels are summed, each times its weight. The weights are `[taps, channels]`.
    Weighted(&'a [T]),
    Sum,
    /// The largest pixel is taken, or NaN if there is one.
    Max,
}

const WEIGHTED: u8 = 0;
const SUM: u8 = 1;
const MAX: u8 = 2;

/// Writes the sweep's positions of `out`. Both arrays are channels-last.
pub fn combine<T: Number>(
    how: Combine<T>,
    sweep: &Sweep,
    input: &[T],
    channels: usize,
    out: &mut [T],
    epilogue: &Epilogue<T>,
) -> Result<()> {
    let weights = if let Combine::Weighted(weights) = how { weights } else { &[] };
    assert!(!matches!(how, Combine::Weighted(_)) || weights.len() == sweep.taps() * channels);
    assert!(
        input.len() == sweep.input_pixels() * channels
            && out.len() == sweep.output_pixels() * channels
    );
    assert!(epilogue.residual.is_none_or(|residual| residual.len() == out.len()));
    assert!(epilogue.bias.is_none_or(|bias| bias.len() == channels) && sweep.writes_inside());
    let work = channels / 8 + 1;
    let line = sweep.axes[sweep.axes.len() - 1].positions.max(1);
    let per_task = ((1 << 14) / work.saturating_mul(sweep.taps() + 1)).max(1);
    let per_task = if line <= 4 * per_task {
        per_task.next_multiple_of(line)
    } else {
        per_task.next_multiple_of(4)
    };
    let out = Disjoint::new(out);
    sweep.par_spans(per_task, work, &|span| {
        let store = Store::new(out.as_ptr(), 0, epilogue, [true, true]);
        let pass = Pass { input, weights, channels, store };
        // SAFETY: a span's pixels are inside the arrays, and only this task writes its outputs.
        unsafe {
            vectorized!(simd => match how {
                Combine::Weighted(_) => pass.span::<_, WEIGHTED>(simd, span),
                Combine::Sum => pass.span::<_, SUM>(simd, span),
                Combine::Max => pass.span::<_, MAX>(simd, span),
            });
            for index in (0..span.len).filter(|_| epilogue.activation.is_curved()) {
                let pixel = span.output + index * span.steps[1];
                T::activate(out.slice(pixel * channels, channels), epilogue.activation);
            }
        }
    })
}

struct Pass<'a, T> {
    input: &'a [T],
    weights: &'a [T],
    channels: usize,
    store: Store<T>,
}

impl<T: Number> Pass<'_, T> {
    #[inline(always)]
    unsafe fn span<S: Simd, const HOW: u8>(&self, simd: S, span: &Span) {
        let lanes = T::Vector::<S>::LEN;
        let (tall, wide) = (span.len - span.len % 4, self.channels - self.channels % (2 * lanes));
        // SAFETY: the caller has checked the arrays against the sweep that gave this span, and the
        // four calls split its pixels and channels between them.
        unsafe {
            let (tall, wide) = if const { T::HOT } { (tall, wide) } else { (0, 0) };
            if const { T::HOT } {
                self.tiles::<S, HOW, 4, 2>(simd, span, [0, tall], [0, wide]);
                self.tiles::<S, HOW, 1, 2>(simd, span, [tall, span.len], [0, wide]);
                self.tiles::<S, HOW, 4, 1>(simd, span, [0, tall], [wide, self.channels]);
            }
            self.tiles::<S, HOW, 1, 1>(simd, span, [tall, span.len], [wide, self.channels]);
        }
    }

    /// Only tiles of one vector may be partly filled.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const HOW: u8, const PIXELS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        span: &Span,
        pixels: [usize; 2],
        columns: [usize; 2],
    ) {
        let (lanes, channels) = (T::Vector::<S>::LEN, self.channels);
        let start = T::Vector::<S>::splat(simd, if HOW == MAX { T::LOWEST } else { T::ZERO });
        let step = span.steps[0].wrapping_mul(channels);
        // See the tiles of products for why WebAssembly has long bodies and separate additions.
        let long = const { cfg!(target_arch = "wasm32") && HOW == WEIGHTED && VECTORS > 1 };
        for first in (pixels[0]..pixels[1]).step_by(PIXELS) {
            let mut outputs = [0; PIXELS];
            for pixel in 0..PIXELS {
                outputs[pixel] = (span.output + (first + pixel) * span.steps[1]) * channels;
            }
            let mut column = columns[0];
            while column < columns[1] {
                let len = if VECTORS == 1 { lanes.min(channels - column) } else { lanes };
                let mut sums = [[start; VECTORS]; PIXELS];
                let mut taps = span.taps;
                // SAFETY: a span lists only taps that are inside the input, and `len` keeps each
                // vector within the channels.
                unsafe {
                    let input = self.input.as_ptr().wrapping_add(first * step + column);
                    'taps: while !taps.is_empty() {
                        unrolled!(index in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
                            if index == 0 || long {
                                let [tap, source] = *taps.get_unchecked(index);
                                for vector in 0..VECTORS {
                                    let weight = match HOW {
                                        WEIGHTED => load_part(simd, self.weights.as_ptr().add(tap * channels + column).add(vector * lanes), len),
                                        _ => start,
                                    };
                                    for pixel in 0..PIXELS {
                                        let x = load_part(simd, input.add(source * channels).add(pixel * step).add(vector * lanes), len);
                                        let sum = &mut sums[pixel][vector];
                                        *sum = match HOW {
                                            WEIGHTED if long => x * weight + *sum,
                                            WEIGHTED => T::mul_add::<S>(x, weight, *sum),
                                            SUM => *sum + x,
                                            _ => larger(x, *sum),
                                        };
                                    }
                                }
                                if taps.len() == index + 1 {
                                    break 'taps;
                                }
                            }
                        });
                        taps = taps.get_unchecked(if long { 9 } else { 1 }..);
                    }
                    self.store.tile(simd, sums, outputs, column, len);
                }
                column += VECTORS * lanes;
            }
        }
    }
}
