//! Reductions and scans along axes.

mod along;
mod folding;
mod statistics;
mod tally;

use tenvoy_tensor::prelude::*;

pub use along::dense_around;
pub use folding::{Fold, Operand, dense_dots, fold, fold_mapped};
pub(crate) use folding::{memory_order, unpermuted};
pub use statistics::{mean, shifted_exp_sum, sum_of, variance};

pub const OPS: &[Entry] = &[
    Entry::fresh("sum", |attrs| {
        reduction(attrs, |x, axes, dtype| statistics::total(Fold::Sum, x, axes, dtype))
    })
    .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
    .rank(RankRule::Reduced)
    .in_single(),
    Entry::fresh("prod", |attrs| {
        reduction(attrs, |x, axes, to| statistics::total(Fold::Product, x, axes, to))
    })
    .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
    .rank(RankRule::Reduced)
    .in_single(),
    Entry::fresh("max", |attrs| reduction(attrs, |x, axes, _| fold(Fold::Max, x, axes, x.dtype())))
        .dtype(DTypeRule::Like(0))
        .rank(RankRule::Reduced),
    Entry::fresh("min", |attrs| reduction(attrs, |x, axes, _| fold(Fold::Min, x, axes, x.dtype())))
        .dtype(DTypeRule::Like(0))
        .rank(RankRule::Reduced),
    Entry::fresh("nanmax", |attrs| {
        reduction(attrs, |x, axes, _| fold(Fold::MaxNumber, x, axes, x.dtype()))
    }),
    Entry::fresh("nanmin", |attrs| {
        reduction(attrs, |x, axes, _| fold(Fold::MinNumber, x, axes, x.dtype()))
    }),
    Entry::fresh("tally", tally::tally).dtype(DTypeRule::Fixed(DType::I64)).stepwise(),
    Entry::fresh("mean", |attrs| reduction(attrs, mean))
        .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
        .rank(RankRule::Reduced)
        .in_single(),
    Entry::fresh("sum_square", |attrs| reduction(attrs, statistics::sum_square))
        .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
        .rank(RankRule::Reduced)
        .in_single(),
    Entry::fresh("mean_square", |attrs| reduction(attrs, statistics::mean_square)).in_single(),
    Entry::fresh("log_sum", |attrs| reduction(attrs, statistics::log_sum)).in_single(),
    Entry::fresh("logsumexp", |attrs| reduction(attrs, statistics::logsumexp)).in_single(),
    Entry::fresh("any", |attrs| truth(attrs, Fold::Max)).stepwise(),
    Entry::fresh("all", |attrs| truth(attrs, Fold::Min)).stepwise(),
    Entry::fresh("var", var).in_single(),
    Entry::fresh("argmax", |attrs| along::position(attrs, true)).stepwise(),
    Entry::fresh("argmin", |attrs| along::position(attrs, false)).stepwise(),
    Entry::fresh("cumsum", |attrs| along::cumulative(attrs, false))
        .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
        .rank(RankRule::FirstOrMore)
        .in_single(),
    Entry::fresh("cumprod", |attrs| along::cumulative(attrs, true))
        .dtype(DTypeRule::Asked(&DTypeRule::FloatLike(0)))
        .rank(RankRule::FirstOrMore),
];

/// The attributes that every reduction has: `axes` (absent for all) and `keepdims`.
struct Over {
    axes: Option<Vec<i64>>,
    keepdims: bool,
}

impl Over {
    fn new(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self { axes: attrs.take("axes")?, keepdims: attrs.take_or("keepdims", false)? })
    }

    /// `reduce` keeps the axes, with size 1.
    fn apply(&self, x: &Tensor, reduce: &dyn Fn(&[usize]) -> Result<Tensor>) -> Result<Tensor> {
        let axes = shape::axes_or_all(&self.axes, x.rank())?;
        let result = reduce(&axes)?;
        if self.keepdims { Ok(result) } else { without_axes(&result, &axes) }
    }
}

fn without_axes(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let kept = || (0..x.rank()).filter(|axis| !axes.contains(axis));
    let shape = kept().map(|axis| x.shape()[axis]).collect();
    x.restrided(shape, kept().map(|axis| x.strides()[axis]).collect(), x.offset())
}

/// A reduction whose result has `dtype`, by default the input's. `reduce` may give a wider one.
fn reduction(
    attrs: &mut Attrs,
    reduce: fn(&Tensor, &[usize], DType) -> Result<Tensor>,
) -> Result<Op> {
    let (over, dtype) = (Over::new(attrs)?, attrs.take::<Option<DType>>("dtype")?);
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let dtype = dtype.unwrap_or(x.dtype());
        over.apply(x, &|axes| reduce(x, axes, dtype)?.cast(dtype))
    })
}

/// Whether any element, or every one, is nonzero.
fn truth(attrs: &mut Attrs, how: Fold) -> Result<Op> {
    const PREFIX: usize = 1 << 12;
    let over = Over::new(attrs)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        over.apply(x, &|axes| {
            // The first few elements often settle a question about the whole.
            if axes.len() == x.rank() && x.len() > 16 * PREFIX && x.is_contiguous() {
                let first = x.reshaped(&[x.len()])?.narrowed(0, 0, PREFIX)?;
                let early = fold(how, &first, &[0], DType::Bool)?;
                if early.item::<Bool>()?.get() == (how == Fold::Max) {
                    return early.reshaped(&Shape::from_elem(1, x.rank()));
                }
            }
            fold(how, x, axes, DType::Bool)
        })
    })
}

/// The variance, whose divisor is the count less `correction`.
fn var(attrs: &mut Attrs) -> Result<Op> {
    let (over, dtype) = (Over::new(attrs)?, attrs.take::<Option<DType>>("dtype")?);
    let correction = attrs.take_or("correction", 0.0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?;
        let dtype = dtype.unwrap_or(x.dtype()).real();
        let work = if dtype.is_float() { dtype.promoted(x.dtype())? } else { DType::F64 };
        over.apply(x, &|axes| {
            let of = |x: &Tensor| variance(x, &mean(x, axes, work)?, axes, correction)?.cast(dtype);
            folding::in_slabs(x, axes, dtype, &of)
        })
    })
}
