//! Recognises expressions by their meaning, however an exporter spelled them.

use tenvoy_tensor::prelude::*;

use crate::editor::{Editor, Ids};
use crate::{Node, ValueId};

/// How far back a match looks, which keeps a sweep linear.
const MAX_DEPTH: usize = 7;

impl Node {
    /// Becomes `other`, under its own name and outputs.
    pub(crate) fn replace_with(&mut self, other: Node) {
        let (name, outputs) = (std::mem::take(&mut self.name), std::mem::take(&mut self.outputs));
        *self =
            Node { name: if other.name.is_empty() { name } else { other.name }, outputs, ..other };
    }

    /// The two operands of a commutative op, in both orders.
    pub(crate) fn both_orders(&self) -> impl Iterator<Item = [ValueId; 2]> + use<> {
        let pair = <[ValueId; 2]>::try_from(&self.inputs[..]).ok();
        pair.into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
    }
}

/// `scale * base + offset`.
#[derive(Clone, Copy)]
pub struct Affine {
    pub base: ValueId,
    pub scale: f64,
    pub offset: f64,
}

/// `coefficient * factors / divisors`.
pub struct Product {
    pub coefficient: f64,
    pub factors: Ids,
    pub divisors: Ids,
}

/// Coefficients, from the constant term up.
pub type Cubic = [f64; 4];

