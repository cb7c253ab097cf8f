//! Attention as a recurrence on one matrix for each head.

use tenvoy_tensor::prelude::*;

/// Takes queries, keys and values as `[batch, time, heads, size]`, and optionally the first state
/// `[batch, value heads, key size, value size]`, a log decay and the delta rule's rates, both as
/// `[batch, time, value heads, n]` and broadcast to the key size and to 1. Gives the output, the last
/// state and, with `history`, the state after each step, all in float32.
pub fn define(attrs: &mut Attrs) -> Result<Op> {
    let (scale, history): (Option<f32>, _) =
        (attrs.take("scale")?, attrs.take_or("history", false)?);
    Op::new(move |args| {
        let dense = |x: &Tensor, shape: &[usize]| x.broadcast_to(shape)?.contiguous_as(DType::F32);
        let optional =
            |index, shape: &[usize]| args.optional(index)?.map(|x| dense(x, shape)).transpose();
        let [batch, time, query_heads, depth] = args.tensor(0)?.dims()?;
        let ([_, _, key_heads, _], [_, _, heads, size]) =
            (args.tensor(1)?.dims()?, args.tensor(2)?.dims()?);
        let out_heads = heads.max(query_heads);
        let divides = |part: usize, whole: usize| part > 0 && whole.is_multiple_of(part);
        let fits = divides(key_heads, heads)
            && divides(heads, out_heads)
            && divides(query_heads, out_heads);
        ensure!(
            fits && depth > 0 && size > 0,
            Input,
            "cannot group {query_heads}, {key_heads} and {heads} heads"
        );
        let queries = args.tensor(0)?.contiguous_as(DType::F32)?;
        let keys = dense(args.tensor(1)?, &[batch, time, key_heads, depth])?;
        let values = dense(args.tensor(2)?, &[batch, time, heads, size])?;
        let state_shape = [batch, heads, depth, size];
        let mut states = optional(3, &state_shape)?
            .map_or(Tensor::zeros(DType::F32, &state_shape), |s| s.copied())?;
        let (decays, rates) =
            (optional(4, &[batch, time, heads, depth])?, optional(5, &[batch, time, heads, 1])?);
        let mut out = Tensor::zeros(DType::F32, &[batch, time, out_heads, size])?;
        let mut trail = Tensor::zeros(
            DType::F32,
            &[batch, if history { time } else { 0 }, heads, depth, size],
        )?;
        let (scale, area, readers) =
            (scale.unwrap_or((depth as f32).sqrt().recip()), depth * size, out_heads / heads);
        let (outputs, snapshots) = (
            parallel::Disjoint::new(out.slice_mut::<f32>()),
            parallel::Disjoint::new(trail.slice_mut::<f32>()),
        );
        parallel::for_chunks(states.slice_mut(), area, time, |start, state: &mut [f32]| {
            let (item, head) = (start / area / heads, start / area % heads);
            let mut update = Buffer::for_overwrite(size)?;
            for token in item * time..(item + 1) * time {
                let own = token * heads + head;
                let key = row(&keys, token * key_heads + head / (heads / key_heads));
                for (values, decay) in
                    state.chunks_exact_mut(size).zip(decays.iter().flat_map(|all| row(all, own)))
                {
                    let factor = libm::expf(*decay);
                    values.iter_mut().for_each(|value| *value *= factor);
                }
                update.copy_from_slice(row(&values, own));
                if let Some(rates) = &rates {
                    read(state, key, -1.0, &mut update);
                    update.iter_mut().for_each(|value| *value *= row(rates, own)[0]);
                }
                state
                    .chunks_exact_mut(size)
                    .zip(key)
                    .for_each(|(values, &k)| add_scaled(values, k, &update));
                for reader in head * readers..(head + 1) * readers {
                    let query =
                        row(&queries, token * query_heads + reader / (out_heads / query_heads));
                    // SAFETY: each output head reads one state, so one task writes it.
                    read(state, query, scale, unsafe {
                        outputs.slice((token * out_heads + reader) * size, size)
                    });
                }
                if history {
                    // SAFETY: this task alone has this head of this token.
                    unsafe { snapshots.slice(own * area, area) }.copy_from_slice(state);
                }
                checkpoint(area * (1 + readers))?;
            }
            Ok(())
        })?;
        Ok([out, states, trail])
    })
}

fn row(x: &Tensor, index: usize) -> &[f32] {
    let len = x.shape()[3];
    &x.slice()[index * len..][..len]
}

fn add_scaled(values: &mut [f32], factor: f32, others: &[f32]) {
    values.iter_mut().zip(others).for_each(|(value, other)| *value += factor * other);
}

/// Adds `scale * vector @ state` to `out`.
fn read(state: &[f32], vector: &[f32], scale: f32, out: &mut [f32]) {
    state
        .chunks_exact(out.len())
        .zip(vector)
        .for_each(|(values, &v)| add_scaled(out, scale * v, values));
}
