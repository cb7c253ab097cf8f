//! The engine's one error type.

use std::fmt::{self, Write};

/// A message may quote a name or a list of any length from a model.
const MAX_MESSAGE_BYTES: usize = 1 << 14;

/// Selects the Python exception. The numbers are part of the host interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Input = 1,
    /// Bad input that Python code expects as an `IndexError`.
    Index = 2,
    /// Bad input that Python code expects as a `TypeError`.
    Type = 3,
    Model = 4,
    Unsupported = 5,
    MemoryLimit = 6,
    Deadline = 7,
    Interrupted = 8,
    /// A fault in the engine itself.
    Internal = 9,
    /// A matrix has no such decomposition, as a singular one has no inverse.
    LinAlg = 10,
}

/// Boxed, so that a `Result` on the hot path stays small.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        let mut text = Bounded(String::new());
        if text.write_fmt(message).is_err() {
            text.0.push_str("...");
        }
        Self(Box::new((kind, text.0)))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Whether a limit stopped the call, as opposed to a fault in what it was given.
    pub fn is_limit(&self) -> bool {
        matches!(self.kind(), ErrorKind::MemoryLimit | ErrorKind::Deadline | ErrorKind::Interrupted)
    }

    #[cold]
    pub fn in_op(self, op: &str) -> Self {
        Self::new(self.kind(), format_args!("{op}: {self}"))
    }

    #[cold]
    pub fn in_node(self, node: &str) -> Self {
        if node.is_empty() {
            return self;
        }
        Self::new(self.kind(), format_args!("{self} (node {node:?})"))
    }
}

/// Fails once it is full, which ends the formatting.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(MAX_MESSAGE_BYTES - self.0.len());
        self.0.push_str(&text[..fitting]);
        if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

/// `error!(Input, "cannot multiply {a:?} by {b:?}")` makes an [`Error`].
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}
