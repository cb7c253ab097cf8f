//! Ops that make a tensor from attributes.

mod ranges;

use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::fresh("scalar", scalar).dtype(DTypeRule::Complex),
    Entry::fresh("full", full).dtype(DTypeRule::Asked(&DTypeRule::Unknown)),
    Entry::fresh("full_like", full_like).dtype(DTypeRule::Asked(&DTypeRule::Unknown)).stepwise(),
    Entry::fresh("eye", eye).stepwise().dtype(DTypeRule::Asked(&DTypeRule::Unknown)),
    Entry::fresh("arange", ranges::arange).dtype(DTypeRule::Asked(&DTypeRule::Unknown)),
    Entry::fresh("linspace", ranges::linspace).dtype(DTypeRule::Asked(&DTypeRule::Unknown)),
];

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

/// A tensor of `shape` that is `value` throughout, in `dtype` or else the value's own.
fn full(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Vec<usize> = attrs.take("shape")?;
    let value: Tensor = attrs.take("value")?;
    let value = value.cast(attrs.take_or("dtype", value.dtype())?)?;
    Op::new(move |_| filled(&sizes, &value))
}

/// As `full`, with the input's shape and, by default, its dtype.
fn full_like(attrs: &mut Attrs) -> Result<Op> {
    let value: Tensor = attrs.take("value")?;
    let dtype: Option<DType> = attrs.take("dtype")?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        filled(x.shape(), &value.cast(dtype.unwrap_or(x.dtype()))?)
    })
}

/// `value` must have one element.
pub fn filled(sizes: &[usize], value: &Tensor) -> Result<Tensor> {
    ensure!(value.len() == 1, Input, "expected one value, got shape {:?}", value.shape());
    let mut out = Tensor::for_overwrite(value.dtype(), sizes)?;
    out.fill(&value.reshaped(&[])?)?;
    Ok(out)
}

/// Ones on the `k`th diagonal of a matrix of `shape`, or of the input's shape and dtype.
fn eye(attrs: &mut Attrs) -> Result<Op> {
    let sizes: Option<Vec<usize>> = attrs.take("shape")?;
    let k: i64 = attrs.take_or("k", 0)?;
    let dtype: Option<DType> = attrs.take("dtype")?;
    Op::new(move |args| {
        let dtype = dtype.or(args.optional(0)?.map(Tensor::dtype)).unwrap_or(DType::F64);
        let sizes = if let Some(sizes) = &sizes { sizes } else { args.tensor(0)?.shape() };
        ensure!(sizes.len() == 2, Input, "expected a matrix, got shape {sizes:?}");
        let mut out = Tensor::zeros(dtype, sizes)?;
        out.fill_part(|out| out.shifted_diagonal(0, 1, k), &Tensor::weak(1i64)?.cast(dtype)?)?;
        Ok(out)
    })
}
