//! A transposed convolution with few outputs, as one plain convolution that has an output for each
//! of them at each remainder by the strides. Those fill vectors, and are then dealt out to pixels.

use tenvoy_tensor::prelude::*;

use super::Conv;
use super::weights::{Usage, Weights};
use crate::epilogue::Finish;
use crate::window::{Step, Window, channels_first};

/// With this many outputs, each remainder fills a vector by itself.
const MANY_OUTPUTS: usize = 16;

pub struct Subpixel {
    conv: Conv,
    /// The plain convolution's [`Weights`].
    weights: Value,
    strides: Vec<i64>,
}

impl Subpixel {
    /// From the weights `[channels, outputs, kernel..]` of one group. `None` if it would not pay.
    pub(super) fn new(w: &Tensor, steps: &[Step], usage: Usage) -> Result<Option<Self>> {
        let (channels, outputs, rank) = (w.shape()[0], w.shape()[1], steps.len());
        let divides = steps.iter().all(|step| step.dilation == 1 && step.taps % step.stride == 0);
        let has_strides = steps.iter().any(|step| step.stride > 1);
        if !(divides && has_strides && outputs < MANY_OUTPUTS && rank <= 3) || w.is_empty() {
            return Ok(None);
        }
        let taps: Shape = steps.iter().map(|step| (step.taps / step.stride) as usize).collect();
        let mut split = vec![channels, outputs];
        for (step, &taps) in steps.iter().zip(&taps) {
            split.extend([taps, step.stride as usize]);
        }
        let mut w = w.reshaped(&split)?;
        for (axis, &taps) in taps.iter().enumerate() {
            w = w.stepped(2 + 2 * axis, taps - 1, taps, -1)?;
        }
        // `[remainders.., outputs, channels, taps..]`.
        let every_other = |first: usize| (0..rank).map(move |axis| first + 2 * axis);
        let order: Shape = every_other(3).chain([1, 0]).chain(every_other(2)).collect();
        let filters = w.len() / channels / taps.iter().product::<usize>();
        let w = w.permuted(&order)?.reshaped(&[&[filters, channels], &taps[..]].concat())?;
        let pads: Vec<i64> = taps.iter().chain(&taps).map(|&taps| taps as i64 - 1).collect();
        let window = Window::take(&mut attrs! { pads: pads })?;
        let conv = Conv { window, groups: 1, transposed: None };
        let weights = Value::object(Weights::new(&conv, &w, usage)?);
        Ok(Some(Self { conv, weights, strides: steps.iter().map(|step| step.stride).collect() }))
    }

    /// Whether these weights were made for `steps`.
    pub fn serves(&self, steps: &[Step]) -> bool {
        steps
            .iter()
            .zip(&self.strides)
            .all(|(step, &stride)| (step.stride, step.dilation) == (stride, 1))
    }

    /// `shape` is the output's, with its channels last.
    pub fn run(
        &self,
        x: &Tensor,
        steps: &[Step],
        shape: &[usize],
        finish: Finish,
    ) -> Result<Tensor> {
        let (rank, outputs) = (steps.len(), shape[steps.len() + 1]);
        let sums = self.conv.run(x, &self.weights, Finish::default())?;
        let (batch, blocks) = (sums.shape()[0], Shape::from(&sums.shape()[2..]));
        let strides: Shape = self.strides.iter().map(|&stride| stride as usize).collect();
        let split = [&[batch], &strides[..], &[outputs], &blocks[..]].concat();
        let pairs = (0..rank).flat_map(|axis| [rank + 2 + axis, 1 + axis]);
        let order: Shape = [0].into_iter().chain(pairs).chain([rank + 1]).collect();
        let sizes = blocks.iter().zip(&strides).map(|(blocks, stride)| blocks * stride);
        let whole: Shape = [batch].into_iter().chain(sizes).chain([outputs]).collect();
        let whole = channels_first(&sums.reshaped(&split)?.permuted(&order)?.reshaped(&whole)?)?;
        let mut pads = vec![0; 2 * (rank + 2)];
        for (axis, step) in (2..).zip(steps) {
            pads[axis] = -step.pads[0];
            pads[rank + 2 + axis] =
                shape[axis - 1] as i64 + step.pads[0] - whole.shape()[axis] as i64;
        }
        let bias =
            finish.bias.map(|bias| bias.reshaped(&[&[outputs], &vec![1; rank][..]].concat()));
        let finish = Finish { bias: bias.transpose()?, ..finish };
        finish.apply(crate::call("pad", attrs! { pads: pads }, &[&whole])?)
    }
}
