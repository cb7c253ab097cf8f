//! Products and convolutions of 8-bit integers, whose sums are exact, and of floats by 4-bit weights.

mod depthwise;
mod dot;
mod excess;
mod gemm;
mod left;
pub mod linear;
pub mod nibbles;
mod output;
mod tile;
mod weights;

pub use left::Left;
pub use linear::Affine;
pub use output::{Output, Scaling};
use tenvoy_runtime::Result;
pub use weights::Weights;

/// Bytes in the widest vector: what a kernel may read past the data that it needs.
pub const SLACK: usize = 64;

/// Writes `(left - its zero) * (weights - theirs)`, a row for each row of `left`.
pub fn multiply(left: &Left, weights: &Weights, output: Output) -> Result<()> {
    if weights.is_depthwise() {
        depthwise::convolve(left, weights, output)
    } else {
        gemm::multiply(left, weights, output)
    }
}
