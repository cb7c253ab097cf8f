//! Matrix decompositions, as a family of ops over batches of matrices.
//!
//! Everything is computed in float64 or complex128. The direct methods (`lu`, `cholesky`, `qr` and
//! `triangular`) recurse until nearly all their work is in `matrix::add_product`, which is the
//! engine's own product. `svd` and `eigen` start with one of the `reductions`, and go on with
//! `sweeps`. The eigenvalues of a general matrix come from faer's iteration, which sees no
//! deadline while it runs. `ops` reads tensors, and `batch` hands each matrix on.

mod balance;
mod batch;
mod cholesky;
mod eigen;
mod iteration;
mod least_squares;
mod lu;
mod matrix;
mod mend;
mod ops;
mod qr;
mod reductions;
mod reflections;
mod scalar;
mod small;
mod svd;
mod sweeps;
mod triangular;
mod turning;
mod vectors;

pub use ops::OPS;
