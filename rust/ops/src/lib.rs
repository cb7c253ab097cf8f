//! The op table. Eager calls, ONNX nodes, tfjs kernels and traced graphs all reach these
//! definitions by name.

pub mod attention;
pub mod audit;
mod choices;
pub mod composed;
pub mod control;
pub mod conv;
pub mod creation;
pub mod elementwise;
pub mod epilogue;
pub mod image;
pub mod indexing;
pub mod linalg;
pub mod matmul;
pub mod ml;
pub mod movement;
pub mod norm;
pub mod pool;
pub mod quantized;
pub mod random;
pub mod recurrent;
pub mod reduce;
pub mod sequence;
pub mod signal;
pub mod sort;
pub mod sparse;
pub mod training;
pub mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

use tenvoy_tensor::prelude::*;

/// Each family lists its own ops.
const FAMILIES: &[&[Entry]] = &[
    attention::OPS,
    composed::OPS,
    control::OPS,
    conv::OPS,
    creation::OPS,
    elementwise::OPS,
    image::OPS,
    indexing::OPS,
    linalg::OPS,
    matmul::OPS,
    ml::OPS,
    movement::OPS,
    norm::OPS,
    pool::OPS,
    quantized::OPS,
    random::OPS,
    recurrent::OPS,
    reduce::OPS,
    sequence::OPS,
    signal::OPS,
    sort::OPS,
    sparse::OPS,
    tenvoy_linalg::OPS,
    training::OPS,
];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Result<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, &Entry>> =
        LazyLock::new(|| entries().map(|entry| (entry.name, entry)).collect());
    BY_NAME.get(name).copied().ok_or_else(|| error!(Unsupported, "there is no op {name:?}"))
}

/// Binds attributes to an op's definition; one that it does not know is an error.
pub fn bind(entry: &Entry, attrs: Attrs) -> Result<Op> {
    bind_unnamed(entry, attrs).map_err(|error| error.in_op(entry.name))
}

/// As [`bind`], for a caller that adds the op's name to errors itself.
pub fn bind_unnamed(entry: &Entry, mut attrs: Attrs) -> Result<Op> {
    let given = audit::is_on().then(|| attrs.clone());
    let op = (entry.define)(&mut attrs)?;
    attrs.finish()?;
    match given {
        Some(given) => audit::audited(*entry, given, op),
        None => Ok(op),
    }
}

/// Runs an op that gives one tensor. For composing ops that are not hot.
pub fn call(name: &str, attrs: Attrs, inputs: &[&Tensor]) -> Result<Tensor> {
    let mut inputs: Vec<Value> = inputs.iter().map(|&input| input.clone().into()).collect();
    bind(find(name)?, attrs)?.run(&mut inputs)?.into_tensor()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_unique() {
        let mut seen = std::collections::HashSet::new();
        for name in super::entries().map(|entry| entry.name) {
            assert!(seen.insert(name), "{name} is in the table twice");
        }
    }
}
