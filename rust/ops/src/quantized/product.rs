//! What `integer_matmul` and `integer_conv` share: their inputs, and what follows the sums.

use tenvoy_kernels::activation::Activation;
use tenvoy_kernels::quantized::{Output, Scaling, Weights};
use tenvoy_tensor::prelude::*;

use super::linear::{affine, is_byte, quantize};
use crate::call;
use crate::epilogue::Finish;

/// The positions of the inputs. The result is `(a - a_zero) * (b - b_zero) + offsets` in int32.
/// Given either scale, it goes on as `activation(that * (a_scale * b_scale) + bias + residual)` in
/// float32, and given `y_scale`, that is quantized.
pub mod input {
    pub const A: usize = 0;
    /// A tensor, or packed with its zero point.
    pub const B: usize = 1;
    pub const BIAS: usize = 2;
    pub const RESIDUAL: usize = 3;
    pub const A_SCALE: usize = 4;
    pub const A_ZERO: usize = 5;
    pub const B_SCALE: usize = 6;
    pub const B_ZERO: usize = 7;
    pub const Y_SCALE: usize = 8;
    pub const Y_ZERO: usize = 9;
    pub const OFFSETS: usize = 10;
    pub const COUNT: usize = 11;
}

/// Constant weights, laid out for the kernels.
pub struct Packed {
    pub weights: Weights,
    pub shape: Shape,
}

pub fn check_bytes(x: &Tensor, zero: Option<&Tensor>) -> Result<()> {
    ensure!(is_byte(x.dtype()), Type, "expected int8 or uint8, got {x:?}");
    let same = zero.is_none_or(|zero| zero.dtype() == x.dtype());
    ensure!(same, Type, "{x:?} and its zero point differ in type");
    Ok(())
}

/// Packs a matrix of bytes of shape `[depth, columns]`.
pub fn pack(b: &Tensor, zero: Option<&Tensor>, groups: usize, depthwise: bool) -> Result<Weights> {
    check_bytes(b, zero)?;
    let dims = b.dims()?;
    let zero = zero.map(Tensor::contiguous).transpose()?;
    let zeros = zero.as_ref().map_or(&[0][..], Tensor::slice);
    let fits = zeros.len() == 1 || zeros.len() == dims[1];
    ensure!(fits, Input, "{} zero points do not suit {} outputs", zeros.len(), dims[1]);
    let b = if b.strides().iter().any(|&stride| stride < 0) { b.copied()? } else { b.clone() };
    let strides = [0, 1].map(|axis| b.strides()[axis] as usize);
    let signed = b.dtype() == DType::I8;
    Weights::new(&b.memory()[b.offset()..], dims, strides, signed, zeros, groups, depthwise)
}

/// All that follows the sums, for an output whose last axis is the weights' columns.
#[derive(Default)]
pub struct Tail {
    pub offsets: Option<Tensor>,
    pub a_scale: Option<Tensor>,
    pub b_scale: Option<Tensor>,
    pub finish: Finish,
    pub y_scale: Option<Tensor>,
    pub y_zero: Option<Tensor>,
}

impl Tail {
    pub fn from_args(args: &mut Args, activation: Activation) -> Result<Self> {
        let finish = Finish::from_args(args, activation)?;
        let get = |index| args.optional(index).map(Option::<&Tensor>::cloned);
        Ok(Self {
            offsets: get(input::OFFSETS)?,
            a_scale: get(input::A_SCALE)?,
            b_scale: get(input::B_SCALE)?,
            finish,
            y_scale: get(input::Y_SCALE)?,
            y_zero: get(input::Y_ZERO)?,
        })
    }

    /// Runs `kernel` with as much of this as it can do, then does the rest.
    pub fn run(mut self, shape: &[usize], kernel: &dyn Fn(Output) -> Result<()>) -> Result<Tensor> {
        let columns = shape.last().copied().unwrap_or(1);
        let single = |t: &Tensor| t.len() == 1 && t.rank() <= shape.len();
        let by_column = |t: &Tensor| {
            t.len() == columns && t.shape().last() == Some(&columns) && t.rank() <= shape.len()
        };
        let as_dtype = |t: Option<Tensor>, dtype| t.map(|t| t.contiguous_as(dtype)).transpose();
        let offsets = as_dtype(self.offsets.take_if(|t| by_column(t)), DType::I32)?;
        let scaled = (self.a_scale.is_some() || self.b_scale.is_some())
            && self.offsets.is_none()
            && self.a_scale.as_ref().is_none_or(single)
            && self.b_scale.as_ref().is_none_or(|t| single(t) || by_column(t));

        let factor = self.a_scale.take_if(|_| scaled).map_or(Ok(1.0), |scale| scale.item())?;
        let scales = as_dtype(self.b_scale.take_if(|_| scaled), DType::F32)?;
        let fused =
            if scaled { self.finish.take_fusable(DType::F32, shape) } else { Finish::default() };
        let (bias, residual) =
            (as_dtype(fused.bias, DType::F32)?, as_dtype(fused.residual, DType::F32)?);
        let finished = matches!(
            self.finish,
            Finish { bias: None, residual: None, activation: Activation::None }
        );
        let (mut dtype, mut quantized) = (if scaled { DType::F32 } else { DType::I32 }, None);
        if scaled && finished && self.y_scale.is_some() {
            let codes = self.y_zero.as_ref().map_or(DType::U8, Tensor::dtype);
            quantized = affine(codes, self.y_scale.as_ref(), self.y_zero.as_ref())?;
            if quantized.is_some() {
                (dtype, self.y_scale) = (codes, None);
            }
        }

        let scaling = scaled.then(|| Scaling {
            factor,
            scales: scales.as_ref().map_or(&[1.0], Tensor::slice),
            bias: bias.as_ref().map(Tensor::slice),
            residual: residual.as_ref().map(Tensor::slice),
            activation: fused.activation,
            quantized,
        });
        let mut out = Tensor::for_overwrite(dtype, shape)?;
        if !out.is_empty() {
            let data = match quantized {
                Some(_) => out.slice_mut(),
                None => bytemuck::cast_slice_mut(out.slice_mut::<i32>()),
            };
            kernel(Output { data, offsets: offsets.as_ref().map(Tensor::slice), scaling })?;
        }
        self.apply(out)
    }

    /// Applies the whole tail with elementwise ops, for results that the kernel cannot finish
    /// itself.
    pub fn apply(self, mut sums: Tensor) -> Result<Tensor> {
        if let Some(offsets) = &self.offsets {
            sums = call("add", attrs! {}, &[&sums, offsets])?;
        }
        let mut scales =
            [self.a_scale, self.b_scale].into_iter().flatten().map(|t| t.cast(DType::F32));
        if let Some(mut scale) = scales.next().transpose()? {
            if let Some(other) = scales.next().transpose()? {
                scale = call("multiply", attrs! {}, &[&scale, &other])?;
            }
            sums = call("multiply", attrs! {}, &[&sums.cast(DType::F32)?, &scale])?;
        }
        let values = self.finish.apply(sums)?;
        match &self.y_scale {
            Some(scale) => quantize(&values, scale, self.y_zero.as_ref()),
            None => Ok(values),
        }
    }
}

/// A product gives floats if it is scaled and not quantized again, and else integers.
pub fn dtype_rule(_: &Attrs, present: &dyn Fn(usize) -> bool) -> DTypeRule {
    match present(input::B_SCALE) && !present(input::Y_SCALE) {
        true => DTypeRule::SingleOrWider(Inputs(1 << input::BIAS | 1 << input::RESIDUAL)),
        false => DTypeRule::Codes,
    }
}
