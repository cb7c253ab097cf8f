//! Reads ONNX into graphs of the engine's ops, and writes it.

use tenvoy_tensor::Entry;

/// Ops on model files, which only a host may call.
pub const OPS: &[Entry] = &[];
