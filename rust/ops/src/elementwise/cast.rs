//! Ops that change the dtype.

use tenvoy_kernels::elementwise::minifloat::Rounding;
use tenvoy_tensor::Narrowing;
use tenvoy_tensor::prelude::*;

fn narrowing(attrs: &mut Attrs) -> Result<Narrowing> {
    let modes = [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let saturate = attrs.take_or("saturate", true)?;
    Ok(Narrowing { saturate, rounding: attrs.choice("round_mode", &modes)? })
}

/// Converts to `dtype`. `saturate` and `round_mode` are ONNX's, for the 8-bit floats.
pub fn cast(attrs: &mut Attrs) -> Result<Op> {
    let (dtype, narrowing) = (attrs.take("dtype")?, narrowing(attrs)?);
    Op::new(move |args| args.tensor(0)?.cast_with(dtype, narrowing))
}

/// As [`cast`], to the second input's dtype.
pub fn cast_like(attrs: &mut Attrs) -> Result<Op> {
    let narrowing = narrowing(attrs)?;
    Op::new(move |args| args.tensor(0)?.cast_with(args.tensor(1)?.dtype(), narrowing))
}

/// A view of the real parts of complex numbers, or of the `imaginary` ones.
pub fn complex_part(attrs: &mut Attrs) -> Result<Op> {
    let imaginary = attrs.take_or("imaginary", false)?;
    Op::new(move |args| {
        let z = args.tensor(0)?;
        ensure!(z.dtype().kind() == DTypeKind::Complex, Type, "{} is not complex", z.dtype());
        z.complex_parts()?.selected(z.rank(), imaginary.into())
    })
}

/// A view of the same bits as a `dtype` of the same size.
pub fn bitcast(attrs: &mut Attrs) -> Result<Op> {
    let dtype = attrs.take("dtype")?;
    Op::new(move |args| args.tensor(0)?.reinterpreted(dtype))
}
