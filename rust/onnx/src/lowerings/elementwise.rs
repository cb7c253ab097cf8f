//! Arithmetic, comparisons, activations and casts.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("Abs", |n| unary(n, "abs")),
    ("Acos", |n| unary(n, "acos")),
    ("Acosh", |n| unary(n, "acosh")),
    ("Asin", |n| unary(n, "asin")),
    ("Asinh", |n| unary(n, "asinh")),
    ("Atan", |n| unary(n, "atan")),
    ("Atanh", |n| unary(n, "atanh")),
    ("BitwiseNot", |n| unary(n, "bitwise_invert")),
    ("Ceil", |n| unary(n, "ceil")),
    ("Cos", |n| unary(n, "cos")),
    ("Cosh", |n| unary(n, "cosh")),
    ("Erf", |n| unary(n, "erf")),
    ("Exp", |n| unary(n, "exp")),
    ("Expm1", |n| unary(n, "expm1")),
    ("Floor", |n| unary(n, "floor")),
    ("HardSwish", |n| unary(n, "hard_swish")),
    ("Identity", |n| unary(n, "identity")),
    ("IsNaN", |n| unary(n, "isnan")),
    ("Log", |n| unary(n, "log")),
    ("Log1p", |n| unary(n, "log1p")),
    ("Neg", |n| unary(n, "negative")),
    ("Not", |n| unary(n, "logical_not")),
    ("Reciprocal", |n| unary(n, "reciprocal")),
    ("Relu", |n| unary(n, "relu")),
    ("Round", |n| unary(n, "round")),
    ("Sigmoid", |n| unary(n, "sigmoid")),
    ("Sign", |n| unary(n, "sign")),
    ("Sin", |n| unary(n, "sin")),
    ("Sinh", |n| unary(n, "sinh")),
    ("Softplus", |n| unary(n, "softplus")),
    ("Sqrt", |n| unary(n, "sqrt")),
    ("Tan", |n| unary(n, "tan")),
    ("Tanh", |n| unary(n, "tanh")),
    ("Add", |n| binary(n, "add")),
    ("And", |n| binary(n, "logical_and")),
    ("BitwiseAnd", |n| binary(n, "bitwise_and")),
    ("BitwiseOr", |n| binary(n, "bitwise_or")),
    ("BitwiseXor", |n| binary(n, "bitwise_xor")),
    ("Equal", |n| binary(n, "equal")),
    ("Greater", |n| binary(n, "greater")),
    ("GreaterOrEqual", |n| binary(n, "greater_equal")),
    ("Less", |n| binary(n, "less")),
    ("LessOrEqual", |n| binary(n, "less_equal")),
    ("Mul", |n| binary(n, "multiply")),
    ("Or", |n| binary(n, "logical_or")),
    ("Sub", |n| binary(n, "subtract")),
    ("Xor", |n| binary(n, "logical_xor")),
    ("BitShift", bit_shift),
    ("Div", div),
    ("Mod", modulo),
    ("Pow", pow),
    ("Max", |n| n.give(folded(n, "maximum")?)),
    ("Min", |n| n.give(folded(n, "minimum")?)),
    ("Sum", |n| n.give(folded(n, "add")?)),
    ("Mean", |n| n.give(folded(n, "add")? / n.inputs(0).len() as f64)),
    ("Where", select),
    ("Clip", clip),
    ("IsInf", is_inf),
    ("Elu", |n| parametric(n, "elu", &[("alpha", 1.0)])),
    ("HardSigmoid", |n| parametric(n, "hard_sigmoid", &[("alpha", 0.2), ("beta", 0.5)])),
    ("LeakyRelu", |n| parametric(n, "leaky_relu", &[("alpha", 0.01)])),
    ("Celu", |n| composed(n, celu)),
    ("GeGLU", |n| composed(n, |n, x| Ok(gelu(n, x)? * n.input(1)?.widened()))),
    ("Gelu", |n| gelu(n, n.input(0)?).and_then(|y| n.give(y))),
    ("Mish", |n| composed(n, |_, x| Ok(x * x.op("softplus").op("tanh")))),
    ("PRelu", prelu),
    ("Selu", |n| composed(n, selu)),
    ("Shrink", shrink),
    ("Softsign", |n| composed(n, |_, x| Ok(x / (x.op("abs") + 1.0)))),
    ("SwiGLU", |n| composed(n, |n, x| Ok(swish(n, x, 1.0)? * n.input(1)?.widened()))),
    ("Swish", |n| composed(n, |n, x| swish(n, x, 1.0))),
    ("ThresholdedRelu", thresholded_relu),
    ("BitCast", bit_cast),
    ("Cast", cast),
    ("CastLike", cast_like),
];

