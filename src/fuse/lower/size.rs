//! Enforces the limits on the size of expressions. Each error says which expression exceeds a limit, and by how much.

use rustc_hash::FxHashSet;

use crate::Error;
use crate::error::{ensure, error};
use crate::fuse::describe::OutputDescription;
use crate::fuse::expr::Kind;
use crate::fuse::{Expr, limits};

/// Lists each distinct subexpression of `roots` once, depth first and from left to right.
pub(in crate::fuse) fn distinct<'a>(roots: impl DoubleEndedIterator<Item = &'a Expr>) -> Vec<&'a Expr> {
    let (mut pending, mut seen, mut found): (Vec<&Expr>, _, _) =
        (roots.rev().collect(), FxHashSet::default(), Vec::new());
    while let Some(expr) = pending.pop() {
        if seen.insert(expr) {
            found.push(expr);
            pending.extend(expr.0.operands.iter().rev());
        }
    }
    found
}

/// Checks the outputs against the limits, and returns their distinct subexpressions.
pub(super) fn checked_parts(outputs: &[OutputDescription]) -> Result<Vec<&Expr>, Error> {
    limits::check_count("outputs", outputs.len(), 1..=limits::OUTPUTS)?;
    let words = || outputs.iter().flat_map(|output| &output.words);
    let (count, limit) = (words().count(), limits::WORDS);
    ensure!(count <= limit, Argument, "the outputs have {count} values at each point, and the limit is {limit}");
    for (number, output) in outputs.iter().enumerate() {
        for word in &output.words {
            if let Kind::TooDeep { in_reduction } = word.0.kind {
                let (depth, limit) = (word.depth(), limits::DEPTH);
                let what = if in_reduction { "the map or the reducer under output" } else { "output" };
                return Err(error!(Argument, "{what} {number} is nested {depth} deep, and the limit is {limit}"));
            }
        }
    }
    let parts = distinct(words());
    let reductions = parts.iter().filter(|part| matches!(part.0.kind, Kind::Reduction(_)));
    ensure!(
        parts.len() <= limits::OPERATIONS,
        Argument,
        "the expressions have {} distinct parts, {} of them in the maps, and the limit is {}",
        parts.len(),
        distinct(reductions.flat_map(|reduction| &reduction.0.operands)).len(),
        limits::OPERATIONS
    );
    Ok(parts)
}

/// Checks the size of the init, step or join of a user's reducer, which [`checked_parts`] does not reach.
pub(super) fn check_parts(what: &str, words: &[Expr]) -> Result<(), Error> {
    let (count, limit) = (distinct(words.iter()).len(), limits::OPERATIONS);
    ensure!(count <= limit, Argument, "there are {count} distinct parts in {what}, and the limit is {limit}");
    Ok(())
}

pub(super) fn check_operations(what: &str, count: usize) -> Result<(), Error> {
    let limit = limits::OPERATIONS;
    ensure!(
        count <= limit,
        Argument,
        "there are {count} primitive operations in {what}, and the limit is {limit}; a function like exp takes dozens"
    );
    Ok(())
}
