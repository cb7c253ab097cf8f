//! onnxruntime's mixtures of experts: each token goes through the few small networks that a router
//! scores highest, and their results are averaged by those scores.

use super::prelude::*;

pub const OPS: &[Lowering] = &[("com.microsoft.MoE", moe), ("com.microsoft.QMoE", quantized_moe)];

/// Weights with one scale for each row are cut into blocks of this depth, which the kernel needs.
const ROW_BLOCK: i64 = 32;

/// One layer of every expert: the weights, as `grouped_matmul` takes them, and the biases.
#[derive(Clone, Copy)]
struct Layer<'a> {
    weights: Var<'a>,
    biases: Var<'a>,
    /// Whether the product may round its input to 8 bits.
    coarse: bool,
}

impl<'a> Layer<'a> {
    /// `[rows, depth]` through the experts `[rows, k]` gives `[rows, k, width]`.
    fn apply(self, rows: Var<'a>, experts: Var<'a>) -> Var<'a> {
        let product = rows.op("grouped_matmul").and(self.weights).and(experts).and(self.biases);
        product.with("coarse", self.coarse)
    }
}

fn moe(n: &mut Site) -> Result<()> {
    let layer = |first: usize| {
        let weights = n.optional(first).present()?.permute([0, 2, 1]);
        Some(Layer { weights, biases: n.optional(first + 1), coarse: false })
    };
    let (layers, normalize) = ([2, 4, 6].map(layer), normalizes(n)?);
    let (scores, experts) = best(n, n.input(1)?.cast(DType::F32).op("softmax").with("axis", -1))?;
    mix(n, layers, experts, if normalize { shares(scores) } else { scores })
}

fn quantized_moe(n: &mut Site) -> Result<()> {
    let kind: String = n.attrs.take_or("quant_type", "int".to_owned())?;
    ensure!(kind == "int", Unsupported, "quant_type {kind:?} is not supported");
    let prepacked: i64 = n.attrs.take_or("weights_prepacked", 0)?;
    ensure!(prepacked <= 0, Unsupported, "weights laid out for a GPU are not supported");
    let coarse = n.attrs.take_or::<i64>("accuracy_level", 0)? == 4;
    let usual: i64 = n.attrs.take_or("expert_weight_bits", 4)?;
    let block = n.attrs.take::<Option<i64>>("block_size")?.filter(|&block| block > 0);
    let mut layers = [None; 3];
    for (index, layer) in layers.iter_mut().enumerate() {
        let bits = n.attrs.take_or(&format!("fc{}_expert_weight_bits", index + 1), usual)?;
        ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "codes of {bits} bits are not supported");
        let (first, zeros) = (2 + 3 * index, n.optional(11 + index));
        if let Some(codes) = n.optional(first).present() {
            let weights = packed([codes, n.input(first + 1)?, zeros], bits, block);
            *layer = Some(Layer { weights, biases: n.optional(first + 2), coarse });
        }
    }
    let normalize = normalizes(n)?;
    let (logits, experts) = best(n, n.input(1)?.cast(DType::F32))?;
    let scores = match n.optional(14).present() {
        Some(given) => {
            let scores = given.cast(DType::F32).op("gather_elements").and(experts).with("axis", 1);
            if normalize { shares(scores) } else { scores }
        }
        // Unlike MoE, onnxruntime's QMoE always takes the softmax of the chosen experts alone.
        None => logits.op("softmax").with("axis", -1),
    };
    mix(n, layers, experts, scores)
}

/// Lays out codes `[experts, width, bytes]` for `nbits_matmul`, an object for each expert.
fn packed([mut codes, mut scales, mut zeros]: [Var; 3], bits: i64, block: Option<i64>) -> Var {
    let (builder, columns, depth) = (codes.builder, codes.dim(1), codes.dim(2) * (8 / bits));
    if block.is_none() {
        let blocks = (depth + (ROW_BLOCK - 1)).op("floor_divide").and(ROW_BLOCK);
        let missing = blocks * (ROW_BLOCK * bits / 8) - codes.dim(2);
        let shape = builder.sizes(&[&codes.dim(0), &columns, &blocks]);
        let spread = |x: Var<'_>| x.reshape([0, -1, 1]).op("broadcast_to").with("shape", shape).id;
        codes = codes.op("pad").with("pads", builder.sizes(&[&0, &missing])).with("axes", [2]);
        scales = builder.var(spread(scales));
        if let Some(bytes) = zeros.present() {
            let each = bytes.reshape([0, -1]).op("unpack_codes").with("bits", bits);
            zeros = builder.var(spread(each.with("count", columns).cast(DType::F32)));
        }
    }
    let packed = codes.op("pack_nbits_groups").and(scales).and(zeros).with("bits", bits);
    packed
        .with("depth", depth)
        .with("columns", columns)
        .with("block_size", block.unwrap_or(ROW_BLOCK))
}

