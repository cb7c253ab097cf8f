//! The little that lowering needs to know of a value in order to pick the plainest ops.

use tenvoy_graph::{Graph, Node, ValueId};
use tenvoy_tensor::prelude::*;

use crate::proto::ValueInfoProto;

#[derive(Clone, Copy, Default)]
pub struct Fact {
    pub dtype: Option<DType>,
    pub rank: Option<usize>,
}

impl Fact {
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: (!tensor.is_weak()).then(|| tensor.dtype()), rank: Some(tensor.rank()) }
    }

    pub fn declared(info: &ValueInfoProto) -> Self {
        Self {
            dtype: info.tensor_type().and_then(|tensor| match tensor.elem_type {
                crate::text::STRING => Some(DType::I64),
                code => DType::from_code(code.into()).ok(),
            }),
            rank: info.dims().map(<[_]>::len),
        }
    }
}

#[derive(Default)]
pub struct Facts {
    known: Vec<Fact>,
    /// Whether each value is strings.
    texts: Vec<bool>,
    pub nodes_seen: usize,
}

impl Facts {
    pub fn get(&self, id: ValueId) -> Fact {
        self.known.get(id).copied().unwrap_or_default()
    }

    pub fn set(&mut self, id: ValueId, fact: Fact) {
        self.known.resize(self.known.len().max(id + 1), Fact::default());
        self.known[id] = fact;
    }

    pub fn is_text(&self, id: ValueId) -> bool {
        self.texts.get(id) == Some(&true)
    }

    pub fn set_text(&mut self, id: ValueId) {
        self.texts.resize(self.texts.len().max(id + 1), false);
        self.texts[id] = true;
    }

    pub fn catch_up(&mut self, graph: &Graph) {
        for node in &graph.nodes[self.nodes_seen..] {
            let fact = self.infer(node, graph);
            let count = if node.op == "split" { node.outputs.len() } else { 1 };
            node.outputs[..count].iter().for_each(|&id| self.set(id, fact));
            if node.inputs.iter().any(|&id| self.is_text(id)) && crate::text::passes_on_text(node) {
                node.outputs[..count].iter().for_each(|&id| self.set_text(id));
            }
        }
        self.nodes_seen = graph.nodes.len();
    }

    /// ONNX gives the operands of one op the same dtype, so any of them tells it.
    fn infer(&self, node: &Node, graph: &Graph) -> Fact {
        let inputs = || node.inputs.iter().map(|&id| self.get(id));
        let [first, second] = [0, 1].map(|index| inputs().nth(index).unwrap_or_default());
        let dtype = inputs().find_map(|input| input.dtype);
        let widest = inputs().try_fold(0, |rank, input| Some(input.rank?.max(rank)));
        let listed = |name: &str| match node.computed_attrs.iter().find(|attr| attr.0 == name) {
            Some(attr) => graph.constant_tensor(attr.1).map(Tensor::len),
            None => node.attrs.peek::<Vec<i64>>(name).map(|list| list.len()),
        };
        let keeps_rank = node.attrs.peek("keepdims") == Some(true);
        let (dtype, rank) = match node.op {
            "add" | "subtract" | "multiply" | "divide" | "trunc_divide" | "quotient"
            | "maximum" | "minimum" | "remainder" | "fmod" => (dtype, widest),
            "pow" => (first.dtype, widest),
            "less" | "less_equal" | "greater" | "greater_equal" | "equal" | "logical_and"
            | "logical_or" | "logical_not" => (Some(DType::Bool), widest),
            "where" => (inputs().skip(1).find_map(|input| input.dtype), widest),
            "conv" | "conv_transpose" | "concat" => (dtype, first.rank.or(second.rank)),
            "identity" | "relu" | "leaky_relu" | "elu" | "sigmoid" | "hard_sigmoid"
            | "hard_swish" | "silu" | "softplus" | "tanh" | "gelu" | "gelu_tanh" | "clip"
            | "negative" | "abs" | "sqrt" | "rsqrt" | "reciprocal" | "exp" | "log" | "erf"
            | "sin" | "cos" | "floor" | "ceil" | "round" | "log_softmax" | "max_pool"
            | "average_pool" | "resize" | "pad" | "slice" | "split" | "tile" | "trilu"
            | "cumsum" | "scatter_nd" | "scatter_elements" | "gather_elements" | "softmax"
            | "layer_norm" | "rms_norm" | "group_norm" | "attention" | "rotary" => {
                (first.dtype, first.rank)
            }
            "matmul" => (
                dtype,
                first.rank.zip(second.rank).filter(|r| r.0.min(r.1) > 1).map(|r| r.0.max(r.1)),
            ),
            "permute" => (first.dtype, first.rank.or(listed("axes"))),
            "reshape" => (first.dtype, listed("shape")),
            "flatten" => (first.dtype, Some(2)),
            "unsqueeze" => (first.dtype, first.rank.zip(listed("axes")).map(|(a, b)| a + b)),
            "squeeze" => {
                (first.dtype, first.rank.zip(listed("axes")).and_then(|(a, b)| a.checked_sub(b)))
            }
            "sum" | "sum_square" | "mean" | "max" | "min" | "prod" => {
                (node.attrs.peek("dtype").or(first.dtype), first.rank.filter(|_| keeps_rank))
            }
            "broadcast_to" | "gather" | "gather_nd" | "einsum" | "recurrent" => (first.dtype, None),
            "quantize" => (None, first.rank),
            "dequantize" => (
                node.attrs.peek("dtype").or(second.dtype.filter(|dtype| dtype.is_float())),
                first.rank,
            ),
            "nbits_matmul" => (first.dtype, first.rank),
            "dynamic_quantize" => (Some(DType::U8), first.rank),
            "cast" => (node.attrs.peek("dtype"), first.rank),
            "cast_like" => (second.dtype, first.rank),
            "full" => (
                node.attrs
                    .peek("dtype")
                    .or(node.attrs.peek("value").map(|value: Tensor| value.dtype())),
                None,
            ),
            "shape" => (Some(DType::I64), Some(1)),
            _ => (None, None),
        };
        Fact { dtype, rank }
    }
}
