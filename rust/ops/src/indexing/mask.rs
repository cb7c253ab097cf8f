//! Ops between masks and indices.

use tenvoy_kernels::select;
use tenvoy_tensor::prelude::*;

use super::gathered;

const BYTES_PER_TASK: usize = 1 << 15;

/// A mask in pieces, each of which knows where its picks go.
struct Counted {
    mask: Tensor,
    /// The set elements before each piece, and then in all.
    before: Buffer<usize>,
}

impl Counted {
    fn new(mask: &Tensor) -> Result<Self> {
        let mask = mask.contiguous_as(DType::Bool)?;
        let mut before = Buffer::zeroed(mask.len().div_ceil(BYTES_PER_TASK) + 1)?;
        parallel::for_chunks(&mut before[1..], 1, BYTES_PER_TASK / 32, |index, count| {
            count[0] = select::count_set(piece(&mask, index));
            Ok(())
        })?;
        (1..before.len()).for_each(|index| before[index] += before[index - 1]);
        Ok(Self { mask, before })
    }

    fn total(&self) -> usize {
        self.before[self.before.len() - 1]
    }

    /// Runs `task(position of the piece, piece, its picks)`.
    fn each(&self, task: &(dyn Fn(usize, &[u8], std::ops::Range<usize>) + Sync)) -> Result<()> {
        parallel::for_each(self.before.len() - 1, BYTES_PER_TASK / 4, |index| {
            let picks = self.before[index]..self.before[index + 1];
            task(index * BYTES_PER_TASK, piece(&self.mask, index), picks);
            Ok(())
        })
    }
}

fn piece(mask: &Tensor, index: usize) -> &[u8] {
    let rest = &mask.bytes()[index * BYTES_PER_TASK..];
    &rest[..rest.len().min(BYTES_PER_TASK)]
}

/// The coordinates of the elements that are not zero, as int64 of shape [rank, count].
pub fn nonzero(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| coordinates(args.tensor(0)?, args.tensor(0)?.shape()))
}

/// The row-major positions of the elements that are not zero.
pub fn flat_nonzero(mask: &Tensor) -> Result<Tensor> {
    coordinates(mask, &[mask.len()])?.selected(0, 0)
}

fn coordinates(mask: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    let counted = Counted::new(mask)?;
    let total = counted.total();
    Tensor::build(&[sizes.len(), total], |out: &mut [i64]| {
        let out = parallel::Disjoint::new(out);
        counted.each(&|first, piece, picks| {
            // SAFETY: each piece has its own part of every row.
            let row = |axis: usize| unsafe { out.slice(axis * total + picks.start, picks.len()) };
            select::positions(piece, first, row(sizes.len() - 1));
            for axis in (1..sizes.len()).rev() {
                // The positions ascend, so most share their quotient with the one before.
                let (size, mut quotient, mut start) = (sizes[axis] as i64, 0, 0i64);
                for (position, outer) in row(axis).iter_mut().zip(row(axis - 1)) {
                    if position.wrapping_sub(start) >= size {
                        quotient = *position / size;
                        start = quotient * size;
                    }
                    (*position, *outer) = (position.wrapping_sub(start), quotient);
                }
            }
        })
    })
}

/// Keeps the positions of `axis`, or of the flattened input, where the mask is true. A short mask
/// is false for the rest.
pub fn compress(attrs: &mut Attrs) -> Result<Op> {
    let axis: Option<i64> = attrs.take("axis")?;
    Op::new(move |args| {
        let (x, mask) = (args.tensor(0)?, args.tensor(1)?);
        ensure!(mask.rank() == 1, Input, "the mask must be a vector, not {:?}", mask.shape());
        match axis {
            Some(axis) => compressed(x, mask, shape::axis(axis, x.rank())?),
            None => compressed(&x.reshaped(&[x.len()])?, mask, 0),
        }
    })
}

/// The elements where a mask of the same shape is true, as a vector.
pub fn masked(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let (x, mask) = (args.tensor(0)?, args.tensor(1)?);
        ensure!(x.shape() == mask.shape(), Index, "the mask {mask:?} does not fit {x:?}");
        compressed(&x.contiguous()?.reshaped(&[x.len()])?, mask, 0)
    })
}

pub fn compressed(x: &Tensor, mask: &Tensor, axis: usize) -> Result<Tensor> {
    if x.rank() > 1 || mask.len() > x.len() || !x.is_contiguous() {
        return gathered(x, &flat_nonzero(mask)?, axis, 0);
    }
    let (counted, size) = (Counted::new(mask)?, x.dtype().size());
    let mut out = Tensor::for_overwrite(x.dtype(), &[counted.total()])?;
    let parts = parallel::Disjoint::new(out.bytes_mut());
    counted.each(&|first, piece, picks| {
        // SAFETY: each piece has its own part.
        let part = unsafe { parts.slice(picks.start * size, picks.len() * size) };
        select::compress(size, &x.bytes()[first * size..][..piece.len() * size], piece, part);
    })?;
    Ok(out)
}

/// A new `axis` of `depth` flags, true at each index. An index out of range sets none; so does a
/// negative one, unless `wrap_negative`.
pub fn one_hot(attrs: &mut Attrs) -> Result<Op> {
    let depth = shape::size(attrs.take::<Tensor>("depth")?.item()?)?;
    let axis: i64 = attrs.take_or("axis", -1)?;
    let wrap = attrs.take_or("wrap_negative", false)?;
    Op::new(move |args| {
        let indices = args.tensor(0)?.contiguous_as(DType::I64)?;
        let axis = shape::axis(axis, indices.rank() + 1)?;
        let mut sizes = Shape::from(indices.shape());
        let inner = sizes[axis..].iter().product::<usize>().max(1);
        sizes.insert(axis, depth);
        let mut out = Tensor::zeros(DType::Bool, &sizes)?;
        let planes = out.bytes_mut().chunks_mut((depth * inner).max(1));
        for (plane, indices) in planes.zip(indices.slice::<i64>().chunks(inner)) {
            for (column, &index) in indices.iter().enumerate() {
                let index = if wrap && index < 0 { index + depth as i64 } else { index };
                if (0..depth as i64).contains(&index) {
                    plane[index as usize * inner + column] = 1;
                }
            }
            checkpoint(inner)?;
        }
        Ok(out)
    })
}
