//! The distinct elements, or slices. Unless `equal_nan`, each that holds a NaN is distinct.

use tenvoy_tensor::prelude::*;

use super::{ELEMENTS_PER_TASK, argsorted, coded, lexical_order, parts, ranks, sorted};
use crate::indexing::{compressed, flat_nonzero, gathered};

/// Gives the distinct positions of `axis`, or of the flattened input; where each first occurs;
/// which of them each position is; and their counts. Unless `sorted`, they come as first seen.
pub fn unique(attrs: &mut Attrs) -> Result<Op> {
    let axis: Option<i64> = attrs.take("axis")?;
    let in_order = attrs.take_or("sorted", true)?;
    let equal_nan = attrs.take_or("equal_nan", true)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (x, axis) = match axis {
            Some(axis) => (x.clone(), shape::axis(axis, x.rank())?),
            None => (x.reshaped(&[x.len()])?, 0),
        };
        let (len, slices) = (x.shape()[axis], parts(&x.moved_axis(axis, 0)?)?);
        let rows = match slices.is_empty() {
            true => Tensor::zeros(DType::I32, &[len, 1])?,
            false => slices.reshaped(&[len, slices.len() / len])?,
        };
        let order = lexical_order(&rows, false)?;
        let starts = run_starts(&gathered(&rows, &order, 0, 0)?, equal_nan)?;
        let (mut firsts, mut counts) = (compressed(&order, &starts, 0)?, run_lengths(&starts)?);
        let mut inverse = run_numbers(&order, &starts)?;
        if !in_order {
            let seen = argsorted(&firsts, false)?;
            inverse = gathered(&argsorted(&seen, false)?, &inverse, 0, 0)?;
            (firsts, counts) = (gathered(&firsts, &seen, 0, 0)?, gathered(&counts, &seen, 0, 0)?);
        }
        Ok([gathered(&x, &firsts, axis, 0)?, firsts, inverse, counts])
    })
}

/// Gives the distinct elements in order and, if asked, their `counts`, faster than `unique`.
pub fn distinct(attrs: &mut Attrs) -> Result<Op> {
    let counts = attrs.take_or("counts", false)?;
    let equal_nan = attrs.take_or("equal_nan", true)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let ordered = sorted(&x.reshaped(&[x.len()])?, false)?;
        let starts = run_starts(&parts(&ordered)?, equal_nan)?;
        let mut outputs = vec![compressed(&ordered, &starts, 0)?];
        outputs.extend(counts.then(|| run_lengths(&starts)).transpose()?);
        Ok(outputs)
    })
}

/// Whether each row of a matrix differs from the one before.
fn run_starts(rows: &Tensor, equal_nan: bool) -> Result<Tensor> {
    let ([len, width], (rows, coding)) = (rows.dims()?, coded(rows, false)?);
    let nan = coding.nan().filter(|_| !equal_nan);
    let differs = move |a: u64, b: u64| (a != b) | (Some(b) == nan);
    Tensor::build(&[len], |out: &mut [Bool]| {
        out[0] = true.into();
        parallel::for_chunks(&mut out[1..], ELEMENTS_PER_TASK / width, width, |start, out| {
            let values = &rows.bytes()[start * width * coding.size()..];
            let keys = ranks(values, (out.len() + 1) * width, coding)?;
            if width == 1 {
                for ((out, &a), &b) in out.iter_mut().zip(&*keys).zip(&keys[1..]) {
                    *out = differs(a, b).into();
                }
                return Ok(());
            }
            for (row, out) in out.iter_mut().enumerate() {
                let mut places = row * width..(row + 1) * width;
                *out = places.any(|at| differs(keys[at], keys[at + width])).into();
            }
            Ok(())
        })
    })
}

fn run_lengths(starts: &Tensor) -> Result<Tensor> {
    let positions = flat_nonzero(starts)?;
    let positions = positions.slice::<i64>();
    Tensor::build(&[positions.len()], |out: &mut [i64]| {
        for (run, out) in out.iter_mut().enumerate() {
            *out = positions.get(run + 1).map_or(starts.len() as i64, |&end| end) - positions[run];
        }
        Ok(())
    })
}

/// For each position before sorting, the number of the run that it fell in.
fn run_numbers(order: &Tensor, starts: &Tensor) -> Result<Tensor> {
    Tensor::build(order.shape(), |out: &mut [i64]| {
        let mut run = -1;
        let pieces = order.slice::<i64>().chunks(ELEMENTS_PER_TASK);
        for (order, starts) in pieces.zip(starts.bytes().chunks(ELEMENTS_PER_TASK)) {
            for (&position, &start) in order.iter().zip(starts) {
                run += i64::from(start);
                out[position as usize] = run;
            }
            checkpoint(4 * ELEMENTS_PER_TASK)?;
        }
        Ok(())
    })
}
