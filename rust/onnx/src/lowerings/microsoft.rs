//! onnxruntime's fused activations, norms and products.

use super::elementwise::{composed, swish, unary};
use super::linear::{convolved, gemm_product, matrix_transposed};
use super::microsoft_attention::must_be_off;
use super::norm::{epsilon, statistic};
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("com.microsoft.BiasGelu", |n| biased(n, "gelu")),
    ("com.microsoft.EmbedLayerNormalization", embed_layer_norm),
    ("com.microsoft.FastGelu", |n| biased(n, "gelu_tanh")),
    ("com.microsoft.FusedConv", fused_conv),
    ("com.microsoft.FusedGemm", fused_gemm),
    ("com.microsoft.FusedMatMul", fused_matmul),
    ("com.microsoft.Gelu", |n| unary(n, "gelu")),
    ("com.microsoft.QuickGelu", |n| composed(n, |n, x| swish(n, x, 1.702))),
    ("com.microsoft.SkipLayerNormalization", |n| skip_norm(n, true)),
    ("com.microsoft.SkipSimplifiedLayerNormalization", |n| skip_norm(n, false)),
];

fn plus<'a>(x: Var<'a>, optional: Var<'a>) -> Var<'a> {
    optional.present().map_or(x, |other| x + other)
}

fn biased(n: &mut Site, op: &'static str) -> Result<()> {
    n.give(plus(n.input(0)?, n.optional(1)).op(op))
}

fn skip_norm(n: &mut Site, centered: bool) -> Result<()> {
    let (epsilon, bias) = (epsilon(n, 1e-12)?, n.optional(if centered { 4 } else { 3 }));
    let sum = plus(n.input(0)?, bias) + n.input(1)?;
    let shift = centered.then(|| n.optional(3)).and_then(Var::present);
    let y = sum.op(if centered { "layer_norm" } else { "rms_norm" }).and(n.input(2)?);
    let y = y.and_all(shift.as_slice()).with("axes", [-1]).with("epsilon", epsilon);
    let mut outputs = [y, y, y, sum];
    if n.wants(1) || n.wants(2) {
        let [mean, spread] = ["mean", if centered { "var" } else { "mean_square" }]
            .map(|op| statistic(sum, op, -1, DType::F32));
        outputs[1] = if centered { mean } else { mean.filled(0) };
        outputs[2] = (spread + epsilon).op("rsqrt");
    }
    n.give_all(&outputs)
}

fn embed_layer_norm(n: &mut Site) -> Result<()> {
    let (ids, epsilon) = (n.input(0)?, epsilon(n, 1e-12)?);
    let kind = n.attrs.take_or::<i64>("mask_index_type", 1)?;
    ensure!(
        kind == 1 || !n.wants(1) || n.optional(7).is_absent(),
        Unsupported,
        "mask_index_type {kind} is not supported"
    );
    let positions = n.optional(8).present().unwrap_or_else(|| ids.dim(1).arange());
    let mut sum = n.input(2)?.op("gather").and(ids) + n.input(3)?.op("gather").and(positions);
    if let Some(segments) = n.optional(1).present() {
        sum = sum + n.input(4)?.op("gather").and(segments);
    }
    let y = sum
        .op("layer_norm")
        .and(n.input(5)?)
        .and(n.input(6)?)
        .with("axes", [-1])
        .with("epsilon", epsilon);
    let real =
        n.optional(7).present().map_or_else(|| ids.filled(0), |mask| mask.op("equal").and(1));
    n.give_all(&[y, real.cast(DType::I32).op("sum").with("axes", [1]).with("keepdims", false), sum])
}

/// Applies the activation that the node names, with as many of `parameters` as it has.
fn activated<'a>(n: &mut Site, y: Var<'a>, parameters: &[f64]) -> Result<Var<'a>> {
    let Some(name) = n.attrs.take::<Option<String>>("activation")? else { return Ok(y) };
    let (op, count) = match name.as_str() {
        "Clip" => ("clip", 2),
        "Elu" => ("elu", 1),
        "HardSigmoid" => ("hard_sigmoid", 2),
        "HardSwish" => ("hard_swish", 0),
        "LeakyRelu" => ("leaky_relu", 1),
        "Relu" => ("relu", 0),
        "Sigmoid" => ("sigmoid", 0),
        "Softplus" => ("softplus", 0),
        "Tanh" => ("tanh", 0),
        _ => bail!(Unsupported, "activation {name:?} is not supported"),
    };
    let parameters =
        parameters.get(..count).ok_or_else(|| error!(Model, "{name} needs {count} parameters"))?;
    Ok(parameters.iter().fold(y.op(op), |y, &parameter| y.and(parameter)))
}

fn fused_conv(n: &mut Site) -> Result<()> {
    let parameters: Vec<f64> = n.attrs.take_or("activation_params", vec![])?;
    let y = plus(convolved(n, "conv")?, n.optional(3));
    activated(n, y, &parameters).and_then(|y| n.give(y))
}

fn fused_gemm(n: &mut Site) -> Result<()> {
    let parameters: [Option<f64>; 2] =
        [n.attrs.take("activation_alpha")?, n.attrs.take("activation_beta")?];
    let (y, parameters) = (gemm_product(n)?, parameters.into_iter().flatten().collect::<Vec<_>>());
    activated(n, y, &parameters).and_then(|y| n.give(y))
}

fn fused_matmul(n: &mut Site) -> Result<()> {
    must_be_off(n, &["transBatchA", "transBatchB"])?;
    let mut operands = [n.input(0)?, n.input(1)?];
    for (operand, name) in operands.iter_mut().zip(["transA", "transB"]) {
        if n.attrs.take_or(name, false)? {
            *operand = matrix_transposed(*operand);
        }
    }
    let alpha: Option<f64> = n.attrs.take("alpha")?;
    n.give(operands[0].op("matmul").and(operands[1]).with("alpha", alpha))
}
