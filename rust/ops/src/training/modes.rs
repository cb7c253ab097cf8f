//! The layers that act differently in training. These definitions are their forms in inference; a
//! trainer finds the ops in a graph by name, and runs its own forms in their place.

use tenvoy_tensor::prelude::*;

use crate::call;

/// `(x, mean, variance, scale, bias){epsilon, momentum}`, with the channels along axis 1. Training
/// keeps the share `momentum` of the statistics at each step.
pub fn batch_norm(attrs: &mut Attrs) -> Result<Op> {
    let epsilon = attrs.take_or("epsilon", 1e-5f64)?;
    attrs.take::<Option<f64>>("momentum")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        ensure!(x.dtype().is_float() && x.rank() > 1, Input, "{x:?} is not floats in channels");
        let mut sizes = vec![1; x.rank() - 1];
        sizes[0] = x.shape()[1];
        let mut y = x.cast(x.dtype().computed_as())?;
        let dtype = y.dtype();
        let part = |index| args.tensor(index)?.cast(dtype)?.reshaped(&sizes);
        let spread = call("add", attrs! {}, &[&part(2)?, &Tensor::weak(epsilon)?])?;
        let spread = call("sqrt", attrs! {}, &[&spread])?;
        let steps =
            [("subtract", part(1)?), ("divide", spread), ("multiply", part(3)?), ("add", part(4)?)];
        for (op, operand) in steps {
            y = call(op, attrs! {}, &[&y, &operand])?;
        }
        y.cast(x.dtype())
    })
}

/// `(x, ratio)` gives `x`. Training zeroes that share of its elements.
pub fn dropout(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| args.tensor(0).cloned())
}
