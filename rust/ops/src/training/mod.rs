//! What gradients and optimisers need beyond the other families.

mod aliasing;
mod labels;
mod modes;
mod rows;
mod through_time;
mod update;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("batch_norm", modes::batch_norm).like_first(),
    Entry::fresh("checked_indices", labels::checked_indices),
    Entry::sharing("class_loss", labels::class_loss),
    Entry::view("dropout", modes::dropout).like_first(),
    Entry::fresh("layer_norm_grad", rows::layer_norm_grad),
    Entry::fresh("lstm_grad", through_time::lstm_grad),
    Entry::fresh("memory_spans", aliasing::memory_spans),
    Entry::fresh("overlap_map", aliasing::overlap_map),
    Entry::fresh("recurrent_grad", through_time::recurrent_grad),
    Entry::fresh("softmax_grad", rows::softmax_grad),
    Entry::fresh("update", update::update).writing(Writes::Several),
];
