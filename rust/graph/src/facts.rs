//! What is certain about a value before the graph runs. Facts are lower bounds, so an op that is
//! not listed here costs a fusion at worst.

use tenvoy_ops::elementwise::is_fusable;
use tenvoy_ops::quantized::input;
use tenvoy_tensor::prelude::*;

use crate::Node;
use crate::effects::in_family;

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The value is a real float of this dtype or, unless `exact`, of a wider one.
    pub float: Option<DType>,
    pub exact: bool,
    pub min_rank: usize,
    /// It follows from constants and shapes alone.
    pub from_shapes: bool,
    /// A Python number or an absent input: it has no say in the result's dtype.
    neutral: bool,
    maybe_complex: bool,
}

impl Facts {
    pub fn typed(dtype: DType, min_rank: usize) -> Self {
        let float = dtype.is_float().then_some(dtype);
        let maybe_complex = dtype.kind() == DTypeKind::Complex;
        Self { float, exact: float.is_some(), min_rank, maybe_complex, ..Self::default() }
    }

    pub fn of_constant(value: &Value) -> Self {
        let facts = match value {
            Value::Tensor(x) if x.is_weak() && x.dtype().kind() != DTypeKind::Complex => {
                Self { neutral: true, ..Self::default() }
            }
            Value::Tensor(x) => Self::typed(x.dtype(), x.rank()),
            other => Self { neutral: other.is_none(), ..Self::default() },
        };
        Self { from_shapes: true, ..facts }
    }

    pub fn is_exactly(&self, dtype: DType) -> bool {
        self.exact && self.float == Some(dtype)
    }

    /// Whether arithmetic with `constant` leaves this float's dtype as it is.
    pub fn absorbs_dtype(&self, constant: &Tensor) -> bool {
        let dtype = constant.dtype();
        self.float.is_some_and(|own| match constant.is_weak() {
            true => dtype.kind() != DTypeKind::Complex,
            false => dtype == own || (dtype.is_float() && dtype.size() < own.size()),
        })
    }

    /// The result of arithmetic that promotes and broadcasts its operands.
    fn promoted(operands: &[Self]) -> Self {
        let float =
            operands.iter().filter_map(|facts| facts.float).max_by_key(|dtype| dtype.size());
        let agrees = |facts: &Self| facts.neutral || (facts.exact && facts.float == float);
        let min_rank = operands.iter().map(|facts| facts.min_rank).max().unwrap_or(0);
        Self { float, exact: operands.iter().all(agrees), min_rank, ..Self::default() }
    }

    /// The facts of a node's first output, given those of its inputs.
    pub fn of_node(node: &Node, inputs: &[Self], attrs_from_shapes: bool) -> Self {
        let mut facts = Self::infer(node, inputs).unwrap_or_default();
        let real = matches!(node.op, "real" | "imag" | "abs" | "cast" | "shape" | "size");
        facts.maybe_complex |= !real && inputs.iter().any(|input| input.maybe_complex)
            || node.op == "complex"
            || in_family(node, tenvoy_ops::signal::OPS)
            || node.attrs.peek("dtype").is_some_and(|d: DType| d.kind() == DTypeKind::Complex);
        if facts.maybe_complex {
            facts.float = None;
        }
        let measures = matches!(node.op, "shape" | "size");
        facts.from_shapes = attrs_from_shapes && (measures || inputs.iter().all(|x| x.from_shapes));
        Self { neutral: false, ..facts }
    }

    fn infer(node: &Node, inputs: &[Self]) -> Option<Self> {
        let first = *inputs.first()?;
        let ranked = |min_rank| Self { min_rank, ..first };
        let listed = |name| node.attrs.peek::<Vec<i64>>(name).map_or(0, |list| list.len());
        Some(match node.op {
            "cast" => Self::typed(node.attrs.peek("dtype")?, first.min_rank),
            "cast_like" => Self { min_rank: first.min_rank, ..*inputs.get(1)? },
            "identity" | "copy" | "slice" | "split" | "flip" | "tile" | "pad" | "trilu" => first,
            "softmax" | "log_softmax" | "max_pool" | "average_pool" | "resize" => first,
            "permute" => ranked(first.min_rank.max(listed("axes"))),
            "reshape" | "broadcast_to" => ranked(listed("shape")),
            "unsqueeze" => ranked(first.min_rank + listed("axes")),
            "flatten" => ranked(2),
            "split_channels" => ranked(3),
            "squeeze" | "gather" | "gather_elements" | "gather_nd" => ranked(0),
            "mean" | "sum" | "max" | "min" if node.attrs.peek::<DType>("dtype").is_none() => {
                ranked(if node.attrs.peek("keepdims") == Some(true) { first.min_rank } else { 0 })
            }
            "matmul" => {
                let ranks = [first.min_rank.max(1), inputs.get(1)?.min_rank.max(1)];
                let vectors = ranks.iter().filter(|&&rank| rank == 1).count();
                let min_rank = ranks[0].max(ranks[1]).saturating_sub(vectors);
                Self { min_rank, ..Self::promoted(inputs) }
            }
            "quantize" | "dynamic_quantize" | "translate_codes" | "quantized_add" => {
                Self::typed(DType::U8, first.min_rank)
            }
            "dequantize" => match node.attrs.peek("dtype") {
                Some(dtype) => Self::typed(dtype, first.min_rank),
                None => Self { min_rank: first.min_rank, ..*inputs.get(1)? },
            },
            "integer_matmul" | "integer_conv" => {
                let given = |index: usize| inputs.get(index).is_some_and(|input| !input.neutral);
                let min_rank =
                    first.min_rank.saturating_sub(usize::from(inputs.get(1)?.min_rank < 2));
                if !given(input::B_SCALE) || given(input::Y_SCALE) {
                    return Some(Self::typed(DType::I32, min_rank));
                }
                let product = Self::typed(DType::F32, min_rank);
                Self {
                    min_rank,
                    ..Self::promoted(&[product, inputs[input::BIAS], inputs[input::RESIDUAL]])
                }
            }
            "nbits_matmul" => Self::promoted(&[&[first], inputs.get(2..)?].concat()),
            "conv" | "conv_transpose" | "concat" | "quotient" => Self::promoted(inputs),
            "layer_norm" | "rms_norm" | "group_norm" | "attention" | "rotary" => {
                Self { exact: Self::promoted(inputs).exact, ..first }
            }
            "fused_attention" => Self { exact: false, min_rank: 0, ..*inputs.get(2)? },
            "where" => Self::promoted(&inputs[1..]),
            "clip" | "leaky_relu" | "elu" | "hard_sigmoid" => {
                Self { exact: Self::promoted(inputs).exact, ..first }
            }
            op if is_fusable(op) && !is_predicate(op) => Self::promoted(inputs),
            _ => return None,
        })
    }
}

fn is_predicate(op: &str) -> bool {
    let prefixes = ["is", "logical_", "less", "greater", "equal", "not_equal", "signbit"];
    prefixes.iter().any(|prefix| op.starts_with(prefix))
}
