//! Ops that pick, write or order elements by index.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("Compress", compress),
    ("Gather", |n| gather(n, "gather")),
    ("GatherElements", |n| gather(n, "gather_elements")),
    ("GatherND", gather_nd),
    ("NonZero", |n| n.give(n.input(0)?.op("nonzero"))),
    ("OneHot", one_hot),
    ("ReverseSequence", reverse_sequence),
    ("Scatter", scatter_elements),
    ("ScatterElements", scatter_elements),
    ("ScatterND", |n| scatter(n, "scatter_nd", attrs! {})),
    ("TensorScatter", tensor_scatter),
    ("TopK", top_k),
    ("Unique", unique),
];

fn compress(n: &mut Site) -> Result<()> {
    let axis: Option<i64> = n.attrs.take("axis")?;
    n.give(n.input(0)?.op("compress").and(n.input(1)?).with("axis", axis))
}

fn gather(n: &mut Site, op: &'static str) -> Result<()> {
    let axis: i64 = n.attrs.take_or("axis", 0)?;
    n.give(n.input(0)?.op(op).and(n.input(1)?).with("axis", axis))
}

fn gather_nd(n: &mut Site) -> Result<()> {
    let batch: i64 = n.attrs.take_or("batch_dims", 0)?;
    n.give(n.input(0)?.op("gather_nd").and(n.input(1)?).with("batch_dims", batch))
}

fn one_hot(n: &mut Site) -> Result<()> {
    let attrs = attrs! { axis: n.attrs.take_or::<i64>("axis", -1)?, wrap_negative: n.opset >= 11 };
    let hot = n.input(0)?.cast(DType::I64).op("one_hot").with("depth", n.input(1)?).with_all(attrs);
    let values = n.input(2)?;
    n.give(hot.choose(values.select(0, 1), values.select(0, 0)))
}

fn reverse_sequence(n: &mut Site) -> Result<()> {
    let (x, lengths) = (n.input(0)?, n.input(1)?);
    let axes: [i64; 2] = [n.attrs.take_or("batch_axis", 1)?, n.attrs.take_or("time_axis", 0)?];
    ensure!(axes == [0, 1] || axes == [1, 0], Model, "the two axes must be 0 and 1, not {axes:?}");
    let [batch_axis, time_axis] = axes;
    let time = x.dim(time_axis).arange().unsqueeze([batch_axis]);
    let lengths = lengths.unsqueeze([time_axis]);
    let source = time.op("less").and(lengths).choose(lengths - 1 - time, time);
    let batch = x.dim(batch_axis).arange().unsqueeze([time_axis]).op("broadcast_like").and(source);
    let pair = if batch_axis == 0 { [batch, source] } else { [source, batch] };
    n.give(x.op("gather_nd").and(n.builder.op("stack").and_all(&pair).with("axis", 2)))
}

fn scatter(n: &mut Site, op: &'static str, attrs: Attrs) -> Result<()> {
    let (x, indices, updates) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let reductions = ["none", "add", "mul", "max", "min", "mean"].map(|name| (name, name));
    let reduction = n.attrs.choice("reduction", &reductions)?;
    let scattered = |[x, updates]: [_; 2], reduction| {
        Var::op(x, op)
            .and(indices)
            .and(updates)
            .with_all(attrs.clone())
            .with("reduction", reduction)
    };
    if reduction != "mean" {
        return n.give(scattered([x, updates], reduction));
    }
    let ones = [x, updates].map(|x| x.op("full_like").with("value", 1).with("dtype", DType::I64));
    let counts = scattered(ones, "add");
    let mean = |wide: DType, divide| {
        scattered([x, updates].map(|x| x.cast(wide)), "add").op(divide).and(counts).cast_like(x)
    };
    let is_float = n.builder.constant(Tensor::scalar(0.5)?).cast_like(x).cast(DType::Bool);
    n.give(is_float.choose(mean(DType::F64, "divide"), mean(DType::I64, "floor_divide")))
}

fn scatter_elements(n: &mut Site) -> Result<()> {
    let attrs = attrs! { axis: n.attrs.take_or::<i64>("axis", 0)? };
    scatter(n, "scatter_elements", attrs)
}

fn tensor_scatter(n: &mut Site) -> Result<()> {
    let (cache, update, axis) = (n.input(0)?, n.input(1)?, n.attrs.take_or("axis", -2)?);
    let mut places = update.dim(axis).arange().along(update, axis);
    if let Some(starts) = n.optional(2).present() {
        places = places + starts.along(update, 0);
    }
    if n.attrs.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.op("remainder").and(cache.dim(axis));
    }
    let places = places.op("broadcast_like").and(update);
    n.give(cache.op("scatter_elements").and(places).and(update).with("axis", axis))
}

fn top_k(n: &mut Site) -> Result<()> {
    // Unsorted results may come in any order, so in this one too.
    n.attrs.take::<Option<bool>>("sorted")?;
    let attrs = attrs! {
        axis: n.attrs.take_or::<i64>("axis", -1)?,
        largest: n.attrs.take_or("largest", true)?,
    };
    let top = n.input(0)?.op("top_k").with("k", n.input_or_attr(1, 10, "k")?).with_all(attrs);
    n.give_all(&top.outputs(2))
}

fn unique(n: &mut Site) -> Result<()> {
    let (axis, sorted) = (n.attrs.take::<Option<i64>>("axis")?, n.attrs.take_or("sorted", true)?);
    let x = n.input(0)?;
    let by_text = sorted && x.is_text();
    let keys = if by_text { n.string_table()?.op("rank_strings").and(x) } else { x };
    let unique = keys.op("unique").with("axis", axis).with("sorted", sorted);
    let mut outputs = unique.with("equal_nan", true).outputs(4);
    if by_text {
        let items = if axis.is_some() { x } else { x.reshape([-1]) };
        outputs[0] = items.op("gather").and(outputs[1]).with("axis", axis.unwrap_or(0));
    }
    outputs[2] = outputs[2].reshape([-1]);
    n.give_all(&outputs)
}
