//! Float32 products in two thirds of the multiplications, for processors whose adders are idle
//! beside their multipliers.
//!
//! By Winograd's identity, `a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1`, and the
//! last two terms belong to a row and a column alone. Pairing two of every three steps keeps both
//! kinds of unit full. Inputs are scaled to the size of the weights, so that adding them loses
//! neither, and a row for which that cannot hold is summed plainly.

mod inputs;
mod tile;
mod weights;

use std::ops::Range;

use inputs::Inputs;
use tenvoy_runtime::{Result, checkpoint};
use tile::Strip;
pub(super) use weights::Balance;

use super::driver::depth_blocks;
use super::{Product, RowTable, Shape, Store};
use crate::number::Number;

/// With these sums, two rows of weights, two inputs and their two sums fill 32 registers.
pub(super) const TILE_ROWS: usize = 5;

/// # Safety
/// As for [`Product::run`], and `T` must be `f32`.
pub(super) unsafe fn run_block<T: Number>(
    product: &Product<T>,
    balance: &Balance,
    rows: Range<usize>,
    columns: Range<usize>,
    table: &mut RowTable<T>,
) -> Result<()> {
    let (shape, weights, epilogue) = (Shape::of::<T>(), product.weights, product.epilogue.cast());
    let mut inputs = Inputs::new(rows.len())?;
    for (index, depths) in depth_blocks(weights.dims()[0]).enumerate() {
        // SAFETY: the caller vouches for the rows, and `fill` leaves their outputs in the table.
        let outputs = unsafe {
            inputs.fill(product.rows, rows.clone(), depths.clone(), table, balance);
            table.outputs(rows.len())
        };
        let ends = [depths.start == 0, depths.end == weights.dims()[0]];
        let store = Store::new(product.out.as_ptr().cast(), product.first_column, &epilogue, ends);
        for left in columns.clone().step_by(shape.width()) {
            let strip = Strip {
                inputs: &inputs,
                outputs,
                depth: depths.len(),
                weights: weights.panel(shape, left, depths.start).0.as_ptr().cast(),
                upcoming: product.strip_after(shape, left, &columns, &depths),
                corrections: &balance.corrections(index)[left..],
                scales: &balance.scales()[left..],
                columns: left..columns.end.min(left + shape.width()),
                store: &store,
            };
            // SAFETY: the panel has these depths, and the caller vouches for the outputs.
            unsafe { strip.run() };
            checkpoint(rows.len() * depths.len() / 4)?;
        }
    }
    Ok(())
}

/// The largest power of two that is at most `x`, or 0 if that is subnormal.
fn power_of_two_below(x: f32) -> f32 {
    f32::from_bits(x.to_bits() & f32::INFINITY.to_bits())
}
