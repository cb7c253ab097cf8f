//! Layer, RMS and group normalisation.

use smallvec::SmallVec;
use tenvoy_kernels::norm::{Normed, Rows};
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::result_type;

use super::{MAX_ROW_LEN, float_result, rows_per_task};
use crate::elementwise::{Program, apply};
use crate::reduce::{mean, variance};

#[derive(Clone, Copy)]
struct Norm<'a> {
    scale: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
    epsilon: f64,
    centered: bool,
}

/// Inputs: x, scale?, bias?, residual?. Brings x + residual to unit variance over `axes`, by default
/// the last, and if `centered` to zero mean. All broadcast as they would in separate ops.
pub fn layer_norm(attrs: &mut Attrs, centered: bool) -> Result<Op> {
    let (axes, epsilon) = (attrs.take_or("axes", vec![-1])?, attrs.take_or("epsilon", 1e-5)?);
    Op::new(move |args| {
        let norm = Norm { scale: args.optional(1)?, bias: args.optional(2)?, epsilon, centered };
        let (x, residual) = (args.tensor(0)?, args.optional(3)?);
        let alike = |other: &Tensor| (other.dtype(), other.shape()) == (x.dtype(), x.shape());
        match residual {
            Some(residual) if !alike(residual) => {
                let sum = apply("add", &[x, residual])?;
                norm.apply(&sum, None, &shape::axes(&axes, sum.rank())?)
            }
            _ => norm.apply(x, residual, &shape::axes(&axes, x.rank())?),
        }
    })
}

/// Inputs: x of `[batch, channels, ...]`, and scale? and bias? of `[channels]`.
pub fn group_norm(attrs: &mut Attrs) -> Result<Op> {
    let (groups, epsilon): (usize, _) = (attrs.take("groups")?, attrs.take_or("epsilon", 1e-5)?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let [batch, channels, ref spatial @ ..] = *x.shape() else {
            bail!(Input, "expected a batch and channels, got shape {:?}", x.shape())
        };
        let even = groups > 0 && channels % groups == 0;
        ensure!(even, Input, "{channels} channels do not split into {groups} groups");
        let grouped = x.reshaped(&[&[batch, groups, channels / groups], spatial].concat())?;
        let per_channel = |index: usize| {
            let Some(values) = args.optional(index)? else { return Ok(None) };
            let given = values.shape();
            ensure!(
                values.len() == channels,
                Input,
                "{channels} channels got weights of {given:?}"
            );
            let mut shape = Shape::from_slice(&grouped.shape()[1..]);
            shape[2..].fill(1);
            values.reshaped(&shape).map(Some)
        };
        let (scale, bias) = (per_channel(1)?, per_channel(2)?);
        let norm = Norm { scale: scale.as_ref(), bias: bias.as_ref(), epsilon, centered: true };
        norm.apply(&grouped, None, &(2..grouped.rank()).collect::<Shape>())?.reshaped(x.shape())
    })
}

