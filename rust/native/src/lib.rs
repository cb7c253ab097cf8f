//! The engine as a Python extension.

mod buffers;
mod watch;

use std::time::Duration;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;
use tenvoy_engine::{self as engine, Error, Limits, Value};

use crate::watch::Watch;

/// Keeps freed tensors' pages for the next ones, where the system allocator would unmap them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn raised(py: Python, error: &Error) -> PyErr {
    let arguments = (error.kind() as u8, error.to_string());
    match py
        .import("tenvoy._errors")
        .and_then(|errors| errors.call_method1("from_engine", arguments))
    {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    }
}

/// A value in the engine. A tensor lends its memory through the buffer protocol.
#[pyclass(frozen, module = "tenvoy._native")]
struct Handle(Value);

#[pymethods]
impl Handle {
    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: i32,
    ) -> PyResult<()> {
        let tensor = this.get().0.as_tensor().map_err(|error| raised(this.py(), &error))?;
        // SAFETY: Python passes a view to fill, and the view keeps `this` alive.
        unsafe { buffers::lend(tensor, this.as_any(), &mut *view, flags) }
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: `__getbuffer__` filled the view.
        unsafe { buffers::take_back(&mut *view) }
    }
}

/// Limits, and the calls that run under them.
#[pyclass(frozen, subclass, module = "tenvoy._native")]
struct Instance {
    limits: Limits,
    timeout: Option<Duration>,
}

#[pymethods]
impl Instance {
    #[new]
    fn new(threads: Option<usize>, memory_limit: Option<usize>, timeout: Option<f64>) -> Self {
        let available = || std::thread::available_parallelism().map_or(1, usize::from);
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self { limits: Limits::new(threads.unwrap_or_else(available), memory_limit), timeout }
    }

    #[getter]
    fn threads(&self) -> usize {
        self.limits.threads
    }

    fn prepare(&self, py: Python, name: &str, attrs: &[u8]) -> PyResult<Handle> {
        engine::prepare(name, attrs).map(Handle).map_err(|error| raised(py, &error))
    }

    #[pyo3(signature = (op, *inputs))]
    fn apply<'py>(
        &self,
        op: &Handle,
        inputs: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = inputs.py();
        let mut values = SmallVec::<[Value; 3]>::new();
        for input in inputs.iter_borrowed() {
            values.push(if input.is_none() {
                Value::None
            } else {
                input.cast::<Handle>()?.get().0.clone()
            });
        }
        let watch = Watch::new(self.timeout);
        let run = || self.limits.run(&|| watch.poll(), || engine::apply(&op.0, &mut values));
        match py.detach(run) {
            Ok(outputs) => PyList::new(py, outputs.0.into_iter().map(Handle)),
            Err(error) => Err(watch.into_signal().unwrap_or_else(|| raised(py, &error))),
        }
    }

    /// A tensor on the memory of `array`, which must be aligned.
    fn upload(&self, array: &Bound<PyAny>, dtype: i64) -> PyResult<Handle> {
        let tensor = buffers::borrow(array, dtype)?.map_err(|error| raised(array.py(), &error))?;
        Ok(Handle(tensor.into()))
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

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Handle, Instance};
}
