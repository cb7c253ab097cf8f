//! The register tiles of products.
//!
//! A tile holds the sums of a few rows by a few vectors of columns in registers, for a whole block of
//! the depth. Each step loads one row of weights, and multiplies it by one input from each row.

use std::ops::Range;

use super::{RowTable, Store, int16, splatted};
use crate::number::{Number, lanes_of, load};
use crate::select::prefetch;
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The size of the largest tile at some instruction set. Panels are as wide as it is.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub rows: usize,
    pub vectors: usize,
    pub lanes: usize,
}

impl Shape {
    /// The sums, one row of weights and one input must all fit the registers.
    pub const fn at<T: Number, S: Simd>() -> Self {
        let (rows, vectors) = match S::u8s::LEN {
            64 => (6, 4),
            32 => (6, 2),
            _ if cfg!(target_arch = "aarch64") => (6, 4),
            _ if T::HOT => (3, 3),
            _ => (4, 2),
        };
        Self { rows, vectors, lanes: T::Vector::<S>::LEN }
    }

    /// A narrow tile needs more rows to have enough sums in flight.
    const fn rows_at(self, vectors: usize) -> usize {
        match (self.rows, vectors) {
            (3, 1 | 2) => 4,
            (6, 1) => 8,
            (6, 2) if self.vectors == 4 => 8,
            _ => self.rows,
        }
    }

    pub fn of<T: Number>() -> Self {
        #[inline(always)]
        fn with_token<T: Number, S: Simd>(_: S) -> Shape {
            Shape::at::<T, S>()
        }
        vectorized!(simd => with_token::<T, _>(simd))
    }

    pub const fn width(self) -> usize {
        self.vectors * self.lanes
    }
}

/// What the sums must be multiplied by, to undo a scaling of the operands.
#[derive(Clone, Copy)]
pub(crate) struct Scales<'a, T> {
    /// A factor for each row of a 16-bit product. Other products have none.
    pub rows: &'a [T],
    /// A factor for each column of 16-bit or balanced weights, padded to whole vectors.
    pub columns: &'a [T],
}

impl<T: Number> Scales<'_, T> {
    /// Turns a tile's sums into the product's own floats.
    ///
    /// # Safety
    /// With `INT16`, the scales must cover these rows and vectors. Else any column scales must.
    #[inline(always)]
    pub unsafe fn apply<S: Simd, const INT16: bool, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        sums: &mut [[T::Vector<S>; VECTORS]; ROWS],
        rows: [usize; ROWS],
        column: usize,
    ) {
        // Only AVX-512 balances its weights.
        if !(INT16 || const { T::HOT && S::u8s::LEN == 64 } && !self.columns.is_empty()) {
            return;
        }
        // SAFETY: the caller vouches for the scales, and `INT16` implies float32.
        unsafe {
            for row in 0..if INT16 { ROWS } else { 0 } {
                let scale = T::Vector::<S>::splat(simd, *self.rows.get_unchecked(rows[row]));
                for vector in 0..VECTORS {
                    sums[row][vector] = int16::to_floats::<T, S>(sums[row][vector]) * scale;
                }
            }
            for vector in 0..VECTORS {
                let scale =
                    load(simd, self.columns.as_ptr().add(column + vector * T::Vector::<S>::LEN));
                for row in 0..ROWS {
                    sums[row][vector] *= scale;
                }
            }
        }
    }
}

/// One panel of the output, over a block of rows and of the depth.
pub(crate) struct Strip<'a, T> {
    pub table: &'a RowTable<T>,
    pub rows: usize,
    pub segments: usize,
    pub depths: Range<usize>,
    pub weights: *const T,
    /// The next strip's weights, which are fetched from memory meanwhile.
    pub upcoming: *const u8,
    pub columns: Range<usize>,
    pub scales: Scales<'a, T>,
    pub store: &'a Store<T>,
    /// The inputs as [`splatted`] spread them. This is empty if it did not.
    pub splatted: &'a [T],
}