pub fn unary(n: &mut Site, op: &'static str) -> Result<()> {
    n.give(n.input(0)?.op(op))
}

fn binary(n: &mut Site, op: &'static str) -> Result<()> {
    let (a, b) = operands(n)?;
    n.give(a.op(op).and(b))
}

/// Before opset 7, `axis` says where in the first operand's shape the second's lies.
fn operands<'a>(n: &mut Site<'a, '_>) -> Result<(Var<'a>, Var<'a>)> {
    let (a, b) = (n.input(0)?, n.input(1)?);
    if n.opset >= 7 {
        return Ok((a, b));
    }
    let broadcast = n.attrs.take_or("broadcast", false)?;
    let Some(axis) = n.attrs.take::<Option<i64>>("axis")?.filter(|_| broadcast) else {
        return Ok((a, b));
    };
    let ones =
        a.op("shape").with("start", axis).slice(0, b.op("shape").op("size"), i64::MAX).filled(1);
    Ok((a, b.op("reshape").with("shape", b.op("shape").concat(ones, 0))))
}

fn bit_shift(n: &mut Site) -> Result<()> {
    let directions = [("LEFT", "bitwise_left_shift"), ("RIGHT", "bitwise_right_shift")];
    ensure!(n.attrs.peek::<String>("direction").is_some(), Model, "direction is required");
    let op = n.attrs.choice("direction", &directions)?;
    binary(n, op)
}

fn div(n: &mut Site) -> Result<()> {
    let (a, b) = operands(n)?;
    let op = match a.fact().dtype.or(b.fact().dtype) {
        Some(dtype) if dtype.is_integer() => "trunc_divide",
        Some(_) => "divide",
        None => "quotient",
    };
    n.give(a.op(op).and(b))
}

fn modulo(n: &mut Site) -> Result<()> {
    let truncated = n.attrs.take_or("fmod", false)?;
    binary(n, if truncated { "fmod" } else { "remainder" })
}

/// The result has the base's dtype, whatever the exponent's.
fn pow(n: &mut Site) -> Result<()> {
    let (base, exponent) = operands(n)?;
    n.give(match base.fact().dtype {
        dtype @ Some(_) if dtype == exponent.fact().dtype => base.op("pow").and(exponent),
        Some(DType::F32 | DType::F64) => base.op("pow").and(exponent.cast_like(base)),
        _ => base.op("pow").and(exponent).cast_like(base),
    })
}

fn folded<'a>(n: &Site<'a, '_>, op: &'static str) -> Result<Var<'a>> {
    Ok(n.inputs(1).into_iter().fold(n.input(0)?, |total, next| total.op(op).and(next)))
}

fn clip(n: &mut Site) -> Result<()> {
    let clipped = n.input(0)?.op("clip");
    if n.opset >= 11 {
        return n.give(clipped.and(n.optional(1)).and(n.optional(2)));
    }
    let low = n.attrs.take_or("min", f64::from(f32::MIN))?;
    let high = n.attrs.take_or("max", f64::from(f32::MAX))?;
    n.give(clipped.and(low).and(high))
}

fn is_inf(n: &mut Site) -> Result<()> {
    // Every narrower float converts exactly, and the 8-bit ones cannot be compared as they are.
    let x = n.input(0)?;
    let x = if x.fact().dtype == Some(DType::F32) { x } else { x.cast(DType::F64) };
    let signs =
        (n.attrs.take_or("detect_negative", true)?, n.attrs.take_or("detect_positive", true)?);
    n.give(match signs {
        (true, true) => x.op("isinf"),
        (true, false) => x.op("equal").and(f64::NEG_INFINITY),
        (false, true) => x.op("equal").and(f64::INFINITY),
        (false, false) => x.op("full_like").with("value", 0).with("dtype", DType::Bool),
    })
}

