//! Ops that repeat a tensor, or each of its elements.

use tenvoy_tensor::prelude::*;

use crate::indexing;

/// Lays `repeats[i]` copies of the input along each axis `i`.
pub fn tile(attrs: &mut Attrs) -> Result<Op> {
    let repeats: Vec<usize> = attrs.take("repeats")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let fits = repeats.len() == x.rank();
        ensure!(fits, Input, "repeats {repeats:?} are not one for each axis of {:?}", x.shape());
        repeated(x, |axis| [repeats[axis], 1])
    })
}

/// Repeats each position of `axis`; the second input has a count for each, or one for all.
pub fn repeat(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let (x, counts) = (args.tensor(0)?, indexing::as_indices(args.tensor(1)?)?);
        let axis = shape::axis(axis, x.rank())?;
        if counts.len() == 1 {
            let count = shape::size(counts.item()?)?;
            return repeated(x, |at| [1, if at == axis { count } else { 1 }]);
        }
        let size = x.shape()[axis];
        ensure!(
            counts.shape() == [size],
            Input,
            "expected {size} counts, got {:?}",
            counts.shape()
        );
        let counts = counts.copied()?;
        let counts = counts.slice::<i64>();
        let add = |total: usize, &count: &i64| Ok(total.saturating_add(shape::size(count)?));
        let total: Result<usize> = counts.iter().try_fold(0, add);
        let indices = Tensor::build(&[total?], |mut rest: &mut [i64]| {
            for (index, &count) in counts.iter().enumerate() {
                rest.split_off_mut(..count as usize).expect("the counts add up").fill(index as i64);
                checkpoint(1 + count as usize)?;
            }
            Ok(())
        })?;
        indexing::gathered(x, &indices, axis, 0)
    })
}

/// `counts(axis)` says how often the whole axis is repeated, and how often each position.
fn repeated(x: &Tensor, counts: impl Fn(usize) -> [usize; 2]) -> Result<Tensor> {
    let (mut target, mut sizes, mut strides) = (Shape::new(), Shape::new(), Strides::new());
    for (axis, (&size, &stride)) in x.shape().iter().zip(x.strides()).enumerate() {
        let [whole, each] = counts(axis);
        target.push(size.saturating_mul(whole).saturating_mul(each));
        for (size, stride) in [(whole, 0), (size, stride), (each, 0)] {
            if size != 1 {
                sizes.push(size);
                strides.push(stride);
            }
        }
    }
    if shape::count(&target)? == 0 {
        return Tensor::for_overwrite(x.dtype(), &target);
    }
    x.restrided(sizes, strides, x.offset())?.copied()?.reshaped(&target)
}

/// Moves the elements along each axis by its entry in `shifts`; those that leave come round again.
pub fn roll(attrs: &mut Attrs) -> Result<Op> {
    let shifts: Vec<usize> = attrs.take("shifts")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let within = |(&shift, &size): (&usize, &usize)| shift < size.max(1);
        let fits = shifts.len() == x.rank() && shifts.iter().zip(x.shape()).all(within);
        ensure!(fits, Input, "shifts {shifts:?} do not fit {:?}", x.shape());
        let mut out = x.blank_in_order(x.shape())?;
        let moved: Shape = (0..x.rank()).filter(|&axis| shifts[axis] > 0).collect();
        // Each moved axis is cut in two, and each bit of `block` picks one of its halves.
        for block in 0..if x.is_empty() { 0 } else { 1u64 << moved.len() } {
            let cut = |whole: &Tensor, is_source: bool| {
                moved.iter().enumerate().try_fold(whole.clone(), |part, (bit, &axis)| {
                    let (shift, rest) = (shifts[axis], x.shape()[axis] - shifts[axis]);
                    let (from, to, len) =
                        if block >> bit & 1 == 0 { (0, shift, rest) } else { (rest, 0, shift) };
                    part.narrowed(axis, if is_source { from } else { to }, len)
                })
            };
            out.fill_part(|out| cut(out, false), &cut(x, true)?)?;
            checkpoint(256)?;
        }
        Ok(out)
    })
}
