//! Matrix decompositions, as a family of ops over batches of matrices.
//!
//! Everything is computed in float64 or complex128. The direct methods (`lu`, `cholesky`, `qr` and
//! `triangular`) recurse until nearly all their work is in `matrix::add_product`, which is the
//! engine's own product. The iterations (`svd` and `eigen`) are faer's, and see no deadline while
//! they run. `ops` reads tensors, and `batch` hands each matrix to one of these.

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
mod scalar;
mod svd;
mod triangular;
mod vectors;

pub use ops::OPS;
