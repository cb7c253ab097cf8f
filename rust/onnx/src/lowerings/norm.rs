//! Normalizations and the softmax family.

use super::elementwise::composed;
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("BatchNormalization", batch_norm),
    ("GroupNormalization", group_norm),
    ("Hardmax", |n| along_axis(n, hardmax)),
    ("InstanceNormalization", instance_norm),
    ("LayerNormalization", layer_norm),
    ("LogSoftmax", |n| along_axis(n, |x, axis| x.op("log_softmax").with("axis", axis))),
    ("LpNormalization", |n| composed(n, lp_normalized)),
    ("LRN", |n| composed(n, local_response_normalized)),
    ("MeanVarianceNormalization", |n| composed(n, standardized)),
    ("RMSNormalization", rms_norm),
    // onnxruntime's optimiser writes this one into the default domain.
    ("SimplifiedLayerNormalization", rms_norm),
    ("Softmax", |n| along_axis(n, |x, axis| x.op("softmax").with("axis", axis))),
];

pub fn epsilon(n: &mut Site, default: f32) -> Result<f64> {
    n.attrs.take_or("epsilon", default.into())
}

/// Before opset 13, `axis` and all the axes after it count as one.
fn along_axis(n: &mut Site, apply: fn(Var, i64) -> Var) -> Result<()> {
    let (x, old) = (n.input(0)?, n.opset < 13);
    let axis: i64 = n.attrs.take_or("axis", if old { 1 } else { -1 })?;
    let last = axis == -1 || x.fact().rank.is_some_and(|rank| rank as i64 - 1 == axis);
    n.give(match (last, old) {
        (true, _) => apply(x, -1),
        (_, true) => apply(x.op("flatten").with("axis", axis), -1).reshape_like(x),
        _ => apply(x, axis),
    })
}

fn hardmax(x: Var, axis: i64) -> Var {
    // An element that never wins gives an empty axis a largest one too.
    let padded =
        x.op("pad").with("pads", [0, 1]).with("axes", [axis]).with("value", -f64::INFINITY);
    let best = padded.op("argmax").with("axis", axis).with("keepdims", false);
    best.op("one_hot").with("depth", x.dim(axis)).with("axis", axis).cast_like(x)
}

fn batch_norm(n: &mut Site) -> Result<()> {
    let (x, scale, bias) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let (mean, variance) = (n.input(3)?, n.input(4)?);
    let (epsilon, momentum) = (epsilon(n, 1e-5)?, n.attrs.take_or("momentum", f64::from(0.9f32))?);
    let spatial = n.opset >= 9 || n.attrs.take_or("spatial", true)?;
    let training = match n.opset {
        ..7 => !n.attrs.take_or("is_test", false)? && n.wants(1),
        7..14 => n.wants(1),
        _ => n.attrs.take_or("training_mode", false)?,
    };
    let (mut center, mut spread, mut outputs) = (mean, variance, vec![]);
    let wide = x.widened();
    if training {
        let rank = x.op("shape").op("size");
        let others =
            n.builder.sizes(&[&0, &rank.arange().slice(0, 2, if spatial { i64::MAX } else { 0 })]);
        center = wide.op("mean").with("axes", others);
        spread = wide.op("var").with("axes", others);
        let running = [(mean, center), (variance, spread)];
        outputs.extend(
            running.map(|(old, new)| (old * momentum + new * (1.0 - momentum)).cast_like(old)),
        );
        outputs.extend([center, spread].map(|saved| saved.cast_like(x)));
    }
    let factor = scale.widened() * (spread.widened() + epsilon).op("rsqrt");
    let [center, factor, bias] = [center, factor, bias].map(|values| {
        let values = x
            .fact()
            .dtype
            .map_or_else(|| values.cast_like(x), |dtype| values.cast(dtype.computed_as()));
        if spatial { values.along(x, 1) } else { values }
    });
    let y = (wide - center) * factor + bias;
    // Nothing was widened if the dtype is unknown, and a cast would keep the next node from fusing.
    outputs.insert(0, if x.fact().dtype.is_some() { y.narrowed_like(x) } else { y });
    n.give_all(&outputs)
}

/// The input in the precision of `stash_type`, where the engine's own, float32 or better, is less.
fn stashed<'a>(n: &mut Site<'a, '_>) -> Result<(Var<'a>, DType)> {
    let (x, stash) = (n.input(0)?, n.attrs.take_or("stash_type", DType::F32)?);
    ensure!(stash.is_float(), Model, "stash_type must be a float, not {stash}");
    Ok((if stash == DType::F64 { x.cast(stash) } else { x }, stash))
}

fn unstashed<'a>(y: Var<'a>, stash: DType, like: Var<'a>) -> Var<'a> {
    if stash == DType::F64 { y.cast_like(like) } else { y }
}

