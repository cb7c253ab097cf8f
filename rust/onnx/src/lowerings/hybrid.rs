//! onnxruntime's ops for decoders that mix attention with recurrent layers, such as Qwen3.5.

use super::norm::epsilon;
use super::prelude::*;

/// The opset in which ONNX took over the recurrent ops, with the same inputs and meanings.
const STANDARD: i64 = super::NEWEST_OPSET;

pub const OPS: &[Lowering] = &[
    ("com.microsoft.CausalConvWithState", causal_conv),
    ("com.microsoft.GatedAdd", gated_add),
    ("com.microsoft.GatedRMSNorm", gated_norm),
    ("com.microsoft.LinearAttention", linear_attention),
    ("com.microsoft.LinearAttentionGate", gates),
    ("com.microsoft.MRotaryEmbedding", multimodal_rotary),
];

/// Takes attributes that only onnxruntime's GPU kernels honour, and refuses all but these values.
fn must_be(n: &mut Site, usual: &[(&str, i64)]) -> Result<()> {
    for &(name, value) in usual {
        let given = n.attrs.take_or(name, value)?;
        ensure!(given == value, Unsupported, "{name} of {given} is not supported");
    }
    Ok(())
}

fn causal_conv(n: &mut Site) -> Result<()> {
    must_be(n, &[("ndim", 1), ("state_window", 0), ("state_update_capacity", 0)])?;
    must_be(n, &[("state_channels_last", -1), ("state_length", 0)])?;
    must_be(n, &[("input_channel_offset", 0), ("input_channels", 0)])?;
    let mut inputs: Vec<_> = (0..4).map(|index| n.optional(index)).collect();
    if !n.attrs.take_or("channels_last", false)? {
        let outputs = n.lower_as("CausalConvWithState", STANDARD, inputs)?;
        return n.give_all(&outputs);
    }
    // The channels may span several trailing axes, which the results get back.
    let (x, channels) = (n.input(0)?, n.input(1)?.dim(0));
    let merged = n.builder.sizes(&[&0, &0, &channels]);
    for index in [0, 3] {
        if let Some(given) = inputs[index].present() {
            inputs[index] = given.reshape(merged).permute([0, 2, 1]);
        }
    }
    let outputs = n.lower_as("CausalConvWithState", STANDARD, inputs)?;
    let shape = n.builder.sizes(&[&0, &0, &x.op("shape").with("start", 2)]);
    n.give_all(&[0, 1].map(|index| outputs[index].permute([0, 2, 1]).reshape(shape)))
}

fn linear_attention(n: &mut Site) -> Result<()> {
    must_be(n, &[("state_window", 0)])?;
    let (queries, heads): (i64, i64) =
        (n.attrs.take("q_num_heads")?, n.attrs.take("kv_num_heads")?);
    let (mut inputs, [query, key]) = (n.inputs(0), [n.input(0)?, n.input(1)?]);
    // The keys may have fewer heads than the values, which only their width tells.
    let depth = query.dim(2).op("floor_divide").and(queries);
    let own = key.dim(2).op("floor_divide").and(depth);
    let each = key.reshape(n.builder.sizes(&[&0, &0, &own, &depth])).op("repeat");
    let repeated = each.and(n.builder.sizes(&[&heads]).op("floor_divide").and(own)).with("axis", 2);
    inputs[1] = repeated.reshape(n.builder.sizes(&[&0, &0, &(depth * heads)]));
    n.attrs.set("q_num_heads", queries);
    n.attrs.set("kv_num_heads", heads);
    let outputs = n.lower_as("LinearAttention", STANDARD, inputs)?;
    n.give_all(&outputs[..2])
}

fn gates(n: &mut Site) -> Result<()> {
    let steps = n.input(0)?;
    let decay = n.input(2)? * (steps.widened() + n.input(1)?).op("softplus");
    let rate = n.optional(3).present().map(|rate| rate.op("sigmoid"));
    n.give_all(&[&[decay.cast_like(steps)], rate.as_slice()].concat())
}

fn gated_add(n: &mut Site) -> Result<()> {
    let given = n.input(2)?;
    let gate = n.optional(3).present().map_or(given, |by| given.op("matmul").and(by).op("sigmoid"));
    n.give(n.input(0)? + n.input(1)? * gate)
}

/// Each run of as many elements as `scale` has is normalised by itself.
fn gated_norm(n: &mut Site) -> Result<()> {
    let kinds = [("silu", "silu"), ("swish", "silu"), ("sigmoid", "sigmoid")];
    let (activation, epsilon) = (n.attrs.choice("activation", &kinds)?, epsilon(n, 1e-5)?);
    let (x, scale) = (n.input(0)?, n.input(1)?.widened());
    let heads = x.widened().reshape(n.builder.sizes(&[&-1, &scale.dim(0)]));
    let normal = heads.op("rms_norm").and(scale).with("axes", [-1]).with("epsilon", epsilon);
    n.give((normal.reshape_like(x) * n.input(2)?.widened().op(activation)).narrowed_like(x))
}

/// Each token has a position in time, in height and in width, and each pair follows one of them.
fn multimodal_rotary(n: &mut Site) -> Result<()> {
    let sections: Vec<usize> = n.attrs.take("mrope_section")?;
    let &[time, height, width] = &sections[..] else {
        bail!(Model, "mrope_section needs three sizes, not {sections:?}")
    };
    let alternates = n.attrs.take_or("mrope_layout", false)?;
    let pairs = time.saturating_add(height).saturating_add(width);
    let followed = Buffer::from_fn(pairs, |pair| match (alternates, pair % 3) {
        (false, _) => i64::from(pair >= time) + i64::from(pair >= time + height),
        (true, 1) if pair / 3 < height => 1,
        (true, 2) if pair / 3 < width => 2,
        (true, _) => 0,
    })?;
    let followed = n.builder.constant(Tensor::from_buffer(DType::I64, &[pairs], followed)?);
    // Each token gets a row of its own in each table, and its place among them as its position.
    let positions = n.input(1)?;
    let rows =
        positions.reshape([3, -1]).permute([1, 0]).op("gather").and(followed).with("axis", 1);
    let [cos, sin] =
        [n.input(2)?, n.input(3)?].map(|t| t.op("gather_elements").and(rows).with("axis", 0));
    let places = rows.dim(0).arange().reshape_like(positions.select(0, 0));
    let y = n.lower_as("com.microsoft.RotaryEmbedding", 1, vec![n.input(0)?, places, cos, sin])?;
    n.give(y[0])
}
