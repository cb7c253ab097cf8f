//! Whole values, to and from their Python form: arrays, lists, `None` and handles.

use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};
use tenvoy_engine::{MAX_NESTING, Reservation, Result, Tensor, Value, checkpoint, ensure, error};

use crate::{Handle, arrays, raised};

/// What a list item or an array costs in Python, beyond its elements.
const BYTES_PER_OBJECT: usize = 256;

/// A handle, `None` or a Python number. `engine.scalar` takes the rarer numbers.
#[inline]
pub fn operand(engine: &Bound<PyAny>, input: &Bound<PyAny>) -> PyResult<Value> {
    let number = if let Ok(handle) = input.cast_exact::<Handle>() {
        return Ok(handle.get().0.clone());
    } else if input.is_none() {
        return Ok(Value::None);
    } else if let Ok(float) = input.cast_exact::<PyFloat>() {
        Tensor::weak(float.value())
    } else if let Some(int) = input.cast_exact::<PyInt>().ok().and_then(|int| int.extract().ok()) {
        Tensor::weak::<i64>(int)
    } else {
        return read(engine, &engine.call_method1(intern!(input.py(), "scalar"), (input,))?, 0);
    };
    number.map(Value::from).map_err(|error| raised(input.py(), &error))
}

/// `engine.from_numpy` takes the arrays that need more than a view.
pub fn read(engine: &Bound<PyAny>, input: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let py = input.py();
    if let Ok(array) = input.cast::<PyUntypedArray>() {
        if let Some(Ok(view)) = arrays::plain_dtype(array).map(|of| arrays::borrow(array, of)) {
            return Ok(view.into());
        }
        return read(engine, &engine.call_method1(intern!(py, "from_numpy"), (array,))?, depth);
    }
    if input.is_none() {
        return Ok(Value::None);
    }
    if let Ok(handle) = input.cast::<Handle>() {
        return Ok(handle.get().0.clone());
    }
    match input.cast::<PyList>() {
        Ok(list) if depth < MAX_NESTING => {
            let items = list.iter().map(|item| read(engine, &item, depth + 1));
            Ok(items.collect::<PyResult<Vec<_>>>()?.into())
        }
        _ => {
            let kind = input.get_type().name()?;
            Err(raised(py, &error!(Type, "expected an array or a list of arrays, got {kind}")))
        }
    }
}

/// Gives each tensor row-major memory that nothing else holds. `held` counts the Python objects
/// that the items of sequences will become.
pub fn unshare(value: &mut Value, held: &mut Vec<Reservation>, depth: usize) -> Result<()> {
    match value {
        Value::Tensor(tensor) if !(tensor.is_unique() && tensor.is_contiguous()) => {
            *tensor = tensor.copied()?;
        }
        Value::Sequence(items) => {
            ensure!(depth < MAX_NESTING, Model, "sequences nest deeper than {MAX_NESTING}");
            held.push(Reservation::new((items.len() + 1).saturating_mul(BYTES_PER_OBJECT))?);
            for item in std::sync::Arc::make_mut(items) {
                unshare(item, held, depth + 1)?;
                checkpoint(64)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Stops counting what [`unshare`] has made the caller's own, so that keeping it uses up no limit.
pub fn uncount(value: &mut Value) {
    match value {
        Value::Tensor(tensor) => tensor.uncount(),
        Value::Sequence(items) => std::sync::Arc::make_mut(items).iter_mut().for_each(uncount),
        _ => {}
    }
}

pub fn write(py: Python, value: Value) -> PyResult<Bound<PyAny>> {
    Ok(match value {
        Value::None => py.None().into_bound(py),
        Value::Tensor(tensor) => arrays::lend(py, tensor)?,
        Value::Sequence(items) => {
            let items = items.iter().map(|item| write(py, item.clone()));
            PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
        Value::Object(_) => Bound::new(py, Handle(value))?.into_any(),
    })
}
