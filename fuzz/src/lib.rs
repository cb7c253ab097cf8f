//! What the targets share. Any error is a fine answer; a panic, a hang or an overrun is a find.

use std::time::{Duration, Instant};

use serde_json::Value as Json;
use tenvoy_engine::{self as engine, Buffer, DType, Limits, Result, Tensor, Value, error, shape};

const MEMORY_LIMIT: usize = 32 << 20;
const DEADLINE: Duration = Duration::from_millis(50);

pub fn under_limits(job: impl FnOnce() -> Result<()>) {
    let start = Instant::now();
    let poll = || if start.elapsed() < DEADLINE { Ok(()) } else { Err(error!(Deadline, "late")) };
    let _ = Limits::new(1, Some(MEMORY_LIMIT)).run(&poll, job);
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
