//! Lowers the [window](crate::fuse::window) of a softmax.

use foldsmith_jit::scalar::{self, Bound, Source, Type};

use super::types::Typed;
use super::{ExprPosition, Lowering, Scope, functions};
use crate::error::ensure;
use crate::fuse::Expr;
use crate::fuse::expr::{Function, Kind};
use crate::{DType, Error};

/// A window that all reductions share, and the operands that are to hold each row's start and end.
#[derive(Clone, Copy)]
pub(in crate::fuse) struct SharedWindow<'a> {
    pub expr: &'a Expr,
    pub operands: [usize; 2],
}

impl SharedWindow<'_> {
    pub fn has_start(&self) -> bool {
        matches!(self.expr.0.kind, Kind::InWindow { has_start: true })
    }
}

impl Scope<'_> {
    /// The function that yields each row's start and end, both within the row and in the type of its indices. `None`
    /// if the window's start or length is no integer.
    pub(super) fn window_ends(&self, window: SharedWindow) -> Result<Option<Bound>, Error> {
        let ends = self.trace("the starts and lengths", ExprPosition::Program, |lowering| {
            let given = window.expr.0.operands[1..].iter().map(|given| lowering.value(given));
            let given: Vec<Typed> = given.collect::<Result<_, _>>()?;
            if given.iter().any(|value| value.dtype.is_float() || value.dtype == DType::Bool) {
                return Ok(Vec::new());
            }
            let count = lowering.value(&Expr::count())?.value;
            let (start, length) = given.split_at(window.has_start().into());
            let start = start.first().map_or(count.pattern(0), |&start| clamped(start, count));
            let end = length.first().map_or(count, |&length| (start + clamped(length, count)).min(count));
            Ok(vec![start.cast(self.coordinates[&None].1), end.cast(self.coordinates[&None].1)])
        })?;
        Ok((!ends.function.results().is_empty()).then_some(ends))
    }
}

/// An integer of any type as an `I64` from 0 to `count`.
pub(super) fn clamped<'g>(value: Typed<'g>, count: scalar::Expr<'g>) -> scalar::Expr<'g> {
    match value.dtype {
        DType::U64 => value.value.min(count.cast(Type::U64)).cast(Type::I64),
        _ => value.operand(DType::I64).max(count.pattern(0)).min(count),
    }
}

impl<'g> Lowering<'_, 'g> {
    /// Whether the current element is in a window, whose `operands` are the index, and then a start, a length or both.
    pub(super) fn in_window(&self, has_start: bool, operands: &[Typed<'g>], expr: &Expr) -> Result<Typed<'g>, Error> {
        let Some(window) = self.scope.description.window.filter(|window| window.expr == expr) else {
            ensure!(
                !has_start,
                Argument,
                "a softmax with starts needs one reduced axis, starts and lengths that are an integer for each row, and \
                 no other reduction beside it"
            );
            return functions::apply(Function::Less, operands, &mut self.scope.overflow_checks.borrow_mut());
        };
        if self.position == ExprPosition::OutsideWindow {
            return Ok(self.truth(false));
        }
        let index = operands[0].value;
        let [start, end] = window.operands.map(|operand| self.tracer.get(Source::Operand(operand), index.ty()));
        Ok(Typed::new(if has_start { start.le(index) & index.lt(end) } else { index.lt(end) }, DType::Bool))
    }

    pub(super) fn truth(&self, holds: bool) -> Typed<'g> {
        Typed::new(self.tracer.graph.constant(scalar::Scalar::from_bits(Type::Bool, holds.into())), DType::Bool)
    }
}
