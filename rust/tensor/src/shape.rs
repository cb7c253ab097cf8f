//! Checked arithmetic on shapes and axes.

use smallvec::{SmallVec, smallvec};
use tenvoy_runtime::{Result, ensure, error};

pub const MAX_RANK: usize = 64;
/// No allocation bounds an empty tensor's other sizes, and ops do arithmetic on them too.
const MAX_EMPTY_PRODUCT: u64 = 1 << 48;

pub type Shape = SmallVec<[usize; 4]>;
/// The step along each axis, in elements. A step may be negative or zero.
pub type Strides = SmallVec<[isize; 4]>;

/// The number of elements. The sizes of an empty shape must multiply without overflow too, so that
/// any product of a tensor's sizes is safe.
#[inline(never)]
pub fn count(shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Input, "{rank} dimensions are more than the limit of {MAX_RANK}");
    let product = shape
        .iter()
        .try_fold(1isize, |product, &size| product.checked_mul(isize::try_from(size.max(1)).ok()?));
    let empty = shape.contains(&0);
    let product = product.filter(|&product| !empty || product as u64 <= MAX_EMPTY_PRODUCT);
    let product = product.ok_or_else(|| error!(MemoryLimit, "shape {shape:?} is too large"))?;
    Ok(if empty { 0 } else { product as usize })
}

/// Checks a size that came from a model or a user.
#[inline(never)]
pub fn size(value: i64) -> Result<usize> {
    ensure!(value >= 0, Input, "size {value} is negative");
    usize::try_from(value).map_err(|_| error!(MemoryLimit, "size {value} is too large"))
}

/// Row-major strides for a shape that [`count`] accepts.
pub fn row_major(shape: &[usize]) -> Strides {
    let mut strides: Strides = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
    }
    strides
}

/// Resolves an axis that may count from the end.
#[inline(never)]
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), Index, "axis {axis} is out of range for rank {rank}");
    Ok(if axis < 0 { axis + rank } else { axis } as usize)
}

/// Resolves distinct axes, keeping their order.
pub fn axes(axes: &[i64], rank: usize) -> Result<Shape> {
    let mut resolved = Shape::new();
    for &given in axes {
        let axis = axis(given, rank)?;
        ensure!(!resolved.contains(&axis), Input, "axes {axes:?} name axis {axis} twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// Resolves the given axes, or lists them all.
pub fn axes_or_all(given: &Option<Vec<i64>>, rank: usize) -> Result<Shape> {
    given.as_ref().map_or_else(|| Ok((0..rank).collect()), |given| axes(given, rank))
}

pub fn check_broadcast(own: &[usize], target: &[usize]) -> Result<()> {
    let fits = own.len() <= target.len()
        && own.iter().rev().zip(target.iter().rev()).all(|(a, b)| a == b || *a == 1);
    ensure!(fits, Input, "cannot broadcast {own:?} to {target:?}");
    Ok(())
}

pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        }
        ensure!(other == *size || other == 1, Input, "cannot broadcast {a:?} with {b:?}");
    }
    Ok(shape)
}