fn normalizes(n: &mut Site) -> Result<bool> {
    let mixes = n.attrs.take_or("use_sparse_mixer", false)?;
    ensure!(!mixes, Unsupported, "use_sparse_mixer is not supported");
    n.attrs.take_or("normalize_routing_weights", false)
}

/// Each token's `k` highest scores, and whose they are.
fn best<'a>(n: &mut Site<'a, '_>, scores: Var<'a>) -> Result<(Var<'a>, Var<'a>)> {
    let k: i64 = n.attrs.take_or("k", 1)?;
    let rows = scores.reshape(n.builder.sizes(&[&-1, &scores.dim(-1)]));
    let found = rows.op("top_k").with("k", k).outputs(2);
    Ok((found[0], found[1]))
}

fn shares(scores: Var) -> Var {
    scores / scores.op("sum").with("axes", [1]).with("keepdims", true)
}

fn mix<'a>(
    n: &mut Site<'a, '_>,
    [first, second, third]: [Option<Layer<'a>>; 3],
    experts: Var<'a>,
    scores: Var<'a>,
) -> Result<()> {
    let (Some(first), Some(second)) = (first, second) else {
        bail!(Model, "the experts' weights are missing")
    };
    let (x, builder) = (n.input(0)?, n.builder);
    let flat = |x: Var<'a>| x.reshape(builder.sizes(&[&-1, &x.dim(-1)]));
    let (rows, count) = (flat(x), experts.dim(1));
    let hidden = activated(n, first.apply(rows, experts), third.map(|up| up.apply(rows, experts)))?;
    let results = second.apply(flat(hidden), experts.reshape([-1, 1]));
    let results = results.reshape(builder.sizes(&[&-1, &count, &x.dim(-1)]));
    let y = (results * scores.unsqueeze([2])).op("sum").with("axes", [1]).with("keepdims", false);
    n.give(y.reshape_like(x).cast_like(x))
}

/// What goes into the second layer, from the first and, if there is one, the third.
fn activated<'a>(n: &mut Site<'a, '_>, first: Var<'a>, third: Option<Var<'a>>) -> Result<Var<'a>> {
    let plain =
        [("relu", "relu"), ("gelu", "gelu_tanh"), ("silu", "silu"), ("identity", "identity")];
    let name: String = n.attrs.take_or("activation_type", "relu".to_owned())?;
    let (alpha, beta): (f64, f64) =
        (n.attrs.take_or("activation_alpha", 1.0)?, n.attrs.take_or("activation_beta", 0.0)?);
    let limit: f64 = n.attrs.take_or("swiglu_limit", f64::INFINITY)?;
    let fusion: i64 = n.attrs.take_or("swiglu_fusion", 0)?;
    let late = n.attrs.take_or("swiglu_limit_after_activation", false)?;
    if let Some(&(_, op)) = plain.iter().find(|known| known.0 == name) {
        return Ok(third.map_or(first.op(op), |up| first.op(op) * up));
    }
    ensure!(name == "swiglu", Unsupported, "activation_type {name:?} is not supported");
    let (gate, up) = match (third, fusion) {
        (Some(up), 0) => (first, up),
        (None, 0 | 1) => {
            let pairs = first.reshape(n.builder.sizes(&[
                &0,
                &0,
                &first.dim(2).op("floor_divide").and(2),
                &2,
            ]));
            (pairs.select(3, 0), pairs.select(3, 1))
        }
        (None, 2) => {
            let halves = first.op("split").with("axis", 2).with("count", 2).outputs(2);
            (halves[0], halves[1])
        }
        _ => bail!(Model, "swiglu_fusion {fusion} does not fit the weights"),
    };
    let capped = |x: Var<'a>| x.op("minimum").and(limit);
    let swish = |x: Var<'a>| x * (x * alpha).op("sigmoid");
    let gate = if late { capped(swish(gate)) } else { swish(capped(gate)) };
    Ok(gate * (up.op("clip").and(-limit).and(limit) + beta))
}
