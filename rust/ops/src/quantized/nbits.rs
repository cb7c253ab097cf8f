//! Floats times weights of 2, 4 or 8 bits that share a scale in blocks along the depth.

use tenvoy_kernels::quantized::nibbles::{self, Blocks, Nibbles};
use tenvoy_tensor::prelude::*;

use crate::epilogue::{Finish, take_activation};
use crate::matmul::product_shape;

fn take_bits(attrs: &mut Attrs) -> Result<usize> {
    let bits = attrs.take_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "codes of {bits} bits are not supported");
    Ok(bits)
}

/// Splits each byte along the last axis into its codes of `bits` bits, the lowest first.
pub fn unpack_op(attrs: &mut Attrs) -> Result<Op> {
    let bits = take_bits(attrs)?;
    Op::new(move |args| unpack(args.tensor(0)?, bits))
}

fn unpack(x: &Tensor, bits: usize) -> Result<Tensor> {
    ensure!(x.dtype() == DType::U8 && x.rank() > 0, Type, "expected an array of uint8, got {x:?}");
    let (x, per_byte, mut shape) = (x.contiguous()?, 8 / bits, Shape::from_slice(x.shape()));
    shape[x.rank() - 1] = shape[x.rank() - 1].saturating_mul(per_byte);
    Tensor::build(&shape, |out: &mut [u8]| {
        parallel::for_chunks(out, 1 << 16, 1, |start, out| {
            for (codes, byte) in
                out.chunks_exact_mut(per_byte).zip(&x.slice::<u8>()[start / per_byte..])
            {
                for (index, code) in codes.iter_mut().enumerate() {
                    *code = byte >> (index * bits) & (0xFF >> (8 - bits));
                }
            }
            Ok(())
        })
    })
}

/// `(codes, scales, zeros?){depth, columns, bits, block_size}`, laid out as for ONNX's
/// `MatMulNBits`, gives the right side of `nbits_matmul`.
pub fn pack_op(attrs: &mut Attrs) -> Result<Op> {
    let (depth, columns): (usize, usize) = (attrs.take("depth")?, attrs.take("columns")?);
    let (bits, block): (_, usize) = (take_bits(attrs)?, attrs.take("block_size")?);
    let valid = block >= 16 && block.is_power_of_two();
    ensure!(valid, Input, "block_size must be a power of two from 16 on, not {block}");
    ensure!(depth > 0 && columns > 0, Input, "the weights are empty");
    let blocks = depth.div_ceil(block);
    let len = shape::count(&[columns, blocks, block / 8, bits])?;
    Op::new(move |args| {
        let codes = args.tensor(0)?.contiguous()?;
        let fits = codes.dtype() == DType::U8 && codes.len() == len;
        ensure!(fits, Input, "the codes must be {len} of uint8, not {codes:?}");
        let by_block = |t: &Tensor| t.reshaped(&[columns, blocks])?.contiguous_as(DType::F32);
        let scales = by_block(args.tensor(1)?)?;
        let zeros = match args.optional(2)? {
            Some(zeros) if zeros.dtype() == DType::U8 => {
                let rows = zeros.reshaped(&[columns, (blocks * bits).div_ceil(8)])?;
                Some(by_block(&unpack(&rows, bits)?.narrowed(1, 0, blocks)?)?)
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
