//! One step of each kind of cell.

use num_traits::Float;
use tenvoy_kernels::gates::{add, add_product, blend, multiply};
use tenvoy_kernels::gemm::{Epilogue, Matrix, Right, gemm};
use tenvoy_kernels::number::Number;
use tenvoy_tensor::prelude::*;

use super::activation::Curve;
use crate::choices::choices;
use crate::matmul::PackedMatrix;

pub trait Real: Element + Float + Number {}
impl Real for f32 {}
impl Real for f64 {}

choices! {
    pub enum Kind {
        Plain = "plain",
        /// The recurrent weights are the two gates'; its own input is the candidate's.
        Gru = "gru",
        /// Its own input is the bias that is added before the reset gate multiplies.
        GruResetAfter = "gru_reset_after",
        /// Its own input is the peepholes.
        Lstm = "lstm",
        /// An LSTM that forgets as much as it takes in.
        LstmCoupled = "lstm_coupled",
    }
}

impl Kind {
    pub fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru | Self::GruResetAfter => 3,
            Self::Lstm | Self::LstmCoupled => 4,
        }
    }

    pub fn activations(self) -> usize {
        (self.gates() - 1).max(1)
    }
}

pub struct Cell {
    pub kind: Kind,
    pub curves: Vec<Curve>,
    /// Bounds what the gates' activations take.
    pub clip: Option<f64>,
}

/// An item's projected input at this step, or `None` if its sequence has ended.
type Inputs<'a, T> = dyn Fn(usize) -> Option<&'a [T]> + 'a;

/// A product of the hidden state by weights, with room for its result.
struct Product<'a, T: Real> {
    weights: Right<'a, T>,
    dims: [usize; 2],
    sums: Buffer<T>,
}

impl<'a, T: Real> Product<'a, T> {
    /// `weights` is what `pack_matmul` gave for a matrix of `dims`.
    fn new(weights: &'a Value, batch: usize, dims: [usize; 2]) -> Result<Self> {
        let packed = weights.downcast::<PackedMatrix>().filter(|packed| packed.shape() == dims);
        let plain = weights.as_tensor().ok();
        let plain =
            plain.filter(|w| w.shape() == dims && w.dtype() == T::DTYPE && w.is_contiguous());
        let plain = plain.map(|weights| Right::Plain(Matrix::row_major(weights.slice(), dims)));
        let weights = packed.and_then(PackedMatrix::panels).map(Right::Packed).or(plain);
        let weights = weights
            .ok_or_else(|| error!(Input, "the recurrent weights are not {}{dims:?}", T::DTYPE))?;
        Ok(Self { weights, dims, sums: Buffer::for_overwrite(batch * dims[1])? })
    }

    /// One row of sums for each row of `hidden`.
    fn rows(&mut self, hidden: &[T]) -> Result<std::slice::ChunksExactMut<'_, T>> {
        let [size, width] = self.dims;
        let hidden = Matrix::row_major(hidden, [hidden.len() / size, size]);
        gemm(hidden, self.weights, &mut self.sums, width, &Epilogue::default())?;
        Ok(self.sums.chunks_exact_mut(width))
    }
}

/// A cell with its weights, which steps a batch.
pub struct Stepper<'a, T: Real> {
    cell: &'a Cell,
    gates: Product<'a, T>,
    /// For [`Kind::Gru`], with room for the state after the reset gate.
    candidate: Option<(Product<'a, T>, Buffer<T>)>,
    own: Option<Tensor>,
}

impl<'a, T: Real> Stepper<'a, T> {
    pub fn new(
        cell: &'a Cell,
        weights: &'a Value,
        own: &'a Value,
        [batch, size]: [usize; 2],
    ) -> Result<Self> {
        let product = |weights, gates: usize| Product::new(weights, batch, [size, gates * size]);
        if cell.kind == Kind::Gru {
            let candidate = Some((product(own, 1)?, Buffer::zeroed(batch * size)?));
            return Ok(Self { cell, gates: product(weights, 2)?, candidate, own: None });
        }
        let own = (!own.is_none()).then(|| own.as_tensor()?.contiguous_as(T::DTYPE)).transpose()?;
        let len = if cell.kind == Kind::GruResetAfter { size } else { 3 * size };
        ensure!(
            own.as_ref().is_none_or(|own| own.len() == len),
            Input,
            "expected {len} values, got {own:?}"
        );
        Ok(Self { cell, gates: product(weights, cell.kind.gates())?, candidate: None, own })
    }

