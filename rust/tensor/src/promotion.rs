//! The dtype in which operands meet: the Array API's rules, and NumPy's across kinds.

use tenvoy_runtime::{Result, bail};

use crate::{DType, DTypeKind, Tensor};

impl DType {
    /// The narrowest dtype that holds the values of both, or else float64.
    pub fn promoted(self, other: Self) -> Result<Self> {
        use DTypeKind::{Bool, Complex, Float, Signed, Storage, Unsigned};
        if self == other {
            return Ok(self);
        }
        let (low, high) = if self.kind() <= other.kind() { (self, other) } else { (other, self) };
        Ok(match (low.kind(), high.kind()) {
            (_, Storage) => bail!(Type, "{self} and {other} have no common type: cast them first"),
            (Bool, _) => high,
            (Float, Float) if low.size() == high.size() => Self::F32,
            (a, b) if a == b && low.size() > high.size() => low,
            (a, b) if a == b => high,
            (Unsigned, Signed) => match low {
                _ if low.size() < high.size() => high,
                Self::U8 => Self::I16,
                Self::U16 => Self::I32,
                Self::U32 => Self::I64,
                _ => Self::F64,
            },
            (_, Complex) if low.inexact() == Self::F64 => Self::C128,
            (_, Complex) => high,
            _ if low.size() < high.size() => high,
            _ => low.inexact(),
        })
    }

    /// This dtype if it is a float or complex; for integers, the narrowest float that suits them.
    pub fn inexact(self) -> Self {
        match self.size() {
            _ if self.kind() >= DTypeKind::Float => self,
            1 => Self::F16,
            2 => Self::F32,
            _ => Self::F64,
        }
    }

    /// The dtype of a complex number's parts; any other dtype itself.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// Orders booleans, integers of either sign, floats and complex numbers.
    pub fn kind_rank(self) -> u8 {
        match self.kind() {
            DTypeKind::Bool => 0,
            DTypeKind::Unsigned | DTypeKind::Signed => 1,
            DTypeKind::Float | DTypeKind::Storage => 2,
            DTypeKind::Complex => 3,
        }
    }
}

/// An operand's part in promotion. A weak one, a Python number, can only raise the kind.
#[derive(Clone, Copy, Debug)]
pub struct Promotion {
    pub dtype: DType,
    pub weak: bool,
}

impl Promotion {
    #[inline]
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: tensor.dtype(), weak: tensor.is_weak() }
    }

    #[inline]
    pub fn with(self, other: Self) -> Result<Self> {
        if self.weak == other.weak {
            return Ok(Self { dtype: self.dtype.promoted(other.dtype)?, ..self });
        }
        let (strong, weak) = if self.weak { (other, self) } else { (self, other) };
        let dtype = match strong.dtype {
            own if own.kind_rank() >= weak.dtype.kind_rank() => own,
            own if own.is_float() => own.promoted(DType::C64)?,
            _ => weak.dtype,
        };
        Ok(Self { dtype, weak: false })
    }
}

/// The dtype of the sum of these tensors; bool if there are none.
pub fn result_type(tensors: &[&Tensor]) -> Result<DType> {
    let start = Promotion { dtype: DType::Bool, weak: true };
    Ok(tensors.iter().try_fold(start, |all, tensor| all.with(Promotion::of(tensor)))?.dtype)
}
