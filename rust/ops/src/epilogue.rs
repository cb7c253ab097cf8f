//! The bias, residual and activation that products and convolutions share.

use tenvoy_kernels::activation::Activation;
use tenvoy_kernels::gemm::{Epilogue, Half, Keeping};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

/// Evaluates the expression with `T` as the kernels' type for a [`kernel_dtype`].
macro_rules! match_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        tenvoy_tensor::match_dtype!(@ [] [F32 f32, F64 f64, I32 i32, I64 i64,] $dtype, $T => $body)
    };
}
pub(crate) use match_number;

/// The type that the kernels compute `dtype` in. Wrapping sums agree in any wider integer.
pub fn kernel_dtype(dtype: DType) -> DType {
    match dtype.kind() {
        DTypeKind::Bool | DTypeKind::Signed | DTypeKind::Unsigned if dtype.size() == 8 => {
            DType::I64
        }
        DTypeKind::Bool | DTypeKind::Signed | DTypeKind::Unsigned => DType::I32,
        _ => dtype.computed_as(),
    }
}

/// How a model keeps weights of this dtype. With `may_round`, its products may run in 16 bits.
pub fn keeping(dtype: DType, may_round: bool) -> Keeping {
    let stored_as = match dtype {
        DType::F16 => Some(Half::Float16),
        DType::BF16 => Some(Half::BFloat16),
        _ => None,
    };
    Keeping { may_round, stored_as }
}

/// The dtype of a product of `input` and packed `weights`, or `None` if they were packed for
/// narrower arithmetic than it needs. Half-precision weights serve float32 inputs too.
pub fn packed_product_dtype(input: DType, weights: DType) -> Result<Option<DType>> {
    let dtype = if input == weights { input } else { input.promoted(weights)? };
    Ok((dtype == weights || dtype == weights.computed_as()).then_some(dtype))
}

/// Takes the attributes `activation` and `activation_args`.
pub fn take_activation(attrs: &mut Attrs) -> Result<Activation> {
    let name: Option<String> = attrs.take("activation")?;
    let args: Vec<f64> = attrs.take_or("activation_args", Vec::new())?;
    Ok(match (name.as_deref(), &args[..]) {
        (None, []) => Activation::None,
        (Some("relu"), []) => Activation::Clip(0.0, f64::INFINITY),
        (Some("clip"), &[low, high]) => Activation::Clip(low, high),
        (Some("leaky_relu"), &[slope]) => Activation::LeakyRelu(slope),
        (Some("sigmoid"), []) => Activation::Sigmoid,
        (Some("tanh"), []) => Activation::Tanh,
        (Some("gelu"), []) => Activation::Gelu,
        (Some("gelu_tanh"), []) => Activation::GeluTanh,
        (Some("silu"), []) => Activation::Silu,
        (Some("hard_swish"), []) => Activation::HardSwish,
        _ => bail!(Input, "there is no activation {name:?} with arguments {args:?}"),
    })
}

/// What follows the sums: `activation(sums + bias + residual)`.
#[derive(Clone, Default)]
pub struct Finish {
    pub bias: Option<Tensor>,
    pub residual: Option<Tensor>,
    pub activation: Activation,
}

impl Finish {
    /// Reads the bias and the residual, which are an op's inputs 2 and 3.
    pub fn from_args(args: &mut Args, activation: Activation) -> Result<Self> {
        let bias = args.optional(2)?.cloned();
        let residual = if args.optional(3)?.is_some() { Some(args.take(3)?) } else { None };
        Ok(Self { bias, residual, activation })
    }

