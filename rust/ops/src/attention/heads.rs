//! Checks the operands of attention, and cuts it into tasks by head and by block of queries.

use smallvec::SmallVec;
use tenvoy_kernels::attention::{Adjustment, FEW_QUERIES, Grid, Head, Undefined};
use tenvoy_kernels::number::Number;
use tenvoy_kernels::vecmath::Real;
use tenvoy_tensor::prelude::*;

/// Each task packs the keys and values anew, which this many queries make negligible.
const TASK_QUERIES: usize = 768;
/// A decoding step has few heads to share among threads, so their keys are cut into parts this long.
const TASK_KEYS: usize = 256;

/// [`Adjustment`] for all heads.
pub enum ScoreStep {
    Multiply(f64),
    Cap(f64),
    Add(Tensor),
    Replace(Tensor, bool, f64),
}

pub struct Attention<'a> {
    operands: [&'a Tensor; 3],
    /// How many query heads share each head of the operand.
    groups: [usize; 3],
    steps: Vec<ScoreStep>,
    /// The axes before each matrix, the last of which is the heads.
    pub batch: Shape,
    /// Queries, keys, depth and width.
    pub dims: [usize; 4],
    pub scale: f64,
    pub causal_offset: Option<i64>,
    /// A query sees only the last this many of the keys that `causal_offset` leaves it.
    pub window: Option<usize>,
    /// `[heads, 1, 1]`: the score of one more key, whose value is zero.
    pub sinks: Option<Tensor>,
    pub undefined: Undefined,
}

