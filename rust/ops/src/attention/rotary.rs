//! Rotary position embeddings.

use num_traits::Float;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::walk;

/// Rotates pairs along `x`'s last axis, one for each element of the last axis of `cos` and `sin`,
/// which otherwise broadcast to `x`. A pair is two neighbours if `interleaved`, else one element
/// from each half of the rotated part. What follows that part is unchanged.
pub fn define(attrs: &mut Attrs) -> Result<Op> {
    let interleaved = attrs.take_or("interleaved", false)?;
    Op::new(move |args| rotated([args.tensor(0)?, args.tensor(1)?, args.tensor(2)?], interleaved))
}

pub fn rotated([x, cos, sin]: [&Tensor; 3], interleaved: bool) -> Result<Tensor> {
    ensure!(x.dtype().is_float(), Type, "expected floats, got {}", x.dtype());
    let fits = matches!((x.shape(), cos.shape()), (&[.., size], &[.., pairs]) if pairs <= size / 2);
    let fits = fits && cos.shape() == sin.shape();
    ensure!(fits, Input, "cannot rotate {x:?} by cosines {cos:?} and sines {sin:?}");
    let rotated = match x.dtype() {
        DType::F64 => rotate::<f64>([x, cos, sin], interleaved),
        _ => rotate::<f32>([x, cos, sin], interleaved),
    };
    rotated?.cast(x.dtype())
}

fn rotate<T: Element + Float>(operands: [&Tensor; 3], interleaved: bool) -> Result<Tensor> {
    let last = operands[0].rank() - 1;
    let (rows, size) = (&operands[0].shape()[..last], operands[0].shape()[last]);
    let pairs = operands[1].shape()[operands[1].rank() - 1];
    let prepare = |operand: &Tensor, len: usize| {
        let operand = operand.cast(T::DTYPE)?;
        let dense =
            if operand.strides().last() == Some(&1) { operand } else { operand.copied()? };
        dense.broadcast_to(&[rows, &[len]].concat())
    };
    let operands =
        [prepare(operands[0], size)?, prepare(operands[1], pairs)?, prepare(operands[2], pairs)?];
    let axes = walk::axes(rows, operands.each_ref().map(Tensor::strides));
    Tensor::build::<T>(operands[0].shape(), |out| {
        parallel::for_chunks(out, size * (4096 / size).max(1), 1, |start, out| {
            for (out, offsets) in out.chunks_mut(size).zip(walk::offsets(&axes, start / size)) {
                let row = |i: usize, len: usize| {
                    &operands[i].memory::<T>()
                        [operands[i].offset().wrapping_add_signed(offsets[i])..][..len]
                };
                out.copy_from_slice(row(0, size));
                let angles = row(1, pairs).iter().zip(row(2, pairs));
                let turn = |a: &mut T, b: &mut T, (&cos, &sin): (&T, &T)| {
                    (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
                };
                if interleaved {
                    let pairs = out.as_chunks_mut::<2>().0.iter_mut();
                    pairs.zip(angles).for_each(|([a, b], angle)| turn(a, b, angle));
                } else {
                    let (first, second) = out.split_at_mut(pairs);
                    first
                        .iter_mut()
                        .zip(second)
                        .zip(angles)
                        .for_each(|((a, b), angle)| turn(a, b, angle));
                }
            }
            Ok(())
        })
    })
}
