//! Ops that rearrange elements without computing.

mod views;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("identity", |_| Op::new(|args| args.value(0).cloned())),
    ("copy", |_| Op::new(|args| args.tensor(0)?.copied())),
    ("permute", views::permute),
    ("reshape", views::reshape),
];
