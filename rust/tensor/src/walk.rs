//! Visits the positions of a shape in several strided arrays at once.

use smallvec::{SmallVec, smallvec};

/// One axis: its size, and its stride in each of `N` arrays.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    pub const UNIT: Self = Self { size: 1, strides: [0; N] };
}

pub type Axes<const N: usize> = SmallVec<[Axis<N>; 4]>;

/// The axes of `shape`, without those of size 1.
pub fn axes<const N: usize>(shape: &[usize], strides: [&[isize]; N]) -> Axes<N> {
    let axis = |index: usize| Axis { size: shape[index], strides: strides.map(|all| all[index]) };
    (0..shape.len()).map(axis).filter(|axis| axis.size != 1).collect()
}

/// Joins neighbours that every array steps through as one longer axis.
pub fn merged<const N: usize>(axes: Axes<N>) -> Axes<N> {
    let mut merged = Axes::<N>::new();
    for inner in axes {
        let span = inner.strides.map(|stride| stride.wrapping_mul(inner.size as isize));
        match merged.last_mut() {
            Some(outer) if outer.strides == span => {
                *outer = Axis { size: outer.size * inner.size, strides: inner.strides };
            }
            _ => merged.push(inner),
        }
    }
    merged
}

/// Endless row-major offsets, from position `start` on. No axis may be empty.
pub fn offsets<const N: usize>(
    axes: &[Axis<N>],
    mut start: usize,
) -> impl Iterator<Item = [isize; N]> {
    let mut indices: SmallVec<[usize; 4]> = smallvec![0; axes.len()];
    let mut offsets = [0isize; N];
    let advance = |offsets: &mut [isize; N], axis: &Axis<N>, by: isize| {
        for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
            *offset += by * stride;
        }
    };
    for (index, axis) in indices.iter_mut().zip(axes).rev() {
        (*index, start) = (start % axis.size, start / axis.size);
        advance(&mut offsets, axis, *index as isize);
    }
    std::iter::repeat_with(move || {
        let current = offsets;
        for (index, axis) in indices.iter_mut().zip(axes).rev() {
            if *index + 1 < axis.size {
                *index += 1;
                advance(&mut offsets, axis, 1);
                break;
            }
            advance(&mut offsets, axis, -(*index as isize));
            *index = 0;
        }
        current
    })
}
