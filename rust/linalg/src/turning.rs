//! Applies the rotations of the sweeps to the vectors.
//!
//! One at a time, each would read and write two whole rows from memory. So for long vectors they are
//! collected, and then all pass over one narrow strip after another, which stays in the cache.

use tenvoy_kernels::number::lanes;
use tenvoy_kernels::simd::*;
use tenvoy_kernels::vectorized;
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::Block;
use crate::vectors::rotate;

/// Shorter vectors are turned at once.
const LONG: usize = 48;
/// About so many sweeps are collected, which repays copying each strip.
const SWEEPS: usize = 64;
/// The width of a strip, in vectors of the processor.
const WIDTH: usize = 4;

/// The first of the two rows, the cosine and the sine.
type Rotation = [f64; 3];

pub struct Turning<'a> {
    rows: Block<'a, f64>,
    collected: Option<Buffer<Rotation>>,
    count: usize,
}

impl<'a> Turning<'a> {
    /// `rows` may be none, if the vectors are not wanted.
    pub fn new(rows: Block<'a, f64>, size: usize) -> Result<Self> {
        let room = || Buffer::for_overwrite(SWEEPS * size);
        let collected = (rows.rows > 0 && rows.columns >= LONG).then(room).transpose()?;
        Ok(Self { rows, collected, count: 0 })
    }

    /// Turns rows `row` and `row + 1`. [`Self::make_room`] must have allowed for it.
    #[inline(always)]
    pub fn turn(&mut self, row: usize, cos: f64, sin: f64) {
        if let Some(collected) = &mut self.collected {
            collected[self.count] = [row as f64, cos, sin];
            self.count += 1;
        } else if self.rows.rows > 0 {
            let Block { ref mut data, columns, stride, .. } = self.rows;
            let (first, second) = data[row * stride..].split_at_mut(stride);
            rotate(&mut first[..columns], &mut second[..columns], cos, sin);
        }
    }

    #[inline(always)]
    pub fn make_room(&mut self, rotations: usize) -> Result<()> {
        let is_full = |collected: &Buffer<_>| self.count + rotations > collected.len();
        if self.collected.as_ref().is_some_and(is_full) { self.catch_up() } else { Ok(()) }
    }

    /// The vectors, with every rotation so far.
    #[inline(always)]
    pub fn rows(&mut self) -> Result<&mut Block<'a, f64>> {
        if self.count > 0 {
            self.catch_up()?;
        }
        Ok(&mut self.rows)
    }

    fn catch_up(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        let rotations = &self.collected.as_deref().unwrap_or_default()[..count];
        let places = || rotations.iter().map(|rotation| rotation[0] as usize);
        let (top, end) = (places().min().unwrap_or(0), places().max().unwrap_or(0) + 2);
        let Block { ref mut data, columns, stride, .. } = self.rows;
        let (all, width) = (Disjoint::new(data), WIDTH * lanes::<f64>());
        parallel::for_each(columns.div_ceil(width), 2 * count, |task| {
            let (left, len) = (task * width, width.min(columns - task * width));
            // SAFETY: each task has its own columns, and holds one row of them at a time.
            let own = |row: usize| unsafe { all.slice(row * stride + left, len) };
            let mut strip = Buffer::zeroed((end - top) * width)?;
            for (row, values) in (top..).zip(strip.chunks_exact_mut(width)) {
                values[..len].copy_from_slice(own(row));
            }
            vectorized!(simd => turn_strip(simd, &mut strip, top, rotations));
            for (row, values) in (top..).zip(strip.chunks_exact(width)) {
                own(row).copy_from_slice(&values[..len]);
            }
            checkpoint(8 * (end - top))
        })
    }
}

/// `strip` starts at row `top`. The row that one rotation hands to the next stays in registers.
#[inline(always)]
fn turn_strip<S: Simd>(simd: S, strip: &mut [f64], top: usize, rotations: &[Rotation]) {
    let (lanes, width) = (S::f64s::LEN, WIDTH * S::f64s::LEN);
    let mut rest = rotations;
    while let Some(&[first, ..]) = rest.first() {
        let mut rows = strip[(first as usize - top) * width..].chunks_exact_mut(width);
        let (mut row, mut place) = (rows.next().expect("the strip has each row"), first);
        let mut carried = [S::f64s::splat(simd, 0.0); WIDTH];
        for part in 0..WIDTH {
            carried[part] = S::f64s::from_slice(simd, &row[part * lanes..][..lanes]);
        }
        while let [[at, cos, sin], later @ ..] = rest
            && *at == place
        {
            let next = rows.next().expect("the strip has each row");
            let (cos, sin) = (S::f64s::splat(simd, *cos), S::f64s::splat(simd, *sin));
            for part in 0..WIDTH {
                let below = S::f64s::from_slice(simd, &next[part * lanes..][..lanes]);
                (cos * carried[part] + sin * below).store_slice(&mut row[part * lanes..][..lanes]);
                carried[part] = cos * below - sin * carried[part];
            }
            (row, place, rest) = (next, place + 1.0, later);
        }
        for part in 0..WIDTH {
            carried[part].store_slice(&mut row[part * lanes..][..lanes]);
        }
    }
}
