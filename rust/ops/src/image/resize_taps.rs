//! Where each output position of a resize reads its input, along one axis.

use std::ops::Range;

use tenvoy_kernels::resample::Taps;
use tenvoy_tensor::prelude::*;

use crate::choices::choices;

choices! {
    pub enum Mode {
        Nearest = "nearest",
        Linear = "linear",
        Cubic = "cubic",
    }
}

choices! {
    pub enum Coordinates {
        HalfPixel = "half_pixel",
        HalfPixelSymmetric = "half_pixel_symmetric",
        PytorchHalfPixel = "pytorch_half_pixel",
        AlignCorners = "align_corners",
        Asymmetric = "asymmetric",
        TfHalfPixel = "tf_half_pixel_for_nn",
        Crop = "tf_crop_and_resize",
    }
}

choices! {
    enum Rounding {
        HalfDown = "round_prefer_floor",
        HalfUp = "round_prefer_ceil",
        Floor = "floor",
        Ceil = "ceil",
        CeilIfShrinking = "ceil_if_shrinking",
    }
}

/// One axis of a resize.
#[derive(Clone, Copy)]
pub struct Span {
    pub input: usize,
    pub output: usize,
    /// Absent where it is exactly `output / input`.
    pub scale: Option<f64>,
    /// The part of the input that a crop covers, as fractions.
    pub region: [f64; 2],
}

impl Span {
    fn scale(self) -> f64 {
        self.scale.unwrap_or(self.output as f64 / self.input as f64)
    }
}

/// Rounds `value` as float32 arithmetic on `scale` would, if that is a float32: a model's scale of
/// 0.7 is a little less, yet takes 10 to 7.
pub fn at_precision_of(scale: f64, value: f64) -> f64 {
    let single = f64::from(scale as f32) == scale && value.abs() < f64::from(1 << 20);
    if single { f64::from(value as f32) } else { value }
}

/// The parameter of the cubic filter, unless a resize gives its own.
pub const CUBIC_A: f64 = -0.75;

/// Keys' cubic filter, at a distance of at most 2.
pub fn cubic_weight(distance: f64, a: f64) -> f64 {
    let d = distance.abs();
    if d <= 1.0 {
        (d - 1.0) * (((a + 2.0) * d - 1.0) * d - 1.0)
    } else {
        a * (d - 1.0) * (d - 2.0) * (d - 2.0)
    }
}

pub struct Sampling {
    pub mode: Mode,
    pub coordinates: Coordinates,
    rounding: Rounding,
    antialias: bool,
    exclude_outside: bool,
    cubic_a: f64,
}

impl Sampling {
    pub fn new(attrs: &mut Attrs) -> Result<Self> {
        let sampling = Self {
            mode: attrs.choice("mode", Mode::NAMES)?,
            coordinates: attrs.choice("coordinates", Coordinates::NAMES)?,
            rounding: attrs.choice("rounding", Rounding::NAMES)?,
            antialias: attrs.take_or("antialias", false)?,
            exclude_outside: attrs.take_or("exclude_outside", false)?,
            cubic_a: attrs.take_or("cubic_a", CUBIC_A)?,
        };
        let filters = sampling.mode != Mode::Nearest;
        ensure!(filters || !sampling.antialias, Input, "antialias needs a linear or cubic mode");
        Ok(sampling)
    }

