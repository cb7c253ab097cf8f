//! What is certain about a value before the graph runs, by the dtype and rank rules that its op
//! declares. Facts are lower bounds, so an op with no rules costs a fusion at worst.

use smallvec::SmallVec;
use tenvoy_tensor::Rank;
use tenvoy_tensor::prelude::*;

use crate::Node;

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The value is a real float of this dtype or, unless `exact`, of a wider one.
    pub float: Option<DType>,
    pub exact: bool,
    pub min_rank: usize,
    /// It follows from constants and shapes alone.
    pub from_shapes: bool,
    /// A Python number or an absent input: it has no say in the result's dtype.
    neutral: bool,
    maybe_complex: bool,
}

impl Facts {
    pub fn typed(dtype: DType, min_rank: usize) -> Self {
        let float = dtype.is_float().then_some(dtype);
        let maybe_complex = dtype.kind() == DTypeKind::Complex;
        Self { float, exact: float.is_some(), min_rank, maybe_complex, ..Self::default() }
    }

    pub fn of_constant(value: &Value) -> Self {
        let facts = match value {
            Value::Tensor(x) if x.is_weak() && x.dtype().kind() != DTypeKind::Complex => {
                Self { neutral: true, ..Self::default() }
            }
            Value::Tensor(x) => Self::typed(x.dtype(), x.rank()),
            other => Self { neutral: other.is_none(), ..Self::default() },
        };
        Self { from_shapes: true, ..facts }
    }

    pub fn is_exactly(&self, dtype: DType) -> bool {
        self.exact && self.float == Some(dtype)
    }

    /// Whether arithmetic with `constant` leaves this float's dtype as it is.
    pub fn absorbs_dtype(&self, constant: &Tensor) -> bool {
        let dtype = constant.dtype();
        self.float.is_some_and(|own| match constant.is_weak() {
            true => dtype.kind() != DTypeKind::Complex,
            false => dtype == own || (dtype.is_float() && dtype.size() < own.size()),
        })
    }

    /// The result of arithmetic that promotes its operands.
    fn promoted(operands: impl Iterator<Item = Self>) -> Self {
        let operands: SmallVec<[Self; 4]> = operands.collect();
        let float =
            operands.iter().filter_map(|facts| facts.float).max_by_key(|dtype| dtype.size());
        let size = |float: Option<DType>| float.map_or(usize::MAX, DType::size);
        let yields = |facts: &Self| facts.float == float || size(facts.float) < size(float);
        let agrees = |facts: &Self| facts.neutral || (facts.exact && yields(facts));
        Self { float, exact: operands.iter().all(agrees), ..Self::default() }
    }

    /// The facts of a node's first output, given those of its inputs.
    pub fn of_node(node: &Node, inputs: &[Self], attrs_from_shapes: bool) -> Self {
        let Some(entry) = node.entry() else { return Self::default() };
        let present = |index: usize| inputs.get(index).is_some_and(|input| !input.neutral);
        let mut rule = entry.dtype.resolved(&node.attrs, &present);
        if node.computed_attrs.iter().any(|attr| attr.0 == "dtype") {
            rule = DTypeRule::Unknown;
        }
        let facts = Self::by_rule(rule, inputs);
        let maybe_complex = match rule {
            DTypeRule::Complex => true,
            DTypeRule::Fixed(_) | DTypeRule::Real => facts.maybe_complex,
            _ => inputs.iter().any(|input| input.maybe_complex),
        };
        let ranks: SmallVec<[Rank; 4]> =
            inputs.iter().map(|x| Rank::at_least(x.min_rank)).collect();
        let listed = |name: &str| node.attrs.peek::<Vec<i64>>(name).map(|list| list.len());
        let steady = entry.measures || inputs.iter().all(|input| input.from_shapes);
        Self {
            float: facts.float.filter(|_| !maybe_complex),
            exact: facts.exact,
            min_rank: entry.rank.apply(&ranks, &node.attrs, &listed).least,
            from_shapes: attrs_from_shapes && steady,
            neutral: false,
            maybe_complex,
        }
    }

    /// Only what the result says of its dtype has a meaning.
    fn by_rule(rule: DTypeRule, inputs: &[Self]) -> Self {
        let input = |index: u8| inputs.get(usize::from(index)).copied().unwrap_or_default();
        let promoted = |chosen: Inputs| Self::promoted(chosen.of(inputs));
        match rule {
            DTypeRule::Fixed(dtype) => Self::typed(dtype, 0),
            DTypeRule::Like(index) | DTypeRule::FloatLike(index) => input(index),
            DTypeRule::Real => promoted(Inputs::ALL),
            DTypeRule::OrWider(index) => {
                Self { exact: promoted(Inputs::ALL).exact, ..input(index) }
            }
            DTypeRule::Promoted(chosen) | DTypeRule::PromotedFloat(chosen) => promoted(chosen),
            DTypeRule::SingleOrWider(chosen) => {
                Self::promoted(chosen.of(inputs).chain([Self::typed(DType::F32, 0)]))
            }
            _ => Self::default(),
        }
    }
}
