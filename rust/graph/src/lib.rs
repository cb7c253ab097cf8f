//! Graphs of ops: their form, the passes that rewrite them, and their execution.

mod graph;
mod passes;
mod plan;

pub use graph::{Graph, Node, ValueId};
pub use passes::optimize;
pub use plan::Plan;
use tenvoy_tensor::Entry;

/// Ops on graphs, which only a host may call.
pub const OPS: &[Entry] = &[];
