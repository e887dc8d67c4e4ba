//! The common kind of reducer: one value, and one operator that combines two of them.

use super::{Pass, Reducer, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

/// An operator on one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Monoid {
    /// One of `Add`, `Mul`, `Min`, `Max`, `And`, `Or` and `Xor`.
    pub op: Binary,
    /// The type of its operands.
    pub ty: Type,
}

impl Monoid {
    /// See [`Binary::identity`].
    pub fn identity(self) -> Scalar {
        self.op.identity(self.ty).expect("a monoid has an identity")
    }

    pub(super) fn join(self) -> Function {
        pairwise(&[self.ty], |a, b| vec![a[0].binary(self.op, b[0])])
    }

    /// A first pass that combines `map` of each element.
    pub(super) fn over(self, input: Type, map: impl for<'g> FnOnce(Expr<'g>) -> Expr<'g>) -> Pass {
        self.stepping(input, |fold, x| fold.binary(self.op, map(x)))
    }

    /// A first pass whose lanes take in an element with `step(fold, element)`.
    pub(super) fn stepping(self, input: Type, step: impl for<'g> FnOnce(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Pass {
        Pass {
            identity: vec![self.identity()],
            context: Vec::new(),
            position: None,
            is_sampled: false,
            scale_words: Vec::new(),
            step: Function::new(&[self.ty, input], |_, v| vec![step(v[0], v[1])]),
            join: self.join(),
            close: Function::identity(&[self.ty]),
        }
    }

    /// The reducer that merges the results of `pass` with this operator, and returns `finish` of the last one.
    pub(super) fn reducer(self, pass: Pass, finish: impl for<'g> FnOnce(Expr<'g>) -> Expr<'g>) -> Reducer {
        Reducer {
            passes: vec![pass],
            block_info: Vec::new(),
            identity: vec![self.identity()],
            merge: self.join(),
            finish_parameters: Vec::new(),
            finish: Function::new(&[self.ty], |_, v| vec![finish(v[0])]),
            exact: !self.ty.is_float() || matches!(self.op, Binary::Min | Binary::Max),
            idempotent: matches!(self.op, Binary::Min | Binary::Max | Binary::And | Binary::Or),
            joins_commute: true,
            ranks_blocks: false,
            decided: None,
            in_one_pass: None,
        }
    }
}