impl<'a> Attention<'a> {
    /// Batch axes broadcast. If `grouped`, the last of them may also be a divisor of the queries'.
    pub fn new(operands: [&'a Tensor; 3], steps: Vec<ScoreStep>, grouped: bool) -> Result<Self> {
        let [q, k, v] = operands.map(Tensor::shape);
        let mismatch = || error!(Input, "queries {q:?}, keys {k:?} and values {v:?} do not fit");
        let (&[.., queries, depth], &[.., keys, key_depth], &[.., rows, width]) = (q, k, v) else {
            return Err(mismatch());
        };
        if (key_depth, rows) != (depth, keys) {
            return Err(mismatch());
        }
        let mut batch = Shape::from(&q[..q.len() - 2]);
        let mut groups = [1; 3];
        for (shape, group) in [k, v].into_iter().zip(&mut groups[1..]) {
            let mut own = Shape::from(&shape[..shape.len() - 2]);
            if let (Some(shared), &[.., heads, _, _], true) = (own.last_mut(), q, grouped)
                && (2..heads).contains(shared)
                && heads % *shared == 0
            {
                (*group, *shared) = (heads / *shared, heads);
            }
            batch = shape::broadcast(&batch, &own).map_err(|_| mismatch())?;
        }
        let scores = [&batch[..], &[queries, keys]].concat();
        for step in &steps {
            if let ScoreStep::Add(mask) | ScoreStep::Replace(mask, ..) = step {
                mask.broadcast_strides(&scores)?;
            }
        }
        let (dims, undefined) = ([queries, keys, depth, width], Undefined::Nan);
        Ok(Self {
            operands,
            groups,
            steps,
            batch,
            dims,
            scale: 1.0,
            causal_offset: None,
            window: None,
            sinks: None,
            undefined,
        })
    }

    /// `dtype` is float32 or float64.
    pub fn run(mut self, dtype: DType) -> Result<Tensor> {
        let [queries, keys, _, width] = self.dims;
        let shape = [&self.batch[..], &[queries, width]].concat();
        if keys == 0 || shape.contains(&0) {
            return Tensor::zeros(dtype, &shape);
        }
        let sees_all = self.causal_offset.is_none_or(|offset| offset >= keys as i64 - 1)
            && self.window.is_none_or(|window| window >= keys);
        if let [_, group @ (2..), of_values] = self.groups
            && (queries, group, sees_all) == (1, of_values, true)
        {
            return self.run_by_groups(group, dtype)?.reshaped(&shape);
        }
        for step in &mut self.steps {
            match step {
                ScoreStep::Add(mask) => *mask = with_contiguous_rows(&mask.cast(dtype)?, keys)?,
                ScoreStep::Replace(flags, ..) => *flags = with_contiguous_rows(flags, keys)?,
                _ => {}
            }
        }
        self.sinks = self.sinks.map(|sinks| forwards(sinks.cast(dtype)?)).transpose()?;
        // Heads lie side by side in memory, so that merging them afterwards is a view.
        let mut order: Shape = (0..shape.len()).collect();
        if let [_, .., heads, length, _] = &mut order[..] {
            std::mem::swap(heads, length);
        }
        let stored: Shape = order.iter().map(|&axis| shape[axis]).collect();
        let mut out = Tensor::for_overwrite(dtype, &stored)?;
        let strides: Strides = order.iter().map(|&axis| out.strides()[axis]).collect();
        match dtype {
            DType::F32 => self.fill::<f32>(out.slice_mut(), &strides)?,
            _ => self.fill::<f64>(out.slice_mut(), &strides)?,
        }
        out.permuted(&order)
    }

    /// Takes the single queries of heads that share keys and values as the queries of one head.
    fn run_by_groups(mut self, group: usize, dtype: DType) -> Result<Tensor> {
        let as_rows = |x: &Tensor| match *x.shape() {
            [ref outer @ .., heads @ (2..), 1, last] => {
                x.reshaped(&[outer, &[heads / group, group, last]].concat())
            }
            _ => Ok(x.clone()),
        };
        for step in &mut self.steps {
            if let ScoreStep::Add(mask) | ScoreStep::Replace(mask, ..) = step {
                *mask = as_rows(mask)?;
            }
        }
        let sinks = self.sinks.as_ref().map(as_rows).transpose()?;
        let Self { operands: [q, k, v], steps, scale, undefined, .. } = self;
        let q = as_rows(q)?;
        Attention { scale, undefined, sinks, ..Attention::new([&q, k, v], steps, false)? }
            .run(dtype)
    }

    fn fill<T: Element + Number + Real>(&self, out: &mut [T], strides: &[isize]) -> Result<()> {
        let [queries, keys, depth, width] = self.dims;
        // A cache in float16 is widened a block at a time, which spares a copy of it all.
        let is_half = |x: &&Tensor| x.dtype() == DType::F16 && x.strides().last() == Some(&1);
        let in_halves = T::HOT
            && self.undefined != Undefined::ZeroWeights
            && self.operands[1..].iter().all(is_half);
        let stored = if in_halves { DType::F16 } else { T::DTYPE };
        let [q, k, v] = self.operands;
        let [q, k, v] =
            [(q, T::DTYPE), (k, stored), (v, stored)].map(|(x, to)| forwards(x.cast(to)?));
        let operands = [q?, k?, v?];
        let blocks = queries.div_ceil(TASK_QUERIES);
        let height = queries.div_ceil(blocks);
        let out = parallel::Disjoint::new(out);
        // Calls `job` with a block of one head's queries, and where its first result goes.
        let with_head = |task: usize, job: &mut dyn FnMut(&Head<T>, usize) -> Result<()>| {
            let (mut rest, top) = (task / blocks, task % blocks * height);
            let mut index = self.batch.clone();
            for size in index.iter_mut().rev() {
                (*size, rest) = (rest % *size, rest / *size);
            }
            let adjustment = |step| match step {
                &ScoreStep::Multiply(factor) => Adjustment::Multiply(T::of(factor)),
                &ScoreStep::Cap(cap) => Adjustment::Cap(T::of(cap)),
                ScoreStep::Add(mask) => Adjustment::Add(grid(mask, &index, 1, top)),
                &ScoreStep::Replace(ref flags, when, value) => Adjustment::Replace {
                    flags: grid(flags, &index, 1, top),
                    when,
                    value: T::of(value),
                },
            };
            let adjustments: SmallVec<[_; 2]> = self.steps.iter().map(adjustment).collect();
            let operand = |i: usize| match i {
                0 => grid(&operands[0], &index, 1, top),
                _ if in_halves => Grid { data: &[], strides: [0; 2] },
                _ => grid(&operands[i], &index, self.groups[i], 0),
            };
            let halves = || [1, 2].map(|i| grid(&operands[i], &index, self.groups[i], 0));
            let head = Head {
                operands: std::array::from_fn(operand),
                halves: in_halves.then(halves),
                dims: [height.min(queries - top), keys, depth, width],
                scale: T::of(self.scale),
                adjustments: &adjustments,
                causal_offset: self.causal_offset.map(|offset| offset.saturating_add(top as i64)),
                window: self.window,
                sinks: self.sinks.as_ref().map(|sinks| grid(sinks, &index, 1, top)),
                undefined: self.undefined,
            };
            let place = index.iter().chain([&top]).zip(strides);
            job(&head, place.map(|(index, &stride)| index * stride as usize).sum())
        };
        let finish = |head: &Head<T>, partials: &mut [T], start| {
            // SAFETY: each block of queries of each head is finished once.
            unsafe { head.finish(partials, out, start, strides[self.batch.len()] as usize) };
            Ok(())
        };
        let tasks = self.batch.iter().product::<usize>() * blocks;
        // The 24 stands for loading or packing a key, which costs as much as that many queries.
        let work =
            |keys: usize| keys.saturating_mul(depth + width + 32).saturating_mul(height + 24) / 32;
        if queries > FEW_QUERIES || keys <= TASK_KEYS {
            return parallel::for_each(tasks, work(keys), |task| {
                with_head(task, &mut |head, start| {
                    let mut partial = Buffer::for_overwrite(Head::<T>::partial_len(head.dims))?;
                    head.accumulate(0..keys, &mut partial)?;
                    finish(head, &mut partial, start)
                })
            });
        }
        let (parts, len) = (keys.div_ceil(TASK_KEYS), Head::<T>::partial_len(self.dims));
        let mut partials = Buffer::for_overwrite(shape::count(&[tasks, parts, len])?)?;
        parallel::for_chunks(&mut partials, len, work(TASK_KEYS) / len, |start, partial| {
            let (task, part) = (start / len / parts, start / len % parts);
            let [first, end] = [part, part + 1].map(|part| (part * TASK_KEYS).min(keys));
            with_head(task, &mut |head, _| head.accumulate(first..end, partial))
        })?;
        parallel::for_chunks(&mut partials, parts * len, 1, |start, partials| {
            with_head(start / len / parts, &mut |head, start| finish(head, partials, start))
        })
    }
}

fn forwards(tensor: Tensor) -> Result<Tensor> {
    if tensor.strides().iter().any(|&stride| stride < 0) { tensor.copied() } else { Ok(tensor) }
}

/// The mask with at least two axes, the last of `keys` neighbouring elements.
fn with_contiguous_rows(mask: &Tensor, keys: usize) -> Result<Tensor> {
    let mut shape = Shape::from(mask.shape());
    shape.pop();
    shape.extend(shape.is_empty().then_some(1).into_iter().chain([keys]));
    let mask = mask.broadcast_to(&shape)?;
    if mask.strides()[shape.len() - 1] == 1 { forwards(mask) } else { mask.copied() }
}

/// The matrix of `tensor` at a broadcast batch `index`, from row `top` on.
fn grid<'a, T: bytemuck::Pod>(
    tensor: &'a Tensor,
    index: &[usize],
    group: usize,
    top: usize,
) -> Grid<'a, T> {
    let step = |(&size, &stride): (&usize, &isize)| if size == 1 { 0 } else { stride as usize };
    let mut steps = tensor.shape().iter().zip(tensor.strides()).rev().map(step);
    let [across, down] = [(); 2].map(|()| steps.next().unwrap_or(0));
    let positions =
        index.iter().rev().enumerate().map(|(axis, &i)| if axis == 0 { i / group } else { i });
    let start = tensor.offset()
        + top * down
        + positions.zip(steps).map(|(i, step)| i * step).sum::<usize>();
    Grid { data: tensor.memory().get(start..).unwrap_or_default(), strides: [down, across] }
}
