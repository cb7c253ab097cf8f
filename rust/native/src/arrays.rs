//! NumPy arrays and tensors on the same memory.

use std::ptr;
use std::sync::Arc;

use numpy::npyffi::NPY_TYPES::NPY_USERDEF;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use smallvec::SmallVec;
use tenvoy_engine::{DType, Result, Shape, Storage, Strides, Tensor, error};

use crate::Handle;

/// The dtype of an array of one of NumPy's own types in native byte order.
pub fn plain_dtype(array: &Bound<PyUntypedArray>) -> Option<DType> {
    let descr = array.dtype();
    if descr.is_native_byteorder() == Some(false) || descr.num() >= NPY_USERDEF as i32 {
        return None;
    }
    Some(match (descr.kind(), descr.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'c', 8) => DType::C64,
        (b'c', 16) => DType::C128,
        _ => return None,
    })
}

/// A tensor on the memory of `array`, which it keeps alive.
pub fn borrow(array: &Bound<PyUntypedArray>, dtype: DType) -> Result<Tensor> {
    let shape = Shape::from_slice(array.shape());
    if array.is_empty() {
        return Tensor::zeros(dtype, &shape);
    }
    // SAFETY: the pointer is to a live array, and the GIL is held.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    let (data, flags) = (fields.data, fields.flags);
    let item = dtype.size() as isize;
    let mut aligned = array.dtype().itemsize() == dtype.size() && data as isize % item.min(8) == 0;
    let (mut strides, mut before, mut after) = (Strides::new(), 0, 1);
    for (&size, &stride) in shape.iter().zip(array.strides()) {
        aligned &= stride % item == 0 || size == 1;
        let reach = (size as isize - 1) * (stride / item);
        (before, after) = (before - reach.min(0), after + reach.max(0));
        strides.push(stride / item);
    }
    if !aligned {
        return Err(error!(Input, "the array is not aligned for {dtype}"));
    }
    let start = data.cast::<u8>().wrapping_offset(-before * item);
    let len = ((before + after) * item) as usize;
    let (writable, owner) = (flags & NPY_ARRAY_WRITEABLE != 0, Box::new(array.clone().unbind()));
    // SAFETY: these are the aligned bytes from the array's lowest element to its highest, and an
    // array's memory stays put while the array is referenced.
    let storage = unsafe { Storage::borrowed(start, len, writable, owner) };
    Tensor::new(Arc::new(storage), dtype, shape, strides, before as usize)
}

fn numpy_dtype(py: Python, dtype: DType) -> PyResult<Bound<PyArrayDescr>> {
    static BY_CODE: [PyOnceLock<Py<PyArrayDescr>>; 32] = [const { PyOnceLock::new() }; 32];
    let descr = BY_CODE[dtype as usize].get_or_try_init(py, || {
        let dtypes = py.import("tenvoy._hosts.dtypes")?;
        let ours = dtypes.call_method1("as_dtype", (dtype.name(),))?;
        PyResult::Ok(dtypes.call_method1("numpy_dtype", (ours,))?.cast_into()?.unbind())
    })?;
    Ok(descr.bind(py).clone())
}

/// An array on the memory of `tensor`, which it keeps alive.
pub fn lend(py: Python, tensor: Tensor) -> PyResult<Bound<PyAny>> {
    let item = tensor.dtype().size() as isize;
    let mut sizes: SmallVec<[isize; 8]> = tensor.shape().iter().map(|&n| n as isize).collect();
    let mut strides: SmallVec<[isize; 8]> =
        tensor.strides().iter().map(|step| step.saturating_mul(item)).collect();
    let flags = if tensor.check_writable().is_ok() { NPY_ARRAY_WRITEABLE } else { 0 };
    let (descr, data) = (numpy_dtype(py, tensor.dtype())?, tensor.as_ptr());
    let owner = Bound::new(py, Handle(tensor.into()))?;
    // SAFETY: the layout is the tensor's own. NumPy takes over the references to the dtype and to
    // the owner, which keeps the memory alive.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            sizes.len() as i32,
            sizes.as_mut_ptr(),
            strides.as_mut_ptr(),
            data.cast(),
            flags,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr());
        Ok(array)
    }
}
