//! Views: the same memory under another shape.

use smallvec::smallvec;
use tenvoy_runtime::{Result, ensure};

use crate::{DType, Shape, Strides, Tensor, shape};

impl Tensor {
    /// Axis `i` of the result is axis `axes[i]` of this tensor.
    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.rank();
        let complete = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        ensure!(complete, Input, "{axes:?} is not an order of the axes of {:?}", self.shape());
        let shape = axes.iter().map(|&axis| self.shape()[axis]).collect();
        let strides = axes.iter().map(|&axis| self.strides()[axis]).collect();
        self.restrided(shape, strides, self.offset())
    }

    pub fn moved_axis(&self, from: usize, to: usize) -> Result<Self> {
        let mut axes: Shape = (0..self.rank()).filter(|&axis| axis != from).collect();
        axes.insert(to.min(axes.len()), from);
        self.permuted(&axes)
    }

    /// `len` positions along `axis`, from `start`, `step` apart.
    pub fn stepped(&self, axis: usize, start: usize, len: usize, step: isize) -> Result<Self> {
        let size = self.shape()[axis];
        let last = (start as i64).saturating_add((len as i64 - 1).saturating_mul(step as i64));
        let inside = len == 0 || (start < size && (0..size as i64).contains(&last));
        ensure!(inside, Index, "{len} positions from {start} do not fit an axis of size {size}");
        let (mut shape, mut strides) = (Shape::from(self.shape()), Strides::from(self.strides()));
        let offset = self.offset().wrapping_add_signed(strides[axis].wrapping_mul(start as isize));
        shape[axis] = len;
        strides[axis] *= if len > 1 { step } else { 1 };
        self.restrided(shape, strides, offset)
    }

    #[inline(never)]
    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        self.stepped(axis, start, len, 1)
    }

    /// One position along `axis`, without that axis.
    pub fn selected(&self, axis: usize, index: usize) -> Result<Self> {
        let (mut shape, mut strides) = (Shape::from(self.shape()), Strides::from(self.strides()));
        let (size, stride) = (shape.remove(axis), strides.remove(axis));
        ensure!(index < size, Index, "index {index} is out of range for an axis of size {size}");
        self.restrided(
            shape,
            strides,
            self.offset().wrapping_add_signed(stride.wrapping_mul(index as isize)),
        )
    }

    #[inline(never)]
    pub fn unsqueezed(&self, axis: usize) -> Result<Self> {
        let (mut shape, mut strides) = (Shape::from(self.shape()), Strides::from(self.strides()));
        shape.insert(axis, 1);
        strides.insert(axis, 0);
        self.restrided(shape, strides, self.offset())
    }

    /// Two different axes give way to a last one that steps along both.
    pub fn diagonal(&self, first: usize, second: usize) -> Result<Self> {
        let others = || (0..self.rank()).filter(|&axis| axis != first && axis != second);
        let mut shape: Shape = others().map(|axis| self.shape()[axis]).collect();
        let mut strides: Strides = others().map(|axis| self.strides()[axis]).collect();
        shape.push(self.shape()[first].min(self.shape()[second]));
        strides.push(self.strides()[first].wrapping_add(self.strides()[second]));
        self.restrided(shape, strides, self.offset())
    }

    /// As [`Self::diagonal`], but `offset` further along the second axis.
    pub fn shifted_diagonal(&self, first: usize, second: usize, offset: i64) -> Result<Self> {
        let shifted = if offset > 0 { second } else { first };
        let size = self.shape()[shifted];
        let skipped = offset.unsigned_abs().min(size as u64) as usize;
        self.narrowed(shifted, skipped, size - skipped)?.diagonal(first, second)
    }

    /// The strides that stretch this tensor to `target`.
    pub fn broadcast_strides(&self, target: &[usize]) -> Result<Strides> {
        let own = self.shape();
        shape::check_broadcast(own, target)?;
        let mut strides: Strides = smallvec![0; target.len() - own.len()];
        strides.extend(own.iter().zip(self.strides()).map(|(&n, &s)| if n == 1 { 0 } else { s }));
        Ok(strides)
    }

    #[inline(never)]
    pub fn broadcast_to(&self, target: &[usize]) -> Result<Self> {
        self.restrided(target.into(), self.broadcast_strides(target)?, self.offset())
    }

    /// A view where the strides allow one, else a copy.
    #[inline(never)]
    pub fn reshaped(&self, target: &[usize]) -> Result<Self> {
        match self.reshaped_view(target)? {
            Some(view) => Ok(view),
            None => self.copied()?.restrided(target.into(), shape::row_major(target), 0),
        }
    }

    pub fn reshaped_view(&self, target: &[usize]) -> Result<Option<Self>> {
        let own = self.shape();
        ensure!(shape::count(target)? == self.len(), Input, "cannot reshape {own:?} to {target:?}");
        if self.is_contiguous() {
            return self
                .restrided(target.into(), shape::row_major(target), self.offset())
                .map(Some);
        }
        // From the innermost axis out, each new axis must divide a run of evenly spaced elements.
        let mut axes = own.iter().zip(self.strides()).rev().filter(|(size, _)| **size != 1);
        let mut strides: Strides = smallvec![0; target.len()];
        let (mut run, mut step) = (1, 0);
        for (stride, &size) in strides.iter_mut().zip(target).rev() {
            while run % size != 0 {
                let Some((&next_size, &next_step)) = axes.next() else { return Ok(None) };
                if run == 1 {
                    step = next_step;
                } else if next_step != step.wrapping_mul(run as isize) {
                    return Ok(None);
                }
                run *= next_size;
            }
            *stride = step;
            (run, step) = (run / size, step.wrapping_mul(size as isize));
        }
        self.restrided(target.into(), strides, self.offset()).map(Some)
    }

    /// A complex tensor as a real one, with a last axis for the two parts.
    pub fn complex_parts(&self) -> Result<Self> {
        let shape = self.shape().iter().copied().chain([2]).collect();
        let strides = self.strides().iter().map(|step| step.wrapping_mul(2)).chain([1]).collect();
        Self::new(self.storage().clone(), self.dtype().real(), shape, strides, 2 * self.offset())
    }

    /// The same bits as another dtype of the same size.
    pub fn reinterpreted(&self, dtype: DType) -> Result<Self> {
        let own = self.dtype();
        ensure!(dtype.size() == own.size(), Type, "{own} and {dtype} differ in size");
        let (shape, strides) = (self.shape().into(), self.strides().into());
        Self::new(self.storage().clone(), dtype, shape, strides, self.offset())
    }
}
