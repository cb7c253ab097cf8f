//! Ops that write elements by index. Updates to one element apply in their order.
//!
//! Each takes the data, the indices and the updates, which are cast and broadcast. The result is
//! a changed copy of the data, or with `into` the data itself.

use std::ops::Range;

use tenvoy_kernels::select;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::walk;

use super::selection::Selection;

/// Threads divide the destination and each reads every index, which stops paying past a few.
const MAX_THREADS: usize = 4;
const PARALLEL_BYTES: usize = 1 << 20;
const ELEMENTS_PER_TASK: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    None,
    Add,
    Multiply,
    Max,
    Min,
}

fn take_reduction(attrs: &mut Attrs) -> Result<Reduction> {
    use Reduction::*;
    let names = [("none", None), ("add", Add), ("mul", Multiply), ("max", Max), ("min", Min)];
    attrs.choice("reduction", &names)
}

/// Writes where `gather_elements` reads.
pub fn scatter_elements(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    let reduction = take_reduction(attrs)?;
    define(
        attrs,
        reduction,
        Box::new(move |x, indices| Selection::elements(x, indices, shape::axis(axis, x.rank())?)),
    )
}

/// Writes where `gather_nd` reads.
pub fn scatter_nd(attrs: &mut Attrs) -> Result<Op> {
    let batch: usize = attrs.take_or("batch_dims", 0)?;
    let reduction = take_reduction(attrs)?;
    define(attrs, reduction, Box::new(move |x, indices| Selection::coordinates(x, indices, batch)))
}

/// Adds where `gather` reads.
pub fn index_add(attrs: &mut Attrs) -> Result<Op> {
    let axis: i64 = attrs.take_or("axis", 0)?;
    let batch: usize = attrs.take_or("batch_dims", 0)?;
    define(
        attrs,
        Reduction::Add,
        Box::new(move |x, indices| {
            Selection::along(x, indices, shape::axis(axis, x.rank())?, batch)
        }),
    )
}

type Select = Box<dyn Fn(&Tensor, &Tensor) -> Result<Selection> + Send + Sync>;

fn define(attrs: &mut Attrs, reduction: Reduction, select: Select) -> Result<Op> {
    let into = attrs.take_or("into", false)?;
    Op::new(move |args| {
        let x = args.take(0)?;
        let (dtype, working) = (x.dtype(), working_dtype(x.dtype(), reduction)?);
        let reusable = x.is_unique() && x.check_writable().is_ok() && !x.is_weak();
        let out = if working != dtype {
            x.cast(working)?
        } else if into || reusable {
            x.clone()
        } else {
            x.copied()?
        };
        let out = if into || out.check_writable().is_ok() { out } else { out.copied()? };
        out.check_writable()?;
        let apart =
            |input: Tensor| if input.may_overlap(&out) { input.copied() } else { Ok(input) };
        let selection = select(&out, &apart(args.tensor(1)?.clone())?)?;
        let updates = apart(args.tensor(2)?.cast(dtype)?.cast(working)?)?;
        if into {
            // A bad index must leave the user's tensor as it was.
            selection.check()?;
        }
        write(&out, &selection, &updates, reduction)?;
        if into && working != dtype {
            // SAFETY: hosts and the executor hold no slice while an op runs, and `write` has ended.
            unsafe { x.assign(&out.cast(dtype)?)? };
            return Ok(x);
        }
        out.cast(dtype)
    })
}

/// The few dtypes that reductions are compiled for.
fn working_dtype(dtype: DType, reduction: Reduction) -> Result<DType> {
    let ordered = matches!(reduction, Reduction::Max | Reduction::Min);
    Ok(match dtype.kind() {
        _ if reduction == Reduction::None => dtype,
        DTypeKind::Float => dtype.computed_as(),
        DTypeKind::Complex if !ordered => DType::C128,
        DTypeKind::Unsigned if dtype == DType::U64 => dtype,
        DTypeKind::Bool | DTypeKind::Signed | DTypeKind::Unsigned => DType::I64,
        _ => bail!(Type, "{dtype} has no such reduction"),
    })
}

fn write(
    out: &Tensor,
    selection: &Selection,
    updates: &Tensor,
    reduction: Reduction,
) -> Result<()> {
    use Reduction::*;
    let stretched = updates.broadcast_to(&selection.shape)?;
    if stretched.is_empty() {
        return Ok(());
    }
    let updates = if updates.len() == 1 { updates.clone() } else { stretched.contiguous()? };
    let job = Job { out, selection, updates: &updates };
    macro_rules! floats {
        ($type:ty) => {
            match reduction {
                Add => job.run(|a: $type, b| a + b),
                Multiply => job.run(|a: $type, b| a * b),
                Max => job.run(|a: $type, b| if b > a || b.is_nan() { b } else { a }),
                _ => job.run(|a: $type, b| if b < a || b.is_nan() { b } else { a }),
            }
        };
    }
    match (out.dtype(), reduction) {
        (dtype, None) => match_size!(dtype, T => job.run(|_, update: T| update)),
        (DType::F32, _) => floats!(f32),
        (DType::F64, _) => floats!(f64),
        (DType::C128, Add) => job.run(|a: [f64; 2], b| [a[0] + b[0], a[1] + b[1]]),
        (DType::C128, _) => job.run(|a: c128, b| a * b),
        (_, Add) => job.run(u64::wrapping_add),
        (_, Multiply) => job.run(u64::wrapping_mul),
        (DType::U64, Max) => job.run(u64::max),
        (DType::U64, Min) => job.run(u64::min),
        (_, Max) => job.run(i64::max),
        (_, Min) => job.run(i64::min),
    }
}

