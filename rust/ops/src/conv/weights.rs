//! A convolution's weights, laid out for the kernels.

use tenvoy_kernels::conv::Filters;
use tenvoy_kernels::number::lanes;
use tenvoy_tensor::prelude::*;

use super::{Conv, transposed};
use crate::epilogue::{kernel_dtype, match_number};

/// Below this many outputs a channel, a depthwise sweep over repeated channels is quicker.
const NARROW_GROUP: usize = 8;

pub struct Weights {
    /// A [`Filters`] for each phase that has taps, and last one with no taps.
    pub phases: Vec<Value>,
    /// The same weights as they are, if a group has few enough outputs for [`super::planar`].
    pub plain: Vec<Tensor>,
    pub groups: usize,
    pub dtype: DType,
    /// Of the input and the output.
    pub channels: [usize; 2],
    pub kernel: Shape,
    /// Of the raw weights.
    pub shape: Shape,
    /// How often each input channel is repeated.
    pub repeats: usize,
}

impl Weights {
    /// `reused` says that preparing the weights for less arithmetic is worth its time.
    pub(super) fn new(conv: &Conv, w: &Tensor, reused: bool) -> Result<Self> {
        let (groups, dtype) = (conv.groups, w.dtype());
        let &[leading, second, _, ..] = w.shape() else {
            bail!(Input, "weights need at least 3 dimensions, not {:?}", w.shape());
        };
        let divides = leading % groups == 0 && groups <= leading.max(1);
        ensure!(divides, Input, "the weights {:?} do not divide into {groups} groups", w.shape());
        let (shape, kernel) = (Shape::from(w.shape()), Shape::from(&w.shape()[2..]));
        let steps = conv.window.steps(&kernel)?;
        let w = w.cast(kernel_dtype(dtype))?;
        let (channels, parts) = match conv.transposed {
            Some(_) => ([leading, second * groups], transposed::phase_weights(&w, groups, &steps)?),
            None => ([second * groups, leading], vec![w]),
        };
        let (depth, width) = (channels[0] / groups, channels[1] / groups);
        let repeats =
            if depth == 1 && groups > 1 && (2..NARROW_GROUP).contains(&width) { width } else { 1 };
        let transform = reused && conv.transposed.is_none() && conv.window.has_unit_strides();
        let filters = |w: Tensor| {
            let (w, dims) = (w.contiguous()?, [channels[1], depth]);
            let kernel = &w.shape()[w.rank() - kernel.len()..];
            match_number!(w.dtype(), T => {
                Ok(Value::object(Filters::<T>::new(w.slice(), dims, kernel, groups * repeats, transform)?))
            })
        };
        let narrow = kernel_dtype(dtype) == DType::F32 && width < lanes::<f32>();
        let plain =
            parts.iter().filter(|_| narrow).map(Tensor::contiguous).collect::<Result<_>>()?;
        let phases = parts.into_iter().map(filters).collect::<Result<_>>()?;
        Ok(Self { phases, plain, groups, dtype, channels, kernel, shape, repeats })
    }
}
