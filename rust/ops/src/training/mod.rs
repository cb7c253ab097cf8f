//! What gradients and optimisers need beyond the other families.

mod aliasing;
mod labels;
mod rows;
mod through_time;
mod update;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("checked_indices", labels::checked_indices),
    ("class_loss", labels::class_loss),
    ("layer_norm_grad", rows::layer_norm_grad),
    ("memory_spans", aliasing::memory_spans),
    ("overlap_map", aliasing::overlap_map),
    ("recurrent_grad", through_time::recurrent_grad),
    ("softmax_grad", rows::softmax_grad),
    ("update", update::update),
];
