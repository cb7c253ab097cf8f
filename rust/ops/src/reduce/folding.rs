//! Folds any axes of any layout, by way of the kernels for one axis of dense memory.

use std::ops::Range;

use smallvec::SmallVec;
use tenvoy_kernels::reduce::{
    self as kernels, Extents, Lane, Max, MaxNumber, Min, MinNumber, Product, Sum,
};
use tenvoy_tensor::prelude::*;

/// Elements that are converted or computed at a time, and folded while still in the cache.
const BLOCK_LEN: usize = 1 << 15;
/// A block folds at least this many values into each, so that its results take little memory.
const BLOCK_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
    /// As `Max` and `Min` of floats, but they pass over NaN.
    MaxNumber,
    MinNumber,
}

impl Fold {
    /// The dtype, at least as wide, that has a kernel.
    fn working_dtype(self, dtype: DType) -> Result<DType> {
        let exact = matches!(self, Self::Sum | Self::Product);
        Ok(match dtype {
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => dtype.computed_as(),
            DType::Bool if !exact => DType::Bool,
            DType::I32 if self == Self::Sum => DType::I32,
            _ if exact && dtype.is_integer() => DType::I64,
            DType::U16 => DType::I32,
            DType::U32 => DType::I64,
            _ if dtype.is_integer() => dtype,
            _ => bail!(Type, "{dtype} is not supported"),
        })
    }

    fn identity(self, dtype: DType) -> Result<Tensor> {
        let (signed, bits) = (dtype.kind() == DTypeKind::Signed, 8 * dtype.size() as u32);
        match self {
            Self::Sum => Tensor::scalar(0u8),
            Self::Product => Tensor::scalar(1u8),
            Self::MaxNumber | Self::MinNumber => Tensor::scalar(f32::NAN),
            Self::Max if dtype.is_float() => Tensor::scalar(f32::NEG_INFINITY),
            Self::Min if dtype.is_float() => Tensor::scalar(f32::INFINITY),
            Self::Max => Tensor::scalar(if signed { i64::MIN >> (64 - bits) } else { 0 }),
            Self::Min => Tensor::scalar(u64::MAX >> (64 - bits + signed as u32)),
        }?
        .cast(dtype)
    }

    fn run(self, x: &Tensor, extents: Extents) -> Result<Buffer<u8>> {
        fn run<T: Lane, F: kernels::Fold<T>>(x: &Tensor, extents: Extents) -> Result<Buffer<u8>> {
            Ok(kernels::fold::<T, F>(x.slice(), extents)?.into_bytes())
        }
        macro_rules! pick {
            ($($fold:ident: $($dtype:ident $type:ty),+;)+) => {
                match (self, x.dtype()) {
                    $($((Self::$fold, DType::$dtype) => run::<$type, $fold>(x, extents),)+)+
                    (_, dtype) => bail!(Type, "{dtype} is not supported"),
                }
            };
        }
        pick! {
            Sum: F32 f32, F64 f64, I32 i32, I64 i64;
            MaxNumber: F32 f32, F64 f64;
            MinNumber: F32 f32, F64 f64;
            Product: F32 f32, F64 f64, I64 i64;
            Max: F32 f32, F64 f64, Bool u8, U8 u8, I8 i8, I16 i16, I32 i32, I64 i64, U64 u64;
            Min: F32 f32, F64 f64, Bool u8, U8 u8, I8 i8, I16 i16, I32 i32, I64 i64, U64 u64;
        }
    }
}

/// The axes from the outermost in memory to the innermost.
pub(crate) fn memory_order(x: &Tensor) -> Shape {
    let step = |axis: usize| x.strides()[axis].unsigned_abs().wrapping_sub(1);
    let mut order = Shape::new();
    for axis in 0..x.rank() {
        let place = match x.is_contiguous() {
            true => axis,
            false => order.partition_point(|&outer| step(outer) >= step(axis)),
        };
        order.insert(place, axis);
    }
    order
}

/// Undoes `permuted(order)`.
pub(crate) fn unpermuted(x: Tensor, order: &[usize]) -> Result<Tensor> {
    if order.is_sorted() {
        return Ok(x);
    }
    let mut inverse = Shape::from_slice(order);
    order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
    x.permuted(&inverse)
}

/// Folds `x`, as `dtype`, over `axes`, which stay with size 1. The result's dtype may be wider.
pub fn fold(how: Fold, x: &Tensor, axes: &[usize], dtype: DType) -> Result<Tensor> {
    let work = how.working_dtype(dtype)?;
    if x.is_empty() {
        let mut out = Tensor::for_overwrite(work, &folded_shape(x.shape(), axes))?;
        return out.fill(&how.identity(dtype)?.cast(work)?).map(|()| out);
    }
    let first = x.rank() - axes.len();
    let by_rows = || !x.is_broadcast() && axes.iter().all(|&axis| axis >= first);
    if how == Fold::Sum && x.dtype() == DType::Bool && by_rows() {
        let counts = count_rows(&x.contiguous()?, first)?;
        return counts.reshaped(&folded_shape(x.shape(), axes))?.cast(work);
    }
    let result = if x.is_contiguous() && x.dtype() == work && x.dtype() == dtype {
        dense(how, x, &flags(0..x.rank(), axes))?
    } else {
        // A narrower dtype must round or wrap each element first.
        let first = if x.dtype().promoted(dtype).ok() == Some(dtype) { work } else { dtype };
        let convert = |x: &Tensor, _: Option<&Tensor>| x.cast(first)?.cast(work);
        let same = x.dtype() == work && first == work;
        in_blocks(how, x, None, axes, work, (!same).then_some(&convert))?
    };
    // Memory from outside may hold any nonzero byte for true.
    if work == DType::Bool { result.reinterpreted(DType::U8)?.cast(work) } else { Ok(result) }
}