fn layer_norm(n: &mut Site) -> Result<()> {
    let (input, (x, stash), epsilon) = (n.input(0)?, stashed(n)?, epsilon(n, 1e-5)?);
    let axis = n.attrs.take_or("axis", -1)?;
    let y = x.op("layer_norm").and(n.input(1)?).and_all(n.optional(2).present().as_slice());
    let y = y.with("axes", input.axes(axis, 0)).with("epsilon", epsilon);
    let mut outputs = vec![unstashed(y, stash, input)];
    if n.output_count() > 1 {
        let [mean, variance] = ["mean", "var"].map(|op| statistic(input, op, axis, stash));
        outputs.extend([mean.cast(stash), (variance + epsilon).op("rsqrt").cast(stash)]);
    }
    n.give_all(&outputs)
}

/// A reduction over the axes from `axis` on, in at least single precision.
pub fn statistic<'a>(x: Var<'a>, op: &'static str, axis: i64, stash: DType) -> Var<'a> {
    x.cast(stash.computed_as()).op(op).with("axes", x.axes(axis, 0)).with("keepdims", true)
}

/// The result has the scale's dtype.
fn rms_norm(n: &mut Site) -> Result<()> {
    let (input, (x, stash), epsilon) = (n.input(0)?, stashed(n)?, epsilon(n, 1e-5)?);
    let (scale, axis) = (n.input(1)?, n.attrs.take_or("axis", -1)?);
    let y = x.op("rms_norm").and(scale).with("axes", input.axes(axis, 0)).with("epsilon", epsilon);
    let same =
        stash != DType::F64 && x.fact().dtype.is_some() && x.fact().dtype == scale.fact().dtype;
    let mut outputs = vec![if same { y } else { y.cast_like(scale) }];
    if n.wants(1) {
        outputs
            .push((statistic(input, "mean_square", axis, stash) + epsilon).op("rsqrt").cast(stash));
    }
    n.give_all(&outputs)
}

/// Before opset 21, the scale and the bias have one value for each group.
fn group_norm(n: &mut Site) -> Result<()> {
    let (input, (x, stash), epsilon) = (n.input(0)?, stashed(n)?, epsilon(n, 1e-5)?);
    let groups: i64 = n.attrs.take("num_groups")?;
    let affine = [n.input(1)?, n.input(2)?].map(|values| match n.opset {
        ..21 => values.op("repeat").and(x.dim(1).op("floor_divide").and(values.dim(0))),
        _ => values,
    });
    let y = x.op("group_norm").and_all(&affine).with("groups", groups).with("epsilon", epsilon);
    n.give(unstashed(y, stash, input))
}

fn instance_norm(n: &mut Site) -> Result<()> {
    let (scale, epsilon) = (n.input(1)?, epsilon(n, 1e-5)?);
    let y = n.input(0)?.op("group_norm").and(scale).and(n.input(2)?);
    let groups =
        scale.constant_tensor().map_or_else(|| scale.op("size").into(), |s| Param::from(s.len()));
    n.give(y.with("groups", groups).with("epsilon", epsilon))
}

fn lp_normalized<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    let over = attrs! { axes: [n.attrs.take_or::<i64>("axis", -1)?], keepdims: true };
    let norm = match n.attrs.take_or::<i64>("p", 2)? {
        1 => x.op("abs").op("sum").with_all(over),
        2 => x.op("sum_square").with_all(over).op("sqrt"),
        p => bail!(Model, "p must be 1 or 2, not {p}"),
    };
    Ok(x / norm.op("equal").and(0.0).choose(1.0, norm))
}

fn local_response_normalized<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    let size: usize = n.attrs.take("size")?;
    let alpha = n.attrs.take_or("alpha", f64::from(1e-4f32))?;
    let (beta, bias): (f64, f64) = (n.attrs.take_or("beta", 0.75)?, n.attrs.take_or("bias", 1.0)?);
    let pads = [size.saturating_sub(1) / 2, size / 2];
    // Pooling runs along the last axis, so the channels go there.
    let sizes = n.builder.sizes(&[
        &x.dim(0),
        &x.dim(1),
        &x.op("shape").with("start", 2).op("prod").unsqueeze([0]),
    ]);
    let squares = (x * x).op("reshape").with("shape", sizes).permute([0, 2, 1]);
    let pooled = attrs! { kernel_shape: [size], pads: pads, count_include_pad: true };
    let mean = squares.op("average_pool").with_all(pooled).permute([0, 2, 1]).reshape_like(x);
    Ok(x * (mean * alpha + bias).op("pow").and(-beta))
}

fn standardized<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    let axes = Some(n.attrs.take_or("axes", vec![0i64, 2, 3])?).filter(|axes| !axes.is_empty());
    let over = |op| x.op(op).with("axes", axes.clone()).with("keepdims", true);
    Ok((x - over("mean")) / (over("var").op("sqrt") + epsilon(n, 1e-9)?))
}
