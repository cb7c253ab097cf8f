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
pub fn reshape(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Vec<i64> = attrs.take("shape")?;
    let zero_keeps = attrs.take_or("zero_keeps", false)?;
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
        x.reshaped(&target)
    })
}
