//! Conversion between floats and the codes that stand for them: `(code - zero) * scale`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tenvoy_kernels::quantized::{Affine, linear};
use tenvoy_tensor::prelude::*;

use crate::call;
use crate::reduce::{memory_order, unpermuted};

/// The elements in one task. Fewer would not repay handing them to a thread.
const CHUNK: usize = 1 << 14;

/// Which elements share a scale and zero point, where those are not single numbers.
#[derive(Clone, Copy)]
struct Sharing {
    axis: i64,
    /// Zero if they are vectors along the axis.
    block: usize,
}

impl Sharing {
    const BY_TENSOR: Self = Self { axis: 1, block: 0 };

    fn take(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self { axis: attrs.take_or("axis", 1)?, block: attrs.take_or("block_size", 0)? })
    }

    /// A scale or zero point that broadcasts against `x`.
    fn spread(self, parameter: &Tensor, x: &Tensor, dtype: DType) -> Result<Tensor> {
        let parameter = parameter.cast(dtype)?;
        if parameter.len() == 1 {
            return parameter.reshaped(&[]);
        }
        let axis = if x.rank() == 1 { 0 } else { shape::axis(self.axis, x.rank())? };
        let (size, mut wanted) = (x.shape()[axis], Shape::from_slice(x.shape()));
        if self.block == 0 {
            ensure!(
                parameter.len() == size,
                Input,
                "{parameter:?} is not along axis {axis} of {x:?}"
            );
            wanted.fill(1);
            wanted[axis] = size;
            return parameter.reshaped(&wanted);
        }
        wanted[axis] = size.div_ceil(self.block);
        let fits = parameter.shape() == &wanted[..];
        ensure!(fits, Input, "{x:?} has {wanted:?} blocks of {}, not {parameter:?}", self.block);
        let blocks = Buffer::from_fn(size, |index| (index / self.block) as i64)?;
        let blocks = Tensor::from_buffer(DType::I64, &[size], blocks)?;
        call("gather", attrs! { axis: axis }, &[&parameter, &blocks])
    }
}

pub fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

/// What the kernels take, if `dtype` is a byte and the others are single numbers that fit.
pub fn affine(
    dtype: DType,
    scale: Option<&Tensor>,
    zero: Option<&Tensor>,
) -> Result<Option<Affine>> {
    let scale_fits = scale.is_none_or(|scale| scale.len() == 1);
    if !(is_byte(dtype)
        && scale_fits
        && zero.is_none_or(|zero| zero.len() == 1 && zero.dtype() == dtype))
    {
        return Ok(None);
    }
    let scale = scale.map_or(Ok(1.0), Tensor::item)?;
    Ok(Some(Affine::new(scale, zero.map_or(0, |zero| zero.slice()[0]), dtype == DType::I8)))
}

type ChunkTask<'a, T> = dyn Fn(&[Tensor], usize, &mut [T]) + Sync + 'a;

/// Runs `task(inputs, start, out)` over chunks, keeping the first input's memory order.
fn map_chunks<T: bytemuck::Pod + Send>(
    inputs: &[&Tensor],
    dtype: DType,
    task: &ChunkTask<T>,
) -> Result<Tensor> {
    let order = memory_order(inputs[0]);
    let mut ordered = smallvec::SmallVec::<[Tensor; 2]>::new();
    for input in inputs {
        ordered.push(input.permuted(&order)?.contiguous()?);
    }
    let mut out = Tensor::for_overwrite(dtype, ordered[0].shape())?;
    parallel::for_chunks(out.slice_mut(), CHUNK, 1, |start, out| {
        task(&ordered, start, out);
        Ok(())
    })?;
    unpermuted(out, &order)
}

fn to_bytes(x: &Tensor, affine: Affine, dtype: DType) -> Result<Tensor> {
    map_chunks(&[x], dtype, &|x, start, out| {
        linear::quantize(&x[0].slice()[start..][..out.len()], affine, out)
    })
}

