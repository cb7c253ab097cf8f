//! Convolution of any rank, in ONNX's layouts. Results have their channels last in memory.

mod forward;
mod pads;
mod planar;
mod subpixel;
mod transposed;
mod weights;

use tenvoy_kernels::conv::weight_grad;
use tenvoy_tensor::prelude::*;

use crate::epilogue::{Finish, kernel_dtype, match_number, packed_product_dtype, take_activation};
use crate::window::{Window, channels_first, channels_last, output_shape};
use weights::Usage;
pub use weights::Weights;

pub const OPS: &[Entry] = &[
    Entry::fresh("conv", |attrs| convolution(attrs, false))
        .dtype(DTypeRule::PromotedFloat(Inputs::ALL))
        .rank(RankRule::Shared)
        .in_half(),
    Entry::fresh("conv_transpose", |attrs| convolution(attrs, true))
        .dtype(DTypeRule::PromotedFloat(Inputs::ALL))
        .rank(RankRule::Shared)
        .in_half(),
    Entry::sharing("pack_conv", |attrs| pack(attrs, false)),
    Entry::sharing("pack_conv_transpose", |attrs| pack(attrs, true)),
    Entry::fresh("conv_weight_grad", conv_weight_grad),
    Entry::fresh("conv_pads", pads::conv_pads).measuring(),
];

struct Conv {
    window: Window,
    groups: usize,
    transposed: Option<transposed::Sizing>,
}

impl Conv {
    fn take(attrs: &mut Attrs, transposed: bool) -> Result<Self> {
        let groups = attrs.take_or("groups", 1)?;
        ensure!(groups > 0, Input, "groups must be positive");
        let transposed = transposed.then(|| transposed::Sizing::take(attrs)).transpose()?;
        Ok(Self { window: Window::take(attrs)?, groups, transposed })
    }

    fn run(&self, x: &Tensor, w: &Value, finish: Finish) -> Result<Tensor> {
        let fresh;
        let weights = match w.downcast::<Weights>() {
            Some(packed) => packed,
            None => {
                let w = w.as_tensor()?;
                let pixels = x.len() / x.shape().get(1).map_or(1, |&channels| channels.max(1));
                let usage = if pixels < 512 { Usage::FewPixels } else { Usage::ManyPixels };
                fresh = Weights::new(self, &w.cast(x.dtype().promoted(w.dtype())?)?, usage)?;
                &fresh
            }
        };
        let [channels, outputs] = weights.channels;
        let dtype = packed_product_dtype(x.dtype(), weights.dtype)?
            .ok_or_else(|| error!(Type, "cannot convolve {} with {}", x.dtype(), weights.dtype))?;
        // From here on the input has the result's dtype.
        let x = &x.cast(dtype)?;
        crate::window::check_rank(x.shape(), &weights.kernel)?;
        ensure!(
            x.shape()[1] == channels,
            Input,
            "the input {:?} must have {channels} channels for these weights in {} groups",
            x.shape(),
            self.groups
        );
        if let Some(bias) = finish.bias.as_ref().map(Tensor::shape) {
            ensure!(bias == [outputs], Input, "the bias {bias:?} must have shape [{outputs}]");
        }
        let (shape, sweeps) = match &self.transposed {
            Some(sizing) => {
                let (shape, steps) =
                    sizing.resolve(&self.window, x.shape(), &weights.kernel, outputs)?;
                let subpixel = weights.subpixel.as_ref().filter(|form| form.serves(&steps));
                if let Some(subpixel) = subpixel.filter(|_| !x.is_empty()) {
                    return subpixel.run(x, &steps, &shape, finish);
                }
                let phases = transposed::phases(&steps, x.shape(), &shape)?;
                (shape, phases)
            }
            None => forward::single_phase(&self.window, x.shape(), &weights.kernel, outputs)?,
        };
        let run = if planar::suits(x, weights, &sweeps) { planar::run } else { forward::run };
        run(x, weights, &shape, &sweeps, finish)
    }
}

/// `activation(conv(x, w) + bias + residual)`. `w` is `[outputs, channels / groups, kernel..]`, or
/// `[channels, outputs / groups, kernel..]` if transposed, or comes from the matching `pack_` op.
fn convolution(attrs: &mut Attrs, transposed: bool) -> Result<Op> {
    let (conv, activation) = (Conv::take(attrs, transposed)?, take_activation(attrs)?);
    Op::new(move |args| {
        let finish = Finish::from_args(args, activation)?;
        conv.run(args.tensor(0)?, args.value(1)?, finish)
    })
}

/// Lays out constant weights for the convolution that has these attributes. With `may_round`, its
/// products may run in 16 bits.
fn pack(attrs: &mut Attrs, transposed: bool) -> Result<Op> {
    let conv = Conv::take(attrs, transposed)?;
    take_activation(attrs)?;
    let may_round = attrs.take_or("may_round", false)?;
    Op::new(move |args| {
        let w = args.tensor(0)?;
        // Stacks of 1-D convolutions that keep or raise the sample rate are how models make sound.
        // There a small error shifts the phase of the whole wave, so they stay in float32.
        let makes_sound = w.rank() == 3 && (transposed || conv.window.has_unit_strides());
        let usage = Usage::ManyCalls { may_round: may_round && !makes_sound };
        Ok(Value::object(Weights::new(&conv, w, usage)?))
    })
}

/// From a convolution's input and its output's gradient, the gradient of its weights.
fn conv_weight_grad(attrs: &mut Attrs) -> Result<Op> {
    let kernel: Vec<usize> = attrs.take("kernel_shape")?;
    let Conv { window, groups, .. } = Conv::take(attrs, false)?;
    Op::new(move |args| {
        let (x, grad) = (args.tensor(0)?, args.tensor(1)?);
        let (sweep, _) = window.sweep(x.shape(), &kernel)?;
        crate::window::check_rank(grad.shape(), &kernel)?;
        let channels = [x.shape()[1], grad.shape()[1]];
        let dtype = x.dtype().promoted(grad.dtype())?;
        let computed = kernel_dtype(dtype);
        let (input, dy) = (channels_last(x, computed)?, channels_last(grad, computed)?);
        let fits = dy.shape() == &output_shape(&sweep, channels[1])[..]
            && channels.iter().all(|count| count % groups == 0);
        ensure!(
            fits,
            Input,
            "{:?} is not an output for the input {:?} in {groups} groups",
            grad.shape(),
            x.shape()
        );
        let sums = |shape: &[usize]| match_number!(computed, T => Tensor::from_buffer(computed, shape, weight_grad::<T>(&sweep, input.slice(), dy.slice(), channels, groups)?));
        let weights = if channels == [groups; 2] {
            sums(&[&kernel[..], &[groups]].concat())?.moved_axis(kernel.len(), 0)?.unsqueezed(1)?
        } else {
            channels_first(&sums(
                &[&[channels[1]], &kernel[..], &[channels[0] / groups]].concat(),
            )?)?
        };
        weights.contiguous_as(dtype)
    })
}
