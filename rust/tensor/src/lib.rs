//! Dtypes, strided tensors, and the shape that every op definition takes.

mod attributes;
mod cast;
mod copy;
mod dtype;
mod element;
mod op;
mod pipeline;
mod promotion;
pub mod shape;
mod storage;
mod tensor;
mod traits;
mod value;
mod views;
pub mod walk;

pub use attributes::{Attr, Attrs, FromAttr};
pub use cast::Narrowing;
pub use dtype::{DType, DTypeKind};
pub use element::{Bool, Element, bf16, c64, c128, f16};
pub use op::{Args, Op, Outputs};
pub use pipeline::{Pipeline, Stream};
pub use promotion::{Promotion, result_type};
pub use shape::{Shape, Strides};
pub use storage::Storage;
pub use tensor::Tensor;
pub use traits::{DTypeRule, Entry, Inputs, Memory, Precision, Rank, RankRule, Writes};
pub use value::{Object, Value};

/// What an op definition needs.
pub mod prelude {
    pub use tenvoy_runtime::{Buffer, Error, Result, bail, checkpoint, ensure, error, parallel};

    pub use crate::{
        Args, Attr, Attrs, Bool, DType, DTypeKind, DTypeRule, Element, Entry, Inputs, Op, Outputs,
        RankRule, Shape, Strides, Tensor, Value, Writes, attrs, bf16, c64, c128, f16, match_dtype,
        match_size, shape,
    };
}
