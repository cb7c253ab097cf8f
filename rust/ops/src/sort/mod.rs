//! Sorting, and what builds on it. NaN is greater than every number, and complex numbers go by
//! their real parts first.

mod search;
mod top;
mod unique;

use bytemuck::cast_slice_mut;
use tenvoy_kernels::sort::keys::Coding;
use tenvoy_kernels::sort::{order, select, sort_u32, sort_u64};
use tenvoy_tensor::prelude::*;

use crate::indexing::gathered_elements;

pub const OPS: &[Entry] = &[
    Entry::fresh("sort", |attrs| along_axis(attrs, sorted)),
    Entry::fresh("argsort", |attrs| along_axis(attrs, argsorted)).stepwise(),
    Entry::fresh("partition", partition),
    Entry::fresh("top_k", top::top_k),
    Entry::fresh("unique", unique::unique).shaped_by(0),
    Entry::fresh("distinct", unique::distinct).shaped_by(0),
    Entry::fresh("searchsorted", search::searchsorted).stepwise(),
];

const ELEMENTS_PER_TASK: usize = 1 << 13;
/// About what sorting costs for each element.
const WORK: usize = 4;

fn along_axis(attrs: &mut Attrs, run: fn(&Tensor, bool) -> Result<Tensor>) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", -1)?;
    let descending = attrs.take_or("descending", false)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, last) = (shape::axis(axis, x.rank())?, x.rank().saturating_sub(1));
        run(&x.moved_axis(axis, last)?, descending)?.moved_axis(last, axis)
    })
}

/// As `sort` along the last axis, but only the elements at `places` are sure to be in their places.
fn partition(attrs: &mut Attrs) -> Result<Op> {
    let mut places: Vec<usize> = attrs.take("places")?;
    places.sort_unstable();
    Op::new(move |args| in_order(args.tensor(0)?, false, Some(&places)))
}

/// `x` row-major, in a dtype that has keys.
fn coded(x: &Tensor, descending: bool) -> Result<(Tensor, Coding)> {
    let dtype = match x.dtype().kind() {
        DTypeKind::Complex => bail!(Type, "{} has no order", x.dtype()),
        DTypeKind::Storage => DType::F32,
        DTypeKind::Float => x.dtype().computed_as(),
        _ if x.dtype().size() < 4 => DType::I32,
        _ => x.dtype(),
    };
    let (wide, signed) = (dtype.size() == 8, dtype.kind() != DTypeKind::Unsigned);
    Ok((x.contiguous_as(dtype)?, Coding { wide, signed, float: dtype.is_float(), descending }))
}

/// The real and imaginary parts along a new last axis, or a real tensor with that axis added.
fn parts(x: &Tensor) -> Result<Tensor> {
    if x.dtype().kind() == DTypeKind::Complex { x.complex_parts() } else { x.unsqueezed(x.rank()) }
}

/// The length of the last axis, and of a task's whole rows.
fn row_and_task(x: &Tensor) -> (usize, usize) {
    let len = x.shape().last().map_or(1, |&len| len.max(1));
    (len, len * (ELEMENTS_PER_TASK / len).max(1))
}

/// Sorts along the last axis.
pub fn sorted(x: &Tensor, descending: bool) -> Result<Tensor> {
    if x.dtype().kind() == DTypeKind::Complex {
        return gathered_elements(x, &argsorted(x, descending)?, x.rank() - 1);
    }
    in_order(x, descending, None)
}

fn in_order(x: &Tensor, descending: bool, places: Option<&[usize]>) -> Result<Tensor> {
    let (source, coding) = coded(x, descending)?;
    let mut out = Tensor::for_overwrite(source.dtype(), x.shape())?;
    let ((len, task), size) = (row_and_task(x), coding.size());
    // The inner loops share out one long row.
    parallel::for_chunks(out.bytes_mut(), task * size, 1, |start, keys| {
        parallel::for_chunks(keys, 2 * ELEMENTS_PER_TASK * size, 1, |offset, keys| {
            coding.encode(&source.bytes()[start + offset..], keys);
            Ok(())
        })?;
        for row in keys.chunks_exact_mut(len * size) {
            match (places, coding.wide) {
                (None, true) => sort_u64(cast_slice_mut(row)),
                (None, false) => sort_u32(cast_slice_mut(row)),
                (Some(places), true) => select::<u64>(cast_slice_mut(row), places),
                (Some(places), false) => select::<u32>(cast_slice_mut(row), places),
            }?;
        }
        parallel::for_chunks(keys, 2 * ELEMENTS_PER_TASK * size, 1, |_, keys| {
            coding.decode(keys);
            Ok(())
        })
    })?;
    out.cast(x.dtype())
}

/// The int64 positions that sort the last axis. Equal elements keep their order.
pub fn argsorted(x: &Tensor, descending: bool) -> Result<Tensor> {
    if x.dtype().kind() == DTypeKind::Complex {
        return lexical_order(&parts(x)?, descending);
    }
    let (source, coding) = coded(x, descending)?;
    let (len, task) = row_and_task(x);
    Tensor::build(x.shape(), |out: &mut [i64]| {
        parallel::for_chunks(cast_slice_mut(out), task, WORK, |start, out| {
            let keys = ranks(&source.bytes()[start * coding.size()..], out.len(), coding)?;
            let mut rows = keys.chunks_exact(len).zip(out.chunks_exact_mut(len));
            rows.try_for_each(|(keys, out)| order(keys, out))
        })
    })
}

/// The keys of the first `len` values.
fn ranks(values: &[u8], len: usize, coding: Coding) -> Result<Buffer<u64>> {
    let mut keys = Buffer::for_overwrite(len)?;
    parallel::for_chunks(&mut keys, 2 * ELEMENTS_PER_TASK, 1, |start, keys| {
        coding.rank(&values[start * coding.size()..], keys);
        Ok(())
    })?;
    Ok(keys)
}

/// The positions that sort the last axis but one, comparing along the last, which is not empty.
fn lexical_order(x: &Tensor, descending: bool) -> Result<Tensor> {
    let (axis, width) = (x.rank() - 2, x.shape()[x.rank() - 1]);
    let mut order = argsorted(&x.selected(axis + 1, width - 1)?, descending)?;
    for column in (0..width - 1).rev() {
        let arranged = gathered_elements(&x.selected(axis + 1, column)?, &order, axis)?;
        order = gathered_elements(&order, &argsorted(&arranged, descending)?, axis)?;
        checkpoint(1000)?;
    }
    Ok(order)
}
