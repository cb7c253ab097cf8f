//! Rare ops, computed in float64.

use tenvoy_tensor::prelude::*;

fn own_float64(x: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype().is_float(), Type, "expected floats, got {}", x.dtype());
    x.cast(DType::F64)?.copied()
}

/// The running `log(sum(exp(x)))` along `axis`.
pub fn log_cumsum_exp(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, last) = (shape::axis(axis, x.rank())?, x.rank().saturating_sub(1));
        let mut lanes = own_float64(&x.moved_axis(axis, last)?)?;
        parallel::for_chunks(lanes.slice_mut(), x.shape()[axis], 32, |_, lane: &mut [f64]| {
            for index in 1..lane.len() {
                let (a, b) = (lane[index - 1], lane[index]);
                // Equal infinities have no difference, and `max` would drop a NaN but for the sum.
                let gap = if a == b { 0.0 } else { -(a - b).abs() };
                lane[index] = a.max(b) + libm::log1p(libm::exp(gap));
                checkpoint(32)?;
            }
            Ok(())
        })?;
        lanes.moved_axis(last, axis)?.cast(x.dtype())
    })
}
