//! From a model's raw scores to its labels and probabilities, row by row.

use tenvoy_kernels::activation::Activation;
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

use crate::choices::choices;

choices! {
    enum Transform {
        None = "none",
        Softmax = "softmax",
        Logistic = "logistic",
        /// A softmax of the scores that are not zero.
        SoftmaxZero = "softmax_zero",
        Probit = "probit",
    }
}

/// `[rows, classes]` to the scores after `transform`, then, given `labels`, that of each row's
/// greatest score. With `opposite_from`, a single score `s` first becomes `[opposite_from - s, s]`.
pub fn finish_scores(attrs: &mut Attrs) -> Result<Op> {
    let op = match attrs.choice("transform", Transform::NAMES)? {
        Transform::Softmax => crate::bind(crate::find("softmax")?, attrs! { axis: -1 })?,
        Transform::Logistic => Op::new(logistic)?,
        Transform::SoftmaxZero => Op::new(|args| by_row(args.tensor(0)?, softmax_zero))?,
        Transform::Probit => Op::new(|args| {
            by_row(args.tensor(0)?, |row| row.iter_mut().for_each(|p| *p = probit(*p)))
        })?,
        Transform::None => Op::new(|args| args.take(0))?,
    };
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
        let scores = op.run(&mut [scores.into()])?;
        let Some(winners) = winners else { return Ok(scores) };
        Ok([scores.into_tensor()?, winners].into())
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

/// Skips the planning of an elementwise op, which takes as long as a row's trees.
fn logistic(args: &mut Args) -> Result<Tensor> {
    let mut scores = args.take(0)?;
    if !(scores.dtype() == DType::F32 && scores.is_unique() && scores.is_contiguous()) {
        return crate::call("sigmoid", attrs! {}, &[&scores]);
    }
    f32::activate(scores.slice_mut(), Activation::Sigmoid);
    checkpoint(scores.len())?;
    Ok(scores)
}

fn by_row(scores: &Tensor, change: fn(&mut [f64])) -> Result<Tensor> {
    let mut wide = scores.cast(DType::F64)?.copied()?;
    parallel::for_chunks(wide.slice_mut(), scores.shape()[1], 64, |_, row| {
        change(row);
        Ok(())
    })?;
    wide.cast(scores.dtype())
}

/// Divides along the last axis by a `norm`, in float32. A row of zeros stays as it is.
pub fn normalize_rows(attrs: &mut Attrs) -> Result<Op> {
    type Norm = fn(&[f32]) -> f64;
    let norms: [(_, Norm); 3] = [
        ("MAX", |row| {
            f32::from_bits(row.iter().fold(0, |bits, x| x.abs().to_bits().max(bits))).into()
        }),
        ("L1", |row| row.iter().map(|&x| f64::from(x).abs()).sum()),
        ("L2", |row| row.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt()),
    ];
    let norm = attrs.choice("norm", &norms)?;
    Op::new(move |args| {
        let x = args.tensor(0)?.contiguous_as(DType::F32)?;
        let len = x.shape().last().copied().unwrap_or(1);
        Tensor::build(x.shape(), |out: &mut [f32]| {
            parallel::for_chunks(out, len.max(4096 / len * len), 2, |start, out| {
                for (out, row) in
                    out.chunks_exact_mut(len).zip(x.slice()[start..].chunks_exact(len))
                {
                    let factor =
                        Some(norm(row)).filter(|&norm| norm != 0.0).map_or(1.0, f64::recip);
                    out.iter_mut()
                        .zip(row)
                        .for_each(|(out, &x)| *out = (f64::from(x) * factor) as f32);
                }
                Ok(())
            })
        })
    })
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