/// An activation whose attributes, with these defaults, are the op's further inputs.
fn parametric(n: &mut Site, op: &'static str, defaults: &[(&str, f32)]) -> Result<()> {
    let mut y = n.input(0)?.op(op);
    for &(name, default) in defaults {
        y = y.and(n.attrs.take_or(name, f64::from(default))?);
    }
    n.give(y)
}

pub type Formula = for<'a> fn(&mut Site<'a, '_>, Var<'a>) -> Result<Var<'a>>;

/// A formula of the first input, computed in at least single precision.
pub fn composed(n: &mut Site, formula: Formula) -> Result<()> {
    let x = n.input(0)?;
    let y = formula(n, x.surely_widened()?)?;
    n.give(y.narrowed_like(x))
}

fn celu<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    let alpha: f64 = n.attrs.take_or("alpha", 1.0)?;
    Ok(x.op("greater").and(0.0).choose(x, (x / alpha).op("expm1") * alpha))
}

fn gelu<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    Ok(x.op(n.attrs.choice("approximate", &[("none", "gelu"), ("tanh", "gelu_tanh")])?))
}

fn selu<'a>(n: &mut Site<'a, '_>, x: Var<'a>) -> Result<Var<'a>> {
    let (alpha, gamma) = if n.opset < 6 { (1.6732, 1.0507) } else { (1.673_263_2, 1.050_701) };
    let [alpha, gamma] =
        [n.attrs.take_or::<f32>("alpha", alpha)?, n.attrs.take_or("gamma", gamma)?];
    Ok(x.op("elu").and(f64::from(alpha)) * f64::from(gamma))
}

pub fn swish<'a>(n: &mut Site<'a, '_>, x: Var<'a>, default: f64) -> Result<Var<'a>> {
    let alpha = n.attrs.take_or("alpha", default)?;
    Ok(if alpha == 1.0 { x.op("silu") } else { x * (x * alpha).op("sigmoid") })
}

/// Before opset 7, a vector of slopes lies along the channels.
fn prelu(n: &mut Site) -> Result<()> {
    let (x, slope) = (n.input(0)?, n.input(1)?);
    let per_channel = n.opset < 7 && slope.fact().rank == Some(1);
    let slope = if per_channel { slope.along(x, 1) } else { slope };
    n.give(x.op("less").and(0).choose(x * slope, x))
}

fn shrink(n: &mut Site) -> Result<()> {
    let x = n.input(0)?;
    let (bias, limit): (f64, f64) = (n.attrs.take_or("bias", 0.0)?, n.attrs.take_or("lambd", 0.5)?);
    let upper = x.op("greater").and(limit).choose(x - bias, 0);
    n.give(x.op("less").and(-limit).choose(x + bias, upper).cast_like(x))
}

fn thresholded_relu(n: &mut Site) -> Result<()> {
    let (x, alpha): (_, f64) = (n.input(0)?, n.attrs.take_or("alpha", 1.0)?);
    n.give(x.op("greater").and(alpha).choose(x, 0))
}

fn bit_cast(n: &mut Site) -> Result<()> {
    let dtype: DType = n.attrs.take("to")?;
    n.give(n.input(0)?.op("bitcast").with("dtype", dtype))
}

/// What only casts to the 8-bit floats heed; the engine's defaults are the standard's.
fn with_rounding<'a>(n: &mut Site, cast: Var<'a>) -> Result<Var<'a>> {
    let saturate = n.attrs.take::<Option<bool>>("saturate")?.filter(|&saturate| !saturate);
    let mode = n.attrs.take::<Option<String>>("round_mode")?.filter(|mode| mode != "up");
    Ok(cast.with("saturate", saturate).with("round_mode", mode))
}

