//! A strided view of shared storage: making one, and reaching its elements.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use smallvec::SmallVec;
use tenvoy_runtime::{Buffer, Result, ensure, error};

use crate::{DType, Element, Shape, Storage, Strides, match_size, shape};

/// Cloning shares the storage. Every element of the view lies within it.
pub struct Tensor {
    storage: Arc<Storage>,
    offset: usize,
    shape: Shape,
    strides: Strides,
    dtype: DType,
    weak: bool,
}

impl Clone for Tensor {
    #[cfg_attr(not(target_arch = "wasm32"), inline)]
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    fn clone(&self) -> Self {
        let (shape, strides) = (copy_of(&self.shape), copy_of(&self.strides));
        Self { storage: self.storage.clone(), shape, strides, ..*self }
    }
}

/// `SmallVec` clones item by item, which is a good part of a small op's time.
#[inline]
fn copy_of<T: Copy>(items: &SmallVec<[T; 4]>) -> SmallVec<[T; 4]> {
    // SAFETY: one that has not spilled holds only `Copy` items, and owns no allocation.
    if items.spilled() { items.clone() } else { unsafe { std::ptr::read(items) } }
}

impl Tensor {
    /// A view of `storage`; `offset` and `strides` count elements.
    pub fn new(
        storage: Arc<Storage>,
        dtype: DType,
        shape: Shape,
        strides: Strides,
        offset: usize,
    ) -> Result<Self> {
        let capacity = (storage.byte_len() / dtype.size()) as i64;
        let empty = shape::count(&shape)? == 0;
        let (mut first, mut last) = (offset as i64, offset as i64);
        for (&size, &stride) in shape.iter().zip(&strides) {
            let reach = (size as i64 - 1).saturating_mul(stride as i64);
            first = first.saturating_add(reach.min(0));
            last = last.saturating_add(reach.max(0));
        }
        let inside = shape.len() == strides.len() && (empty || (first >= 0 && last < capacity));
        ensure!(inside, Input, "a view of shape {shape:?} reaches outside its memory");
        let (strides, offset) =
            if empty { (shape::row_major(&shape), 0) } else { (strides, offset) };
        Ok(Self { storage, offset, shape, strides, dtype, weak: false })
    }

    /// A row-major tensor. `T` is any type of the element's size, or bytes.
    pub fn from_buffer<T: Pod>(dtype: DType, shape: &[usize], buffer: Buffer<T>) -> Result<Self> {
        Self::from_bytes(dtype, shape, buffer.into_bytes())
    }

    fn from_bytes(dtype: DType, shape: &[usize], bytes: Buffer<u8>) -> Result<Self> {
        let (wanted, given) = (shape::count(shape)?, bytes.len() / dtype.size());
        ensure!(wanted == given, Input, "shape {shape:?} needs {wanted} elements, not {given}");
        let storage = Arc::new(Storage::new(bytes));
        let (shape, strides) = (Shape::from_slice(shape), shape::row_major(shape));
        Ok(Self { storage, offset: 0, shape, strides, dtype, weak: false })
    }

    /// Row-major with unspecified contents: write every element.
    #[cfg_attr(not(target_arch = "wasm32"), inline)]
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    pub fn for_overwrite(dtype: DType, shape: &[usize]) -> Result<Self> {
        let count = shape::count(shape)?;
        match_size!(dtype, T => Self::from_buffer(dtype, shape, Buffer::<T>::for_overwrite(count)?))
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let count = shape::count(shape)?;
        match_size!(dtype, T => Self::from_buffer(dtype, shape, Buffer::<T>::zeroed(count)?))
    }

