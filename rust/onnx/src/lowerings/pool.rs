//! Pooling.

use super::linear::window;
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("AveragePool", average_pool),
    ("GlobalAveragePool", |n| n.give(over_space(n.input(0)?, n.input(0)?, "mean"))),
    ("GlobalLpPool", global_lp_pool),
    ("GlobalMaxPool", |n| n.give(over_space(n.input(0)?, n.input(0)?, "max"))),
    ("LpPool", lp_pool),
    ("MaxPool", max_pool),
    ("MaxUnpool", max_unpool),
];

/// Reduces `values` over the spatial axes of `x`.
fn over_space<'a>(values: Var<'a>, x: Var<'a>, op: &'static str) -> Var<'a> {
    values.op(op).with("axes", x.axes(2, 0)).with("keepdims", true)
}

/// The kernel's shape, and the attributes that all pooling has.
pub fn geometry(n: &mut Site) -> Result<(Vec<i64>, Attrs)> {
    let kernel: Vec<i64> = n.attrs.take("kernel_shape")?;
    ensure!(kernel.len() <= shape::MAX_RANK, Model, "kernel_shape is too long");
    let attrs = window(n)?.with("kernel_shape", kernel.clone());
    Ok((kernel, attrs.with("ceil_mode", n.attrs.take_or("ceil_mode", false)?)))
}

/// Where `ceil_mode` lets a window overhang the padding, the standard's text does not say whether
/// `count_include_pad` counts the overhang. PyTorch, whose pools are never dilated, does not count it.
/// The standard's only test case of it is dilated, and does. Each is followed where it has a say.
fn average_pool(n: &mut Site) -> Result<()> {
    let (x, (kernel, attrs)) = (n.input(0)?, geometry(n)?);
    let count_padding = n.attrs.take_or("count_include_pad", false)?;
    let dilated = attrs.peek::<Vec<i64>>("dilations").iter().flatten().any(|&step| step > 1);
    if count_padding && dilated {
        return n.give(whole_window_mean(x, kernel.len(), attrs));
    }
    n.give(x.op("average_pool").with_all(attrs).with("count_include_pad", count_padding))
}

/// Divides each window's sum by the kernel's size.
fn whole_window_mean(x: Var, rank: usize, attrs: Attrs) -> Var {
    let floored = attrs.clone().with("count_include_pad", true).with("ceil_mode", false);
    if attrs.peek("ceil_mode") != Some(true) || attrs.peek::<String>("auto_pad").is_some() {
        return x.op("average_pool").with_all(floored);
    }
    // Pad until no window overhangs, then drop any that `ceil_mode` does not give.
    let strides: Vec<i64> = attrs.peek("strides").unwrap_or(vec![1; rank]);
    let mut pads = vec![0; rank + 4];
    pads.extend(strides.iter().map(|stride| stride.saturating_sub(1)));
    let means = x.op("pad").with("pads", pads).op("average_pool").with_all(floored);
    let sizes = x.op("max_pool").with_all(attrs).op("shape");
    means.op("slice").with("starts", vec![0; rank + 2]).with("ends", sizes)
}

fn max_pool(n: &mut Site) -> Result<()> {
    let (x, (kernel, attrs)) = (n.input(0)?, geometry(n)?);
    let column_major = n.attrs.take_or("storage_order", false)?;
    let pooled = x.op("max_pool").with_all(attrs);
    if !n.wants(1) {
        return n.give(pooled);
    }
    let outputs = pooled.with("indices", true).outputs(2);
    let (rank, mut place) = (kernel.len() as i64, outputs[1]);
    if column_major {
        let mut rest = place;
        place = place.filled(0);
        for size in (2..2 + rank).rev().map(|axis| x.dim(axis)) {
            place = place * size + rest.op("remainder").and(size);
            rest = rest.op("floor_divide").and(size);
        }
    }
    // ONNX counts from the start of the whole tensor.
    let planes = x.op("shape").with("end", 2);
    let starts = planes.op("prod").arange() * x.op("shape").with("start", 2).op("prod");
    let starts =
        starts.op("reshape").with("shape", planes).unsqueeze((2..2 + rank).collect::<Vec<_>>());
    n.give_all(&[outputs[0], place + starts])
}

fn max_unpool(n: &mut Site) -> Result<()> {
    let (x, indices, kernel): (_, _, Vec<i64>) =
        (n.input(0)?, n.input(1)?, n.attrs.take("kernel_shape")?);
    let rank = kernel.len();
    let strides = n.attrs.take_or("strides", vec![1i64; rank])?;
    let pads = n.attrs.take_or("pads", vec![0i64; 2 * rank])?;
    ensure!(strides.len() == rank && pads.len() == 2 * rank, Model, "the lists differ in length");
    let vector = |list: &[i64]| Ok::<_, Error>(n.builder.constant(Tensor::vector(list)?));
    let margin = vector(&kernel)? - vector(&pads[..rank])? - vector(&pads[rank..])?;
    let space = (x.op("shape").with("start", 2) - 1) * vector(&strides)? + margin;
    let inferred = x.op("shape").with("end", 2).concat(space, 0);
    let sizes = n.optional(2).present().unwrap_or(inferred);
    let zeros = n.builder.op("full").with("shape", sizes.op("prod")).with("value", 0).cast_like(x);
    let flat = zeros.op("scatter_elements").and(indices.reshape([-1])).and(x.reshape([-1]));
    n.give(flat.op("reshape").with("shape", sizes))
}

fn power(n: &mut Site) -> Result<f64> {
    let p: f64 = n.attrs.take_or("p", 2.0)?;
    ensure!(p > 0.0, Model, "p must be positive, not {p}");
    Ok(p)
}

fn global_lp_pool(n: &mut Site) -> Result<()> {
    let (x, p) = (n.input(0)?, power(n)?);
    let total = over_space(x.surely_widened()?.op("abs").op("pow").and(p), x, "sum");
    n.give(total.op("pow").and(1.0 / p).cast_like(x))
}

fn lp_pool(n: &mut Site) -> Result<()> {
    let (x, p, (kernel, attrs)) = (n.input(0)?, power(n)?, geometry(n)?);
    let mean =
        whole_window_mean(x.surely_widened()?.op("abs").op("pow").and(p), kernel.len(), attrs);
    let size: f64 = kernel.iter().map(|&taps| taps as f64).product();
    n.give((mean * size).op("pow").and(1.0 / p).cast_like(x))
}
