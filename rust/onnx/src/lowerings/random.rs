//! Ops that draw random numbers. Each run draws new ones, and `seed` fixes the series of runs.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("Bernoulli", bernoulli),
    ("Dropout", dropout),
    ("Multinomial", multinomial),
    ("RandomNormal", |n| random(n, true, false)),
    ("RandomNormalLike", |n| random(n, true, true)),
    ("RandomUniform", |n| random(n, false, false)),
    ("RandomUniformLike", |n| random(n, false, true)),
];

fn drawn<'a>(
    n: &mut Site<'a, '_>,
    op: &'static str,
    shape: impl Into<Param>,
    dtype: DType,
) -> Result<Var<'a>> {
    let seed = n.attrs.take::<Option<f64>>("seed")?;
    let seed = seed.map_or(n.builder.absent(), |seed| n.builder.op("next_seed").with("seed", seed));
    Ok(n.builder.op(op).with("shape", shape).with("dtype", dtype).with("seed", seed))
}

fn random(n: &mut Site, normal: bool, like: bool) -> Result<()> {
    let like = like.then(|| n.input(0)).transpose()?;
    let stated = n.attrs.take::<Option<DType>>("dtype")?.or(like.is_none().then_some(DType::F32));
    let dtype = stated.or(like.and_then(|like| like.fact().dtype));
    let shape: Param = match like {
        Some(like) => like.op("shape").into(),
        None => n.attrs.take::<Vec<i64>>("shape")?.into(),
    };
    let (op, names) = if normal {
        ("random_normal", ["mean", "scale"])
    } else {
        ("random_uniform", ["low", "high"])
    };
    let mut y = drawn(n, op, shape, dtype.unwrap_or(DType::F32))?;
    for name in names {
        y = y.with(name, n.attrs.take::<Option<f64>>(name)?);
    }
    n.give(like.filter(|_| dtype.is_none()).map_or(y, |like| y.cast_like(like)))
}

fn bernoulli(n: &mut Site) -> Result<()> {
    let (chances, dtype) = (n.input(0)?, n.attrs.take::<Option<DType>>("dtype")?);
    let hits = drawn(n, "random_uniform", chances.op("shape"), DType::F64)?.op("less").and(chances);
    n.give(dtype.map_or_else(|| hits.cast_like(chances), |dtype| hits.cast(dtype)))
}

/// Each sample is the count of classes whose running total of weight is below a uniform draw.
fn multinomial(n: &mut Site) -> Result<()> {
    let (logits, samples) = (n.input(0)?, n.attrs.take_or::<i64>("sample_size", 1)?);
    let totals = logits.cast(DType::F64).op("softmax").with("axis", 1).op("cumsum").with("axis", 1);
    let shape = n.builder.sizes(&[&logits.dim(0), &samples]);
    let draws = drawn(n, "random_uniform", shape, DType::F64)? * totals.slice(1, -1, i64::MAX);
    let passed = totals.unsqueeze([1]).op("less_equal").and(draws.unsqueeze([2]));
    let attrs = attrs! { axes: [2], keepdims: false, dtype: n.attrs.take_or("dtype", DType::I32)? };
    n.give(passed.op("sum").with_all(attrs))
}

fn dropout(n: &mut Site) -> Result<()> {
    let (x, ratio, mode) = (n.input(0)?, n.optional(1), n.optional(2));
    let off =
        mode.constant_tensor().is_some_and(|mode| mode.item::<Bool>().is_ok_and(|on| !on.get()));
    if mode.is_absent() || off {
        // Outside training, these have no effect.
        for name in if n.opset < 12 { &["ratio", "is_test"][..] } else { &["seed"] } {
            n.attrs.take::<Option<f64>>(name)?;
        }
        let mut outputs = vec![x.op("identity")];
        let dtype = (n.opset >= 10).then_some(DType::Bool);
        outputs.extend(n.wants(1).then(|| x.op("full_like").with("value", 1).with("dtype", dtype)));
        return n.give_all(&outputs);
    }
    let ratio = mode.cast(DType::F32)
        * ratio
            .present()
            .map_or(n.builder.constant(Tensor::scalar(0.5f32)?), |r| r.cast(DType::F32));
    let kept =
        drawn(n, "random_uniform", x.op("shape"), DType::F32)?.op("greater_equal").and(ratio);
    n.give_all(&[(x * kept / (-ratio + 1.0)).cast_like(x), kept])
}
