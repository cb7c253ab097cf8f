//! Transposes a block in registers.

use crate::number::{Number, load, store};
use crate::simd::*;
use crate::vectorized;

/// `to[j * to_stride + i] = from[i * from_stride + j]` for `i < rows` and `j < columns`.
pub fn transpose<T: Number>(
    from: &[T],
    from_stride: usize,
    dims: [usize; 2],
    to: &mut [T],
    to_stride: usize,
) {
    let [rows, columns] = dims;
    if rows == 0 || columns == 0 {
        return;
    }
    assert!((rows - 1) * from_stride + columns <= from.len());
    assert!((columns - 1) * to_stride + rows <= to.len());
    let (from, to) = (from.as_ptr(), to.as_mut_ptr());
    // SAFETY: the assertions cover every element of both blocks.
    vectorized!(simd => unsafe { by_squares(simd, from, from_stride, dims, to, to_stride) })
}

#[inline(always)]
unsafe fn by_squares<T: Number, S: Simd>(
    simd: S,
    from: *const T,
    from_stride: usize,
    [rows, columns]: [usize; 2],
    to: *mut T,
    to_stride: usize,
) {
    let side = T::Vector::<S>::LEN;
    // SAFETY: every index is within the blocks that the caller vouches for.
    unsafe {
        if rows < side || columns < side {
            for row in 0..rows {
                for column in 0..columns {
                    *to.add(column * to_stride + row) = *from.add(row * from_stride + column);
                }
            }
            return;
        }
        // The last square of each axis steps back to overlap its neighbour.
        for band in (0..rows).step_by(64) {
            for column in (0..columns).step_by(side).map(|column| column.min(columns - side)) {
                for row in (band..rows.min(band + 64)).step_by(side).map(|row| row.min(rows - side))
                {
                    let mut square = [T::Vector::<S>::splat(simd, T::ZERO); 16];
                    for i in 0..side {
                        square[i] = load(simd, from.add((row + i) * from_stride + column));
                    }
                    crate::unrolled!(round in [1, 2, 4, 8] {
                        if round < side {
                            let before = square;
                            for i in 0..side / 2 {
                                (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
                            }
                        }
                    });
                    for i in 0..side {
                        store::<T, S>(to.add((column + i) * to_stride + row), square[i]);
                    }
                }
            }
        }
    }
}
