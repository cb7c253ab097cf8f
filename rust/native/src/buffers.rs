//! Zero-copy exchange through Python's buffer protocol.

use std::ffi::CStr;
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use tenvoy_engine::{DType, Result, Shape, Storage, Strides, Tensor, error};

/// A tensor on the memory of a NumPy array, which it keeps alive.
pub fn borrow(array: &Bound<PyAny>, dtype: i64) -> PyResult<Result<Tensor>> {
    let mut view = ffi::Py_buffer::new();
    // SAFETY: the GIL is held and the view is ours to fill.
    if unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), &mut view, ffi::PyBUF_STRIDES) } != 0 {
        return Err(PyErr::fetch(array.py()));
    }
    let tensor =
        DType::from_code(dtype).and_then(|dtype| viewed(&view, dtype, array.clone().unbind()));
    // SAFETY: the view was filled above. An array's memory stays put while the array is referenced.
    unsafe { ffi::PyBuffer_Release(&mut view) };
    Ok(tensor)
}

fn viewed(view: &ffi::Py_buffer, dtype: DType, owner: Py<PyAny>) -> Result<Tensor> {
    let item = dtype.size() as isize;
    let mut aligned = view.itemsize == item && view.buf as isize % item.min(8) == 0;
    let (mut shape, mut strides, mut before, mut after) = (Shape::new(), Strides::new(), 0, 1);
    for axis in 0..view.ndim as usize {
        // SAFETY: a strided view has `ndim` sizes and strides.
        let (size, stride) = unsafe { (*view.shape.add(axis), *view.strides.add(axis)) };
        aligned &= stride % item == 0 || size <= 1;
        let reach = (size - 1) * (stride / item);
        (before, after) = (before - reach.min(0), after + reach.max(0));
        shape.push(size as usize);
        strides.push(stride / item);
    }
    if view.len == 0 {
        return Tensor::zeros(dtype, &shape);
    }
    if !aligned {
        return Err(error!(Input, "the array is not aligned for {dtype}"));
    }
    let start = view.buf.cast::<u8>().wrapping_offset(-before * item);
    let len = ((before + after) * item) as usize;
    // SAFETY: these are the aligned bytes from the array's lowest element to its highest.
    let storage = unsafe { Storage::borrowed(start, len, view.readonly == 0, Box::new(owner)) };
    Tensor::new(Arc::new(storage), dtype, shape, strides, before as usize)
}

/// Types that Python has no code for appear as unsigned integers.
fn format(dtype: DType) -> &'static CStr {
    match dtype {
        DType::Bool => c"?",
        DType::I8 => c"b",
        DType::I16 => c"h",
        DType::I32 => c"i",
        DType::I64 if size_of::<std::ffi::c_long>() == 8 => c"l",
        DType::U64 if size_of::<std::ffi::c_long>() == 8 => c"L",
        DType::I64 => c"q",
        DType::U64 => c"Q",
        DType::U16 | DType::BF16 => c"H",
        DType::U32 => c"I",
        DType::F16 => c"e",
        DType::F32 => c"f",
        DType::F64 => c"d",
        DType::C64 => c"Zf",
        DType::C128 => c"Zd",
        _ => c"B",
    }
}

/// # Safety
/// `owner` must keep `tensor` alive, and the view must go to [`take_back`] when it is released.
pub unsafe fn lend(
    tensor: &Tensor,
    owner: &Bound<PyAny>,
    view: &mut ffi::Py_buffer,
    flags: i32,
) -> PyResult<()> {
    let readonly = tensor.check_writable().is_err();
    if flags & ffi::PyBUF_STRIDES != ffi::PyBUF_STRIDES
        || readonly && flags & ffi::PyBUF_WRITABLE != 0
    {
        return Err(PyBufferError::new_err("a tensor's buffer is strided and may be read-only"));
    }
    let item = tensor.dtype().size() as isize;
    let sizes = tensor.shape().iter().map(|&size| size as isize);
    let layout: Box<[isize]> =
        sizes.chain(tensor.strides().iter().map(|step| step * item)).collect();
    let layout = Box::into_raw(layout).cast::<isize>();
    view.obj = owner.clone().into_ptr();
    view.buf = tensor.as_ptr().cast();
    view.len = (tensor.len() as isize).saturating_mul(item);
    view.itemsize = item;
    view.readonly = readonly.into();
    view.format = format(tensor.dtype()).as_ptr().cast_mut();
    view.ndim = tensor.rank() as i32;
    view.shape = layout;
    view.strides = layout.wrapping_add(tensor.rank());
    view.suboffsets = std::ptr::null_mut();
    view.internal = layout.cast();
    Ok(())
}

/// # Safety
/// [`lend`] must have filled the view.
pub unsafe fn take_back(view: &mut ffi::Py_buffer) {
    let layout =
        std::ptr::slice_from_raw_parts_mut(view.internal.cast::<isize>(), 2 * view.ndim as usize);
    // SAFETY: `lend` leaked this box.
    drop(unsafe { Box::from_raw(layout) });
}
