//! Ops that rearrange elements.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("CenterCropPad", center_crop_pad),
    ("Concat", concat),
    ("DepthToSpace", depth_to_space),
    ("Expand", expand),
    ("Flatten", flatten),
    ("Pad", pad),
    ("Reshape", reshape),
    ("Slice", slice),
    ("SpaceToDepth", space_to_depth),
    ("Split", split),
    ("Squeeze", squeeze),
    ("Tile", |n| n.give(n.input(0)?.op("tile").with("repeats", n.input(1)?))),
    ("Transpose", transpose),
    ("Trilu", trilu),
    ("Unsqueeze", unsqueeze),
];

fn center_crop_pad(n: &mut Site) -> Result<()> {
    let (x, axes): (_, Option<Vec<i64>>) = (n.input(0)?, n.attrs.take("axes")?);
    let sizes = match &axes {
        Some(axes) => x.op("shape").op("gather").and(n.builder.constant(Tensor::vector(axes)?)),
        None => x.op("shape"),
    };
    let growth = n.input(1)?.cast(DType::I64) - sizes;
    let before = growth.op("trunc_divide").and(2);
    n.give(x.op("pad").with("pads", before.concat(growth - before, 0)).with("axes", axes))
}

fn concat(n: &mut Site) -> Result<()> {
    let axis: i64 = if n.opset < 4 { n.attrs.take_or("axis", 1)? } else { n.attrs.take("axis")? };
    n.give(n.input(0)?.op("concat").and_all(&n.inputs(1)).with("axis", axis))
}

/// The side of a block, and whether the channel varies slower than the place in the block.
fn block(n: &mut Site) -> Result<(i64, bool)> {
    let side: i64 = n.attrs.take("blocksize")?;
    ensure!((1..1 << 30).contains(&side), Model, "blocksize {side} is out of range");
    Ok((side, n.attrs.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(n: &mut Site) -> Result<()> {
    let (x, (side, channel_first)) = (n.input(0)?, block(n)?);
    let [batch, height, width] = [0, 2, 3].map(|axis| x.dim(axis));
    let channels = x.dim(1).op("floor_divide").and(side * side);
    let (depth, order) = match channel_first {
        true => (n.builder.sizes(&[&channels, &[side, side]]), [0, 1, 4, 2, 5, 3]),
        false => (n.builder.sizes(&[&[side, side], &channels]), [0, 3, 4, 1, 5, 2]),
    };
    let blocks = x.op("reshape").with("shape", n.builder.sizes(&[&batch, &depth, &height, &width]));
    let sizes = n.builder.sizes(&[&batch, &channels, &(height * side), &(width * side)]);
    n.give(blocks.permute(order).op("reshape").with("shape", sizes))
}

fn space_to_depth(n: &mut Site) -> Result<()> {
    let (x, (side, channel_first)) = (n.input(0)?, block(n)?);
    let [batch, channels] = [0, 1].map(|axis| x.dim(axis));
    let [height, width] = [2, 3].map(|axis| x.dim(axis).op("floor_divide").and(side));
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    let split = n.builder.sizes(&[&batch, &channels, &height, &side, &width, &side]);
    let sizes = n.builder.sizes(&[&batch, &(channels * (side * side)), &height, &width]);
    n.give(x.op("reshape").with("shape", split).permute(order).op("reshape").with("shape", sizes))
}

fn expand(n: &mut Site) -> Result<()> {
    n.give(n.input(0)?.op("broadcast_to").with("shape", n.input(1)?).with("two_way", true))
}

fn flatten(n: &mut Site) -> Result<()> {
    let axis: i64 = n.attrs.take_or("axis", 1)?;
    n.give(n.input(0)?.op("flatten").with("axis", axis))
}

fn pad(n: &mut Site) -> Result<()> {
    let mode = n.attrs.choice("mode", &["constant", "reflect", "edge", "wrap"].map(|m| (m, m)))?;
    let padded = n.input(0)?.op("pad").with("mode", mode);
    let padded = padded.with("pads", n.input_or_attr(1, 11, "pads")?);
    if n.opset >= 11 {
        return n
            .give(padded.and_all(n.optional(2).present().as_slice()).with("axes", n.optional(3)));
    }
    let value: Option<f64> = n.attrs.take("value")?;
    n.give(padded.with("value", value))
}

fn reshape(n: &mut Site) -> Result<()> {
    let zero_keeps = !n.attrs.take_or("allowzero", false)?;
    let shape = n.input_or_attr(1, 5, "shape")?;
    n.give(n.input(0)?.op("reshape").with("shape", shape).with("zero_keeps", zero_keeps))
}

fn slice(n: &mut Site) -> Result<()> {
    let mut slice = n.input(0)?.op("slice");
    for (index, name) in ["starts", "ends", "axes", "steps"].into_iter().enumerate() {
        slice = slice.with(name, n.input_or_attr(index + 1, 10, name)?);
    }
    n.give(slice)
}

fn split(n: &mut Site) -> Result<()> {
    let count = n.output_count();
    let stated = n.attrs.take_or("num_outputs", count)?;
    ensure!(stated == count, Model, "num_outputs is {stated}, but the node has {count} outputs");
    let sizes = n.input_or_attr(1, 13, "split")?;
    // An empty list of sizes is how some exporters leave it out.
    let empty = n.optional(1).constant_tensor().is_some_and(|sizes| sizes.is_empty());
    let parts = n.input(0)?.op("split").with("axis", n.attrs.take_or::<i64>("axis", 0)?);
    let equal = empty || matches!(sizes, Param::Plain(Attr::None));
    let parts = if equal { parts.with("count", count) } else { parts.with("sizes", sizes) };
    n.give_all(&parts.outputs(count))
}

fn squeeze(n: &mut Site) -> Result<()> {
    let axes = match n.input_or_attr(1, 13, "axes")? {
        Param::Plain(Attr::List(axes)) if axes.is_empty() => Attr::None.into(),
        axes => axes,
    };
    n.give(n.input(0)?.squeeze(axes))
}

fn transpose(n: &mut Site) -> Result<()> {
    let order: Option<Vec<i64>> = n.attrs.take("perm")?;
    n.give(n.input(0)?.permute(order))
}

fn trilu(n: &mut Site) -> Result<()> {
    let upper = n.attrs.take_or("upper", true)?;
    n.give(n.input(0)?.op("trilu").with("upper", upper).with("k", n.optional(1)))
}

fn unsqueeze(n: &mut Site) -> Result<()> {
    let axes = n.input_or_attr(1, 13, "axes")?;
    n.give(n.input(0)?.unsqueeze(axes))
}
