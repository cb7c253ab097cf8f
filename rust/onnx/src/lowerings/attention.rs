//! The standard's attention ops and rotary embeddings.

use super::control::check_arity;
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("Attention", attention),
    ("LinearAttention", linear_attention),
    ("RotaryEmbedding", rotary_embedding),
    ("ai.onnx.preview.FlexAttention", flex_attention),
];

const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];

/// The shape `[batch, length, heads, size]` for `[batch, length, heads * size]`.
fn unpacked_shape<'a>(x: Var<'a>, heads: Var<'a>) -> Var<'a> {
    x.builder.sizes(&[&[0, 0], &heads, &x.dim(2).op("floor_divide").and(heads)])
}

fn unpacked<'a>(x: Var<'a>, heads: Var<'a>) -> Var<'a> {
    x.reshape(unpacked_shape(x, heads))
}

/// The reverse of [`unpacked`].
fn packed(y: Var) -> Var {
    y.reshape(y.builder.sizes(&[&[0, 0], &(y.dim(2) * y.dim(3))]))
}

/// `[batch, length, heads * size]` as `[batch, heads, length, size]`.
pub fn split_heads<'a>(x: Var<'a>, heads: Var<'a>) -> Var<'a> {
    unpacked(x, heads).permute(SWAP_HEADS)
}

pub fn merge_heads(y: Var) -> Var {
    packed(y.permute(SWAP_HEADS))
}

/// `three` if `x` has three axes when the graph runs, else `four`.
fn by_rank<'a>(x: Var<'a>, three: Var<'a>, four: Var<'a>) -> Var<'a> {
    x.op("shape").op("size").op("equal").and(3).choose(three, four)
}

fn head_order(x: Var) -> Var {
    by_rank(x, x.builder.sizes(&[&SWAP_HEADS]), x.builder.sizes(&[&[0, 1, 2, 3]]))
}

/// As [`split_heads`], except that a value which already has four axes stays as it is.
pub fn in_heads<'a>(x: Var<'a>, heads: Option<Var<'a>>) -> Result<Var<'a>> {
    Ok(match (x.fact().rank, heads) {
        (Some(3), None) => bail!(Model, "inputs with three axes need a count of heads"),
        (Some(3), Some(heads)) => split_heads(x, heads),
        (None, Some(heads)) => {
            let sizes = by_rank(x, unpacked_shape(x, heads), x.builder.sizes(&[&[0; 4]]));
            x.reshape(sizes).permute(head_order(x))
        }
        _ => x,
    })
}

/// Undoes what [`in_heads`] did to `x` on a result.
fn out_of_heads<'a>(y: Var<'a>, x: Var<'a>, heads: Option<Var<'a>>) -> Var<'a> {
    match (x.fact().rank, heads) {
        (Some(3), _) => merge_heads(y),
        (None, Some(_)) => {
            let merged = y.builder.sizes(&[&[0, 0], &(y.dim(1) * y.dim(3)), &0]);
            let sizes = by_rank(x, merged, y.builder.sizes(&[&[0; 4]]));
            y.permute(head_order(x)).reshape(sizes.slice(0, 0, x.op("shape").op("size")))
        }
        _ => y,
    }
}

/// Takes an attribute that counts heads, where 0 is the same as none.
pub fn heads<'a>(n: &mut Site<'a, '_>, name: &str) -> Result<Option<Var<'a>>> {
    let count = n.attrs.take_or::<usize>(name, 0)? as i64;
    Ok((count > 0).then(|| n.builder.sizes(&[&count])))
}

pub fn required_heads<'a>(n: &mut Site<'a, '_>, name: &str) -> Result<Var<'a>> {
    heads(n, name)?.ok_or_else(|| error!(Model, "{name} is required"))
}

/// Takes a number, where 0 is the same as none.
pub fn nonzero(n: &mut Site, name: &str) -> Result<Option<f64>> {
    Ok(n.attrs.take::<Option<f64>>(name)?.filter(|&number| number != 0.0))
}

