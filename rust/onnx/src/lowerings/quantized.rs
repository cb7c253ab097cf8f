//! Quantization, and the ops that compute on integer codes.

use tenvoy_ops::quantized::input;

use super::linear::conv_attrs;
use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("QuantizeLinear", quantize_linear),
    ("DequantizeLinear", dequantize_linear),
    ("DynamicQuantizeLinear", |n| n.give_all(&n.input(0)?.op("dynamic_quantize").outputs(3))),
    ("DequantizePacked", dequantize_packed),
    ("Pack", pack),
    ("Unpack", unpack),
    ("MatMulInteger", |n| n.give(product(n, "integer_matmul", INTEGER)?)),
    ("ConvInteger", |n| conv(n, INTEGER)),
    ("QLinearMatMul", |n| n.give(product(n, "integer_matmul", &QLINEAR[..8])?)),
    ("QLinearConv", |n| conv(n, QLINEAR)),
    ("com.microsoft.QuantizeLinear", quantize_linear),
    ("com.microsoft.DequantizeLinear", dequantize_linear),
    ("com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul),
    ("com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float),
    ("com.microsoft.QAttention", attention),
    ("com.microsoft.QGemm", gemm),
    ("com.microsoft.MatMulBnb4", matmul_bnb4),
    ("com.microsoft.MatMulNBits", matmul_nbits),
    ("com.microsoft.GatherBlockQuantized", gather_block_quantized),
];

/// Where an ONNX op's inputs go among those of an integer product.
const INTEGER: &[usize] = &[input::A, input::B, input::A_ZERO, input::B_ZERO];
const QLINEAR: &[usize] = {
    use input::*;
    &[A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, OFFSETS]
};

/// Takes a type's code, where 0 means that none is stated.
fn take_dtype(n: &mut Site, name: &str) -> Result<Option<DType>> {
    n.attrs.take::<Option<i64>>(name)?.filter(|&code| code != 0).map(DType::from_code).transpose()
}

fn conversion<'a>(n: &mut Site<'a, '_>, op: &'static str) -> Result<Var<'a>> {
    let dtype = take_dtype(n, "output_dtype")?;
    let (axis, block): (i64, i64) =
        (n.attrs.take_or("axis", 1)?, n.attrs.take_or("block_size", 0)?);
    let node = n.input(0)?.op(op).and(n.input(1)?).and(n.optional(2));
    Ok(node.with("axis", axis).with("block_size", block).with("dtype", dtype))
}

fn dequantize_linear(n: &mut Site) -> Result<()> {
    conversion(n, "dequantize").and_then(|y| n.give(y))
}

fn quantize_linear(n: &mut Site) -> Result<()> {
    let (precision, saturate) = (take_dtype(n, "precision")?, n.attrs.take_or("saturate", true)?);
    let codes = conversion(n, "quantize")?;
    n.give(codes.with("precision", precision).with("saturate", saturate))
}

fn dequantize_packed(n: &mut Site) -> Result<()> {
    let attrs =
        attrs! { format: n.attrs.take::<String>("format")?, sizes: n.attrs.take::<Attr>("shape")? };
    let dtype = take_dtype(n, "output_dtype")?.unwrap_or(DType::F32);
    n.give(n.input(0)?.op("dequantize_gguf").with_all(attrs).cast(dtype))
}

fn packing<'a>(n: &mut Site<'a, '_>, op: &'static str) -> Result<Var<'a>> {
    let mut node = n.input(0)?.op(op);
    for name in ["bits", "radix", "group_size", "axis"] {
        node = node.with(name, n.attrs.take::<Option<i64>>(name)?);
    }
    Ok(node)
}

fn pack(n: &mut Site) -> Result<()> {
    let words = packing(n, "pack_codes")?.with("dtype", take_dtype(n, "output_type")?);
    n.give(words)
}

fn unpack(n: &mut Site) -> Result<()> {
    let codes = packing(n, "unpack_codes")?;
    n.give(codes.with("count", n.input(1)?))
}

