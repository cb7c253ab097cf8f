//! Binary search.

use tenvoy_tensor::prelude::*;

use super::ELEMENTS_PER_TASK;

/// Searches run side by side, so that their cache misses overlap.
const ABREAST: usize = 16;

/// For each value of the second input, the int64 count of the sorted first input's elements that
/// are less than it, or with `right` no greater.
pub fn searchsorted(attrs: &mut Attrs) -> Result<Op> {
    let right = attrs.take_or("right", false)?;
    Op::new(move |args| {
        let (sorted, values) = (args.tensor(0)?, args.tensor(1)?);
        ensure!(sorted.rank() == 1, Input, "expected a sorted vector, got {:?}", sorted.shape());
        ensure!(sorted.dtype() == values.dtype(), Type, "cannot seek {values:?} in {sorted:?}");
        match sorted.dtype() {
            DType::F32 | DType::F16 | DType::BF16 => places(sorted, values, right, f32::INFINITY),
            DType::F64 => places(sorted, values, right, f64::INFINITY),
            DType::U64 => places(sorted, values, right, u64::MAX),
            DType::I64 | DType::U32 => places(sorted, values, right, i64::MAX),
            dtype if dtype.kind() < DTypeKind::Float => places(sorted, values, right, i32::MAX),
            dtype => bail!(Type, "{dtype} has no order"),
        }
    })
}

fn places<T: Element + PartialOrd>(
    sorted: &Tensor,
    values: &Tensor,
    right: bool,
    greatest: T,
) -> Result<Tensor> {
    let (sorted, values) = (sorted.contiguous_as(T::DTYPE)?, values.contiguous_as(T::DTYPE)?);
    let (sorted, sought) = (sorted.slice::<T>(), values.slice::<T>());
    let numbers = sorted.partition_point(|element| *element <= greatest);
    Tensor::build(values.shape(), |out: &mut [i64]| {
        parallel::for_chunks(out, ELEMENTS_PER_TASK / 4, 16, |start, out| {
            for (out, sought) in out.chunks_mut(ABREAST).zip(sought[start..].chunks(ABREAST)) {
                let found = match right {
                    true => search(sorted, sought, |element, value| element <= value),
                    false => search(sorted, sought, |element, value| element < value),
                };
                for ((out, found), value) in out.iter_mut().zip(found).zip(sought) {
                    let for_nan = if right { sorted.len() } else { numbers };
                    *out = if *value <= greatest { found } else { for_nan } as i64;
                }
            }
            Ok(())
        })
    })
}

#[inline(always)]
fn search<T: Copy>(sorted: &[T], values: &[T], before: impl Fn(T, T) -> bool) -> [usize; ABREAST] {
    let (mut starts, mut len) = ([0; ABREAST], sorted.len());
    while len > 0 {
        let step = len.div_ceil(2);
        for (start, &value) in starts.iter_mut().zip(values) {
            let passed = before(sorted[*start + step - 1], value);
            *start = std::hint::select_unpredictable(passed, *start + step, *start);
        }
        len /= 2;
    }
    starts
}
