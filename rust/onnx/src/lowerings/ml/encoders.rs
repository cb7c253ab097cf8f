//! Ops on categories and on maps. A map is a sequence of two vectors, its keys and its values.

use tenvoy_ops::call;

use super::{Categories, take_list};
use crate::lowerings::prelude::*;

/// What a label encoder maps from or to.
struct Column {
    values: Tensor,
    text: bool,
}

/// Takes whichever of the attributes that start with `prefix` has values.
fn take_column(n: &mut Site, prefix: &str) -> Result<Column> {
    let name = |kind: &str| format!("{prefix}_{kind}");
    let tensor = n.attrs.take::<Option<Tensor>>(&name("tensor"))?;
    let columns = [
        (take_list(n, &name("int64s"), DType::I64)?, false),
        (take_list(n, &name("floats"), DType::F32)?, false),
        (n.take_strings(&name("strings"))?, true),
    ];
    let mut given = columns.into_iter().filter(|column| !column.0.is_empty());
    let first = tensor
        .map(|tensor| (tensor, n.is_text_attribute(&name("tensor"))))
        .or_else(|| given.next());
    let (Some((values, text)), None) = (first, given.next()) else {
        bail!(Model, "one attribute must give the {prefix}")
    };
    Ok(Column { values: values.reshaped(&[values.len()])?, text })
}

fn give_mapped(n: &mut Site, keys: Tensor, to: Column) -> Result<()> {
    ensure!(keys.len() == to.values.len(), Model, "the keys and the values differ in number");
    let text = n.attrs.take_or("default_string", String::from("_Unused"))?;
    let (float, integer): (f64, i64) =
        (n.attrs.take_or("default_float", -0.0)?, n.attrs.take_or("default_int64", -1)?);
    let default = match n.attrs.take::<Option<Tensor>>("default_tensor")? {
        Some(default) => default,
        None if to.text => Tensor::scalar(n.file().intern(text.as_bytes())?)?,
        None if to.values.dtype().is_float() => Tensor::scalar(float)?,
        None => Tensor::scalar(integer)?,
    };
    let table = call(
        "concat",
        attrs! { axis: 0 },
        &[&to.values, &default.cast(to.values.dtype())?.reshaped(&[1])?],
    )?;
    let positions = n.input(0)?.op("lookup").with("keys", keys);
    n.give(n.builder.constant(table).op("gather").and(positions).with("axis", 0).text_if(to.text))
}

/// Maps strings to integers or back, whichever the input needs.
fn give_either_way(n: &mut Site, strings: Tensor, integers: Tensor) -> Result<()> {
    let from_text = n.input(0)?.is_text();
    let (keys, values) = if from_text { (strings, integers) } else { (integers, strings) };
    give_mapped(n, keys, Column { values, text: !from_text })
}

pub fn label_encoder(n: &mut Site) -> Result<()> {
    if n.opset < 2 {
        let classes = n.take_strings("classes_strings")?;
        let positions = call("arange", attrs! { start: 0, stop: classes.len(), step: 1 }, &[])?;
        return give_either_way(n, classes, positions);
    }
    let (from, to) = (take_column(n, "keys")?, take_column(n, "values")?);
    give_mapped(n, from.values, to)
}

pub fn category_mapper(n: &mut Site) -> Result<()> {
    let (strings, integers) =
        (n.take_strings("cats_strings")?, take_list(n, "cats_int64s", DType::I64)?);
    give_either_way(n, strings, integers)
}

pub fn one_hot_encoder(n: &mut Site) -> Result<()> {
    let keys = Categories::take(n, "cats_int64s", "cats_strings")?.values;
    let (count, strict) = (keys.len(), !n.attrs.take_or("zeros", true)?);
    let positions = n.input(0)?.op("lookup").with("keys", keys).with("strict", strict);
    n.give(positions.op("one_hot").with("depth", count).with("axis", -1).cast(DType::F32))
}

/// The scores stay a tensor; the host pairs each row with the keys.
pub fn zip_map(n: &mut Site) -> Result<()> {
    let keys = Categories::take(n, "classlabels_int64s", "classlabels_strings")?;
    let rows = n.input(0)?.op("flatten").with("axis", -1).reshape([0, keys.values.len()]);
    let keys = n.builder.constant(keys.values);
    n.give(n.builder.op("sequence").and(keys).and(rows))
}

fn keys_and_values<'a>(n: &Site<'a, '_>) -> Result<[Var<'a>; 2]> {
    let map = n.input(0)?;
    Ok([0i64, 1].map(|part| map.op("sequence_at").and(part)))
}

/// One row of `width` zeros with `values` at `positions`; those at `width` are dropped.
fn scattered<'a>(values: Var<'a>, positions: Var<'a>, width: usize) -> Var<'a> {
    let zeros = values
        .builder
        .op("full")
        .with("shape", [width.saturating_add(1)])
        .with("value", 0)
        .cast_like(values);
    zeros
        .op("scatter_elements")
        .and(positions)
        .and(values)
        .with("axis", 0)
        .slice(0, 0, width)
        .unsqueeze([0])
}

pub fn dict_vectorizer(n: &mut Site) -> Result<()> {
    let vocabulary = Categories::take(n, "int64_vocabulary", "string_vocabulary")?.values;
    let ([keys, values], width) = (keys_and_values(n)?, vocabulary.len());
    let row = scattered(values, keys.op("lookup").with("keys", vocabulary), width);
    n.give(row.text_if(n.input(0)?.is_text()))
}

pub fn cast_map(n: &mut Site) -> Result<()> {
    let targets =
        [("TO_FLOAT", Some(DType::F32)), ("TO_STRING", None), ("TO_INT64", Some(DType::I64))];
    let (dtype, [keys, values]) = (n.attrs.choice("cast_to", &targets)?, keys_and_values(n)?);
    let sparse = n.attrs.choice("map_form", &[("DENSE", false), ("SPARSE", true)])?;
    let width: usize = n.attrs.take_or("max_map", 1)?;
    let values = crate::lowerings::strings::cast(n, values.text_if(n.input(0)?.is_text()), dtype)?;
    let row = match sparse {
        true => scattered(
            values,
            keys.op("less")
                .and(0i64)
                .op("where")
                .and(width as i64)
                .and(keys)
                .op("minimum")
                .and(width as i64),
            width,
        ),
        false => values
            .op("gather")
            .and(keys.op("argsort").with("axis", 0))
            .with("axis", 0)
            .unsqueeze([0]),
    };
    n.give(row.text_if(dtype.is_none()))
}
