//! Tells the gradient rules how a convolution pads its input.

use tenvoy_tensor::prelude::*;

use super::Conv;
use crate::epilogue::take_activation;
use crate::window::check_rank;

/// `(x, w){transposed, ..}`: the pads, all beginnings and then all ends, with which the windows of
/// that convolution cover the larger of its input and output exactly. An end is negative where the
/// last window stops short.
pub fn conv_pads(attrs: &mut Attrs) -> Result<Op> {
    let transposed = attrs.take_or("transposed", false)?;
    let conv = Conv::take(attrs, transposed)?;
    take_activation(attrs)?;
    Op::new(move |args| {
        let input = args.tensor(0)?.shape();
        let kernel = args.tensor(1)?.shape().get(2..).unwrap_or_default();
        check_rank(input, kernel)?;
        let own = Shape::from(&input[2..]);
        let (steps, positions, covered) = match &conv.transposed {
            Some(sizing) => {
                let (shape, steps) = sizing.resolve(&conv.window, input, kernel, 1)?;
                (steps, own, Shape::from(&shape[1..]))
            }
            None => {
                let (sweep, steps) = conv.window.sweep(input, kernel)?;
                (steps, sweep.axes.iter().map(|axis| axis.positions).collect(), own)
            }
        };
        let ends = steps.iter().enumerate().map(|(axis, step)| {
            let span = (positions[axis] as i64 - 1) * step.stride + step.extent();
            span - covered[axis] as i64 - step.pads[0]
        });
        Tensor::vector(&steps.iter().map(|step| step.pads[0]).chain(ends).collect::<Vec<_>>())
    })
}
