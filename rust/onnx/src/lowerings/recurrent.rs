//! RNN, GRU and LSTM: one product for all the inputs of a direction, then its recurrence.

use super::prelude::*;

pub const OPS: &[Lowering] =
    &[("GRU", gru), ("LSTM", lstm), ("RNN", |n| layer(n, "plain", &["tanh"]))];

fn gru(n: &mut Site) -> Result<()> {
    let reset_after = n.attrs.take_or("linear_before_reset", false)?;
    layer(n, if reset_after { "gru_reset_after" } else { "gru" }, &["sigmoid", "tanh"])
}

fn lstm(n: &mut Site) -> Result<()> {
    let coupled = n.attrs.take_or("input_forget", false)?;
    layer(n, if coupled { "lstm_coupled" } else { "lstm" }, &["sigmoid", "tanh", "tanh"])
}

/// The names of all directions' activations, and an alpha and a beta for each. The model lists
/// parameters only for the activations that have them.
fn activations(n: &mut Site, defaults: &[&str], count: usize) -> Result<(Vec<String>, Vec<f64>)> {
    let usual = defaults.iter().cycle().take(count).map(|name| name.to_string()).collect();
    let mut names: Vec<String> = n.attrs.take_or("activations", usual)?;
    // RNN's default lists two even for one direction, and some exporters write it out.
    let fits = names.len() == count || (count == 1 && names.len() == 2);
    ensure!(fits, Model, "needs {count} activations, not {}", names.len());
    names.truncate(count);
    names.iter_mut().for_each(|name| name.make_ascii_lowercase());
    let mut lists = [
        n.attrs.take_or::<Vec<f64>>("activation_alpha", vec![])?.into_iter(),
        n.attrs.take_or("activation_beta", vec![])?.into_iter(),
    ];
    let mut parameters = vec![];
    for name in &names {
        let defaults: &[f64] = match name.as_str() {
            "affine" => &[1.0, 0.0],
            "elu" | "thresholdedrelu" => &[1.0],
            "hardsigmoid" => &[0.2, 0.5],
            "leakyrelu" => &[0.01],
            "scaledtanh" => &[1.0, 1.0],
            _ => &[],
        };
        for (index, list) in lists.iter_mut().enumerate() {
            parameters
                .push(defaults.get(index).map_or(0.0, |&default| list.next().unwrap_or(default)));
        }
    }
    Ok((names, parameters))
}

fn layer(n: &mut Site, cell: &'static str, defaults: &[&str]) -> Result<()> {
    let ways: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (directions, each) = (n.attrs.choice("direction", &ways)?, defaults.len());
    let (names, parameters) = activations(n, defaults, each * directions.len())?;
    let (hidden, clip): (Option<i64>, Option<f64>) =
        (n.attrs.take("hidden_size")?, n.attrs.take("clip")?);
    // Exporters write 0 for no clipping, and onnxruntime reads it so.
    let clip = clip.filter(|&limit| limit > 0.0);
    let batch_first = n.attrs.take_or("layout", false)?;
    if n.opset < 7 {
        // It only says whether the first output may be left out.
        n.attrs.take::<Option<bool>>("output_sequence")?;
    }
    let (input, is_lstm) = (n.input(0)?, each == 3);
    let x = if batch_first { input.widened().permute([1, 0, 2]) } else { input.widened() };
    let mut results = vec![];
    for (index, &reverse) in directions.iter().enumerate() {
        let part = |position: usize, axis: i64| {
            let whole = n.optional(position).present();
            whole.map(|whole| whole.widened().select(axis, index as i64))
        };
        let [weights, recurrent] =
            [n.input(1)?, n.input(2)?].map(|w| w.widened().select(0, index as i64).permute([1, 0]));
        let (bias, recurrent, own) = arranged(cell, recurrent, part(3, 0));
        let (state, peepholes) =
            if is_lstm { (part(6, batch_first.into()), part(7, 0)) } else { (None, None) };
        let optional =
            [own.or(peepholes), n.optional(4).present(), part(5, batch_first.into()), state];
        let attrs = attrs! {
            cell: cell,
            reverse: reverse,
            activations: names[index * each..][..each].to_vec(),
            activation_args: parameters[2 * index * each..][..2 * each].to_vec(),
        };
        let projected = x.op("matmul").and(weights).and_all(bias.as_slice());
        let run = projected.op("recurrent").and(recurrent.op("pack_matmul"));
        let run = run.and_all(&optional.map(|input| input.unwrap_or_else(|| n.builder.absent())));
        results.push(run.with_all(attrs).with("hidden", hidden).with("clip", clip).outputs(3));
    }
    let joined = |output: usize| {
        let axis = i64::from(output == 0 || batch_first);
        let y = match &results[..] {
            [only] => only[output].unsqueeze([axis]),
            _ => results[0][output].op("stack").and(results[1][output]).with("axis", axis),
        };
        if output == 0 && batch_first { y.permute([2, 0, 1, 3]) } else { y }.narrowed_like(input)
    };
    n.give_all(&(0..2 + usize::from(is_lstm)).map(joined).collect::<Vec<_>>())
}

/// The bias of the input's product, the recurrent weights, and the cell's own input.
fn arranged<'a>(
    cell: &str,
    weights: Var<'a>,
    biases: Option<Var<'a>>,
) -> (Option<Var<'a>>, Var<'a>, Option<Var<'a>>) {
    let halves = biases.map(|biases| biases.op("split").with("count", 2).outputs(2));
    let gates = weights.dim(0) * 2;
    match (cell, halves) {
        ("gru_reset_after", Some(halves)) => {
            let own = halves[1].slice(0, gates, i64::MAX);
            let early = halves[1].slice(0, 0, gates).concat(own.filled(0), 0);
            (Some(halves[0] + early), weights, Some(own))
        }
        (_, halves) => {
            let bias = halves.map(|halves| halves[0] + halves[1]);
            if cell != "gru" {
                return (bias, weights, None);
            }
            (
                bias,
                weights.slice(1, 0, gates),
                Some(weights.slice(1, gates, i64::MAX).op("pack_matmul")),
            )
        }
    }
}
