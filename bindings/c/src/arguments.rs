//! Pointers, lists and handles that come from C or go to it.

use std::ffi::CString;
use std::{ptr, slice};

use crate::status::{Result, Status, ensure, failure, guard};

pub(crate) const MAX_RANK: usize = 16;
/// More than any kernel takes.
pub(crate) const MAX_TENSORS: usize = 256;

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "`{name}` is null"))
}

/// A list of at most `limit` items. An empty one may be null.
///
/// # Safety
/// The rule for pointers.
pub(crate) unsafe fn list<'a, T>(start: *const T, count: usize, limit: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(count <= limit, FOLDSMITH_ERROR_ARGUMENT, "`{name}` has {count} items, and the limit is {limit}");
    ensure!(!start.is_null(), FOLDSMITH_ERROR_ARGUMENT, "`{name}` is null");
    ensure!(start.is_aligned(), FOLDSMITH_ERROR_ARGUMENT, "`{name}` is misaligned");
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// # Safety
/// The rule for pointers.
pub(crate) unsafe fn axis_list(axes: *const i64, count: usize) -> Result<Vec<isize>> {
    // SAFETY: passed on.
    unsafe { list(axes, count, MAX_RANK, "axes") }?.iter().map(|&axis| fitting(axis, "an axis")).collect()
}

pub(crate) fn fitting<T: TryFrom<i64>>(number: i64, what: &str) -> Result<T> {
    T::try_from(number).map_err(|_| failure!(FOLDSMITH_ERROR_ARGUMENT, "{what} cannot be {number}"))
}

/// The value that has this number in a table.
pub(crate) fn numbered<T: Copy>(table: &[(i32, T)], number: i64, what: &str) -> Result<T> {
    let found = table.iter().find(|&&(own, _)| i64::from(own) == number).map(|&(_, value)| value);
    found.ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "no {what} has the number {number}"))
}

/// A C string cannot hold a zero byte, so any is spelled out.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Stores an answer, or leaves its place alone.
pub(crate) fn answer<T>(place: Option<&mut T>, name: &str, work: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        let place = required(place, name)?;
        work().map(|value| *place = value)
    })
}

/// Stores a new handle, or null.
pub(crate) fn create<T>(place: Option<&mut *mut T>, name: &str, make: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        let place = required(place, name)?;
        *place = ptr::null_mut();
        make().map(|made| *place = Box::into_raw(Box::new(made)))
    })
}

/// # Safety
/// `handle` must be null or from [`create`], and no longer in use.
pub(crate) unsafe fn destroy<T>(handle: *mut T) {
    guard(|| {
        // SAFETY: the caller's promise.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}
