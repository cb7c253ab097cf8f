//! What becomes of an integer product's sums while they are still in cache.

use std::ops::Range;

use tenvoy_runtime::parallel::Disjoint;
use tenvoy_runtime::{Buffer, Result};

use super::linear::Rounding;
use super::{Affine, SLACK, Weights, linear};
use crate::activation::Activation;
use crate::number::{load, load_part, store, store_part};
use crate::simd::*;
use crate::vectorized;

pub struct Output<'a> {
    /// Row-major: `i32` without `scaling`, else `f32`, or bytes if that is quantized.
    pub data: &'a mut [u8],
    /// An integer bias for each column, which is added to its sums.
    pub offsets: Option<&'a [i32]>,
    pub scaling: Option<Scaling<'a>>,
}

/// `activation(sum * (factor * scale) + bias + residual)`.
#[derive(Clone, Copy)]
pub struct Scaling<'a> {
    pub factor: f32,
    /// There is either one scale for all columns, or one for each.
    pub scales: &'a [f32],
    pub bias: Option<&'a [f32]>,
    /// A term for each element, laid out like the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    pub quantized: Option<Affine>,
}

pub(super) struct Writer<'a> {
    data: Disjoint<'a, u8>,
    shape: [usize; 2],
    scaling: Option<Scaling<'a>>,
    /// The output's codes, if its scale is folded into the columns' and nothing else comes before.
    direct: Option<Affine>,
    /// Each column's offset, then the bits of each scale and of each bias; all three are padded.
    parameters: Buffer<i32>,
}

impl<'a> Writer<'a> {
    /// `zero` is that of the left side as the kernel reads it.
    pub fn new(output: Output<'a>, rows: usize, zero: i32, weights: &Weights) -> Result<Self> {
        let Output { data, offsets: given, mut scaling } = output;
        let (columns, padded) = (weights.columns, weights.columns + SLACK / 2);
        let size = if scaling.is_some_and(|scaling| scaling.quantized.is_some()) { 1 } else { 4 };
        assert!(data.len() == rows * columns * size && data.as_ptr().addr() % size == 0);
        let mut parameters = Buffer::<i32>::zeroed(padded.saturating_mul(3))?;
        let (offsets, rest) = parameters.split_at_mut(padded);
        let (scales, biases) = bytemuck::cast_slice_mut::<_, f32>(rest).split_at_mut(padded);
        let mut direct = None;
        offsets[..given.map_or(0, <[i32]>::len)].copy_from_slice(given.unwrap_or_default());
        vectorized!(_ => for (offset, total) in offsets.iter_mut().zip(&*weights.totals) {
            *offset = offset.wrapping_sub(total.wrapping_mul(zero));
        });
        if let Some(Scaling { factor, scales: given, bias, residual, activation, quantized }) =
            &mut scaling
        {
            assert!(residual.is_none_or(|residual| residual.len() == rows * columns));
            match given {
                [scale] => scales.fill(*factor * scale),
                _ => scales.iter_mut().zip(*given).for_each(|(to, from)| *to = *factor * from),
            }
            biases[..bias.map_or(0, <[f32]>::len)].copy_from_slice(bias.unwrap_or_default());
            let linear = residual.is_none() && *activation == Activation::None;
            if let Some(affine) = quantized.as_mut().filter(|_| linear) {
                scales.iter_mut().chain(biases).for_each(|term| *term /= affine.scale);
                affine.scale = 1.0;
                direct = Some(*affine);
            }
        }
        Ok(Self { data: Disjoint::new(data), shape: [rows, columns], scaling, direct, parameters })
    }

    /// Finishes a block of the output from its `sums`, whose rows are `stride` apart and padded to
    /// pairs of vectors. The sums are overwritten.
    ///
    /// # Safety
    /// Nothing else may use that block meanwhile.
    pub unsafe fn write(
        &self,
        sums: &mut [i32],
        stride: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let (height, width, out_stride) = (rows.len(), columns.len(), self.shape[1]);
        assert!(
            rows.end <= self.shape[0] && columns.end <= out_stride && height * stride <= sums.len()
        );
        let corner = rows.start * out_stride + columns.start;
        let quantized = self.scaling.and_then(|scaling| scaling.quantized);
        if let Some(affine) = self
            .direct
            .filter(|_| (self.data.as_ptr().addr() | corner | width | out_stride).is_multiple_of(4))
        {
            let sums = &sums[..height * stride];
            return vectorized!(simd => {
                // SAFETY: the block lies within the output, and is this call's own.
                unsafe { self.requantize(simd, sums, stride, corner, columns.clone(), affine) }
            });
        }
        let from = sums.as_mut_ptr();
        // Rows that follow each other in the output are finished as one.
        let (runs, run) = if width == out_stride { (1, height * width) } else { (height, width) };
        // SAFETY: the block lies within the output, and is this call's own.
        unsafe {
            let (to, to_stride) = match quantized {
                Some(_) => (from.cast::<f32>(), width),
                None => (self.data.as_ptr().cast::<f32>().add(corner), out_stride),
            };
            let block = Conversion { from, stride, to, to_stride, height, columns, corner };
            vectorized!(simd => self.convert(simd, &block));
            let Some(Scaling { activation, .. }) = self.scaling else { return };
            for index in 0..runs {
                let values = std::slice::from_raw_parts_mut(to.add(index * to_stride), run);
                if activation != Activation::None {
                    activation.apply_f32(values);
                }
                if let Some(affine) = quantized {
                    linear::quantize(
                        values,
                        affine,
                        self.data.slice(corner + index * out_stride, run),
                    );
                }
            }
        }
    }

