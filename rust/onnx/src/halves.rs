//! Keeps a run of half-precision nodes in float32, which the kernels compute in anyway.
//!
//! Each result has a float32 twin that the next node reads, so the casts in between are left unused
//! and the run fuses as a float32 one does.

use std::cell::RefCell;

use tenvoy_graph::ValueId;
use tenvoy_tensor::prelude::*;

use crate::builder::Var;
use crate::proto::NodeProto;
use crate::survey::op_name;

/// Ops whose only output has the dtype of their first operand.
const COMPUTING: &str = "Add Sub Mul Div Pow Neg Abs Sqrt Reciprocal Exp Log Erf Tanh Sin Cos Sigmoid \
    Relu LeakyRelu Gelu HardSigmoid HardSwish Clip Where Softmax LogSoftmax MatMul Gemm Conv \
    ConvTranspose AveragePool GlobalAveragePool ReduceMean ReduceSum ReduceMax BatchNormalization \
    InstanceNormalization LayerNormalization";
/// Ops that are not worth a cast, but that pass a twin on.
const MOVING: &str = "Identity Reshape Transpose Flatten Squeeze Unsqueeze Expand Slice Split Concat \
    Gather Pad Resize Tile MaxPool";

#[derive(Clone, Copy, Default)]
enum Half {
    #[default]
    Alone,
    Twin(ValueId),
    /// The passes look for its reader right behind it.
    Dequantized,
}

#[derive(Default)]
pub struct Halves(RefCell<Vec<Half>>);

fn is_half(dtype: DType) -> bool {
    dtype.computed_as() != dtype
}

impl Halves {
    fn get(&self, value: Var) -> Half {
        self.0.borrow().get(value.id).copied().unwrap_or_default()
    }

    fn set(&self, value: Var, half: Half) {
        let mut all = self.0.borrow_mut();
        let len = all.len().max(value.id + 1);
        all.resize(len, Half::Alone);
        all[value.id] = half;
    }

    /// The value in float32 if it is there already, else as it is.
    pub fn unrounded<'a>(&self, value: Var<'a>) -> Var<'a> {
        if let Half::Twin(id) = self.get(value) { value.builder.var(id) } else { value }
    }

    /// Replaces a node's half inputs by float32 ones where that suits it, and gives their dtype.
    pub fn widen(&self, node: &NodeProto, inputs: &mut [Var]) -> Option<DType> {
        let name = op_name(node);
        let first_operand = inputs.get(usize::from(name == "Where"))?;
        let dtype = first_operand.fact().dtype.filter(|&dtype| is_half(dtype))?;
        let one_dtype = node.output.len() == 1 || name == "Split";
        let among = |list: &str| one_dtype && list.split(' ').any(|op| op == name);
        let plain = |input: &Var| {
            input.is_absent()
                || input.fact().dtype.is_some() && !matches!(self.get(*input), Half::Dequantized)
        };
        let has_twin = |input: &Var| matches!(self.get(*input), Half::Twin(_));
        let moved = if name == "Concat" { &inputs[..] } else { &inputs[..1] };
        let has_twins = moved.iter().all(has_twin);
        if name == "Shape" {
            inputs[0] = self.unrounded(inputs[0]);
        }
        if !(among(COMPUTING) && inputs.iter().all(plain) || among(MOVING) && has_twins) {
            return None;
        }
        for input in inputs {
            *input = self.unrounded(*input).widened();
        }
        Some(dtype)
    }

    /// An output of a node, in the `dtype` that [`Self::widen`] gave.
    pub fn narrow<'a>(&self, node: &NodeProto, output: Var<'a>, dtype: Option<DType>) -> Var<'a> {
        let Some(dtype) = dtype else {
            if node.op_type == "DequantizeLinear" {
                self.set(output, Half::Dequantized);
            }
            return output;
        };
        let half = output.cast(dtype);
        self.set(half, Half::Twin(output.id));
        half
    }
}
