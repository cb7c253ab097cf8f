//! Random tensors. With a `seed`, each op gives the same values at every run and on every host;
//! without one, each run draws afresh.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tenvoy_kernels::random::{self as kernels, BLOCK, Stream};
use tenvoy_tensor::prelude::*;

use crate::elementwise::Program;

pub const OPS: &[Entry] = &[
    Entry::fresh("random_uniform", uniform).dtype(DTypeRule::Asked(&DTypeRule::Unknown)).random(),
    Entry::fresh("random_normal", normal).dtype(DTypeRule::Asked(&DTypeRule::Unknown)).random(),
    Entry::fresh("random_integers", integers).dtype(DTypeRule::Asked(&DTypeRule::Unknown)).random(),
];

/// Words to a task: whole blocks of either float type.
const TASK_WORDS: usize = 64 * BLOCK;

/// The attributes that every random op has.
struct Draw {
    shape: Vec<usize>,
    dtype: DType,
    seed: Option<i64>,
}

impl Draw {
    fn new(attrs: &mut Attrs, dtype: DType) -> Result<Self> {
        let (shape, seed) = (attrs.take("shape")?, attrs.take("seed")?);
        Ok(Self { shape, dtype: attrs.take_or("dtype", dtype)?, seed })
    }

    fn stream(&self) -> Stream {
        static UNSEEDED_DRAWS: AtomicU64 = AtomicU64::new(0);
        let fresh = || {
            let count = UNSEEDED_DRAWS.fetch_add(1, Relaxed);
            tenvoy_runtime::clock::seconds().to_bits() ^ count.reverse_bits()
        };
        Stream::new(self.seed.map_or_else(fresh, |seed| seed as u64))
    }

    /// A tensor of `dtype`, of 4 or 8 bytes, on words that `fill` writes from the given position.
    fn words(&self, dtype: DType, fill: &(dyn Fn(usize, &mut [u64]) + Sync)) -> Result<Tensor> {
        let count = shape::count(&self.shape)?;
        let words = count.next_multiple_of(BLOCK) / (8 / dtype.size());
        let mut words = Buffer::<u64>::for_overwrite(words)?;
        parallel::for_chunks(&mut words, TASK_WORDS, 1, |first, words| {
            fill(first, words);
            Ok(())
        })?;
        let mut bytes = words.into_bytes();
        bytes.truncate(count * dtype.size());
        Tensor::from_buffer(dtype, &self.shape, bytes)
    }

    /// Uniform numbers in [0, 1) or standard normal ones, times `scale`, plus `shift`.
    fn floats(&self, normal: bool, scale: f64, shift: f64) -> Result<Tensor> {
        let (dtype, stream) = (self.dtype, self.stream());
        ensure!(dtype.is_float(), Type, "{dtype} is not a float dtype");
        // Few enough that no value rounds up to 1.
        let bits = match dtype {
            DType::F16 if !normal => 11,
            DType::BF16 if !normal => 8,
            _ => 24,
        };
        let values = self.words(dtype.computed_as(), &|first, words| {
            stream.words(first, words);
            match dtype {
                DType::F64 => kernels::uniform_doubles(words),
                _ => kernels::uniform_singles(words, bits),
            }
            match dtype {
                _ if !normal => {}
                DType::F64 => kernels::normal_doubles(bytemuck::cast_slice_mut(words)),
                _ => kernels::normal_singles(bytemuck::cast_slice_mut(words)),
            }
        })?;
        if (scale, shift) != (1.0, 0.0) {
            let affine = Program::new(&[("multiply", &[0, 1]), ("add", &[3, 2])])?;
            let inputs = [&values, &Tensor::weak(scale)?, &Tensor::weak(shift)?];
            // SAFETY: `values` was just made, and has lent no slice.
            unsafe { affine.run_into(&inputs, &values)? };
        }
        values.cast(dtype)
    }
}

/// Floats from `low` to `high`, by default in [0, 1).
fn uniform(attrs: &mut Attrs) -> Result<Op> {
    let draw = Draw::new(attrs, DType::F32)?;
    let (low, high) = (attrs.take_or("low", 0.0)?, attrs.take_or("high", 1.0)?);
    Op::new(move |_| draw.floats(false, high - low, low))
}

/// Normal floats with `mean` and standard deviation `scale`.
fn normal(attrs: &mut Attrs) -> Result<Op> {
    let draw = Draw::new(attrs, DType::F32)?;
    let (mean, scale) = (attrs.take_or("mean", 0.0)?, attrs.take_or("scale", 1.0)?);
    Op::new(move |_| draw.floats(true, scale, mean))
}

/// Integers from `low` to below `high`. Both count modulo 2⁶⁴, so equal ones ask for any 64 bits.
fn integers(attrs: &mut Attrs) -> Result<Op> {
    let draw = Draw::new(attrs, DType::I64)?;
    let (low, high): (i64, i64) = (attrs.take_or("low", 0)?, attrs.take("high")?);
    ensure!(draw.dtype.kind() < DTypeKind::Float, Type, "{} is not an integer dtype", draw.dtype);
    Op::new(move |_| {
        let (stream, range) = (draw.stream(), high.wrapping_sub(low) as u64);
        let fill = |first, words: &mut _| stream.integers(first, low as u64, range, words);
        let wide = if draw.dtype == DType::U64 { DType::U64 } else { DType::I64 };
        draw.words(wide, &fill)?.cast(draw.dtype)
    })
}
