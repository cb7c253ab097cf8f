//! Sequences and optionals. A position in a sequence may count from the end.

use std::sync::Arc;

use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

/// Items are small allocations that the memory limit does not count one by one.
const MAX_LEN: usize = 1 << 22;
const BYTES_PER_ITEM: usize = 256;

pub const OPS: &[Entry] = &[
    Entry::sharing("nothing", |_| Op::new(|_| Ok(Value::None))),
    Entry::fresh("has_value", |_| {
        Op::new(|args| Tensor::scalar(Bool::from(!args.value(0)?.is_none())))
    }),
    Entry::sharing("unwrap", unwrap),
    Entry::sharing("unless_empty", unless_empty),
    Entry::sharing("sequence", |_| Op::new(|args| Ok(Value::from(args.to_vec())))),
    Entry::fresh("sequence_length", |_| {
        Op::new(|args| Tensor::scalar(args.value(0)?.as_sequence()?.len() as i64))
    }),
    Entry::sharing("sequence_at", at),
    Entry::sharing("sequence_insert", insert),
    Entry::sharing("sequence_erase", erase),
    Entry::fresh("sequence_concat", concat),
    Entry::sharing("sequence_split", split).shaped_by(0),
];

/// Fails unless there is room for a sequence of `len` items.
pub fn check_room(len: usize) -> Result<()> {
    ensure!(len <= MAX_LEN, MemoryLimit, "a sequence of {len} items passes the limit of {MAX_LEN}");
    Reservation::new(len * BYTES_PER_ITEM).map(drop)
}

/// The value of an optional that must have one.
fn unwrap(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        ensure!(!args.value(0)?.is_none(), Input, "the optional is empty");
        Ok(std::mem::take(&mut args[0]))
    })
}

/// The input, or nothing if it has no elements.
fn unless_empty(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let tensor = args.optional(0)?.filter(|tensor| !tensor.is_empty());
        Ok(tensor.cloned().map_or(Value::None, Value::from))
    })
}

/// Resolves a position, which with `past_end` may be `len` itself.
fn position(given: i64, len: usize, past_end: bool) -> Result<usize> {
    let len = len as i64;
    let inside = (-len..len + i64::from(past_end)).contains(&given);
    ensure!(inside, Index, "position {given} is out of range for a sequence of {len}");
    Ok(if given < 0 { given + len } else { given } as usize)
}

/// Moves the first input's items out, copying them only if they are shared.
fn take_items(args: &mut Args) -> Result<Vec<Value>> {
    let len = args.value(0)?.as_sequence()?.len();
    let Value::Sequence(items) = std::mem::take(&mut args[0]) else { return Ok(vec![]) };
    checkpoint(if Arc::strong_count(&items) > 1 { 16 * len } else { len / 16 })?;
    Ok(Arc::unwrap_or_clone(items))
}

fn at(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let items = args.value(0)?.as_sequence()?;
        Ok(items[position(args.tensor(1)?.item()?, items.len(), false)?].clone())
    })
}

/// Inserts the second input at the position that the third gives, or at the end.
fn insert(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (item, given) = (args.take(1)?, args.optional(2)?.map(Tensor::item).transpose()?);
        let mut items = take_items(args)?;
        if items.len() == items.capacity() {
            check_room(items.len() + 1)?;
        }
        let index = given.map_or(Ok(items.len()), |given| position(given, items.len(), true))?;
        checkpoint(4 * (items.len() - index))?;
        items.insert(index, item.into());
        Ok(Value::from(items))
    })
}

/// Removes the item at the position that the second input gives, or the last.
fn erase(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let given = args.optional(1)?.map_or(Ok(-1), Tensor::item)?;
        let mut items = take_items(args)?;
        let index = position(given, items.len(), false)?;
        checkpoint(4 * (items.len() - index))?;
        items.remove(index);
        Ok(Value::from(items))
    })
}

/// Joins the items along `axis`, which is a new one with `stack`.
fn concat(attrs: &mut Attrs) -> Result<Op> {
    let name = if attrs.take_or("stack", false)? { "stack" } else { "concat" };
    let join = crate::bind(crate::find(name)?, attrs! { axis: attrs.take_or::<i64>("axis", 0)? })?;
    Op::new(move |args| join.run(&mut take_items(args)?))
}

/// Cuts `axis` into parts whose size or sizes the second input gives. Without it, each part is one
/// position, which keeps its axis only with `keepdims`.
fn split(attrs: &mut Attrs) -> Result<Op> {
    let (axis, keepdims) = (attrs.take_or("axis", 0)?, attrs.take_or("keepdims", true)?);
    Op::new(move |args| {
        let (x, given) = (args.tensor(0)?, args.optional(1)?);
        let axis = shape::axis(axis, x.rank())?;
        let len = x.shape()[axis];
        let sizes: Vec<usize> = match given.filter(|sizes| sizes.rank() > 0) {
            Some(sizes) => {
                check_room(sizes.len())?;
                sizes.to_vec()?.into_iter().map(shape::size).collect::<Result<_>>()?
            }
            None => {
                let size = shape::size(given.map_or(Ok(1), Tensor::item)?)?;
                ensure!(size > 0, Input, "the size of a part must be positive");
                check_room(len.div_ceil(size))?;
                (0..len).step_by(size).map(|start| size.min(len - start)).collect()
            }
        };
        let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
        ensure!(total == len, Input, "the parts add up to {total}, but the axis has size {len}");
        let (mut items, mut start) = (Vec::with_capacity(sizes.len()), 0);
        for size in sizes {
            let keep = keepdims || given.is_some();
            items.push(
                if keep { x.narrowed(axis, start, size)? } else { x.selected(axis, start)? }.into(),
            );
            start += size;
            checkpoint(64)?;
        }
        Ok(Value::Sequence(Arc::new(items)))
    })
}
