//! Ops along one axis for which order matters: positions of extremes, and scans.

use tenvoy_kernels::reduce::{self as kernels, Extents, Max, Min, Scan};
use tenvoy_tensor::prelude::*;

use super::folding::{in_slabs, memory_order, unpermuted};
use super::without_axes;

/// Gives `work` the elements of `x` as `dtype`, dense and in their own order in memory, with the
/// extents around `axis`. Its result, row-major in that order, is then put in the order of `x`.
pub fn dense_around(
    x: &Tensor,
    axis: usize,
    dtype: DType,
    work: &dyn Fn(&Tensor, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    if x.is_contiguous() {
        return work(&x.cast(dtype)?, axis);
    }
    let order = memory_order(x);
    let place = order.iter().position(|&known| known == axis).unwrap_or(0);
    unpermuted(work(&x.permuted(&order)?.contiguous_as(dtype)?, place)?, &order)
}

/// The int64 index of the first extreme along `axis`, or of the `last`; NaN counts as one.
/// With no `axis`, it is the index in the flattened tensor.
pub fn position(attrs: &mut Attrs, greatest: bool) -> Result<Op> {
    let axis: Option<i64> = attrs.take("axis")?;
    let (keepdims, last) = (attrs.take_or("keepdims", false)?, attrs.take_or("last", false)?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let Some(axis) = axis else {
            let index = locate(&x.reshaped(&[x.len()])?, 0, greatest, last)?;
            return index.reshaped(&Shape::from_elem(1, if keepdims { x.rank() } else { 0 }));
        };
        let axis = shape::axis(axis, x.rank())?;
        let index = in_slabs(x, &[axis], DType::I64, &|x| locate(x, axis, greatest, last))?;
        if keepdims { Ok(index) } else { without_axes(&index, &[axis]) }
    })
}

fn locate(x: &Tensor, axis: usize, greatest: bool, last: bool) -> Result<Tensor> {
    ensure!(x.shape()[axis] > 0, Input, "axis {axis} of shape {:?} is empty", x.shape());
    let dtype = match x.dtype() {
        DType::Bool => DType::U8,
        DType::I8 | DType::I16 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        other => other.computed_as(),
    };
    dense_around(x, axis, dtype, &|x, axis| {
        let (extents, mut shape) = (Extents::around(x.shape(), axis), Shape::from(x.shape()));
        shape[axis] = 1;
        macro_rules! pick {
            ($($dtype:ident $type:ty),+) => {
                match (dtype, greatest) {
                    $(
                        (DType::$dtype, true) => Tensor::build(&shape, |out| {
                            kernels::locate::<$type, Max>(x.slice(), extents, last, out)
                        }),
                        (DType::$dtype, false) => Tensor::build(&shape, |out| {
                            kernels::locate::<$type, Min>(x.slice(), extents, last, out)
                        }),
                    )+
                    _ => bail!(Type, "{dtype} is not supported"),
                }
            };
        }
        pick!(F32 f32, F64 f64, U8 u8, I32 i32, I64 i64, U64 u64)
    })
}

/// Running sums or products along `axis`, as `dtype`; `exclusive` and `reverse` are ONNX's.
pub fn cumulative(attrs: &mut Attrs, product: bool) -> Result<Op> {
    let (axis, dtype) = (attrs.take_or("axis", 0)?, attrs.take::<Option<DType>>("dtype")?);
    let (exclusive, reverse) =
        (attrs.take_or("exclusive", false)?, attrs.take_or("reverse", false)?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let (axis, dtype) = (shape::axis(axis, x.rank())?, dtype.unwrap_or(x.dtype()));
        let narrower = x.dtype().promoted(dtype)? != dtype;
        let x = if narrower { &x.cast(dtype)? } else { x };
        scanned(x, axis, dtype, Scan { product, exclusive, reverse })?.cast(dtype)
    })
}

/// The result may be of a wider dtype.
fn scanned(x: &Tensor, axis: usize, dtype: DType, how: Scan) -> Result<Tensor> {
    fn run<T: Element + kernels::Running>(x: &Tensor, axis: usize, how: Scan) -> Result<Tensor> {
        let extents = Extents::around(x.shape(), axis);
        Tensor::build(x.shape(), |out| kernels::scan::<T>(x.slice(), extents, how, out))
    }
    let (work, run): (DType, fn(&Tensor, usize, Scan) -> Result<Tensor>) = match dtype.kind() {
        DTypeKind::Float if dtype == DType::F64 => (DType::F64, run::<f64>),
        DTypeKind::Float => (DType::F32, run::<f32>),
        DTypeKind::Complex => (DType::C128, run::<c128>),
        DTypeKind::Storage => bail!(Type, "{dtype} is not supported"),
        _ if dtype.size() == 8 => (DType::I64, run::<i64>),
        _ => (DType::I32, run::<i32>),
    };
    dense_around(x, axis, work, &|x, axis| run(x, axis, how))
}

/// The last of the running products along each axis in turn.
pub(super) fn complex_product(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    if x.is_empty() {
        return super::fold(super::Fold::Product, x, axes, DType::F64);
    }
    let how = Scan { product: true, exclusive: false, reverse: false };
    let last = |x: Tensor, &axis: &usize| {
        scanned(&x, axis, DType::C128, how)?.narrowed(axis, x.shape()[axis] - 1, 1)
    };
    axes.iter().try_fold(x.clone(), last)?.copied()
}
