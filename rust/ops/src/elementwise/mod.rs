//! The elementwise ops.

use tenvoy_tensor::Entry;

pub const OPS: &[Entry] = &[];
