//! Failures, and how they and panics stop at the boundary.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use foldsmith::ErrorKind;

use crate::arguments::c_string;

/// `FOLDSMITH_OK`, or the broad cause of a failure: a `FOLDSMITH_ERROR_*`, of which later releases may have more.
pub type Status = i32;

/// Success.
pub const FOLDSMITH_OK: Status = 0;
/// An argument is null, unknown or out of range.
pub const FOLDSMITH_ERROR_ARGUMENT: Status = 1;
/// An axis is out of range or repeated.
pub const FOLDSMITH_ERROR_AXIS: Status = 2;
/// Lengths or strides do not fit each other, the kernel or a limit.
pub const FOLDSMITH_ERROR_SHAPE: Status = 3;
/// An element type does not suit the reducer or the kernel.
pub const FOLDSMITH_ERROR_TYPE: Status = 4;
/// A buffer is missing, too short, on the wrong device, or overlaps another.
pub const FOLDSMITH_ERROR_BUFFER: Status = 5;
/// The target cannot run here, or its driver refused.
pub const FOLDSMITH_ERROR_TARGET: Status = 6;
/// Memory could not be had.
pub const FOLDSMITH_ERROR_MEMORY: Status = 7;
/// A bug in foldsmith. Only after this one may outputs have been written to.
pub const FOLDSMITH_ERROR_INTERNAL: Status = 8;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub status: Status,
    pub message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    /// Says which argument is meant.
    pub fn of(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

impl From<foldsmith::Error> for Failure {
    fn from(error: foldsmith::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Axis => FOLDSMITH_ERROR_AXIS,
            ErrorKind::Shape => FOLDSMITH_ERROR_SHAPE,
            ErrorKind::Type => FOLDSMITH_ERROR_TYPE,
            ErrorKind::Buffer => FOLDSMITH_ERROR_BUFFER,
            ErrorKind::Target => FOLDSMITH_ERROR_TARGET,
            ErrorKind::Memory => FOLDSMITH_ERROR_MEMORY,
            ErrorKind::Internal => FOLDSMITH_ERROR_INTERNAL,
            _ => FOLDSMITH_ERROR_ARGUMENT,
        };
        Self { status, message: error.to_string() }
    }
}

/// A failure with a status and a formatted message.
macro_rules! failure {
    ($status:ident, $($message:tt)*) => {
        $crate::status::Failure { status: $crate::$status, message: format!($($message)*) }
    };
}

/// Returns such a failure unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($failure:tt)*) => {
        if let false = $condition {
            return Err($crate::status::failure!($($failure)*));
        }
    };
}

pub(crate) use {ensure, failure};

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Turns a panic into a failure.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(failure!(FOLDSMITH_ERROR_INTERNAL, "a bug in foldsmith: {}", text.unwrap_or("it panicked")))
    })
}

/// The body of every exported function that can fail.
pub(crate) fn guard(work: impl FnOnce() -> Result) -> Status {
    let Err(Failure { status, message }) = contained(work) else { return FOLDSMITH_OK };
    let message = c_string(&message);
    // A thread that is exiting keeps none.
    let _ = MESSAGE.try_with(|kept| kept.replace(message));
    status
}

/// The message of this thread's last failure, in UTF-8, or "". It is valid until the thread's next failure or its end.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_last_error() -> *const c_char {
    static NONE: c_char = 0;
    MESSAGE.try_with(|kept| kept.borrow().as_ptr()).unwrap_or(&NONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No argument is known to cause a panic, so this cannot be tested from outside.
    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guard(|| panic!("slot {} of \0", 7)), FOLDSMITH_ERROR_INTERNAL);
        assert_eq!(MESSAGE.take().to_str(), Ok("a bug in foldsmith: slot 7 of \\0"));
    }
}
