//! One step of each kind of cell.

use num_traits::Float;
use tenvoy_tensor::prelude::*;

use super::activation::Curve;
use crate::epilogue::Finish;
use crate::matmul::matmul_fused;

pub trait Real: Element + Float {}
impl Real for f32 {}
impl Real for f64 {}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// The recurrent weights are the two gates'; its own input is the candidate's.
    Gru,
    /// Its own input is the bias that is added before the reset gate multiplies.
    GruResetAfter,
    /// Its own input is the peepholes.
    Lstm,
    /// An LSTM that forgets as much as it takes in.
    LstmCoupled,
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

/// Each is `[batch, hidden]`, and nothing else holds its memory.
pub struct State {
    pub hidden: Tensor,
    pub cell: Tensor,
}

/// An item's projected input at this step, or `None` if its sequence has ended.
type Inputs<'a, T> = dyn Fn(usize) -> Option<&'a [T]> + 'a;

/// `left @ weights`, which must have `width` columns, in memory of its own.
fn product(left: &Tensor, weights: &Value, width: usize) -> Result<Tensor> {
    let product =
        matmul_fused(left, weights, 1.0, Finish::default())?.contiguous_as(left.dtype())?;
    let fits = product.shape() == [left.shape()[0], width];
    ensure!(fits, Input, "the recurrent weights give {product:?}, not {width} values an item");
    if product.is_unique() { Ok(product) } else { product.copied() }
}

#[inline(always)]
fn combine<T: Copy>(values: &mut [T], others: &[T], f: impl Fn(T, T) -> T) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value = f(*value, other));
}

fn add<T: Real>(values: &mut [T], others: &[T]) {
    combine(values, others, |a, b| a + b);
}

fn multiply<T: Real>(values: &mut [T], others: &[T]) {
    combine(values, others, |a, b| a * b);
}

fn add_product<T: Real>(values: &mut [T], a: &[T], b: &[T]) {
    values.iter_mut().zip(a.iter().zip(b)).for_each(|(value, (&a, &b))| *value = *value + a * b);
}

/// The cell's own input as `len` values, if it has one.
fn own_vector<T: Real>(own: &Value, len: usize) -> Result<Option<Tensor>> {
    let vector = (!own.is_none()).then(|| own.as_tensor()?.contiguous_as(T::DTYPE)).transpose()?;
    ensure!(
        vector.as_ref().is_none_or(|v| v.len() == len),
        Input,
        "expected {len} values, got {own:?}"
    );
    Ok(vector)
}

impl Cell {
    fn activate<T: Real>(&self, curve: usize, values: &mut [T]) {
        if let Some(limit) = self.clip.map(T::from_f64) {
            let bounded = |x: T| {
                if x > limit {
                    limit
                } else if x < -limit {
                    -limit
                } else {
                    x
                }
            };
            values.iter_mut().for_each(|value| *value = bounded(*value));
        }
        self.curves[curve].apply(values);
    }

    pub fn step<T: Real>(
        &self,
        state: &mut State,
        weights: &Value,
        own: &Value,
        inputs: &Inputs<T>,
    ) -> Result<()> {
        let [batch, size] = state.hidden.dims()?;
        let width = size * if self.kind == Kind::Gru { 2 } else { self.kind.gates() };
        let mut sums = product(&state.hidden, weights, width)?;
        if self.kind == Kind::Gru {
            return self.gru(&mut state.hidden, sums.slice_mut(), own, inputs);
        }
        let own =
            own_vector::<T>(own, if self.kind == Kind::GruResetAfter { size } else { 3 * size })?;
        let own = own.as_ref().map(Tensor::slice::<T>);
        let (sums, hidden, cell) =
            (sums.slice_mut(), state.hidden.slice_mut(), state.cell.slice_mut());
        for (item, input) in (0..batch).filter_map(|item| Some((item, inputs(item)?))) {
            let (sums, hidden) =
                (&mut sums[item * width..][..width], &mut hidden[item * size..][..size]);
            match self.kind {
                Kind::Plain => {
                    add(sums, input);
                    self.activate(0, sums);
                    hidden.copy_from_slice(sums);
                }
                Kind::GruResetAfter => {
                    let (gates, candidate) = sums.split_at_mut(2 * size);
                    add(gates, input);
                    self.activate(0, gates);
                    add(candidate, own.unwrap_or_default());
                    multiply(candidate, &gates[size..]);
                    self.blend(hidden, candidate, &input[2 * size..], gates);
                }
                _ => self.lstm(sums, input, own, hidden, &mut cell[item * size..][..size]),
            }
        }
        Ok(())
    }

    fn gru<T: Real>(
        &self,
        hidden: &mut Tensor,
        gates: &mut [T],
        weights: &Value,
        inputs: &Inputs<T>,
    ) -> Result<()> {
        let [batch, size] = hidden.dims()?;
        let active = || (0..batch).filter_map(|item| Some((item, inputs(item)?)));
        let mut reset = hidden.copied()?;
        for (item, input) in active() {
            let gates = &mut gates[2 * item * size..][..2 * size];
            add(gates, input);
            self.activate(0, gates);
            multiply(&mut reset.slice_mut()[item * size..][..size], &gates[size..]);
        }
        let mut candidates = product(&reset, weights, size)?;
        for (item, input) in active() {
            let [hidden, candidate] = [&mut *hidden, &mut candidates]
                .map(|rows| &mut rows.slice_mut()[item * size..][..size]);
            self.blend(hidden, candidate, &input[2 * size..], &gates[2 * item * size..]);
        }
        Ok(())
    }

    /// The end of a GRU's step.
    fn blend<T: Real>(&self, hidden: &mut [T], candidate: &mut [T], input: &[T], update: &[T]) {
        add(candidate, input);
        self.activate(1, candidate);
        for ((old, &new), &kept) in hidden.iter_mut().zip(&*candidate).zip(update) {
            *old = (T::one() - kept) * new + kept * *old;
        }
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
            combine(retain, admit, |_, admitted| T::one() - admitted);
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