    /// Turns sums into codes in one pass. The block's rows must be whole 32-bit words.
    #[inline(always)]
    unsafe fn requantize<S: Simd>(
        &self,
        simd: S,
        sums: &[i32],
        stride: usize,
        corner: usize,
        columns: Range<usize>,
        affine: Affine,
    ) {
        let (lanes, padded) = (S::f32s::LEN, self.parameters.len() / 3);
        assert!(columns.len().next_multiple_of(2 * lanes) <= stride);
        let rounding = Rounding::<S>::new(simd, affine);
        for first in (0..columns.len()).step_by(2 * lanes) {
            let len = (columns.len() - first).min(2 * lanes);
            let mut parameters = [[S::i32s::splat(simd, 0); 3]; 2];
            for part in 0..6 {
                let at = part % 3 * padded + columns.start + first + part / 3 * lanes;
                parameters[part / 3][part % 3] =
                    S::i32s::from_slice(simd, &self.parameters[at..][..lanes]);
            }
            for row in 0..sums.len() / stride {
                let mut rounded = [parameters[0][0]; 2];
                // SAFETY: `write` checked the block, and the assertion that the sums are padded.
                unsafe {
                    for (half, [offset, scale, bias]) in parameters.into_iter().enumerate() {
                        let sum = load::<i32, S>(
                            simd,
                            sums.as_ptr().add(row * stride + first + half * lanes),
                        ) + offset;
                        let steps = sum
                            .to_float::<S::f32s>()
                            .mul_add(scale.bitcast::<S::f32s>(), bias.bitcast::<S::f32s>());
                        rounded[half] = rounding.round(steps);
                    }
                    let codes =
                        rounding.codes(simd, [rounded[0], rounded[1], rounded[0], rounded[1]]);
                    let to = self.data.as_ptr().add(corner + row * self.shape[1] + first);
                    if len == 2 * lanes {
                        std::ptr::copy_nonoverlapping(codes.as_slice().as_ptr(), to, 2 * lanes);
                    } else {
                        store_part::<i32, S>(simd, to.cast(), codes.bitcast(), len / 4);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn convert<S: Simd>(&self, simd: S, block: &Conversion) {
        let (lanes, width, padded) = (S::f32s::LEN, block.columns.len(), self.parameters.len() / 3);
        assert!(width.next_multiple_of(lanes) <= block.stride);
        let scaled = self.scaling.is_some();
        let residual = self.scaling.and_then(|scaling| scaling.residual);
        // SAFETY: `write` checked the block, and the sums and parameters are padded.
        unsafe {
            let offsets = self.parameters.as_ptr().add(block.columns.start);
            let (scales, biases) =
                (offsets.add(padded).cast::<f32>(), offsets.add(2 * padded).cast::<f32>());
            for row in 0..block.height {
                let (from, to) =
                    (block.from.add(row * block.stride), block.to.add(row * block.to_stride));
                let residual =
                    residual.map(|all| all.as_ptr().add(block.corner + row * self.shape[1]));
                macro_rules! value {
                    ($column:expr, $len:expr) => {{
                        let sum = load::<i32, S>(simd, from.add($column))
                            + load::<i32, S>(simd, offsets.add($column));
                        if scaled {
                            let value = sum.to_float::<S::f32s>()
                                * load::<f32, S>(simd, scales.add($column));
                            let value = value + load::<f32, S>(simd, biases.add($column));
                            match residual {
                                Some(residual) => {
                                    value + load_part::<f32, S>(simd, residual.add($column), $len)
                                }
                                None => value,
                            }
                        } else {
                            sum.bitcast()
                        }
                    }};
                }
                let whole = width / lanes * lanes;
                for vector in 0..width / lanes {
                    store::<f32, S>(to.add(vector * lanes), value!(vector * lanes, lanes));
                }
                if whole < width {
                    store_part::<f32, S>(
                        simd,
                        to.add(whole),
                        value!(whole, width - whole),
                        width - whole,
                    );
                }
            }
        }
    }
}

/// Sums and where their floats go, which may be the same memory, no further on.
struct Conversion {
    from: *const i32,
    stride: usize,
    to: *mut f32,
    to_stride: usize,
    height: usize,
    columns: Range<usize>,
    /// The block's offset in the output.
    corner: usize,
}
