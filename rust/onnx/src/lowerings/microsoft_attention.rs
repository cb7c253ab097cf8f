//! onnxruntime's attention ops.

use super::attention::{
    after, heads, in_heads, merge_heads, nonzero, required_heads, rotated, scores, split_heads,
};
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("com.microsoft.Attention", attention),
    ("com.microsoft.GroupQueryAttention", group_query_attention),
    ("com.microsoft.MultiHeadAttention", multi_head_attention),
    ("com.microsoft.RotaryEmbedding", rotary_embedding),
];

/// Attention under an integer mask and a bias, either of which may be absent, after `past`
/// positions. Gives the result, and the scores before the softmax if output 3 asks for them.
fn attended<'a>(
    n: &mut Site<'a, '_>,
    [q, k, v]: [Var<'a>; 3],
    [mask, bias]: [Var<'a>; 2],
    past: Option<Var<'a>>,
) -> Result<[Var<'a>; 2]> {
    let fill = n.attrs.take_or("mask_filter_value", -10000.0)?;
    let (scale, causal) = (nonzero(n, "scale")?, n.attrs.take_or("unidirectional", false)?);
    let mask = mask.present().map(|mask| mask.op("padding_bias").and(k).with("fill", fill));
    let bias = mask.into_iter().chain(bias.present()).reduce(|mask, bias| mask + bias);
    let (bias, past) = (bias.unwrap_or(n.builder.absent()), past.unwrap_or(n.builder.sizes(&[&0])));
    // Onnxruntime lets the last query see every key, even if there are more keys than queries.
    let visible = || q.op("attention_mask").and_all(&[k, bias, past]).with("last_sees_all", true);
    let mask = if causal { Some(visible().with("causal", true)) } else { bias.present() };
    let offset = causal.then(|| (k.dim(2) - q.dim(2)).op("maximum").and(past));
    let y = q.op("attention").and_all(&[k, v]).and_all(mask.as_slice()).with("scale", scale);
    let y = offset.map_or(y, |offset| y.with("causal", true).with("causal_offset", offset));
    let scores = n.wants(3).then(|| {
        let mask = if causal { visible().with("right", 0) } else { bias };
        scores(q, k, scale).op("add_mask").and(mask)
    });
    Ok([merge_heads(y), scores.unwrap_or(n.builder.absent())])
}

fn attention(n: &mut Site) -> Result<()> {
    let projected =
        n.input(0)?.op("matmul").and(n.input(1)?).and_all(n.optional(2).present().as_slice());
    let rest = [3, 4, 5, 6].map(|index| n.optional(index));
    attend_with_buffer(n, projected, rest)
}

/// `projected` holds the queries, keys and values side by side.
pub fn attend_projected<'a>(
    n: &mut Site<'a, '_>,
    projected: Var<'a>,
    [mask, past, bias]: [Var<'a>; 3],
) -> Result<()> {
    attend_with_buffer(n, projected, [mask, past, bias, n.builder.absent()])
}

/// `filled` is how much of `past` is in use, if that is a buffer of a fixed length.
fn attend_with_buffer<'a>(
    n: &mut Site<'a, '_>,
    projected: Var<'a>,
    [mask, past, bias, filled]: [Var<'a>; 4],
) -> Result<()> {
    let (heads, sizes) =
        (required_heads(n, "num_heads")?, n.attrs.take::<Option<Vec<i64>>>("qkv_hidden_sizes")?);
    let parts = projected.op("split").with("axis", 2).with("count", sizes.is_none().then_some(3));
    let parts = parts.with("sizes", sizes).outputs(3);
    let [mut q, mut k, mut v] = [0, 1, 2].map(|index| split_heads(parts[index], heads));
    let is_buffer = n.attrs.take_or("past_present_share_buffer", false)? && !past.is_absent();
    ensure!(!is_buffer || !filled.is_absent(), Model, "a shared buffer needs past_sequence_length");
    let start = past.present().map(|past| if is_buffer { one_size(filled) } else { past.dim(3) });
    let rotated_size = n.attrs.take_or::<usize>("rotary_embedding_dim", 0)? as i64;
    if n.attrs.take_or("do_rotary", false)? {
        let size = if rotated_size > 0 { n.builder.sizes(&[&rotated_size]) } else { q.dim(3) };
        let tables = rotary_tables(start, q.dim(2), size);
        [q, k] = [q, k].map(|x| x.op("rotary").and_all(&tables));
    }
    let is_kept = start.is_some() || n.wants(1);
    let mut present = if is_kept { k.op("stack").and(v) } else { n.builder.absent() };
    if let Some(start) = start {
        let used = if is_buffer {
            let items =
                |x: Var<'a>| x.reshape(n.builder.sizes(&[&-1, &x.op("shape").slice(0, 2, 5)]));
            let buffer = items(past).op("append_cache").and_all(&[items(present), start]);
            present = buffer.reshape_like(past);
            present.slice(3, 0, start + q.dim(2))
        } else {
            present = past.concat(present, 3);
            present
        };
        [k, v] = [0, 1].map(|index| used.select(0, index));
    }
    let [y, _] = attended(n, [q, k, v], [mask, bias], start)?;
    n.give_all(&[y, present])
}

/// An integer tensor of one element, as `dim` gives a size.
fn one_size(count: Var) -> Var {
    count.cast(DType::I64).reshape([1])
}

/// The cosines and sines of GPT-NeoX for `length` positions from `start`, with a base of 10,000.
fn rotary_tables<'a>(start: Option<Var<'a>>, length: Var<'a>, size: Var<'a>) -> [Var<'a>; 2] {
    let positions = start.map_or(length.arange(), |start| length.arange() + start);
    let pairs = size.op("floor_divide").and(2).arange().cast(DType::F64);
    let rates = (pairs * (-2.0 * 10000f64.ln()) / size.cast(DType::F64)).op("exp");
    let angles = positions.cast(DType::F64).unsqueeze([1]) * rates;
    [angles.op("cos"), angles.op("sin")]
}

