//! Constants, and tensors that follow from a shape.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("Constant", constant),
    ("ConstantOfShape", constant_of_shape),
    ("EyeLike", eye_like),
    ("Range", range),
    ("Shape", shape_of),
    ("Size", |n| n.give(n.input(0)?.op("size"))),
];

fn constant(n: &mut Site) -> Result<()> {
    ensure!(n.attrs.0.len() == 1, Model, "needs exactly one value");
    let name = n.attrs.0[0].0.clone();
    let value = match &*name {
        "value" | "sparse_value" => Some(n.attrs.take(&name)?),
        "value_float" => Some(Tensor::scalar::<f32>(n.attrs.take(&name)?)?),
        "value_int" => Some(Tensor::scalar::<i64>(n.attrs.take(&name)?)?),
        "value_floats" => n.list_tensor(&name, DType::F32)?,
        "value_ints" => n.list_tensor(&name, DType::I64)?,
        "value_string" => Some(n.take_strings(&name)?.reshaped(&[])?),
        "value_strings" => Some(n.take_strings(&name)?),
        _ => None,
    };
    let value = value.ok_or_else(|| error!(Model, "unknown attribute {name:?}"))?;
    n.give(n.builder.constant(value).text_if(name.contains("string") || n.is_text_attribute(&name)))
}

fn constant_of_shape(n: &mut Site) -> Result<()> {
    let value = n.attrs.take_or("value", Tensor::scalar(0f32)?)?;
    n.give(n.builder.op("full").with("shape", n.input(0)?).with("value", value))
}

fn eye_like(n: &mut Site) -> Result<()> {
    let (k, dtype): (i64, Option<DType>) = (n.attrs.take_or("k", 0)?, n.attrs.take("dtype")?);
    n.give(n.input(0)?.op("eye").with("k", k).with("dtype", dtype))
}

fn range(n: &mut Site) -> Result<()> {
    // The engine counts in float64, which is at least what any `stash_type` asks for.
    n.attrs.take::<Option<DType>>("stash_type")?;
    let range = n.builder.op("arange").with("start", n.input(0)?);
    n.give(range.with("stop", n.input(1)?).with("step", n.input(2)?))
}

fn shape_of(n: &mut Site) -> Result<()> {
    let (start, end): (Option<i64>, Option<i64>) = (n.attrs.take("start")?, n.attrs.take("end")?);
    n.give(n.input(0)?.op("shape").with("start", start).with("end", end))
}
