//! Reads ONNX into graphs of the engine's ops.

#![forbid(unsafe_code)]

mod builder;
mod census;
mod describe;
mod expected;
mod facts;
mod halves;
mod host;
mod idioms;
mod lowerings;
mod modes;
mod order;
mod outline;
mod proto;
mod reader;
mod scope;
mod site;
mod state;
mod survey;
mod tensors;
mod text;

use host::take_file;
use reader::ModelFile;
use scope::{Lowered, lower};
use tenvoy_tensor::Entry;

/// Ops on model files, which only a host may call.
pub const OPS: &[Entry] = &[
    Entry::sharing("byte_buffer", host::byte_buffer),
    Entry::sharing("open_onnx", host::open_onnx),
    Entry::sharing("read_onnx", host::read_onnx),
    Entry::sharing("load_onnx", host::load_onnx),
    Entry::sharing("run_onnx", host::run_onnx),
    Entry::sharing("external_files", host::external_files),
    Entry::sharing("select_outputs", host::select_outputs),
    Entry::fresh("begin_run", host::begin_run),
    Entry::sharing("step_onnx", state::step_onnx),
    Entry::sharing("run_on_buffers", state::buffers::run_on_buffers),
    Entry::fresh("trimmable_inputs", state::buffers::trimmable_inputs),
    Entry::fresh("used_positions", state::buffers::used_positions),
    Entry::sharing("outline_onnx", outline::outline_onnx),
    Entry::fresh("onnx_schema", proto::onnx_schema),
    Entry::fresh("onnx_ops", host::onnx_ops),
];

/// The limits on a model, which docs/models.md states.
mod limits {
    /// Protobuf's own limit. External data does not count.
    pub const FILE_BYTES: u64 = 1 << 31;
    /// The decoded messages, without the elements of their tensors.
    pub const STRUCTURE_BYTES: u64 = 1 << 30;
    /// With subgraphs, and with each call of a function expanded.
    pub const NODES: usize = 1_000_000;
    /// Subgraphs and function calls inside one another.
    pub const NESTING: usize = 30;
}