/// The queries, keys and values in heads, with their bias.
fn separate_heads<'a>(n: &mut Site<'a, '_>) -> Result<[Var<'a>; 3]> {
    let heads = required_heads(n, "num_heads")?;
    // Packed inputs are `[batch, length, heads, parts, size]`.
    let part = |packed: Var<'a>, index| packed.select(3, index).reshape([0, 0, -1]);
    let mut inputs = match (n.input(0)?, n.optional(1).present(), n.optional(2).present()) {
        (q, Some(k), Some(v)) => [q, k, v],
        (q, Some(packed), None) => [q, part(packed, 0), part(packed, 1)],
        (packed, None, None) => [0, 1, 2].map(|index| part(packed, index)),
        _ => bail!(Model, "values need keys"),
    };
    let hidden = inputs[0].dim(2);
    for (index, x) in inputs.iter_mut().enumerate() {
        let split = in_heads(*x, Some(heads))?;
        *x = n.optional(3).present().map_or(split, |bias| {
            let end =
                if index == 2 { i64::MAX.into() } else { Param::from(hidden * (index as i64 + 1)) };
            let part = bias
                .slice(0, hidden * index as i64, end)
                .reshape(n.builder.sizes(&[&heads, &[1, -1]]));
            // Keys and values that come in heads are a cache, which has its bias already.
            split + part * x.op("shape").op("size").op("equal").and(3).cast_like(bias)
        });
    }
    Ok(inputs)
}

fn multi_head_attention(n: &mut Site) -> Result<()> {
    let ([q, k, v], past) = (separate_heads(n)?, [n.optional(6), n.optional(7)]);
    let (filled, beams) = (n.optional(8).present(), n.optional(9).present());
    let (start, present, used) = match past[0].present().and(filled) {
        Some(filled) => {
            let start = one_size(filled);
            let present = [(past[0], k), (past[1], v)]
                .map(|(past, new)| past.op("append_cache").and_all(&[new, start]));
            let used = present.map(|cache| cache.slice(2, 0, start + k.dim(2)));
            let followed = |beams| used.map(|cache| along_beams(cache, beams, start));
            (Some(start), present, beams.map_or(used, followed))
        }
        None => {
            let present = [after(past[0], k), after(past[1], v)];
            (past[0].present().map(|past| past.dim(2)), present, present)
        }
    };
    let masks = [n.optional(4), n.optional(5)];
    let [y, scores] = attended(n, [q, used[0], used[1]], masks, start)?;
    n.give_all(&[y, present[0], present[1], scores])
}

/// The cache as each beam of a search sees it. `beams` is `[batch, width, positions]`, and says which
/// beam of the same item holds each of the first `count` positions.
fn along_beams<'a>(cache: Var<'a>, beams: Var<'a>, count: Var<'a>) -> Var<'a> {
    let first_beams = (beams.dim(0).arange() * beams.dim(1)).reshape([-1, 1, 1]);
    let rows = beams.slice(2, 0, count).cast(DType::I64) + first_beams;
    let rows =
        rows.op("reshape").with("shape", cache.builder.sizes(&[&cache.dim(0), &1, &count, &1]));
    let earlier = cache.slice(2, 0, count);
    let earlier = earlier.op("gather_elements").and(rows.op("broadcast_like").and(earlier));
    earlier.with("axis", 0).concat(cache.slice(2, count, i64::MAX), 2)
}

