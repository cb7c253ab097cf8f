//! The register tiles of products.

use std::ops::Range;

use super::{RowTable, Store, splatted};
use crate::number::{Number, lanes_of, load, quick_mul_add};
use crate::select::prefetch;
use crate::simd::*;
use crate::{unrolled, vectorized};

/// The largest tile.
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

/// One panel of the output, over a block of rows and of the depth.
pub(crate) struct Strip<'a, T> {
    pub table: &'a RowTable<T>,
    pub rows: usize,
    pub segments: usize,
    pub depths: Range<usize>,
    pub weights: *const T,
    /// The next strip's weights, which are fetched from memory meanwhile.
    pub upcoming: *const T,
    pub columns: Range<usize>,
    /// For each column of balanced weights, in whole vectors.
    pub scales: Option<&'a [T]>,
    pub store: &'a Store<T>,
    /// The inputs from [`splatted`], or nothing.
    pub splatted: &'a [T],
}

impl<T: Number> Strip<'_, T> {
    /// # Safety
    /// The table must be filled, and each address valid for the rows and columns that it serves.
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        vectorized!(simd => unsafe {
            if const { T::HOT && cfg!(target_feature = "relaxed-simd") } && is_cranelift() {
                if !self.splatted.is_empty() && self.columns.len() > 2 * lanes_of::<T, _>(simd) {
                    let split = self.rows - self.rows % splatted::ROWS;
                    self.splatted_tiles::<_, { splatted::ROWS }>(simd, 0..split);
                    return self.splatted_tiles::<_, 2>(simd, split..self.rows);
                }
                self.by_width::<_, true>(simd)
            } else {
                self.by_width::<_, false>(simd)
            }
        })
    }

    /// `LONG` is for Cranelift on x86, which spills the sums at each loop head to check its
    /// deadline, and follows a fused multiply-add with moves and more spills. It gets long loop
    /// bodies and separate additions.
    #[inline(always)]
    unsafe fn by_width<S: Simd, const LONG: bool>(&self, simd: S) {
        let vectors = self.columns.len().div_ceil(T::Vector::<S>::LEN);
        unrolled!(const VECTORS in [1, 2, 3, 4] {
            if const { VECTORS <= Shape::at::<T, S>().vectors } && vectors == VECTORS {
                // SAFETY: the caller's promise.
                unsafe { self.by_height::<S, LONG, VECTORS>(simd) };
            }
        });
    }

    /// Full tiles, and then the shortest that covers the rest.
    #[inline(always)]
    unsafe fn by_height<S: Simd, const LONG: bool, const VECTORS: usize>(&self, simd: S) {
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
                    // SAFETY: the caller's promise.
                    unsafe { self.tiles::<S, LONG, ROWS, VECTORS>(simd, rows) };
                }
            }
        });
    }

    /// The widest tiles of `LONG` products, from inputs that are already vectors.
    #[inline(never)]
    unsafe fn splatted_tiles<S: Simd, const ROWS: usize>(&self, simd: S, rows: Range<usize>) {
        let (lanes, depth) = (T::Vector::<S>::LEN, self.segments * self.depths.len());
        for top in rows.step_by(ROWS) {
            let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); 3]; ROWS];
            // SAFETY: the promise made to `run`.
            unsafe {
                add_products::<T, S, true, true, ROWS, 3>(
                    simd,
                    &mut sums,
                    [self.splatted.as_ptr().add(top * depth * lanes); ROWS],
                    self.weights,
                    depth,
                    (self.upcoming.cast(), 0),
                );
                let mut offsets = [0; ROWS];
                for row in 0..ROWS {
                    offsets[row] = self.table.output((top + row).min(self.rows - 1));
                }
                let last = self.columns.len() - 2 * lanes;
                self.store.tile(simd, sums, offsets, self.columns.start, last);
            }
        }
    }

    /// Its own function, so that the tile has all the registers.
    #[inline(never)]
    unsafe fn tiles<S: Simd, const LONG: bool, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        rows: Range<usize>,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (lanes, depth) = (T::Vector::<S>::LEN, self.depths.len());
                let fetch_step = (VECTORS * S::u8s::LEN).div_ceil(self.rows.div_ceil(ROWS)).min(64);
                let (mut upcoming, mut top) = (self.upcoming.cast::<u8>(), rows.start);
                while top < rows.end {
                    // Rows past the end repeat the last one.
                    let slot = |row: usize| (top + row).min(rows.end - 1);
                    let mut sums = [[T::Vector::<S>::splat(simd, T::ZERO); VECTORS]; ROWS];
                    let (mut weights, mut offsets) = (self.weights, [0; ROWS]);
                    // SAFETY: the promise made to `run`.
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
                            add_products::<T, S, LONG, false, ROWS, VECTORS>(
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
                        for row in 0..ROWS {
                            offsets[row] = self.table.output(slot(row));
                        }
                        if const { T::HOT && S::u8s::LEN == 64 }
                            && let Some(scales) = self.scales
                        {
                            for vector in 0..VECTORS {
                                let column = self.columns.start + vector * lanes;
                                let scale = load(simd, scales.as_ptr().add(column));
                                for row in 0..ROWS {
                                    sums[row][vector] *= scale;
                                }
                            }
                        }
                        let last = self.columns.len() - (VECTORS - 1) * lanes;
                        self.store.tile(simd, sums, offsets, self.columns.start, last);
                    }
                    top += ROWS;
                }
            },
        )
    }
}

/// # Safety
/// Each input must have `depth` elements, at least one, and the weights a row for each.
#[inline(always)]
unsafe fn add_products<
    T: Number,
    S: Simd,
    const LONG: bool,
    const SPLATTED: bool,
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
                // SAFETY: the caller's promise.
                unsafe {
                    unrolled!(step in $steps {
                        let first = weights.add(step * VECTORS * lanes);
                        add_step::<T, S, LONG, SPLATTED, ROWS, VECTORS>(simd, sums, inputs, first, step);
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
#[inline(always)]
unsafe fn add_step<
    T: Number,
    S: Simd,
    const LONG: bool,
    const SPLATTED: bool,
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
    // SAFETY: the promise made to `add_products`.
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
                let (sum, factor) = (&mut sums[row][vector], factors[vector]);
                *sum = match LONG || ROWS == 1 {
                    true => quick_mul_add::<T, S>(input, factor, *sum),
                    false => T::mul_add::<S>(input, factor, *sum),
                };
            }
        }
    }
}
