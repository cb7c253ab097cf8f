//! Floats times weights of a few bits that share a scale in blocks along the depth.
//!
//! Few rows are bound by reading the weights, so they are multiplied as integers: see [`digits`].
//! For many rows, strips of the weights become floats and go through the float product.

mod digits;
mod pack;

pub use pack::{Blocks, Nibbles};
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result};

use crate::gemm::{Epilogue, Matrix, Packed, Right, gemm};

/// The width of a panel.
const VECTORS: usize = 2;
/// Up to this many rows, three integer products a row are quicker than converting the weights.
const FEW_ROWS: usize = 16;
/// The most floats made from the weights at a time.
const STRIP_LEN: usize = 1 << 16;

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
    let out = Disjoint::new(out);
    // A strip's floats stay in the cache of the thread that made them.
    parallel::for_each(columns.div_ceil(strip), (rows * depth / 16).saturating_mul(strip), |task| {
        let (first, width) = (task * strip, strip.min(columns - task * strip));
        let floats = Packed::from_panels([depth, width], &|columns, panel, stride| {
            weights.dequantize(first + columns.start, panel, stride);
        })?;
        let mut block = Buffer::for_overwrite(rows * width)?;
        for (row, residual) in
            block.chunks_mut(width).zip(epilogue.residual.unwrap_or_default().chunks(columns))
        {
            row.copy_from_slice(&residual[first..][..width]);
        }
        let epilogue = Epilogue {
            bias: epilogue.bias.map(|bias| &bias[first..][..width]),
            accumulate: epilogue.residual.is_some(),
            activation: epilogue.activation,
            ..Epilogue::default()
        };
        gemm(
            Matrix::row_major(left, [rows, depth]),
            Right::Packed(&floats),
            &mut block,
            width,
            &epilogue,
        )?;
        for (row, values) in block.chunks(width).enumerate() {
            // SAFETY: each task has its own columns.
            unsafe { out.slice(row * columns + first, width) }.copy_from_slice(values);
        }
        Ok(())
    })
}
