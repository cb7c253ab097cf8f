//! Ops on keys alone.

use tenvoy_kernels::sparse::{TASK, merge};
use tenvoy_tensor::prelude::*;

use super::key_list;
use crate::elementwise::Program;

/// The key of each row of `indices`, [entries, axes], in a tensor of that `shape`.
pub fn from_indices(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Vec<i64> = attrs.take("shape")?;
    Op::new(move |args| {
        let given = args.tensor(0)?;
        let [len, rank] = given.dims()?;
        ensure!(rank == sizes.len(), Input, "{rank} indices do not address shape {sizes:?}");
        let narrow = given.dtype() == DType::I32;
        let indices = if narrow { given.clone() } else { given.cast(DType::I64)? };
        Tensor::build(&[len], |keys: &mut [i64]| {
            parallel::for_chunks(keys, TASK / 4, 2 * rank, |first, keys| {
                keys.fill(0);
                let mut inside = true;
                for (axis, &size) in sizes.iter().enumerate() {
                    let column = indices.selected(1, axis)?.narrowed(0, first, keys.len())?;
                    inside &= if narrow {
                        append_axis::<i32>(keys, &column, size)
                    } else {
                        append_axis::<i64>(keys, &column, size)
                    };
                }
                if inside { Ok(()) } else { Err(first_outside(given, &sizes)?) }
            })
        })
    })
}

/// Gives whether every index is in range.
fn append_axis<T: Element>(keys: &mut [i64], indices: &Tensor, size: i64) -> bool {
    let (memory, mut at, step) = (indices.memory::<T>(), indices.offset(), indices.strides()[0]);
    let mut inside = true;
    for key in keys {
        let index = memory[at].to_i64();
        inside &= (index as u64) < size as u64;
        *key = key.wrapping_mul(size).wrapping_add(index);
        at = at.wrapping_add_signed(step);
    }
    inside
}

#[cold]
fn first_outside(indices: &Tensor, sizes: &[i64]) -> Result<Error> {
    let signed = indices.contiguous_as(DType::I64)?;
    let outside = |row: &[i64]| row.iter().zip(sizes).any(|(i, size)| !(0..*size).contains(i));
    let entry = signed.slice().chunks(sizes.len()).position(outside).unwrap_or(0);
    let row = indices.selected(0, entry)?;
    let row = match row.dtype() {
        DType::U64 => format!("{:?}", row.to_vec::<u64>()?),
        _ => format!("{:?}", row.to_vec::<i64>()?),
    };
    Ok(error!(Index, "entry {entry} has index {row}, which is outside shape {sizes:?}"))
}

/// Maps each key in a tensor of that `shape` to `offset` plus its indices times `strides`.
pub fn remap(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Vec<i64> = attrs.take("shape")?;
    let strides: Vec<i64> = attrs.take("strides")?;
    let offset: i64 = attrs.take_or("offset", 0)?;
    ensure!(sizes.len() == strides.len(), Input, "{strides:?} are not strides for {sizes:?}");
    // Innermost first. Axes that stay adjacent are merged, since each one costs a division.
    let mut axes: Vec<(u64, i64)> = Vec::new();
    for (&size, &stride) in sizes.iter().zip(&strides).rev().filter(|axis| *axis.0 > 1) {
        match axes.last_mut() {
            Some(inner) if inner.1.wrapping_mul(inner.0 as i64) == stride => {
                inner.0 = inner.0.saturating_mul(size as u64);
            }
            _ => axes.push((size as u64, stride)),
        }
    }
    let outer = axes.pop().map_or(0, |axis| axis.1);
    Op::new(move |args| {
        let keys = key_list(args.tensor(0)?)?;
        Tensor::build(keys.shape(), |out: &mut [i64]| {
            parallel::for_chunks(out, TASK, 1 + axes.len(), |first, out| {
                let (axes, offset, outer) = (&axes[..], offset, outer);
                for (out, &key) in out.iter_mut().zip(&keys.slice::<u64>()[first..]) {
                    let (mut rest, mut sum) = (key, offset);
                    for &(size, stride) in axes {
                        let above = rest / size;
                        sum = sum.wrapping_add(((rest - above * size) as i64).wrapping_mul(stride));
                        rest = above;
                    }
                    *out = sum.wrapping_add((rest as i64).wrapping_mul(outer));
                }
                Ok(())
            })
        })
    })
}

/// Joins lists of keys, each with its own one of `offsets` added.
pub fn concat(attrs: &mut Attrs) -> Result<Op> {
    let offsets: Vec<i64> = attrs.take("offsets")?;
    Op::new(move |args| {
        let lists = (0..offsets.len()).map(|list| key_list(args.tensor(list)?));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let len = lists.iter().fold(0usize, |len, keys| len.saturating_add(keys.len()));
        let (out, mut start) = (Tensor::for_overwrite(DType::I64, &[len])?, 0);
        let add = Program::new(&[("add", &[0, 1])])?;
        for (keys, &offset) in lists.iter().zip(&offsets) {
            let part = out.narrowed(0, start, keys.len())?;
            // SAFETY: `out` was just made, and has lent no slice.
            unsafe { add.run_into(&[keys, &Tensor::weak(offset)?], &part)? };
            start += keys.len();
        }
        Ok(out)
    })
}

/// The keys that two patterns share, and their positions in each.
pub fn intersect(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (a, b) = (key_list(args.tensor(0)?)?, key_list(args.tensor(1)?)?);
        let shared = merge::intersect(a.slice(), b.slice())?;
        let [in_a, in_b] = positions(&shared.values)?;
        Ok([Tensor::from_buffer(DType::I64, in_a.shape(), shared.keys)?, in_a, in_b])
    })
}

/// Every pair of positions at which two lists are equal. The second list ascends.
pub fn join(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (a, b) = (key_list(args.tensor(0)?)?, key_list(args.tensor(1)?)?);
        positions(&merge::join(a.slice(), b.slice())?)
    })
}

fn positions(pairs: &[[u32; 2]]) -> Result<[Tensor; 2]> {
    let side = |side: usize| {
        let positions = Buffer::from_fn(pairs.len(), |pair| i64::from(pairs[pair][side]))?;
        Tensor::from_buffer(DType::I64, &[pairs.len()], positions)
    };
    Ok([side(0)?, side(1)?])
}
