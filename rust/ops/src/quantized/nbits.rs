//! Floats times weights of 2, 4 or 8 bits that share a scale in blocks along the depth.

use tenvoy_kernels::quantized::nibbles::{self, Blocks, Nibbles};
use tenvoy_tensor::prelude::*;

use super::packing::Packing;
use crate::epilogue::{Finish, take_activation};
use crate::matmul::product_shape;

fn take_bits(attrs: &mut Attrs) -> Result<usize> {
    let bits = attrs.take_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "codes of {bits} bits are not supported");
    Ok(bits)
}

/// Rows of 4-bit codes, made unsigned, as rows of `width` bytes.
fn paired(codes: &Tensor, width: usize) -> Result<Tensor> {
    let ([rows, len], flip) = (codes.dims()?, if codes.dtype() == DType::I4 { 0x88 } else { 0 });
    let mut bytes = Tensor::zeros(DType::U8, &[rows, width])?;
    parallel::for_chunks(bytes.slice_mut::<u8>(), width, 2, |start, row| {
        for (byte, pair) in
            row.iter_mut().zip(codes.slice::<u8>()[start / width * len..][..len].chunks(2))
        {
            *byte = (pair[0] & 15 | pair[pair.len() - 1] << 4) ^ flip;
        }
        Ok(())
    })?;
    Ok(bytes)
}

/// `(codes, scales, zeros?){depth, columns, bits, block_size}`, laid out as for ONNX's
/// `MatMulNBits`, gives the right side of `nbits_matmul`. The codes may also be `[columns, depth]`
/// of int4 or uint4, with float zeros.
pub fn pack_op(attrs: &mut Attrs) -> Result<Op> {
    let (depth, columns): (usize, usize) = (attrs.take("depth")?, attrs.take("columns")?);
    let (bits, block): (_, usize) = (take_bits(attrs)?, attrs.take("block_size")?);
    let valid = block >= 16 && block.is_power_of_two();
    ensure!(valid, Input, "block_size must be a power of two from 16 on, not {block}");
    ensure!(depth > 0 && columns > 0, Input, "the weights are empty");
    let blocks = depth.div_ceil(block);
    let len = shape::count(&[columns, blocks, block / 8, bits])?;
    Op::new(move |args| {
        let given = args.tensor(0)?.contiguous()?;
        let signed = given.dtype() == DType::I4;
        let single = (signed || given.dtype() == DType::U4)
            && bits == 4
            && given.shape() == [columns, depth];
        let codes = if single { paired(&given, len / columns)? } else { given };
        let fits = codes.dtype() == DType::U8 && codes.len() == len;
        ensure!(fits, Input, "the codes must be {len} of uint8, not {codes:?}");
        let by_block = |t: &Tensor| t.reshaped(&[columns, blocks])?.contiguous_as(DType::F32);
        let scales = by_block(args.tensor(1)?)?;
        let zeros = match args.optional(2)? {
            Some(zeros) if zeros.dtype() == DType::U8 => {
                let rows = zeros.reshaped(&[columns, (blocks * bits).div_ceil(8)])?;
                Some(by_block(&Packing::of_bits(bits).unpack(&rows, 1, Some(blocks))?)?)
            }
            Some(zeros) if signed => {
                Some(by_block(&crate::call("add", attrs! {}, &[zeros, &Tensor::weak(8.0)?])?)?)
            }
            zeros => zeros.map(by_block).transpose()?,
        };
        let (codes, scales, zeros) =
            (codes.slice(), scales.slice(), zeros.as_ref().map(Tensor::slice));
        Ok(Value::object(Nibbles::new(&Blocks {
            codes,
            bits,
            block,
            scales,
            zeros,
            depth,
            columns,
        })?))
    })
}

/// As [`pack_op`] for each position along the inputs' first axis. `grouped_matmul` takes the sequence.
pub fn pack_groups(attrs: &mut Attrs) -> Result<Op> {
    let pack = pack_op(attrs)?;
    Op::new(move |args| {
        let packed = |group: usize| {
            let part = |value: &Value| match value {
                Value::Tensor(whole) => whole.selected(0, group).map(Value::from),
                other => Ok(other.clone()),
            };
            let mut parts = args.iter().map(part).collect::<Result<Vec<_>>>()?;
            checkpoint(1024)?;
            Ok(pack.run(&mut parts)?.0.remove(0))
        };
        let [groups, _, _] = args.tensor(0)?.dims()?;
        let fits =
            |value: &Value| value.as_tensor().map_or(true, |x| x.shape().first() == Some(&groups));
        ensure!(args.iter().all(fits), Input, "the scales and zeros must have {groups} groups too");
        Ok(Value::from((0..groups).map(packed).collect::<Result<Vec<_>>>()?))
    })
}

/// `activation(a @ b + bias + residual)`, where `b` comes from `pack_nbits`. With `coarse`, `a`
/// may be rounded to 8 bits in blocks.
pub fn nbits_matmul(attrs: &mut Attrs) -> Result<Op> {
    let (coarse, activation) = (attrs.take_or("coarse", false)?, take_activation(attrs)?);
    Op::new(move |args| {
        let mut finish = Finish::from_args(args, activation)?;
        let (a, weights) = (args.tensor(0)?, args.object::<Nibbles>(1)?);
        let dtype = a.dtype();
        ensure!(dtype.computed_as() == DType::F32, Type, "{dtype} is not supported");
        let (shape, a) = (product_shape(a.shape(), &weights.dims())?, a.contiguous_as(DType::F32)?);
        let product = finish.take_fusable(dtype, &shape).run(&shape, false, &|out, epilogue| {
            nibbles::multiply(a.slice(), weights, coarse, out, epilogue)
        })?;
        finish.apply(product.cast(dtype)?)
    })
}
