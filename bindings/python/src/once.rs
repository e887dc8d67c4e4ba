//! Python objects that are looked up once, without a lock.
//!
//! PyO3's `PyOnceLock` and `intern!` let go of the GIL while they hold their own lock. Another thread can fork just then,
//! and its child waits for that lock for ever. Here threads that race each make the value, and the first one is kept.

use once_cell::race::OnceBox;
use pyo3::PyTypeCheck;
use pyo3::prelude::*;

pub struct PyOnce<T>(OnceBox<T>);

impl<T> PyOnce<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| Box::new(make()))
    }

    pub fn get_or_try_init(&self, make: impl FnOnce() -> PyResult<T>) -> PyResult<&T> {
        self.0.get_or_try_init(|| make().map(Box::new))
    }
}

impl<T: PyTypeCheck> PyOnce<Py<T>> {
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, T>> {
        let import = || Ok(py.import(module)?.getattr(name)?.cast_into()?.unbind());
        Ok(self.get_or_try_init(import)?.bind(py))
    }
}

/// The interned Python string of a literal.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static TEXT: $crate::once::PyOnce<pyo3::Py<pyo3::types::PyString>> = $crate::once::PyOnce::new();
        let py = $py;
        TEXT.get_or_init(|| pyo3::types::PyString::intern(py, $text).unbind()).bind(py)
    }};
}

pub(crate) use intern;
