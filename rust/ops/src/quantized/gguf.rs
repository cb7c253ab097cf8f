//! GGUF's block formats, but for those that need large codebooks.

use tenvoy_tensor::prelude::*;

/// Reads the fields of one block.
#[derive(Clone, Copy)]
struct Block<'a>(&'a [u8]);

impl Block<'_> {
    fn half(self, offset: usize) -> f32 {
        f16::from_le_bytes([self.0[offset], self.0[offset + 1]]).to_f32()
    }

    fn signed(self, offset: usize) -> f32 {
        (self.0[offset] as i8).into()
    }

    /// Field `index` of an array in which each `run` bytes hold `run` fields in their lowest
    /// `bits`, the next `run` fields above those, and so on.
    #[inline(never)]
    fn field(self, offset: usize, bits: usize, run: usize, index: usize) -> f32 {
        let (layer, layers) = (index / run, 8 / bits);
        (self.0[offset + layer / layers * run + index % run] >> (layer % layers * bits)
            & ((1 << bits) - 1))
            .into()
    }

    /// The K formats' code with its group's 6-bit scale and minimum.
    fn with_six_bit_scales(self, code: f32, index: usize) -> f32 {
        let group = index / 32;
        let [scale, minimum] = [0, 1].map(|part| match self.0[4 + 4 * part + group % 4] {
            byte if group < 4 => byte & 63,
            byte => byte >> 6 << 4 | self.0[8 + group] >> (4 * part) & 15,
        });
        self.half(0) * f32::from(scale) * code - self.half(2) * f32::from(minimum)
    }

    fn nonlinear(self, offset: usize, index: usize) -> f32 {
        const LEVELS: [i8; 16] =
            [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
        LEVELS[self.field(offset, 4, 16, index) as usize].into()
    }
}

/// The elements and the bytes of a block, and the value of each element.
type Format = (usize, usize, fn(Block, usize) -> f32);

const FORMATS: &[(&str, Format)] = &[
    ("q1_0", (128, 18, |b, i| b.half(0) * (2.0 * b.field(2, 1, 1, i) - 1.0))),
    ("q2_0", (64, 18, |b, i| b.half(0) * (b.field(2, 2, 1, i) - 1.0))),
    ("q4_0", (32, 18, |b, i| b.half(0) * (b.field(2, 4, 16, i) - 8.0))),
    ("q4_1", (32, 20, |b, i| b.half(0) * b.field(4, 4, 16, i) + b.half(2))),
    (
        "q5_0",
        (32, 22, |b, i| b.half(0) * (b.field(6, 4, 16, i) + 16.0 * b.field(2, 1, 1, i) - 16.0)),
    ),
    (
        "q5_1",
        (32, 24, |b, i| {
            b.half(0) * (b.field(8, 4, 16, i) + 16.0 * b.field(4, 1, 1, i)) + b.half(2)
        }),
    ),
    ("q8_0", (32, 34, |b, i| b.half(0) * b.signed(2 + i))),
    ("q8_1", (32, 36, |b, i| b.half(0) * b.signed(4 + i))),
    ("q8_k", (256, 292, |b, i| bytemuck::pod_read_unaligned::<f32>(&b.0[..4]) * b.signed(4 + i))),
    ("q2_k", (256, 84, q2_k)),
    ("q3_k", (256, 110, q3_k)),
    ("q4_k", (256, 144, |b, i| b.with_six_bit_scales(b.field(16, 4, 32, i), i))),
    (
        "q5_k",
        (256, 176, |b, i| {
            b.with_six_bit_scales(b.field(48, 4, 32, i) + 16.0 * b.field(16, 1, 32, i), i)
        }),
    ),
    ("q6_k", (256, 210, q6_k)),
    ("iq4_nl", (32, 18, |b, i| b.half(0) * b.nonlinear(2, i))),
    ("iq4_xs", (256, 136, iq4_xs)),
    ("mxfp4", (32, 17, mxfp4)),
    ("tq2_0", (256, 66, |b, i| b.half(64) * (b.field(0, 2, 32, i) - 1.0))),
];

fn q2_k(b: Block, i: usize) -> f32 {
    let [scale, minimum] =
        [0, 1].map(|part| b.half(80 + 2 * part) * b.field(0, 4, 16, 16 * part + i / 16));
    scale * b.field(16, 2, 32, i) - minimum
}

fn q3_k(b: Block, i: usize) -> f32 {
    let scale = b.field(96, 4, 8, i / 16) + 16.0 * b.field(104, 2, 4, i / 16) - 32.0;
    b.half(108) * scale * (b.field(32, 2, 32, i) + 4.0 * b.field(0, 1, 32, i) - 4.0)
}

fn q6_k(b: Block, i: usize) -> f32 {
    b.half(208)
        * b.signed(192 + i / 16)
        * (b.field(0, 4, 64, i) + 16.0 * b.field(128, 2, 32, i) - 32.0)
}

/// The levels are doubled to be whole, so the scale's exponent is one less.
fn mxfp4(b: Block, i: usize) -> f32 {
    const LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
    libm::scalbnf(LEVELS[b.field(1, 4, 16, i) as usize].into(), i32::from(b.0[0]) - 128)
}

fn iq4_xs(b: Block, i: usize) -> f32 {
    let scale = b.field(4, 4, 1, i / 32) + 16.0 * b.field(2, 2, 1, i / 32) - 32.0;
    b.half(0) * scale * b.nonlinear(8, i)
}

/// A vector of bytes in a `format` such as "gguf:q4_0" to float32 of the shape `sizes`.
pub fn dequantize_gguf(attrs: &mut Attrs) -> Result<Op> {
    let (name, sizes): (String, Vec<usize>) = (attrs.take("format")?, attrs.take("sizes")?);
    let found = FORMATS.iter().find(|format| name.strip_prefix("gguf:") == Some(format.0));
    let (elements, bytes, value) =
        found.ok_or_else(|| error!(Unsupported, "the format {name:?} is not supported"))?.1;
    let whole = sizes.last().is_some_and(|last| last % elements == 0);
    ensure!(whole, Input, "{sizes:?} does not end with whole blocks of {elements}");
    let len = (shape::count(&sizes)? / elements).saturating_mul(bytes);
    Op::new(move |args| {
        let x = args.tensor(0)?.contiguous()?;
        ensure!(
            x.dtype() == DType::U8 && x.shape() == [len],
            Input,
            "expected {len} bytes, got {x:?}"
        );
        Tensor::build(&sizes, |out| {
            parallel::for_chunks(out, elements, 8, |start, out| {
                let block = Block(&x.slice()[start / elements * bytes..]);
                out.iter_mut().enumerate().for_each(|(index, out)| *out = value(block, index));
                Ok(())
            })
        })
    })
}
