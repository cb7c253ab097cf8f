//! Float32 products through 16-bit integers, for `precision="preferred_fp16"`.
//!
//! x86 and WebAssembly multiply two pairs of 16-bit integers and add them, in each 32-bit lane, as
//! quickly as they multiply one pair of floats. So each block of a row, and of a column, is scaled
//! and rounded to such integers, and two of them share the place of a float. The ordinary tiles then
//! run over half the depth, and scale the sums back as they store them.
//!
//! The scales bring each block's Euclidean norm to just under 2^15 for inputs and 2^16 for weights.
//! A sum is at most the product of the two norms (Cauchy-Schwarz), so none can overflow. In a block
//! of 256, a typical element keeps 11 or 12 bits, as in float16.
//!
//! An element that dwarfs the others would leave them few bits. [`weights`] evens out the channels
//! and refuses layers where that is not enough. [`inputs`] sets aside rows that are not finite, and
//! rows with an outlier that some outputs ignore. Those rows are summed in float32.

mod inputs;
mod weights;

use std::mem::transmute_copy;
use std::ops::Range;

use inputs::Inputs;
use tenvoy_runtime::{Result, checkpoint};
pub use weights::Weights;

use super::tile::Scales;
use super::{Product, RowTable, Shape};
use crate::activation::Activation;
use crate::number::Number;
use crate::simd::*;

/// The elements of a row or column that share a scale. Rounding errors grow with the root of this,
/// and each block costs one more pass over the output.
pub(super) const BLOCK_DEPTH: usize = 256;
/// The norms that blocks are scaled to. They leave room for rounding, which adds at most 23 to each.
const INPUT_NORM: f32 = 32_700.0;
const WEIGHT_NORM: f32 = 65_000.0;
const _: () = assert!((INPUT_NORM + 24.0) * (WEIGHT_NORM + 24.0) < 0.999 * i32::MAX as f32);

/// The floats in the widest vector.
const MOST_LANES: usize = 16;
/// The panels that are turned back into floats at a time, for rows that were set aside.
const WIDENED_PANELS: usize = 8;

/// Computes one task's part of the output, and leaves its rows' outputs in `table`.
///
/// # Safety
/// As for [`Product::run_block`], and `T` must be `f32`.
pub(super) unsafe fn run_block<T: Number>(
    product: &Product<T>,
    weights: &Weights,
    rows: Range<usize>,
    columns: Range<usize>,
    table: &mut RowTable<T>,
) -> Result<()> {
    // SAFETY: `T` is `f32`, so these casts change nothing.
    let (product, table) =
        unsafe { (&*(&raw const *product).cast::<Product<f32>>(), &mut *(&raw mut *table).cast()) };
    let mut inputs = Inputs::new(rows.len(), weights.blocks[0].depths.len())?;
    for (index, block) in weights.blocks.iter().enumerate() {
        let next = weights.blocks.get(index + 1);
        // The first block brings the bias and the residual, and the last one the activation.
        let mut epilogue = *product.epilogue;
        if index > 0 {
            (epilogue.bias, epilogue.accumulate) = (None, true);
        }
        if next.is_some() {
            epilogue.activation = Activation::None;
        }
        let epilogue = &epilogue;
        // SAFETY: the caller vouches for the rows. Both lists locate their own copies of the inputs,
        // and between them each output row once. The block has a scale for each padded column.
        unsafe {
            inputs.fill(product.rows, rows.clone(), block.depths.clone(), weights, table)?;
            checkpoint(rows.len() * block.depths.len() / 4)?;
            let (rounded, set_aside) = (&inputs.rounded, &inputs.set_aside);
            if rounded.len() > 0 {
                let part = Product {
                    rows: rounded,
                    weights: &block.pairs,
                    upcoming: next.map_or(product.upcoming, |next| &next.pairs),
                    scales: Scales { rows: &inputs.scales, columns: &block.scales },
                    epilogue,
                    ..*product
                };
                part.run_block::<true>(0..rounded.len(), columns.clone(), table)?;
            }
            let step = WIDENED_PANELS * Shape::of::<f32>().width();
            for left in columns.clone().step_by(step).filter(|_| set_aside.len() > 0) {
                let floats = block.widened(left..columns.end.min(left + step))?;
                let part = Product::new(set_aside, &floats, product.out, epilogue);
                let part = Product { first_column: product.first_column + left, ..part };
                part.run_block::<false>(0..set_aside.len(), 0..floats.dims()[1], table)?;
            }
        }
    }
    if product.epilogue.activation.is_curved() {
        product.rows.locate(rows, 0..0, table);
    }
    Ok(())
}

/// `sums` plus the products of the 16-bit halves of `a` and `b`, lane by lane. The vectors have the
/// type of floats so that they can pass through the ordinary tiles, but hold integers.
///
/// # Safety
/// `T` must be `f32`.
#[inline(always)]
pub(super) unsafe fn add_pairs<T: Number, S: Simd>(
    a: T::Vector<S>,
    b: T::Vector<S>,
    sums: T::Vector<S>,
) -> T::Vector<S> {
    // SAFETY: these vectors all have one size, and any bits are valid in each.
    unsafe {
        let (a, b, sums): (S::i16s, S::i16s, S::i32s) =
            (transmute_copy(&a), transmute_copy(&b), transmute_copy(&sums));
        // With AVX-512, the compiler makes this one VNNI instruction.
        transmute_copy(&(sums + a.pairwise_dot_product(b)))
    }
}

/// The integers that [`add_pairs`] summed, as floats.
///
/// # Safety
/// `T` must be `f32`.
#[inline(always)]
pub(super) unsafe fn to_floats<T: Number, S: Simd>(sums: T::Vector<S>) -> T::Vector<S> {
    // SAFETY: these vectors all have one size, and any bits are valid in each.
    unsafe { transmute_copy(&transmute_copy::<_, S::i32s>(&sums).to_float::<S::f32s>()) }
}

/// Rounds `low` and `high`, which must fit 16 bits, and puts them in the halves of each lane.
#[inline(always)]
fn rounded_pairs<S: Simd>(low: S::f32s, high: S::f32s) -> S::f32s {
    // Floats of this size step by 1, so adding it rounds, and leaves the integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let (low, high): (S::i32s, S::i32s) = ((low + ROUNDER).bitcast(), (high + ROUNDER).bitcast());
    ((low & 0xFFFF) | (high << 16)).bitcast()
}
