//! Conversion between dtypes.

use tenvoy_runtime::{Result, ensure};

use crate::{DType, Element, Tensor, match_dtype};

impl Tensor {
    /// This tensor if it has that dtype, else a converted copy.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() && !self.is_weak() {
            return Ok(self.clone());
        }
        let source = self.contiguous()?;
        let exact = self.dtype().is_integer() && self.dtype() != DType::U64 || dtype.is_integer();
        let exact = exact && self.dtype().is_integer();
        let wide = match_dtype!(self.dtype(), [all], T => {
            let values = source.slice::<T>();
            if exact { convert(self.shape(), values, Element::to_i64) } else { convert(self.shape(), values, Element::to_f64) }
        })?;
        match_dtype!(dtype, [all], T => {
            if exact { convert(self.shape(), wide.slice(), <T as Element>::from_i64) } else { convert(self.shape(), wide.slice(), <T as Element>::from_f64) }
        })
    }

    /// Row-major elements of that dtype, copied only if need be.
    pub fn contiguous_as(&self, dtype: DType) -> Result<Self> {
        self.cast(dtype)?.contiguous()
    }

    /// The elements of a small tensor, converted.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.contiguous_as(T::DTYPE)?.slice().to_vec())
    }

    /// The only element, converted.
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.len() == 1, Input, "expected one element, got shape {:?}", self.shape());
        Ok(self.contiguous_as(T::DTYPE)?.slice()[0])
    }
}

fn convert<A: Element, B: Element>(
    shape: &[usize],
    values: &[A],
    f: impl Fn(A) -> B,
) -> Result<Tensor> {
    Tensor::build(shape, |out| {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = f(value));
        Ok(())
    })
}
