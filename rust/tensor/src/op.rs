//! The shape of an op definition.
//!
//! A definition reads its attributes and returns the closure that runs it:
//!
//! ```ignore
//! fn flip(attrs: &mut Attrs) -> Result<Op> {
//!     let axis: i64 = attrs.take_or("axis", 0)?;
//!     Op::new(move |args| flipped(args.tensor(0)?, axis))
//! }
//! ```

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use smallvec::SmallVec;
use tenvoy_runtime::{Result, ensure, error};

use crate::{Tensor, Value};

type Run = dyn Fn(&mut Args) -> Result<Outputs> + Send + Sync;

/// An op with its attributes bound, ready to run any number of times on any thread.
#[derive(Clone)]
pub struct Op(Arc<Run>);

impl Op {
    /// `run` gives a tensor, a value, or a `Vec` or array of them.
    pub fn new<R: Into<Outputs>>(
        run: impl Fn(&mut Args) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self(Arc::new(move |args| run(args).map(Into::into))))
    }

    /// The op may take values out of `inputs`, to reuse their memory.
    #[inline]
    pub fn run(&self, inputs: &mut [Value]) -> Result<Outputs> {
        (self.0)(&mut Args(inputs))
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Op")
    }
}

/// An op's inputs. The accessors turn a missing or mistyped one into an error.
pub struct Args<'a>(pub &'a mut [Value]);

impl Args<'_> {
    #[inline]
    pub fn value(&self, index: usize) -> Result<&Value> {
        self.0.get(index).ok_or_else(|| error!(Input, "input {index} is missing"))
    }

    #[inline(never)]
    pub fn tensor(&self, index: usize) -> Result<&Tensor> {
        self.value(index)?.as_tensor()
    }

    #[inline(never)]
    pub fn optional(&self, index: usize) -> Result<Option<&Tensor>> {
        self.0.get(index).filter(|value| !value.is_none()).map(Value::as_tensor).transpose()
    }

    /// The inputs from `first` on.
    pub fn tensors(&self, first: usize) -> Result<SmallVec<[&Tensor; 4]>> {
        self.0.iter().skip(first).map(Value::as_tensor).collect()
    }

    pub fn object<T: Any>(&self, index: usize) -> Result<&T> {
        let object = self.value(index)?.downcast();
        object.ok_or_else(|| error!(Type, "input {index} is not the object that this op takes"))
    }

    /// Moves an input out. If it then [`Tensor::is_unique`], the op may overwrite it.
    #[inline(never)]
    pub fn take(&mut self, index: usize) -> Result<Tensor> {
        self.value(index)?;
        std::mem::take(&mut self.0[index]).into_tensor()
    }
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}

impl DerefMut for Args<'_> {
    fn deref_mut(&mut self) -> &mut [Value] {
        self.0
    }
}

#[derive(Debug, Default)]
pub struct Outputs(pub SmallVec<[Value; 1]>);

impl Outputs {
    /// The output of an op that gives one tensor.
    pub fn into_tensor(mut self) -> Result<Tensor> {
        ensure!(self.0.len() == 1, Input, "expected one output, got {}", self.0.len());
        self.0.remove(0).into_tensor()
    }
}

impl From<Value> for Outputs {
    #[inline]
    fn from(value: Value) -> Self {
        Self(SmallVec::from_buf([value]))
    }
}

impl From<Tensor> for Outputs {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Value::Tensor(tensor).into()
    }
}

impl<T: Into<Value>> From<Vec<T>> for Outputs {
    fn from(values: Vec<T>) -> Self {
        Self(values.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Outputs {
    fn from(values: [T; N]) -> Self {
        Self(values.into_iter().map(Into::into).collect())
    }
}