/// The standard leaves a float that is out of range undefined. For the types of under 8 bits, its
/// test cases give 0.
fn within_range(x: Var, dtype: Option<DType>) -> Var {
    let (below, above) = match dtype {
        _ if !x.fact().dtype.is_some_and(DType::is_float) => return x,
        Some(DType::I2) => (-3, 2),
        Some(DType::U2) => (-1, 4),
        Some(DType::I4) => (-9, 8),
        Some(DType::U4) => (-1, 16),
        _ => return x,
    };
    let inside = x.op("greater").and(below).op("logical_and").and(x.op("less").and(above));
    inside.choose(x, 0)
}

fn cast(n: &mut Site) -> Result<()> {
    let to_text = n.attrs.peek("to") == Some(i64::from(crate::text::STRING));
    let dtype =
        if to_text { n.attrs.take::<i64>("to").map(|_| None)? } else { Some(n.attrs.take("to")?) };
    give_cast(n, dtype)
}

fn skip_rounding(n: &mut Site) {
    n.attrs.0.retain(|attr| !matches!(&*attr.0, "saturate" | "round_mode"));
}

/// `None` stands for strings.
fn give_cast(n: &mut Site, dtype: Option<DType>) -> Result<()> {
    let x = n.input(0)?;
    let unrounded = n.builder.halves.unrounded(x);
    if unrounded.id != x.id && (dtype == x.fact().dtype || dtype == Some(DType::F32)) {
        skip_rounding(n);
        return n.give(if dtype == x.fact().dtype { x } else { unrounded });
    }
    let cast = super::strings::cast(n, within_range(x, dtype), dtype)?;
    if dtype.is_none() {
        skip_rounding(n);
        return n.give(cast);
    }
    with_rounding(n, cast).and_then(|y| n.give(y))
}

fn cast_like(n: &mut Site) -> Result<()> {
    let (x, like) = (n.input(0)?, n.input(1)?);
    if like.is_text() || like.fact().dtype.is_some() {
        return give_cast(n, like.fact().dtype.filter(|_| !like.is_text()));
    }
    let x = if x.is_text() { super::strings::cast(n, x, Some(DType::F64))? } else { x };
    with_rounding(n, x.op("cast_like").and(like)).and_then(|y| n.give(y))
}

fn select(n: &mut Site) -> Result<()> {
    let (condition, then, otherwise) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let Some([y, x]) = spelled_atan2(condition, otherwise) else {
        return n.give(condition.choose(then, otherwise));
    };
    let chosen = condition.choose(phase_on_the_left(then, y).unwrap_or(then), otherwise);
    n.give(y.op("equal").and(0).op("logical_and").and(x.op("equal").and(0)).choose(0, chosen))
}

/// The operands of `Where(x < 0, _, Atan(y / x))`, which is how exporters write `atan2(y, x)`.
///
/// At the origin that gives NaN where the source model gave 0. Other runtimes rarely get there,
/// since their Fourier transforms leave noise in a bin that is exactly zero here.
fn spelled_atan2<'a>(condition: Var<'a>, otherwise: Var<'a>) -> Option<[Var<'a>; 2]> {
    let [ratio] = otherwise.made_by("atan")?;
    let [y, x] = ratio.made_by("divide").or_else(|| ratio.made_by("quotient"))?;
    let [compared, _] = condition.made_by("less")?;
    (compared.id == x.id).then_some([y, x])
}

/// The spelled `atan2`'s branch `Where(y > 0, angle + pi, angle - pi)`, with `>=` if `y` is part
/// of a spectrum.
///
/// The first bin of a real signal has a `y` of exactly zero here, for which the spelling gives -pi.
/// The source model gave pi, and so does onnxruntime, whose transform leaves positive noise there.
fn phase_on_the_left<'a>(branch: Var<'a>, y: Var<'a>) -> Option<Var<'a>> {
    let [is_above, above, below] = branch.made_by("where")?;
    let [compared, zero] = is_above.made_by("greater")?;
    (compared.id == y.id && y.comes_from("fft"))
        .then(|| y.op("greater_equal").and(zero).choose(above, below))
}
