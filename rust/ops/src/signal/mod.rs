//! Fourier transforms.

mod plans;

use tenvoy_fft::{Kind, Rows};
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[Entry::fresh("fft", fft).dtype(DTypeRule::Complex)];

const ELEMENTS_PER_TASK: usize = 1 << 13;

/// The transform along `axis` of a signal of length `n`, to which the input is cropped or padded.
///
/// A `real` signal goes to, or if `inverse` comes from, its first n / 2 + 1 frequencies. The result
/// is divided as `scale` says: by `none`, by `n` or by its `sqrt`.
fn fft(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", -1)?;
    let n: Option<usize> = attrs.take("n")?;
    let (inverse, real) = (attrs.take_or("inverse", false)?, attrs.take_or("real", false)?);
    let scales: [(_, fn(f64) -> f64); 3] = [("none", |_| 1.0), ("n", |n| n), ("sqrt", f64::sqrt)];
    let divisor = attrs.choice("scale", &scales)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, last) = (shape::axis(axis, x.rank())?, x.rank().saturating_sub(1));
        let size = x.shape()[axis];
        let len = n.unwrap_or(if real && inverse { 2 * size.saturating_sub(1) } else { size });
        ensure!(
            len > 0,
            Input,
            "a signal of length 0 has no transform; the shape is {:?}",
            x.shape()
        );
        let single = [DType::F32, DType::C64].contains(&x.dtype().computed_as());
        let kind = Kind { len, inverse, real, double: !single };
        let rows = transformed(&x.moved_axis(axis, last)?, kind, 1.0 / divisor(len as f64))?;
        rows.moved_axis(last, axis)
    })
}

/// Transforms each row of `x`, along its last axis, and multiplies by `scale`.
fn transformed(x: &Tensor, kind: Kind, scale: f64) -> Result<Tensor> {
    let (float, complex) =
        if kind.double { (DType::F64, DType::C128) } else { (DType::F32, DType::C64) };
    let (from, to, len) = match (kind.real, kind.inverse) {
        (false, _) => (complex, complex, kind.len),
        (true, false) => (float, complex, kind.len / 2 + 1),
        (true, true) => (complex, float, kind.len),
    };
    let fits = from == complex || x.dtype().kind() != DTypeKind::Complex;
    ensure!(fits, Type, "expected a real signal, got {}", x.dtype());
    let (last, mut sizes) = (x.rank() - 1, Shape::from(x.shape()));
    let x = x.narrowed(last, 0, sizes[last].min(kind.len))?.contiguous_as(from)?;
    sizes[last] = len;
    let mut out = Tensor::for_overwrite(to, &sizes)?;
    if out.is_empty() {
        return Ok(out);
    }
    // A plan's tables are no buffers, and are several times the signal for an awkward length.
    let _tables = Reservation::new(kind.len.saturating_mul(4 * complex.size()))?;
    let plan = plans::cached(kind)?;
    let (source_row, row) = (x.shape()[last] * from.size(), len * to.size());
    let task = row * (ELEMENTS_PER_TASK / len).max(1);
    parallel::for_chunks(out.bytes_mut(), task, 1, |start, output| {
        let (count, mut scratch) =
            (output.len() / row, Buffer::for_overwrite(plan.scratch_bytes())?);
        let input = &x.bytes()[start / row * source_row..][..count * source_row];
        plan.run(Rows { count, input, output, scale }, &mut scratch)
    })?;
    Ok(out)
}
