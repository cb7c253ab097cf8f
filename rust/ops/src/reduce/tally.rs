//! Counts how often each small integer occurs.

use bytemuck::Pod;
use tenvoy_tensor::prelude::*;

const ELEMENTS_PER_CHECK: usize = 1 << 15;

/// `(x){length}`: for each integer in `0..length`, how many elements of `x` equal it, as int64.
pub fn tally(attrs: &mut Attrs) -> Result<Op> {
    let length: usize = attrs.take("length")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        ensure!(x.dtype().is_integer(), Type, "expected integers, got {}", x.dtype());
        let mut counts = Tensor::zeros(DType::I64, &[length])?;
        if x.dtype() == DType::I32 {
            count::<i32>(x.contiguous()?.slice(), counts.slice_mut())?;
        } else {
            count::<i64>(x.contiguous_as(DType::I64)?.slice(), counts.slice_mut())?;
        }
        Ok(counts)
    })
}

fn count<T: Pod + TryInto<usize>>(values: &[T], counts: &mut [i64]) -> Result<()> {
    for part in values.chunks(ELEMENTS_PER_CHECK) {
        for &value in part {
            if let Some(count) = value.try_into().ok().and_then(|index| counts.get_mut(index)) {
                *count += 1;
            }
        }
        checkpoint(part.len())?;
    }
    Ok(())
}
