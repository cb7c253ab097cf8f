//! The one place that chooses how a product is computed.
//!
//! There are four questions, asked in this order. In each, the first row that fits wins.
//!
//! | Question | Path | Taken when |
//! |---|---|---|
//! | [`for_plain`]: the right side is not packed | `Deep` | the output is small and the depth great |
//! | | `Skinny` | there are too few rows or columns to repay packing |
//! | | `Packing` | otherwise |
//! | [`for_kept`]: a model is packing its weights | `Int16` | it may round, on x86 or in WebAssembly |
//! | | `Halves` | the file stores them in 16 bits |
//! | | `Paired` | on AMD's AVX-512, unless they are small |
//! | [`for_packed`]: a product starts | `Int16`, `Paired` | the weights have that form, and for `Paired` there are enough rows |
//! | | `Floats` | otherwise |
//! | [`for_block`]: a task starts | `OneRow` | in WebAssembly, for a single row |
//! | | `Splatted` | under Cranelift, when many columns share each input |
//! | | `Tiles` | otherwise |

use std::sync::LazyLock;

use super::pack::Form;
use super::paired::Balance;
use super::{Half, Keeping, Matrix, Packed, deep, int16};
use crate::number::{Number, lanes};
use crate::simd;

/// The most rows that [`super::skinny`] takes, unless the whole product is tiny.
pub const SKINNY_ROWS: usize = 4;
/// The most elements in the output of a [`deep`] product. Each part of the depth has its own copy.
const DEEP_OUTPUTS: usize = 128 * 128;
/// Rounding an input, or scaling an output back, costs about what 16 bits save on this many products.
const INT16_OVERHEAD: usize = if cfg!(target_arch = "wasm32") { 24 } else { 32 };
/// With less depth or fewer columns, scaling the inputs costs more than pairing saves.
const PAIRED_SIDES: [usize; 2] = [96, 128];
/// With fewer rows, a product waits on memory, and pairing gains nothing.
const PAIRED_ROWS: usize = 14;
/// With fewer rows or columns, spreading the inputs ahead costs more than it saves.
const SPLATTED_SIDES: [usize; 2] = [6, 48];

pub enum PlainPath {
    Deep,
    Skinny,
    Packing,
}

pub fn for_plain<T: Number>(a: &Matrix<T>, b: &Matrix<T>) -> PlainPath {
    let (rows, depth, columns) = (a.rows, b.rows, b.columns);
    let outputs = rows.saturating_mul(columns);
    // A long side already gives the threads enough to share.
    let least_steps = if rows.max(columns) <= 128 { 3 } else { 16 };
    if depth > 1024 && outputs <= DEEP_OUTPUTS && depth > least_steps * deep::step(a, b) {
        return PlainPath::Deep;
    }
    let few_rows = rows <= SKINNY_ROWS || outputs.saturating_mul(depth) <= 512;
    let few_columns = || columns <= 2 && depth >= lanes::<T>();
    match b.strides {
        [_, 1] if depth > 0 && few_rows => PlainPath::Skinny,
        [1, _] if depth > 0 && (few_rows || few_columns()) => PlainPath::Skinny,
        _ => PlainPath::Packing,
    }
}

#[derive(Clone, Copy)]
pub enum KeptPath {
    Int16,
    Halves(Half),
    Paired,
}

/// The forms to try for weights that a model keeps, best first. A form may refuse values that it
/// would serve badly, and weights that all refuse stay as they are.
pub fn for_kept<T: Number>(
    [depth, columns]: [usize; 2],
    keeping: Keeping,
) -> impl Iterator<Item = KeptPath> {
    // With the 16 registers of AVX2, the paired tile spills and gains nothing.
    static PAIRS_WELL: LazyLock<bool> =
        LazyLock::new(|| simd::current().0 == "avx512" && simd::has_spare_adders());
    // NEON multiplies no more 16-bit numbers at a time than floats.
    let has_pair_dot = cfg!(any(target_arch = "x86_64", target_arch = "wasm32"));
    let repays_rounding = depth * columns / INT16_OVERHEAD > depth + columns;
    let repays_pairing = depth >= PAIRED_SIDES[0] && columns >= PAIRED_SIDES[1];
    let paths = [
        (keeping.may_round && has_pair_dot && repays_rounding).then_some(KeptPath::Int16),
        keeping.stored_as.map(KeptPath::Halves),
        (cfg!(target_arch = "x86_64") && repays_pairing && *PAIRS_WELL).then_some(KeptPath::Paired),
    ];
    paths.into_iter().flatten().filter(|_| T::HOT)
}

#[derive(Clone, Copy)]
pub enum PackedPath<'a> {
    Int16(&'a int16::Weights),
    Paired(&'a Balance),
    Floats,
}

/// The conditions that are constants keep each path out of the builds that cannot take it.
#[inline(always)]
pub fn for_packed<T: Number>(weights: &Packed<T>, rows: usize) -> PackedPath<'_> {
    match &weights.form {
        Form::Int16(weights) if T::HOT => PackedPath::Int16(weights),
        Form::Balanced(balance)
            if T::HOT && cfg!(target_arch = "x86_64") && rows >= PAIRED_ROWS =>
        {
            PackedPath::Paired(balance)
        }
        _ => PackedPath::Floats,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum BlockPath {
    OneRow,
    Splatted,
    Tiles,
}

#[inline(always)]
pub fn for_block<T: Number>(rows: usize, columns: usize) -> BlockPath {
    // Native tiles prefetch their weights, which WebAssembly cannot.
    if T::HOT && cfg!(target_arch = "wasm32") && rows == 1 {
        BlockPath::OneRow
    } else if T::HOT
        && simd::is_cranelift()
        && rows >= SPLATTED_SIDES[0]
        && columns >= SPLATTED_SIDES[1]
    {
        BlockPath::Splatted
    } else {
        BlockPath::Tiles
    }
}