impl Editor<'_> {
    /// The producer, if it has one output, no computed attribute, and is this op.
    pub fn made_by(&self, id: ValueId, op: &str) -> Option<&Node> {
        self.plain_producer(id).filter(|node| node.op == op)
    }

    pub fn plain_producer(&self, id: ValueId) -> Option<&Node> {
        self.producer(id).filter(|node| node.outputs.len() == 1 && node.computed_attrs.is_empty())
    }

    /// As [`Self::plain_producer`], if nothing else reads the value, so that it can be absorbed.
    pub fn sole_producer(&self, id: ValueId) -> Option<&Node> {
        self.plain_producer(id).filter(|_| self.uses(id) == 1)
    }

    /// The operand of a unary `op` that gives `id`.
    pub fn argument(&self, id: ValueId, op: &str) -> Option<ValueId> {
        self.made_by(id, op)?.inputs.first().copied()
    }

    /// An optional input, if it is present.
    pub fn input(&self, node: &Node, index: usize) -> Option<ValueId> {
        let absent = |&id: &ValueId| self.constant_value(id).is_some_and(Value::is_none);
        node.inputs.get(index).copied().filter(|id| !absent(id))
    }

    /// Sets an optional input, marking any missing ones before it as absent.
    pub fn set_input(&mut self, node: &mut Node, index: usize, id: ValueId) {
        while node.inputs.len() <= index {
            node.inputs.push(self.add_constant(Value::None));
        }
        node.inputs[index] = id;
    }

    /// A constant number, if arithmetic with it changes neither the shape nor the dtype of `beside`.
    pub fn number(&self, id: ValueId, beside: ValueId) -> Option<f64> {
        let (constant, facts) = (self.constant(id)?, self.facts(beside));
        let fits = constant.len() == 1 && constant.rank() <= facts.min_rank;
        (fits && facts.absorbs_dtype(constant)).then(|| constant.item().ok())?
    }

    /// Whether two coefficients agree to the precision of `beside`.
    pub fn close(&self, given: f64, wanted: f64, beside: ValueId) -> bool {
        let tolerance = match self.facts(beside).float {
            Some(DType::F32) => 4e-6,
            Some(DType::F16) => 1e-3,
            Some(DType::BF16) => 8e-3,
            _ => 1e-14,
        };
        (given - wanted).abs() <= tolerance * wanted.abs()
    }

    /// A node that combines one value with a finite number.
    pub fn affine_step(&self, node: &Node) -> Option<Affine> {
        let affine = |base, scale, offset| Some(Affine { base, scale, offset });
        if let ("negative", &[x]) = (node.op, &node.inputs[..]) {
            return self.facts(x).float.and(affine(x, -1.0, 0.0));
        }
        node.both_orders().enumerate().find_map(|(swapped, [x, number])| {
            let number = || self.number(number, x).filter(|number| number.is_finite());
            match (node.op, swapped) {
                ("add", _) => affine(x, 1.0, number()?),
                ("subtract", 0) => affine(x, 1.0, -number()?),
                ("subtract", _) => affine(x, -1.0, number()?),
                ("multiply", _) => affine(x, number()?, 0.0),
                ("divide", 0) => affine(x, 1.0 / number().filter(|&number| number != 0.0)?, 0.0),
                _ => None,
            }
        })
    }

    /// Peels arithmetic with numbers off a value.
    pub fn affine(&self, id: ValueId) -> Affine {
        let mut total = Affine { base: id, scale: 1.0, offset: 0.0 };
        for _ in 0..MAX_DEPTH {
            let node = self.plain_producer(total.base);
            let Some(step) = node.and_then(|node| self.affine_step(node)) else { break };
            total.offset += total.scale * step.offset;
            (total.base, total.scale) = (step.base, total.scale * step.scale);
        }
        total
    }

    /// Flattens a `multiply` or `divide` and those that feed it alone.
    pub fn product(&self, node: &Node) -> Option<Product> {
        let mut product = Product { coefficient: 1.0, factors: Ids::new(), divisors: Ids::new() };
        self.multiply_into(&mut product, node, 3).then_some(product)
    }

    fn multiply_into(&self, product: &mut Product, node: &Node, depth: usize) -> bool {
        let factors = match (self.affine_step(node), node.op, &node.inputs[..]) {
            (Some(step), ..) if step.offset == 0.0 => {
                product.coefficient *= step.scale;
                &[step.base][..]
            }
            (_, "multiply", inputs @ [_, _]) => inputs,
            (_, "divide", &[x, divisor]) => {
                product.divisors.push(divisor);
                if let Some(numerator) = self.number(x, divisor) {
                    product.coefficient *= numerator;
                    return true;
                }
                &[x]
            }
            _ => return false,
        };
        for &factor in factors {
            let inner = self.sole_producer(factor).filter(|_| depth > 0);
            if !inner.is_some_and(|inner| self.multiply_into(product, inner, depth - 1)) {
                product.factors.push(factor);
            }
        }
        true
    }

    /// `id` as a polynomial in `x`.
    pub fn cubic(&self, id: ValueId, x: ValueId) -> Option<Cubic> {
        self.cubic_within(id, x, MAX_DEPTH)
    }

    fn cubic_within(&self, id: ValueId, x: ValueId, depth: usize) -> Option<Cubic> {
        if id == x {
            return Some([0.0, 1.0, 0.0, 0.0]);
        }
        if let Some(number) = self.number(id, x) {
            return Some([number, 0.0, 0.0, 0.0]);
        }
        let (node, depth) = (self.plain_producer(id)?, depth.checked_sub(1)?);
        let operand = |index: usize| self.cubic_within(*node.inputs.get(index)?, x, depth);
        let (a, number) = (operand(0)?, || self.number(*node.inputs.get(1)?, x));
        let sum = |b: Cubic, sign: f64| std::array::from_fn(|power| a[power] + sign * b[power]);
        match node.op {
            "add" => Some(sum(operand(1)?, 1.0)),
            "subtract" => Some(sum(operand(1)?, -1.0)),
            "negative" => Some(a.map(|term| -term)),
            "multiply" => times(a, operand(1)?),
            "divide" => times(a, [1.0 / number()?, 0.0, 0.0, 0.0]),
            "square" => times(a, a),
            "pow" if number()? == 3.0 => times(times(a, a)?, a),
            _ => None,
        }
    }
}

fn times(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut terms = [0.0; 7];
    for (i, j) in (0..16).map(|index| (index / 4, index % 4)) {
        terms[i + j] += a[i] * b[j];
    }
    (terms[4..] == [0.0; 3]).then(|| std::array::from_fn(|power| terms[power]))
}
