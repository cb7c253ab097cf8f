//! Convolution of channels-last arrays of any rank: dense, grouped and depthwise.

mod narrow_weight_grad;
mod sliding;
mod weight_grad;
mod winograd;

use std::any::Any;

use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, error};
pub use weight_grad::weight_grad;

use crate::channelwise::{Combine, combine};
use crate::gemm::{Epilogue, Keeping, Matrix, Packed, Product, Right, gemm};
use crate::number::Number;
use crate::sweep::Sweep;
use crate::windows::Windows;
use winograd::Winograd;

/// With fewer channels than this, a tap is too short to be a segment of its own.
pub(crate) const FEW_CHANNELS: usize = 16;

enum Layout<T: Number> {
    /// For each group, a row for each tap and input channel, in that order.
    Dense(Vec<Packed<T>>),
    /// Each channel has its own filter. The weights have a row for each tap and a column for each
    /// channel.
    Depthwise(Buffer<T>),
    Winograd(Winograd),
}

/// Weights, laid out for the algorithm that suits them.
pub struct Filters<T: Number> {
    layout: Layout<T>,
    /// The number of input channels that each group reads.
    depth: usize,
    outputs: usize,
    groups: usize,
}

impl<T: Number> Filters<T> {
    /// `weights` is `[outputs, depth, kernel..]`, row-major. With `transform`, the filters may be
    /// prepared for less arithmetic, and then serve only forward sweeps of stride 1.
    pub fn new(
        weights: &[T],
        [outputs, depth]: [usize; 2],
        kernel: &[usize],
        groups: usize,
        transform: bool,
    ) -> Result<Self> {
        let taps: usize = kernel.iter().product();
        let (width, filter) = (outputs / groups, depth * taps);
        let by_columns = |first: usize, count: usize| {
            Packed::new(Matrix::row_major(&weights[first * filter..], [count, filter]).transposed())
        };
        let filters = |layout| Ok(Self { layout, depth, outputs, groups });
        if depth == 1 && width == 1 && groups > 1 {
            let mut by_tap = Buffer::for_overwrite(outputs * taps)?;
            Matrix::row_major(weights, [outputs, taps]).transposed().copy_columns(
                0..outputs,
                &mut by_tap,
                outputs,
            );
            return filters(Layout::Depthwise(by_tap));
        }
        let mut dense = Vec::new();
        for group in 0..groups {
            let packed = by_columns(group * width, width)?;
            if transform
                && groups == 1
                && let Some(floats) = (&packed as &dyn Any).downcast_ref()
                && let Some(winograd) = Winograd::new(floats, depth, kernel)?
            {
                return filters(Layout::Winograd(winograd));
            }
            dense.push(if taps <= 1 || depth <= 1 {
                packed
            } else {
                taps_first(&packed, depth, taps)?
            });
        }
        filters(Layout::Dense(dense))
    }

    /// Prepares filters that will be used many times: see [`Packed::kept`].
    pub fn kept(mut self, mut keeping: Keeping) -> Result<Self> {
        // A few channels are gathered in short runs, which only many outputs repay.
        keeping.may_round &= self.depth >= FEW_CHANNELS || self.outputs >= 128 * self.groups;
        self.layout = match self.layout {
            Layout::Dense(groups) => {
                Layout::Dense(groups.into_iter().map(|w| w.kept(keeping)).collect::<Result<_>>()?)
            }
            Layout::Winograd(winograd) if keeping.may_round => {
                Layout::Winograd(winograd.rounded()?)
            }
            other => other,
        };
        Ok(self)
    }

    /// Whether [`Self::convolve`] can add to what the output holds.
    pub fn can_accumulate(&self) -> bool {
        !matches!(self.layout, Layout::Winograd(_))
    }

