//! States in device memory. Each word has a column of its own, and the columns lie `pitch` bytes apart.
//!
//! Neighbouring words of one size share a buffer, because WebGPU promises a kernel only eight. A state of several words
//! therefore adds a parameter, the pitch.

use foldsmith_jit::scalar::Type;

use crate::Binding;
use crate::ir::{Array, Builder};

fn groups(words: &[Type]) -> impl Iterator<Item = &[Type]> {
    words.chunk_by(|a, b| a.size() == b.size())
}

/// Adds the buffers and the parameter for tuples of `words`, and returns an array for each word. `open` adds a buffer.
pub(super) fn open_columns<'b>(
    b: &'b Builder,
    words: &[Type],
    index: Type,
    open: impl Fn(Type) -> Array<'b>,
) -> Vec<Array<'b>> {
    if words.len() < 2 {
        return words.iter().copied().map(open).collect();
    }
    let (pitch, mut arrays) = (b.parameter(index), Vec::new());
    for group in groups(words) {
        let (first, step) = (open(group[0]), pitch.div_rem(group[0].size()).0);
        arrays.push(first);
        arrays.extend(group.iter().enumerate().skip(1).map(|(column, &ty)| first.starting_at(step * column, ty)));
    }
    arrays
}

/// The arguments that a kernel takes for tuples of `words`, whose first column is `first`: buffers, and a parameter.
pub fn bind_columns(words: &[Type], first: Binding) -> (Vec<Binding>, Option<u64>) {
    let (pitch, mut offset) = (first.bytes, first.offset);
    let bind = |group: &[Type]| {
        let binding = Binding { offset, bytes: group.len() * pitch, ..first };
        offset += binding.bytes;
        binding
    };
    (groups(words).map(bind).collect(), (words.len() > 1).then_some(pitch as u64))
}