/// The node's inputs, each in its place.
fn placed<'a>(n: &Site<'a, '_>, places: &[usize]) -> [Var<'a>; input::COUNT] {
    let mut inputs = [n.builder.absent(); input::COUNT];
    places.iter().enumerate().for_each(|(index, &place)| inputs[place] = n.optional(index));
    inputs
}

fn product<'a>(n: &Site<'a, '_>, op: &'static str, places: &[usize]) -> Result<Var<'a>> {
    let inputs = placed(n, places);
    ensure!(
        !inputs[input::A].is_absent() && !inputs[input::B].is_absent(),
        Model,
        "an operand is missing"
    );
    Ok(n.builder.op(op).and_all(&inputs))
}

fn conv(n: &mut Site, places: &[usize]) -> Result<()> {
    let geometry = conv_attrs(n, placed(n, places)[input::B])?;
    n.give(product(n, "integer_conv", places)?.with_all(geometry))
}

/// `x` is quantized to the range that it turns out to have.
fn dynamic_product<'a>(x: Var<'a>, mut inputs: [Var<'a>; input::COUNT]) -> Var<'a> {
    let quantized = x.op("dynamic_quantize").outputs(3);
    for (place, value) in [input::A, input::A_SCALE, input::A_ZERO].into_iter().zip(quantized) {
        inputs[place] = value;
    }
    x.builder.op("integer_matmul").and_all(&inputs)
}

fn dynamic_quantize_matmul(n: &mut Site) -> Result<()> {
    use input::*;
    let (x, inputs) = (n.input(0)?, placed(n, &[A, B, B_SCALE, B_ZERO, BIAS]));
    n.give(dynamic_product(x, inputs).cast_like(x))
}

fn matmul_integer_to_float(n: &mut Site) -> Result<()> {
    use input::*;
    let mut inputs = placed(n, &[A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS]);
    // Here a vector of the left side's scales is one for each column.
    let scale = n.input(2)?;
    inputs[B_SCALE] = scale.cast(DType::F32) * n.input(3)?.cast(DType::F32);
    inputs[A_SCALE] = n.builder.absent();
    n.give(n.builder.op("integer_matmul").and_all(&inputs).cast_like(scale))
}

fn attention(n: &mut Site) -> Result<()> {
    use input::*;
    let mut inputs = placed(n, &[A, B, BIAS, A_SCALE, B_SCALE]);
    (inputs[A_ZERO], inputs[B_ZERO]) = (n.optional(6), n.optional(7));
    let projected = n.builder.op("integer_matmul").and_all(&inputs).cast_like(n.input(2)?);
    let rest = [n.optional(5), n.optional(8), n.builder.absent()];
    super::microsoft_attention::attend_projected(n, projected, rest)
}

fn gemm(n: &mut Site) -> Result<()> {
    use input::*;
    let mut inputs = placed(n, &[A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, OFFSETS, Y_SCALE, Y_ZERO]);
    for (name, place) in [("transA", A), ("transB", B)] {
        if n.attrs.take_or(name, false)? {
            inputs[place] = inputs[place].permute([1, 0]);
        }
    }
    inputs[A_SCALE] = n.input(1)? * n.attrs.take_or("alpha", 1.0)?;
    n.give(n.builder.op("integer_matmul").and_all(&inputs))
}

fn matmul_nbits(n: &mut Site) -> Result<()> {
    let mut packed = n.input(1)?.op("pack_nbits").and(n.input(2)?).and(n.optional(3));
    for (name, ours) in [("K", "depth"), ("N", "columns"), ("block_size", "block_size")] {
        packed = packed.with(ours, n.attrs.take::<i64>(name)?);
    }
    let packed = packed.with("bits", n.attrs.take_or::<i64>("bits", 4)?);
    let prepacked: i64 = n.attrs.take_or("weight_prepacked", 0)?;
    ensure!(prepacked == 0, Unsupported, "weights laid out for a GPU are not supported");
    // A level is the least precision allowed: 4 is int8, and the others are floats.
    let level: i64 = n.attrs.take_or("accuracy_level", 0)?;
    ensure!((0..=4).contains(&level), Model, "there is no accuracy_level {level}");
    let product = n.input(0)?.op("nbits_matmul").and(packed).and(n.optional(5));
    n.give(product.with("coarse", level == 4))
}

/// What the codes of bitsandbytes' two formats stand for: a 4-bit float, and normal quantiles.
#[rustfmt::skip]
const BNB4_LEVELS: [[f32; 16]; 2] = [
    [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25,
     -0.0, -1.0 / 192.0, -2.0 / 3.0, -1.0, -1.0 / 3.0, -0.5, -1.0 / 6.0, -0.25],
    [-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
     0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0],
];

/// The weights are one run of codes, two a byte with the high one first, in blocks of one scale.
fn matmul_bnb4(n: &mut Site) -> Result<()> {
    let (x, bytes, scales) = (n.input(0)?, n.input(1)?.reshape([-1]), n.input(2)?.reshape([-1, 1]));
    let (depth, columns, block): (usize, usize, i64) =
        (n.attrs.take("K")?, n.attrs.take("N")?, n.attrs.take("block_size")?);
    let format: usize = n.attrs.take("quant_type")?;
    let levels = BNB4_LEVELS.get(format).ok_or_else(|| error!(Model, "no quant_type {format}"))?;
    let pairs = Buffer::from_fn(256, |byte| [levels[byte >> 4], levels[byte & 15]])?;
    let pairs = n.builder.constant(Tensor::from_buffer(DType::F32, &[256, 2], pairs)?);
    let missing = scales.dim(0) * (block / 2) - bytes.dim(0);
    let blocks = bytes.op("pad").with("pads", n.builder.sizes(&[&0, &missing]));
    let weights = (pairs.op("gather").and(blocks).reshape([-1, block]) * scales).reshape([-1]);
    let weights = weights.slice(0, 0, shape::count(&[columns, depth])?).reshape([columns, depth]);
    // It only keeps onnxruntime from folding the node.
    n.attrs.take::<Option<bool>>("training_mode")?;
    let weights = if n.attrs.take_or("transB", true)? { weights.permute([1, 0]) } else { weights };
    n.give(x.op("matmul").and(weights).cast_like(x))
}

fn gather_block_quantized(n: &mut Site) -> Result<()> {
    let (data, indices, scales) = (n.input(0)?, n.input(1)?, n.input(2)?);
    let (Some(rank), Some(dtype)) = (data.fact().rank, data.fact().dtype) else {
        bail!(Unsupported, "the table's type and rank must be known")
    };
    let gathered = shape::axis(n.attrs.take_or("gather_axis", 0)?, rank)?;
    let blocked = shape::axis(n.attrs.take_or("quantize_axis", 1)?, rank)?;
    let (bits, block): (usize, i64) =
        (n.attrs.take_or("bits", 4)?, n.attrs.take_or("block_size", 128)?);
    let packed = dtype == DType::U8;
    ensure!(
        gathered != blocked,
        Unsupported,
        "gathering along the quantized axis is not supported"
    );
    ensure!(!packed || blocked + 1 == rank, Model, "bytes must be quantized along their last axis");
    ensure!(
        if packed { (1..=8).contains(&bits) } else { bits == 4 },
        Model,
        "{dtype} cannot hold codes of {bits} bits"
    );
    let [mut codes, scales] =
        [data, scales].map(|table| table.op("gather").and(indices).with("axis", gathered));
    let mut zeros =
        n.optional(3).present().map(|zeros| zeros.op("gather").and(indices).with("axis", gathered));
    if packed {
        codes = codes.op("unpack_codes").with("bits", bits);
        zeros = Some(match zeros {
            Some(zeros) => {
                zeros.op("unpack_codes").with("bits", bits).with("count", scales.dim(-1))
            }
            None => n.builder.constant(Tensor::scalar(1u8 << (bits - 1))?),
        });
    }
    let axis = blocked as i64 - if blocked > gathered { rank as i64 } else { 0 };
    let floats =
        codes.op("dequantize").and(scales).and(zeros.unwrap_or_else(|| n.builder.absent()));
    n.give(floats.with("axis", axis).with("block_size", block))
}
