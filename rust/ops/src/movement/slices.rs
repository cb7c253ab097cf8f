//! Ops that give views of parts of their input.

use tenvoy_tensor::FromAttr;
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
            x = sliced(&x, axis, starts[entry], ends[entry], steps[entry])?;
        }
        Ok(x)
    })
}

/// One item of a Python subscript.
#[derive(Clone, Copy, PartialEq)]
enum Item {
    Index(i64),
    Slice { start: i64, end: i64, step: i64 },
    NewAxis,
    Ellipsis,
}

impl FromAttr for Item {
    fn from_attr(attr: &Attr) -> Result<Self> {
        Ok(match attr {
            Attr::Int(index) => Self::Index(*index),
            Attr::None => Self::NewAxis,
            Attr::Text(text) if text == "..." => Self::Ellipsis,
            other => match Vec::from_attr(other)?[..] {
                [_, _, 0] => bail!(Input, "a slice's step is zero"),
                [start, end, step] => Self::Slice { start, end, step },
                _ => bail!(Input, "a slice has a start, an end and a step"),
            },
        })
    }
}

/// Python's `x[key]`, where an item is an integer, `[start, end, step]`, null or "...".
pub fn subscript(attrs: &mut Attrs) -> Result<Op> {
    let mut key: Vec<Item> = attrs.take("key")?;
    let only_indices = key.iter().all(|item| matches!(item, Item::Index(_)));
    match key.iter().filter(|&&item| item == Item::Ellipsis).count() {
        0 => key.push(Item::Ellipsis),
        count => ensure!(count == 1, Index, "a key can hold only one ellipsis"),
    }
    let named = key.iter().filter(|item| !matches!(item, Item::NewAxis | Item::Ellipsis)).count();
    Op::new(move |args| {
        let x = args.tensor(0)?;
        ensure!(named <= x.rank(), Index, "{named} indices are too many for {:?}", x.shape());
        // `dropped` more axes of `x` than of the view come before `axis`.
        let (mut view, mut axis, mut dropped) = (x.clone(), 0, 0);
        for &item in &key {
            let size = view.shape().get(axis).map_or(0, |&size| size as i64);
            (view, axis) = match item {
                Item::Index(index) => {
                    let own = (axis as isize + dropped) as usize;
                    let inside = (-size..size).contains(&index);
                    ensure!(
                        inside,
                        Index,
                        "index {index} is out of range for axis {own} of size {size}"
                    );
                    dropped += 1;
                    (view.selected(axis, index.rem_euclid(size) as usize)?, axis)
                }
                Item::Slice { start, step, .. } if step < 0 && start < -size => {
                    (view.narrowed(axis, 0, 0)?, axis + 1)
                }
                Item::Slice { start, end, step } => {
                    (sliced(&view, axis, start, end, step)?, axis + 1)
                }
                Item::NewAxis => {
                    dropped -= 1;
                    (view.unsqueezed(axis)?, axis + 1)
                }
                Item::Ellipsis => (view, axis + x.rank() - named),
            };
        }
        // As in NumPy, one element is a value of its own, so that `x[i], x[j] = x[j], x[i]` swaps.
        if only_indices && view.rank() == 0 { view.copied() } else { Ok(view) }
    })
}

fn sliced(x: &Tensor, axis: usize, start: i64, end: i64, step: i64) -> Result<Tensor> {
    let (start, len) = positions(x.shape()[axis] as i64, start, end, step);
    x.stepped(axis, start, len, if len > 1 { step as isize } else { 1 })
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

/// Views hold no elements, but many of them must still fit the memory limit.
fn parts(count: usize, part: &mut dyn FnMut(usize) -> Result<Tensor>) -> Result<Vec<Value>> {
    crate::sequence::check_room(count)?;
    let mut parts = Vec::new();
    parts.try_reserve_exact(count).map_err(|_| error!(MemoryLimit, "no room for {count} parts"))?;
    for index in 0..count {
        parts.push(part(index)?.into());
        checkpoint(64)?;
    }
    Ok(parts)
}

/// Each position of `axis`, without that axis.
pub fn unstack(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axis = shape::axis(axis, x.rank())?;
        parts(x.shape()[axis], &mut |index| x.selected(axis, index))
    })
}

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
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let axis = shape::axis(axis, x.rank())?;
        let (size, mut start) = (x.shape()[axis], 0);
        if let Some(sizes) = &sizes {
            let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
            ensure!(total == size, Input, "sizes {sizes:?} do not add up to {size}");
        }
        parts(count, &mut |index| {
            let even = || size.div_ceil(count).min(size - start);
            let len = sizes.as_ref().map_or_else(even, |sizes| sizes[index]);
            start += len;
            x.narrowed(axis, start - len, len)
        })
    })
}
