//! Named attributes of an op. An op takes the ones that it knows; any left over are an error.

use std::borrow::Cow;

use serde_json::Value as Json;
use tenvoy_runtime::{Error, Result, bail, ensure, error};

use crate::{DType, Op, Tensor, Value, shape};

/// The most elements of a tensor that may stand for a list attribute.
const MAX_LIST_LEN: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Attr {
    None,
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Attr>),
    /// Also stands for a number or a list, so any such attribute can be computed at run time.
    Tensor(Tensor),
    /// The body of a branch or loop.
    Op(Op),
}

#[derive(Clone, Debug, Default)]
pub struct Attrs(pub Vec<(Cow<'static, str>, Attr)>);

impl Attrs {
    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Attr>) -> Self {
        self.set(name, value);
        self
    }

    #[inline(never)]
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Attr>) {
        let name = name.into();
        self.0.retain(|(known, _)| *known != name);
        self.0.push((name, value.into()));
    }

    /// Reads an attribute and leaves it in place; `None` if it is absent or of another type.
    #[inline(never)]
    pub fn peek<T: FromAttr>(&self, name: &str) -> Option<T> {
        T::from_attr(&self.0.iter().find(|(known, _)| known == name)?.1).ok()
    }

    fn remove(&mut self, name: &str) -> Attr {
        let index = self.0.iter().position(|(known, _)| known == name);
        index.map_or(Attr::None, |index| self.0.swap_remove(index).1)
    }

    /// Takes an attribute, which is required unless `T` is an `Option`.
    #[inline(never)]
    pub fn take<T: FromAttr>(&mut self, name: &str) -> Result<T> {
        T::from_attr(&self.remove(name)).map_err(|error| error.in_op(name))
    }

    #[inline(never)]
    pub fn take_or<T: FromAttr>(&mut self, name: &str, default: T) -> Result<T> {
        Ok(self.take::<Option<T>>(name)?.unwrap_or(default))
    }

    /// Takes an attribute that names one of `options`; the first is the default.
    #[inline(never)]
    pub fn choice<T: Copy>(&mut self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let Some(given) = self.take::<Option<String>>(name)? else { return Ok(options[0].1) };
        match options.iter().find(|option| option.0 == given) {
            Some(option) => Ok(option.1),
            None => {
                let names: Vec<_> = options.iter().map(|option| option.0).collect();
                bail!(Input, "{name} must be one of {names:?}, not {given:?}")
            }
        }
    }

    /// Fails if any attribute was not taken.
    pub fn finish(self) -> Result<()> {
        match self.0.first() {
            Some((name, _)) => bail!(Input, "unknown attribute {name:?}"),
            None => Ok(()),
        }
    }

    pub fn from_json(json: &Json) -> Result<Self> {
        let Json::Object(fields) = json else { bail!(Input, "attributes must be a JSON object") };
        let field =
            |(name, value): (&String, _)| Ok((name.clone().into(), Attr::from_json(value)?));
        fields.iter().map(field).collect::<Result<_>>().map(Self)
    }
}

impl Attr {
    /// JSON has no NaN or infinity, so those are written `{"float": "nan"}`.
    pub fn from_json(json: &Json) -> Result<Self> {
        Ok(match json {
            Json::Null => Self::None,
            Json::Bool(flag) => (*flag).into(),
            Json::Number(number) => match number.as_i64() {
                Some(int) => Self::Int(int),
                None if number.is_u64() => Tensor::scalar(number.as_u64().unwrap_or(0))?.into(),
                None => Self::Float(number.as_f64().unwrap_or(f64::NAN)),
            },
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => {
                items.iter().map(Self::from_json).collect::<Result<Vec<_>>>()?.into()
            }
            Json::Object(_) => match json["float"].as_str().and_then(|text| text.parse().ok()) {
                Some(float) => Self::Float(float),
                None => bail!(Input, "an attribute cannot be a JSON object"),
            },
        })
    }

    /// An attribute that is computed at run time.
    pub fn from_value(value: Value) -> Result<Self> {
        if value.is_none() { Ok(Self::None) } else { value.into_tensor().map(Self::Tensor) }
    }

    #[cold]
    fn mismatch(&self, wanted: &str) -> Error {
        match self {
            Self::None => error!(Input, "{wanted} is required"),
            Self::List(_) => error!(Type, "expected {wanted}, got a list"),
            other => error!(Type, "expected {wanted}, got {other:?}"),
        }
    }
}

