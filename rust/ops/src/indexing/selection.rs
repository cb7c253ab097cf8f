//! Which elements a gather reads or a scatter writes.

use smallvec::SmallVec;
use tenvoy_kernels::select;
use tenvoy_tensor::prelude::*;
use tenvoy_tensor::walk::{self, Axes, Axis};

use super::as_indices;

/// Offsets are worked out this many at a time, and stay in the nearest cache.
const BATCH: usize = 512;

/// A list of picks, each the start of a slice of the data that has the same layout.
pub struct Selection {
    /// The picks' axes, then the slice's.
    pub shape: Shape,
    pub picks: usize,
    /// Picks in different blocks of this many never address the same element.
    pub block: usize,
    /// The slice is `runs` runs along `run`, at the offsets that `slice` walks.
    pub slice: Axes<1>,
    pub runs: usize,
    pub run: Axis<1>,
    indices: Tensor,
    /// The outer axes, each with its stride in the data and its stride in the indices.
    outer: Axes<2>,
    inner: Axis<2>,
    /// The axes of the data that a pick's indices address, `index_step` apart in the indices.
    addressed: SmallVec<[Axis<1>; 4]>,
    index_step: isize,
}

fn data_axis(x: &Tensor, axis: usize) -> Axis<1> {
    Axis { size: x.shape()[axis], strides: [x.strides()[axis]] }
}

/// Indices as int32 or int64.
fn readable(indices: &Tensor) -> Result<Tensor> {
    if indices.dtype() == DType::I32 { Ok(indices.clone()) } else { as_indices(indices) }
}

impl Selection {
    /// Whole positions of `axis`. The first `batch` axes of the data and the indices are paired.
    pub fn along(x: &Tensor, indices: &Tensor, axis: usize, batch: usize) -> Result<Self> {
        let indices = readable(indices)?;
        ensure!(batch <= axis, Input, "axis {axis} is one of the {batch} batch axes");
        check_batch(x, &indices, batch, indices.rank())?;
        let mut picks = Axes::<2>::new();
        for at in 0..axis {
            let paired = if at < batch { indices.strides()[at] } else { 0 };
            picks.push(Axis { size: x.shape()[at], strides: [x.strides()[at], paired] });
        }
        for at in batch..indices.rank() {
            picks.push(Axis { size: indices.shape()[at], strides: [0, indices.strides()[at]] });
        }
        Self::new(x, indices, picks, axis..axis + 1, axis + 1)
    }

    /// One element for each index: its own position, but for `axis`.
    pub fn elements(x: &Tensor, indices: &Tensor, axis: usize) -> Result<Self> {
        let indices = readable(indices)?;
        let (own, sizes) = (x.shape(), indices.shape());
        let fits =
            own.len() == sizes.len() && (0..own.len()).all(|at| at == axis || sizes[at] <= own[at]);
        ensure!(fits, Input, "indices of shape {sizes:?} do not fit {own:?} along axis {axis}");
        let pick = |at: usize| Axis {
            size: sizes[at],
            strides: [if at == axis { 0 } else { x.strides()[at] }, indices.strides()[at]],
        };
        let picks = (0..own.len()).map(pick).collect();
        Self::new(x, indices, picks, axis..axis + 1, x.rank())
    }

    /// The last axis of the indices holds coordinates in the axes after the `batch` paired ones.
    pub fn coordinates(x: &Tensor, indices: &Tensor, batch: usize) -> Result<Self> {
        let indices = readable(indices)?;
        let Some((&depth, sizes)) = indices.shape().split_last() else {
            bail!(Input, "the indices need an axis of coordinates")
        };
        check_batch(x, &indices, batch, sizes.len())?;
        let fits = depth <= x.rank() - batch;
        ensure!(fits, Index, "{depth} coordinates are too many for shape {:?}", x.shape());
        let pick = |at: usize| Axis {
            size: sizes[at],
            strides: [if at < batch { x.strides()[at] } else { 0 }, indices.strides()[at]],
        };
        let picks = (0..sizes.len()).map(pick).collect();
        Self::new(x, indices, picks, batch..batch + depth, batch + depth)
    }

    fn new(
        x: &Tensor,
        indices: Tensor,
        mut picks: Axes<2>,
        addressed: std::ops::Range<usize>,
        first_sliced: usize,
    ) -> Result<Self> {
        let sliced = &x.shape()[first_sliced..];
        let shape: Shape =
            picks.iter().map(|axis| axis.size).chain(sliced.iter().copied()).collect();
        shape::count(&shape)?;
        let count = picks.iter().map(|axis| axis.size).product();
        let shared = picks.iter().skip_while(|axis| axis.size == 1 || axis.strides[0] != 0);
        let block = shared.map(|axis| axis.size).product();
        picks.retain(|axis| axis.size != 1);
        let mut outer = walk::merged(picks);
        let mut slice = walk::merged(walk::axes(sliced, [&x.strides()[first_sliced..]]));
        Ok(Self {
            shape,
            picks: count,
            block,
            run: slice.pop().unwrap_or(Axis { size: 1, strides: [1] }),
            runs: slice.iter().map(|axis| axis.size).product(),
            slice,
            inner: outer.pop().unwrap_or(Axis::UNIT),
            outer,
            addressed: addressed.map(|axis| data_axis(x, axis)).collect(),
            index_step: indices.strides().last().copied().unwrap_or(0),
            indices,
        })
    }

