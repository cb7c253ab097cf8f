//! Softmax and its logarithm.

use tenvoy_kernels::norm::Normed;
use tenvoy_kernels::reduce::Extents;
use tenvoy_tensor::prelude::*;

use super::{MAX_ROW_LEN, float_result, rows_per_task};
use crate::elementwise::Program;
use crate::reduce::{Fold, dense_around, fold, shifted_exp_sum, sum_of};

/// Along `axis`, by default the last.
pub fn define(attrs: &mut Attrs, log: bool) -> Result<Op> {
    let axis = attrs.take_or("axis", -1)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        match x.rank() {
            0 => softmax(&x.unsqueezed(0)?, shape::axis(axis, 1)?, log)?.reshaped(&[]),
            rank => softmax(x, shape::axis(axis, rank)?, log),
        }
    })
}

pub fn softmax(x: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
    let dtype = float_result(x.dtype())?;
    let result = dense_around(x, axis, dtype.computed_as(), &|x, axis| {
        let Extents { len, inner, .. } = Extents::around(x.shape(), axis);
        if inner > 1 || len > MAX_ROW_LEN {
            return composed(x, axis, log);
        }
        match_dtype!(x.dtype(), [floats], T => Tensor::build::<T>(x.shape(), |out| {
            let x = x.slice::<T>();
            parallel::for_chunks(out, rows_per_task(len) * len, 1, |start, out| {
                T::softmax(&x[start..][..out.len()], len, log, out);
                Ok(())
            })
        }))
    });
    result?.cast(dtype)
}

fn composed(x: &Tensor, axis: usize, log: bool) -> Result<Tensor> {
    let peak = fold(Fold::Max, x, &[axis], x.dtype())?;
    let sum = shifted_exp_sum(x, &peak, &[axis])?;
    if !log {
        let steps: &[(&str, &[usize])] =
            &[("subtract", &[0, 1]), ("exp", &[3]), ("divide", &[4, 2])];
        return Program::new(steps)?.run(&[x, &peak, &sum]);
    }
    // A sum near 1 has lost the digits of all but the peak's term, so those are summed again.
    let below_peak: &[(&str, &[usize])] =
        &[("subtract", &[0, 1]), ("exp", &[2]), ("less", &[0, 1]), ("multiply", &[3, 4])];
    let rest = sum_of(below_peak, x, &peak, &[axis])?;
    let either: &[(&str, &[usize])] =
        &[("less", &[0, 2]), ("log1p", &[1]), ("log", &[0]), ("where", &[3, 4, 5])];
    let shift = Program::new(either)?.run(&[&sum, &rest, &Tensor::weak(1.5)?])?;
    Program::new(&[("subtract", &[0, 1]), ("subtract", &[3, 2])])?.run(&[x, &peak, &shift])
}