pub trait FromAttr: Sized {
    fn from_attr(attr: &Attr) -> Result<Self>;
}

macro_rules! from_attr {
    ($($type:ty, $wanted:literal { $($pattern:pat $(if $guard:expr)? => $value:expr),+ })+) => {$(
        impl FromAttr for $type {
            fn from_attr(attr: &Attr) -> Result<Self> {
                #[allow(unreachable_patterns)]
                match attr {
                    $($pattern $(if $guard)? => $value,)+
                    other => Err(other.mismatch($wanted)),
                }
            }
        }
    )+};
}

from_attr! {
    i64, "an integer" {
        Attr::Int(int) => Ok(*int),
        Attr::Tensor(tensor) if !tensor.dtype().is_float() => tensor.item()
    }
    usize, "a size" { attr => shape::size(i64::from_attr(attr)?) }
    bool, "a flag" { attr => Ok(i64::from_attr(attr)? != 0) }
    f64, "a number" {
        Attr::Float(float) => Ok(*float),
        Attr::Int(int) => Ok(*int as f64),
        Attr::Tensor(tensor) => tensor.item()
    }
    f32, "a number" { attr => Ok(f64::from_attr(attr)? as f32) }
    String, "text" { Attr::Text(text) => Ok(text.clone()) }
    DType, "a dtype" {
        Attr::Text(name) => DType::from_name(name),
        Attr::Int(code) => DType::from_code(*code)
    }
    Tensor, "a number or tensor" {
        Attr::Tensor(tensor) => Ok(tensor.clone()),
        Attr::Int(int) => Tensor::weak(*int),
        Attr::Float(float) => Tensor::weak(*float)
    }
    Op, "a graph" { Attr::Op(op) => Ok(op.clone()) }
    Attr, "a value" { attr => Ok(attr.clone()) }
}

impl<T: FromAttr> FromAttr for Option<T> {
    fn from_attr(attr: &Attr) -> Result<Self> {
        if matches!(attr, Attr::None) { Ok(None) } else { T::from_attr(attr).map(Some) }
    }
}

/// A single value counts as a list of one.
impl<T: FromAttr> FromAttr for Vec<T> {
    fn from_attr(attr: &Attr) -> Result<Self> {
        let mut list = Vec::new();
        for_items(attr, &mut |item| T::from_attr(item).map(|item| list.push(item)))?;
        Ok(list)
    }
}

/// One at a time, since an `Attr` takes many times the memory of a tensor's element.
fn for_items(attr: &Attr, visit: &mut dyn FnMut(&Attr) -> Result<()>) -> Result<()> {
    match attr {
        Attr::List(items) => items.iter().try_for_each(visit),
        Attr::Tensor(tensor) => {
            ensure!(tensor.len() <= MAX_LIST_LEN, Input, "{tensor:?} is too long for a list");
            if tensor.dtype().is_float() {
                let floats = tensor.contiguous_as(DType::F64)?;
                floats.slice().iter().try_for_each(|&float| visit(&Attr::Float(float)))
            } else {
                let ints = tensor.contiguous_as(DType::I64)?;
                ints.slice().iter().try_for_each(|&int| visit(&Attr::Int(int)))
            }
        }
        Attr::None => Err(attr.mismatch("a list")),
        single => visit(single),
    }
}

macro_rules! into_attr {
    ($($type:ty, |$value:ident| $attr:expr;)+) => {$(
        impl From<$type> for Attr {
            fn from($value: $type) -> Self {
                $attr
            }
        }
    )+};
}

into_attr! {
    i64, |int| Self::Int(int);
    i32, |int| Self::Int(int.into());
    usize, |size| Self::Int(size as i64);
    bool, |flag| Self::Int(flag.into());
    f64, |float| Self::Float(float);
    f32, |float| Self::Float(float.into());
    &str, |text| Self::Text(text.into());
    String, |text| Self::Text(text);
    DType, |dtype| dtype.name().into();
    Tensor, |tensor| Self::Tensor(tensor);
    Op, |op| Self::Op(op);
}

impl<T: Into<Attr>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Attr>, const N: usize> From<[T; N]> for Attr {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T: Into<Attr>> From<Option<T>> for Attr {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

/// `attrs! { axis: -1, keepdims: true }` makes [`Attrs`].
#[macro_export]
macro_rules! attrs {
    ($($name:ident: $value:expr),* $(,)?) => {
        $crate::Attrs::default()$(.with(stringify!($name), $value))*
    };
}
