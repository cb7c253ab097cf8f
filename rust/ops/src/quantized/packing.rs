//! Small codes as a stream of bits, the lowest first.

use tenvoy_tensor::prelude::*;

/// Each `group` codes below `radix` are the digits of one number of `width` bits.
#[derive(Clone, Copy)]
pub struct Packing {
    radix: u64,
    group: usize,
    width: usize,
}

impl Packing {
    pub fn of_bits(bits: usize) -> Self {
        Self { radix: 1 << bits, group: 1, width: bits }
    }

    /// Takes `bits`, or `radix` and `group_size`.
    fn take(attrs: &mut Attrs) -> Result<Self> {
        let given: [Option<usize>; 3] =
            [attrs.take("bits")?, attrs.take("radix")?, attrs.take("group_size")?];
        match given {
            [Some(bits @ 1..=8), None, None] => Ok(Self::of_bits(bits)),
            [None, Some(radix @ 2..=256), Some(group @ 1..64)] => {
                let count = (radix as i64).checked_pow(group as u32);
                let count = count
                    .ok_or_else(|| error!(Input, "{group} digits in base {radix} pass 63 bits"))?;
                Ok(Self { radix: radix as u64, group, width: (count - 1).ilog2() as usize + 1 })
            }
            _ => bail!(
                Input,
                "either bits, from 1 to 8, or radix, from 2 to 256, and group_size are required"
            ),
        }
    }

    fn words(self, count: usize, dtype: DType) -> Result<usize> {
        ensure!(
            matches!(dtype, DType::U8 | DType::U32),
            Type,
            "codes are packed in uint8 or uint32, not {dtype}"
        );
        let bits = (count.div_ceil(self.group) as u64).saturating_mul(self.width as u64);
        shape::size(bits.div_ceil(8 * dtype.size() as u64) as i64)
    }

    /// `count` codes along `axis`; with none, as many as the words hold.
    pub fn unpack(self, x: &Tensor, axis: i64, count: Option<usize>) -> Result<Tensor> {
        let axis = shape::axis(axis, x.rank())?;
        let words = x.shape()[axis];
        let count =
            count.unwrap_or(words.saturating_mul(8 * x.dtype().size()) / self.width * self.group);
        ensure!(
            self.words(count, x.dtype())? == words,
            Input,
            "{x:?} does not hold {count} codes along axis {axis}"
        );
        map_rows(x, axis, DType::U8, count, &|bytes, codes| {
            let (mut bytes, mut pending, mut held) = (bytes.iter(), 0u128, 0);
            for digits in codes.chunks_mut(self.group) {
                while held < self.width {
                    (pending, held) =
                        (pending | u128::from(*bytes.next().unwrap_or(&0)) << held, held + 8);
                }
                let mut number = pending as u64 & (u64::MAX >> (64 - self.width));
                (pending, held) = (pending >> self.width, held - self.width);
                if self.group == 1 {
                    digits[0] = number as u8;
                    continue;
                }
                digits.iter_mut().for_each(|digit| {
                    (*digit, number) = ((number % self.radix) as u8, number / self.radix)
                });
            }
            Ok(())
        })
    }

    pub fn pack(self, x: &Tensor, axis: i64, dtype: DType) -> Result<Tensor> {
        ensure!(x.dtype() == DType::U8, Type, "expected codes of uint8, got {x:?}");
        let axis = shape::axis(axis, x.rank())?;
        map_rows(x, axis, dtype, self.words(x.shape()[axis], dtype)?, &|codes, bytes| {
            let largest = codes.iter().copied().max().unwrap_or(0);
            ensure!(
                u64::from(largest) < self.radix,
                Input,
                "the code {largest} is not below {}",
                self.radix
            );
            let (mut groups, mut pending, mut held) = (codes.chunks(self.group), 0u128, 0);
            for byte in bytes {
                while held < 8 {
                    let digits = groups.next().unwrap_or_default();
                    let number = digits
                        .iter()
                        .rfold(0, |number, &digit| number * self.radix + u64::from(digit));
                    (pending, held) = (pending | u128::from(number) << held, held + self.width);
                }
                (*byte, pending, held) = (pending as u8, pending >> 8, held - 8);
            }
            Ok(())
        })
    }
}

type RowMap<'a> = dyn Fn(&[u8], &mut [u8]) -> Result<()> + Sync + 'a;

/// Turns the bytes of each row along `axis` into those of `len` elements of `dtype`.
fn map_rows(x: &Tensor, axis: usize, dtype: DType, len: usize, map: &RowMap) -> Result<Tensor> {
    let (last, rows) = (x.rank() - 1, x.moved_axis(axis, x.rank() - 1)?.contiguous()?);
    let mut out = Tensor::for_overwrite(dtype, &[&rows.shape()[..last], &[len]].concat())?;
    let (from, to) = (x.shape()[axis] * x.dtype().size(), len * dtype.size());
    parallel::for_chunks(out.bytes_mut(), to, 4, |start, out| {
        map(&rows.bytes()[start / to * from..][..from], out)
    })?;
    out.moved_axis(last, axis)
}

/// Codes along `axis` to words of `dtype`: ONNX's `Pack`.
pub fn pack_codes(attrs: &mut Attrs) -> Result<Op> {
    let (packing, axis, dtype) =
        (Packing::take(attrs)?, attrs.take_or("axis", -1)?, attrs.take_or("dtype", DType::U8)?);
    Op::new(move |args| packing.pack(args.tensor(0)?, axis, dtype))
}

/// Words along `axis` to `count` codes, or to as many as they hold.
pub fn unpack_codes(attrs: &mut Attrs) -> Result<Op> {
    let (packing, axis, count) =
        (Packing::take(attrs)?, attrs.take_or("axis", -1)?, attrs.take("count")?);
    Op::new(move |args| packing.unpack(args.tensor(0)?, axis, count))
}
