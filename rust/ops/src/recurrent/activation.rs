//! The activations of a recurrent cell.

use tenvoy_kernels::activation::Activation;
use tenvoy_tensor::prelude::*;

/// A function of a value and of two parameters, alpha and beta.
type Formula = fn(f64, f64, f64) -> f64;

const FORMULAS: &[(&str, Formula)] = &[
    ("affine", |x, alpha, beta| alpha * x + beta),
    ("elu", |x, alpha, _| if x < 0.0 { alpha * libm::expm1(x) } else { x }),
    ("hardsigmoid", |x, alpha, beta| (alpha * x + beta).clamp(0.0, 1.0)),
    ("leakyrelu", |x, alpha, _| if x < 0.0 { alpha * x } else { x }),
    ("relu", |x, _, _| if x < 0.0 { 0.0 } else { x }),
    ("scaledtanh", |x, alpha, beta| alpha * libm::tanh(beta * x)),
    ("sigmoid", |x, _, _| 1.0 / (1.0 + libm::exp(-x))),
    ("softplus", |x, _, _| x.max(0.0) + libm::log1p(libm::exp(-x.abs()))),
    ("softsign", |x, _, _| x / (1.0 + x.abs())),
    ("tanh", |x, _, _| libm::tanh(x)),
    ("thresholdedrelu", |x, alpha, _| if x <= alpha { 0.0 } else { x }),
];

pub struct Curve {
    formula: Formula,
    parameters: [f64; 2],
    /// The same function as a vector kernel, if float32 has one.
    vectorized: Option<Activation>,
}

impl Curve {
    pub fn new(name: &str, parameters: [f64; 2]) -> Result<Self> {
        let found = FORMULAS.iter().find(|formula| formula.0 == name);
        let formula = found.ok_or_else(|| error!(Input, "there is no activation {name:?}"))?.1;
        let vectorized = match name {
            "sigmoid" => Some(Activation::Sigmoid),
            "tanh" => Some(Activation::Tanh),
            "relu" => Some(Activation::Clip(0.0, f64::INFINITY)),
            _ => None,
        };
        Ok(Self { formula, parameters, vectorized })
    }

    pub fn apply<T: Element>(&self, values: &mut [T]) {
        let [alpha, beta] = self.parameters;
        match self.vectorized.filter(|_| T::DTYPE == DType::F32) {
            Some(kernel) => kernel.apply_f32(bytemuck::cast_slice_mut(values)),
            None => values
                .iter_mut()
                .for_each(|x| *x = T::from_f64((self.formula)(x.to_f64(), alpha, beta))),
        }
    }
}
