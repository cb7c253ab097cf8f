//! Ops on an image's windows laid out as columns.

use tenvoy_tensor::prelude::*;

use super::sampler::{Point, Sampler, by_runs, sampled_image};
use crate::window::{Window, channels_first, output_shape};

/// From `(x, weights, offsets, bias?, mask?)`: a convolution whose taps are each moved by an
/// offset, as ONNX's DeformConv.
pub fn deformable_conv(attrs: &mut Attrs) -> Result<Op> {
    let window = Window::take(attrs)?;
    let (groups, offset_groups): (usize, usize) =
        (attrs.take_or("groups", 1)?, attrs.take_or("offset_groups", 1)?);
    Op::new(move |args| {
        let (x, weights, offsets, mask) =
            (args.tensor(0)?, args.tensor(1)?, args.tensor(2)?, args.optional(4)?);
        let (image, kernel) = (sampled_image(x)?, weights.shape().get(2..).unwrap_or_default());
        let (sweep, _) = window.sweep(x.shape(), kernel)?;
        let (channels, taps, rank) = (x.shape()[1], sweep.taps(), kernel.len());
        ensure!(
            offset_groups > 0 && channels % offset_groups == 0,
            Input,
            "{channels} channels do not divide into {offset_groups} groups"
        );
        // Each pixel's numbers for every group and tap, in that order.
        let per_tap = |values: &Tensor, count: usize| {
            let wanted =
                output_shape(&sweep, offset_groups.saturating_mul(taps).saturating_mul(count));
            let values = sampled_image(values)?.cast(DType::F64)?;
            ensure!(
                values.shape() == &wanted[..],
                Input,
                "the offsets or mask do not fit an output of {wanted:?}, channels last"
            );
            Ok(values)
        };
        let (offsets, mask) =
            (per_tap(offsets, rank)?, mask.map(|mask| per_tap(mask, 1)).transpose()?);
        let (width, pixels) = (channels / offset_groups, sweep.positions());
        // The image, the point and the weight of a run of the columns.
        let locate = |index: usize| {
            let (group, place) = (index % offset_groups, index / offset_groups);
            let (mut position, mut tap) = (place / taps, place % taps);
            let entry = (position * offset_groups + group) * taps + tap;
            let mut point = Point::from(&offsets.slice::<f64>()[entry * rank..][..rank]);
            for (at, axis) in point.iter_mut().zip(&sweep.axes).rev() {
                *at += axis.coordinate(position % axis.positions, tap % axis.taps) as f64;
                (position, tap) = (position / axis.positions, tap / axis.taps);
            }
            (position, point, mask.as_ref().map_or(1.0, |mask| mask.slice()[entry]))
        };
        let columns = match_dtype!(image.dtype(), [floats], T => {
            let sampler = Sampler::<T>::new(&image);
            by_runs::<T>(&[pixels, taps, channels], width, &|index, out| {
                let (source, point, weight) = locate(index);
                sampler.add(source, &point, weight, index % offset_groups * width, out);
                checkpoint(sampler.work())
            })
        })?;
        let weights = weights.reshaped(&[weights.shape()[0], weights.shape()[1], taps])?;
        let columns = channels_first(&columns)?;
        let inputs: Vec<_> = [&columns, &weights].into_iter().chain(args.optional(3)?).collect();
        let sums = crate::call("conv", attrs! { groups: groups }, &inputs)?;
        channels_first(&sums.reshaped(&output_shape(&sweep, weights.shape()[0]))?.cast(x.dtype())?)
    })
}

/// Adds columns `[batch, channels * taps, positions]` into an image whose spatial `size` is given.
pub fn columns_to_image(attrs: &mut Attrs) -> Result<Op> {
    let window = Window::take(attrs)?;
    let (size, kernel): (Vec<usize>, Vec<usize>) =
        (attrs.take("size")?, attrs.take("kernel_shape")?);
    Op::new(move |args| {
        let columns = args.tensor(0)?;
        let ([batch, rows, positions], pixels) = (columns.dims()?, shape::count(&size)?);
        let (sweep, _) = window.sweep(&[&[1, 1], &size[..]].concat(), &kernel)?;
        let taps = sweep.taps();
        let fits = rows % taps == 0 && positions == sweep.positions();
        ensure!(
            fits,
            Input,
            "columns of {:?} are not the windows of {kernel:?} over {size:?}",
            columns.shape()
        );
        // What falls in the padding goes to one more pixel, which is then cut off.
        let targets = Tensor::build(&[taps.saturating_mul(positions)], |targets| {
            targets.fill(pixels as i64);
            sweep.for_spans(0..positions, 1, &mut |span| {
                span.for_taps(|position, tap, pixel| {
                    targets[tap * positions + position] = pixel as i64
                })
            })
        })?;
        let image = Tensor::zeros(columns.dtype(), &[batch, rows / taps, pixels + 1])?;
        let columns = columns.reshaped(&[batch, rows / taps, targets.len()])?;
        let image = crate::call("index_add", attrs! { axis: 2 }, &[&image, &targets, &columns])?;
        image.narrowed(2, 0, pixels)?.reshaped(&[&[batch, rows / taps], &size[..]].concat())
    })
}
