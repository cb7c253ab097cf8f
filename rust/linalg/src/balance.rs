//! Reorders and rescales a matrix, exactly, so that its eigenvalues can be found more accurately.
//!
//! This is the balancing of Parlett and Reinsch, which LAPACK does and faer does not.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::Matrix;
use crate::scalar::{Scalar, power_of_two_near};

/// No row is scaled further than this, up or down.
const MAX_SCALE: f64 = 1e290;

pub struct Balance {
    /// The place in the original matrix of each row and column.
    places: Buffer<u32>,
    scales: Buffer<f64>,
}

impl Balance {
    /// Overwrites `a`, which is finite, with a matrix of the same eigenvalues.
    pub fn new<T: Scalar>(a: &mut Matrix<T>) -> Result<Self> {
        let places = Buffer::from_fn(a.rows, |place| place as u32)?;
        let mut balance = Self { places, scales: Buffer::filled(a.rows, 1.0)? };
        let rest = balance.isolate(a)?;
        while balance.even_out(a, rest.clone())? {}
        Ok(balance)
    }

    /// Moves to the ends each row or column that shows an eigenvalue, and gives the others.
    fn isolate<T: Scalar>(&mut self, a: &mut Matrix<T>) -> Result<Range<usize>> {
        let (size, mut rest) = (a.rows, 0..a.rows);
        let (mut index, mut unmoved) = (0, 0);
        while unmoved < rest.len() {
            index = if rest.contains(&index) { index } else { rest.start };
            let is_bare = |along: usize, across: usize| {
                rest.clone().all(|at| at == index || a.data[index * across + at * along] == T::ZERO)
            };
            let place = match (is_bare(1, size), is_bare(size, 1)) {
                (true, _) => rest.next_back(),
                (_, true) => rest.next(),
                _ => None,
            };
            if let Some(place) = place {
                a.block().swap_rows(index.min(place), index.max(place));
                a.data.chunks_exact_mut(size).for_each(|row| row.swap(index, place));
                self.places.swap(index, place);
            }
            (index, unmoved) = if place.is_some() { (index, 0) } else { (index + 1, unmoved + 1) };
            checkpoint(size)?;
        }
        Ok(rest)
    }

    /// Brings the size of each row near that of its column, and tells whether any changed.
    fn even_out<T: Scalar>(&mut self, a: &mut Matrix<T>, rest: Range<usize>) -> Result<bool> {
        let (size, mut changed) = (a.rows, false);
        for index in rest.clone() {
            // Counting the diagonal too spares a nearly triangular matrix, which scaling harms.
            let total = |along: usize, across: usize| -> f64 {
                rest.clone().map(|at| a.data[index * across + at * along].size()).sum()
            };
            let (row, column) = (total(1, size), total(size, 1));
            let factor = power_of_two_near(row.sqrt() / column.sqrt() * std::f64::consts::SQRT_2);
            let scale = self.scales[index] * factor;
            let pays = column * factor + row / factor < 0.95 * (column + row);
            if pays && (1.0 / MAX_SCALE..MAX_SCALE).contains(&scale) {
                (self.scales[index], changed) = (scale, true);
                for other in (0..size).filter(|&other| other != index) {
                    a.data[index * size + other] = a.data[index * size + other].times(1.0 / factor);
                    a.data[other * size + index] = a.data[other * size + index].times(factor);
                }
            }
            checkpoint(4 * size)?;
        }
        Ok(changed)
    }

    /// Turns an eigenvector of the balanced matrix into one of the original.
    pub fn undo<T: Scalar>(&self, vector: &mut [T], scratch: &mut [T]) {
        scratch.copy_from_slice(vector);
        for ((&place, &scale), value) in self.places.iter().zip(self.scales.iter()).zip(scratch) {
            vector[place as usize] = value.times(scale);
        }
    }
}
