//! Finds an op by its name and Python attributes, without running any Python.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Mutex, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use tenvoy_engine::{self as engine, MAX_NESTING, Result, Value};

const CACHE_SIZE: usize = 4096;

/// Prepared ops, under their name followed by their attributes as JSON.
#[derive(Default)]
pub struct PreparedOps(Mutex<HashMap<String, Value>>);

impl PreparedOps {
    /// `None` if an attribute is of a rare kind, such as NaN or a NumPy number.
    pub fn find(&self, name: &str, attrs: &Bound<PyDict>) -> Option<Result<Value>> {
        let mut key = String::with_capacity(128);
        key.extend([name, "{"]);
        for (index, (attribute, value)) in attrs.iter().enumerate() {
            key.push_str(if index > 0 { "," } else { "" });
            write_json(&mut key, &attribute, 0)?;
            key.push(':');
            write_json(&mut key, &value, 0)?;
        }
        key.push('}');
        let mut ops = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(op) = ops.get(&key) {
            return Some(Ok(op.clone()));
        }
        if ops.len() >= CACHE_SIZE {
            ops.clear();
        }
        let op = crate::contained(|| engine::prepare(name, &key.as_bytes()[name.len()..]));
        Some(op.inspect(|op| _ = ops.insert(key, op.clone())))
    }
}

fn write_json(json: &mut String, value: &Bound<PyAny>, depth: usize) -> Option<()> {
    static DTYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    if let Ok(text) = value.cast_exact::<PyString>() {
        let needs_no_escape = |byte: u8| byte >= b' ' && byte != b'"' && byte != b'\\';
        let text = text.to_str().ok().filter(|text| text.bytes().all(needs_no_escape))?;
        json.extend(["\"", text, "\""]);
    } else if value.is_exact_instance_of::<PyInt>() {
        write!(json, "{}", value.extract::<i64>().ok()?).ok()?;
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        json.push_str(if flag.is_true() { "true" } else { "false" });
    } else if value.is_none() {
        json.push_str("null");
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        write_list(json, list.iter(), depth)?;
    } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
        write_list(json, tuple.iter(), depth)?;
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        write!(json, "{:?}", Some(float.value()).filter(|float| float.is_finite())?).ok()?;
    } else if value.get_type().is(DTYPE.import(py, "tenvoy._hosts.dtypes", "DType").ok()?) {
        write_json(json, &value.getattr(intern!(py, "name")).ok()?, depth)?;
    } else {
        return None;
    }
    Some(())
}

fn write_list<'py>(
    json: &mut String,
    items: impl Iterator<Item = Bound<'py, PyAny>>,
    depth: usize,
) -> Option<()> {
    (depth < MAX_NESTING).then(|| json.push('['))?;
    for (index, item) in items.enumerate() {
        json.push_str(if index > 0 { "," } else { "" });
        write_json(json, &item, depth + 1)?;
    }
    json.push(']');
    Some(())
}