    pub fn slice_len(&self) -> usize {
        self.runs * self.run.size
    }

    /// Calls `visit(first pick, offsets in the data)` on batches of `count` picks from `first`.
    /// Each offset is checked to start a slice within the data.
    pub fn visit(
        &self,
        first: usize,
        count: usize,
        visit: &mut dyn FnMut(usize, &[isize]) -> Result<()>,
    ) -> Result<()> {
        if count <= 8 {
            return self.visit_in(first, count, [&mut [0; 8], &mut [0; 8]], &mut [0; 8], visit);
        }
        self.visit_in(first, count, [&mut [0; BATCH], &mut [0; BATCH]], &mut [0; BATCH], visit)
    }

    fn visit_in(
        &self,
        first: usize,
        count: usize,
        [offsets, places]: [&mut [isize]; 2],
        scratch: &mut [i64],
        visit: &mut dyn FnMut(usize, &[isize]) -> Result<()>,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let (Axis { size: width, strides: [data_step, place_step] }, end) =
            (self.inner, first + count);
        let origin = self.indices.offset() as isize;
        let mut lines = walk::offsets(&self.outer, first / width);
        let (mut line, mut column, mut pick) =
            (lines.next().unwrap_or([0; 2]), first % width, first);
        while pick < end {
            // A long line of adjacent indices is read where it lies.
            let direct = place_step == 1 && width >= 64;
            let len = offsets.len().min(end - pick).min(if direct { width - column } else { end });
            let mut filled = 0;
            while filled < len {
                let part = (len - filled).min(width - column);
                let fill = |slots: &mut [isize], start: isize, step: isize| {
                    let mut next = start + column as isize * step;
                    for slot in slots {
                        *slot = next;
                        next = next.wrapping_add(step);
                    }
                };
                fill(&mut offsets[filled..][..part], line[0], data_step);
                fill(
                    &mut places[filled..][..if direct { 1 } else { part }],
                    origin + line[1],
                    place_step,
                );
                (filled, column) = (filled + part, column + part);
                if column == width {
                    (line, column) = (lines.next().unwrap_or([0; 2]), 0);
                }
            }
            for (coordinate, &Axis { size, strides: [stride] }) in self.addressed.iter().enumerate()
            {
                let shift = coordinate as isize * self.index_step;
                let places = &places[..if direct { 1 } else { len }];
                let indices = match self.indices.dtype() {
                    DType::I32 => widened::<i32>(&self.indices, places, shift, &mut scratch[..len]),
                    _ if direct => &self.indices.memory()[(places[0] + shift) as usize..][..len],
                    _ => widened::<i64>(&self.indices, places, shift, &mut scratch[..len]),
                };
                if let Some(index) = select::add_indices(&mut offsets[..len], indices, size, stride)
                {
                    bail!(Index, "index {index} is out of range for an axis of size {size}");
                }
            }
            visit(pick, &offsets[..len])?;
            checkpoint(len)?;
            pick += len;
        }
        Ok(())
    }

    /// Fails if an index is out of range.
    pub fn check(&self) -> Result<()> {
        const PICKS_PER_TASK: usize = 1 << 14;
        parallel::for_each(self.picks.div_ceil(PICKS_PER_TASK), PICKS_PER_TASK, |task| {
            let first = task * PICKS_PER_TASK;
            self.visit(first, PICKS_PER_TASK.min(self.picks - first), &mut |_, _| Ok(()))
        })
    }
}

/// Fills `out` with the indices at `places` plus `shift`, or from the only place on.
fn widened<'a, T: Element>(
    indices: &Tensor,
    places: &[isize],
    shift: isize,
    out: &'a mut [i64],
) -> &'a [i64] {
    let memory = indices.memory::<T>();
    if let &[first] = places {
        let adjacent = &memory[(first + shift) as usize..];
        out.iter_mut().zip(adjacent).for_each(|(out, index)| *out = index.to_i64());
    } else {
        for (out, place) in out.iter_mut().zip(places) {
            *out = memory[(place + shift) as usize].to_i64();
        }
    }
    out
}

fn check_batch(x: &Tensor, indices: &Tensor, batch: usize, limit: usize) -> Result<()> {
    let (own, sizes) = (x.shape(), indices.shape());
    let paired = batch <= limit.min(own.len()) && own[..batch] == sizes[..batch];
    ensure!(
        paired,
        Input,
        "{own:?} and indices of shape {sizes:?} do not share {batch} batch axes"
    );
    Ok(())
}
