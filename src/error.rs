//! The one error type.

use std::any::Any;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

/// The error type of every fallible function. A call that returns an error has written to no output, unless the error's
/// kind is [`ErrorKind::Internal`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(
    // Boxed, so that a result fits a register.
    Box<(ErrorKind, String)>,
);

/// The broad cause of an [`Error`]. Its message has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An axis is out of range or repeated.
    Axis,
    /// Lengths or strides do not fit each other, the reducer or a limit.
    Shape,
    /// An element type does not suit the reducer or the kernel.
    Type,
    /// A buffer is missing, too short, or overlaps another.
    Buffer,
    /// The target cannot run here.
    Target,
    /// Another argument is unknown or out of range.
    Argument,
    /// Memory could not be allocated.
    Memory,
    /// A task panicked, which in a kernel is a bug in foldsmith. The outputs may be partly written, but the kernel and
    /// the pool stay usable.
    Internal,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// Returns the broad cause of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

/// Turns a panic in `work` into an error with the same message.
#[inline]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    #[cold]
    fn describe(payload: Box<dyn Any + Send>) -> Error {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        error!(Internal, "a task panicked: {}", text.unwrap_or("it gave no message"))
    }
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(describe)
}

/// Returns an error of a kind, with a formatted message, unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        if let false = $condition {
            return Err($crate::error::error!($kind, $($message)*));
        }
    };
}

/// An error of a kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*))
    };
}

pub(crate) use {ensure, error};