impl<T: Number> Strip<'_, T> {
    /// # Safety
    /// The table must be filled, and each address valid for the rows and columns that it serves.
    /// With `INT16`, `T` must be `f32`, and the scales must cover the rows and columns. The methods
    /// below have the same conditions.
    pub unsafe fn run<const INT16: bool>(&self) {
        // SAFETY: the conditions are the caller's.
        vectorized!(simd => unsafe {
            if const { T::HOT && cfg!(target_feature = "relaxed-simd") } && is_cranelift() {
                if !self.splatted.is_empty() && self.columns.len() > 2 * lanes_of::<T, _>(simd) {
                    let split = self.rows - self.rows % splatted::ROWS;
                    self.splatted_tiles::<_, INT16, { splatted::ROWS }>(simd, 0..split);
                    return self.splatted_tiles::<_, INT16, 2>(simd, split..self.rows);
                }
                if const { !INT16 } {
                    return self.by_width::<_, true, false>(simd);
                }
            }
            self.by_width::<_, false, INT16>(simd)
        })
    }

    /// `LONG` is for Cranelift on x86, which spills the sums at each loop head to check its
    /// deadline, and follows a fused multiply-add with moves and more spills. It gets long loop
    /// bodies and, for most vectors, separate additions.
    #[inline(always)]
    unsafe fn by_width<S: Simd, const LONG: bool, const INT16: bool>(&self, simd: S) {
        let vectors = self.columns.len().div_ceil(T::Vector::<S>::LEN);
        unrolled!(const VECTORS in [1, 2, 3, 4] {
            if const { VECTORS <= Shape::at::<T, S>().vectors } && vectors == VECTORS {
                // SAFETY: the caller of `run` vouches for the strip, which is this wide.
                unsafe { self.by_height::<S, LONG, INT16, VECTORS>(simd) };
            }
        });
    }

    /// Full tiles, and then the shortest that covers the rest.
    #[inline(always)]
    unsafe fn by_height<S: Simd, const LONG: bool, const INT16: bool, const VECTORS: usize>(
        &self,
        simd: S,
    ) {
        let tallest = const { Shape::at::<T, S>().rows_at(VECTORS) };
        let rest = self.rows % tallest;
        let covering = rest.next_power_of_two();
        let short =
            if rest == 1 || T::HOT && rest > 0 && covering < tallest { covering } else { 0 };
        let split = if short == 0 { self.rows } else { self.rows - rest };
        unrolled!(const ROWS in [8, 6, 4, 3, 2, 1] {
            if const {
                let tallest = Shape::at::<T, S>().rows_at(VECTORS);
                ROWS == tallest || ROWS == 1 || T::HOT && ROWS < tallest && ROWS.is_power_of_two()
            } {
                let rows = if ROWS == tallest { 0..split } else { split..self.rows };
                if !rows.is_empty() && (ROWS == tallest || ROWS == short) {
                    // SAFETY: the caller of `run` vouches for the strip, which has these rows.
                    unsafe { self.tiles::<S, LONG, INT16, ROWS, VECTORS>(simd, rows) };
                }
            }
        });
    }

    /// The widest tiles of `LONG` products, from inputs that are already vectors.
    #[inline(never)]
    unsafe fn splatted_tiles<S: Simd, const INT16: bool, const ROWS: usize>(
        &self,
        simd: S,
        rows: Range<usize>,
    ) {
        let (lanes, depth) = (T::Vector::<S>::LEN, self.segments * self.depths.len());
        for top in rows.step_by(ROWS) {
            let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); 3]; ROWS];
            // SAFETY: the caller of `run` vouches for the inputs, the weights and the output.
            unsafe {
                add_products::<T, S, true, true, INT16, ROWS, 3>(
                    simd,
                    &mut sums,
                    [self.splatted.as_ptr().add(top * depth * lanes); ROWS],
                    self.weights,
                    depth,
                    (self.upcoming, 0),
                );
                self.finish::<S, INT16, ROWS, 3>(simd, sums, top..self.rows);
            }
        }
    }

    /// Its own function, so that the tile has all the registers.
    #[inline(never)]
    unsafe fn tiles<
        S: Simd,
        const LONG: bool,
        const INT16: bool,
        const ROWS: usize,
        const VECTORS: usize,
    >(
        &self,
        simd: S,
        rows: Range<usize>,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, depth) = (T::Vector::<S>::LEN, self.depths.len());
                let fetch_step = (VECTORS * S::u8s::LEN).div_ceil(self.rows.div_ceil(ROWS)).min(64);
                let (mut upcoming, mut top) = (self.upcoming, rows.start);
                while top < rows.end {
                    // Rows past the end repeat the last one.
                    let slot = |row: usize| (top + row).min(rows.end - 1);
                    let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); VECTORS]; ROWS];
                    let mut weights = self.weights;
                    // SAFETY: the caller of `run` vouches for the inputs, the weights and the output.
                    unsafe {
                        for row in 0..ROWS {
                            // The next tile's output, which a shallow product would wait for.
                            let offset = self.table.output(slot(ROWS + row)) + self.columns.start;
                            self.store.prefetch(offset, VECTORS * lanes);
                        }
                        for segment in 0..self.segments {
                            let mut inputs = [weights; ROWS];
                            for row in 0..ROWS {
                                inputs[row] =
                                    self.table.input(segment, slot(row)).add(self.depths.start);
                            }
                            add_products::<T, S, LONG, false, INT16, ROWS, VECTORS>(
                                simd,
                                &mut sums,
                                inputs,
                                weights,
                                depth,
                                (upcoming, fetch_step),
                            );
                            weights = weights.add(depth * VECTORS * lanes);
                            upcoming = upcoming.wrapping_add(depth * fetch_step);
                        }
                        self.finish::<S, INT16, ROWS, VECTORS>(simd, sums, top..rows.end);
                    }
                    top += ROWS;
                }
            },
        )
    }

    /// Scales and stores the tile that starts `rows`. Rows past their end repeat the last one.
    #[inline(always)]
    unsafe fn finish<S: Simd, const INT16: bool, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: [[T::Vector<S>; VECTORS]; ROWS],
        rows: Range<usize>,
    ) {
        let (mut slots, mut offsets) = ([0; ROWS], [0; ROWS]);
        let last = self.columns.len() - (VECTORS - 1) * T::Vector::<S>::LEN;
        // SAFETY: the caller of `run` vouches for the table, the scales and the output.
        unsafe {
            for row in 0..ROWS {
                slots[row] = (rows.start + row).min(rows.end - 1);
                offsets[row] = self.table.output(slots[row]);
            }
            self.scales.apply::<S, INT16, ROWS, VECTORS>(
                simd,
                &mut sums,
                slots,
                self.columns.start,
            );
            self.store.tile(simd, sums, offsets, self.columns.start, last);
        }
    }
}

