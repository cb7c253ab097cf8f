//! Sequences and optionals.

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("nothing", |_| Op::new(|_| Ok(Value::None))),
    ("sequence", |_| Op::new(|args| Ok(Value::from(args.to_vec())))),
    ("sequence_items", |_| Op::new(|args| Ok(args.value(0)?.as_sequence()?.to_vec()))),
];