    /// A row-major tensor whose every element `fill` writes. It is not called for an empty one.
    pub fn build<T: Element>(
        shape: &[usize],
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        let mut tensor = Self::for_overwrite(T::DTYPE, shape)?;
        if !tensor.is_empty() {
            fill(tensor.slice_mut())?;
        }
        Ok(tensor)
    }

    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_buffer(T::DTYPE, shape, Buffer::from_slice(values)?)
    }

    pub fn vector<T: Element>(values: &[T]) -> Result<Self> {
        Self::from_slice(&[values.len()], values)
    }

    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_slice(&[], &[value])
    }

    /// A scalar that, like a Python number, takes the dtype of the tensor that it meets.
    pub fn weak<T: Element>(value: T) -> Result<Self> {
        Ok(Self { weak: true, ..Self::scalar(value)? })
    }

    /// Another view of the same storage.
    pub fn restrided(&self, shape: Shape, strides: Strides, offset: usize) -> Result<Self> {
        Self::new(self.storage.clone(), self.dtype, shape, strides, offset)
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    #[inline]
    pub fn is_weak(&self) -> bool {
        self.weak
    }

    /// Whether the elements are row-major with no gaps.
    #[cfg_attr(not(target_arch = "wasm32"), inline)]
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.shape.iter().zip(&self.strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == expected;
            expected *= size.max(1) as isize;
            fits
        })
    }

    /// Whether some axis repeats one element.
    #[inline]
    pub fn is_broadcast(&self) -> bool {
        self.shape.iter().zip(&self.strides).any(|(&size, &stride)| size > 1 && stride == 0)
    }

    /// Whether nothing else can see the storage, so that an op may write its result over it.
    #[inline]
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && !self.storage.is_borrowed()
    }

    /// Stops counting the storage against a memory limit, if nothing else holds it. A result that
    /// leaves the engine is then its receiver's to pay for.
    pub fn uncount(&mut self) {
        if let Some(storage) = Arc::get_mut(&mut self.storage) {
            storage.uncount();
        }
    }

    /// The address of the element whose indices are all zero.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.storage.data().wrapping_add(self.offset * self.dtype.size())
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn address_range(&self) -> Range<usize> {
        let start = self.as_ptr() as usize;
        let mut range = start..start;
        if !self.is_empty() {
            range.end += self.dtype.size();
            for (&size, &stride) in self.shape.iter().zip(&self.strides) {
                let reach = (size - 1) * stride.unsigned_abs() * self.dtype.size();
                if stride < 0 { range.start -= reach } else { range.end += reach }
            }
        }
        range
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let (a, b) = (self.address_range(), other.address_range());
        a.start < b.end && b.start < a.end
    }

    /// The whole storage, to be indexed with [`Self::offset`] and [`Self::strides`].
    /// `T` is the element type or any other of its size.
    #[inline]
    pub fn memory<T: Pod>(&self) -> &[T] {
        let data = self.storage.data().cast::<T>();
        assert!(size_of::<T>() == self.dtype.size() && data.is_aligned());
        // SAFETY: the storage is alive and aligned, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(data, self.storage.byte_len() / size_of::<T>()) }
    }

    /// The elements of a contiguous tensor.
    #[cfg_attr(not(target_arch = "wasm32"), inline)]
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    pub fn slice<T: Pod>(&self) -> &[T] {
        assert!(self.is_contiguous());
        &self.memory()[self.offset..][..self.len()]
    }

    /// The elements of a contiguous tensor that [`Self::is_unique`].
    #[cfg_attr(not(target_arch = "wasm32"), inline)]
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    pub fn slice_mut<T: Pod>(&mut self) -> &mut [T] {
        assert!(self.is_unique());
        let len = self.slice::<T>().len();
        // SAFETY: `slice` checked the type and bounds, and nothing else holds the storage.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().cast(), len) }
    }

    /// The bytes of a contiguous tensor.
    pub fn bytes(&self) -> &[u8] {
        match_size!(self.dtype, T => bytemuck::cast_slice(self.slice::<T>()))
    }

    /// The bytes of a contiguous tensor that [`Self::is_unique`].
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match_size!(self.dtype, T => bytemuck::cast_slice_mut(self.slice_mut::<T>()))
    }

    /// Fails unless a user's write to each element is possible and lands in one place.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(self.storage.is_writable(), Input, "the destination is read-only");
        ensure!(!self.is_broadcast(), Input, "the destination is a broadcast view");
        Ok(())
    }

    /// The shape of a tensor that must have rank `N`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let shape = self.shape();
        shape.try_into().map_err(|_| error!(Input, "expected {N} dimensions, got shape {shape:?}"))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape())
    }
}
