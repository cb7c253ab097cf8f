//! Class labels and token numbers, which unlike indices never count from the end.

use tenvoy_tensor::prelude::*;

use crate::indexing::gathered_elements;
use crate::norm::softmax;

/// `(i){size}`: `i` as int64 once each is known to be in `0..size`.
pub fn checked_indices(attrs: &mut Attrs) -> Result<Op> {
    let size: i64 = attrs.take("size")?;
    Op::new(move |args| checked(&as_int64(args.tensor(0)?)?, size, None))
}

fn as_int64(given: &Tensor) -> Result<Tensor> {
    let whole = matches!(given.dtype().kind(), DTypeKind::Signed | DTypeKind::Unsigned);
    ensure!(whole, Type, "labels and token numbers must be integers, not {}", given.dtype());
    given.contiguous_as(DType::I64)
}

/// The labels, once each is known to be in `0..size`. One that equals `ignore` becomes 0.
fn checked(given: &Tensor, size: i64, ignore: Option<i64>) -> Result<Tensor> {
    checkpoint(given.len())?;
    Tensor::build(given.shape(), |checked: &mut [i64]| {
        for (checked, &index) in checked.iter_mut().zip(given.slice::<i64>()) {
            *checked = if Some(index) == ignore { 0 } else { index };
            ensure!((0..size).contains(checked), Index, "{index} is not in 0..{size}");
        }
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Mean,
    Sum,
    None,
}

/// `(x, labels){logits, ignore?, reduction}`: minus the log-probability of each label, for `x` of
/// `[batch, classes, ...]`. For its gradient follow the log-probabilities and, with a class axis of
/// size 1, the labels and the share of each in the loss.
pub fn class_loss(attrs: &mut Attrs) -> Result<Op> {
    let (logits, ignore) = (attrs.take_or("logits", false)?, attrs.take::<Option<i64>>("ignore")?);
    let reductions =
        [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let reduction = attrs.choice("reduction", &reductions)?;
    Op::new(move |args| {
        let (x, given) = (args.tensor(0)?, as_int64(args.tensor(1)?)?);
        let (shape, places) = (x.shape(), given.shape());
        let suits = shape.len() > 1 && places == [&shape[..1], &shape[2..]].concat();
        ensure!(suits, Input, "labels of {places:?} do not suit {shape:?}");
        let logs = if logits { softmax(x, 1, true)? } else { x.clone() };
        let dtype = logs.dtype();
        ensure!(dtype.kind() == DTypeKind::Float, Type, "expected floats, not {dtype}");
        let kept = [&shape[..1], &[1], &shape[2..]].concat();
        let labels = checked(&given, shape[1] as i64, ignore)?.reshaped(&kept)?;
        let picked = gathered_elements(&logs, &labels, 1)?.contiguous_as(DType::F64)?;
        let counts = || given.slice::<i64>().iter().map(|&label| Some(label) != ignore);
        let divisor = match reduction {
            Reduction::Mean => counts().filter(|&counts| counts).count() as f64,
            _ => 1.0,
        };
        let shares = Tensor::build(&kept, |shares: &mut [f64]| {
            let share = divisor.recip();
            shares.iter_mut().zip(counts()).for_each(|(y, on)| *y = if on { share } else { 0.0 });
            checkpoint(shares.len())
        })?;
        let losses = picked.slice::<f64>().iter().zip(counts());
        let losses = losses.map(|(log, counts)| if counts { 0.0 - log } else { 0.0 });
        let loss = match reduction {
            Reduction::None => Tensor::build(places, |out: &mut [f64]| {
                out.iter_mut().zip(losses).for_each(|(y, loss)| *y = loss);
                Ok(())
            }),
            _ => Tensor::scalar(losses.fold(0.0, |total, loss| total + loss) / divisor),
        };
        Ok([loss?.cast(dtype)?, logs, labels, shares.cast(dtype.computed_as())?])
    })
}