impl Norm<'_> {
    /// `residual` has the dtype and shape of `x`.
    fn apply(&self, x: &Tensor, residual: Option<&Tensor>, axes: &[usize]) -> Result<Tensor> {
        let operands: SmallVec<[_; 3]> =
            [Some(x), self.scale, self.bias].into_iter().flatten().collect();
        let dtype = float_result(result_type(&operands)?)?;
        let work = dtype.computed_as();
        let first = x.rank() - axes.len();
        let row = &x.shape()[first..];
        let fits_row = |weights: &&Tensor| {
            let mut sizes = weights.shape().iter().rev().enumerate();
            weights.rank() <= x.rank()
                && sizes.all(|(i, &size)| size == 1 || row.iter().rev().nth(i) == Some(&size))
        };
        let by_rows = axes.iter().all(|&axis| axis >= first)
            && operands[1..].iter().all(fits_row)
            && (1..=MAX_ROW_LEN).contains(&row.iter().product())
            && (first..x.rank())
                .rfind(|&axis| x.shape()[axis] > 1)
                .is_some_and(|axis| x.strides()[axis] == 1);
        let result = match residual {
            _ if by_rows => {
                match_dtype!(work, [floats], T => self.by_rows::<T>(x, residual, first))
            }
            Some(residual) => self.composed(&apply("add", &[x, residual])?, axes, work),
            None => self.composed(x, axes, work),
        };
        result?.cast(dtype)
    }

    /// Normalises over the axes from `first` on.
    fn by_rows<T: Element + Normed>(
        &self,
        x: &Tensor,
        residual: Option<&Tensor>,
        first: usize,
    ) -> Result<Tensor> {
        let len: usize = x.shape()[first..].iter().product();
        let as_row = |weights: Option<&Tensor>, absent: f64| match weights {
            Some(weights) if weights.len() == len => weights.contiguous_as(T::DTYPE),
            Some(weights) => {
                let mut row = Shape::from_slice(x.shape());
                row[..first].fill(1);
                weights.broadcast_to(&row)?.contiguous_as(T::DTYPE)
            }
            None => Tensor::from_buffer(T::DTYPE, &[len], Buffer::filled(len, T::of(absent))?),
        };
        let (scale, bias) = (as_row(self.scale, 1.0)?, as_row(self.bias, 0.0)?);
        let residual = residual.map(|residual| residual.contiguous_as(T::DTYPE)).transpose()?;
        let x = x.contiguous_as(T::DTYPE)?;
        let (values, residual) = (x.slice::<T>(), residual.as_ref().map(Tensor::slice::<T>));
        let (scale, bias) = (scale.slice(), bias.slice());
        let (epsilon, centered) = (T::of(self.epsilon), self.centered);
        Tensor::build(x.shape(), |out| {
            parallel::for_chunks(out, rows_per_task(len) * len, 1, |start, out| {
                let (x, residual) = (&values[start..], residual.map(|all| &all[start..]));
                T::normalize(&Rows { x, residual, scale, bias, epsilon, centered }, out);
                Ok(())
            })
        })
    }

    fn composed(&self, x: &Tensor, axes: &[usize], work: DType) -> Result<Tensor> {
        let center = match self.centered {
            true => mean(x, axes, work)?,
            false => {
                let kept = |axis| if axes.contains(&axis) { 1 } else { x.shape()[axis] };
                Tensor::zeros(work, &(0..x.rank()).map(kept).collect::<Shape>())?
            }
        };
        let (spread, epsilon) = (variance(x, &center, axes, 0.0)?, Tensor::weak(self.epsilon)?);
        let (one, zero) = (Tensor::weak(1.0)?, Tensor::weak(0.0)?);
        let (scale, bias) = (self.scale.unwrap_or(&one), self.bias.unwrap_or(&zero));
        // Where the scale varies along few elements, as in a group norm, the factors are few too.
        // With a center for each factor, a pixel's channels are then one run and not one for each group.
        let factors = shape::broadcast(center.shape(), scale.shape())?;
        if shape::count(&factors)? <= x.len() / 4 {
            let factor = Program::new(&[("add", &[0, 1]), ("rsqrt", &[3]), ("multiply", &[4, 2])])?;
            let factor = factor.run(&[&spread, &epsilon, scale])?;
            let center = center.broadcast_to(&factors)?.contiguous_as(center.dtype())?;
            let steps = [("subtract", &[0, 1][..]), ("multiply", &[4, 2]), ("add", &[5, 3])];
            return Program::new(&steps)?.run(&[x, &center, &factor, bias]);
        }
        let program = Program::new(&[
            ("add", &[2, 3]),
            ("rsqrt", &[6]),
            ("multiply", &[7, 4]),
            ("subtract", &[0, 1]),
            ("multiply", &[9, 8]),
            ("add", &[10, 5]),
        ])?;
        program.run(&[x, &center, &spread, &epsilon, scale, bias])
    }
}
