//! Pooling over regions of interest.

use tenvoy_tensor::prelude::*;

use super::sampler::{Edge, Sampler, by_runs, image_indices, sampled_image};
use crate::window::channels_first;

fn region_shape(
    x: &Tensor,
    regions: &Tensor,
    columns: usize,
    size: &[usize],
) -> Result<[usize; 4]> {
    let ([_, channels, _, _], [count, given]) = (x.dims()?, regions.dims()?);
    ensure!(
        given == columns && size.len() == 2,
        Input,
        "expected regions of {columns} numbers and a size of 2"
    );
    Ok([count, size[0], size[1], channels])
}

/// From `(x, regions, images)`, with regions as `[x1, y1, x2, y2]`: ONNX's RoiAlign.
pub fn roi_align(attrs: &mut Attrs) -> Result<Op> {
    let size: Vec<usize> = attrs.take("size")?;
    let (scale, samples): (f32, usize) =
        (attrs.take_or("scale", 1.0)?, attrs.take_or("samples", 0)?);
    let max = attrs.choice("mode", &[("avg", false), ("max", true)])?;
    let half_pixel =
        attrs.choice("coordinates", &[("half_pixel", true), ("output_half_pixel", false)])?;
    Op::new(move |args| {
        let (x, regions) = (args.tensor(0)?, args.tensor(1)?);
        let shape @ [count, height, width, channels] = region_shape(x, regions, 4, &size)?;
        let (image, regions) = (sampled_image(x)?, regions.contiguous_as(DType::F32)?);
        let images = image_indices(args.tensor(2)?, count, x.shape()[0])?;
        let pooled = match_dtype!(image.dtype(), [floats], T => {
            let sampler = Sampler::<T> { edge: Edge::Border, ..Sampler::new(&image) };
            by_runs::<T>(&shape, channels, &|index, out| {
                let region = index / (height * width);
                let (corners, image) = (&regions.slice::<f32>()[4 * region..], images.slice::<i64>()[region] as usize);
                // Along one axis: the number of samples in this bin, and where each is.
                let bin = |axis: usize, place: usize, bins: usize| {
                    let [start, end] = [axis, axis + 2].map(|i| corners[i] * scale - if half_pixel { 0.5 } else { 0.0 });
                    let step = if half_pixel { end - start } else { (end - start).max(1.0) } / bins as f32;
                    let count = if samples > 0 { samples } else { step.ceil() as usize };
                    (count, move |i: usize| f64::from(start + place as f32 * step + (i as f32 + 0.5) * step / count as f32))
                };
                let ((rows, y), (columns, x)) = (bin(1, index / width % height, height), bin(0, index % width, width));
                let mut term = Buffer::<T>::for_overwrite(if max { channels } else { 0 })?;
                if max && rows > 0 && columns > 0 {
                    out.fill(T::NEG_INFINITY);
                }
                for (row, column) in (0..rows * usize::from(columns > 0)).flat_map(|row| (0..columns).map(move |column| (row, column))) {
                    checkpoint(channels + 16)?;
                    let point = [y(row), x(column)];
                    let near = point.iter().zip(sampler.sizes).all(|(at, &size)| (-1.0..=size as f64).contains(at));
                    let weight = f64::from(near);
                    if !max {
                        if near {
                            sampler.add(image, &point, 1.0 / (rows as f64 * columns as f64), 0, out);
                        }
                        continue;
                    }
                    // The standard takes the largest of the four weighted terms, not of their sums.
                    let [y, x] = [0, 1].map(|axis| point[axis].min(sampler.sizes[axis] as f64 - 1.0).max(0.0));
                    for (down, right) in [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)] {
                        let share = (1.0 - (down - y.fract()).abs()) * (1.0 - (right - x.fract()).abs());
                        term.fill(0.0);
                        sampler.add(image, &[y.floor() + down, x.floor() + right], share * weight, 0, &mut term);
                        out.iter_mut().zip(term.iter()).for_each(|(out, &term)| *out = out.max(term));
                    }
                }
                Ok(())
            })
        })?;
        channels_first(&pooled.cast(x.dtype())?)
    })
}

/// From `(x, regions)`, with regions as `[image, x1, y1, x2, y2]`: ONNX's MaxRoiPool.
pub fn roi_max_pool(attrs: &mut Attrs) -> Result<Op> {
    let (size, scale): (Vec<usize>, f32) = (attrs.take("size")?, attrs.take_or("scale", 1.0)?);
    Op::new(move |args| {
        let (x, regions) = (args.tensor(0)?, args.tensor(1)?);
        let shape @ [count, height, width, channels] = region_shape(x, regions, 5, &size)?;
        let images = image_indices(&regions.selected(1, 0)?, count, x.shape()[0])?;
        let (image, regions) = (sampled_image(x)?, regions.contiguous_as(DType::F32)?);
        let [_, _, rows, columns] = x.dims()?;
        let pooled = match_dtype!(image.dtype(), [floats], T => by_runs::<T>(&shape, channels, &|index, out| {
            let region = index / (height * width);
            let bin = |axis: usize, place: usize, bins: usize, limit: usize| {
                let [start, end] = [1, 3].map(|i| (regions.slice::<f32>()[5 * region + axis + i] * scale).round());
                let step = (end - start + 1.0).max(1.0) / bins as f32;
                let edge = |at: f32| ((at + start) as usize).min(limit);
                edge((place as f32 * step).floor())..edge(((place + 1) as f32 * step).ceil())
            };
            let (down, across) = (bin(1, index / width % height, height, rows), bin(0, index % width, width, columns));
            if !down.is_empty() && !across.is_empty() {
                out.fill(T::NEG_INFINITY);
            }
            for row in down {
                let line = (images.slice::<i64>()[region] as usize * rows + row) * columns;
                for column in across.clone() {
                    let values = &image.slice::<T>()[(line + column) * channels..];
                    out.iter_mut().zip(values).for_each(|(out, &value)| *out = out.max(value));
                }
                checkpoint(across.len() * channels)?;
            }
            Ok(())
        }))?;
        channels_first(&pooled.cast(x.dtype())?)
    })
}
