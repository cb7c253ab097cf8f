//! One step of each optimizer in ONNX's training preview.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("ai.onnx.preview.training.Adagrad", adagrad),
    ("ai.onnx.preview.training.Adam", adam),
    ("ai.onnx.preview.training.Momentum", momentum),
];

/// After the rate and the step count come all the weights, all the gradients, then each of `states`
/// kinds of state. `step` maps one weight, its gradient and its states to the new weight and states.
fn update<'a>(
    n: &mut Site<'a, '_>,
    states: usize,
    step: &dyn Fn(Var<'a>, Var<'a>, &[Var<'a>]) -> Vec<Var<'a>>,
) -> Result<()> {
    let (inputs, decay) = (n.inputs(2), n.attrs.take_or("norm_coefficient", 0.0)?);
    let count = inputs.len() / (2 + states);
    ensure!(count * (2 + states) == inputs.len(), Model, "each weight needs {} inputs", 2 + states);
    let results = (0..count).map(|index| {
        let own: Vec<_> = inputs[index..].iter().step_by(count).copied().collect();
        let results = step(own[0], own[1] + own[0] * decay, &own[2..]);
        results.into_iter().map(|result| result.cast_like(own[0])).collect()
    });
    let results: Vec<Vec<_>> = results.collect();
    let outputs = (0..=states).flat_map(|kind| results.iter().map(move |result| result[kind]));
    n.give_all(&outputs.collect::<Vec<_>>())
}

fn adagrad(n: &mut Site) -> Result<()> {
    let (epsilon, decay): (f64, f64) =
        (n.attrs.take_or("epsilon", 1e-6)?, n.attrs.take_or("decay_factor", 0.0)?);
    let rate = n.input(0)? / (n.input(1)? * decay + 1.0);
    update(n, 1, &|weight, gradient, states| {
        let squares = states[0] + gradient * gradient;
        vec![weight - rate * gradient / (squares.op("sqrt") + epsilon), squares]
    })
}

fn adam(n: &mut Site) -> Result<()> {
    let (alpha, beta): (f64, f64) =
        (n.attrs.take_or("alpha", 0.9)?, n.attrs.take_or("beta", 0.999)?);
    let (epsilon, decay): (f64, f64) =
        (n.attrs.take_or("epsilon", 1e-6)?, n.attrs.take_or("norm_coefficient_post", 0.0)?);
    let (rate, steps) = (n.input(0)?, n.input(1)?);
    let warmth = |factor: f64| -n.builder.op("pow").and(factor).and(steps) + 1.0;
    let rate =
        steps.op("greater").and(0).choose(rate * warmth(beta).op("sqrt") / warmth(alpha), rate);
    update(n, 2, &|weight, gradient, states| {
        let mean = states[0] * alpha + gradient * (1.0 - alpha);
        let square = states[1] * beta + gradient * gradient * (1.0 - beta);
        vec![(weight - rate * mean / (square.op("sqrt") + epsilon)) * (1.0 - decay), mean, square]
    })
}

fn momentum(n: &mut Site) -> Result<()> {
    let (alpha, beta): (f64, f64) = (n.attrs.take("alpha")?, n.attrs.take("beta")?);
    let nesterov = n.attrs.choice("mode", &[("standard", false), ("nesterov", true)])?;
    let (rate, share) = (n.input(0)?, n.input(1)?.op("greater").and(0).choose(beta, 1.0));
    update(n, 1, &|weight, gradient, states| {
        let velocity = states[0] * alpha + gradient * share;
        vec![
            weight - rate * if nesterov { gradient + velocity * alpha } else { velocity },
            velocity,
        ]
    })
}
