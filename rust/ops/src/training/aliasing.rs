//! Tells the tape which tensors a write reaches.

use tenvoy_tensor::prelude::*;

/// `(x...)`: the first address of each and the one past its last, as `[inputs, 2]`.
pub fn memory_spans(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        Tensor::build(&[args.len(), 2], |spans: &mut [u64]| {
            for (span, value) in spans.chunks_exact_mut(2).zip(args.iter()) {
                let range = value.as_tensor().map_or(0..0, Tensor::address_range);
                span.copy_from_slice(&[range.start as u64, range.end as u64]);
            }
            Ok(())
        })
    })
}

/// `(view, other)`: for each element of `view`, its row-major position in `other`, or -1.
pub fn overlap_map(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (view, other) = (args.tensor(0)?, args.tensor(1)?);
        let (a, b, size) = (view.address_range(), other.address_range(), view.dtype().size());
        let alike = view.dtype() == other.dtype() && a.start.abs_diff(b.start) % size == 0;
        ensure!(alike, Unsupported, "cannot follow a write to {other:?} into its view {view:?}");
        let start = a.start.min(b.start);
        let mut memory =
            Tensor::build(&[(a.end.max(b.end) - start) / size], |cells: &mut [i64]| {
                cells.fill(-1);
                Ok(())
            })?;
        let laid_out_as = |memory: &Tensor, tensor: &Tensor| {
            let offset = (tensor.as_ptr() as usize - start) / size;
            memory.restrided(tensor.shape().into(), tensor.strides().into(), offset)
        };
        let positions = Tensor::build(other.shape(), |positions: &mut [i64]| {
            positions.iter_mut().zip(0..).for_each(|(position, count)| *position = count);
            Ok(())
        })?;
        memory.fill_part(|memory| laid_out_as(memory, other), &positions)?;
        laid_out_as(&memory, view)?.copied()
    })
}
