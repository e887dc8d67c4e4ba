//! Decides whether an output is a result or a write, for callers such as the Python binding whose users do not say
//! which.

use rustc_hash::FxHashSet;

use super::Expr;
use super::describe::{OutputDescription, OutputKind};
use super::expr::{Kind, Reduction};
use super::lower::distinct;

/// Returns `outputs` with each `Inferred` kind replaced by `Result` or `Write`. `is_per_row` says whether the input
/// with a given number has length 1 along all reduced axes.
pub(super) fn with_inferred_kinds(
    outputs: &[OutputDescription],
    is_per_row: impl Fn(usize) -> bool,
) -> Vec<OutputDescription> {
    let parts = distinct(outputs.iter().flat_map(|output| &output.words));
    let elements = parts.into_iter().flat_map(|part| match part.0.kind {
        // Its other operands hold the position, which is one for each row.
        Kind::Reduction(Reduction::At) => &part.0.operands[1..2],
        Kind::Reduction(_) => &part.0.operands[..],
        _ => &[],
    });
    let reduced: FxHashSet<&Expr> = distinct(elements).into_iter().collect();
    let differs_along_a_row = |part: &Expr| match part.0.kind {
        Kind::Input(number) => !is_per_row(number) || reduced.contains(part),
        Kind::Index(_) => true,
        _ => false,
    };
    let settled = |output: &OutputDescription| {
        let kind = match (output.kind, &output.words[..]) {
            (OutputKind::Inferred, [value])
                if value.0.stages > 0 && !any_outside_reductions(value, differs_along_a_row) =>
            {
                OutputKind::Result
            }
            (OutputKind::Inferred, _) => OutputKind::Write,
            (given, _) => given,
        };
        OutputDescription { kind, ..output.clone() }
    };
    outputs.iter().map(settled).collect()
}

/// Whether `holds` is true for any subexpression whose value reaches `root` without passing through a reduction.
fn any_outside_reductions(root: &Expr, holds: impl Fn(&Expr) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![root], FxHashSet::default());
    while let Some(part) = pending.pop() {
        match part.0.kind {
            _ if !seen.insert(part) => {}
            _ if holds(part) => return true,
            Kind::Word(_) => {}
            // The second operand gives only its type.
            Kind::CastLike => pending.push(&part.0.operands[0]),
            _ => pending.extend(&part.0.operands),
        }
    }
    false
}
