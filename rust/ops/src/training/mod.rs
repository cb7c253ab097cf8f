//! What gradients and optimisers need beyond the other families.

mod aliasing;
mod labels;
mod rows;
mod update;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("checked_indices", labels::checked_indices),
    ("layer_norm_grad", rows::layer_norm_grad),
    ("memory_spans", aliasing::memory_spans),
    ("overlap_map", aliasing::overlap_map),
    ("softmax_grad", rows::softmax_grad),
    ("update", update::update),
];
