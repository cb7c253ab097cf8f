//! Ops that join tensors of one dtype.

use smallvec::SmallVec;
use tenvoy_tensor::prelude::*;

/// Up to this many bytes are copied in one plain loop: shapes, in a model.
const SMALL: usize = 1 << 15;
/// A part that fills fewer bytes than this at a stretch shares cache lines with the next.
const NARROW: usize = 256;
/// How many elements of the output are filled at a time, while they stay in the cache.
const BAND: usize = 1 << 15;

/// Joins the inputs along `axis`, in the memory order of the largest.
pub fn concat(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| concatenated(&args.tensors(0)?, shape::axis(axis, args.tensor(0)?.rank())?))
}

/// Joins inputs of one shape along a new `axis`.
pub fn stack(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let first = args.tensor(0)?.shape();
        let axis = shape::axis(axis, first.len() + 1)?;
        let raised = |part: &Tensor| {
            ensure!(part.shape() == first, Input, "cannot stack {first:?} with {:?}", part.shape());
            part.unsqueezed(axis)
        };
        let parts = args.tensors(0)?.into_iter().map(raised).collect::<Result<Vec<_>>>()?;
        concatenated(&parts.iter().collect::<Vec<_>>(), axis)
    })
}

/// `axis` must be one of the first part's.
pub fn concatenated(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let Some(&first) = parts.first() else { bail!(Input, "there is nothing to join") };
    let (mut starts, mut total, mut largest) = (SmallVec::<[usize; 8]>::new(), 0usize, first);
    for &part in parts {
        let (a, b) = (first.shape(), part.shape());
        let fits = a.len() == b.len() && (0..a.len()).all(|at| at == axis || a[at] == b[at]);
        ensure!(fits, Input, "cannot join {a:?} and {b:?} along axis {axis}");
        ensure!(part.dtype() == first.dtype(), Type, "cannot join {first:?} and {part:?}");
        starts.push(total);
        total = total.saturating_add(b[axis]);
        largest = if b[axis] > largest.shape()[axis] { part } else { largest };
    }
    let mut sizes = Shape::from(first.shape());
    sizes[axis] = total;
    let mut out = largest.blank_in_order(&sizes)?;
    let bytes = out.len() * out.dtype().size();
    let end_to_end = sizes[..axis].iter().all(|&size| size == 1);
    if end_to_end && bytes <= SMALL && parts.iter().all(|part| part.is_contiguous()) {
        let mut rest = out.bytes_mut();
        for part in parts.iter().map(|part| part.bytes()) {
            rest.split_off_mut(..part.len()).expect("the parts add up").copy_from_slice(part);
        }
        return Ok(out);
    }
    let place = |out: &Tensor, index: usize, part: &Tensor| {
        // SAFETY: `out` is new and has lent no slice, and each call has its own block of it.
        unsafe { out.narrowed(axis, starts[index], part.shape()[axis])?.assign_disjoint(part) }
    };
    let step = |axis: usize| out.strides()[axis].unsigned_abs();
    let outermost = (0..sizes.len()).filter(|&at| sizes[at] > 1).max_by_key(|&at| step(at));
    let interleaved = step(axis) * largest.shape()[axis] * out.dtype().size() < NARROW;
    match outermost {
        // Narrow parts fill one band after another, while it is in the cache.
        Some(across) if across != axis && interleaved && bytes > SMALL => {
            let height = (BAND.max(parts.len() * BAND / 16) / step(across)).max(1);
            parallel::for_each(sizes[across].div_ceil(height), height * step(across), |band| {
                let (first, len) = (band * height, height.min(sizes[across] - band * height));
                let band = out.narrowed(across, first, len)?;
                let mut parts = parts.iter().enumerate();
                parts.try_for_each(|(index, part)| {
                    place(&band, index, &part.narrowed(across, first, len)?)
                })
            })?;
        }
        _ if largest.len() <= out.len() / 8 => {
            let work = out.len() / parts.len() / 4;
            parallel::for_each(parts.len(), work, |index| place(&out, index, parts[index]))?;
        }
        _ => (0..parts.len()).try_for_each(|index| place(&out, index, parts[index]))?,
    }
    Ok(out)
}
