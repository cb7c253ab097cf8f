//! One line of the op table: an op's definition, and what others need to know of it.
//!
//! The graph passes, the ONNX reader, the tape and the tracer all ask here, and none keeps a list of
//! op names. `tenvoy_ops::audit` checks each declaration against what the op does.

use tenvoy_runtime::Result;

use crate::{Attrs, DType, Op};

/// Reads an op's attributes, and gives the closure that runs it.
pub type Define = fn(&mut Attrs) -> Result<Op>;

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub define: Define,
    pub memory: Memory,
    pub writes: Writes,
    /// It draws from a seed, so it must run exactly as often as it was written.
    pub random: bool,
    /// The shapes of its outputs depend on the elements of its inputs from this one on.
    pub shaped_by: Option<u8>,
    /// It reads its input's shape, and none of its elements.
    pub measures: bool,
    /// Its outputs do not vary smoothly with its inputs, so no gradient flows through it.
    pub stepwise: bool,
    pub precision: Precision,
    pub dtype: DTypeRule,
    pub rank: RankRule,
}

/// What memory an op's outputs may share, apart from an input that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// They share no memory that anything else still uses.
    Fresh,
    /// They may share the memory of the first input.
    View,
    /// They may share that of any input or attribute, as a sequence's or a loop's may.
    Any,
}

/// Which inputs an op overwrites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Nothing,
    First,
    /// The first, if the attribute `into` is true.
    IntoFirst,
    /// The last, if the attribute `into` is true.
    IntoLast,
    /// The destinations and weights of the `update` op.
    Several,
}

/// The width that an op should have when a model trains in mixed precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// It takes the width of its widest input.
    Either,
    /// 16 bits: it is a product, which gains most from them.
    Half,
    /// 32 bits: it would overflow or lose too much in 16.
    Single,
}

/// Which inputs a rule reads. Bit `i` is input `i`, and the last bit stands for all later ones too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inputs(pub u16);

impl Inputs {
    pub const ALL: Self = Self(!0);

    pub const fn all_but(index: usize) -> Self {
        Self(!(1 << index))
    }

    pub fn of<T: Copy>(self, inputs: &[T]) -> impl Iterator<Item = T> {
        let chosen = move |&(index, _): &(usize, &T)| self.0 >> index.min(15) & 1 == 1;
        inputs.iter().enumerate().filter(chosen).map(|(_, &input)| input)
    }
}

/// The dtype of an op's first output, or of each output of a view.
#[derive(Clone, Copy)]
pub enum DTypeRule {
    /// It is not declared, which costs a fusion at worst. It is complex only if an input is.
    Unknown,
    Fixed(DType),
    /// It is some type of quantized codes: an integer, or a float that is only stored.
    Codes,
    /// It may be complex though no input is.
    Complex,
    /// It is that of one input.
    Like(u8),
    /// It is that of one input if it is a float. Integers may widen or become floats.
    FloatLike(u8),
    /// It is that of the first input if it is a real number, and else that of its parts.
    Real,
    /// It is that of one input, unless another input is wider.
    OrWider(u8),
    /// It is what these inputs promote to, unless all are booleans.
    Promoted(Inputs),
    /// It is what these inputs promote to, if that is a float.
    PromotedFloat(Inputs),
    /// It is what float32 and these inputs promote to.
    SingleOrWider(Inputs),
    /// It is the attribute `dtype`, or without it the rule given.
    Asked(&'static DTypeRule),
    /// The rule that this function picks, from the attributes and from which inputs are present.
    Picked(fn(&Attrs, &dyn Fn(usize) -> bool) -> DTypeRule),
}

impl DTypeRule {
    /// The rule for one node, which is neither `Asked` nor `Picked`.
    pub fn resolved(self, attrs: &Attrs, present: &dyn Fn(usize) -> bool) -> Self {
        match self {
            Self::Asked(otherwise) => attrs.peek("dtype").map_or(*otherwise, Self::Fixed),
            Self::Picked(pick) => pick(attrs, present),
            rule => rule,
        }
    }
}

/// What is known of a value's number of axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rank {
    pub least: usize,
    pub exact: bool,
}

impl Rank {
    pub fn exactly(rank: usize) -> Self {
        Self { least: rank, exact: true }
    }

    pub fn at_least(rank: usize) -> Self {
        Self { least: rank, exact: false }
    }

    pub fn known(self) -> Option<usize> {
        self.exact.then_some(self.least)
    }
}

/// The rank of an op's first output, or of each output of a view.
#[derive(Clone, Copy)]
pub enum RankRule {
    Unknown,
    Fixed(u8),
    AtLeast(u8),
    /// It is that of the first input.
    First,
    /// It is that of the first input or more.
    FirstOrMore,
    /// It is the greatest among the inputs.
    Broadcast,
    /// The first two inputs have one rank, and so has the result.
    Shared,
    /// It is that of a matrix product of the first two inputs.
    Product,
    /// It is that of the first input if the attribute `keepdims` is true.
    Reduced,
    /// It is the length of the attribute `shape`.
    Reshaped,
    /// As `Reshaped`, or that of the first input if it is greater.
    Stretched,
    /// It is that of the first input, and the length of the attribute `axes` too.
    Permuted,
    /// It is that of the first input, plus or less the length of the attribute `axes`.
    AxesAdded,
    AxesDropped,
}

