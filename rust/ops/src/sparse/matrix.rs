//! Ops on a matrix with compressed rows. Each takes that object and then its values.

use tenvoy_kernels::sparse::{Compressed, Number, Reduction};
use tenvoy_tensor::prelude::*;

use super::{block_len, key_list, outputs};

/// Compresses the keys of a matrix of `height` by `width`. Memory follows the height too.
pub fn compress(attrs: &mut Attrs) -> Result<Op> {
    let (height, width): (usize, i64) = (attrs.take("height")?, attrs.take("width")?);
    Op::new(move |args| {
        let keys = key_list(args.tensor(0)?)?;
        Compressed::new(keys.slice(), height, width as u64).map(Value::object)
    })
}

/// The matrix at that input, and its values at the next, one for each entry.
fn operand<'a>(args: &'a Args, input: usize) -> Result<(&'a Compressed, &'a Tensor)> {
    let (matrix, values) = (args.object::<Compressed>(input)?, args.tensor(input + 1)?);
    let len = matrix.entries();
    ensure!(values.shape() == [len], Input, "{len} entries cannot have the values {values:?}");
    Ok((matrix, values))
}

/// The dtype that two operands must share.
fn shared_dtype(a: &Tensor, b: &Tensor) -> Result<DType> {
    ensure!(a.dtype() == b.dtype(), Type, "{a:?} and {b:?} differ in dtype");
    Ok(a.dtype())
}

/// The keys and values of the transposed matrix.
pub fn transpose(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (matrix, values) = operand(args, 0)?;
        match_number!(values.dtype(), T => {
            let numbers = values.contiguous_as(T::DTYPE)?;
            outputs(matrix.transposed::<<T as Number>::Word>(numbers.slice())?, T::DTYPE, values)
        })
    })
}

/// For (matrix, vector): the element at each entry's row, or for `columns` at its column.
pub fn spread(attrs: &mut Attrs) -> Result<Op> {
    let columns = attrs.take_or("columns", false)?;
    Op::new(move |args| {
        let (matrix, x) = (args.object::<Compressed>(0)?, args.tensor(1)?);
        let len = if columns { matrix.width()? } else { matrix.height() };
        ensure!(x.shape() == [len], Input, "expected a vector of {len}, got {x:?}");
        let spread = match_number!(x.dtype(), T => {
            let x = x.contiguous_as(T::DTYPE)?;
            Tensor::build::<T>(&[matrix.entries()], |out| {
                let out = bytemuck::cast_slice_mut(out);
                matrix.spread::<<T as Number>::Word>(x.slice(), columns, out)
            })
        })?;
        spread.cast(x.dtype())
    })
}

/// The `reduction` of the stored values of each row, or each of the `columns`; its identity where
/// there are none. Values may have trailing axes.
pub fn reduce(attrs: &mut Attrs) -> Result<Op> {
    use Reduction::{Max, Min, Product, Sum};
    let options = [("sum", Sum), ("prod", Product), ("max", Max), ("min", Min)];
    let reduction = attrs.choice("reduction", &options)?;
    let columns = attrs.take_or("columns", false)?;
    Op::new(move |args| {
        let (matrix, values) = (args.object::<Compressed>(0)?, args.tensor(1)?);
        let (block, dtype) = (block_len(values, matrix.entries())?, values.dtype());
        let mut shape = Shape::from(values.shape());
        shape[0] = if columns { matrix.width()? } else { matrix.height() };
        // Integers go through int64, where uint64 keeps its order once the top bit is flipped.
        let flips = dtype == DType::U64 && matches!(reduction, Max | Min);
        let flipped = |x: Tensor| match flips {
            true => crate::call("bitwise_xor", attrs! {}, &[&x, &Tensor::scalar(i64::MIN)?]),
            false => Ok(x),
        };
        let wide = if dtype.is_float() { dtype.computed_as() } else { DType::I64 };
        let values = flipped(values.cast(wide)?)?.contiguous()?;
        let totals = match_dtype!(@ [floats] [I64 i64,] wide, T => {
            Tensor::build::<T>(&shape, |out| {
                matrix.reduce(reduction, columns, values.slice(), block, out)
            })
        })?;
        flipped(totals)?.cast(dtype)
    })
}

/// The matrix, `transposed` or not, times a dense vector or matrix.
pub fn matmul(attrs: &mut Attrs) -> Result<Op> {
    let transposed = attrs.take_or("transposed", false)?;
    Op::new(move |args| {
        let ((matrix, values), dense) = (operand(args, 0)?, args.tensor(2)?);
        let (height, width, dtype) =
            (matrix.height(), matrix.width()?, shared_dtype(values, dense)?);
        let own = if transposed { [width, height] } else { [height, width] };
        let mut shape = Shape::from(dense.shape());
        ensure!(
            shape.first() == Some(&own[1]),
            Input,
            "cannot multiply {own:?} by {:?}",
            &shape[..]
        );
        shape[0] = own[0];
        let product = match_number!(dtype, T => {
            let (values, dense) = (values.contiguous_as(T::DTYPE)?, dense.contiguous_as(T::DTYPE)?);
            Tensor::build::<T>(&shape, |out| match transposed {
                true => matrix.transposed_matmul(values.slice(), dense.slice(), out),
                false => matrix.matmul(values.slice(), dense.slice(), out),
            })
        })?;
        product.cast(dtype)
    })
}

/// For (matrix, left, right): the dot product of `left[row]` and `right[column]` at each entry.
pub fn sampled_matmul(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (matrix, left, right) =
            (args.object::<Compressed>(0)?, args.tensor(1)?, args.tensor(2)?);
        let (n, dtype) = (block_len(left, matrix.height())?, shared_dtype(left, right)?);
        ensure!(block_len(right, matrix.width()?)? == n, Input, "{left:?} does not fit {right:?}");
        let sampled = match_dtype!(dtype.computed_as(), [floats], T => {
            let (left, right) = (left.contiguous_as(T::DTYPE)?, right.contiguous_as(T::DTYPE)?);
            Tensor::build::<T>(&[matrix.entries()], |out| {
                matrix.sampled_matmul(left.slice(), right.slice(), n, out)
            })
        })?;
        sampled.cast(dtype)
    })
}

/// The keys and values of the product of two matrices.
pub fn product(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let ((a, x), (b, y)) = (operand(args, 0)?, operand(args, 2)?);
        let (columns, rows) = (a.width()?, b.height());
        ensure!(columns == rows, Input, "cannot multiply {columns} columns by {rows} rows");
        match_number!(shared_dtype(x, y)?, T => {
            let (left, right) = (x.contiguous_as(T::DTYPE)?, y.contiguous_as(T::DTYPE)?);
            outputs(a.product::<T>(left.slice(), b, right.slice())?, T::DTYPE, x)
        })
    })
}
