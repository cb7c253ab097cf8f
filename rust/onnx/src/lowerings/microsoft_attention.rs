//! onnxruntime's attention ops.

use super::attention::{
    after, heads, in_heads, merge_heads, nonzero, required_heads, rotated, split_heads,
};
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("com.microsoft.Attention", attention),
    ("com.microsoft.GroupQueryAttention", group_query_attention),
    ("com.microsoft.MultiHeadAttention", multi_head_attention),
    ("com.microsoft.RotaryEmbedding", rotary_embedding),
];

/// Takes switches whose other settings are not supported.
fn must_be_off(n: &mut Site, names: &[&str]) -> Result<()> {
    for name in names {
        ensure!(n.attrs.take_or::<i64>(name, 0)? <= 0, Unsupported, "{name} is not supported");
    }
    Ok(())
}

fn refuse_output(n: &Site, index: usize) -> Result<()> {
    ensure!(!n.wants(index), Unsupported, "output {index} is not supported");
    Ok(())
}

/// Attention under an integer mask and a bias, either of which may be absent.
fn attended<'a>(
    n: &mut Site<'a, '_>,
    [q, k, v]: [Var<'a>; 3],
    mask: Var<'a>,
    bias: Var<'a>,
    past: Option<Var<'a>>,
) -> Result<Var<'a>> {
    let fill = n.attrs.take_or("mask_filter_value", -10000.0)?;
    let mask = mask.present().map(|mask| mask.op("padding_bias").and(k).with("fill", fill));
    let bias = mask.into_iter().chain(bias.present()).reduce(|mask, bias| mask + bias);
    let causal = n.attrs.take_or("unidirectional", false)?;
    let y = q.op("attention").and_all(&[k, v]).and_all(bias.as_slice()).with("causal", causal);
    let y = y.with("scale", nonzero(n, "scale")?);
    Ok(merge_heads(match past {
        Some(past) if causal => y.with("causal_offset", past.dim(2)),
        _ => y.with("causal_offset", causal.then_some(0)),
    }))
}

fn attention(n: &mut Site) -> Result<()> {
    let projected =
        n.input(0)?.op("matmul").and(n.input(1)?).and_all(n.optional(2).present().as_slice());
    let rest = [3, 4, 5].map(|index| n.optional(index));
    attend_projected(n, projected, rest)
}

/// `projected` holds the queries, keys and values side by side.
pub fn attend_projected<'a>(
    n: &mut Site<'a, '_>,
    projected: Var<'a>,
    [mask, past, bias]: [Var<'a>; 3],
) -> Result<()> {
    must_be_off(n, &["do_rotary", "past_present_share_buffer", "rotary_embedding_dim"])?;
    let (heads, sizes) =
        (required_heads(n, "num_heads")?, n.attrs.take::<Option<Vec<i64>>>("qkv_hidden_sizes")?);
    let parts = projected.op("split").with("axis", 2).with("count", sizes.is_none().then_some(3));
    let parts = parts.with("sizes", sizes).outputs(3);
    let [q, k, v] = [0, 1, 2].map(|index| split_heads(parts[index], heads));
    let past = past.present().map(|past| [0, 1].map(|index| past.select(0, index)));
    let [k, v] = past.map_or([k, v], |past| [after(past[0], k), after(past[1], v)]);
    let mut outputs = vec![attended(n, [q, k, v], mask, bias, past.map(|past| past[0]))?];
    outputs.extend(n.wants(1).then(|| k.op("stack").and(v)));
    n.give_all(&outputs)
}

fn multi_head_attention(n: &mut Site) -> Result<()> {
    refuse_output(n, 3)?;
    ensure!(!n.optional(2).is_absent(), Unsupported, "packed keys and values are not supported");
    let (heads, mut inputs) =
        (required_heads(n, "num_heads")?, [n.input(0)?, n.input(1)?, n.input(2)?]);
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
    let ([q, k, v], past) = (inputs, n.optional(6));
    let (k, v) = (after(past, k), after(n.optional(7), v));
    let y = attended(n, [q, k, v], n.optional(4), n.optional(5), past.present())?;
    n.give_all(&[y, k, v])
}

/// Positions `[batch, length]`, from themselves or from the first of all.
fn all_positions<'a>(given: Var<'a>, length: Var<'a>) -> Var<'a> {
    let single = given.op("size").op("equal").and(1).cast(DType::I64);
    given + length.arange().unsqueeze([0]) * single
}

fn rotary_embedding(n: &mut Site) -> Result<()> {
    must_be_off(n, &["is_packed_batching"])?;
    ensure!(n.attrs.take_or("scale", 1.0)? == 1.0, Unsupported, "scale is not supported");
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
    must_be_off(n, &["kv_cache_bit_width", "qk_output", "sliding_window_cache", "smooth_softmax"])?;
    for name in ["k_quant_type", "v_quant_type"] {
        let kind = n.attrs.take::<Option<String>>(name)?;
        ensure!(kind.is_none_or(|kind| kind == "NONE"), Unsupported, "{name} is not supported");
    }
    refuse_output(n, 3)?;
    let [mut q, mut k, v] = grouped_heads(n)?;
    let shared_epsilon = n.attrs.take_or("qk_norm_epsilon", 1e-6)?;
    for (x, index, name) in [(&mut q, 14, "q_norm_epsilon"), (&mut k, 15, "k_norm_epsilon")] {
        let epsilon = n.attrs.take_or(name, shared_epsilon)?;
        if let Some(weight) = n.optional(index).present() {
            *x = x.op("rms_norm").and(weight).with("axes", [-1]).with("epsilon", epsilon);
        }
    }
    let (length, total) = (q.dim(2), n.input(6)?.cast(DType::I64));
    let counts = n.input(5)?.cast(DType::I64).reshape([-1]) + 1;
    // The items of a first prompt are padded on the right, so each starts at 0.
    let first_prompt = total.op("equal").and(length);
    let starts = first_prompt.choose(0, counts - length);
    let (tables, given) = ([n.optional(7), n.optional(8)], n.optional(9).present());
    let interleaved = n.attrs.take_or("rotary_interleaved", false)?;
    if n.attrs.take_or("do_rotary", false)? {
        let counted = starts.unsqueeze([1]) + length.arange();
        let positions = given.map_or(counted, |given| all_positions(given, length));
        let tables = tables.map(|table| table.op("gather").and(positions).unsqueeze([1]));
        [q, k] = [q, k].map(|x| x.op("rotary").and_all(&tables).with("interleaved", interleaved));
    }
    let caches = [(3, k), (4, v)].map(|(past, new)| {
        n.optional(past).op("append_cache").and_all(&[new, starts]).with("length", total)
    });
    let [k, v] = caches.map(|cache| cache.slice(2, 0, total));
    let causal = n.attrs.take_or("causal", true)?;
    let window: i64 = n.attrs.take_or("local_window_size", -1)?;
    let mask = q.op("attention_mask").and_all(&[k, n.optional(10), starts, counts]);
    let mask = mask.with("left", (window >= 0).then(|| window - 1)).with("causal", causal);
    let y = q.op("attention").and_all(&[k, v, mask]).with("causal", causal);
    let y = y.with("scale", nonzero(n, "scale")?).with("softcap", nonzero(n, "softcap")?);
    let y = if causal { y.with("causal_offset", starts.op("max")) } else { y };
    n.give_all(&[merge_heads(y), caches[0], caches[1]])
}
