//! What ops take and give.

use std::any::Any;
use std::sync::Arc;

use tenvoy_runtime::{Result, error};

use crate::Tensor;

/// Engine state that is no tensor: packed weights, a sparse matrix, a plan, a prepared op.
pub type Object = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub enum Value {
    /// An absent optional input, or an empty optional.
    #[default]
    None,
    Tensor(Tensor),
    Sequence(Arc<Vec<Value>>),
    Object(Object),
}

impl Value {
    pub fn object(object: impl Any + Send + Sync) -> Self {
        Self::Object(Arc::new(object))
    }

    /// Text crosses to the host as a tensor of its UTF-8 bytes.
    pub fn text(text: &str) -> Result<Self> {
        Ok(Tensor::vector(text.as_bytes())?.into())
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline]
    pub fn as_tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            other => Err(error!(Type, "expected a tensor, got {}", other.kind())),
        }
    }

    #[inline]
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            other => other.as_tensor().cloned(),
        }
    }

    pub fn as_sequence(&self) -> Result<&[Value]> {
        match self {
            Self::Sequence(items) => Ok(items),
            other => Err(error!(Type, "expected a sequence, got {}", other.kind())),
        }
    }

    /// The object, if this is one of that type.
    #[inline]
    pub fn downcast<T: Any>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => object.downcast_ref(),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::None => "nothing",
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Object(_) => "an object",
        }
    }
}

impl From<Tensor> for Value {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::Sequence(Arc::new(items))
    }
}
