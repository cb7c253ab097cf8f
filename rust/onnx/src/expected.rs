//! Checks an input against its declaration, which lowering and the passes have relied on.

use tenvoy_tensor::prelude::*;

use crate::facts::Fact;
use crate::proto::{Dimension, ValueInfoProto};

pub struct Expected {
    name: String,
    pub fact: Fact,
    dims: Vec<Dimension>,
    sizes: Vec<Option<usize>>,
}

impl Expected {
    pub fn new(info: &ValueInfoProto) -> Self {
        let dims = info.dims().unwrap_or_default().to_vec();
        let sizes = dims.iter().map(|dim| usize::try_from(dim.dim_value?).ok()).collect();
        Self { name: info.name.clone(), fact: Fact::declared(info), dims, sizes }
    }

    /// `resized` stands in for the declared sizes.
    #[inline]
    pub fn check(&self, value: &Value, resized: Option<&[Option<usize>]>) -> Result<()> {
        let (name, Some(dtype)) = (&self.name, self.fact.dtype) else { return Ok(()) };
        let tensor = value.as_tensor().map_err(|error| error.in_op(&format!("input {name:?}")))?;
        let given = tensor.dtype();
        ensure!(
            given == dtype,
            Type,
            "input {name:?} has the wrong dtype: expected {dtype}, got {given}"
        );
        let (sizes, shape) = (resized.unwrap_or(&self.sizes), tensor.shape());
        let ranks = [self.fact.rank, resized.map(<[_]>::len)];
        let fault = if ranks.into_iter().flatten().any(|rank| rank != shape.len()) {
            "rank"
        } else if sizes.iter().zip(shape).any(|(wanted, size)| wanted.is_some_and(|w| w != *size)) {
            "size"
        } else {
            return Ok(());
        };
        let wanted = self.show(sizes);
        bail!(
            Input,
            "input {name:?} has the wrong {fault}: expected shape [{wanted}], got {shape:?}"
        )
    }

    fn show(&self, sizes: &[Option<usize>]) -> String {
        let symbol = |axis: usize| self.dims.get(axis)?.dim_param.as_deref();
        let show = |(axis, size): (usize, &Option<usize>)| match size {
            Some(size) => size.to_string(),
            None => symbol(axis).unwrap_or("?").escape_debug().to_string(),
        };
        sizes.iter().enumerate().map(show).collect::<Vec<_>>().join(", ")
    }
}
