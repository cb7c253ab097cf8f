//! Ops that prepare numeric features.

use super::take_list;
use crate::lowerings::prelude::*;

pub fn array_feature_extractor(n: &mut Site) -> Result<()> {
    let (x, indices) = (n.input(0)?, n.input(1)?.reshape([-1]));
    let picked = x.op("gather").and(indices).with("axis", -1);
    if x.fact().rank.is_some_and(|rank| rank > 1) {
        return n.give(picked);
    }
    // A vector gives one row.
    n.give(picked.op("broadcast_to").with("shape", [1, 1]).with("two_way", true))
}

pub fn binarizer(n: &mut Site) -> Result<()> {
    let (x, threshold) = (n.input(0)?, n.attrs.take_or("threshold", 0.0)?);
    n.give(x.op("greater").and(threshold).cast_like(x))
}

pub fn feature_vectorizer(n: &mut Site) -> Result<()> {
    let (widths, inputs): (Vec<usize>, _) = (n.attrs.take("inputdimensions")?, n.inputs(0));
    ensure!(widths.len() == inputs.len(), Model, "each input needs one of inputdimensions");
    let fitted = inputs.iter().zip(widths).map(|(x, width)| {
        let columns = x.op("flatten").with("axis", 1).cast(DType::F32);
        columns.op("pad").with("pads", [0, 0, 0, width]).slice(1, 0, width)
    });
    n.give(n.builder.op("concat").and_all(&fitted.collect::<Vec<_>>()).with("axis", 1))
}

pub fn imputer(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    let floats = take_list(n, "imputed_value_floats", DType::F32)?;
    let integers = take_list(n, "imputed_value_int64s", DType::I64)?;
    let float: f64 = n.attrs.take_or("replaced_value_float", 0.0)?;
    let integer: i64 = n.attrs.take_or("replaced_value_int64", 0)?;
    let (missing, values) = match (floats.is_empty(), integers.is_empty()) {
        (false, true) if float.is_nan() => (x.op("isnan"), floats),
        (false, true) => (x.op("equal").and(float), floats),
        (true, false) => (x.op("equal").and(integer), integers),
        _ => bail!(Model, "either imputed_value_floats or imputed_value_int64s must be given"),
    };
    n.give(missing.op("where").and(n.builder.constant(values).cast_like(x)).and(x))
}

pub fn normalizer(n: &mut Site) -> Result<()> {
    let norm: Attr = n.attrs.take("norm")?;
    n.give(n.input(0)?.op("normalize_rows").with("norm", norm))
}

pub fn scaler(n: &mut Site) -> Result<()> {
    let mut x = n.input(0)?;
    if x.fact().dtype != Some(DType::F64) {
        x = x.cast(DType::F32);
    }
    for (name, op) in [("offset", "subtract"), ("scale", "multiply")] {
        let values = take_list(n, name, DType::F32)?;
        if !values.is_empty() {
            x = x.op(op).and(n.builder.constant(values));
        }
    }
    n.give(x.cast(DType::F32))
}
