//! Conversion between dtypes.

use tenvoy_kernels::elementwise::minifloat::{self, Codec, Rounding};
use tenvoy_kernels::elementwise::{Kernel, conversion, narrow_to_odd};
use tenvoy_runtime::{Result, checkpoint, ensure};

use crate::{DType, DTypeKind, Element, Pipeline, Stream, Tensor};

/// How numbers go into the 8-bit float types. The default is ONNX's.
#[derive(Clone, Copy)]
pub struct Narrowing {
    /// What is too large gives the largest number, rather than infinity or NaN.
    pub saturate: bool,
    /// For float8_e8m0fnu; the other types round to the nearest, ties to even.
    pub rounding: Rounding,
}

impl Default for Narrowing {
    fn default() -> Self {
        Self { saturate: true, rounding: Rounding::Up }
    }
}

/// A storage type's kernels, and the dtype on their other side.
fn codec(dtype: DType, Narrowing { saturate, rounding }: Narrowing) -> Option<(Codec, DType)> {
    Some(match dtype {
        DType::F8E4M3FN => (minifloat::e4m3fn(saturate), DType::F32),
        DType::F8E4M3FNUZ => (minifloat::e4m3fnuz(saturate), DType::F32),
        DType::F8E5M2 => (minifloat::e5m2(saturate), DType::F32),
        DType::F8E5M2FNUZ => (minifloat::e5m2fnuz(saturate), DType::F32),
        DType::F8E8M0 => (minifloat::e8m0(saturate, rounding), DType::F32),
        DType::F6E3M2 => (minifloat::e3m2(saturate), DType::F32),
        DType::F6E2M3 => (minifloat::e2m3(saturate), DType::F32),
        DType::F4E2M1 => (minifloat::e2m1(saturate), DType::F32),
        DType::I4 => (minifloat::int4(), DType::I8),
        DType::U4 => (minifloat::uint4(), DType::U8),
        DType::I2 => (minifloat::int2(), DType::I8),
        DType::U2 => (minifloat::uint2(), DType::U8),
        _ => return None,
    })
}

fn direct_conversion(from: DType, to: DType) -> Option<Kernel> {
    conversion(from.kernel_type()?, to.kernel_type()?)
}

/// The dtype to pass through where no kernel converts directly.
fn stepping_stone(from: DType, to: DType) -> DType {
    match (from, to) {
        (DType::Bool, _) => DType::U8,
        (DType::F16 | DType::BF16, _) => DType::F32,
        (DType::C64, DType::Bool) => DType::C128,
        (DType::C64 | DType::C128, _) => from.real(),
        (_, DType::C64 | DType::C128) => to.real(),
        (DType::F32, DType::U64) => DType::F64,
        _ => DType::I32,
    }
}

impl Pipeline<'_> {
    #[inline]
    pub fn convert(&mut self, x: Stream, to: DType) -> Stream {
        if x.dtype == to { x } else { self.convert_with(x, to, Narrowing::default()) }
    }

    pub fn convert_with(&mut self, x: Stream, to: DType, narrowing: Narrowing) -> Stream {
        let from = x.dtype;
        if from == to || (from.is_integer() && to.is_integer() && from.size() == to.size()) {
            return x.reinterpreted(to);
        }
        if let Some(kernel) = direct_conversion(from, to) {
            return self.step(kernel, &[x], to);
        }
        let nearer = if let Some((codec, wide)) = codec(from, narrowing) {
            self.step(codec.decode, &[x], wide)
        } else if let Some((codec, wide)) = codec(to, narrowing) {
            let x = if wide.is_float() { self.before_rounding(x) } else { self.convert(x, wide) };
            self.step(codec.encode, &[x], to)
        } else if to.computed_as() != to {
            self.before_rounding(x)
        } else {
            self.convert(x, stepping_stone(from, to))
        };
        self.convert_with(nearer, to, narrowing)
    }

    /// Float32 values that round to a narrower float just as those of `x` would.
    fn before_rounding(&mut self, x: Stream) -> Stream {
        if x.dtype.real().inexact() != DType::F64 {
            return self.convert(x, DType::F32);
        }
        let wide = self.convert(x, DType::F64);
        self.step(narrow_to_odd(), &[wide], DType::F32)
    }
}

impl Tensor {
    /// This tensor if it has that dtype, else a converted copy with the same order in memory.
    #[inline(never)]
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.cast_with(dtype, Narrowing::default())
    }

    pub fn cast_with(&self, dtype: DType, narrowing: Narrowing) -> Result<Self> {
        if dtype == self.dtype() && !self.is_weak() {
            return Ok(self.clone());
        }
        if let Some(kernel) = direct_conversion(self.dtype(), dtype)
            && let Some(work) = kernel.work_if_brief(self.len())
            && self.is_contiguous()
        {
            let mut out = Self::for_overwrite(dtype, self.shape())?;
            kernel.run_flat(&[self.bytes()], out.bytes_mut());
            return checkpoint(work).map(|()| out);
        }
        let mut pipeline = Pipeline::default();
        let source = pipeline.load(self);
        let result = pipeline.convert_with(source, dtype, narrowing);
        // SAFETY: no input is reused.
        unsafe { pipeline.finish(result, self.shape(), false) }
    }

    /// Row-major elements of that dtype, copied only if need be.
    #[inline(never)]
    pub fn contiguous_as(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() || self.is_contiguous() {
            return self.cast(dtype)?.contiguous();
        }
        let (mut pipeline, out) = (Pipeline::default(), Self::for_overwrite(dtype, self.shape())?);
        let source = pipeline.load(self);
        // SAFETY: `out` is new, so nothing else can see it.
        unsafe { pipeline.finish_into(source, &out)? };
        Ok(out)
    }

    /// The elements of a small tensor, converted.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.contiguous_as(T::DTYPE)?.slice().to_vec())
    }

    /// The only element, converted.
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.len() == 1, Input, "expected one element, got shape {:?}", self.shape());
        if self.dtype() == T::DTYPE {
            return Ok(self.slice()[0]);
        }
        Ok(self.cast(T::DTYPE)?.slice()[0])
    }

    /// Whether `dtype` can hold this weak integer. True for any other tensor or dtype.
    pub fn fits(&self, dtype: DType) -> bool {
        if !(self.is_weak() && self.dtype().is_integer() && dtype.is_integer()) {
            return true;
        }
        let value = match self.dtype() {
            DType::U64 => self.item::<u64>().map(i128::from),
            _ => self.item::<i64>().map(i128::from),
        };
        let span = 1i128 << (8 * dtype.size());
        let least = if dtype.kind() == DTypeKind::Signed { -span / 2 } else { 0 };
        value.is_ok_and(|value| (least..least + span).contains(&value))
    }
}
