//! Linear algebra beyond the matrix product.

mod einsum;
mod equation;
mod singular;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::view("einsum", einsum::einsum).in_half(),
    Entry::fresh("singular_values", singular::singular_values),
];
