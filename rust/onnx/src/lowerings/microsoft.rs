//! onnxruntime's fused activations, norms and products.

use super::elementwise::{composed, swish, unary};
use super::linear::{convolved, gemm_product, matrix_transposed};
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

/// Gives `y` after the activation that the node names, whose own attributes are all that is left.
fn give_activated<'a>(n: &mut Site<'a, '_>, y: Var<'a>) -> Result<()> {
    const ACTIVATIONS: &str = "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid \
        Softplus Softsign Tanh ThresholdedRelu";
    // In this opset, the bounds of Clip are attributes too.
    const OPSET: i64 = 10;
    let Some(name) = n.attrs.take::<Option<String>>("activation")? else { return n.give(y) };
    let known = ACTIVATIONS.split(' ').any(|known| known == name);
    ensure!(known, Unsupported, "activation {name:?} is not supported");
    let outputs = n.lower_as(&name, OPSET, vec![y])?;
    n.give_all(&outputs)
}

fn fused_conv(n: &mut Site) -> Result<()> {
    let y = plus(convolved(n, "conv")?, n.optional(3));
    let names: &[_] = match n.attrs.peek::<String>("activation").as_deref() {
        Some("Clip") => &["min", "max"],
        Some("HardSigmoid") => &["alpha", "beta"],
        Some("Elu" | "LeakyRelu") => &["alpha"],
        _ => &[],
    };
    for (&name, value) in
        names.iter().zip(n.attrs.take_or::<Vec<f64>>("activation_params", vec![])?)
    {
        n.attrs.set(name, value);
    }
    give_activated(n, y)
}

fn fused_gemm(n: &mut Site) -> Result<()> {
    let y = gemm_product(n)?;
    for name in ["activation_alpha", "activation_beta", "activation_gamma"] {
        if let Some(value) = n.attrs.take::<Option<f64>>(name)? {
            n.attrs.set(name.trim_start_matches("activation_"), value);
        }
    }
    give_activated(n, y)
}

fn fused_matmul(n: &mut Site) -> Result<()> {
    let mut operands = [n.input(0)?, n.input(1)?];
    let switches = [["transBatchA", "transA"], ["transBatchB", "transB"]];
    for (operand, [batch_after_rows, transposed]) in operands.iter_mut().zip(switches) {
        if n.attrs.take_or(batch_after_rows, false)? {
            let axes = operand.op("shape").op("size").arange();
            let order = n.builder.sizes(&[&axes.slice(0, 1, -1), &0, &axes.slice(0, -1, i64::MAX)]);
            *operand = operand.permute(order);
        }
        if n.attrs.take_or(transposed, false)? {
            *operand = matrix_transposed(*operand);
        }
    }
    let alpha: Option<f64> = n.attrs.take("alpha")?;
    n.give(operands[0].op("matmul").and(operands[1]).with("alpha", alpha))
}
