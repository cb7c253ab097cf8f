//! Resizing, one axis at a time, in the input's own memory order.

use tenvoy_kernels::resample::{self, Taps};
use tenvoy_tensor::prelude::*;

use super::resize_taps::{Coordinates, Mode, Sampling, Span, at_precision_of};
use crate::reduce::{memory_order, unpermuted};

/// Resizes `axes` (default: all) to `sizes` or by `scales`, with the meanings of ONNX's Resize:
/// `mode`, `coordinates` (its coordinate_transformation_mode), `rounding` (its nearest_mode),
/// `antialias`, `exclude_outside`, `cubic_a`, `aspect` (its keep_aspect_ratio_policy), and a crop's
/// `roi` and `fill`. Interpolated integers are rounded and saturated.
///
/// | To match | `coordinates` | `rounding` |
/// |---|---|---|
/// | tfjs, PyTorch's nearest, tensor-js | asymmetric | floor |
/// | tfjs with alignCorners | align_corners | round_prefer_ceil |
/// | tfjs's nearest with halfPixelCenters, PyTorch's nearest-exact | tf_half_pixel_for_nn | floor |
/// | their other modes (add `exclude_outside` to `antialias`) | half_pixel or align_corners | |
pub fn resize(attrs: &mut Attrs) -> Result<Op> {
    let resize = Resize::new(attrs)?;
    Op::new(move |args| resize.forward(args.tensor(0)?))
}

/// The gradient of a resize with the same attributes, from (the output's gradient, the input).
pub fn resize_grad(attrs: &mut Attrs) -> Result<Op> {
    let resize = Resize::new(attrs)?;
    Op::new(move |args| resize.backward(args.tensor(0)?, args.tensor(1)?.shape()))
}

struct Resize {
    sampling: Sampling,
    axes: Option<Vec<i64>>,
    sizes: Vec<usize>,
    scales: Vec<f64>,
    /// Picks the one scale that all axes share.
    aspect: Option<fn(f64, f64) -> f64>,
    roi: Vec<f64>,
    fill: f64,
}