    /// Writes the sweep's positions of `out`.
    pub fn convolve(
        &self,
        sweep: &Sweep,
        input: &[T],
        out: &mut [T],
        epilogue: &Epilogue<T>,
    ) -> Result<()> {
        let channels = self.depth * self.groups;
        assert_eq!(input.len(), sweep.input_pixels() * channels);
        assert_eq!(out.len(), sweep.output_pixels() * self.outputs);
        assert!(epilogue.residual.is_none_or(|residual| residual.len() == out.len()));
        match &self.layout {
            Layout::Dense(groups) => self.multiply(groups, sweep, input, out, epilogue),
            Layout::Depthwise(weights)
                if T::HOT && sliding::suits(sweep, channels, &epilogue.cast()) =>
            {
                let [weights, input] = [weights, input].map(bytemuck::cast_slice);
                sliding::convolve(
                    sweep,
                    weights,
                    input,
                    channels,
                    bytemuck::cast_slice_mut(out),
                    &epilogue.cast(),
                )
            }
            Layout::Depthwise(weights) => {
                combine(Combine::Weighted(weights), sweep, input, channels, out, epilogue)
            }
            Layout::Winograd(winograd) => {
                if winograd.convolve(
                    sweep,
                    bytemuck::cast_slice(input),
                    bytemuck::cast_slice_mut(out),
                    &epilogue.cast(),
                )? {
                    return Ok(());
                }
                // The transforms spread a NaN or infinity over a whole tile, so sum directly.
                let plain: Box<dyn Any> = Box::new(winograd.plain_weights()?);
                let plain = plain.downcast::<Packed<T>>().expect("only float32 is transformed");
                self.multiply(&[*plain], sweep, input, out, epilogue)
            }
        }
    }

    fn multiply(
        &self,
        groups: &[Packed<T>],
        sweep: &Sweep,
        input: &[T],
        out: &mut [T],
        epilogue: &Epilogue<T>,
    ) -> Result<()> {
        let (channels, width) = (self.depth * self.groups, self.outputs / self.groups);
        if self.groups == 1 && sweep.is_pointwise() {
            let pixels = Matrix::row_major(input, [sweep.positions(), channels]);
            return gemm(pixels, Right::Packed(&groups[0]), out, width, epilogue);
        }
        let (mut sweep, mut depth, mut padded) = (sweep.clone(), self.depth, None);
        let across = sweep.axes.last_mut().expect("a sweep has an axis");
        let reach = across.coordinate(across.positions.max(1) - 1, across.taps);
        let margins = [-across.first_tap, reach - across.input as i64].map(|margin| margin.max(0));
        let adjacent = self.groups == 1 && across.tap_step == 1 && across.taps > 1;
        if adjacent && !input.is_empty() && (depth < FEW_CHANNELS || margins == [0, 0]) {
            // Neighbouring taps are neighbours in memory, so a row of them is one segment.
            if margins != [0, 0] {
                padded = Some(pad_lines(input, across.input * channels, margins, channels)?);
                across.input += (margins[0] + margins[1]) as usize;
                across.first_tap += margins[0];
            }
            depth *= std::mem::replace(&mut across.taps, 1);
        }
        let input = padded.as_deref().unwrap_or(input);
        let (zeros, out) = (Buffer::zeroed(depth)?, Disjoint::new(out));
        let run = |group: usize| {
            let input = input.get(group * self.depth..).unwrap_or_default();
            let windows = Windows::new(&sweep, input, [channels, self.outputs], depth, &zeros);
            let product = Product::new(&windows, &groups[group], out, epilogue);
            // SAFETY: windows check their segments, and give distinct pixels of the output, in
            // which each group has its own columns.
            unsafe { Product { first_column: group * width, ..product }.run() }
        };
        if self.groups < 2 * parallel::threads() {
            return (0..self.groups).try_for_each(run);
        }
        parallel::for_each(self.groups, sweep.positions().saturating_mul(sweep.taps() * depth), run)
    }
}

/// Reorders rows from channel by tap to tap by channel.
fn taps_first<T: Number>(packed: &Packed<T>, depth: usize, taps: usize) -> Result<Packed<T>> {
    Packed::derived(&[packed], depth * taps, &|panel, sources, stride| {
        for (row, values) in panel.chunks_exact_mut(stride).enumerate() {
            values.copy_from_slice(
                &sources[0][(row % depth * taps + row / depth) * stride..][..stride],
            );
        }
    })
}

/// Copies each line of `len` elements between margins of zero pixels.
fn pad_lines<T: Number>(
    input: &[T],
    len: usize,
    margins: [i64; 2],
    channels: usize,
) -> Result<Buffer<T>> {
    let too_wide = || error!(MemoryLimit, "padding of {margins:?} is too large");
    let pixels = usize::try_from(margins[0] + margins[1]).map_err(|_| too_wide())?;
    let wide = pixels
        .checked_mul(channels)
        .and_then(|extra| extra.checked_add(len))
        .ok_or_else(too_wide)?;
    let mut padded = Buffer::zeroed((input.len() / len).saturating_mul(wide))?;
    for (to, from) in padded.chunks_mut(wide).zip(input.chunks(len)) {
        to[margins[0] as usize * channels..][..len].copy_from_slice(from);
    }
    Ok(padded)
}
