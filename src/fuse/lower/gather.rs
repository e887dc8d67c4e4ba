//! Lowers a value that is [loaded directly](crate::fuse::gather) from a position of its row.

use super::window::clamped;
use super::{ExprPosition, Scope};
use crate::Error;
use crate::fuse::Expr;
use crate::program::Gather;

/// An `At` reduction that needs no pass over its row.
#[derive(Clone, Copy)]
pub(in crate::fuse) struct DirectLoad<'a> {
    pub expr: &'a Expr,
    /// The input that it reads, and that one's step along a row.
    pub input: usize,
    pub step: isize,
    /// The operand that stands for the value.
    pub operand: usize,
}

impl Scope<'_> {
    /// A position outside the row reads the nearest element instead.
    pub(super) fn gather(&self, load: DirectLoad) -> Result<Gather, Error> {
        let distance = self.trace("a position", ExprPosition::Program, |lowering| {
            let count = lowering.value(&Expr::count())?.value;
            let last = count - count.pattern(1);
            let position = clamped(lowering.value(&load.expr.0.operands[2])?, last);
            let steps = if load.step < 0 { last - position } else { position };
            Ok(vec![steps * steps.pattern(load.step.unsigned_abs() as u64)])
        })?;
        Ok(Gather { operand: load.operand, distance })
    }
}