    /// The input coordinate of an output position.
    fn source(&self, span: Span, position: usize) -> f64 {
        let (input, output, at) = (span.input as f64, span.output as f64, position as f64);
        // Multiplying first keeps ties exact.
        let unscaled = |at: f64| match span.scale {
            Some(scale) if self.mode == Mode::Nearest => at_precision_of(scale, at / scale),
            Some(scale) => at / scale,
            None => at * input / output,
        };
        let [start, end] = span.region;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if span.output == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => unscaled(at + 0.5) - 0.5,
            Coordinates::HalfPixelSymmetric => {
                (input - unscaled(output)) / 2.0 + unscaled(at + 0.5) - 0.5
            }
            Coordinates::AlignCorners => at * (input - 1.0) / (output - 1.0),
            Coordinates::Asymmetric => unscaled(at),
            Coordinates::TfHalfPixel => unscaled(at + 0.5),
            Coordinates::Crop if span.output == 1 => (start + end) * (input - 1.0) / 2.0,
            Coordinates::Crop => {
                let along = at / (output - 1.0);
                let source = (start * (1.0 - along) + end * along) * (input - 1.0);
                at_precision_of(start, source)
            }
        }
    }

    /// The output positions that read the input; a crop fills those before and after.
    pub fn inside(&self, span: Span) -> Range<usize> {
        if self.coordinates != Coordinates::Crop {
            return 0..span.output;
        }
        let reads = |&at: &usize| (0.0..=span.input as f64 - 1.0).contains(&self.source(span, at));
        let first = (0..span.output).find(reads).unwrap_or(0);
        first..(0..span.output).rfind(reads).map_or(0, |last| last + 1)
    }

    fn nearest(&self, span: Span, source: f64) -> f64 {
        match self.rounding {
            Rounding::HalfDown => (source - 0.5).ceil(),
            Rounding::HalfUp => (source + 0.5).floor(),
            Rounding::Ceil => source.ceil(),
            Rounding::CeilIfShrinking if span.scale() < 1.0 => source.ceil(),
            Rounding::Floor | Rounding::CeilIfShrinking => source.floor(),
        }
    }

    /// The filter, at a distance within its radius.
    fn weight(&self, distance: f64) -> f64 {
        match self.mode {
            Mode::Cubic => cubic_weight(distance, self.cubic_a),
            _ => 1.0 - distance.abs(),
        }
    }

    /// The taps of an axis that is not empty; none if they would leave it as it is.
    pub fn taps(&self, span: Span) -> Result<Option<Taps>> {
        let unmoved = |at: usize| self.source(span, at) == at as f64;
        if span.input == span.output && unmoved(0) && unmoved(span.output - 1) {
            return Ok(None);
        }
        let stretch = if self.antialias { span.scale().min(1.0) } else { 1.0 };
        let radius = if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / stretch;
        let room = span.output.saturating_mul((2.0 * radius.ceil()) as usize);
        let (mut sources, mut weights) =
            (Buffer::for_overwrite(room)?, Buffer::for_overwrite(room)?);
        let mut starts = Buffer::zeroed(span.output + 1)?;
        let (last, inside, mut len) = (span.input as f64 - 1.0, self.inside(span), 0);
        for position in 0..span.output {
            let (source, first) = (self.source(span, position), len);
            if self.mode == Mode::Nearest {
                sources[len] = self.nearest(span, source).clamp(0.0, last) as usize;
                weights[len] = if inside.contains(&position) { 1.0 } else { 0.0 };
                len += 1;
            } else if inside.contains(&position) {
                let reach = radius.ceil() as i64;
                for at in (1 - reach..=reach).map(|step| source.floor() + step as f64) {
                    let excluded = self.exclude_outside && !(0.0..=last).contains(&at);
                    let weight = self.weight((at - source) * stretch);
                    // A tap of no weight would turn an infinity beside it into NaN.
                    if (at - source).abs() < radius && weight != 0.0 && !excluded {
                        (sources[len], weights[len]) = (at.clamp(0.0, last) as usize, weight);
                        len += 1;
                    }
                }
                // A lone tap is split, so that a linear resize has two everywhere.
                if len <= first + 1 {
                    let only = if len == first {
                        source.clamp(0.0, last) as usize
                    } else {
                        sources[first]
                    };
                    len = first + 2;
                    sources[first..len].fill(only);
                    weights[first..len].fill(0.5);
                }
                let total: f64 = weights[first..len].iter().sum();
                weights[first..len].iter_mut().for_each(|weight| *weight /= total);
            }
            starts[position + 1] = len;
            checkpoint(8 * (len - first))?;
        }
        sources.truncate(len);
        weights.truncate(len);
        Ok(Some(Taps { starts, sources, weights, input_len: span.input }))
    }
}
