//! Finds the *window* that all of a description's reductions share: the part of each row that a softmax's `starts` and
//! `lengths` keep. A program with a window need not read the rest of its rows.

use super::Expr;
use super::describe::OutputDescription;
use super::expr::{Function, Kind, Reduction};
use super::lower::distinct;
use crate::program::{Space, axis_set};

/// The `InWindow` expression that masks every reduction, if its start and length are the same along each row.
/// `is_per_row` says whether the input with a given number has length 1 along all reduced axes.
pub(super) fn shared_window<'a>(
    outputs: &'a [OutputDescription],
    space: &Space,
    is_per_row: impl Fn(usize) -> bool,
) -> Option<&'a Expr> {
    let parts = distinct(outputs.iter().flat_map(|output| &output.words));
    let mut windows = parts.into_iter().filter(|part| matches!(part.0.kind, Kind::Reduction(_))).map(window_of);
    let window = windows.next().flatten().filter(|&first| windows.all(|other| other == Some(first)))?;
    let has_plain_ends = window.0.operands[1..].iter().all(|end| is_same_along_rows(end, space, &is_per_row));
    (space.reduced.count_ones() == 1 && has_plain_ends).then_some(window)
}

/// Whether `value` is known for each row before any of its elements is read.
pub(super) fn is_same_along_rows(value: &Expr, space: &Space, is_per_row: impl Fn(usize) -> bool) -> bool {
    let is_kept_axis = |axis| axis_set(&[axis], space.bounds.len(), "").is_ok_and(|set| set & space.reduced == 0);
    distinct([value].into_iter()).into_iter().all(|part| match part.0.kind {
        Kind::Input(number) => is_per_row(number),
        Kind::Index(axis) => axis.is_some_and(is_kept_axis),
        _ => part.0.stages == 0,
    })
}

/// The window outside which the elements of a softmax's reduction are -inf, and so change nothing.
fn window_of(reduction: &Expr) -> Option<&Expr> {
    let Kind::Reduction(Reduction::MaxAndExponentials | Reduction::BlockMax) = reduction.0.kind else { return None };
    let element = &reduction.0.operands[0].0;
    let (Kind::Apply(Function::Select), [condition, ..]) = (&element.kind, &element.operands[..]) else { return None };
    matches!(condition.0.kind, Kind::InWindow { .. }).then_some(condition)
}
