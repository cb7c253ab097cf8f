//! Short forms of the ops and the compositions that many lowerings need.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tenvoy_tensor::prelude::*;

use crate::builder::{Operand, Param, Var};

impl Var<'_> {
    pub fn cast(self, dtype: DType) -> Self {
        self.op("cast").with("dtype", dtype)
    }

    pub fn cast_like(self, like: Self) -> Self {
        match like.fact().dtype {
            Some(dtype) if self.fact().dtype == Some(dtype) => self,
            Some(dtype) => self.cast(dtype),
            None => self.op("cast_like").and(like),
        }
    }

    /// A half-precision value as float32, so that a composition rounds only once.
    pub fn widened(self) -> Self {
        match self.fact().dtype {
            Some(DType::F16 | DType::BF16) => self.cast(DType::F32),
            _ => self,
        }
    }

    /// As [`Self::widened`], also if the dtype is known only when the graph runs: then it costs a
    /// product, which promotes.
    pub fn surely_widened(self) -> Result<Self> {
        Ok(match self.fact().dtype {
            Some(_) => self.widened(),
            None => self * self.builder.constant(Tensor::scalar(1f32)?),
        })
    }

    /// Undoes [`Self::widened`] on a result that was computed from `source`.
    pub fn narrowed_like(self, source: Self) -> Self {
        match source.fact().dtype {
            Some(dtype @ (DType::F16 | DType::BF16)) => self.cast(dtype),
            Some(_) => self,
            None => self.cast_like(source),
        }
    }

    /// A size may be -1, and 0 keeps the input's.
    pub fn reshape(self, shape: impl Into<Param>) -> Self {
        self.op("reshape").with("shape", shape).with("zero_keeps", true)
    }

    /// Its shape and dtype, with `value` throughout.
    pub fn filled(self, value: i64) -> Self {
        self.op("full_like").with("value", value)
    }

    pub fn reshape_like(self, like: Self) -> Self {
        self.op("reshape").with("shape", like.op("shape"))
    }

    pub fn permute(self, axes: impl Into<Param>) -> Self {
        self.op("permute").with("axes", axes)
    }

    pub fn unsqueeze(self, axes: impl Into<Param>) -> Self {
        self.op("unsqueeze").with("axes", axes)
    }

    pub fn squeeze(self, axes: impl Into<Param>) -> Self {
        self.op("squeeze").with("axes", axes)
    }

    pub fn slice(self, axis: i64, start: impl Into<Param>, end: impl Into<Param>) -> Self {
        self.op("slice").with("starts", start).with("ends", end).with("axes", [axis])
    }

    /// One position along `axis`, without that axis.
    pub fn select(self, axis: i64, index: i64) -> Self {
        self.slice(axis, index, if index == -1 { i64::MAX } else { index + 1 }).squeeze([axis])
    }

    /// The size of an axis, as a vector of one.
    pub fn dim(self, axis: i64) -> Self {
        let end = (axis != -1).then(|| axis.saturating_add(1));
        self.op("shape").with("start", axis).with("end", end)
    }

    /// The integers from 0 up to this.
    pub fn arange(self) -> Self {
        self.builder.op("arange").with("start", 0).with("stop", self).with("step", 1)
    }

    /// The axes of this value from `first`, which may count from the end, to the last but `skipped`.
    pub fn axes(self, first: i64, skipped: i64) -> Param {
        let stop = match self.fact().rank {
            _ if first < 0 => Some(0),
            rank => rank.map(|rank| rank as i64),
        };
        match stop {
            Some(stop) => {
                (first.max(-1 - shape::MAX_RANK as i64)..stop - skipped).collect::<Vec<_>>().into()
            }
            None => {
                let stop = self.op("shape").op("size") - skipped;
                self.builder
                    .op("arange")
                    .with("start", first)
                    .with("stop", stop)
                    .with("step", 1)
                    .into()
            }
        }
    }

    /// This vector, shaped to broadcast along `axis` of `x`.
    pub fn along(self, x: Self, axis: i64) -> Self {
        let trailing = axis.saturating_neg().min(shape::MAX_RANK as i64);
        self.unsqueeze(if axis < 0 {
            (1..trailing).collect::<Vec<_>>().into()
        } else {
            x.axes(1, axis)
        })
    }
}

impl<'a> Var<'a> {
    /// `yes` where this is true, else `no`.
    pub fn choose(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        self.op("where").and(yes).and(no)
    }

    pub fn concat(self, other: Self, axis: i64) -> Self {
        self.op("concat").and(other).with("axis", axis)
    }
}

macro_rules! operators {
    ($($trait:ident, $method:ident, $op:literal;)+) => {$(
        impl<'a, T: Operand<'a>> $trait<T> for Var<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.op($op).and(other)
            }
        }
    )+};
}

operators! {
    Add, add, "add";
    Sub, sub, "subtract";
    Mul, mul, "multiply";
    Div, div, "divide";
}

impl Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.op("negative")
    }
}
