//! Linear algebra beyond the matrix product.

mod einsum;
mod equation;
mod singular;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] =
    &[("einsum", einsum::einsum), ("singular_values", singular::singular_values)];
