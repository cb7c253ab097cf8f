//! How each ONNX op becomes the engine's ops, family by family.

mod attention;
mod control;
mod creation;
mod elementwise;
mod experts;
mod hybrid;
mod image;
mod indexing;
mod linear;
mod loss;
mod microsoft;
mod microsoft_attention;
mod ml;
mod movement;
mod norm;
mod optimizers;
mod pool;
mod qlinear;
mod quantized;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod signal;
mod strings;

use prelude::*;

/// What a lowering needs.
mod prelude {
    pub use tenvoy_tensor::prelude::*;

    pub use super::Lowering;
    pub use crate::builder::{Param, Var};
    pub use crate::site::Site;
}

pub const NEWEST_OPSET: i64 = 29;

pub type Lower = fn(&mut Site) -> Result<()>;

/// One line of a family's table. The name starts with the domain, unless that is the default one.
pub type Lowering = (&'static str, Lower);

const FAMILIES: &[&[Lowering]] = &[
    attention::OPS,
    control::OPS,
    creation::OPS,
    elementwise::OPS,
    experts::OPS,
    hybrid::OPS,
    image::OPS,
    indexing::OPS,
    linear::OPS,
    loss::OPS,
    microsoft::OPS,
    microsoft_attention::OPS,
    ml::OPS,
    movement::OPS,
    norm::OPS,
    optimizers::OPS,
    pool::OPS,
    qlinear::OPS,
    quantized::OPS,
    random::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sequence::OPS,
    signal::OPS,
    strings::OPS,
];

pub fn all() -> impl Iterator<Item = &'static Lowering> {
    FAMILIES.iter().copied().flatten()
}
