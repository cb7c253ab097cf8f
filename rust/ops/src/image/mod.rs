//! The image ops.

mod resize;
mod resize_taps;

use tenvoy_tensor::Entry;

pub const OPS: &[Entry] = &[("resize", resize::resize), ("resize_grad", resize::resize_grad)];