    /// Splits off what kernels can do for an output of this dtype and shape: a bias along the last
    /// axis, a residual of the whole shape, and the activation if nothing must come before it.
    pub fn take_fusable(&mut self, dtype: DType, shape: &[usize]) -> Self {
        let columns = shape.last().copied().unwrap_or(1);
        let per_column = |t: &mut Tensor| {
            let fits = t.rank() <= shape.len() && t.len() == columns;
            t.dtype() == dtype && fits && t.shape().last().is_none_or(|&last| last == columns)
        };
        let whole = |t: &mut Tensor| t.dtype() == dtype && t.shape() == shape;
        let bias = self.bias.take_if(per_column).or_else(|| self.residual.take_if(per_column));
        let residual = self.residual.take_if(whole).or_else(|| self.bias.take_if(whole));
        // Narrow and unsigned integers must wrap before they are compared.
        let exact = dtype.is_float() || dtype == kernel_dtype(dtype);
        let known =
            if self.activation.is_curved() { kernel_dtype(dtype) == DType::F32 } else { exact };
        let last = self.bias.is_none() && self.residual.is_none();
        let activation =
            if known && last { std::mem::take(&mut self.activation) } else { Activation::None };
        Self { bias, residual, activation }
    }

    /// Runs `kernel(out, epilogue)` on what [`Self::take_fusable`] gave, for a row-major output
    /// that may reuse the residual's memory if `in_place`.
    pub fn run<T: Number + Element>(
        mut self,
        shape: &[usize],
        in_place: bool,
        kernel: &dyn Fn(&mut [T], &Epilogue<T>) -> Result<()>,
    ) -> Result<Tensor> {
        // Most operands are ready as they are, and in a small model even cloning them would show.
        let is_ready = |x: &Tensor| x.dtype() == T::DTYPE && x.is_contiguous() && !x.is_weak();
        for addend in [&mut self.bias, &mut self.residual].into_iter().flatten() {
            if !is_ready(addend) {
                *addend = addend.contiguous_as(T::DTYPE)?;
            }
        }
        let reused = self.residual.take_if(|residual| in_place && residual.is_unique());
        let epilogue = Epilogue {
            bias: self.bias.as_ref().map(Tensor::slice),
            residual: self.residual.as_ref().map(Tensor::slice),
            accumulate: reused.is_some(),
            activation: self.activation,
            ..Epilogue::default()
        };
        let mut out = reused.map_or_else(|| Tensor::for_overwrite(T::DTYPE, shape), Ok)?;
        if !out.is_empty() {
            kernel(out.slice_mut(), &epilogue)?;
        }
        Ok(out)
    }

    /// Does it all with elementwise ops.
    pub fn apply(self, mut sums: Tensor) -> Result<Tensor> {
        for addend in [self.bias, self.residual].into_iter().flatten() {
            sums = crate::call("add", attrs! {}, &[&sums, &addend])?;
        }
        let (name, parameters) = match self.activation {
            Activation::None => return Ok(sums),
            Activation::Clip(0.0, f64::INFINITY) => ("relu", vec![]),
            Activation::Clip(low, high) => ("clip", vec![low, high]),
            Activation::LeakyRelu(slope) => ("leaky_relu", vec![slope]),
            Activation::Sigmoid => ("sigmoid", vec![]),
            Activation::Tanh => ("tanh", vec![]),
            Activation::Gelu => ("gelu", vec![]),
            Activation::GeluTanh => ("gelu_tanh", vec![]),
            Activation::Silu => ("silu", vec![]),
            Activation::HardSwish => ("hard_swish", vec![]),
        };
        let mut inputs = vec![sums];
        for parameter in parameters {
            let dtype = inputs[0].dtype();
            let (low, high) = integer_range(dtype);
            inputs.push(Tensor::scalar(parameter.clamp(low, high))?.cast(dtype)?);
        }
        crate::call(name, attrs! {}, &inputs.iter().collect::<Vec<_>>())
    }
}

/// The values that `dtype` holds; unbounded unless it is an integer.
fn integer_range(dtype: DType) -> (f64, f64) {
    let span = 256f64.powi(dtype.size() as i32);
    match dtype.kind() {
        DTypeKind::Unsigned => (0.0, span - 1.0),
        DTypeKind::Signed => (-span / 2.0, span / 2.0 - 1.0),
        _ => (f64::NEG_INFINITY, f64::INFINITY),
    }
}
