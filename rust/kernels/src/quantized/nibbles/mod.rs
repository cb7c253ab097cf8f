//! Floats times weights of a few bits that share a scale in blocks along the depth.
//!
//! Few rows are bound by reading the weights, so they are multiplied as integers: see [`digits`].
//! For many rows, strips of the weights become floats and go through the float product.

mod digits;
mod pack;

pub use pack::{Blocks, Nibbles};
use tenvoy_runtime::Result;

use crate::gemm::{Epilogue, Matrix, Packed, Right, gemm};

/// The width of a panel.
const VECTORS: usize = 2;
/// Up to this many rows, three integer products a row are quicker than converting the weights.
const FEW_ROWS: usize = 6;
/// The most floats made from the weights at a time.
const STRIP_LEN: usize = 1 << 17;

/// Writes `left * weights`, both it and `out` row-major. With `coarse`, the left side may be
/// rounded to 8 bits. Of the epilogue, only the bias, residual and activation are used.
pub fn multiply(
    left: &[f32],
    weights: &Nibbles,
    coarse: bool,
    out: &mut [f32],
    epilogue: &Epilogue<f32>,
) -> Result<()> {
    let (depth, columns) = (weights.depth, weights.columns);
    let rows = out.len() / columns;
    if (coarse || rows * weights.planes <= FEW_ROWS)
        && let Some(digits) = digits::Digits::new(left, rows, weights, coarse)?
    {
        return digits.multiply(weights, out, epilogue);
    }
    let strip = (STRIP_LEN / depth).max(1).next_multiple_of(64);
    for first in (0..columns).step_by(strip) {
        let width = strip.min(columns - first);
        let floats = Packed::from_panels([depth, width], &|columns, panel, stride| {
            weights.dequantize(first + columns.start, panel, stride);
        })?;
        let bias = epilogue.bias.map(|bias| &bias[first..first + width]);
        let residual = epilogue.residual.map(|residual| &residual[first..]);
        let epilogue =
            Epilogue { bias, residual, activation: epilogue.activation, ..Epilogue::default() };
        let left = Matrix::row_major(left, [rows, depth]);
        gemm(left, Right::Packed(&floats), &mut out[first..], columns, &epilogue)?;
    }
    Ok(())
}
