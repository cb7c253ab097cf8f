//! The table of elementwise primitives: each one's kernels, operand count and dtype rule.

use tenvoy_kernels::elementwise::{self as kernels, Kernel, Type};
use tenvoy_tensor::prelude::*;

use super::{cast, gamma, program};

/// How the promoted dtype of the operands gives the dtypes of the work and of the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// Both are the promoted dtype.
    Same,
    /// As `Same`, but booleans are refused.
    Number,
    /// As `Same`, but booleans become int8.
    Count,
    /// As `Count`, and a negative Python integer is refused as an integer's exponent.
    Power,
    /// Integers become the narrowest float that suits them.
    Float,
    /// Integers become float64.
    Ratio,
    /// As `Same`, but a complex number gives a real one.
    Part,
    /// As `Part`, of the size of a complex number.
    Size,
    /// Floats give a complex number.
    Join,
    /// The result is a boolean.
    Test,
    Compare,
    /// As `Compare`, with the operands exchanged.
    Mirror,
    /// Operands and result are booleans.
    Logical,
    /// The first operand is a condition, and takes no part in promotion.
    Select,
    /// As `Same`, and either bound may be absent.
    Clip,
}

impl Rule {
    /// Adds the traits that follow from the rule.
    const fn declare(self, entry: Entry) -> Entry {
        let entry = entry.rank(RankRule::Broadcast);
        entry.dtype(match self {
            Self::Same | Self::Number | Self::Count => DTypeRule::Promoted(Inputs::ALL),
            Self::Power | Self::Clip => DTypeRule::OrWider(0),
            Self::Float | Self::Ratio => DTypeRule::PromotedFloat(Inputs::ALL),
            Self::Part | Self::Size => DTypeRule::Real,
            Self::Join => DTypeRule::Complex,
            Self::Select => DTypeRule::Promoted(Inputs::all_but(0)),
            Self::Test | Self::Compare | Self::Mirror | Self::Logical => {
                return entry.dtype(DTypeRule::Fixed(DType::Bool)).stepwise();
            }
        })
    }
}

pub struct Primitive {
    pub name: &'static str,
    pub operands: usize,
    pub rule: Rule,
    pub kernel: fn(Type) -> Option<Kernel>,
}

macro_rules! primitives {
    ($($operands:literal $rule:ident: $($name:ident $(= $kernel:ident)? $([$trait:ident])?),+;)+) => {
        static PRIMITIVES: &[Primitive] = &[$($(Primitive {
            name: stringify!($name),
            operands: $operands,
            rule: Rule::$rule,
            kernel: primitives!(@first $($kernel)? $name),
        },)+)+];

        pub const OPS: &[Entry] = &[
            $($(
                Rule::$rule
                    .declare(Entry::fresh(stringify!($name), |_| program::single(stringify!($name))))
                    $(.$trait())?,
            )+)+
            Entry::fresh("elementwise", super::elementwise)
                .writing(Writes::IntoLast)
                .dtype(DTypeRule::Picked(super::program_dtype)),
            Entry::fresh("log_gamma", gamma::log_gamma)
                .dtype(DTypeRule::FloatLike(0))
                .rank(RankRule::First)
                .in_single(),
            Entry::view("cast", cast::cast)
                .dtype(DTypeRule::Asked(&DTypeRule::Unknown))
                .rank(RankRule::First),
            Entry::view("cast_like", cast::cast_like).dtype(DTypeRule::Like(1)).rank(RankRule::First),
            Entry::view("complex_part", cast::complex_part)
                .dtype(DTypeRule::Real)
                .rank(RankRule::First),
            Entry::view("bitcast", cast::bitcast)
                .dtype(DTypeRule::Asked(&DTypeRule::Unknown))
                .rank(RankRule::First)
                .stepwise(),
        ];
    };
    (@first $kernel:ident $($other:ident)?) => { kernels::$kernel };
}

primitives! {
    2 Same: add, multiply, maximum, minimum, leaky_relu, bitwise_and, bitwise_or, bitwise_xor;
    1 Same: floor, ceil, trunc, round, round_away, relu, conj, bitwise_invert;
    2 Number: subtract;
    1 Number: negative, positive, sign;
    2 Count: floor_divide, remainder, trunc_divide, fmod, bitwise_left_shift, bitwise_right_shift;
    1 Count: square [in_single];
    2 Power: pow [in_single];
    1 Float: exp [in_single], expm1, log [in_single], log1p, log2, log10, sqrt, rsqrt, erf;
    1 Float: sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh;
    1 Float: sigmoid, silu, gelu, gelu_slope, gelu_tanh, softplus [in_single], hard_swish;
    2 Float: atan2, hypot, logaddexp, copysign, nextafter, elu;
    3 Float: hard_sigmoid;
    2 Ratio: divide;
    1 Ratio: reciprocal;
    1 Part: real, imag;
    1 Size: abs;
    2 Join: complex;
    1 Test: isnan, isinf, isfinite, signbit;
    2 Compare: equal, not_equal, less, less_equal;
    2 Mirror: greater = less, greater_equal = less_equal;
    2 Logical: logical_and, logical_or, logical_xor;
    1 Logical: logical_not;
    3 Select: where = positive;
    3 Clip: clip;
}

pub fn find(name: &str) -> Result<&'static Primitive> {
    let found = PRIMITIVES.iter().find(|primitive| primitive.name == name);
    found.ok_or_else(|| error!(Unsupported, "there is no elementwise op {name:?}"))
}

/// Whether the op can be a step of an `elementwise` program.
pub fn is_fusable(name: &str) -> bool {
    PRIMITIVES.iter().any(|primitive| primitive.name == name)
}

impl Primitive {
    /// The kernel for `dtype`, or for the narrowest wider dtype that has one, and that dtype.
    pub fn kernel_for(&self, dtype: DType) -> Result<(Kernel, DType)> {
        let mut wide = dtype;
        loop {
            if let Some(kernel) = wide.kernel_type().and_then(self.kernel) {
                return Ok((kernel, wide));
            }
            wide = match wide {
                DType::Bool => DType::U8,
                DType::U8 | DType::U16 | DType::I8 | DType::I16 => DType::I32,
                DType::U32 | DType::I32 => DType::I64,
                DType::F16 | DType::BF16 => DType::F32,
                DType::F32 => DType::F64,
                DType::C64 => DType::C128,
                _ => bail!(Type, "{dtype} is not supported"),
            };
        }
    }
}
