//! Blocked weights, in the order that the kernels read them.

use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use super::VECTORS;
use crate::number::lanes;
use crate::simd::*;
use crate::vectorized;

/// Weights as ONNX's `MatMulNBits` stores them: `(code - zero) * scale`.
pub struct Blocks<'a> {
    /// `[columns, blocks, block * bits / 8]`, lowest bits first.
    pub codes: &'a [u8],
    /// 2, 4 or 8.
    pub bits: usize,
    /// A power of two from 16 on.
    pub block: usize,
    /// `[columns, blocks]`.
    pub scales: &'a [f32],
    /// Like `scales`; if absent, the middle code.
    pub zeros: Option<&'a [f32]>,
    pub depth: usize,
    pub columns: usize,
}

/// Panels of columns. Each has one plane of 4-bit codes; 8-bit weights are the sum of two.
pub struct Nibbles {
    /// `[panel, plane, depth / 8, column]`.
    pub(super) words: Buffer<i32>,
    /// The bits of the scales, `[panel, plane, block, column]`. See [`Self::scales`].
    scales: Buffer<i32>,
    /// Every scale is exact in bfloat16, as when the model was trained in it. A word then holds a
    /// column's scale from each of a panel's vectors, which spares a tenth of the bytes to read.
    has_short_scales: bool,
    /// `[panel, plane, block, column]`; if absent, 8.
    pub(super) zeros: Option<Buffer<f32>>,
    pub(super) planes: usize,
    pub(super) block: usize,
    pub(super) blocks: usize,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

impl Nibbles {
    /// Neither size may be zero.
    pub fn new(source: &Blocks) -> Result<Self> {
        let &Blocks { bits, block, depth, columns, .. } = source;
        let (width, planes, blocks) =
            (VECTORS * lanes::<i32>(), bits.div_ceil(4), depth.div_ceil(block));
        let (padded, plane_words) = (columns.next_multiple_of(width) * planes, blocks * block / 8);
        let plane_len = plane_words.saturating_mul(width);
        let mut words = Buffer::for_overwrite(padded.saturating_mul(plane_words))?;
        parallel::for_chunks(&mut words, plane_len, 1, |start, words| {
            let (first, plane) = (start / plane_len / planes * width, start / plane_len % planes);
            if first + width > columns {
                words.fill(0);
            }
            for column in first..columns.min(first + width) {
                let codes = &source.codes[column * plane_words * bits..][..plane_words * bits];
                let words = words[column - first..].iter_mut().step_by(width);
                if bits == 4 {
                    words
                        .zip(codes.as_chunks().0)
                        .for_each(|(word, codes)| *word = i32::from_le_bytes(*codes));
                } else {
                    words
                        .zip(codes.chunks_exact(bits))
                        .for_each(|(word, codes)| *word = nibbles_of(codes, plane));
                }
            }
            Ok(())
        })?;
        let arranged = |value: &dyn Fn(usize, usize) -> f32| {
            let mut values = Buffer::zeroed(padded.saturating_mul(blocks))?;
            for column in 0..columns {
                for plane in 0..planes {
                    let first = (column / width * planes + plane) * blocks * width + column % width;
                    (0..blocks).for_each(|index| {
                        values[first + index * width] = value(column * blocks + index, plane)
                    });
                }
                checkpoint(blocks)?;
            }
            Ok(values)
        };
        let scales = arranged(&|index, plane| source.scales[index] * [1.0, 16.0][plane])?;
        let has_short_scales = scales.iter().all(|scale: &f32| scale.to_bits() as u16 == 0);
        let (bits_at, lanes) = (|at: usize| scales[at].to_bits(), width / VECTORS);
        let scales = Buffer::from_fn(scales.len() >> usize::from(has_short_scales), |word| {
            let first = word / lanes * width + word % lanes;
            let short = || bits_at(first) >> 16 | bits_at(first + lanes);
            (if has_short_scales { short() } else { bits_at(word) }) as i32
        })?;
        let zero = |index: usize, plane: usize| {
            let zero = source.zeros.map_or((1 << (bits - 1)) as f32, |zeros| zeros[index]);
            let high = if planes == 2 { (zero / 16.0).floor() } else { 0.0 };
            [zero - 16.0 * high, high][plane]
        };
        let centred =
            bits == 4 && source.zeros.is_none_or(|zeros| zeros.iter().all(|&zero| zero == 8.0));
        let zeros = if centred { None } else { Some(arranged(&zero)?) };
        Ok(Self { words, scales, has_short_scales, zeros, planes, block, blocks, depth, columns })
    }

    /// `[depth, columns]`.
    pub fn dims(&self) -> [usize; 2] {
        [self.depth, self.columns]
    }

    /// The scales of a panel's columns in one block, which is counted through panels and planes.
    #[inline(always)]
    pub(super) fn scales<S: Simd>(&self, simd: S, block: usize) -> [S::f32s; VECTORS] {
        let lanes = S::i32s::LEN;
        let [first, second] = if self.has_short_scales {
            let both = S::i32s::from_slice(simd, &self.scales[block * lanes..][..lanes]);
            [both << 16, both & !0xFFFF]
        } else {
            let (first, second) = self.scales[block * VECTORS * lanes..].split_at(lanes);
            [S::i32s::from_slice(simd, first), S::i32s::from_slice(simd, &second[..lanes])]
        };
        [first.bitcast(), second.bitcast()]
    }

    /// Fills `out`, `[depth, width]`, with the columns from `first` on; both are whole vectors.
    pub(super) fn dequantize(&self, first: usize, out: &mut [f32], width: usize) {
        vectorized!(simd => self.dequantize_lanes(simd, first, out, width))
    }

    #[inline(always)]
    fn dequantize_lanes<S: Simd>(&self, simd: S, first: usize, out: &mut [f32], width: usize) {
        let (lanes, panel) = (S::f32s::LEN, VECTORS * S::f32s::LEN);
        let shift = (self.block / 8).trailing_zeros();
        for (word, rows) in out.chunks_mut(8 * width).enumerate() {
            for offset in (0..width).step_by(lanes) {
                let (index, lane) =
                    ((first + offset) / panel * self.planes, (first + offset) % panel);
                for plane in 0..self.planes {
                    let blocks = (index + plane) * self.blocks;
                    let codes = &self.words[((blocks << shift) + word) * panel + lane..][..lanes];
                    let at = (blocks + (word >> shift)) * panel + lane;
                    let scale = self.scales(simd, blocks + (word >> shift))[lane / lanes];
                    let zero = match &self.zeros {
                        Some(zeros) => S::f32s::from_slice(simd, &zeros[at..][..lanes]),
                        None => S::f32s::splat(simd, 8.0),
                    };
                    let mut codes = S::i32s::from_slice(simd, codes);
                    for row in 0..8 {
                        let at = row * width + offset;
                        let Some(out) = rows.get_mut(at..at + lanes) else { break };
                        let value = ((codes & 15).to_float::<S::f32s>() - zero) * scale;
                        (if plane == 0 { value } else { S::f32s::from_slice(simd, out) + value })
                            .store_slice(out);
                        codes >>= 4;
                    }
                }
            }
        }
    }
}

/// One plane of the eight codes that fill `bytes`.
fn nibbles_of(bytes: &[u8], plane: usize) -> i32 {
    let bits = bytes.len();
    let code = |index: usize| {
        bytes[index * bits / 8] >> (index * bits % 8 + 4 * plane) & ((1 << bits.min(4)) - 1)
    };
    (0..8).fold(0, |word, index| word | i32::from(code(index)) << (4 * index))
}
