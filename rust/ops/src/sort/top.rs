//! The greatest or least few.

use bytemuck::cast_slice_mut;
use tenvoy_kernels::sort::smallest;
use tenvoy_tensor::prelude::*;

use super::{argsorted, coded, row_and_task};
use crate::indexing::gathered_elements;

/// A longer row is cut into parts of about this length, whose winners then meet.
const PART: usize = 1 << 18;

/// Gives the `k` best along `axis`, best first, and their int64 positions. The lower wins a tie.
pub fn top_k(attrs: &mut Attrs) -> Result<Op> {
    let k: usize = attrs.take("k")?;
    let axis: i64 = attrs.take_or("axis", -1)?;
    let largest = attrs.take_or("largest", true)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, last) = (shape::axis(axis, x.rank())?, x.rank().saturating_sub(1));
        ensure!(
            k <= x.shape()[axis],
            Input,
            "cannot take {k} along axis {axis} of {:?}",
            x.shape()
        );
        let positions = best(&x.moved_axis(axis, last)?, k, largest)?.moved_axis(last, axis)?;
        Ok([gathered_elements(x, &positions, axis)?, positions])
    })
}

fn best(x: &Tensor, k: usize, largest: bool) -> Result<Tensor> {
    let (last, (len, task)) = (x.rank() - 1, row_and_task(x));
    if k > len / 8 || len <= 64 {
        return argsorted(x, largest)?.narrowed(last, 0, k)?.copied();
    }
    let (source, coding) = coded(x, largest)?;
    let values =
        |start: usize, len: usize| &source.bytes()[start * coding.size()..][..len * coding.size()];
    let mut sizes = Shape::from(x.shape());
    let parts = if k <= PART / 64 { (len / PART).max(1) } else { 1 };
    sizes[last] = parts * k;
    let winners = Tensor::build(&sizes, |out: &mut [i64]| {
        parallel::for_chunks(out, task / len * k, len / parts / k, |start, out| {
            if parts == 1 {
                let rows = values(start / k * len, out.len() / k * len);
                return smallest(coding, rows, len, k, cast_slice_mut(out));
            }
            let (row, part) = (start / k / parts, start / k % parts);
            let first = part * PART;
            let count = if part + 1 == parts { len - first } else { PART };
            smallest(coding, values(row * len + first, count), count, k, cast_slice_mut(out))?;
            out.iter_mut().for_each(|position| *position += first as i64);
            Ok(())
        })
    })?;
    if parts == 1 {
        return Ok(winners);
    }
    let finals = best(&gathered_elements(&source, &winners, last)?, k, largest)?;
    gathered_elements(&winners, &finals, last)
}
