//! Einstein summation, as matrix products of pairs.

use tenvoy_tensor::prelude::*;

use super::equation::{Equation, Labels};
use crate::call;
use crate::reduce::dense_dots;

const MAX_OPERANDS: usize = 64;

/// The size of each label.
type Sizes = [usize; 256];

/// An operand whose axes have distinct labels, and sizes other than 1.
struct Factor {
    tensor: Tensor,
    labels: Labels,
}

/// NumPy's `einsum` of inputs of one dtype. An axis of size 1 is broadcast.
pub fn einsum(attrs: &mut Attrs) -> Result<Op> {
    let equation = Equation::parse(&attrs.take::<String>("equation")?)?;
    Op::new(move |args| {
        let inputs = args.tensors(0)?;
        ensure!(inputs.len() <= MAX_OPERANDS, Input, "there are over {MAX_OPERANDS} operands");
        let (terms, output) = equation.labels(&inputs)?;
        let (dtype, mut sizes, mut factors) = (inputs[0].dtype(), [1; 256], Vec::new());
        // Halves are rounded once, at the end.
        let working = if inputs.len() > 1 { dtype.computed_as() } else { dtype };
        for (input, labels) in inputs.iter().zip(terms) {
            ensure!(input.dtype() == dtype, Type, "cannot multiply {dtype} by {}", input.dtype());
            factors.push(Factor::new(input.cast(working)?, labels, &mut sizes)?);
        }
        for index in 0..factors.len() {
            let needed = needed(&factors, &output, [index; 2]);
            factors[index].sum_unless(&needed)?;
        }
        while factors.len() > 1 {
            let [first, second] = cheapest_pair(&factors, &output, &sizes);
            let needed = needed(&factors, &output, [first, second]);
            let b = factors.remove(second);
            factors[first] = factors[first].times(&b, &needed, &sizes)?;
        }
        let result = factors[0].arranged(&[&output])?;
        result.reshaped(&shape_of(&output, &sizes))?.cast(dtype)
    })
}

/// For the gradient: a number for each axis of each operand, and then of the result.
pub fn labels(attrs: &mut Attrs) -> Result<Op> {
    let equation = Equation::parse(&attrs.take::<String>("equation")?)?;
    Op::new(move |args| {
        let (terms, output) = equation.labels(&args.tensors(0)?)?;
        let numbers =
            terms.iter().chain([&output]).map(|term| Tensor::vector(term)?.cast(DType::I64));
        numbers.collect::<Result<Vec<_>>>()
    })
}

fn shape_of(labels: &[u8], sizes: &Sizes) -> Shape {
    labels.iter().map(|&label| sizes[label as usize]).collect()
}

/// Which labels the result, or a factor outside the pair, has.
fn needed(factors: &[Factor], output: &[u8], pair: [usize; 2]) -> [bool; 256] {
    let mut needed = [false; 256];
    let others = factors.iter().enumerate().filter(|(index, _)| !pair.contains(index));
    for &label in others.flat_map(|(_, factor)| &factor.labels).chain(output) {
        needed[label as usize] = true;
    }
    needed
}

/// The pair whose product grows the least on them.
fn cheapest_pair(factors: &[Factor], output: &[u8], sizes: &Sizes) -> [usize; 2] {
    let mut best = ([0, 1], f64::INFINITY);
    for second in 1..factors.len() {
        for first in 0..second {
            let (a, b) = (&factors[first], &factors[second]);
            let needed = needed(factors, output, [first, second]);
            let labels = a.labels.iter().chain(b.labels.iter().filter(|l| !a.labels.contains(l)));
            let kept = labels.map(|&label| label as usize).filter(|&label| needed[label]);
            let size: f64 = kept.map(|label| sizes[label] as f64).product();
            let growth = size - a.tensor.len() as f64 - b.tensor.len() as f64;
            best = if growth < best.1 { ([first, second], growth) } else { best };
        }
    }
    best.0
}

impl Factor {
    fn new(mut tensor: Tensor, mut labels: Labels, sizes: &mut Sizes) -> Result<Self> {
        let shape = Shape::from(tensor.shape());
        let repeat = |labels: &[u8]| {
            let earlier =
                |second: usize| labels[..second].iter().position(|&l| l == labels[second]);
            (0..labels.len()).find_map(|second| Some((earlier(second)?, second)))
        };
        while let Some((first, second)) = repeat(&labels) {
            let square = tensor.shape()[first] == tensor.shape()[second];
            ensure!(square, Input, "axes of one label differ in size in {:?}", &shape[..]);
            tensor = tensor.diagonal(first, second)?;
            labels.remove(second);
            let label = labels.remove(first);
            labels.push(label);
        }
        for axis in (0..labels.len()).rev() {
            let (size, known) = (tensor.shape()[axis], &mut sizes[labels[axis] as usize]);
            if size == 1 {
                tensor = tensor.selected(axis, 0)?;
                labels.remove(axis);
            } else {
                let fits = *known == 1 || *known == size;
                ensure!(
                    fits,
                    Input,
                    "a label has size {size} in {:?}, and {known} before",
                    &shape[..]
                );
                *known = size;
            }
        }
        Ok(Self { tensor, labels })
    }

    fn sum_unless(&mut self, needed: &[bool; 256]) -> Result<()> {
        let idle = |axis: &usize| !needed[self.labels[*axis] as usize];
        let axes: Vec<usize> = (0..self.labels.len()).filter(idle).collect();
        if !axes.is_empty() {
            self.tensor = call("sum", attrs! { axes: axes }, &[&self.tensor])?;
            self.labels.retain(|&label| needed[label as usize]);
        }
        Ok(())
    }

    /// The axes in the order of these labels, of which it may lack some.
    fn arranged(&self, groups: &[&[u8]]) -> Result<Tensor> {
        let axis = |label: &u8| self.labels.iter().position(|own| own == label);
        self.tensor.permuted(&groups.iter().copied().flatten().filter_map(axis).collect::<Shape>())
    }

    fn times(&self, other: &Self, needed: &[bool; 256], sizes: &Sizes) -> Result<Self> {
        let shares = |factor: &Self, label: &u8| factor.labels.contains(label);
        let (shared, rows): (Labels, Labels) = self.labels.iter().partition(|l| shares(other, l));
        let (batch, summed): (Labels, Labels) = shared.iter().partition(|&&l| needed[l as usize]);
        let columns: Labels = other.labels.iter().copied().filter(|l| !shares(self, l)).collect();
        let matrices = |factor: &Self, sides: [&[u8]; 2]| {
            let mut target = shape_of(&batch, sizes);
            target.extend(sides.map(|side| shape_of(side, sizes).iter().product()));
            factor.arranged(&[&batch, sides[0], sides[1]])?.reshaped(&target)
        };
        let (a, b) = (matrices(self, [&rows, &summed])?, matrices(other, [&summed, &columns])?);
        let product = if summed.is_empty() {
            call("multiply", attrs! {}, &[&a, &b])?
        } else if rows.is_empty() && columns.is_empty() {
            // A matrix product would pay its set-up for each of these dot products.
            let a = a.reshaped(b.shape())?;
            match dense_dots(&a, &b, b.rank() - 2)? {
                Some(sums) => sums,
                None => {
                    call("sum", attrs! { axes: -2 }, &[&call("multiply", attrs! {}, &[&a, &b])?])?
                }
            }
        } else {
            call("matmul", attrs! {}, &[&a, &b])?
        };
        let labels = [batch, rows, columns].concat();
        Ok(Self { tensor: product.reshaped(&shape_of(&labels, sizes))?, labels })
    }
}
