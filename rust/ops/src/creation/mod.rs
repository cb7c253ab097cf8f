//! Ops that make a tensor from attributes.

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[("scalar", scalar)];

/// A Python number: it takes the dtype of the tensor that it meets.
fn scalar(attrs: &mut Attrs) -> Result<Op> {
    let value: Tensor = attrs.take("value")?;
    let weak = match attrs.take::<Option<f64>>("imaginary")? {
        Some(imaginary) => Tensor::weak(c128::new(value.item()?, imaginary))?,
        None if value.dtype() == DType::U64 => Tensor::weak(value.item::<u64>()?)?,
        None => value,
    };
    Op::new(move |_| Ok(weak.clone()))
}
