//! Cuts a kernel's buffer into ranges that a device can bind.

use std::ops::Range;

use wgpu::{Buffer, BufferUsages, Limits};

use super::Memory;
use crate::{Binding, Failure};

/// Drivers count the bytes of a binding in 32 bits, and some with a sign.
const LARGEST_BINDING: u64 = 1 << 31;

pub(super) struct Windows<'a> {
    /// `None` if there are no bytes.
    pub buffer: Option<&'a Buffer>,
    /// The byte range of each window. There is at least one.
    pub ranges: Vec<Range<u64>>,
    /// The number of bytes in the first window that come before the kernel's buffer.
    pub skip: usize,
}

/// The size of each window but the last, where there are several.
pub(super) fn window_bytes(limits: &Limits) -> u64 {
    1 << limits.max_storage_buffer_binding_size.clamp(16, LARGEST_BINDING).ilog2()
}

impl<'a> Windows<'a> {
    pub fn cut(memories: &[Memory<'a>], binding: Binding, limits: &Limits) -> Result<Self, Failure> {
        if binding.bytes == 0 {
            return Ok(Self { buffer: None, ranges: vec![Range::default()], skip: 0 });
        }
        let (buffer, offset) = memories[binding.memory];
        if !buffer.usage().contains(BufferUsages::STORAGE) {
            return Err(Failure::Buffer(format!("a buffer needs the usage STORAGE, and has {:?}", buffer.usage())));
        }
        let first = offset + binding.offset as u64;
        let start = first - first % u64::from(limits.min_storage_buffer_offset_alignment.max(16));
        let (end, size) = ((first + binding.bytes as u64).next_multiple_of(4), buffer.size());
        if end > size {
            return Err(Failure::Buffer(format!("shaders use whole words, so a buffer of {size} bytes needs {end}")));
        }
        let fits = end - start <= limits.max_storage_buffer_binding_size.min(LARGEST_BINDING);
        let step = if fits { end - start } else { window_bytes(limits) };
        let ranges = (start..end).step_by(step as usize).map(|start| start..end.min(start + step)).collect();
        Ok(Self { buffer: Some(buffer), ranges, skip: (first - start) as usize })
    }
}
