//! Builds a chain of elementwise kernels on tensors, and runs it in one pass over memory.

use std::borrow::Cow;

use smallvec::SmallVec;
use tenvoy_kernels::elementwise::{self as kernels, Array, Kernel, Node, Type};
use tenvoy_runtime::Result;

use crate::{DType, Tensor, shape};

/// The elements of a tensor or of a step, as they pass through a [`Pipeline`].
#[derive(Clone, Copy)]
pub struct Stream {
    index: usize,
    pub dtype: DType,
}

impl Stream {
    /// The same bits as another dtype of the same size.
    pub fn reinterpreted(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

#[derive(Default)]
pub struct Pipeline<'a> {
    nodes: SmallVec<[Node<'a>; 6]>,
    sources: SmallVec<[&'a Tensor; 4]>,
}

fn array(tensor: &Tensor) -> Array<'_> {
    let (data, item) = (tensor.as_ptr(), tensor.dtype().size());
    Array { data, item, shape: tensor.shape(), strides: tensor.strides() }
}

impl<'a> Pipeline<'a> {
    #[inline]
    pub fn load(&mut self, tensor: &'a Tensor) -> Stream {
        self.sources.push(tensor);
        self.nodes.push(Node::Load(array(tensor)));
        Stream { index: self.nodes.len() - 1, dtype: tensor.dtype() }
    }

    /// Applies a kernel whose result is of `dtype` to one, two or three streams.
    #[inline]
    pub fn step(&mut self, kernel: Kernel, inputs: &[Stream], dtype: DType) -> Stream {
        let inputs = [0, 1, 2].map(|input| inputs.get(input).unwrap_or(&inputs[0]).index);
        self.nodes.push(Node::Step(kernel, inputs));
        Stream { index: self.nodes.len() - 1, dtype }
    }

    /// The result as a tensor of `shape`, laid out like the first input of that shape. It takes
    /// the place of that input, or one like it, if nothing else holds its memory and `may_reuse`.
    ///
    /// # Safety
    /// With `may_reuse`, no slice of an input may be in use.
    pub unsafe fn finish(
        &mut self,
        result: Stream,
        shape: &[usize],
        may_reuse: bool,
    ) -> Result<Tensor> {
        let whole = || self.sources.iter().copied().filter(|x| x.shape() == shape);
        let out = match whole().find(|x| !x.is_broadcast()) {
            Some(model) => {
                let spare = |x: &&Tensor| {
                    x.is_unique()
                        && (x.dtype(), x.strides()) == (result.dtype, model.strides())
                        && x.fills_storage()
                };
                match whole().find(spare).filter(|x| may_reuse && !x.is_weak()) {
                    Some(spare) => spare.clone(),
                    None => model.blank_in_order_as(result.dtype, shape)?,
                }
            }
            None => Tensor::for_overwrite(result.dtype, shape)?,
        };
        // SAFETY: `out` is new, or it is an input that is read in step and has lent no slice.
        unsafe { self.run(result, &out)? };
        Ok(out)
    }

    /// Writes the result, converted and broadcast, into `out`, which may overlap any input.
    ///
    /// # Safety
    /// As for [`Tensor::assign`] on `out`.
    pub unsafe fn finish_into(&mut self, result: Stream, out: &Tensor) -> Result<()> {
        out.check_writable()?;
        let result = self.convert(result, out.dtype());
        let in_step = |x: &Tensor| {
            let (own, other) = (array(x), array(out));
            (own.data, own.item, own.shape, own.strides)
                == (other.data, other.item, other.shape, other.strides)
        };
        if self.sources.iter().any(|x| x.may_overlap(out) && !in_step(x)) {
            let staged = out.blank_in_order(out.shape())?;
            // SAFETY: `staged` is new, and the caller vouches for `out`.
            return unsafe { self.run(result, &staged).and_then(|()| out.assign(&staged)) };
        }
        // SAFETY: the caller vouches for `out`, and inputs that overlap it are read in step.
        unsafe { self.run(result, out) }
    }

    /// # Safety
    /// No slice of `out` may be in use, and no input may overlap it, unless element for element.
    unsafe fn run(&mut self, result: Stream, out: &Tensor) -> Result<()> {
        let target = out.shape();
        for source in &self.sources {
            shape::check_broadcast(source.shape(), target)?;
        }
        self.nodes.truncate(result.index + 1);
        if matches!(self.nodes[result.index], Node::Load(_)) {
            let copy = kernels::copy(result.dtype.size()).expect("every size can be copied");
            self.step(copy, &[result], result.dtype);
        }
        // An input with gaps that is read many times over is packed first.
        let rereads = out.len() / 8;
        let sparse = |x: &Tensor| {
            let mut axes = x.shape().iter().zip(x.strides());
            (64..=rereads).contains(&x.len()) && axes.all(|(&n, step)| n == 1 || step.abs() > 1)
        };
        let (mut packed, mut nodes) = (Vec::new(), Cow::Borrowed(&self.nodes[..]));
        if self.sources.iter().any(|x| sparse(x)) {
            for x in &self.sources {
                packed.push(if sparse(x) { x.copied()? } else { (*x).clone() });
            }
            let loads = nodes.to_mut().iter_mut().filter(|node| matches!(node, Node::Load(_)));
            loads.zip(&packed).for_each(|(node, x)| *node = Node::Load(array(x)));
        }
        // SAFETY: tensors are valid, they broadcast as checked, and callers rule out overlap.
        unsafe { kernels::run(&nodes, &array(out)) }
    }
}

impl Tensor {
    /// Whether this view has each element of its storage, once.
    fn fills_storage(&self) -> bool {
        let (shape, strides) = (self.shape(), self.strides());
        let starts_at = |step: usize| {
            (0..self.rank()).find(|&axis| shape[axis] > 1 && strides[axis] == step as isize)
        };
        let mut covered = 1;
        while let Some(axis) = starts_at(covered) {
            covered *= shape[axis];
        }
        covered == self.len() && covered * self.dtype().size() == self.storage().byte_len()
    }
}

impl DType {
    /// What the elementwise kernels call this dtype; they have no name for a storage type.
    pub fn kernel_type(self) -> Option<Type> {
        macro_rules! same_name {
            ($($name:ident)+) => {
                match self {
                    $(Self::$name => Some(Type::$name),)+
                    _ => None,
                }
            };
        }
        same_name!(Bool U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64 C128)
    }
}
