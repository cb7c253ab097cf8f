//! From a model's raw scores to its labels and probabilities.

use tenvoy_tensor::prelude::*;

use crate::call;

#[derive(Clone, Copy, PartialEq)]
enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax of the scores that are not zero.
    SoftmaxZero,
    Probit,
}

/// `[rows, classes]` to the scores after `transform`, then, given `labels`, that of each row's
/// greatest score. With `opposite_from`, a single score `s` first becomes `[opposite_from - s, s]`.
pub fn finish_scores(attrs: &mut Attrs) -> Result<Op> {
    let transforms = [
        ("none", Transform::None),
        ("softmax", Transform::Softmax),
        ("logistic", Transform::Logistic),
        ("softmax_zero", Transform::SoftmaxZero),
        ("probit", Transform::Probit),
    ];
    let transform = attrs.choice("transform", &transforms)?;
    let opposite_from: Option<f32> = attrs.take("opposite_from")?;
    let labels =
        attrs.take::<Option<Tensor>>("labels")?.map(|t| t.contiguous_as(DType::I64)).transpose()?;
    Op::new(move |args| {
        let mut scores = args.take(0)?;
        let [rows, columns] = scores.dims()?;
        if let Some(total) = opposite_from {
            ensure!(columns == 1, Input, "expected one score a row, got {scores:?}");
            let single = scores.contiguous_as(DType::F32)?;
            scores = Tensor::build(&[rows, 2], |out: &mut [f32]| {
                let pairs = out.as_chunks_mut().0.iter_mut().zip(single.slice::<f32>());
                pairs.for_each(|(pair, &score)| *pair = [total - score, score]);
                Ok(())
            })?;
        }
        let winners = labels.as_ref().map(|labels| winners(&scores, labels.slice())).transpose()?;
        let mut outputs = Outputs::from(transformed(scores, transform)?);
        outputs.0.extend(winners.map(Value::from));
        Ok(outputs)
    })
}

fn winners(scores: &Tensor, labels: &[i64]) -> Result<Tensor> {
    let ([rows, classes], scores) = (scores.dims()?, scores.contiguous_as(DType::F32)?);
    ensure!(
        classes > 0 && classes == labels.len(),
        Input,
        "{} labels do not suit {scores:?}",
        labels.len()
    );
    Tensor::build(&[rows], |out| {
        for (winner, row) in out.iter_mut().zip(scores.slice::<f32>().chunks_exact(classes)) {
            let best = (1..classes)
                .fold(0, |best, class| if row[class] > row[best] { class } else { best });
            *winner = labels[best];
        }
        checkpoint(scores.len())
    })
}

fn transformed(scores: Tensor, transform: Transform) -> Result<Tensor> {
    let by_row = match transform {
        Transform::None => return Ok(scores),
        Transform::Softmax => return call("softmax", attrs! { axis: -1 }, &[&scores]),
        Transform::Logistic => return call("sigmoid", attrs! {}, &[&scores]),
        Transform::SoftmaxZero => softmax_zero,
        Transform::Probit => |row: &mut [f64]| row.iter_mut().for_each(|p| *p = probit(*p)),
    };
    let mut wide = scores.cast(DType::F64)?.copied()?;
    parallel::for_chunks(wide.slice_mut(), scores.shape()[1], 64, |_, row| {
        by_row(row);
        Ok(())
    })?;
    wide.cast(scores.dtype())
}

fn softmax_zero(row: &mut [f64]) {
    let counts = |score: f64| score.abs() > 1e-7 || score.is_nan();
    let largest =
        row.iter().copied().filter(|&score| counts(score)).fold(f64::NEG_INFINITY, f64::max);
    row.iter_mut()
        .for_each(|score| *score = if counts(*score) { libm::exp(*score - largest) } else { 0.0 });
    let (total, uniform) = (row.iter().sum::<f64>(), 1.0 / row.len() as f64);
    row.iter_mut().for_each(|score| *score = if total == 0.0 { uniform } else { *score / total });
}

/// The inverse of the normal distribution, by Newton's method on the logarithm of its lower tail.
fn probit(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    let mut x = -(-2.0 * libm::log(tail)).sqrt();
    for _ in 0..if x.is_finite() { 7 } else { 0 } {
        let below = libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2) / 2.0;
        let density = libm::exp(-x * x / 2.0) / std::f64::consts::TAU.sqrt();
        x -= libm::log(below / tail) * below / density;
    }
    if p > 0.5 { -x } else { x }
}
