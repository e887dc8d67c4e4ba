//! Puts the results that a device hands back in their places.

use std::ptr;

use crate::buffer::Region;

impl Region {
    /// Copies the elements of an array with these lengths and strides from `bytes`, and leaves the gaps alone.
    ///
    /// # Safety
    /// Their places must be writable host memory.
    pub(crate) unsafe fn scatter(self, dims: &[(usize, isize)], bytes: &[u8]) {
        let (size, elements) = (self.dtype.size(), dims.iter().map(|&(len, _)| len).product::<usize>());
        // SAFETY: the caller's promise.
        let copy = |start: usize, len: usize| unsafe {
            ptr::with_exposed_provenance_mut::<u8>(self.address + start).copy_from(bytes[start..][..len].as_ptr(), len)
        };
        if elements * size == bytes.len() {
            return copy(0, bytes.len());
        }
        for element in 0..elements {
            let (mut outer, mut place) = (element, 0);
            for &(len, stride) in dims {
                (outer, place) = (outer / len, place + outer % len * stride.unsigned_abs());
            }
            copy(place * size, size);
        }
    }
}
