//! Ops that give new keys and values.

use tenvoy_kernels::sparse::{Number, TASK, merge, sort};
use tenvoy_tensor::prelude::*;

use super::{block_len, key_list, outputs};

/// Sorts entries (keys, values) that come in any order, and adds up repeats.
pub fn coalesce(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (keys, values) = (key_list(args.tensor(0)?)?, args.tensor(1)?);
        let block = block_len(values, keys.len())?;
        match_number!(values.dtype(), T => {
            let numbers = values.contiguous_as(T::DTYPE)?;
            outputs(sort::coalesce::<T>(keys.slice(), numbers.slice(), block)?, T::DTYPE, values)
        })
    })
}

/// The sum, or with `subtract` the difference, of (keys, values) and (keys, values), which have one
/// value for each key.
pub fn add(attrs: &mut Attrs) -> Result<Op> {
    let sign = if attrs.take_or("subtract", false)? { -1 } else { 1 };
    Op::new(move |args| {
        let (a, b) = (key_list(args.tensor(0)?)?, key_list(args.tensor(2)?)?);
        let (x, y) = (args.tensor(1)?, args.tensor(3)?);
        let aligned = x.shape() == a.shape() && y.shape() == b.shape() && x.dtype() == y.dtype();
        ensure!(aligned, Input, "{x:?} and {y:?} are not values for {a:?} and {b:?}");
        match_number!(x.dtype(), T => add_as::<T>([&a, &b], [x, y], sign))
    })
}

fn add_as<T: Number + Element>(
    keys: [&Tensor; 2],
    [x, y]: [&Tensor; 2],
    sign: i64,
) -> Result<[Tensor; 2]> {
    let values = [x.contiguous_as(T::DTYPE)?, y.contiguous_as(T::DTYPE)?];
    let values = values.each_ref().map(Tensor::slice);
    outputs(merge::add(keys.map(Tensor::slice), values, T::from_i64(sign))?, T::DTYPE, x)
}

/// The entries whose keys lie from `start` up to `end`, renumbered from there. The values are a view.
pub fn between(attrs: &mut Attrs) -> Result<Op> {
    let (start, end): (i64, i64) = (attrs.take("start")?, attrs.take("end")?);
    Op::new(move |args| {
        let (keys, values) = (key_list(args.tensor(0)?)?, args.tensor(1)?);
        block_len(values, keys.len())?;
        let first = keys.slice::<i64>().partition_point(|&key| key < start);
        let len = keys.slice::<i64>()[first..].partition_point(|&key| key < end);
        let operands = [&keys.narrowed(0, first, len)?, &Tensor::weak(start)?];
        let renumbered = crate::elementwise::apply("subtract", &operands)?;
        Ok([renumbered, values.narrowed(0, first, len)?])
    })
}

/// The indices that a slice keeps along one axis: `count` of them, `step` apart.
#[derive(Clone, Copy)]
struct Kept {
    size: u64,
    start: u64,
    step: u64,
    count: u64,
}

impl Kept {
    #[inline(always)]
    fn place(self, index: u64) -> (u64, bool) {
        let distance = index.wrapping_sub(self.start);
        if self.step == 1 {
            return (distance, distance < self.count);
        }
        let place = distance / self.step;
        (place, (index >= self.start) & (place < self.count) & (place * self.step == distance))
    }
}

/// Slices the keys of a tensor of that `shape`: `counts` indices from `starts`, positive `steps`
/// apart. Gives the new keys and the position that each had.
pub fn slice(attrs: &mut Attrs) -> Result<Op> {
    let mut list = |name| attrs.take::<Vec<i64>>(name);
    let [sizes, starts, steps, counts] =
        [list("shape")?, list("starts")?, list("steps")?, list("counts")?];
    let ranks = [starts.len(), steps.len(), counts.len()];
    let valid =
        !sizes.is_empty() && ranks == [sizes.len(); 3] && steps.iter().all(|&step| step > 0);
    ensure!(valid, Input, "expected a start, a positive step and a count for each of {sizes:?}");
    let kept = |axis: usize| {
        let [size, start, step, count] = [&sizes, &starts, &steps, &counts].map(|x| x[axis] as u64);
        Kept { size: size.max(1), start, step, count }
    };
    let (outer, inner): (_, Vec<_>) = (kept(0), (1..sizes.len()).rev().map(kept).collect());
    Op::new(move |args| {
        let keys = key_list(args.tensor(0)?)?;
        let keys = keys.slice::<u64>();
        // Only the entries between the first and last index of the first axis are visited.
        let row_len = inner.iter().fold(1u64, |len, axis| len.saturating_mul(axis.size));
        let before = |row: u64| keys.partition_point(|&key| key < row.saturating_mul(row_len));
        let first = before(outer.start);
        let end = before(outer.start.saturating_add(outer.count.saturating_mul(outer.step)));
        let len = end.saturating_sub(first);
        let parts = parallel::threads().min(len / TASK).max(1);
        let each = len.div_ceil(parts);
        let room: Vec<_> =
            (0..parts).map(|part| each.min(len.saturating_sub(part * each))).collect();
        let kept = merge::packed::<u64>(&room, 1, &|part, out_keys, positions| {
            let start = first + part * each;
            let keys = &keys[start..][..out_keys.len()];
            // A block of a matrix is the usual slice, and gets a loop of its own.
            Ok(match inner[..] {
                [columns] if outer.step == 1 && columns.step == 1 => {
                    let [outer, columns] = [outer, columns].map(|axis| Kept { step: 1, ..axis });
                    keep(keys, start, outer, &[columns], out_keys, positions)
                }
                _ => keep(keys, start, outer, &inner, out_keys, positions),
            })
        })?;
        outputs(kept, DType::I64, &Tensor::vector::<i64>(&[])?)
    })
}

/// Writes the new key and the position, counted from `start`, of each entry that the slice keeps.
#[inline(always)]
fn keep(
    keys: &[u64],
    start: usize,
    outer: Kept,
    inner: &[Kept],
    out_keys: &mut [u64],
    positions: &mut [u64],
) -> usize {
    let mut len = 0;
    for (position, &key) in (start..).zip(keys) {
        let (mut rest, mut new_key, mut stride, mut inside) = (key, 0u64, 1u64, true);
        let mut visit = |axis: Kept, index: u64| {
            let (place, kept) = axis.place(index);
            new_key = new_key.wrapping_add(place.wrapping_mul(stride));
            (stride, inside) = (stride.wrapping_mul(axis.count), inside & kept);
        };
        for &axis in inner {
            let above = rest / axis.size;
            visit(axis, rest - above * axis.size);
            rest = above;
        }
        visit(outer, rest);
        (out_keys[len], positions[len]) = (new_key, position as u64);
        len += inside as usize;
    }
    len
}
