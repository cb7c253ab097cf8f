//! Matrix products and convolutions.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("CausalConvWithState", causal_conv),
    ("Conv", conv),
    ("ConvTranspose", conv_transpose),
    ("Det", |n| n.give(n.input(0)?.op("determinant"))),
    ("Einsum", einsum),
    ("Gemm", gemm),
    ("GroupedMatMul", grouped_matmul),
    ("MatMul", |n| n.give(n.input(0)?.op("matmul").and(n.input(1)?))),
];

/// Takes `strides`, `dilations`, `pads` and `auto_pad`, as the engine names them.
pub fn window(n: &mut Site) -> Result<Attrs> {
    let modes = [
        ("NOTSET", None),
        ("", None),
        ("SAME_UPPER", Some("same_upper")),
        ("SAME_LOWER", Some("same_lower")),
        ("VALID", Some("valid")),
    ];
    let mut attrs = attrs! {};
    if let Some(mode) = n.attrs.choice("auto_pad", &modes)? {
        attrs.set("auto_pad", mode);
    }
    for name in ["strides", "dilations", "pads"] {
        if let Some(list) = n.attrs.take::<Option<Vec<i64>>>(name)? {
            attrs.set(name, list);
        }
    }
    Ok(attrs)
}

/// As [`window`], with `group`. The weights give the kernel's shape, so `kernel_shape` must agree.
pub fn conv_attrs(n: &mut Site, weights: Var) -> Result<Attrs> {
    let stated: Option<Vec<usize>> = n.attrs.take("kernel_shape")?;
    if let (Some(stated), Some(weights)) = (stated, weights.constant_tensor()) {
        let agrees = weights.shape().get(2..) == Some(&stated);
        ensure!(agrees, Model, "kernel_shape {stated:?} does not fit the weights, {weights:?}");
    }
    Ok(window(n)?.with("groups", n.attrs.take_or::<usize>("group", 1)?))
}

pub fn convolved<'a>(n: &mut Site<'a, '_>, op: &'static str) -> Result<Var<'a>> {
    let (x, weights, bias) = (n.input(0)?, n.input(1)?, n.optional(2).present());
    Ok(x.op(op).and(weights).and_all(bias.as_slice()).with_all(conv_attrs(n, weights)?))
}

fn conv(n: &mut Site) -> Result<()> {
    convolved(n, "conv").and_then(|y| n.give(y))
}

fn conv_transpose(n: &mut Site) -> Result<()> {
    let padding: Option<Vec<i64>> = n.attrs.take("output_padding")?;
    let mut sizes: Option<Vec<i64>> = n.attrs.take("output_shape")?;
    // Some exporters list the batch and the channels too.
    if let Some(sizes) = &mut sizes
        && sizes.len() > 2
        && Some(sizes.len()) == n.input(1)?.fact().rank
    {
        sizes.drain(..2);
    }
    let y = convolved(n, "conv_transpose")?;
    n.give(y.with("output_padding", padding).with("output_shape", sizes))
}

fn causal_conv(n: &mut Site) -> Result<()> {
    let (x, weights) = (n.input(0)?, n.input(1)?);
    let dilation: i64 = n.attrs.take_or("dilation", 1)?;
    let silu = n.attrs.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let history = (weights.dim(2) - 1) * dilation;
    let joined = match n.optional(3).present() {
        Some(past) => past.concat(x, 2),
        None => x.op("pad").with("pads", n.builder.sizes(&[&history, &0])).with("axes", [2]),
    };
    // One more step, cut off below, leaves a window to convolve even when the input is empty.
    let longer = joined.op("pad").with("pads", [0, 1]).with("axes", [2]);
    let y = longer.op("conv").and(weights).and(n.optional(2)).with("groups", weights.dim(0));
    let y = y.with("dilations", [dilation]).with("activation", silu.then_some("silu"));
    n.give_all(&[y.slice(2, 0, -1), joined.slice(2, x.dim(2), i64::MAX)])
}

fn einsum(n: &mut Site) -> Result<()> {
    let equation: String = n.attrs.take("equation")?;
    n.give(n.input(0)?.op("einsum").and_all(&n.inputs(1)).with("equation", equation))
}

/// Swaps the last two axes; a vector stays as it is.
pub fn matrix_transposed(x: Var) -> Var {
    if let Some(rank) = x.fact().rank {
        let mut order: Vec<usize> = (0..rank).collect();
        order[rank.saturating_sub(2)..].reverse();
        return x.permute(order);
    }
    let order = x.op("shape").op("size").arange();
    x.permute(order.slice(0, 0, -2).concat(order.slice(0, -2, i64::MAX).op("flip"), 0))
}

pub fn gemm_product<'a>(n: &mut Site<'a, '_>) -> Result<Var<'a>> {
    let (mut a, mut b, c) = (n.input(0)?, n.input(1)?, n.optional(2).present());
    if n.opset < 7 {
        // It only permits what later opsets always do.
        n.attrs.take::<Option<bool>>("broadcast")?;
    }
    if n.attrs.take_or("transA", false)? {
        a = if n.opset < 29 { a.permute([1, 0]) } else { matrix_transposed(a) };
    }
    if n.attrs.take_or("transB", false)? {
        b = b.permute([1, 0]);
    }
    let (alpha, beta): (f64, f64) = (n.attrs.take_or("alpha", 1.0)?, n.attrs.take_or("beta", 1.0)?);
    let c = c.filter(|_| beta != 0.0);
    let dtype = n.input(0)?.fact().dtype.or(n.input(1)?.fact().dtype);
    if dtype.is_none_or(DType::is_integer) && (alpha != 1.0 || beta != 1.0) {
        let scaled = a.op("matmul").and(b) * alpha;
        return Ok(c.map_or(scaled, |c| scaled + c * beta).cast_like(n.input(0)?));
    }
    let bias = c.map(|c| if beta == 1.0 { c } else { c * beta });
    let product = a.op("matmul").and(b).and_all(bias.as_slice());
    Ok(product.with("alpha", (alpha != 1.0).then_some(alpha)))
}

fn gemm(n: &mut Site) -> Result<()> {
    gemm_product(n).and_then(|y| n.give(y))
}

fn grouped_matmul(n: &mut Site) -> Result<()> {
    let (x, weights, groups) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let weights =
        if n.attrs.take_or("transB", false)? { weights.permute([0, 2, 1]) } else { weights };
    n.give(x.op("grouped_matmul").and(weights).and(groups).and(n.optional(3)))
}
