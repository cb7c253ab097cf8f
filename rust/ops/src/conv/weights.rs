//! A convolution's weights, laid out for the kernels.

use tenvoy_kernels::conv::Filters;
use tenvoy_tensor::prelude::*;

use super::subpixel::Subpixel;
use super::{Conv, transposed};
use crate::epilogue::{keeping, kernel_dtype, match_number};

/// Below this many outputs a channel, a depthwise sweep over repeated channels is quicker.
const NARROW_GROUP: usize = 8;
/// With more products than this for each tap of a group, planes are never quicker.
const PLANAR_PRODUCTS: usize = 1024;

pub struct Weights {
    /// A [`Filters`] for each phase that has taps, and last one with no taps.
    pub phases: Vec<Value>,
    /// The same weights as they are, if a group is small enough for [`super::planar`].
    pub plain: Vec<Tensor>,
    pub subpixel: Option<Subpixel>,
    pub groups: usize,
    pub dtype: DType,
    /// The number of channels in the input and in the output.
    pub channels: [usize; 2],
    pub kernel: Shape,
    /// The shape that the weights had before they were packed.
    pub shape: Shape,
    /// How often each input channel is repeated.
    pub repeats: usize,
}

/// How much weights will be used, which decides how much preparation they are worth.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    FewPixels,
    ManyPixels,
    ManyCalls { may_round: bool },
}

impl Weights {
    pub(super) fn new(conv: &Conv, w: &Tensor, usage: Usage) -> Result<Self> {
        let (groups, dtype) = (conv.groups, w.dtype());
        let &[leading, second, _, ..] = w.shape() else {
            bail!(Input, "weights need at least 3 dimensions, not {:?}", w.shape());
        };
        let divides = leading % groups == 0 && groups <= leading.max(1);
        ensure!(divides, Input, "the weights {:?} do not divide into {groups} groups", w.shape());
        let (shape, kernel) = (Shape::from(w.shape()), Shape::from(&w.shape()[2..]));
        let steps = conv.window.steps(&kernel)?;
        let is_whole = conv.transposed.is_some() && groups == 1 && dtype == kernel_dtype(dtype);
        let subpixel = if is_whole { Subpixel::new(w, &steps, usage)? } else { None };
        let w = w.cast(kernel_dtype(dtype))?;
        let (channels, parts) = match conv.transposed {
            Some(_) => ([leading, second * groups], transposed::phase_weights(&w, groups, &steps)?),
            None => ([second * groups, leading], vec![w]),
        };
        let (depth, width) = (channels[0] / groups, channels[1] / groups);
        let repeats =
            if depth == 1 && groups > 1 && (2..NARROW_GROUP).contains(&width) { width } else { 1 };
        let transform = usage != Usage::FewPixels
            && conv.transposed.is_none()
            && conv.window.has_unit_strides();
        let filters = |w: Tensor| {
            let (w, dims) = (w.contiguous()?, [channels[1], depth]);
            let kernel = &w.shape()[w.rank() - kernel.len()..];
            match_number!(w.dtype(), T => {
                let filters = Filters::<T>::new(w.slice(), dims, kernel, groups * repeats, transform)?;
                Ok(Value::object(match usage {
                    Usage::ManyCalls { may_round } => filters.kept(keeping(dtype, may_round))?,
                    _ => filters,
                }))
            })
        };
        let is_small = width.min(depth) < 16 && width.saturating_mul(depth) <= PLANAR_PRODUCTS;
        let narrow = kernel_dtype(dtype) == DType::F32 && is_small;
        let plain =
            parts.iter().filter(|_| narrow).map(Tensor::contiguous).collect::<Result<_>>()?;
        let phases = parts.into_iter().map(filters).collect::<Result<_>>()?;
        Ok(Self { phases, plain, subpixel, groups, dtype, channels, kernel, shape, repeats })
    }
}