pub fn after<'a>(past: Var<'a>, new: Var<'a>) -> Var<'a> {
    past.present().map_or(new, |past| past.concat(new, 2))
}

/// Each head of keys or values once for every query head that it serves.
fn for_each_head<'a>(x: Var<'a>, q: Var<'a>) -> Var<'a> {
    x.op("repeat").and(q.dim(1).op("floor_divide").and(x.dim(1))).with("axis", 1)
}

pub fn scores<'a>(q: Var<'a>, k: Var<'a>, scale: Option<f64>) -> Var<'a> {
    let product = q.op("matmul").and(for_each_head(k, q).permute([0, 1, 3, 2]));
    match scale {
        Some(scale) => product.with("alpha", scale),
        None => product.with("alpha", q.dim(3).cast(DType::F64).op("rsqrt")),
    }
}

fn window(n: &mut Site, name: &str) -> Result<Option<i64>> {
    let size = n.attrs.take_or(name, -1)?;
    ensure!(size >= -1, Model, "{name} must be -1 or more, not {size}");
    Ok((size >= 0).then_some(size))
}

fn attention(n: &mut Site) -> Result<()> {
    let (query, mask, past_key, counts) =
        (n.input(0)?, n.optional(3), n.optional(4), n.optional(6));
    ensure!(
        past_key.is_absent() == n.optional(5).is_absent(),
        Model,
        "needs both caches or neither"
    );
    let (query_heads, key_heads) = (heads(n, "q_num_heads")?, heads(n, "kv_num_heads")?);
    let q = in_heads(query, query_heads)?;
    let k = after(past_key, in_heads(n.input(1)?, key_heads)?);
    let v = after(n.optional(5), in_heads(n.input(2)?, key_heads)?);
    let (scale, softcap) =
        (n.attrs.take::<Option<f64>>("scale")?, nonzero(n, "softcap")?.filter(|&cap| cap > 0.0));
    let causal = n.attrs.take_or("is_causal", false)?;
    let (left, right) = (window(n, "left_window_size")?, window(n, "right_window_size")?);
    // The engine's softmax is in float32 or the inputs' type, whichever is better.
    let double = n.attrs.take::<Option<DType>>("softmax_precision")? == Some(DType::F64);
    let wide = |x| if double { Var::cast(x, DType::F64) } else { x };
    let stage: usize = n.attrs.take_or("qk_matmul_output_mode", 0)?;
    ensure!(stage < 4, Model, "there is no qk_matmul_output_mode {stage}");
    let position = match (past_key.present(), counts.present()) {
        (Some(past), _) => past.dim(2),
        (_, Some(counts)) => counts - q.dim(2),
        _ => n.builder.sizes(&[&0]),
    };
    let visible = || {
        let mask = q.op("attention_mask").and_all(&[k, mask, position, counts]);
        mask.with("left", left).with("stretch", n.opset < 24)
    };
    let plain = mask.is_absent() && counts.is_absent() && left.or(right).is_none();
    let visible_here = (!plain).then(|| visible().with("right", right).with("causal", causal));
    let y = wide(q).op("attention").and_all(&[wide(k), wide(v)]).and_all(visible_here.as_slice());
    let y = y.with("scale", scale).with("softcap", softcap).with("causal", causal);
    let y = if causal { y.with("causal_offset", position.op("max")) } else { y };
    let mixed =
        double || query.fact().dtype.is_none() || query.fact().dtype != n.input(2)?.fact().dtype;
    let y = if mixed { y.cast_like(query) } else { y };
    let mut outputs = vec![out_of_heads(y, query, query_heads), k, v];
    if n.wants(3) {
        let raw = scores(q.cast(DType::F64), k.cast(DType::F64), scale);
        let capped = softcap.map_or(raw, |cap| (raw / cap).op("tanh") * cap);
        let masked = capped
            .op("add_mask")
            .and(visible().with("right", if causal { Some(0) } else { right }));
        let unseen = masked
            .op("max")
            .with("axes", [-1])
            .with("keepdims", true)
            .op("equal")
            .and(f64::NEG_INFINITY);
        let weights = unseen.choose(0, masked.op("softmax").with("axis", -1));
        outputs.push([raw, capped, masked, weights][stage].cast_like(query));
    }
    n.give_all(&outputs)
}

