//! What a host may ask of the engine: prepare an op by name, and apply it to values.
//!
//! Loading a model, running it and profiling it are ops too, so a new feature changes no shim.

#![forbid(unsafe_code)]

mod handles;

pub use handles::Handles;
pub use tenvoy_graph::set_trim;
pub use tenvoy_runtime::limits::{Reservation, unstoppable_work};
pub use tenvoy_runtime::{
    Buffer, Error, ErrorKind, Limits, Result, checkpoint, clock, ensure, error, use_own_workers,
};
pub use tenvoy_tensor::{DType, DTypeKind, Outputs, Shape, Storage, Strides, Tensor, Value, shape};

use std::sync::Arc;

use serde_json::json;
use tenvoy_kernels::simd;
use tenvoy_tensor::{Attrs, Entry, Memory, Op, Writes};

/// How deep sequences may nest on their way to or from a host.
pub const MAX_NESTING: usize = 16;

const ENGINE_OPS: &[Entry] = &[
    Entry::sharing("engine_info", engine_info),
    Entry::sharing("op_traits", op_traits),
    Entry::sharing("profile", profile),
];
const HOST_OPS: &[&[Entry]] = &[ENGINE_OPS, tenvoy_graph::OPS, tenvoy_onnx::OPS];

struct Prepared {
    name: &'static str,
    op: Op,
    /// Whether its outputs may be its first input's memory.
    shares: bool,
}

/// Binds attributes, a JSON object, to the op of that name.
pub fn prepare(name: &str, attrs: &[u8]) -> Result<Value> {
    let host_op = HOST_OPS.iter().copied().flatten().find(|entry| entry.name == name);
    let entry = host_op.map_or_else(|| tenvoy_ops::find(name), Ok)?;
    let json = serde_json::from_slice(attrs).map_err(|cause| error!(Input, "{name}: {cause}"))?;
    let op = tenvoy_ops::bind(entry, Attrs::from_json(&json)?)?;
    // A host op's errors speak of the model or of a node in it, not of the op.
    Ok(Value::object(Prepared {
        name: if host_op.is_some() { "" } else { entry.name },
        op,
        shares: entry.memory == Memory::View || entry.writes != Writes::Nothing,
    }))
}

/// Runs what [`prepare`] gave.
#[inline]
pub fn apply(op: &Value, inputs: &mut [Value]) -> Result<Outputs> {
    let prepared = op.downcast::<Prepared>();
    let Prepared { name, op, shares } =
        prepared.ok_or_else(|| error!(Type, "expected a prepared op"))?;
    let source = match inputs.first() {
        Some(Value::Tensor(x)) if *shares => Arc::as_ptr(x.storage()),
        _ => std::ptr::null(),
    };
    let outputs =
        op.run(inputs).map_err(|error| if name.is_empty() { error } else { error.in_op(name) })?;
    // `Tensor.view` in Python must tell a layout that an op chose from one that the user asked for.
    for output in &outputs.0 {
        if let Value::Tensor(output) = output
            && output.rank() > 1
            && source != Arc::as_ptr(output.storage())
            && !output.is_contiguous()
        {
            output.storage().mark_reordered();
        }
    }
    Ok(outputs)
}

/// What a host is told of a value: a tensor's dtype code, or one of these.
pub fn type_code(value: &Value) -> i32 {
    match value {
        Value::Tensor(tensor) => tensor.dtype() as i32,
        Value::None => 0,
        Value::Sequence(_) => -1,
        Value::Object(_) => -2,
    }
}

/// Takes a prepared op and its inputs, and gives the times of the graph nodes that it runs.
/// With `rehearse`, it also estimates how they would scale to the engine's threads.
fn profile(attrs: &mut Attrs) -> Result<Op> {
    let rehearse = attrs.take_or("rehearse", false)?;
    Op::new(move |args| {
        let op = args.value(0)?.clone();
        let mut run = || tenvoy_graph::profiled(&mut || apply(&op, &mut args[1..]));
        if rehearse { tenvoy_runtime::rehearsal::rehearse(run) } else { run() }
    })
}

/// Gives JSON with each op's traits, in the order of Python's `OpTraits`, and the ops that have been
/// audited. First, `audit` turns the checking of traits on or off.
fn op_traits(attrs: &mut Attrs) -> Result<Op> {
    let audit: Option<bool> = attrs.take("audit")?;
    Op::new(move |_| {
        audit.inspect(|&on| tenvoy_ops::audit::turn(on));
        let row = |op: &Entry| {
            let [writes, precision] = [format!("{:?}", op.writes), format!("{:?}", op.precision)]
                .map(|x| x.to_lowercase());
            let view = op.memory == Memory::View;
            json!([
                op.name,
                view,
                writes,
                op.random,
                op.shaped_by,
                op.measures,
                op.stepwise,
                precision
            ])
        };
        let rows: Vec<_> = tenvoy_ops::entries().map(row).collect();
        Value::text(&json!({ "ops": rows, "audited": tenvoy_ops::audit::checked() }).to_string())
    })
}

/// Gives JSON with the op names and the SIMD levels. First, `simd` picks one of those, and
/// `portable` the Fourier transforms that give the same bits on every host.
fn engine_info(attrs: &mut Attrs) -> Result<Op> {
    if attrs.take_or("portable", false)? {
        tenvoy_fft::use_portable();
    }
    if let Some(level) = attrs.take::<Option<String>>("simd")? {
        simd::force(&level)?;
    }
    Op::new(|_| {
        let ops: Vec<_> = tenvoy_ops::entries().map(|entry| entry.name).collect();
        let levels: Vec<_> = simd::available().iter().map(|level| level.0).collect();
        let info = json!({ "ops": ops, "simd": simd::current().0, "simd_levels": levels });
        Value::text(&info.to_string())
    })
}
