//! Ensembles of decision trees.

use tenvoy_kernels::trees::{Aggregate, Forest, Source};
use tenvoy_tensor::prelude::*;

use super::{rows_and_columns, take_list};

/// `[rows, features]` to `[rows, targets]` in `dtype`, else in the input's: the leaves' weights,
/// aggregated, plus `base`. The other attributes are the fields of [`Source`].
pub fn tree_ensemble(attrs: &mut Attrs) -> Result<Op> {
    use {Aggregate::*, DType::*};
    let aggregate =
        attrs.choice("aggregate", &[("sum", Sum), ("mean", Mean), ("min", Min), ("max", Max)])?;
    let (targets, dtype): (usize, Option<DType>) = (attrs.take("targets")?, attrs.take("dtype")?);
    let mut list = |name, dtype| take_list(attrs, name, dtype);
    let forest = Forest::new(&Source {
        roots: list("roots", I64)?.slice(),
        tests: list("tests", U8)?.slice(),
        features: list("features", I64)?.slice(),
        thresholds: list("thresholds", F64)?.slice(),
        if_true: list("if_true", I64)?.slice(),
        if_false: list("if_false", I64)?.slice(),
        missing_passes: list("missing_passes", U8)?.slice(),
        members: list("members", F64)?.slice(),
        weight_leaves: list("weight_leaves", I64)?.slice(),
        weight_targets: list("weight_targets", I64)?.slice(),
        weights: list("weights", F64)?.slice(),
        targets,
        aggregate,
    })?;
    let base = list("base", F64)?;
    ensure!(
        base.len() <= 1 || base.len() == targets,
        Input,
        "{} base values do not suit {targets} targets",
        base.len()
    );
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let ([rows, features], needed) = (rows_and_columns(x)?, forest.features());
        ensure!(features >= needed, Input, "the trees read {needed} features, but got {x:?}");
        let mut scores = Buffer::for_overwrite(shape::count(&[rows, targets])?)?;
        match x.dtype() {
            F64 => forest.predict(x.contiguous()?.slice::<f64>(), features, &mut scores)?,
            _ => forest.predict(x.contiguous_as(F32)?.slice::<f32>(), features, &mut scores)?,
        }
        scores
            .iter_mut()
            .zip(base.slice::<f64>().iter().cycle())
            .for_each(|(score, base)| *score += base);
        match dtype.unwrap_or(x.dtype()) {
            // The usual case, without the cost of a general cast.
            F32 => Tensor::from_buffer(
                F32,
                &[rows, targets],
                Buffer::from_fn(scores.len(), |at| scores[at] as f32)?,
            ),
            dtype => Tensor::from_buffer(F64, &[rows, targets], scores)?.cast(dtype),
        }
    })
}
