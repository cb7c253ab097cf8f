//! Pooling over regions of interest.

use std::ops::Range;

use num_traits::Float;
use tenvoy_tensor::prelude::*;

use super::sampler::{Edge, Sampler, by_runs, image_indices, sampled_image};
use crate::window::channels_first;

/// Regions of a batch of images, each cut into bins.
struct Regions {
    /// The images, with their channels last in memory.
    pixels: Tensor,
    /// `[x1, y1, x2, y2]` for each region, and the image that it lies in.
    corners: Tensor,
    images: Tensor,
    /// The output's: regions, rows and columns of bins, and channels.
    shape: [usize; 4],
}

/// A bin along one axis: its region's ends, and its place among the region's bins.
struct Bin {
    ends: [f32; 2],
    place: usize,
    count: usize,
}

impl Regions {
    fn new(x: &Tensor, corners: &Tensor, images: &Tensor, size: &[usize]) -> Result<Self> {
        let ([batch, channels, _, _], [count, numbers]) = (x.dims()?, corners.dims()?);
        let (&[height, width], 4) = (size, numbers) else {
            bail!(Input, "expected regions of 4 coordinates and a size of 2")
        };
        Ok(Self {
            pixels: sampled_image(x)?,
            corners: corners.contiguous_as(DType::F32)?,
            images: image_indices(images, count, batch)?,
            shape: [count, height, width, channels],
        })
    }

    /// The image of the output's pixel `index`, and its bin down and across.
    fn bin(&self, index: usize, scale: f32) -> (usize, [Bin; 2]) {
        let [_, height, width, _] = self.shape;
        let region = index / (height * width);
        let corners: [f32; 4] = self.corners.slice().as_chunks().0[region];
        let [x1, y1, x2, y2] = corners.map(|at| at * scale);
        let down = Bin { ends: [y1, y2], place: index / width % height, count: height };
        let across = Bin { ends: [x1, x2], place: index % width, count: width };
        (self.images.slice::<i64>()[region] as usize, [down, across])
    }
}

struct Alignment {
    scale: f32,
    /// Along each axis of a bin; 0 is one for each pixel that it spans.
    samples: usize,
    max: bool,
    half_pixel: bool,
}

/// From `(x, regions, images)`, with regions as `[x1, y1, x2, y2]`: ONNX's RoiAlign.
pub fn roi_align(attrs: &mut Attrs) -> Result<Op> {
    let size: Vec<usize> = attrs.take("size")?;
    let systems = [("half_pixel", true), ("output_half_pixel", false)];
    let alignment = Alignment {
        scale: attrs.take_or("scale", 1.0)?,
        samples: attrs.take_or("samples", 0)?,
        max: attrs.choice("mode", &[("avg", false), ("max", true)])?,
        half_pixel: attrs.choice("coordinates", &systems)?,
    };
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let regions = Regions::new(x, args.tensor(1)?, args.tensor(2)?, &size)?;
        let dtype = regions.pixels.dtype();
        let pooled = match_dtype!(dtype, [floats], T => alignment.pool::<T>(&regions))?;
        channels_first(&pooled.cast(x.dtype())?)
    })
}

impl Alignment {
    /// The number of samples in a bin, and where each is.
    fn samples(&self, bin: Bin) -> (usize, impl Fn(usize) -> f64 + use<>) {
        let [start, end] = bin.ends.map(|at| if self.half_pixel { at - 0.5 } else { at });
        let extent = if self.half_pixel { end - start } else { (end - start).max(1.0) };
        let step = extent / bin.count as f32;
        let count = if self.samples > 0 { self.samples } else { step.ceil() as usize };
        let first = start + bin.place as f32 * step;
        (count, move |sample| f64::from(first + (sample as f32 + 0.5) * step / count as f32))
    }