/// `(x, scale, zero?)` to codes of `dtype`, else of the zero point's type, else unsigned bytes.
/// `precision` is the type of the division, and `saturate` applies to 8-bit floats.
pub fn quantize_op(attrs: &mut Attrs) -> Result<Op> {
    let (sharing, saturate) = (Sharing::take(attrs)?, attrs.take_or("saturate", true)?);
    let (dtype, precision): (Option<DType>, _) = (attrs.take("dtype")?, attrs.take("precision")?);
    Op::new(move |args| {
        let zero = args.optional(2)?;
        let dtype = dtype.or(zero.map(Tensor::dtype)).unwrap_or(DType::U8);
        ensure!(
            zero.is_none_or(|zero| zero.dtype() == dtype),
            Type,
            "the zero point is not {dtype}"
        );
        Quantizer { sharing, dtype, precision, saturate }.run(
            args.tensor(0)?,
            args.tensor(1)?,
            zero,
        )
    })
}

/// Quantizes with one scale and zero point.
pub fn quantize(x: &Tensor, scale: &Tensor, zero: Option<&Tensor>) -> Result<Tensor> {
    let (dtype, precision) = (zero.map_or(DType::U8, Tensor::dtype), Some(DType::F32));
    Quantizer { sharing: Sharing::BY_TENSOR, dtype, precision, saturate: true }.run(x, scale, zero)
}

struct Quantizer {
    sharing: Sharing,
    dtype: DType,
    precision: Option<DType>,
    saturate: bool,
}

impl Quantizer {
    fn run(&self, x: &Tensor, scale: &Tensor, zero: Option<&Tensor>) -> Result<Tensor> {
        let Self { sharing, dtype, saturate, .. } = *self;
        let precision = self.precision.unwrap_or(match (x.dtype(), scale.dtype()) {
            (own, scale) if own == scale && own.is_float() => own,
            (DType::I32 | DType::F64, _) => DType::F64,
            _ => DType::F32,
        });
        let x = x.cast(precision)?;
        if let (DType::F32, Some(affine)) = (precision, affine(dtype, Some(scale), zero)?) {
            return to_bytes(&x, affine, dtype);
        }
        let mut steps = call("divide", attrs! {}, &[&x, &sharing.spread(scale, &x, precision)?])?;
        steps = steps.cast(precision.computed_as())?;
        let bounds = code_range(dtype)?;
        if bounds.is_some() {
            steps = call("round", attrs! {}, &[&steps])?;
        }
        if let Some(zero) = zero {
            steps = call("add", attrs! {}, &[&steps, &sharing.spread(zero, &x, steps.dtype())?])?;
        }
        let Some([low, high]) = bounds else {
            return call("cast", attrs! { dtype: dtype, saturate: saturate }, &[&steps]);
        };
        let steps = steps.cast(if dtype == DType::I32 { DType::F64 } else { steps.dtype() })?;
        call("clip", attrs! {}, &[&steps, &Tensor::weak(low)?, &Tensor::weak(high)?])?.cast(dtype)
    }
}

/// The least and greatest code of an integer type; `None` for the narrow floats.
fn code_range(dtype: DType) -> Result<Option<[f64; 2]>> {
    let (bits, signed) = match dtype {
        DType::U2 | DType::I2 => (2, dtype == DType::I2),
        DType::U4 | DType::I4 => (4, dtype == DType::I4),
        DType::U8 | DType::I8 => (8, dtype == DType::I8),
        DType::U16 | DType::I16 => (16, dtype == DType::I16),
        DType::I32 => (32, true),
        _ if dtype.kind() == DTypeKind::Storage => return Ok(None),
        _ => bail!(Type, "cannot quantize to {dtype}"),
    };
    let count = (1u64 << bits) as f64;
    let low = if signed { -count / 2.0 } else { 0.0 };
    Ok(Some([low, low + count - 1.0]))
}

/// `(codes, scale, zero?)` to floats of `dtype`, else of the scale's type.
pub fn dequantize_op(attrs: &mut Attrs) -> Result<Op> {
    let (sharing, dtype): (_, Option<DType>) = (Sharing::take(attrs)?, attrs.take("dtype")?);
    Op::new(move |args| {
        let scale = args.tensor(1)?;
        let own = if scale.dtype().is_float() { scale.dtype() } else { DType::F32 };
        dequantize(args.tensor(0)?, scale, args.optional(2)?, sharing)?.cast(dtype.unwrap_or(own))
    })
}

