//! Statics that are computed at their first use, without a lock.
//!
//! If a process forks while another thread is filling a `LazyLock` or a `OnceLock`, the child waits for that thread for
//! ever. So every lazy value that outlives a call uses [`Lazy`] or `OnceBox` instead. Threads that race each compute
//! the value, and the first result is kept.

use std::ops::Deref;

use once_cell::race::OnceBox;

pub(crate) struct Lazy<T> {
    value: OnceBox<T>,
    compute: fn() -> T,
}

impl<T> Lazy<T> {
    pub const fn new(compute: fn() -> T) -> Self {
        Self { value: OnceBox::new(), compute }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.compute)()))
    }
}
