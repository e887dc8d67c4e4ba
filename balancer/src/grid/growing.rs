//! Keeps a row that grows from call to call, as a decoder's does, from needing a new kernel every few calls.
//!
//! Compiling a kernel takes as long as thousands of such calls. So if a program revisits a few contiguous rows, it is
//! planned as if their length were dynamic, up to the next of a few bounds.

use super::tuning::{FEW_ROWS, GROWING_ALIGNED, GROWING_UNALIGNED, VECTOR_BYTES};
use crate::{Axis, Problem, SymbolicSize, Work};

/// The problem to plan in place of `problem`, and the true length of its rows.
pub(super) fn with_growing_rows(problem: &Problem) -> Option<(Problem, SymbolicSize)> {
    let (reduced, kept): (Vec<_>, Vec<_>) = problem.axes.iter().enumerate().partition(|(_, axis)| axis.reduced);
    let &[(position, &Axis { len, .. })] = &reduced[..] else { return None };
    let rows: usize = kept.iter().map(|(_, axis)| axis.len.at(&problem.bounds) as usize).product();
    if problem.work != Work::ReduceAndRevisit || problem.input[position] != SymbolicSize::ONE || rows > FEW_ROWS {
        return None;
    }
    let (known, vector) = (len.known()? as usize, VECTOR_BYTES / problem.traits.element.word_bytes);
    let (multiple, bounds) =
        if known.is_multiple_of(vector) { (vector, &GROWING_ALIGNED[..]) } else { (1, &GROWING_UNALIGNED[..]) };
    let mut growing = problem.clone();
    growing.bounds[position] = bounds.iter().find(|&&bound| known <= bound)? / multiple;
    growing.axes[position].len = SymbolicSize::variable(position).times(SymbolicSize::constant(multiple as isize));
    Some((growing, len))
}