fn flex_attention(n: &mut Site) -> Result<()> {
    let (q, k, v, scale) = (n.input(0)?, n.input(1)?, n.input(2)?, n.attrs.take("scale")?);
    let usual = q.fact().dtype.map_or(DType::F32, DType::computed_as);
    let precision = n.attrs.take_or("softmax_precision", usual)?;
    let mut modified = |x, name| match n.optional_body(name)? {
        Some((body, _)) => {
            check_arity(&body, 1, 1)?;
            Ok::<_, Error>(Var::op(x, "run_body").and_all(&body.captures).with("body", body))
        }
        None => Ok(x),
    };
    let scores = modified(scores(q.widened(), k.widened(), scale).cast(precision), "score_mod")?;
    let weights = modified(scores.op("softmax").with("axis", -1), "prob_mod")?;
    n.give(weights.op("matmul").and(for_each_head(v.widened(), q)).cast_like(q))
}

fn linear_attention(n: &mut Site) -> Result<()> {
    let (query, past) = (n.input(0)?, n.optional(3));
    let (query_heads, key_heads) =
        (required_heads(n, "q_num_heads")?, required_heads(n, "kv_num_heads")?);
    let value_heads = heads(n, "v_num_heads")?.unwrap_or(key_heads);
    let rules = [
        ("gated_delta", [true, true]),
        ("gated", [true, false]),
        ("delta", [false, true]),
        ("linear", [false, false]),
    ];
    let (needed, [decay, rate]) =
        (n.attrs.choice("update_rule", &rules)?, [4, 5].map(|index| n.optional(index)));
    ensure!(
        needed == [decay, rate].map(|x| !x.is_absent()),
        Model,
        "decay and beta do not fit the update_rule"
    );
    // A hint that does not change the result.
    n.attrs.take::<Option<i64>>("chunk_size")?;
    let inputs = [
        unpacked(n.input(1)?, key_heads),
        unpacked(n.input(2)?, value_heads),
        past,
        decay.present().map_or(decay, |decay| unpacked(decay, value_heads)),
        rate.present().map_or(rate, |rate| rate.unsqueeze([3])),
    ];
    let run = unpacked(query, query_heads).op("linear_attention").and_all(&inputs);
    let outputs = run.with("scale", nonzero(n, "scale")?).with("history", n.wants(2)).outputs(3);
    let state = |index: usize| outputs[index].cast_like(past.present().unwrap_or(query));
    n.give_all(&[packed(outputs[0]).cast_like(query), state(1), state(2)])
}

/// Rotates `x`, which [`in_heads`] takes, by cosines and sines of shape `[batch, length, pairs]`.
pub fn rotated<'a>(
    n: &mut Site<'a, '_>,
    heads: Option<Var<'a>>,
    tables: [Var<'a>; 2],
) -> Result<Var<'a>> {
    let (x, size) = (n.input(0)?, n.attrs.take_or::<usize>("rotary_embedding_dim", 0)?);
    let tables = tables
        .map(|table| if size > 0 { table.slice(-1, 0, size / 2) } else { table }.unsqueeze([1]));
    let y = in_heads(x, heads)?.op("rotary").and_all(&tables);
    Ok(out_of_heads(y.with("interleaved", n.attrs.take_or("interleaved", false)?), x, heads))
}

fn rotary_embedding(n: &mut Site) -> Result<()> {
    let (heads, positions) = (heads(n, "num_heads")?, n.optional(3).present());
    let tables = [n.input(1)?, n.input(2)?]
        .map(|table| positions.map_or(table, |at| table.op("gather").and(at)));
    rotated(n, heads, tables).and_then(|y| n.give(y))
}
