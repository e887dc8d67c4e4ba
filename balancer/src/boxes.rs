//! Cuts a range of row-major positions into boxes.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::MAX_DIMS;

/// A range of coordinates for each dimension.
pub type Extent = ArrayVec<Range<usize>, MAX_DIMS>;

/// Visits, in order, at most `2 * lens.len()` boxes that together hold exactly the row-major `positions` of an array of
/// shape `lens`.
pub fn for_each_box(lens: &[usize], positions: Range<usize>, mut visit: impl FnMut(&Extent)) {
    let mut position = positions.start;
    while position < positions.end {
        let mut ranges: Extent = lens.iter().map(|&len| 0..len).collect();
        let (mut outer, mut volume, mut growing) = (position, 1, true);
        for (range, &len) in ranges.iter_mut().zip(lens).rev() {
            let start = outer % len;
            outer /= len;
            let count = if growing { (len - start).min((positions.end - position) / volume) } else { 1 };
            *range = start..start + count;
            volume *= count;
            growing &= count == len;
        }
        visit(&ranges);
        position += volume;
    }
}
