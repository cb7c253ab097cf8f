//! Linear models and support vector machines.

use super::{
    Categories, TRANSFORMS, give_classification, give_regression, rows, take_list, transformed,
};
use crate::lowerings::prelude::*;

/// A list of `count` vectors, as the columns of a matrix.
fn columns_of<'a>(n: &Site<'a, '_>, list: &Tensor, count: usize) -> Result<Var<'a>> {
    let fits = count > 0 && list.len().is_multiple_of(count);
    ensure!(fits, Model, "{} coefficients do not make {count} vectors", list.len());
    Ok(n.builder.constant(list.reshaped(&[count, list.len() / count])?.permuted(&[1, 0])?))
}

fn affine_scores<'a>(n: &mut Site<'a, '_>, count: usize, intercepts: Tensor) -> Result<Var<'a>> {
    let coefficients = take_list(n, "coefficients", DType::F32)?;
    let product = rows(n, DType::F32)?.op("matmul").and(columns_of(n, &coefficients, count)?);
    ensure!(
        intercepts.len() <= 1 || intercepts.len() == count,
        Model,
        "each score needs one intercept"
    );
    Ok(if intercepts.is_empty() { product } else { product.and(n.builder.constant(intercepts)) })
}

pub fn linear_regressor(n: &mut Site) -> Result<()> {
    let (targets, intercepts) =
        (n.attrs.take_or("targets", 1)?, take_list(n, "intercepts", DType::F32)?);
    let scores = affine_scores(n, targets, intercepts)?;
    give_regression(n, scores)
}

pub fn linear_classifier(n: &mut Site) -> Result<()> {
    let labels = Categories::take(n, "classlabels_ints", "classlabels_strings")?;
    let intercepts = take_list(n, "intercepts", DType::F32)?;
    // It tells how the model was fitted; `post_transform` alone says how to score.
    n.attrs.take::<Option<i64>>("multi_class")?;
    let count = if intercepts.is_empty() { labels.values.len() } else { intercepts.len() };
    let scores = affine_scores(n, count, intercepts)?;
    give_classification(n, scores, count, labels, false)
}

/// Each row against each of `count` support vectors; `None` if there are none. Distances come from
/// products, which cancel, so this is in float64.
fn kernel_values<'a>(n: &mut Site<'a, '_>, count: usize) -> Result<Option<Var<'a>>> {
    let kind = n
        .attrs
        .choice("kernel_type", &["LINEAR", "POLY", "RBF", "SIGMOID"].map(|name| (name, name)))?;
    let parameters: Vec<f64> = n.attrs.take_or("kernel_params", vec![])?;
    let vectors = take_list(n, "support_vectors", DType::F64)?;
    let [gamma, offset, degree] = match parameters[..] {
        _ if count == 0 => return Ok(None),
        [] => [0.0; 3],
        [gamma, offset, degree] => [gamma, offset, degree],
        _ => bail!(Model, "kernel_params must be three numbers"),
    };
    let (x, vectors) = (rows(n, DType::F64)?, columns_of(n, &vectors, count)?);
    let products = |factor: f64| x.op("matmul").and(vectors * factor);
    let squares =
        |of: Var<'a>, axis: i64| of.op("sum_square").with("axes", [axis]).with("keepdims", true);
    Ok(Some(match kind {
        "POLY" => (products(gamma) + offset).op("pow").and(degree),
        "SIGMOID" => (products(gamma) + offset).op("tanh"),
        "RBF" => {
            (products(2.0 * gamma) - squares(vectors, 0) * gamma - squares(x, 1) * gamma).op("exp")
        }
        _ => products(1.0),
    }))
}

pub fn svm_regressor(n: &mut Site) -> Result<()> {
    let (count, rho) = (n.attrs.take_or("n_supports", 0)?, take_list(n, "rho", DType::F32)?);
    let mut scores = match kernel_values(n, count)? {
        Some(kernel) => {
            let coefficients = take_list(n, "coefficients", DType::F64)?;
            let product = kernel.op("matmul").and(columns_of(n, &coefficients, 1)?);
            (product + rho.item::<f64>()?).cast(DType::F32)
        }
        None => affine_scores(n, 1, rho)?,
    };
    if n.attrs.take_or("one_class", false)? {
        scores = scores.op("greater").and(0.0).cast(DType::F32) * 2.0 - 1.0;
    }
    give_regression(n, scores)
}

pub fn svm_classifier(n: &mut Site) -> Result<()> {
    let labels = Categories::take(n, "classlabels_ints", "classlabels_strings")?;
    let counts: Vec<usize> = n.attrs.take_or("vectors_per_class", vec![])?;
    let (rho, classes) = (take_list(n, "rho", DType::F32)?, labels.values.len());
    let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count));
    let Some(kernel) = kernel_values(n, total)? else {
        let scores = affine_scores(n, classes, rho)?;
        return give_classification(n, scores, classes, labels, false);
    };
    let slopes = take_list(n, "prob_a", DType::F64)?;
    let single_margin = classes == 2 && slopes.is_empty();
    let attrs = attrs! {
        vectors_per_class: counts,
        coefficients: take_list(n, "coefficients", DType::F64)?,
        rho: rho,
        prob_a: slopes,
        prob_b: take_list(n, "prob_b", DType::F64)?,
    };
    let outputs = kernel.op("one_against_one").with_all(attrs).outputs(2);
    let winners = outputs[0].op("finish_scores").with("labels", labels.values).outputs(2)[1];
    let scores = if single_margin {
        outputs[1].op("finish_scores").with("opposite_from", 0.0)
    } else {
        outputs[1]
    };
    let transform = n.attrs.choice("post_transform", &TRANSFORMS)?;
    n.give_all(&[winners.text_if(labels.text), transformed(scores, transform)])
}
