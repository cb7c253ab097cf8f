//! Finds values among constant keys.

use tenvoy_tensor::prelude::*;

/// An open-addressed table from numbers to their positions in a list. Of equal keys the last
/// counts, and NaN equals NaN.
pub struct Keys {
    /// A key and its position plus one, or zeros.
    slots: Buffer<[i64; 2]>,
    len: usize,
    floats: bool,
}

impl Keys {
    pub fn new(keys: &Tensor) -> Result<Self> {
        let slots =
            Buffer::zeroed(keys.len().saturating_mul(2).clamp(2, 1 << 30).next_power_of_two())?;
        ensure!(keys.len() < slots.len(), Input, "there are too many keys");
        let mut this = Self { slots, len: keys.len(), floats: keys.dtype().is_float() };
        for (position, &key) in (1..).zip(this.codes(keys)?.slice::<i64>()) {
            let slot = this.slot(key)?;
            this.slots[slot] = [key, position];
        }
        Ok(this)
    }

    pub fn count(&self) -> usize {
        self.len
    }

    /// Integers that are equal where the values are.
    fn codes(&self, values: &Tensor) -> Result<Tensor> {
        if !self.floats {
            return values.contiguous_as(DType::I64);
        }
        let values = values.contiguous_as(DType::F64)?;
        let code = |x: f64| if x.is_nan() { -1 } else { (x + 0.0).to_bits() as i64 };
        let floats = values.slice();
        Tensor::from_buffer(
            DType::I64,
            values.shape(),
            Buffer::from_fn(floats.len(), |i| code(floats[i]))?,
        )
    }

    #[inline]
    fn slot(&self, key: i64) -> Result<usize> {
        let mixed = (key as u64 ^ key as u64 >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (mixed >> (64 - self.slots.len().trailing_zeros())) as usize;
        while self.slots[slot][1] != 0 && self.slots[slot][0] != key {
            slot = (slot + 1) & (self.slots.len() - 1);
            checkpoint(1)?;
        }
        Ok(slot)
    }

    #[inline]
    pub fn position(&self, key: i64) -> Result<Option<usize>> {
        Ok((self.slots[self.slot(key)?][1] as usize).checked_sub(1))
    }

    /// Where each value is; one that is no key gets the number of keys.
    pub fn positions(&self, values: &Tensor) -> Result<Tensor> {
        let codes = self.codes(values)?;
        Tensor::build(values.shape(), |out: &mut [i64]| {
            parallel::for_chunks(out, 4096, 4, |start, out| {
                for (out, &code) in out.iter_mut().zip(&codes.slice()[start..]) {
                    *out = self.position(code)?.unwrap_or(self.len) as i64;
                }
                Ok(())
            })
        })
    }
}

/// Each element's position in `keys`. One that is not there gets their count, or with `strict` is
/// an error.
pub fn lookup(attrs: &mut Attrs) -> Result<Op> {
    let (keys, strict) = (Keys::new(&attrs.take("keys")?)?, attrs.take_or("strict", false)?);
    Op::new(move |args| {
        let positions = keys.positions(args.tensor(0)?)?;
        let unknown = || positions.slice::<i64>().iter().position(|&at| at == keys.len as i64);
        match strict.then(unknown).flatten() {
            Some(index) => {
                bail!(Input, "element {index} is not one of the {} categories", keys.len)
            }
            None => Ok(positions),
        }
    })
}
