//! Runs a routine for one matrix over a tensor of them.

use bytemuck::cast_slice_mut;
use tenvoy_tensor::prelude::*;

use crate::matrix::View;
use crate::scalar::Scalar;

/// A task takes as many small matrices as make about this much work.
const WORK_PER_TASK: usize = 1 << 12;

/// A tensor's matrices, row-major, in float64 or complex128.
pub struct Batch {
    wide: Tensor,
    /// The dtype that results are rounded to.
    dtype: DType,
    pub rows: usize,
    pub columns: usize,
}

/// What a routine writes for each matrix.
#[derive(Clone, Copy)]
pub enum Output {
    /// Numbers of the input's kind, with these axes.
    Own(Axes),
    Real(Axes),
    Complex(Axes),
    /// One whole number, which the routine writes as a float.
    Count,
}

#[derive(Clone, Copy)]
pub enum Axes {
    None,
    Vector(usize),
    Matrix(usize, usize),
    /// A matrix of these rows and columns, which the routine writes a column at a time.
    Columns(usize, usize),
}

/// Gets a matrix's number, and zeros for each of its outputs. A complex number is two floats.
type Routine<'a, const N: usize> = dyn Fn(usize, [&mut [f64]; N]) -> Result<()> + Sync + 'a;

impl Batch {
    pub fn new(x: &Tensor) -> Result<Self> {
        let (dtype, shape) = (x.dtype(), x.shape());
        let &[.., rows, columns] = shape else {
            bail!(LinAlg, "expected matrices, got shape {shape:?}")
        };
        let complex = dtype.kind() == DTypeKind::Complex;
        ensure!(complex || dtype.is_float(), Type, "expected floats, got {dtype}");
        let wide = x.contiguous_as(if complex { DType::C128 } else { DType::F64 })?;
        Ok(Self { wide, dtype, rows, columns })
    }

    pub fn square(x: &Tensor) -> Result<Self> {
        let (batch, shape) = (Self::new(x)?, x.shape());
        ensure!(
            batch.rows == batch.columns,
            LinAlg,
            "expected square matrices, got shape {shape:?}"
        );
        Ok(batch)
    }

    /// The two sides of a system of equations, with one dtype and one shape of batch.
    pub fn system(a: &Tensor, b: &Tensor, read: fn(&Tensor) -> Result<Self>) -> Result<[Self; 2]> {
        let (left, right) = (a.shape(), b.shape());
        let (a_rank, b_rank) = (a.rank().saturating_sub(2), b.rank().saturating_sub(2));
        ensure!(a.rank() >= 2, LinAlg, "expected matrices, got shape {left:?}");
        let fits = b.rank() >= 2 && left[a_rank] == right[b_rank];
        ensure!(fits, Input, "right sides of shape {right:?} do not fit matrices of {left:?}");
        let outer = shape::broadcast(&left[..a_rank], &right[..b_rank])?;
        let dtype = a.dtype().promoted(b.dtype())?;
        let stretched = |x: &Tensor| {
            x.cast(dtype)?.broadcast_to(&[&outer[..], &x.shape()[x.rank() - 2..]].concat())
        };
        Ok([read(&stretched(a)?)?, Self::new(&stretched(b)?)?])
    }

    pub fn is_complex(&self) -> bool {
        self.wide.dtype() == DType::C128
    }

    /// The shape of the axes before the matrices.
    pub fn outer(&self) -> &[usize] {
        &self.wide.shape()[..self.wide.rank() - 2]
    }

    pub fn elements<T: Scalar>(&self, index: usize) -> &[T] {
        let len = self.rows * self.columns;
        &self.wide.slice()[index * len..][..len]
    }

    pub fn view<T: Scalar>(&self, index: usize) -> View<'_, T> {
        View::new(self.elements(index), self.rows, self.columns)
    }

    /// Runs `routine` for each matrix, on several threads if there are several matrices.
    pub fn map<const N: usize>(
        &self,
        outputs: [Output; N],
        routine: &Routine<N>,
    ) -> Result<Vec<Tensor>> {
        let mut results = self.blanks(&outputs)?;
        if results.iter().any(|result| !result.is_empty()) {
            let count: usize = self.outer().iter().product();
            let parts: [_; N] = {
                let mut results = results.iter_mut();
                std::array::from_fn(|_| {
                    let floats = results.next().map_or(&mut [][..], floats_of);
                    (floats.len() / count, parallel::Disjoint::new(floats))
                })
            };
            let work = (self.rows * self.columns).saturating_mul(self.rows.min(self.columns) + 8);
            let per_task = WORK_PER_TASK.div_ceil(work.saturating_add(64));
            parallel::for_each(count.div_ceil(per_task), work.max(WORK_PER_TASK), |task| {
                (task * per_task..count.min((task + 1) * per_task)).try_for_each(|index| {
                    // SAFETY: each index runs once, and takes its own part of each output.
                    let own = parts.map(|(len, all)| unsafe { all.slice(index * len, len) });
                    routine(index, own).map_err(|error| self.located(error, index))
                })
            })?;
        }
        self.finished(&outputs, results)
    }

    /// The dtype that an output is computed in, the one that it is given in, and its axes.
    fn form(&self, output: Output) -> (DType, DType, Axes) {
        let (real, complex) = match self.dtype {
            DType::F64 | DType::C128 => (DType::F64, DType::C128),
            DType::C64 => (DType::F32, DType::C64),
            narrow => (narrow, DType::C64),
        };
        match output {
            Output::Own(axes) => (self.wide.dtype(), self.dtype, axes),
            Output::Real(axes) => (DType::F64, real, axes),
            Output::Complex(axes) => (DType::C128, complex, axes),
            Output::Count => (DType::F64, DType::I64, Axes::None),
        }
    }

    fn blanks(&self, outputs: &[Output]) -> Result<Vec<Tensor>> {
        let blank = |&output: &Output| {
            let ((dtype, _, axes), mut shape) = (self.form(output), Shape::from(self.outer()));
            match axes {
                Axes::None => {}
                Axes::Vector(len) => shape.push(len),
                Axes::Matrix(rows, columns) => shape.extend([rows, columns]),
                Axes::Columns(rows, columns) => shape.extend([columns, rows]),
            }
            Tensor::zeros(dtype, &shape)
        };
        outputs.iter().map(blank).collect()
    }

    fn finished(&self, outputs: &[Output], results: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let finish = |(&output, result): (&Output, Tensor)| match self.form(output) {
            (_, dtype, Axes::Columns(..)) => {
                result.cast(dtype)?.moved_axis(result.rank() - 1, result.rank() - 2)
            }
            (_, dtype, _) => result.cast(dtype),
        };
        outputs.iter().zip(results).map(finish).collect()
    }

    fn located(&self, error: Error, index: usize) -> Error {
        if self.outer().is_empty() || error.is_limit() {
            return error;
        }
        Error::new(error.kind(), format_args!("{error} (matrix {index} of the batch)"))
    }
}

fn floats_of(tensor: &mut Tensor) -> &mut [f64] {
    match tensor.dtype() {
        DType::C128 => cast_slice_mut(tensor.slice_mut::<c128>()),
        _ => tensor.slice_mut(),
    }
}
