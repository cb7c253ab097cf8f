//! Ops that give views of parts of their input.

use tenvoy_tensor::prelude::*;

/// Python's slices, except that a backward one which starts before the axis starts at 0, as in ONNX.
pub fn slice(attrs: &mut Attrs) -> Result<Op> {
    let (starts, ends): (Vec<i64>, Vec<i64>) = (attrs.take("starts")?, attrs.take("ends")?);
    let count = starts.len();
    let axes = attrs.take::<Option<Vec<i64>>>("axes")?;
    let axes = axes.unwrap_or_else(|| (0..count as i64).collect());
    let steps = attrs.take::<Option<Vec<i64>>>("steps")?.unwrap_or_else(|| vec![1; count]);
    let lengths = [count, ends.len(), axes.len(), steps.len()];
    ensure!(lengths == [count; 4], Input, "starts, ends, axes and steps have lengths {lengths:?}");
    ensure!(!steps.contains(&0), Input, "a step is zero in {steps:?}");
    Op::new(move |args| {
        let mut x = args.tensor(0)?.clone();
        for (entry, axis) in shape::axes(&axes, x.rank())?.into_iter().enumerate() {
            let step = steps[entry];
            let (start, len) = positions(x.shape()[axis] as i64, starts[entry], ends[entry], step);
            x = x.stepped(axis, start, len, if len > 1 { step as isize } else { 1 })?;
        }
        Ok(x)
    })
}

/// The part at one of `indices` along each of the first axes, without those axes.
pub fn select(attrs: &mut Attrs) -> Result<Op> {
    let indices: Vec<i64> = attrs.take("indices")?;
    Op::new(move |args| {
        let (x, count) = (args.tensor(0)?, indices.len());
        ensure!(count <= x.rank(), Index, "{count} indices are too many for {:?}", x.shape());
        let mut offset = x.offset();
        for (axis, &index) in indices.iter().enumerate() {
            let size = x.shape()[axis] as i64;
            let inside = (-size..size).contains(&index);
            ensure!(inside, Index, "index {index} is out of range for axis {axis} of size {size}");
            let index = if index < 0 { index + size } else { index };
            offset = offset.wrapping_add_signed(x.strides()[axis].wrapping_mul(index as isize));
        }
        x.restrided(
            Shape::from_slice(&x.shape()[count..]),
            Strides::from_slice(&x.strides()[count..]),
            offset,
        )
    })
}

/// The first position and the count.
fn positions(size: i64, start: i64, end: i64, step: i64) -> (usize, usize) {
    if size == 0 {
        return (0, 0);
    }
    let [start, end] = [start, end].map(|at| if at < 0 { at + size } else { at });
    let (start, span) = if step > 0 {
        let start = start.clamp(0, size);
        (start, end.clamp(0, size) - start)
    } else {
        let start = start.clamp(0, size - 1);
        (start, start - end.clamp(-1, size - 1))
    };
    (start as usize, (span.max(0) as u64).div_ceil(step.unsigned_abs()) as usize)
}

/// Reverses `axes`, or all of them.
pub fn flip(attrs: &mut Attrs) -> Result<Op> {
    let axes: Option<Vec<i64>> = attrs.take("axes")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axes = shape::axes_or_all(&axes, x.rank())?;
        axes.into_iter().try_fold(x.clone(), |x, axis| flipped(&x, axis))
    })
}

pub fn flipped(x: &Tensor, axis: usize) -> Result<Tensor> {
    let size = x.shape()[axis];
    x.stepped(axis, size.saturating_sub(1), size, -1)
}

/// More parts than this are no list that a program means to hold.
const MAX_PARTS: usize = 1 << 20;

/// Cuts `axis` into parts of the given `sizes`, or into `count` equal ones and a shorter rest.
pub fn split(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    let sizes: Option<Vec<usize>> = attrs.take("sizes")?;
    let count = match (&sizes, attrs.take::<Option<usize>>("count")?) {
        (Some(sizes), None) => sizes.len(),
        (Some(sizes), Some(count)) if count == sizes.len() => count,
        (Some(sizes), Some(count)) => bail!(Input, "sizes {sizes:?} are not {count} parts"),
        (None, Some(count)) if count > 0 => count,
        (None, _) => bail!(Input, "sizes or a positive count is required"),
    };
    ensure!(count <= MAX_PARTS, Input, "{count} parts are more than the limit of {MAX_PARTS}");
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axis = shape::axis(axis, x.rank())?;
        let (size, mut start) = (x.shape()[axis], 0);
        if let Some(sizes) = &sizes {
            let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
            ensure!(total == size, Input, "sizes {sizes:?} do not add up to {size}");
        }
        let part = |index: usize| {
            let even = || size.div_ceil(count).min(size - start);
            let len = sizes.as_ref().map_or_else(even, |sizes| sizes[index]);
            start += len;
            x.narrowed(axis, start - len, len).map(Value::from)
        };
        (0..count).map(part).collect::<Result<Vec<_>>>()
    })
}
