//! Reductions and scans along axes.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("ReduceLogSum", |n| reduce(n, "log_sum")),
    ("ReduceLogSumExp", |n| reduce(n, "logsumexp")),
    ("ReduceMax", |n| reduce(n, "max")),
    ("ReduceMean", |n| reduce(n, "mean")),
    ("ReduceMin", |n| reduce(n, "min")),
    ("ReduceProd", |n| reduce(n, "prod")),
    ("ReduceSum", |n| reduce(n, "sum")),
    ("ReduceSumSquare", |n| reduce(n, "sum_square")),
    ("ReduceL1", |n| reduced(n, n.input(0)?.op("abs"), "sum").and_then(|y| n.give(y))),
    ("ReduceL2", reduce_l2),
    ("ArgMax", |n| arg_extreme(n, "argmax")),
    ("ArgMin", |n| arg_extreme(n, "argmin")),
    ("CumProd", |n| cumulative(n, "cumprod")),
    ("CumSum", |n| cumulative(n, "cumsum")),
    ("LogCumSumExp", log_cumsum_exp),
];

fn reduce(n: &mut Site, op: &'static str) -> Result<()> {
    reduced(n, n.input(0)?, op).and_then(|y| n.give(y))
}

fn reduced<'a>(n: &mut Site<'a, '_>, x: Var<'a>, op: &'static str) -> Result<Var<'a>> {
    let keepdims = n.attrs.take_or("keepdims", true)?;
    let axes_are_input = n.opset >= if n.node.op_type == "ReduceSum" { 13 } else { 18 };
    let (computed, listed, empty_is_none) = if axes_are_input {
        let axes = n.optional(1);
        let listed = axes.constant_tensor().map(|axes| axes.to_vec::<i64>()).transpose()?;
        let computed = axes.present().filter(|_| listed.is_none());
        (computed, listed, n.attrs.take_or("noop_with_empty_axes", false)?)
    } else {
        (None, n.attrs.take("axes")?, false)
    };
    let axes: Param = match (computed, listed.unwrap_or_default()) {
        (Some(axes), _) if empty_is_none => axes.into(),
        (Some(axes), _) => axes.op("unless_empty").into(),
        (None, axes) => (empty_is_none || !axes.is_empty()).then_some(axes).into(),
    };
    Ok(x.op(op).with("axes", axes).with("keepdims", keepdims))
}

fn reduce_l2(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    // Squares overflow an integer long before the norm does.
    let is_integer = x.fact().dtype.is_some_and(|dtype| !dtype.is_float());
    let wide = if is_integer { x.cast(DType::F64) } else { x.surely_widened()? };
    let norm = reduced(n, wide, "sum_square")?.op("sqrt");
    n.give(norm.cast_like(x))
}

fn arg_extreme(n: &mut Site, op: &'static str) -> Result<()> {
    let attrs = attrs! {
        axis: n.attrs.take_or::<i64>("axis", 0)?,
        keepdims: n.attrs.take_or("keepdims", true)?,
        last: n.attrs.take_or("select_last_index", false)?,
    };
    n.give(n.input(0)?.op(op).with_all(attrs))
}

fn cumulative(n: &mut Site, op: &'static str) -> Result<()> {
    let attrs = attrs! {
        exclusive: n.attrs.take_or("exclusive", false)?,
        reverse: n.attrs.take_or("reverse", false)?,
    };
    n.give(n.input(0)?.op(op).with("axis", n.input(1)?).with_all(attrs))
}

fn log_cumsum_exp(n: &mut Site) -> Result<()> {
    let axis: i64 = n.attrs.take_or("axis", 0)?;
    n.give(n.input(0)?.op("log_cumsum_exp").with("axis", axis))
}
