//! Reflects a matrix into a real one of two diagonals, which is where the iterations start.
//!
//! Columns are stored as rows. A step's last update of each column waits for the next step's pass
//! over it, since the time of a large matrix goes to reading memory.

use tenvoy_runtime::{Buffer, Result, checkpoint};

use crate::matrix::{Block, Matrix};
use crate::reflections::{Reflections, reflection};
use crate::scalar::Scalar;
use crate::vectors::{
    dot, subtract_multiple, subtract_rows, update_and_multiply, update_and_reflect,
};

/// A Hermitian matrix as `q t q^H`, where `t` is tridiagonal.
pub struct Tridiagonal<T: Scalar> {
    /// Row `j` holds the vector of reflection `j`, after its diagonal.
    columns: Matrix<T>,
    /// The weights of the reflections, and then room for two vectors.
    numbers: Buffer<T>,
}

impl<T: Scalar> Tridiagonal<T> {
    /// Reads `columns` from the diagonal on, and writes the diagonal of `t` and the one beside it.
    pub fn new(mut columns: Matrix<T>, diagonal: &mut [f64], beside: &mut [f64]) -> Result<Self> {
        let size = columns.rows;
        let mut numbers = Buffer::zeroed(3 * size)?;
        let (weights, room) = numbers.split_at_mut(size);
        // The columns from `step` on have yet to lose `v w^H + w v^H`, for the last step's `v`.
        let (mut w, mut product) = room.split_at_mut(size);
        for step in 0..size {
            let (done, rest) = columns.data.split_at_mut(step * size);
            let (own, later) = rest.split_at_mut(size);
            let v = if step == 0 { &*w } else { &done[(step - 1) * size..] };
            let (v_factor, w_factor) = (w[step].conjugate(), v[step].conjugate());
            for at in step..size {
                own[at] = own[at] - v[at] * v_factor - w[at] * w_factor;
                product[at] = T::ZERO;
            }
            let first = step + 1;
            diagonal[step] = own[step].re();
            if first == size {
                break;
            }
            (weights[step], beside[step]) = reflection(&mut own[first..]);
            update_and_multiply(later, [v, w, own], product, first);
            let (weight, next, sums) = (weights[step], &own[first..], &mut product[first..]);
            sums.iter_mut().for_each(|sum| *sum = *sum * weight);
            let overlap = (weight.conjugate() * dot(next, sums)).re();
            subtract_multiple(sums, T::new(overlap / 2.0, 0.0), next);
            std::mem::swap(&mut w, &mut product);
            checkpoint(later.len() / 2)?;
        }
        Ok(Self { columns, numbers })
    }

    /// The part of `q` without its first row and column, which are those of the identity.
    pub fn q(&self) -> Reflections<'_, T> {
        let size = self.columns.rows;
        let weights = &self.numbers[..size - 1];
        Reflections { stored: &self.columns.data[1..], stride: size, weights }
    }
}

/// A matrix that is not wide as `q b p^H`, where `b` is upper bidiagonal.
pub struct Bidiagonal<T: Scalar> {
    /// Row `j` holds the vector of reflection `j` of `q`, from its diagonal on.
    columns: Matrix<T>,
    /// The weights of `q` and of `p`, the square of the vectors of `p`, and room for a column.
    numbers: Buffer<T>,
}

impl<T: Scalar> Bidiagonal<T> {
    /// Writes the diagonal of `b` and the one beside it.
    pub fn new(mut columns: Matrix<T>, diagonal: &mut [f64], beside: &mut [f64]) -> Result<Self> {
        /// So many columns are summed at once, few enough for the processor to fetch each ahead.
        const STREAMS: usize = 8;
        let (size, len) = (columns.rows, columns.columns);
        let mut numbers = Buffer::zeroed((size + 3) * size + len)?;
        let (q_weights, rest) = numbers.split_at_mut(size);
        let (p_weights, rest) = rest.split_at_mut(size);
        let (p_vectors, rest) = rest.split_at_mut(size * size);
        // Column `j` has yet to lose `shares[j] * product`, from the last step's reflection of `p`.
        let (shares, product) = rest.split_at_mut(size);
        for step in 0..size {
            let (own, later) = columns.data[step * len..].split_at_mut(len);
            let (own, first) = (&mut own[step..], step + 1);
            subtract_multiple(own, shares[step], &product[step..]);
            (q_weights[step], diagonal[step]) = reflection(own);
            if first == size {
                break;
            }
            let mut all = Block::new(later, size - first, len);
            let mut later = all.part(0..size - first, step..len);
            let weight = q_weights[step].conjugate();
            update_and_reflect(&mut later, &shares[first..], &product[step..], weight, own);
            let row = &mut p_vectors[step * size..][first..size];
            for (index, value) in row.iter_mut().enumerate() {
                *value = later.row(index)[0].conjugate();
            }
            (p_weights[step], beside[step]) = reflection(row);
            product[first..].fill(T::ZERO);
            for (group, factors) in row.chunks(STREAMS).enumerate() {
                let streams = &later.data[group * STREAMS * len + 1..];
                subtract_rows(&mut product[first..], factors, streams, len);
            }
            for (share, value) in shares[first..].iter_mut().zip(row) {
                *share = (p_weights[step] * value.conjugate()).times(-1.0);
            }
            checkpoint(later.rows * later.columns)?;
        }
        Ok(Self { columns, numbers })
    }

    pub fn q(&self) -> Reflections<'_, T> {
        let weights = &self.numbers[..self.columns.rows];
        Reflections { stored: &self.columns.data, stride: self.columns.columns, weights }
    }

    /// The part of `p` without its first row and column, which are those of the identity.
    pub fn p(&self) -> Reflections<'_, T> {
        let size = self.columns.rows;
        let weights = &self.numbers[size..2 * size - 1];
        Reflections { stored: &self.numbers[2 * size + 1..], stride: size, weights }
    }
}
