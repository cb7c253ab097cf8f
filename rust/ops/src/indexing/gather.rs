//! Ops that read elements by index.

use tenvoy_kernels::copy::{Block, copy_block};
use tenvoy_kernels::select;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::walk;

use super::as_indices;
use super::selection::Selection;

const ELEMENTS_PER_TASK: usize = 1 << 13;
/// Fewer indices than this are quicker to read across rows.
const MIN_ROW: usize = 16;
/// How many picks ahead a slice is fetched into the cache.
const LOOKAHEAD: usize = 8;

/// Replaces `axis` by the indices' axes. The first `batch_dims` axes of both are paired.
pub fn gather(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    let batch: usize = attrs.take_or("batch_dims", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        gathered(x, args.tensor(1)?, shape::axis(axis, x.rank())?, batch)
    })
}

pub fn gathered(x: &Tensor, indices: &Tensor, axis: usize, batch: usize) -> Result<Tensor> {
    // One index is a plain copy: models pick sizes out of shapes this way.
    if indices.len() == 1 && indices.dtype() == DType::I64 && batch == 0 && indices.rank() <= 1 {
        let (index, size) = (indices.slice::<i64>()[0], x.shape()[axis] as i64);
        if (-size..size).contains(&index) {
            let index = if index < 0 { index + size } else { index } as usize;
            let keeps = indices.rank() == 1;
            return if keeps { x.narrowed(axis, index, 1) } else { x.selected(axis, index) }?
                .copied();
        }
    }
    let by_rows = axis > 0 && axis + 1 == x.rank() && batch == 0 && x.is_contiguous();
    if by_rows && !x.is_empty() && (MIN_ROW..=ELEMENTS_PER_TASK).contains(&indices.len()) {
        return from_each_row(x, &as_indices(indices)?);
    }
    read(x, &Selection::along(x, indices, axis, batch)?)
}

/// Every row is read at the same offsets, so those are worked out and checked only once.
fn from_each_row(x: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let (last, size, count) = (x.rank() - 1, x.dtype().size(), indices.len());
    let (width, mut offsets) = (x.shape()[last], Buffer::<isize>::zeroed(count)?);
    if let Some(index) = select::add_indices(&mut offsets, indices.contiguous()?.slice(), width, 1)
    {
        bail!(Index, "index {index} is out of range for axis {last} of size {width}");
    }
    let mut out =
        Tensor::for_overwrite(x.dtype(), &[&x.shape()[..last], indices.shape()].concat())?;
    parallel::for_chunks(
        out.bytes_mut(),
        ELEMENTS_PER_TASK / count * count * size,
        1,
        |start, out| {
            let rows = x.bytes().chunks_exact(width * size).skip(start / (count * size));
            for (out, row) in out.chunks_exact_mut(count * size).zip(rows) {
                // SAFETY: `add_indices` has checked each offset against the row's length, and `out`
                // has an element for each.
                unsafe { select::gather(size, out.as_mut_ptr(), row.as_ptr(), &offsets) };
            }
            Ok(())
        },
    )?;
    Ok(out)
}

/// Gives the element at each index's own position, with the index in place of `axis`.
pub fn gather_elements(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        gathered_elements(x, args.tensor(1)?, shape::axis(axis, x.rank())?)
    })
}

pub fn gathered_elements(x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
    read(x, &Selection::elements(x, indices, axis)?)
}

/// Gives the slices whose coordinates lie along the indices' last axis.
pub fn gather_nd(attrs: &mut Attrs) -> Result<Op> {
    let batch: usize = attrs.take_or("batch_dims", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        read(x, &Selection::coordinates(x, args.tensor(1)?, batch)?)
    })
}

fn read(x: &Tensor, selection: &Selection) -> Result<Tensor> {
    let mut out = Tensor::for_overwrite(x.dtype(), &selection.shape)?;
    if out.is_empty() {
        return Ok(out);
    }
    let (size, len, run) = (x.dtype().size(), selection.slice_len(), selection.run);
    let (slice_bytes, run_bytes) = (len * size, run.size * size);
    let block = Block { sizes: [1, run.size], to: [0, 1], from: [0, run.strides[0]] };
    let chunk = (ELEMENTS_PER_TASK / len).max(1) * slice_bytes;
    parallel::for_chunks(out.bytes_mut(), chunk, 1, |start, out| {
        let first = start / slice_bytes;
        selection.visit(first, out.len() / slice_bytes, &mut |pick, offsets| {
            let out = &mut out[(pick - first) * slice_bytes..][..offsets.len() * slice_bytes];
            let at = |offset: isize| x.as_ptr().wrapping_offset(offset * size as isize);
            if len == 1 {
                // SAFETY: each offset is of an element of `x`, and `out` has room for them all.
                unsafe { select::gather(size, out.as_mut_ptr(), x.as_ptr(), offsets) };
                return Ok(());
            }
            for (index, out) in out.chunks_exact_mut(slice_bytes).enumerate() {
                select::prefetch(at(offsets[(index + LOOKAHEAD).min(offsets.len() - 1)]));
                if selection.runs == 1 && run.strides == [1] {
                    // SAFETY: the slice lies within `x`, and is as long as `out`.
                    unsafe {
                        out.as_mut_ptr().copy_from_nonoverlapping(at(offsets[index]), slice_bytes)
                    };
                    continue;
                }
                for (out, [line]) in
                    out.chunks_exact_mut(run_bytes).zip(walk::offsets(&selection.slice, 0))
                {
                    // SAFETY: the run lies within `x`, and is as long as `out`.
                    unsafe { copy_block(size, out.as_mut_ptr(), at(offsets[index] + line), block) };
                }
            }
            Ok(())
        })
    })?;
    Ok(out)
}
