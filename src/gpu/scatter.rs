//! Puts the results that a device hands back in their places.

use std::ptr;

use crate::buffer::{Region, for_each_place};

impl Region {
    /// Copies the elements of an array with these lengths and strides from `bytes`, and leaves the gaps alone.
    ///
    /// # Safety
    /// Their places must be writable host memory.
    pub(super) unsafe fn scatter(self, axes: &[(usize, Option<isize>)], bytes: &[u8]) {
        let size = self.dtype.size();
        // SAFETY: the caller's promise.
        let copy = |start: usize, len: usize| unsafe {
            ptr::with_exposed_provenance_mut::<u8>(self.address + start).copy_from(bytes[start..][..len].as_ptr(), len)
        };
        if axes.iter().map(|&(len, _)| len).product::<usize>() * size == bytes.len() {
            copy(0, bytes.len())
        } else {
            for_each_place(axes, |place| copy(place * size, size))
        }
    }
}
