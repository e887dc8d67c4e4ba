//! Joins the tables that a GPU reads into the one input that C has for them.

use std::ffi::c_void;
use std::ops::Range;

use crate::status::{Result, ensure};

/// What WGSL needs of the start of a binding. The other languages need less.
const PART_ALIGNMENT: usize = 256;
/// The least size of a binding in WGSL, and what the size of each is a multiple of.
const SIZE_UNIT: usize = 16;

/// Where each part lies in the table, and the bytes of that.
pub(crate) fn table_places(parts: &[&[u8]]) -> (Vec<Range<usize>>, usize) {
    let mut end = 0usize;
    let place = |part: &&[u8]| {
        let start = end.next_multiple_of(PART_ALIGNMENT);
        end = start + part.len().max(1).next_multiple_of(SIZE_UNIT);
        start..start + part.len()
    };
    (parts.iter().map(place).collect(), end)
}

/// Stores the table's size in `bytes` and, unless `table` is null, the table there.
///
/// # Safety
/// `table` must be null, or point to `capacity` writable bytes.
pub(crate) unsafe fn write_table(parts: &[&[u8]], table: *mut c_void, capacity: usize, bytes: &mut usize) -> Result {
    let (places, size) = table_places(parts);
    *bytes = size;
    if table.is_null() {
        return Ok(());
    }
    ensure!(size <= capacity, FOLDSMITH_ERROR_BUFFER, "the table has {size} bytes, and there is room for {capacity}");
    let gap_ends = places.iter().skip(1).map(|next| next.start).chain([size]);
    for ((part, place), gap_end) in parts.iter().zip(&places).zip(gap_ends) {
        // SAFETY: the caller's promise: each place, and the gap after it, is within the capacity.
        unsafe {
            table.byte_add(place.start).cast::<u8>().copy_from(part.as_ptr(), part.len());
            table.byte_add(place.end).cast::<u8>().write_bytes(0, gap_end - place.end);
        }
    }
    Ok(())
}