impl Resize {
    fn new(attrs: &mut Attrs) -> Result<Self> {
        type Pick = Option<fn(f64, f64) -> f64>;
        let aspects: [(_, Pick); 3] =
            [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
        let resize = Self {
            sampling: Sampling::new(attrs)?,
            axes: attrs.take("axes")?,
            sizes: attrs.take_or("sizes", vec![])?,
            scales: attrs.take_or("scales", vec![])?,
            aspect: attrs.choice("aspect", &aspects)?,
            roi: attrs.take_or("roi", vec![])?,
            fill: attrs.take_or("fill", 0.0)?,
        };
        let Self { sizes, scales, roi, .. } = &resize;
        ensure!(sizes.is_empty() != scales.is_empty(), Input, "give either sizes or scales");
        let positive = scales.iter().all(|scale| scale.is_finite() && *scale > 0.0);
        ensure!(positive, Input, "scales {scales:?} are not all positive and finite");
        ensure!(roi.iter().all(|end| end.is_finite()), Input, "roi {roi:?} is not finite");
        Ok(resize)
    }

    /// The output's shape, and what happens along each resized axis.
    fn spans(&self, input: &[usize]) -> Result<(Shape, Vec<(usize, Span)>)> {
        let axes = match &self.axes {
            Some(axes) => shape::axes(axes, input.len())?,
            None => (0..input.len()).collect(),
        };
        let (count, given) = (axes.len(), self.sizes.len() + self.scales.len());
        ensure!(given == count, Input, "{given} sizes or scales cannot resize {count} axes");
        let crops = self.sampling.coordinates == Coordinates::Crop && !self.roi.is_empty();
        let roi = &self.roi;
        ensure!(!crops || roi.len() == 2 * count, Input, "roi {roi:?} does not fit {count} axes");
        let ratios = self.sizes.iter().zip(&axes).map(|(&n, &axis)| n as f64 / input[axis] as f64);
        let shared = self.aspect.and_then(|pick| ratios.reduce(pick));
        let (mut shape, mut spans) = (Shape::from(input), Vec::new());
        for (index, &axis) in axes.iter().enumerate() {
            let (input, scale) = (input[axis], self.scales.get(index).copied().or(shared));
            let output = match scale {
                Some(scale) if shared.is_some() => (scale * input as f64).round() as usize,
                Some(scale) => at_precision_of(scale, scale * input as f64) as usize,
                None => self.sizes[index],
            };
            ensure!(input > 0 || output == 0, Input, "cannot resize an empty axis to {output}");
            let region = if crops { [roi[index], roi[count + index]] } else { [0.0, 1.0] };
            shape[axis] = output;
            spans.push((axis, Span { input, output, scale, region }));
        }
        Ok((shape, spans))
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (shape, spans) = self.spans(x.shape())?;
        if shape::count(&shape)? == 0 {
            return Tensor::zeros(x.dtype(), &shape);
        }
        let passes = self.passes(&spans, Ok)?;
        let mut resized = if passes.is_empty() {
            x.copied()?
        } else if self.sampling.mode == Mode::Nearest {
            resampled(x, passes, false)?
        } else {
            interpolated(x, passes)?
        };
        for (axis, span) in spans {
            let inside = self.sampling.inside(span);
            for outside in [0..inside.start, inside.end..span.output] {
                if !outside.is_empty() {
                    let fill = Tensor::scalar(self.fill)?.cast(x.dtype())?;
                    let part = |all: &Tensor| all.narrowed(axis, outside.start, outside.len());
                    resized.fill_part(part, &fill)?;
                }
            }
        }
        Ok(resized)
    }

    fn backward(&self, dy: &Tensor, input: &[usize]) -> Result<Tensor> {
        let (shape, spans) = self.spans(input)?;
        ensure!(dy.shape() == &shape[..], Input, "{dy:?} is no gradient for shape {shape:?}");
        if dy.is_empty() {
            return Tensor::zeros(dy.dtype(), input);
        }
        interpolated(dy, self.passes(&spans, |taps| taps.transposed())?)
    }

    fn passes(
        &self,
        spans: &[(usize, Span)],
        direct: fn(Taps) -> Result<Taps>,
    ) -> Result<Vec<(usize, Taps)>> {
        let mut passes = Vec::new();
        for &(axis, span) in spans {
            if let Some(taps) = self.sampling.taps(span)? {
                passes.push((axis, direct(taps)?));
            }
        }
        Ok(passes)
    }
}

/// Blends in floating point, and gives the input's dtype.
fn interpolated(x: &Tensor, passes: Vec<(usize, Taps)>) -> Result<Tensor> {
    let dtype = x.dtype();
    if !dtype.is_integer() {
        return resampled(&x.cast(dtype.computed_as())?, passes, true)?.cast(dtype);
    }
    let wide = if dtype.size() <= 2 { DType::F32 } else { DType::F64 };
    let blended = resampled(&x.cast(wide)?, passes, true)?;
    let signed = dtype.kind() == DTypeKind::Signed;
    let count = (1u128 << (8 * dtype.size() - signed as usize)) as f64;
    let (low, high) = (if signed { -count } else { 0.0 }, count.next_down().floor());
    let limited =
        crate::call("clip", attrs! {}, &[&blended, &Tensor::weak(low)?, &Tensor::weak(high)?])?;
    crate::call("round", attrs! {}, &[&limited])?.cast(dtype)
}

fn resampled(x: &Tensor, mut passes: Vec<(usize, Taps)>, blends: bool) -> Result<Tensor> {
    let order = memory_order(x);
    let place = |axis: usize| order.iter().position(|&other| other == axis).unwrap_or(axis);
    let mut current = x.permuted(&order)?.contiguous()?;
    // The passes along inner axes are the slow ones, so they run while the data is smallest.
    let turn = |(axis, taps): &(usize, Taps)| match taps.output_len() < taps.input_len {
        true => place(*axis),
        false => 2 * order.len() - place(*axis),
    };
    while let Some(next) = (0..passes.len()).min_by_key(|&pass| turn(&passes[pass])) {
        let (axis, taps) = passes.swap_remove(next);
        let mut shape = Shape::from(current.shape());
        shape[place(axis)] = taps.output_len();
        let inner = shape[place(axis) + 1..].iter().product();
        let mut out = Tensor::for_overwrite(x.dtype(), &shape)?;
        if blends {
            match_dtype!(x.dtype(), [floats], T => {
                resample::blend::<T>(&taps, current.slice(), inner, out.slice_mut())
            })?;
        } else {
            match_size!(x.dtype(), T => {
                resample::pick::<T>(&taps, current.slice(), inner, out.slice_mut())
            })?;
        }
        current = out;
    }
    unpermuted(current, &order)
}