fn dequantize(
    x: &Tensor,
    scale: &Tensor,
    zero: Option<&Tensor>,
    sharing: Sharing,
) -> Result<Tensor> {
    if let Some(affine) = affine(x.dtype(), Some(scale), zero)? {
        return map_chunks(&[x], DType::F32, &|x, start, out| {
            linear::dequantize(&x[0].slice()[start..][..out.len()], affine, out)
        });
    }
    let mut steps = x.cast(DType::F32)?;
    if let Some(zero) = zero {
        steps = call("subtract", attrs! {}, &[&steps, &sharing.spread(zero, x, DType::F32)?])?;
    }
    call("multiply", attrs! {}, &[&steps, &sharing.spread(scale, x, DType::F32)?])
}

/// Gives unsigned bytes that span the values and zero, their scale and their zero point. The scale
/// is NaN unless every value is finite.
pub fn dynamic_quantize(x: &Tensor) -> Result<[Tensor; 3]> {
    let x = x.cast(DType::F32)?;
    let values = x.permuted(&memory_order(&x))?.contiguous()?;
    let values = values.slice::<f32>();
    // The bits of magnitudes order like them, with NaN on top.
    let magnitudes = [AtomicU32::new(0), AtomicU32::new(0)];
    parallel::for_each(values.len().div_ceil(CHUNK), CHUNK / 2, |task| {
        let range = linear::range(&values[task * CHUNK..values.len().min((task + 1) * CHUNK)]);
        for (magnitude, end) in magnitudes.iter().zip(range) {
            magnitude.fetch_max(end.abs().to_bits(), Relaxed);
        }
        Ok(())
    })?;
    let [below, above] = magnitudes.map(|bits| f32::from_bits(bits.into_inner()));
    let affine = Affine::spanning([-below, above]);
    Ok([
        to_bytes(&x, affine, DType::U8)?,
        Tensor::scalar(affine.scale)?,
        Tensor::scalar(affine.zero)?,
    ])
}

/// `(a, its scale, its zero?, b, its scale, its zero?, scale, zero?)`: the quantized sum.
pub fn add(args: &mut Args) -> Result<Tensor> {
    let (a, b) = (args.tensor(0)?, args.tensor(3)?);
    let (scale, zero) = (args.tensor(6)?, args.optional(7)?);
    let dtype = zero.map_or(DType::U8, Tensor::dtype);
    let of = |dtype, index| affine(dtype, args.optional(index)?, args.optional(index + 1)?);
    let affines = [of(a.dtype(), 1)?, of(b.dtype(), 4)?, of(dtype, 6)?];
    if let [Some(of_a), Some(of_b), Some(result)] = affines {
        // The larger term gives the order in memory.
        let (terms, affines) = match a.len() < b.len() {
            true => ([b, a], [of_b, of_a, result]),
            false => ([a, b], [of_a, of_b, result]),
        };
        let shape = shape::broadcast(a.shape(), b.shape())?;
        let (first, second) = (terms[0].broadcast_to(&shape)?, terms[1].broadcast_to(&shape)?);
        return map_chunks(&[&first, &second], dtype, &|inputs, start, out: &mut [u8]| {
            linear::add([0, 1].map(|term| &inputs[term].slice()[start..]), affines, out);
        });
    }
    let a = dequantize(a, args.tensor(1)?, args.optional(2)?, Sharing::BY_TENSOR)?;
    let b = dequantize(b, args.tensor(4)?, args.optional(5)?, Sharing::BY_TENSOR)?;
    quantize(&call("add", attrs! {}, &[&a, &b])?, scale, zero)
}

/// `(codes, table)`, both of bytes: the table's entry at each code's bits.
pub fn translate(args: &mut Args) -> Result<Tensor> {
    let (codes, table) = (args.tensor(0)?, args.tensor(1)?.contiguous()?);
    let bytes = is_byte(codes.dtype()) && is_byte(table.dtype());
    let Some(entries) = table.bytes().as_array().filter(|_| bytes) else {
        bail!(Type, "expected bytes and a table of 256 bytes, got {codes:?} and {table:?}")
    };
    map_chunks(&[codes], table.dtype(), &|codes, start, out| {
        linear::translate(&codes[0].slice()[start..][..out.len()], entries, out)
    })
}
