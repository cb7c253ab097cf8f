//! Einstein summation. The decompositions are in the crate `tenvoy-linalg`.

mod einsum;
mod equation;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::view("einsum", einsum::einsum).in_half(),
    Entry::fresh("einsum_labels", einsum::labels).measuring(),
];
