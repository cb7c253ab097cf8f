//! Padding and cropping.

use tenvoy_tensor::prelude::*;

use super::flipped;
use crate::choices::choices;

choices! {
    pub enum PadMode {
        Constant = "constant",
        /// Mirrors about the edge element.
        Reflect = "reflect",
        /// Mirrors with the edge element repeated.
        Symmetric = "symmetric",
        Edge = "edge",
        Wrap = "wrap",
    }
}

/// `pads` has the amounts before each of `axes` (all, by default), then those after; a negative one
/// crops first. The constant is the second input, else `value`, else zero.
pub fn pad(attrs: &mut Attrs) -> Result<Op> {
    let pads: Vec<i64> = attrs.take("pads")?;
    let axes: Option<Vec<i64>> = attrs.take("axes")?;
    let value: Option<Tensor> = attrs.take("value")?;
    let mode = attrs.choice("mode", PadMode::NAMES)?;
    Op::new(move |args| {
        let mut x = args.tensor(0)?.clone();
        let axes = shape::axes_or_all(&axes, x.rank())?;
        let count = axes.len();
        ensure!(
            pads.len() == 2 * count,
            Input,
            "pads {pads:?} are not two for each of {count} axes"
        );
        let mut widths = vec![[0; 2]; x.rank()];
        for (entry, axis) in axes.into_iter().enumerate() {
            let (size, sides) = (x.shape()[axis], [pads[entry], pads[count + entry]]);
            let [front, back] = sides.map(|side| side.min(0).unsigned_abs());
            let fits = front.saturating_add(back) <= size as u64;
            let total = (size as i64).saturating_add(sides[0]).saturating_add(sides[1]);
            if !fits && mode == PadMode::Constant && total >= 0 {
                // One side crops into what the other adds.
                (x, widths[axis]) = (x.narrowed(axis, 0, 0)?, [shape::size(total)?, 0]);
                continue;
            }
            ensure!(fits, Input, "pads {sides:?} crop more than an axis of size {size}");
            x = x.narrowed(axis, front as usize, size - (front + back) as usize)?;
            widths[axis] = [shape::size(sides[0].max(0))?, shape::size(sides[1].max(0))?];
        }
        padded(&x, &widths, mode, args.optional(1)?.or(value.as_ref()))
    })
}

/// `widths` has the amounts before and after each axis. The result keeps the memory order of `x`.
pub fn padded(
    x: &Tensor,
    widths: &[[usize; 2]],
    mode: PadMode,
    value: Option<&Tensor>,
) -> Result<Tensor> {
    let grown = |(&size, [front, back]): (&usize, &[usize; 2])| {
        size.saturating_add(*front).saturating_add(*back)
    };
    let mut out = x.blank_in_order(&x.shape().iter().zip(widths).map(grown).collect::<Shape>())?;
    if out.is_empty() {
        return Ok(out);
    }
    let fits = mode == PadMode::Constant || !x.is_empty();
    ensure!(fits, Input, "only a constant can pad the empty shape {:?}", x.shape());
    let value = match value.filter(|value| !value.is_empty()) {
        Some(value) => value.cast(x.dtype())?.reshaped(&[])?,
        None => Tensor::zeros(x.dtype(), &[])?,
    };
    if x.is_empty() {
        out.fill(&value)?;
        return Ok(out);
    }
    // Region `i` is whole along the axes from `i` on, so each is the one after it, padded.
    let mut regions = vec![out.clone()];
    for (axis, [front, _]) in widths.iter().enumerate() {
        regions.push(regions[axis].narrowed(axis, *front, x.shape()[axis])?);
    }
    // SAFETY: the regions are views of `out`, which is new and has lent no slice.
    unsafe {
        regions[x.rank()].assign_disjoint(x)?;
        for (axis, &[front, back]) in widths.iter().enumerate().rev() {
            let (region, size) = (&regions[axis], x.shape()[axis]);
            if back > 0 {
                extend(&region.narrowed(axis, front, size + back)?, axis, size, mode, &value)?;
            }
            if front > 0 {
                let mirrored = flipped(&region.narrowed(axis, 0, front + size)?, axis)?;
                extend(&mirrored, axis, size, mode, &value)?;
            }
        }
    }
    Ok(out)
}

/// Fills the rest of `axis` from its first `size` positions.
///
/// # Safety
/// As for [`Tensor::assign`] on `view`, with which `value` must share no memory.
unsafe fn extend(
    view: &Tensor,
    axis: usize,
    size: usize,
    mode: PadMode,
    value: &Tensor,
) -> Result<()> {
    let total = view.shape()[axis];
    let write = |start: usize, limit: usize, source: &Tensor| {
        // SAFETY: the caller vouches for `view`, and each source is `value` or lies before `start`.
        unsafe { view.narrowed(axis, start, limit.min(total - start))?.assign_disjoint(source) }
    };
    let mirrored = match mode {
        PadMode::Constant => return write(size, total, value),
        PadMode::Reflect if size > 1 => size - 1,
        PadMode::Symmetric => size,
        PadMode::Wrap => 0,
        _ => return write(size, total, &view.narrowed(axis, size - 1, 1)?),
    };
    let len = mirrored.min(total - size);
    write(size, len, &view.stepped(axis, mirrored.saturating_sub(1), len, -1)?)?;
    // From here on the pattern repeats, and each copy doubles what there is.
    let (period, mut filled) = (if mirrored > 0 { 2 * mirrored } else { size }, size + len);
    while filled < total {
        let shift = filled - filled % period;
        let len = shift.min(total - filled);
        write(filled, len, &view.narrowed(axis, filled - shift, len)?)?;
        filled += len;
    }
    Ok(())
}
