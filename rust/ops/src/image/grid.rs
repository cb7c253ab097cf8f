//! Sampling an image at a grid of points.

use tenvoy_tensor::prelude::*;

use super::sampler::{Edge, Mode, Point, Sampler, by_runs, image_indices, sampled_image};
use crate::choices::choices;
use crate::window::channels_first;

choices! {
    enum Coordinates {
        /// -1 and 1 are the outer sides of the corner pixels.
        Sides = "sides",
        /// -1 and 1 are their centres.
        Centres = "centres",
        Pixels = "pixels",
    }
}

impl Coordinates {
    /// Where `x` lies along an axis of `size` pixels. With `single`, each step rounds as a float32
    /// grid's own arithmetic would, which puts points that sit on a half in the expected pixel.
    fn in_pixels(self, x: f64, size: usize, single: bool) -> f64 {
        let rounded = |x: f64| if single { f64::from(x as f32) } else { x };
        match self {
            Self::Sides => rounded(rounded(rounded(x + 1.0) * size as f64) - 1.0) / 2.0,
            Self::Centres => rounded(rounded(x + 1.0) / 2.0 * (size as f64 - 1.0)),
            Self::Pixels => x,
        }
    }
}

/// From `(x, grid, images?)`: `x` is `[batch, channels, spatial..]`, and `grid` is
/// `[items, positions.., rank]` with the last axis's coordinate first. Item `i` reads image `i`, or
/// `images[i]`. Gives `[items, channels, positions..]`.
pub fn grid_sample(attrs: &mut Attrs) -> Result<Op> {
    let (mode, edge) = (attrs.choice("mode", Mode::NAMES)?, attrs.choice("edge", Edge::NAMES)?);
    let coordinates = attrs.choice("coordinates", Coordinates::NAMES)?;
    let fill: f64 = attrs.take_or("fill", 0.0)?;
    Op::new(move |args| {
        let (x, grid) = (args.tensor(0)?, args.tensor(1)?);
        let (image, rank) = (sampled_image(x)?, x.rank() - 2);
        let fits = grid.rank() >= 2 && grid.shape()[grid.rank() - 1] == rank;
        let (batch, items) = (x.shape()[0], grid.shape().first().copied().unwrap_or(0));
        let images =
            args.optional(2)?.map(|images| image_indices(images, items, batch)).transpose()?;
        ensure!(
            fits && (images.is_some() || items == batch),
            Input,
            "the grid {:?} does not fit the input {:?}",
            grid.shape(),
            x.shape()
        );
        let mut shape = Shape::from(grid.shape());
        shape[grid.rank() - 1] = x.shape()[1];
        let (single, grid) = (grid.dtype() != DType::F64, grid.contiguous_as(DType::F64)?);
        let per_item = grid.len() / rank / items.max(1);
        let locate = |index: usize| {
            let given = grid.slice::<f64>()[index * rank..][..rank].iter().rev();
            let axes = given.zip(&x.shape()[2..]);
            let point = axes.map(|(&at, &size)| coordinates.in_pixels(at, size, single));
            let item = index / per_item;
            let source = images.as_ref().map(|images| images.slice::<i64>()[item] as usize);
            (source.unwrap_or(item), point.collect::<Point>())
        };
        let samples = match_dtype!(image.dtype(), [floats], T => {
            let sampler = Sampler { mode, edge, fill: T::from_f64(fill), ..Sampler::new(&image) };
            by_runs::<T>(&shape, sampler.channels, &|index, out| {
                let (source, point) = locate(index);
                sampler.add(source, &point, 1.0, 0, out);
                checkpoint(sampler.work())
            })
        })?;
        channels_first(&samples.cast(x.dtype())?)
    })
}

/// From matrices `[batch, rank, rank + 1]`, the grid for `grid_sample` that gives an output of
/// `size`, which is `[batch, channels, spatial..]`.
pub fn affine_grid(attrs: &mut Attrs) -> Result<Op> {
    let size: Vec<usize> = attrs.take("size")?;
    let align_corners = attrs.take_or("align_corners", false)?;
    ensure!(size.len() > 2, Input, "size {size:?} has no spatial axis");
    Op::new(move |args| {
        let (theta, space) = (args.tensor(0)?, &size[2..]);
        let rank = space.len();
        ensure!(
            theta.shape() == [size[0], rank, rank + 1],
            Input,
            "matrices of {:?} do not fit size {size:?}",
            theta.shape()
        );
        let plain =
            by_runs::<f64>(&[shape::count(space)?, rank + 1], rank + 1, &|mut index, point| {
                for (coordinate, &size) in point.iter_mut().zip(space.iter().rev()) {
                    let twice = (2 * (index % size)) as f64;
                    *coordinate = if align_corners {
                        twice / (size.max(2) - 1) as f64
                    } else {
                        (twice + 1.0) / size as f64
                    } - 1.0;
                    index /= size;
                }
                point[rank] = 1.0;
                Ok(())
            })?;
        let grid = crate::matmul::matmul(&plain, &theta.moved_axis(2, 1)?.cast(DType::F64)?)?;
        grid.cast(theta.dtype())?.reshaped(&[&size[..1], space, &[rank]].concat())
    })
}
