//! What gradients and optimisers need beyond the other families.

mod aliasing;
mod labels;
mod update;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    ("checked_indices", labels::checked_indices),
    ("memory_spans", aliasing::memory_spans),
    ("overlap_map", aliasing::overlap_map),
    ("update", update::update),
];
