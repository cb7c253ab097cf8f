//! The engine as a Python extension.

mod allocator;
mod arrays;
mod idle;
mod prepared;
mod values;
mod watch;

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;
use tenvoy_engine::{self as engine, DType, Error, Limits, Result, Value, error};

use crate::prepared::PreparedOps;
use crate::watch::{Controls, Watch};

/// On tensors of at most this many elements, an op takes less time than letting the GIL go.
const TINY: usize = 64;

fn raised(py: Python, error: &Error) -> PyErr {
    let arguments = (error.kind() as u8, error.to_string());
    match py
        .import("tenvoy._hosts.errors")
        .and_then(|errors| errors.call_method1("from_engine", arguments))
    {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    }
}

/// PyO3 would raise a panic as a `BaseException`, which ends a server.
fn contained<R>(job: impl FnOnce() -> Result<R>) -> Result<R> {
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(error!(Internal, "the engine panicked: {cause}"))
    })
}

/// A value in the engine.
#[pyclass(frozen, module = "tenvoy._native")]
struct Handle(Value);

/// Limits, and the calls that run under them.
#[pyclass(frozen, subclass, module = "tenvoy._native")]
struct Instance {
    limits: Limits,
    controls: Controls,
    ops: PreparedOps,
}

impl Instance {
    /// Runs `job` under the limits and without the GIL.
    fn run<R: Send>(&self, py: Python, job: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
        let watch = Watch::new(&self.controls);
        let result = py.detach(|| contained(|| self.limits.run(&|| watch.poll(), job)));
        watch.into_signal().map_or_else(|| result.map_err(|error| raised(py, &error)), Err)
    }
}

fn read_all(engine: &Bound<Instance>, inputs: &Bound<PyTuple>) -> PyResult<SmallVec<[Value; 3]>> {
    let mut values = SmallVec::new();
    for input in inputs.iter_borrowed() {
        values.push(match input.cast_exact::<Handle>() {
            Ok(handle) => handle.get().0.clone(),
            Err(_) => values::read(engine, &input, 0)?,
        });
    }
    Ok(values)
}

#[pymethods]
impl Instance {
    /// With `like`, the threads and the count of memory are that instance's.
    #[new]
    #[pyo3(signature = (threads, memory_limit, timeout, like=None))]
    fn new(
        threads: Option<usize>,
        memory_limit: Option<usize>,
        timeout: Option<f64>,
        like: Option<&Self>,
    ) -> Self {
        let available = || std::thread::available_parallelism().map_or(1, usize::from);
        let memory = Some(memory_limit.unwrap_or(usize::MAX));
        let own = || Limits::new(threads.unwrap_or_else(available), memory);
        Self {
            limits: like.map_or_else(own, |other| other.limits.clone()),
            controls: Controls::new(timeout),
            ops: PreparedOps::default(),
        }
    }

    /// While this is set, calls stop with an error, on whichever thread they run.
    fn set_stopped(&self, stopped: bool) {
        self.controls.set_stopped(stopped);
    }

    /// Has the calls that follow end within `seconds` from now, in place of the timeout.
    fn set_time_left(&self, seconds: Option<f64>) {
        self.controls.set_time_left(seconds);
    }

    /// The bytes in use now, and the most that ever were.
    fn memory(&self) -> (usize, usize) {
        self.limits.memory()
    }

    #[getter]
    fn threads(&self) -> usize {
        self.limits.threads
    }

    fn prepare(&self, py: Python, name: &str, attrs: &[u8]) -> PyResult<Handle> {
        contained(|| engine::prepare(name, attrs)).map(Handle).map_err(|error| raised(py, &error))
    }

    #[pyo3(signature = (op, *inputs))]
    fn apply<'py>(
        this: &Bound<'py, Self>,
        op: &Handle,
        inputs: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyList>> {
        let mut inputs = read_all(this, inputs)?;
        let outputs = this.get().run(this.py(), || engine::apply(&op.0, &mut inputs))?;
        PyList::new(this.py(), outputs.0.into_iter().map(Handle))
    }