/// Positions `[batch, length]`, from themselves or from the first of all.
fn all_positions<'a>(given: Var<'a>, length: Var<'a>) -> Var<'a> {
    let single = given.op("size").op("equal").and(1).cast(DType::I64);
    given + length.arange().unsqueeze([0]) * single
}

fn rotary_embedding(n: &mut Site) -> Result<()> {
    // Onnxruntime defines no effect for a scale, and packed batches only relax its shape checks.
    n.attrs.take::<Option<f64>>("scale")?;
    n.attrs.take::<Option<bool>>("is_packed_batching")?;
    let (x, tables) = (n.input(0)?, [n.input(2)?, n.input(3)?]);
    let implied = x.dim(2).op("floor_divide").and(tables[0].dim(1) * 2);
    let heads = heads(n, "num_heads")?.unwrap_or(implied);
    let positions = all_positions(n.input(1)?, x.dim(-2));
    rotated(n, Some(heads), tables.map(|table| table.op("gather").and(positions)))
        .and_then(|y| n.give(y))
}

/// The queries, keys and values in heads, from three inputs or from one that holds them all.
fn grouped_heads<'a>(n: &mut Site<'a, '_>) -> Result<[Var<'a>; 3]> {
    let (query_heads, key_heads) =
        (required_heads(n, "num_heads")?, required_heads(n, "kv_num_heads")?);
    if let Some(key) = n.optional(1).present() {
        return Ok([
            split_heads(n.input(0)?, query_heads),
            split_heads(key, key_heads),
            split_heads(n.input(2)?, key_heads),
        ]);
    }
    let all = split_heads(n.input(0)?, query_heads + key_heads * 2).op("split").with("axis", 1);
    let parts =
        all.with("sizes", n.builder.sizes(&[&query_heads, &key_heads, &key_heads])).outputs(3);
    Ok([parts[0], parts[1], parts[2]])
}

fn group_query_attention(n: &mut Site) -> Result<()> {
    for name in ["kv_cache_bit_width", "qk_output"] {
        ensure!(n.attrs.take_or::<i64>(name, 0)? <= 0, Unsupported, "{name} is not supported");
    }
    for name in ["k_quant_type", "v_quant_type"] {
        let kind = n.attrs.take::<Option<String>>(name)?;
        ensure!(kind.is_none_or(|kind| kind == "NONE"), Unsupported, "{name} is not supported");
    }
    ensure!(!n.wants(3), Unsupported, "output 3 is not supported");
    let [mut q, mut k, v] = grouped_heads(n)?;
    let shared_epsilon = n.attrs.take_or("qk_norm_epsilon", 1e-6)?;
    for (x, index, name) in [(&mut q, 14, "q_norm_epsilon"), (&mut k, 15, "k_norm_epsilon")] {
        let epsilon = n.attrs.take_or(name, shared_epsilon)?;
        if let Some(weight) = n.optional(index).present() {
            *x = x.op("rms_norm").and(weight).with("axes", [-1]).with("epsilon", epsilon);
        }
    }
    let tables = [n.optional(7), n.optional(8)];
    let tables = match n.attrs.take_or("do_rotary", false)? {
        true => [n.input(7)?, n.input(8)?],
        false => tables.map(|_| n.builder.absent()),
    };
    // A smooth softmax has one more score, of zero.
    let smooth = n.attrs.take_or::<i64>("smooth_softmax", 0)? == 1;
    let sinks = match n.optional(11) {
        sinks if sinks.is_absent() && smooth => n.builder.constant(Tensor::scalar(0f32)?),
        sinks => sinks,
    };
    let window: i64 = n.attrs.take_or("local_window_size", -1)?;
    let attrs = attrs! {
        causal: n.attrs.take_or("causal", true)?,
        interleaved: n.attrs.take_or("rotary_interleaved", false)?,
        evicts: n.attrs.take_or("sliding_window_cache", false)?,
    };
    let step = q.op("cached_attention").and_all(&[k, v, n.optional(3), n.optional(4)]);
    let step = step.and_all(&[n.input(5)?, n.input(6)?]).and_all(&tables);
    let step = step.and_all(&[n.optional(9), n.optional(10), sinks, n.optional(16)]);
    let step = step.with_all(attrs).with("window", (window >= 0).then_some(window));
    let step = step.with("scale", nonzero(n, "scale")?).with("softcap", nonzero(n, "softcap")?);
    let outputs = step.outputs(3);
    n.give_all(&[merge_heads(outputs[0]), outputs[1], outputs[2]])
}
