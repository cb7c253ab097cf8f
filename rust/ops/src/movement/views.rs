//! Ops that give a view of their input.

use tenvoy_tensor::prelude::*;

/// Reorders the axes; with no `axes`, reverses them.
pub fn permute(attrs: &mut Attrs) -> Result<Op> {
    let axes: Option<Vec<i64>> = attrs.take("axes")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        match &axes {
            Some(axes) => x.permuted(&shape::axes(axes, x.rank())?),
            None => x.permuted(&(0..x.rank()).rev().collect::<Shape>()),
        }
    })
}

/// One size in `shape` may be -1. With `zero_keeps`, a 0 keeps the input's size, as in ONNX.
/// With `view_only`, strides that would need a copy are an error.
pub fn reshape(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Vec<i64> = attrs.take("shape")?;
    let zero_keeps = attrs.take_or("zero_keeps", false)?;
    let view_only = attrs.take_or("view_only", false)?;
    let inferred = sizes.iter().position(|&size| size == -1);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let mismatch = || error!(Input, "cannot reshape {:?} to {sizes:?}", x.shape());
        let resolve = |(axis, &size): (usize, &i64)| match size {
            _ if Some(axis) == inferred => Ok(1),
            0 if zero_keeps => x.shape().get(axis).copied().ok_or_else(mismatch),
            _ => usize::try_from(size).map_err(|_| mismatch()),
        };
        let mut target = sizes.iter().enumerate().map(resolve).collect::<Result<Shape>>()?;
        if let Some(axis) = inferred {
            let known = shape::count(&target)?;
            if known == 0 || x.len() % known != 0 {
                return Err(mismatch());
            }
            target[axis] = x.len() / known;
        }
        let refused = view_only && x.reshaped_view(&target)?.is_none();
        ensure!(!refused, Input, "{:?} with these strides has no view {sizes:?}", x.shape());
        x.reshaped(&target)
    })
}

/// Gives a matrix: the axes before `axis` make its rows, and the rest its columns.
pub fn flatten(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 1)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axis = if axis == x.rank() as i64 { x.rank() } else { shape::axis(axis, x.rank())? };
        let (rows, columns) = x.shape().split_at(axis);
        x.reshaped(&[rows.iter().product(), columns.iter().product()])
    })
}

/// Drops `axes`, which must have size 1; with no `axes`, all that have.
pub fn squeeze(attrs: &mut Attrs) -> Result<Op> {
    let axes: Option<Vec<i64>> = attrs.take("axes")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axes = axes.as_ref().map(|axes| shape::axes(axes, x.rank())).transpose()?;
        let (mut sizes, mut strides) = (Shape::new(), Strides::new());
        for (axis, &size) in x.shape().iter().enumerate() {
            if axes.as_ref().map_or(size == 1, |axes| axes.contains(&axis)) {
                ensure!(size == 1, Input, "axis {axis} of {:?} does not have size 1", x.shape());
            } else {
                sizes.push(size);
                strides.push(x.strides()[axis]);
            }
        }
        x.restrided(sizes, strides, x.offset())
    })
}

/// Adds axes of size 1; `axes` are their places in the result.
pub fn unsqueeze(attrs: &mut Attrs) -> Result<Op> {
    let axes: Vec<i64> = attrs.take("axes")?;
    ensure!(axes.len() <= shape::MAX_RANK, Input, "{} new axes are too many", axes.len());
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let rank = x.rank() + axes.len();
        let axes = shape::axes(&axes, rank)?;
        let (mut sizes, mut strides) = (Shape::from(x.shape()), Strides::from(x.strides()));
        for axis in (0..rank).filter(|axis| axes.contains(axis)) {
            sizes.insert(axis, 1);
            strides.insert(axis, 0);
        }
        x.restrided(sizes, strides, x.offset())
    })
}

/// With `two_way`, a 1 in `shape` keeps the input's size, as in ONNX's Expand.
pub fn broadcast_to(attrs: &mut Attrs) -> Result<Op> {
    let target: Vec<usize> = attrs.take("shape")?;
    let two_way = attrs.take_or("two_way", false)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        match two_way {
            true => x.broadcast_to(&shape::broadcast(x.shape(), &target)?),
            false => x.broadcast_to(&target),
        }
    })
}

/// Replaces `axis1` and `axis2` by a last axis along their diagonal, `offset` above the main one.
pub fn diagonal(attrs: &mut Attrs) -> Result<Op> {
    let offset: i64 = attrs.take_or("offset", 0)?;
    let axes: [i64; 2] = [attrs.take_or("axis1", -2)?, attrs.take_or("axis2", -1)?];
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axes = shape::axes(&axes, x.rank())?;
        x.shifted_diagonal(axes[0], axes[1], offset)
    })
}

/// The sizes of the axes from `start` up to `end`, as int64.
pub fn shape_of(attrs: &mut Attrs) -> Result<Op> {
    let bounds = [attrs.take_or("start", 0)?, attrs.take_or("end", i64::MAX)?];
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let rank = x.rank() as i64;
        let [start, end] = bounds.map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank));
        let sizes = &x.shape()[start as usize..end.max(start) as usize];
        Tensor::build(&[sizes.len()], |out: &mut [i64]| {
            out.iter_mut().zip(sizes).for_each(|(out, &size)| *out = size as i64);
            Ok(())
        })
    })
}

/// Whether the input's memory is in an order that an op chose, as a convolution's result is.
pub fn is_reordered(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| Tensor::scalar(Bool::from(args.tensor(0)?.storage().is_reordered())))
}