    /// Runs the op of that name on handles, Python numbers and `None`.
    #[pyo3(signature = (name, attrs, inputs, /))]
    fn evaluate<'py>(
        this: &Bound<'py, Self>,
        name: &str,
        attrs: &Bound<'py, PyDict>,
        inputs: &Bound<'py, PyList>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = this.py();
        let op = match this.get().ops.find(name, attrs) {
            Some(op) => op.map_err(|error| raised(py, &error))?,
            None => values::operand(this, &this.call_method1(intern!(py, "op"), (name, attrs))?)?,
        };
        let mut operands = SmallVec::<[Value; 3]>::new();
        for input in inputs {
            operands.push(values::operand(this, &input)?);
        }
        let outputs = this.get().run(py, || engine::apply(&op, &mut operands))?;
        PyList::new(py, outputs.0.into_iter().map(Handle))
    }

    /// As `apply`, for an op that gives one tensor and whose work follows the sizes of its one or
    /// two inputs.
    #[pyo3(signature = (op, a, b, /))]
    fn apply_one(
        this: &Bound<Self>,
        op: &Handle,
        a: &Bound<PyAny>,
        b: &Bound<PyAny>,
    ) -> PyResult<Handle> {
        let (py, instance) = (this.py(), this.get());
        let mut inputs = [values::operand(this, a)?, values::operand(this, b)?];
        // An empty tensor may have a long axis, which a product would give to its result.
        let tiny =
            |value: &Value| matches!(value, Value::Tensor(x) if (1..=TINY).contains(&x.len()));
        let inputs = &mut inputs[..1 + usize::from(!b.is_none())];
        let quick = inputs.iter().all(tiny);
        let mut job = || Ok(Handle(engine::apply(&op.0, inputs)?.into_tensor()?.into()));
        if !quick {
            return instance.run(py, job);
        }
        contained(|| instance.limits.run(&|| Ok(()), &mut job)).map_err(|error| raised(py, &error))
    }

    #[pyo3(signature = (op, *inputs))]
    fn call<'py>(
        this: &Bound<'py, Self>,
        op: &Handle,
        inputs: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (py, mut inputs) = (this.py(), read_all(this, inputs)?);
        let outputs = this.get().run(py, || {
            let (mut outputs, mut held) = (engine::apply(&op.0, &mut inputs)?.0, Vec::new());
            outputs.iter_mut().try_for_each(|output| values::unshare(output, &mut held, 0))?;
            // Only now, so that the limit has covered them all together.
            outputs.iter_mut().for_each(values::uncount);
            Ok(outputs)
        })?;
        let outputs = outputs.into_iter().map(|output| values::write(py, output));
        PyList::new(py, outputs.collect::<PyResult<SmallVec<[_; 4]>>>()?)
    }

    /// A tensor on the memory of `array`, which must be aligned.
    fn upload(&self, array: &Bound<PyUntypedArray>, dtype: i64) -> PyResult<Handle> {
        let tensor = DType::from_code(dtype).and_then(|dtype| arrays::borrow(array, dtype));
        Ok(Handle(tensor.map_err(|error| raised(array.py(), &error))?.into()))
    }

    fn to_numpy<'py>(&self, py: Python<'py>, tensor: &Handle) -> PyResult<Bound<'py, PyAny>> {
        arrays::lend(py, tensor.0.as_tensor().map_err(|error| raised(py, &error))?.clone())
    }

    fn describe<'py>(
        &self,
        py: Python<'py>,
        value: &Handle,
    ) -> PyResult<(i32, Bound<'py, PyTuple>)> {
        let shape = if let Value::Tensor(tensor) = &value.0 { tensor.shape() } else { &[] };
        Ok((engine::type_code(&value.0), PyTuple::new(py, shape)?))
    }
}

/// Gives the calling thread workers of its own; see [`engine::use_own_workers`].
#[pyfunction]
fn use_own_workers(spin_microseconds: Option<u64>) {
    engine::use_own_workers(spin_microseconds.map(Duration::from_micros));
}

/// Hands every free page back to the system.
#[pyfunction]
fn return_free_memory() {
    mimalloc::collect(true);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Handle, Instance, return_free_memory, use_own_workers};

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::allocator::configure();
        Ok(())
    }
}
