//! What every layer of the engine runs under: typed errors, limits, counted memory and threads.

mod budget;
mod buffer;
pub mod clock;
mod error;
pub mod limits;
pub mod parallel;
mod pool;
pub mod rehearsal;
pub mod series;

pub use buffer::Buffer;
pub use error::{Error, ErrorKind, Result};
pub use limits::{Limits, checkpoint};
#[cfg(target_arch = "wasm32")]
pub use pool::hosted;
pub use pool::use_own_workers;