impl RankRule {
    /// `listed` gives the length of a list attribute where it is known. An absent input has rank 0.
    pub fn apply(
        self,
        inputs: &[Rank],
        attrs: &Attrs,
        listed: &dyn Fn(&str) -> Option<usize>,
    ) -> Rank {
        let [first, second] = [0, 1].map(|at| inputs.get(at).copied().unwrap_or_default());
        let length = |name| listed(name).map(Rank::exactly).unwrap_or_default();
        let widest =
            |a: Rank, b: Rank| Rank { least: a.least.max(b.least), exact: a.exact && b.exact };
        let either = |a: Rank, b: Rank| Rank { exact: a.exact || b.exact, ..widest(a, b) };
        // After two operands and a bias comes a residual, which broadcasts and may add axes.
        let fused = |rank: Rank| Rank { exact: rank.exact && inputs.len() <= 3, ..rank };
        match self {
            Self::Fixed(rank) => Rank::exactly(rank.into()),
            Self::AtLeast(rank) => Rank::at_least(rank.into()),
            Self::First => first,
            Self::FirstOrMore => Rank::at_least(first.least),
            Self::Broadcast => inputs.iter().copied().fold(Rank::exactly(0), widest),
            Self::Shared => fused(either(first, second)),
            Self::Product => {
                let vectors = usize::from(first.least < 2) + usize::from(second.least < 2);
                let Rank { least, exact } = widest(first, second);
                fused(Rank { least: least.saturating_sub(vectors), exact: exact && vectors == 0 })
            }
            Self::Reduced if attrs.peek("keepdims") == Some(true) => first,
            Self::Reshaped => length("shape"),
            Self::Stretched => widest(first, length("shape")),
            Self::Permuted => either(first, length("axes")),
            Self::AxesAdded => {
                let added = length("axes");
                Rank { least: first.least + added.least, exact: first.exact && added.exact }
            }
            Self::AxesDropped => listed("axes").map_or(Rank::default(), |dropped| Rank {
                least: first.least.saturating_sub(dropped),
                ..first
            }),
            Self::Unknown | Self::Reduced => Rank::default(),
        }
    }
}

/// Each constructor says what memory the outputs share, so that no op can leave that out.
impl Entry {
    pub const fn fresh(name: &'static str, define: Define) -> Self {
        Self {
            name,
            define,
            memory: Memory::Fresh,
            writes: Writes::Nothing,
            random: false,
            shaped_by: None,
            measures: false,
            stepwise: false,
            precision: Precision::Either,
            dtype: DTypeRule::Unknown,
            rank: RankRule::Unknown,
        }
    }

    /// A view has its input's dtype unless it says otherwise.
    pub const fn view(name: &'static str, define: Define) -> Self {
        Self { memory: Memory::View, dtype: DTypeRule::Like(0), ..Self::fresh(name, define) }
    }

    pub const fn sharing(name: &'static str, define: Define) -> Self {
        Self { memory: Memory::Any, ..Self::fresh(name, define) }
    }

    pub const fn writing(self, writes: Writes) -> Self {
        Self { writes, ..self }
    }

    pub const fn random(self) -> Self {
        Self { random: true, ..self }
    }

    pub const fn shaped_by(self, first_input: u8) -> Self {
        Self { shaped_by: Some(first_input), ..self }
    }

    pub const fn measuring(self) -> Self {
        Self { measures: true, stepwise: true, dtype: DTypeRule::Fixed(DType::I64), ..self }
    }

    pub const fn stepwise(self) -> Self {
        Self { stepwise: true, ..self }
    }

    pub const fn in_half(self) -> Self {
        Self { precision: Precision::Half, ..self }
    }

    pub const fn in_single(self) -> Self {
        Self { precision: Precision::Single, ..self }
    }

    pub const fn dtype(self, dtype: DTypeRule) -> Self {
        Self { dtype, ..self }
    }

    pub const fn rank(self, rank: RankRule) -> Self {
        Self { rank, ..self }
    }

    /// The result has the dtype and the rank of the first input.
    pub const fn like_first(self) -> Self {
        self.dtype(DTypeRule::Like(0)).rank(RankRule::First)
    }

    /// The positions, among `count` inputs, of those that the op may overwrite.
    pub fn written(&self, attrs: &Attrs, count: usize) -> std::ops::Range<usize> {
        let into = || attrs.peek("into") == Some(true);
        match self.writes {
            Writes::First => 0..count.min(1),
            Writes::IntoFirst if into() => 0..count.min(1),
            Writes::IntoLast if into() => count.saturating_sub(1)..count,
            Writes::Several => 0..count,
            _ => 0..0,
        }
    }
}
