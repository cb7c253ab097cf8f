//! Evenly spaced numbers.

use tenvoy_tensor::prelude::*;

const ELEMENTS_PER_TASK: usize = 1 << 14;

/// From `start` up to but not including `stop`. Without `dtype`, it is that of the bounds.
pub fn arange(attrs: &mut Attrs) -> Result<Op> {
    let bounds: [Tensor; 3] = [
        attrs.take_or("start", Tensor::weak(0i64)?)?,
        attrs.take("stop")?,
        attrs.take_or("step", Tensor::weak(1i64)?)?,
    ];
    let whole = bounds.iter().all(|bound| bound.dtype().is_integer());
    let own = bounds.iter().find(|bound| !bound.is_weak()).map(Tensor::dtype);
    let dtype =
        attrs.take_or("dtype", own.unwrap_or(if whole { DType::I64 } else { DType::F64 }))?;
    let [start, stop, step] = bounds;
    ensure!(step.item::<f64>()? != 0.0, Input, "the step is zero");
    let (first, stride) = (start.item::<f64>()?, step.item::<f64>()?);
    let count = if whole {
        let span = (exact(&stop)? - exact(&start)?) * exact(&step)?.signum();
        let count = (span.max(0) as u128).div_ceil(exact(&step)?.unsigned_abs());
        count.min(i64::MAX as u128) as i64
    } else {
        let last = stop.item::<f64>()?;
        let count = ((last - first) / stride).ceil();
        ensure!(!count.is_nan(), Input, "cannot count from {first} to {last} by {stride}");
        // The quotient may underflow, yet the start is still short of the stop.
        (count as i64).max(i64::from(if stride > 0.0 { first < last } else { first > last }))
    };
    let count = shape::size(count)?;
    let integers = if whole { [exact(&start)? as i64, exact(&step)? as i64] } else { [0; 2] };
    Op::new(move |_| match whole && dtype.is_integer() {
        true => integer_range(count, integers, dtype),
        false => float_range(count, [first, stride], None, dtype),
    })
}

fn exact(bound: &Tensor) -> Result<i128> {
    Ok(if bound.dtype() == DType::U64 {
        bound.item::<u64>()?.into()
    } else {
        bound.item::<i64>()?.into()
    })
}

/// `count` numbers from `start` to `stop`, which is the last of them if `endpoint`.
pub fn linspace(attrs: &mut Attrs) -> Result<Op> {
    let (start, stop): (f64, f64) = (attrs.take("start")?, attrs.take("stop")?);
    let count: usize = attrs.take("count")?;
    let endpoint = attrs.take_or("endpoint", true)?;
    let dtype = attrs.take_or("dtype", DType::F64)?;
    let steps = count.saturating_sub(endpoint.into()).max(1) as f64;
    let step = Some((stop - start) / steps).filter(|step| step.is_finite());
    let step = step.unwrap_or(stop / steps - start / steps);
    let last = (endpoint && count > 1).then_some(stop);
    Op::new(move |_| float_range(count, [start, step], last, dtype))
}

fn integer_range(count: usize, [start, step]: [i64; 2], dtype: DType) -> Result<Tensor> {
    // A running sum, since vectors of int64 multiply slowly.
    fn counted<T: Element>(count: usize, start: i64, step: i64) -> Result<Tensor> {
        Tensor::build(&[count], |out: &mut [T]| {
            parallel::for_chunks(out, ELEMENTS_PER_TASK, 1, |first, out| {
                let mut next = start.wrapping_add(step.wrapping_mul(first as i64));
                for slot in out {
                    (*slot, next) = (T::from_i64(next), next.wrapping_add(step));
                }
                Ok(())
            })
        })
    }
    match dtype {
        DType::I32 => counted::<i32>(count, start, step),
        _ => counted::<i64>(count, start, step)?.cast(dtype),
    }
}

fn float_range(
    count: usize,
    [start, step]: [f64; 2],
    last: Option<f64>,
    dtype: DType,
) -> Result<Tensor> {
    let value = |first: usize, index: i32| start + (first as f64 + f64::from(index)) * step;
    let mut out = match dtype {
        DType::F32 => generated(count, |first, index| value(first, index) as f32)?,
        _ => generated(count, value)?,
    };
    // The ends are exact, whatever the step.
    for (place, end) in [(0, (count > 0).then_some(start)), (count.wrapping_sub(1), last)] {
        if let Some(end) = end {
            let end = Tensor::scalar(end)?.cast(out.dtype())?;
            out.fill_part(|out| out.narrowed(0, place, 1), &end)?;
        }
    }
    out.cast(dtype)
}

/// `value` gets a position as a chunk's start and a small index, which converts in vectors.
fn generated<T: Element>(count: usize, value: impl Fn(usize, i32) -> T + Sync) -> Result<Tensor> {
    Tensor::build(&[count], |out| {
        parallel::for_chunks(out, ELEMENTS_PER_TASK, 1, |first, out| {
            for (index, slot) in out.iter_mut().enumerate() {
                *slot = value(first, index as i32);
            }
            Ok(())
        })
    })
}