    /// What the last step made of an item's sums.
    pub fn gates(&self, item: usize) -> &[T] {
        let width = self.gates.dims[1];
        &self.gates.sums[item * width..][..width]
    }

    /// Advances the hidden and the cell states, each `[batch, hidden]`.
    pub fn step(&mut self, hidden: &mut [T], memory: &mut [T], inputs: &Inputs<T>) -> Result<()> {
        let (cell, size) = (self.cell, self.gates.dims[0]);
        let own = self.own.as_ref().map(Tensor::slice::<T>);
        for (item, sums) in self.gates.rows(hidden)?.enumerate() {
            let Some(input) = inputs(item) else { continue };
            let hidden = &mut hidden[item * size..][..size];
            match cell.kind {
                Kind::Plain => {
                    cell.open(sums, input);
                    hidden.copy_from_slice(sums);
                }
                Kind::Gru => cell.open(sums, input),
                Kind::GruResetAfter => {
                    let (gates, candidate) = sums.split_at_mut(2 * size);
                    cell.open(gates, input);
                    add(candidate, own.unwrap_or_default());
                    multiply(candidate, &gates[size..]);
                    cell.update(hidden, candidate, &input[2 * size..], gates);
                }
                _ => cell.lstm(sums, input, own, hidden, &mut memory[item * size..][..size]),
            }
        }
        let Some((candidates, reset)) = &mut self.candidate else { return Ok(()) };
        let gates = || self.gates.sums.chunks_exact(2 * size);
        reset.copy_from_slice(hidden);
        reset
            .chunks_exact_mut(size)
            .zip(gates())
            .for_each(|(row, gates)| multiply(row, &gates[size..]));
        for (item, (candidate, gates)) in candidates.rows(reset)?.zip(gates()).enumerate() {
            if let Some(input) = inputs(item) {
                cell.update(
                    &mut hidden[item * size..][..size],
                    candidate,
                    &input[2 * size..],
                    gates,
                );
            }
        }
        Ok(())
    }
}

impl Cell {
    fn activate<T: Real>(&self, curve: usize, values: &mut [T]) {
        if let Some(limit) = self.clip.map(<T as Element>::from_f64) {
            for value in values.iter_mut().filter(|value| value.abs() > limit) {
                *value = limit.copysign(*value);
            }
        }
        self.curves[curve].apply(values);
    }

    /// Makes gates of the hidden state's sums and the input's.
    fn open<T: Real>(&self, sums: &mut [T], input: &[T]) {
        add(sums, input);
        self.activate(0, sums);
    }

    /// The end of a GRU's step.
    fn update<T: Real>(&self, hidden: &mut [T], candidate: &mut [T], input: &[T], kept: &[T]) {
        add(candidate, input);
        self.activate(1, candidate);
        blend(hidden, candidate, kept);
    }

    fn lstm<T: Real>(
        &self,
        sums: &mut [T],
        input: &[T],
        peepholes: Option<&[T]>,
        hidden: &mut [T],
        cell: &mut [T],
    ) {
        let size = hidden.len();
        add(sums, input);
        let (gates, candidate) = sums.split_at_mut(3 * size);
        if peepholes.is_none() {
            self.activate(0, gates);
        }
        let (admit, rest) = gates.split_at_mut(size);
        let (emit, retain) = rest.split_at_mut(size);
        let peep = |gate: &mut [T], index: usize, cell: &[T]| {
            if let Some(peepholes) = peepholes {
                add_product(gate, &peepholes[index * size..], cell);
                self.activate(0, gate);
            }
        };
        peep(admit, 0, cell);
        peep(retain, 2, cell);
        if self.kind == Kind::LstmCoupled {
            retain.iter_mut().zip(&*admit).for_each(|(kept, &taken)| *kept = T::one() - taken);
        }
        self.activate(1, candidate);
        multiply(cell, retain);
        add_product(cell, admit, candidate);
        peep(emit, 1, cell);
        hidden.copy_from_slice(cell);
        self.curves[2].apply(hidden);
        multiply(hidden, emit);
    }
}