/// The sums of `x * y` along `axis`, which stays with size 1. `None` unless the two are float32 or
/// float64 of one shape, dense, and in the same order in memory.
pub fn dense_dots(x: &Tensor, y: &Tensor, axis: usize) -> Result<Option<Tensor>> {
    let order = memory_order(x);
    let (x, y) = (x.permuted(&order)?, y.permuted(&order)?);
    let alike = (x.dtype(), x.shape()) == (y.dtype(), y.shape());
    if !alike || x.is_empty() || !x.is_contiguous() || !y.is_contiguous() {
        return Ok(None);
    }
    let place = order.iter().position(|&own| own == axis).unwrap_or(0);
    let extents = Extents::around(x.shape(), place);
    let sums = match x.dtype() {
        DType::F32 => kernels::dots::<f32>(x.slice(), y.slice(), extents)?.into_bytes(),
        DType::F64 => kernels::dots::<f64>(x.slice(), y.slice(), extents)?.into_bytes(),
        _ => return Ok(None),
    };
    let sums = Tensor::from_buffer(x.dtype(), &folded_shape(x.shape(), &[place]), sums)?;
    unpermuted(sums, &order).map(Some)
}

/// How many of a row-major boolean tensor's elements are true, over the axes from `first` on.
fn count_rows(x: &Tensor, first: usize) -> Result<Tensor> {
    let len: usize = x.shape()[first..].iter().product();
    let (counts, rows) = (kernels::count_nonzero(x.slice(), len)?, x.len() / len);
    let parts = counts.len() / rows;
    let counts = Tensor::from_buffer(DType::I64, &[rows, parts], counts)?;
    if parts == 1 { Ok(counts) } else { dense(Fold::Sum, &counts, &[false, true]) }
}

/// Computes a block of values from blocks of one tensor, or of two. It may fold some of them too.
pub type Operand<'a> = dyn Fn(&Tensor, Option<&Tensor>) -> Result<Tensor> + Sync + 'a;

/// The sum over `axes` of `map(x, other)`, as `dtype`, without holding all of that in memory.
/// `other` has the result's shape.
pub fn fold_mapped(
    x: &Tensor,
    other: Option<&Tensor>,
    axes: &[usize],
    dtype: DType,
    map: &Operand,
) -> Result<Tensor> {
    if x.is_empty() {
        return fold(Fold::Sum, x, axes, dtype);
    }
    in_blocks(Fold::Sum, x, other, axes, Fold::Sum.working_dtype(dtype)?, Some(map))
}

/// Runs a reduction of a large view with gaps on dense copies of slabs, which stay in the cache.
/// `reduce` keeps `axes` with size 1, and gives `dtype`.
pub(super) fn in_slabs(
    x: &Tensor,
    axes: &[usize],
    dtype: DType,
    reduce: &(dyn Fn(&Tensor) -> Result<Tensor> + Sync),
) -> Result<Tensor> {
    const SLAB_LEN: usize = 2 * BLOCK_LEN;
    if x.len() <= 16 * SLAB_LEN {
        return reduce(x);
    }
    let order = memory_order(x);
    let axis = order.iter().copied().find(|&axis| x.shape()[axis] > 1).unwrap_or(0);
    let size = x.shape()[axis];
    let height = SLAB_LEN / (x.len() / size);
    if height == 0 || axes.contains(&axis) || x.permuted(&order)?.is_contiguous() {
        return reduce(x);
    }
    let out = Tensor::for_overwrite(dtype, &folded_shape(x.shape(), axes))?;
    parallel::for_each(size.div_ceil(height), SLAB_LEN, |slab| {
        let part = |x: &Tensor| x.narrowed(axis, slab * height, height.min(size - slab * height));
        let dense = unpermuted(part(x)?.permuted(&order)?.contiguous()?, &order)?;
        let reduced = reduce(&dense)?;
        // SAFETY: `out` is new and has lent no slice, and each task has its own slab of it.
        unsafe { part(&out)?.assign(&reduced) }
    })?;
    Ok(out)
}

fn flags(order: impl Iterator<Item = usize>, axes: &[usize]) -> SmallVec<[bool; 8]> {
    order.map(|axis| axes.contains(&axis)).collect()
}