    fn pool<T: Float + Element>(&self, regions: &Regions) -> Result<Tensor> {
        let sampler = Sampler::<T> { edge: Edge::Border, ..Sampler::new(&regions.pixels) };
        by_runs::<T>(&regions.shape, sampler.channels, &|index, out| {
            let (image, bins) = regions.bin(index, self.scale);
            let [(rows, y), (columns, x)] = bins.map(|bin| self.samples(bin));
            if rows == 0 || columns == 0 {
                return Ok(());
            }
            let mut term = Buffer::<T>::for_overwrite(if self.max { out.len() } else { 0 })?;
            if self.max {
                out.fill(T::neg_infinity());
            }
            for row in 0..rows {
                for column in 0..columns {
                    checkpoint(sampler.work())?;
                    let point = [y(row), x(column)];
                    let mut axes = point.iter().zip(sampler.sizes);
                    let near = axes.all(|(at, &size)| (-1.0..=size as f64).contains(at));
                    if self.max {
                        raise_to_corners(&sampler, image, point, f64::from(near), &mut term, out);
                    } else if near {
                        sampler.add(image, &point, 1.0 / (rows as f64 * columns as f64), 0, out);
                    }
                }
            }
            Ok(())
        })
    }
}

/// The standard takes the largest of the four weighted pixels around a point, not of their sums.
fn raise_to_corners<T: Float + Element>(
    sampler: &Sampler<T>,
    image: usize,
    point: [f64; 2],
    weight: f64,
    term: &mut [T],
    out: &mut [T],
) {
    let [y, x] = [0, 1].map(|axis| point[axis].min(sampler.sizes[axis] as f64 - 1.0).max(0.0));
    for (down, right) in [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)] {
        let share = (1.0 - (down - y.fract()).abs()) * (1.0 - (right - x.fract()).abs());
        term.fill(T::zero());
        sampler.add(image, &[y.floor() + down, x.floor() + right], share * weight, 0, term);
        raise(out, term);
    }
}

fn raise<T: Float>(maxima: &mut [T], values: &[T]) {
    maxima.iter_mut().zip(values).for_each(|(maximum, &value)| *maximum = maximum.max(value));
}

/// From `(x, regions)`, with regions as `[image, x1, y1, x2, y2]`: ONNX's MaxRoiPool.
pub fn roi_max_pool(attrs: &mut Attrs) -> Result<Op> {
    let (size, scale): (Vec<usize>, f32) = (attrs.take("size")?, attrs.take_or("scale", 1.0)?);
    Op::new(move |args| {
        let (x, given) = (args.tensor(0)?, args.tensor(1)?);
        ensure!(matches!(given.shape(), [_, 5]), Input, "{given:?} are not regions of 5 numbers");
        let regions = Regions::new(x, &given.narrowed(1, 1, 4)?, &given.selected(1, 0)?, &size)?;
        let dtype = regions.pixels.dtype();
        let pooled = match_dtype!(dtype, [floats], T => maxima::<T>(&regions, scale))?;
        channels_first(&pooled.cast(x.dtype())?)
    })
}

impl Bin {
    /// The whole pixels that it touches, of the `limit` that there are.
    fn pixels(&self, limit: usize) -> Range<usize> {
        let [start, end] = self.ends.map(f32::round);
        let step = (end - start + 1.0).max(1.0) / self.count as f32;
        let edge = |at: f32| ((at + start) as usize).min(limit);
        edge((self.place as f32 * step).floor())..edge(((self.place + 1) as f32 * step).ceil())
    }
}

fn maxima<T: Float + Element>(regions: &Regions, scale: f32) -> Result<Tensor> {
    let ([_, rows, columns, channels], pixels) = (regions.pixels.dims()?, regions.pixels.slice());
    by_runs::<T>(&regions.shape, channels, &|index, out| {
        let (image, [down, across]) = regions.bin(index, scale);
        let (down, across) = (down.pixels(rows), across.pixels(columns));
        if !down.is_empty() && !across.is_empty() {
            out.fill(T::neg_infinity());
        }
        for row in down {
            for column in across.clone() {
                raise(out, &pixels[((image * rows + row) * columns + column) * channels..]);
            }
            checkpoint(across.len() * channels)?;
        }
        Ok(())
    })
}
