//! Finds activations that were exported as their formulas.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tenvoy_tensor::prelude::*;

use crate::editor::Editor;
use crate::matching::Cubic;
use crate::{Node, ValueId};

const TANH_SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_TANH_ARGUMENT: Cubic = [0.0, TANH_SLOPE, 0.0, TANH_SLOPE * 0.044715];
const HARD_SWISH_GATE: Cubic = [0.5, 1.0 / 6.0, 0.0, 0.0];

pub fn fuse(editor: &mut Editor, node: &mut Node) -> Result<()> {
    let fused = match node.op {
        "multiply" | "divide" => gated(editor, node),
        "maximum" | "minimum" => node.both_orders().find_map(|[x, y]| bounded(editor, node, x, y)),
        _ => None,
    };
    if let Some((op, x, numbers)) = fused {
        let mut inputs = vec![x];
        for number in numbers {
            inputs.push(editor.add_constant(Tensor::weak(number)?));
        }
        node.replace_with(Node::new(op, attrs! {}, &inputs));
    }
    Ok(())
}

/// An op, its operand and its parameters.
type Activation = (&'static str, ValueId, Vec<f64>);

/// The activation that `node` computes, if it is some `x * gate(x)`.
fn gated(editor: &Editor, node: &Node) -> Option<Activation> {
    let product = editor.product(node).filter(|product| product.divisors.is_empty())?;
    let &[a, b] = &product.factors[..] else { return None };
    [[a, b], [b, a]].into_iter().find_map(|[x, gate]| {
        Some((gate_name(editor, x, gate, product.coefficient)?, x, Vec::new()))
    })
}

fn gate_name(editor: &Editor, x: ValueId, gate: ValueId, coefficient: f64) -> Option<&'static str> {
    editor.facts(x).float?;
    let outer = editor.affine(gate);
    let (scale, offset) = (outer.scale * coefficient, outer.offset * coefficient);
    let function = editor.plain_producer(outer.base)?;
    let argument = editor.cubic(*function.inputs.first()?, x)?;
    let parameter = |index: usize| editor.number(*function.inputs.get(index)?, x);
    let close = |given, wanted| editor.close(given, wanted, x);
    let is = |factor: f64, wanted: Cubic| (0..4).all(|i| close(factor * argument[i], wanted[i]));
    // erf and tanh are odd, so a sign may stand on either side.
    let half_of_one_plus = close(offset, 0.5) && close(scale.abs(), 0.5);
    let bare = offset == 0.0 && close(scale, 1.0);
    Some(match function.op {
        "erf" if half_of_one_plus && is(scale.signum(), [0.0, FRAC_1_SQRT_2, 0.0, 0.0]) => "gelu",
        "tanh" if half_of_one_plus && is(scale.signum(), GELU_TANH_ARGUMENT) => "gelu_tanh",
        "sigmoid" if bare && is(1.0, [0.0, 1.0, 0.0, 0.0]) => "silu",
        "hard_sigmoid" if bare && close(parameter(2)?, 0.5) => {
            is(parameter(1)?, [0.0, 1.0 / 6.0, 0.0, 0.0]).then_some("hard_swish")?
        }
        "clip" if offset == 0.0 && scale > 0.0 && is(scale, HARD_SWISH_GATE) => {
            (parameter(1)? == 0.0 && close(scale * parameter(2)?, 1.0)).then_some("hard_swish")?
        }
        _ => return None,
    })
}

/// ReLU, leaky ReLU and clipping, from `maximum` and `minimum`.
fn bounded(editor: &Editor, node: &Node, x: ValueId, other: ValueId) -> Option<Activation> {
    let is_maximum = node.op == "maximum";
    let Some(bound) = editor.number(other, x) else {
        let step = editor.affine_step(editor.plain_producer(other)?)?;
        let leaks = step.base == x && step.offset == 0.0 && 0.0 < step.scale && step.scale < 1.0;
        return (is_maximum && leaks).then(|| ("leaky_relu", x, vec![step.scale]));
    };
    let inner = editor.sole_producer(x).and_then(|inner| match (inner.op, is_maximum) {
        ("relu", false) => {
            inner.inputs.first().filter(|&&x| editor.facts(x).float.is_some()).map(|&x| (x, 0.0))
        }
        ("maximum", false) | ("minimum", true) => {
            inner.both_orders().find_map(|[x, bound]| Some((x, editor.number(bound, x)?)))
        }
        _ => None,
    });
    match inner {
        Some((x, high)) if is_maximum && bound <= high => Some(("clip", x, vec![bound, high])),
        Some((x, low)) if !is_maximum && low <= bound => Some(("clip", x, vec![low, bound])),
        _ => (is_maximum && bound == 0.0).then(|| ("relu", x, Vec::new())),
    }
}
