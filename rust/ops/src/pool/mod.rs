//! Max and average pooling of any rank, and their gradients.

use tenvoy_kernels::channelwise::{Combine, combine};
use tenvoy_kernels::planar::Planes;
use tenvoy_kernels::pool;
use tenvoy_kernels::sweep::Sweep;
use tenvoy_tensor::prelude::*;

use crate::epilogue::{kernel_dtype, match_number};
use crate::window::{
    Step, Window, channels_first, channels_last, output_shape, planar_shape, suits_planes,
};

pub const OPS: &[Entry] = &[
    Entry::fresh("max_pool", max_pool).like_first(),
    Entry::fresh("max_pool_grad", max_pool_grad),
    Entry::fresh("average_pool", average_pool).like_first(),
    Entry::fresh("average_pool_grad", average_pool_grad),
];

/// A [`Window`] with the attributes `kernel_shape` and `ceil_mode`.
struct Pool {
    window: Window,
    kernel: Vec<usize>,
}

/// A pool laid over one input.
struct Layout {
    sweep: Sweep,
    steps: Vec<Step>,
    channels: usize,
    /// The output's shape, with its channels last.
    shape: Shape,
}

impl Pool {
    fn take(attrs: &mut Attrs) -> Result<Self> {
        let mut window = Window::take(attrs)?;
        window.ceil_mode = attrs.take_or("ceil_mode", false)?;
        Ok(Self { window, kernel: attrs.take("kernel_shape")? })
    }

    fn over(&self, x: &Tensor) -> Result<Layout> {
        let (sweep, steps) = self.window.sweep(x.shape(), &self.kernel)?;
        let channels = x.shape()[1];
        Ok(Layout { shape: output_shape(&sweep, channels), sweep, steps, channels })
    }
}

impl Layout {
    /// The maxima or sums of `x`, which has a type of the kernels, with the channels last.
    fn combined(&self, x: &Tensor, max: bool) -> Result<Tensor> {
        let Self { sweep, channels, .. } = self;
        if suits_planes(x, sweep, [*channels, 1, 1]) {
            let planes = Planes::pooling(if max { Combine::Max } else { Combine::Sum }, *channels);
            let input = x.contiguous()?;
            let result = Tensor::build(&planar_shape(sweep, *channels), |out| {
                planes.run(sweep, input.slice(), out)
            })?;
            return result.moved_axis(1, x.rank() - 1);
        }
        let input = channels_last(x, x.dtype())?;
        match_number!(x.dtype(), T => Tensor::build::<T>(&self.shape, |out| {
            let how = if max { Combine::Max } else { Combine::Sum };
            combine(how, sweep, input.slice(), *channels, out, &Default::default())
        }))
    }

    /// The output's gradient, channels last.
    fn grad(&self, grad: &Tensor, dtype: DType) -> Result<Tensor> {
        let fits = grad.rank() == self.shape.len()
            && grad.moved_axis(1, grad.rank() - 1)?.shape() == &self.shape[..];
        ensure!(fits, Input, "the gradient {:?} does not have the output's shape", grad.shape());
        channels_last(grad, dtype)
    }

    /// Divides each channels-last pixel by the number of taps in its window.
    fn average(&self, sums: Tensor, count_padding: bool) -> Result<Tensor> {
        let (mut counts, mut shape) = (Buffer::from_slice(&[1i64])?, Shape::new());
        for (axis, step) in self.sweep.axes.iter().zip(&self.steps) {
            let [before, after] = if count_padding { step.pads } else { [0, 0] };
            let inside = |position: usize| {
                let taps_below = |edge: i64| {
                    let distance = (edge - axis.coordinate(position, 0)).max(0);
                    ((distance + step.dilation - 1) / step.dilation).min(step.taps)
                };
                taps_below(axis.input as i64 + after) - taps_below(-before)
            };
            let mut line = Buffer::from_fn(axis.output, inside)?;
            // One count for a whole axis keeps the divisor small.
            if line.iter().all(|&count| count == line[0]) {
                line.truncate(1);
            }
            let product = |index: usize| counts[index / line.len()] * line[index % line.len()];
            counts = Buffer::from_fn(counts.len() * line.len(), product)?;
            shape.push(line.len());
        }
        shape.push(1);
        let counts = Tensor::from_buffer(DType::I64, &shape, counts)?.cast(sums.dtype())?;
        let divide = if sums.dtype().is_float() { "divide" } else { "trunc_divide" };
        crate::bind(crate::find(divide)?, attrs! {})?
            .run(&mut [sums.into(), counts.into()])?
            .into_tensor()
    }
}

