//! onnxruntime's ops that are a float op between `dequantize` and `quantize`. They are spelled that
//! way, and the graph's passes fuse what they can.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("com.microsoft.DynamicQuantizeLSTM", lstm),
    ("com.microsoft.QEmbedLayerNormalization", embed),
    ("com.microsoft.QLinearAdd", |n| binary(n, "Add")),
    ("com.microsoft.QLinearAveragePool", |n| pool(n, "AveragePool")),
    ("com.microsoft.QLinearConcat", concat),
    ("com.microsoft.QLinearGlobalAveragePool", |n| pool(n, "GlobalAveragePool")),
    ("com.microsoft.QLinearLeakyRelu", |n| unary(n, "LeakyRelu", 16)),
    ("com.microsoft.QLinearMul", |n| binary(n, "Mul")),
    ("com.microsoft.QLinearReduceMean", |n| unary(n, "ReduceMean", 13)),
    ("com.microsoft.QLinearSigmoid", |n| unary(n, "Sigmoid", 13)),
    ("com.microsoft.QLinearSoftmax", softmax),
    ("com.microsoft.QLinearWhere", choose),
];

/// The floats of the codes at input `first`, whose scale and zero point follow.
fn floats<'a>(n: &Site<'a, '_>, first: usize) -> Result<Var<'a>> {
    Ok(n.input(first)?.op("dequantize").and(n.input(first + 1)?).and(n.optional(first + 2)))
}

/// Quantizes by the scale at input `first` and the zero point after it, else like input `like`.
fn give_codes(n: &Site, values: Var, first: usize, like: usize) -> Result<()> {
    let zero = match n.optional(first + 1).present() {
        Some(zero) => zero,
        None => n.builder.constant(Tensor::scalar(0u8)?).cast_like(n.input(like)?),
    };
    n.give(values.op("quantize").and(n.input(first)?).and(zero))
}

fn unary(n: &mut Site, op: &str, opset: i64) -> Result<()> {
    let result = n.lower_as(op, opset, vec![floats(n, 0)?])?[0];
    give_codes(n, result, 3, 0)
}

fn softmax(n: &mut Site) -> Result<()> {
    let (opset, axis) = (n.attrs.take("opset")?, n.attrs.take_or::<i64>("axis", -1)?);
    n.attrs.set("axis", axis);
    unary(n, "Softmax", opset)
}

fn binary(n: &mut Site, op: &str) -> Result<()> {
    let result = n.lower_as(op, 14, vec![floats(n, 0)?, floats(n, 3)?])?[0];
    give_codes(n, result, 6, 0)
}

fn pool(n: &mut Site, op: &str) -> Result<()> {
    if !n.attrs.take_or("channels_last", false)? {
        return unary(n, op, 13);
    }
    let (x, builder) = (n.input(0)?, n.builder);
    let [channels_first, channels_last]: [Param; 2] = match x.fact().rank {
        Some(rank @ 2..) => [
            [0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>().into(),
            [0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>().into(),
        ],
        _ => {
            let axes = x.op("shape").op("size").arange();
            [
                builder.sizes(&[&0, &axes.slice(0, -1, i64::MAX), &axes.slice(0, 1, -1)]).into(),
                builder.sizes(&[&0, &axes.slice(0, 2, i64::MAX), &1]).into(),
            ]
        }
    };
    let pooled = n.lower_as(op, 13, vec![floats(n, 0)?.permute(channels_first)])?[0];
    give_codes(n, pooled.permute(channels_last), 3, 0)
}

fn concat(n: &mut Site) -> Result<()> {
    let parts =
        (2..n.node.input.len()).step_by(3).map(|first| floats(n, first)).collect::<Result<_>>()?;
    let result = n.lower_as("Concat", 13, parts)?[0];
    give_codes(n, result, 0, 2)
}

fn choose(n: &mut Site) -> Result<()> {
    give_codes(n, n.input(0)?.op("where").and(floats(n, 1)?).and(floats(n, 4)?), 7, 1)
}

/// The weights become floats at load, so the inputs and the state need not be rounded.
fn lstm(n: &mut Site) -> Result<()> {
    let mut inputs: Vec<_> = (0..8).map(|index| n.optional(index)).collect();
    for (weights, scale) in [(1, 8), (2, 10)] {
        let spread = |index| Ok::<_, Error>(n.input(index)?.cast(DType::F32).reshape([0, 1, -1]));
        let steps = n.input(weights)?.cast(DType::F32) - spread(scale + 1)?;
        inputs[weights] = (steps * spread(scale)?).permute([0, 2, 1]);
    }
    let outputs = n.lower_as("LSTM", 14, inputs)?;
    n.give_all(&outputs)
}

fn embed(n: &mut Site) -> Result<()> {
    let mut inputs: Vec<_> = (0..8).map(|index| n.optional(index)).collect();
    for (index, table) in inputs.iter_mut().enumerate().take(7).skip(2) {
        let (scale, zero) = (n.optional(index + 6), n.optional(index + 11));
        *table =
            table.present().map_or(*table, |codes| codes.op("dequantize").and(scale).and(zero));
    }
    let outputs = n.lower_as("com.microsoft.EmbedLayerNormalization", 1, inputs)?;
    n.give_all(&outputs)
}