pub(super) fn folded_shape(shape: &[usize], axes: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

/// The neighbouring folded axes that have the most elements, if that is over one.
pub(super) fn longest_run(
    shape: &[usize],
    folded: &dyn Fn(usize) -> bool,
) -> Option<(Range<usize>, Extents)> {
    let run_from = |start: usize| {
        let end = (start..shape.len()).find(|&axis| !folded(axis) && shape[axis] > 1);
        let end = end.unwrap_or(shape.len());
        let [outer, len, inner] =
            [&shape[..start], &shape[start..end], &shape[end..]].map(|part| part.iter().product());
        (start..end, Extents { outer, len, inner })
    };
    (0..shape.len()).map(run_from).max_by_key(|run| run.1.len).filter(|run| run.1.len > 1)
}

/// Folds a row-major tensor of a working dtype, each run of neighbouring axes in one pass.
fn dense(how: Fold, x: &Tensor, folded: &[bool]) -> Result<Tensor> {
    let (mut shape, mut result) = (Shape::from_slice(x.shape()), None);
    // The longest first, since it leaves the least for the others.
    while let Some((axes, extents)) = longest_run(&shape, &|axis| folded[axis]) {
        let bytes = how.run(result.as_ref().unwrap_or(x), extents)?;
        shape[axes].fill(1);
        result = Some(Tensor::from_buffer(x.dtype(), &shape, bytes)?);
    }
    result.map_or_else(|| x.copied(), Ok)
}

fn in_blocks(
    how: Fold,
    x: &Tensor,
    other: Option<&Tensor>,
    axes: &[usize],
    work: DType,
    map: Option<&Operand>,
) -> Result<Tensor> {
    let order = memory_order(x);
    let (x, folded) = (x.permuted(&order)?, flags(order.iter().copied(), axes));
    let other = other.map(|other| other.permuted(&order)).transpose()?;
    let fold_block = |x: &Tensor, other: Option<&Tensor>| match map {
        Some(map) => dense(how, &map(x, other)?.contiguous_as(work)?, &folded),
        None => dense(how, &x.contiguous()?, &folded),
    };
    if x.len() <= BLOCK_LEN || (map.is_none() && x.is_contiguous()) {
        return unpermuted(fold_block(&x, other.as_ref())?, &order);
    }
    let (shape, block) = (x.shape(), block_shape(x.shape(), &folded));
    let per_axis = |size: &dyn Fn(usize) -> usize| (0..x.rank()).map(size).collect::<Shape>();
    let grid = per_axis(&|axis| shape[axis].div_ceil(block[axis]));
    let partial = per_axis(&|axis| if folded[axis] { grid[axis] } else { shape[axis] });
    let partial = Tensor::for_overwrite(work, &partial)?;
    parallel::for_each(grid.iter().product(), block.iter().product::<usize>() / 2, |mut index| {
        let mut place = Shape::from_slice(&grid);
        for count in place.iter_mut().rev() {
            (*count, index) = (index % *count, index / *count);
        }
        let start = per_axis(&|axis| place[axis] * block[axis]);
        let sizes = per_axis(&|axis| block[axis].min(shape[axis] - start[axis]));
        let kept = per_axis(&|axis| if folded[axis] { 1 } else { sizes[axis] });
        let first = per_axis(&|axis| if folded[axis] { 0 } else { start[axis] });
        let other = other.as_ref().map(|other| window(other, &first, &kept)).transpose()?;
        let result = fold_block(&window(&x, &start, &sizes)?, other.as_ref())?;
        let target = per_axis(&|axis| if folded[axis] { place[axis] } else { start[axis] });
        // SAFETY: `partial` is new and has lent no slice, and each task has its own block of it.
        unsafe { window(&partial, &target, &kept)?.assign(&result) }
    })?;
    let done = (0..x.rank()).all(|axis| !folded[axis] || grid[axis] == 1);
    unpermuted(if done { partial } else { dense(how, &partial, &folded)? }, &order)
}

/// The largest block that takes the innermost axes first, yet leaves room for those to be folded.
fn block_shape(shape: &[usize], folded: &[bool]) -> Shape {
    // From main memory, longer runs are worth more than a block that is nearer to hand.
    let capacity = BLOCK_LEN << usize::from(shape.iter().product::<usize>() > 128 * BLOCK_LEN);
    let (mut block, mut len, mut depth) = (Shape::from_slice(shape), 1, 1);
    for axis in (0..shape.len()).rev() {
        let outside: usize = (0..axis).filter(|&a| folded[a]).map(|a| shape[a]).product();
        let reserved = if folded[axis] { 1 } else { outside.min(BLOCK_DEPTH.div_ceil(depth)) };
        let room = (capacity / len / reserved).max(1);
        block[axis] = shape[axis].div_ceil(shape[axis].div_ceil(room));
        len *= block[axis];
        depth *= if folded[axis] { block[axis] } else { 1 };
    }
    block
}

fn window(x: &Tensor, start: &[usize], sizes: &[usize]) -> Result<Tensor> {
    let shift = start.iter().zip(x.strides()).map(|(&at, step)| at as isize * step).sum();
    x.restrided(sizes.into(), x.strides().into(), x.offset().wrapping_add_signed(shift))
}