/// `x` in a type of the kernels that keeps its order.
fn ordered(x: &Tensor) -> Result<Tensor> {
    let dtype = if x.dtype() == DType::U32 { DType::I64 } else { kernel_dtype(x.dtype()) };
    flip_if_u64(x)?.cast(dtype)
}

/// With its top bit flipped, a `u64` sorts as an `i64` does.
fn flip_if_u64(x: &Tensor) -> Result<Tensor> {
    if x.dtype() != DType::U64 {
        return Ok(x.clone());
    }
    crate::call("bitwise_xor", attrs! {}, &[x, &Tensor::scalar(1u64 << 63)?])
}

/// With `indices`, also each maximum's position in its channel, flat and row-major.
fn max_pool(attrs: &mut Attrs) -> Result<Op> {
    let (pool, indices) = (Pool::take(attrs)?, attrs.take_or("indices", false)?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (layout, input) = (pool.over(x)?, ordered(x)?);
        let maxima = layout.combined(&input, true)?;
        let mut outputs = vec![channels_first(&flip_if_u64(&maxima.cast(x.dtype())?)?)?];
        if indices {
            let (Layout { sweep, channels, shape, .. }, input) =
                (layout, channels_last(&input, input.dtype())?);
            let positions = Tensor::build(&shape, |out| {
                let pixels = match_number!(input.dtype(), T => pool::max_pixels::<T>(&sweep, input.slice(), channels))?;
                for (out, &pixel) in out.iter_mut().zip(pixels.iter()) {
                    *out = if pixel == pool::NOWHERE { -1 } else { i64::from(pixel) };
                }
                Ok(())
            })?;
            outputs.push(channels_first(&positions)?);
        }
        Ok(outputs)
    })
}

/// From `(grad, x)`: each gradient goes to its window's first maximum.
fn max_pool_grad(attrs: &mut Attrs) -> Result<Op> {
    let pool = Pool::take(attrs)?;
    attrs.take_or("indices", false)?;
    Op::new(move |args| {
        let (grad, x) = (args.tensor(0)?, args.tensor(1)?);
        let layout = pool.over(x)?;
        let input = ordered(x)?;
        let input = channels_last(&input, input.dtype())?;
        let shares = layout.grad(grad, input.dtype())?;
        let mut sums = Tensor::zeros(input.dtype(), input.shape())?;
        match_number!(input.dtype(), T => {
            let Layout { sweep, channels, .. } = layout;
            pool::route::<T>(&sweep, input.slice(), shares.slice(), channels, sums.slice_mut())
        })?;
        channels_first(&sums.cast(grad.dtype())?)
    })
}

/// Integers are summed exactly, and the quotient is truncated.
fn average_pool(attrs: &mut Attrs) -> Result<Op> {
    let (pool, count_padding) = (Pool::take(attrs)?, attrs.take_or("count_include_pad", false)?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let layout = pool.over(x)?;
        let dtype = if x.dtype().is_integer() { DType::I64 } else { x.dtype().computed_as() };
        let sums = layout.combined(&x.cast(dtype)?, false)?;
        channels_first(&layout.average(sums, count_padding)?.cast(x.dtype())?)
    })
}

/// From `(grad, x)`, of which only the shape of `x` matters.
fn average_pool_grad(attrs: &mut Attrs) -> Result<Op> {
    let (pool, count_padding) = (Pool::take(attrs)?, attrs.take_or("count_include_pad", false)?);
    Op::new(move |args| {
        let (grad, x) = (args.tensor(0)?, args.tensor(1)?);
        let layout = pool.over(x)?;
        let shares = layout
            .average(layout.grad(grad, grad.dtype().computed_as())?, count_padding)?
            .contiguous()?;
        let mut sums = Tensor::zeros(shares.dtype(), x.moved_axis(1, x.rank() - 1)?.shape())?;
        match_dtype!(shares.dtype(), [floats], T => pool::spread::<T>(&layout.sweep, shares.slice(), layout.channels, sums.slice_mut()))?;
        channels_first(&sums.cast(grad.dtype())?)
    })
}
