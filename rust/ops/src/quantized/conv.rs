//! Convolution of 8-bit integers in any number of dimensions.

use smallvec::SmallVec;
use tenvoy_kernels::quantized::{self, Affine, Left, Output, SLACK};
use tenvoy_kernels::sweep::Sweep;
use tenvoy_tensor::prelude::*;

use super::linear::affine;
use super::product::{self, Packed, Tail, check_bytes, input};
use crate::epilogue::{Finish, take_activation};
use crate::window::{Window, channels_first, output_shape};

/// `(w, zero?){groups}` gives a value to pass as the weights.
pub fn pack_op(attrs: &mut Attrs) -> Result<Op> {
    let groups = attrs.take_or("groups", 1)?;
    Op::new(move |args| Ok(Value::object(pack(args.tensor(0)?, args.optional(1)?, groups)?)))
}

fn pack(w: &Tensor, zero: Option<&Tensor>, groups: usize) -> Result<Packed> {
    let shape = Shape::from_slice(w.shape());
    let fits = w.rank() > 2 && groups > 0 && shape[0].is_multiple_of(groups) && shape[1] > 0;
    ensure!(fits, Input, "{w:?} are not the weights of a convolution in {groups} groups");
    let filters =
        w.moved_axis(1, w.rank() - 1)?.reshaped(&[shape[0], shape[1..].iter().product()])?;
    let depthwise = groups > 1 && shape[..2] == [groups, 1];
    Ok(Packed {
        weights: product::pack(&filters.permuted(&[1, 0])?, zero, groups, depthwise)?,
        shape,
    })
}

/// See [`input`]; the geometry is `conv`'s. The bias, the offsets and the weights' scale and zero
/// point are numbers or vectors along the output channels.
pub fn integer_conv(attrs: &mut Attrs) -> Result<Op> {
    let (window, activation) = (Window::take(attrs)?, take_activation(attrs)?);
    let groups = attrs.take_or("groups", 1)?;
    Op::new(move |args| {
        let mut tail = Tail::from_args(args, activation)?;
        let (x, zero) = (args.tensor(input::A)?, args.optional(input::A_ZERO)?);
        check_bytes(x, zero)?;
        let affine = affine(x.dtype(), None, zero)?;
        let affine = affine.ok_or_else(|| error!(Input, "the input must have one zero point"))?;
        let fresh;
        let packed = match args.value(input::B)?.downcast::<Packed>() {
            Some(packed) => packed,
            None => {
                fresh = pack(args.tensor(input::B)?, args.optional(input::B_ZERO)?, groups)?;
                &fresh
            }
        };
        let w = &packed.shape;
        let (sweep, _) = window.sweep(x.shape(), &w[2..])?;
        let fits =
            packed.weights.groups() == groups && w[1].checked_mul(groups) == Some(x.shape()[1]);
        ensure!(fits, Input, "weights {w:?} in {groups} groups do not suit {x:?}");
        let mut late = Tail::default();
        match tail.finish.residual.take() {
            Some(residual) if residual.rank() <= x.rank() => {
                let mut sizes = Shape::from_elem(1, x.rank() - residual.rank());
                sizes.extend_from_slice(residual.shape());
                tail.finish.residual =
                    Some(residual.broadcast_to(&sizes)?.moved_axis(1, x.rank() - 1)?);
            }
            // It adds axes, so it must meet the result in its final order.
            Some(residual) => {
                let activation = std::mem::take(&mut tail.finish.activation);
                late.finish = Finish { bias: None, residual: Some(residual), activation };
                (late.y_scale, late.y_zero) = (tail.y_scale.take(), tail.y_zero.take());
            }
            None => {}
        }
        let image = x.moved_axis(1, x.rank() - 1)?;
        let kernel = |output: Output| convolve(&image, affine, &sweep, packed, output);
        late.apply(channels_first(&tail.run(&output_shape(&sweep, w[0]), &kernel)?)?)
    })
}

fn convolve(
    image: &Tensor,
    affine: Affine,
    sweep: &Sweep,
    packed: &Packed,
    output: Output,
) -> Result<()> {
    let (image, strides) = padded(image, affine, sweep, packed.weights.is_depthwise())?;
    let mut grid = SmallVec::<[[usize; 2]; 4]>::from_slice(&[[sweep.batch, strides[0] as usize]]);
    let mut run = packed.shape[1];
    let mut reaches = SmallVec::<[[usize; 2]; 4]>::new();
    for (axis, &stride) in sweep.axes.iter().zip(&strides[1..]) {
        // An axis of one position or tap may have a step that overflows, and is never taken.
        grid.push([axis.positions, axis.stride.wrapping_mul(stride as usize)]);
        reaches.push([axis.taps, (axis.tap_step as usize).wrapping_mul(stride as usize)]);
    }
    // Neighbouring pixels are copied as one run.
    while let Some(&[taps, _]) =
        reaches.last().filter(|last| last[1] == run && packed.weights.groups() == 1)
    {
        run *= taps;
        reaches.pop();
    }
    let taps = Buffer::from_fn(reaches.iter().map(|reach| reach[0]).product(), |mut tap| {
        let mut offset = 0;
        for [count, step] in reaches.iter().rev() {
            (offset, tap) = (offset + tap % count * step, tap / count);
        }
        offset
    })?;
    let run = if packed.weights.is_depthwise() { packed.shape[0] } else { run };
    let left = Left { data: image.slice(), affine, grid: &grid, taps: &taps, run };
    quantized::multiply(&left, &packed.weights, output)
}

/// The image with the zero point wherever a window leaves it, and the strides of that.
fn padded(image: &Tensor, affine: Affine, sweep: &Sweep, slack: bool) -> Result<(Tensor, Strides)> {
    let mut dims = Shape::from_slice(image.shape());
    for (size, axis) in dims[1..].iter_mut().zip(&sweep.axes) {
        ensure!(axis.first_tap <= 0, Input, "pads cannot be negative");
        let end = axis.coordinate(axis.positions - 1, axis.taps - 1) + 1;
        *size = shape::size(end.max(*size as i64) - axis.first_tap)?;
    }
    let (len, strides) = (shape::count(&dims)?, shape::row_major(&dims));
    if dims[..] == *image.shape() && !slack {
        return Ok((image.contiguous()?, strides));
    }
    let bytes = Buffer::filled(len + SLACK, affine.zero ^ affine.flip)?;
    let mut whole = Tensor::from_buffer(image.dtype(), &[len + SLACK], bytes)?;
    let corner =
        sweep.axes.iter().zip(&strides[1..]).map(|(axis, &stride)| -axis.first_tap * stride as i64);
    let corner = corner.sum::<i64>() as usize;
    whole
        .fill_part(|whole| whole.restrided(image.shape().into(), strides.clone(), corner), image)?;
    Ok((whole, strides))
}