struct Job<'a> {
    out: &'a Tensor,
    selection: &'a Selection,
    /// One element for all, or row-major in the selection's shape.
    updates: &'a Tensor,
}

/// Runs of the destination, in order, for one thread.
struct Batch<'a> {
    /// Where each pick's slice starts, and how far into it these runs are.
    offsets: &'a [isize],
    shift: isize,
    /// Where the first run's updates are, and how far apart the runs' are.
    source: usize,
    source_step: usize,
    /// The thread writes the slices that start in the `share` elements from `own`.
    own: isize,
    share: usize,
    /// Each element is looked at first, since it may be another thread's or out of the caches.
    picky: bool,
}

impl Job<'_> {
    fn run<T: bytemuck::Pod + Sync>(&self, combine: impl Fn(T, T) -> T + Sync) -> Result<()> {
        let (updates, run) = (self.updates.slice::<T>(), self.selection.run);
        self.each_batch(&|&Batch { offsets, shift, source, source_step, own, share, picky }| {
            let out = self.out.as_ptr().cast::<T>().wrapping_offset(shift);
            let owns = |offset: isize| (offset.wrapping_sub(own) as usize) < share;
            // SAFETY: the selection checked that the element is in `out`. No other thread writes it.
            let update = |place: *mut T, value: T| unsafe { *place = combine(*place, value) };
            let value = |pick: usize| updates[source + pick * source_step];
            if run.size == 1 && !picky {
                for (pick, &offset) in offsets.iter().enumerate() {
                    update(out.wrapping_offset(offset), value(pick));
                }
            } else if run.size == 1 {
                // Another thread's elements go to a dummy, which is quicker than a branch.
                let mut dummies = [T::zeroed(); 16];
                let dummies = dummies.as_mut_ptr();
                let place = |pick: usize| {
                    let (real, dummy) =
                        (out.wrapping_offset(offsets[pick]), dummies.wrapping_add(pick % 16));
                    std::hint::select_unpredictable(owns(offsets[pick]), real, dummy)
                };
                (0..offsets.len()).for_each(|pick| select::prefetch(place(pick).cast()));
                (0..offsets.len()).for_each(|pick| update(place(pick), value(pick)));
            } else {
                for (pick, &offset) in offsets.iter().enumerate().filter(|(_, at)| owns(**at)) {
                    let (start, source) =
                        (out.wrapping_offset(offset), source + pick * source_step);
                    if run.strides == [1] && source_step > 0 {
                        let values = updates[source..][..run.size].iter().enumerate();
                        values.for_each(|(index, &value)| update(start.wrapping_add(index), value));
                        continue;
                    }
                    if run.strides == [1] {
                        let value = updates[0];
                        (0..run.size).for_each(|index| update(start.wrapping_add(index), value));
                        continue;
                    }
                    for index in 0..run.size {
                        let value = updates[(source + index).min(updates.len() - 1)];
                        update(start.wrapping_offset(index as isize * run.strides[0]), value);
                    }
                }
            }
        })
    }

    fn each_batch(&self, apply: &(dyn Fn(&Batch) + Sync)) -> Result<()> {
        let Self { out, selection, updates } = *self;
        let (size, len) = (out.dtype().size(), selection.slice_len());
        let (addresses, total) = (out.address_range(), selection.picks * len);
        let large = addresses.len().min(total.saturating_mul(size)) >= PARALLEL_BYTES;
        let lowest = (addresses.start as isize).wrapping_sub(out.as_ptr() as isize) / size as isize;
        let moves = usize::from(updates.len() > 1);
        let source_step = len * moves;
        let write = |picks: Range<usize>, own: isize, share: usize, picky: bool| {
            selection.visit(picks.start, picks.len(), &mut |first, offsets| {
                let runs = walk::offsets(&selection.slice, 0).take(selection.runs);
                for (run, [shift]) in runs.enumerate() {
                    let source = (first * len + run * selection.run.size) * moves;
                    apply(&Batch { offsets, shift, source, source_step, own, share, picky });
                    checkpoint(offsets.len() * selection.run.size)?;
                }
                Ok(())
            })
        };
        // Threads divide the picks where that keeps their writes apart, and else the destination.
        if selection.block <= selection.picks / MAX_THREADS {
            let each = selection.block * (ELEMENTS_PER_TASK / (selection.block * len)).max(1);
            return parallel::for_each(selection.picks.div_ceil(each), each * len, |task| {
                write(
                    task * each..selection.picks.min((task + 1) * each),
                    lowest,
                    usize::MAX,
                    false,
                )
            });
        }
        let parts = if large { parallel::threads().min(MAX_THREADS) } else { 1 };
        let share = (addresses.len() / size).div_ceil(parts);
        let picky = parts > 1 || large && cfg!(not(target_arch = "wasm32"));
        parallel::for_each(parts, total, |part| {
            write(0..selection.picks, lowest + (part * share) as isize, share, picky)
        })
    }
}
