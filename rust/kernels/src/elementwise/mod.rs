//! Elementwise work as small programs. A [`Kernel`] maps contiguous chunks; [`run`] feeds a list of
//! them from strided, broadcast arrays, a cache-sized tile at a time.
//!
//! Each public function named after an op gives its kernel for a [`Type`], if it has one. Callers
//! widen the types that have none.

#[macro_use]
mod chunk;
mod analytic;
mod arithmetic;

mod convert;
mod division;
mod driver;
mod functions;
mod logic;
pub mod minifloat;
mod tiling;

pub use arithmetic::*;
pub use chunk::{Kernel, Type};
pub use convert::{conversion, narrow_to_odd};
pub use division::*;
pub use driver::{Node, run};
pub use functions::*;
pub use logic::*;
pub use tiling::Array;
