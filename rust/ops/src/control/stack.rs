//! Tensors of one shape, stacked as they come in memory that doubles.

use tenvoy_tensor::prelude::*;

pub struct Stack {
    items: Tensor,
    len: usize,
}

impl Stack {
    /// `empty` is the result if nothing is pushed.
    pub fn new(empty: &Tensor) -> Self {
        Self { items: empty.clone(), len: 0 }
    }

    pub fn push(&mut self, item: &Tensor) -> Result<()> {
        if self.len > 0 {
            let first = self.items.selected(0, 0)?;
            let same = item.dtype() == first.dtype() && item.shape() == first.shape();
            ensure!(same, Input, "cannot stack one trip's {item:?} on another's {first:?}");
        }
        if self.len == 0 || self.len == self.items.shape()[0] {
            let mut sizes = Shape::from(item.shape());
            sizes.insert(0, self.len.saturating_mul(2).max(1));
            let mut larger = Tensor::for_overwrite(item.dtype(), &sizes)?;
            if self.len > 0 {
                larger.fill_part(|larger| larger.narrowed(0, 0, self.len), &self.items)?;
            }
            self.items = larger;
        }
        self.len += 1;
        self.items.fill_part(|items| items.selected(0, self.len - 1), item)
    }

    pub fn finish(self) -> Result<Tensor> {
        if self.len == 0 { Ok(self.items) } else { self.items.narrowed(0, 0, self.len) }
    }
}
