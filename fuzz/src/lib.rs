//! What the targets share. Any error is a fine answer; a panic, a hang or an overrun is a find.

mod meter;
pub mod wire;

use std::sync::Mutex;
use std::time::Duration;

use meter::{Heap, cpu_time};
use serde_json::Value as Json;
use tenvoy_engine::{self as engine, Buffer, DType, Limits, Result, Tensor, Value, error, shape};

/// Numbers that break size arithmetic.
pub const EXTREMES: [i64; 12] =
    [0, 1, 2, -1, -7, 4099, 1 << 20, (1 << 30) - 1, 1 << 32, 1 << 62, i64::MAX, i64::MIN];

const MEMORY_LIMIT: usize = 32 << 20;
/// Small objects, such as a graph's nodes, are outside the limit.
const UNCOUNTED_MEMORY: usize = 16 << 20;
/// Between inputs, the engine keeps only Fourier plans.
const KEPT_MEMORY: usize = 300 << 20;
const DEADLINE: Duration = Duration::from_millis(50);
/// The promise is 0.2 s, and instrumented code is many times slower than a release.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

/// Time is the thread's own, so that other work on the machine makes no finds.
pub fn under_limits(job: impl FnOnce() -> Result<()>) {
    let (start, held) = (cpu_time(), Heap::reset_peak());
    assert!(held < KEPT_MEMORY, "{held} bytes were kept from earlier inputs");
    let last_poll = Mutex::new(start);
    let poll = || {
        let now = cpu_time();
        let silence = now - std::mem::replace(&mut *last_poll.lock().unwrap(), now);
        assert!(silence < LONGEST_SILENCE, "{silence:?} without a look at the deadline");
        if now - start < DEADLINE { Ok(()) } else { Err(error!(Deadline, "late")) }
    };
    let _ = Limits::new(1, Some(MEMORY_LIMIT)).run(&poll, job);
    let _ = poll();
    let used = Heap::peak() - held;
    assert!(used < MEMORY_LIMIT + UNCOUNTED_MEMORY, "{used} bytes were in use");
}

/// For a mutator: puts `new` in `data` if there is one and it fits, and else changes some bytes.
pub fn replace(data: &mut [u8], size: usize, most: usize, new: Option<Vec<u8>>) -> usize {
    let Some(new) = new.filter(|new| new.len() <= most) else {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    };
    data[..new.len()].copy_from_slice(&new);
    new.len()
}

pub fn call(name: &str, attrs: &str, mut inputs: Vec<Value>) -> Result<Vec<Value>> {
    Ok(engine::apply(&engine::prepare(name, attrs.as_bytes())?, &mut inputs)?.0.into_vec())
}

pub fn json(text: &Value) -> Result<Json> {
    Ok(serde_json::from_slice(text.as_tensor()?.bytes()).expect("the engine writes valid JSON"))
}

/// A tensor whose bytes repeat `data`. A size that is no number counts as 2.
pub fn tensor(dtype: DType, sizes: &Json, data: &[u8]) -> Result<Tensor> {
    let size = |size: &Json| shape::size(size.as_i64().unwrap_or(2));
    let sizes = sizes.as_array().into_iter().flatten().map(size).collect::<Result<Vec<_>>>()?;
    let mut bytes = Buffer::zeroed(shape::count(&sizes)?.saturating_mul(dtype.size()))?;
    for part in bytes.chunks_mut(data.len().max(1)).take(4096).filter(|_| !data.is_empty()) {
        part.copy_from_slice(&data[..part.len()]);
    }
    Tensor::from_buffer(dtype, &sizes, bytes)
}
