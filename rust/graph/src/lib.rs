//! Graphs of ops: their form, the passes that rewrite them, and their execution.
#![forbid(unsafe_code)]

mod decoding;
mod editor;
mod effects;
mod facts;
mod graph;
mod matching;
mod narrow;
mod passes;
mod plan;
mod profile;
mod program;
mod step;
mod trim;

pub use decoding::Decoder;
pub use graph::{Graph, Node, ValueId};
pub use passes::optimize;
pub use plan::Plan;
pub use profile::profiled;
use tenvoy_tensor::{Entry, Writes};
pub use trim::set_trim;

/// Ops on graphs, which only a host may call.
pub const OPS: &[Entry] = &[
    Entry::sharing("compile_program", program::compile_program),
    Entry::sharing("run_program", program::run_program).writing(Writes::Several),
];