/// Adds `depth` steps to a tile's sums, and prefetches from `upcoming` on at each.
///
/// # Safety
/// Each input must have `depth` elements, at least one, and the weights a row for each.
#[inline(always)]
unsafe fn add_products<
    T: Number,
    S: Simd,
    const LONG: bool,
    const SPLATTED: bool,
    const INT16: bool,
    const ROWS: usize,
    const VECTORS: usize,
>(
    simd: S,
    sums: &mut [[T::Vector<S>; VECTORS]; ROWS],
    mut inputs: [*const T; ROWS],
    mut weights: *const T,
    mut depth: usize,
    (mut upcoming, fetch_step): (*const u8, usize),
) {
    let lanes = T::Vector::<S>::LEN;
    let input_step = if SPLATTED { splatted::ROWS * lanes } else { 1 };
    // WebAssembly engines hoist every load of a straight run, and then spill. An exit after each
    // step prevents that, and serves any depth.
    macro_rules! steps {
        ($count:expr, $steps:tt) => {
            loop {
                // SAFETY: `depth` counts the steps that the inputs and the weights still have.
                unsafe {
                    unrolled!(step in $steps {
                        let first = weights.add(step * VECTORS * lanes);
                        add_step::<T, S, LONG, SPLATTED, INT16, ROWS, VECTORS>(simd, sums, inputs, first, step);
                        prefetch(upcoming);
                        upcoming = upcoming.wrapping_add(fetch_step);
                        if depth == step + 1 {
                            return;
                        }
                    });
                    depth -= $count;
                    weights = weights.add($count * VECTORS * lanes);
                    for input in &mut inputs {
                        *input = input.wrapping_add($count * input_step);
                    }
                }
            }
        };
    }
    if const { SPLATTED || LONG && ROWS * VECTORS >= 8 } {
        steps!(
            32,
            [
                0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
                23, 24, 25, 26, 27, 28, 29, 30, 31
            ]
        )
    } else if const { cfg!(target_arch = "wasm32") && (T::HOT || ROWS > 1) } {
        steps!(8, [0, 1, 2, 3, 4, 5, 6, 7])
    } else if const { T::HOT } {
        steps!(2, [0, 1])
    } else {
        steps!(1, [0])
    }
}

/// Adds one row of `weights` times element `step` of each input.
///
/// # Safety
/// The inputs must have that element, and the weights that row. `INT16` needs `T` to be `f32`.
#[inline(always)]
unsafe fn add_step<
    T: Number,
    S: Simd,
    const LONG: bool,
    const SPLATTED: bool,
    const INT16: bool,
    const ROWS: usize,
    const VECTORS: usize,
>(
    simd: S,
    sums: &mut [[T::Vector<S>; VECTORS]; ROWS],
    inputs: [*const T; ROWS],
    weights: *const T,
    step: usize,
) {
    let (lanes, mut factors) = (T::Vector::<S>::LEN, sums[0]);
    // SAFETY: only that row and those elements are read.
    unsafe {
        for vector in 0..VECTORS {
            factors[vector] = load(simd, weights.add(vector * lanes));
        }
        for row in 0..ROWS {
            let input = match SPLATTED {
                true => load(simd, inputs[0].add((step * splatted::ROWS + row) * lanes)),
                false => T::Vector::<S>::splat(simd, *inputs[row].add(step)),
            };
            for vector in 0..VECTORS {
                let operands = [input, factors[vector], sums[row][vector]];
                sums[row][vector] = multiply_add::<T, S, LONG, INT16>(vector, operands);
            }
        }
    }
}

/// `input * factor + sum` for that `vector` of a panel. Every tile rounds through this, so a result
/// does not depend on which tile, and so on which thread's task, its row falls in.
///
/// # Safety
/// `INT16` needs `T` to be `f32`.
#[inline(always)]
pub(super) unsafe fn multiply_add<T: Number, S: Simd, const LONG: bool, const INT16: bool>(
    vector: usize,
    [input, factor, sum]: [T::Vector<S>; 3],
) -> T::Vector<S> {
    if INT16 {
        // SAFETY: the caller's `T` is `f32`.
        unsafe { int16::add_pairs::<T, S>(input, factor, sum) }
    } else if LONG && vector < 2 {
        // A fused step is one instruction less, but Cranelift's overwrites the input. That is free
        // only at the input's last use, in the third vector.
        input * factor + sum
    } else {
        T::mul_add::<S>(input, factor, sum)
    }
}
