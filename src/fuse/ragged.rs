//! Lowers expressions for rows of unequal length.

use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Function, Scalar, Source};

use super::expr::{Kind, Reduction};
use super::lower::{Lowered, OverflowChecks, distinct, lower};
use super::space::Space;
use super::{Expr, Fuse};
use crate::error::ensure;
use crate::{DType, Error};

/// The reduction of values of `dtype` to `results`, the type of each of those, and what to check of the rows' lengths.
pub(crate) fn ragged(dtype: DType, results: &[Expr]) -> Result<(Ragged, Vec<DType>, OverflowChecks), Error> {
    let fuse = results.iter().fold(Fuse::new().input(dtype, &[2]), Fuse::result);
    let space = Space::new(&fuse)?;
    let mut operands = vec![space.input(0, &fuse.inputs[0])?.1];
    let Lowered { map, factors, totals, results: after, dtypes, overflow_checks, .. } =
        lower(&fuse, &space, &mut operands)?;
    ensure!(!factors.is_empty(), Argument, "the results have no reduction");
    ensure!(
        map.sources == [Source::Operand(0)] && operands.len() == 1,
        Argument,
        "what is reduced in segments must depend on input 0, and on no index or count"
    );
    let reducer = Reducer::product(&factors, &map.function.result_types());
    let reducer = reducer.with_one_pass().unwrap_or(reducer).after_map(&map.function);
    let position = |expr: &Expr| match expr.0.kind {
        Kind::Reduction(Reduction::Builtin { op, dtype, .. }) if op.gives_an_index() => {
            Some(dtype.unwrap_or(DType::I64).scalar())
        }
        _ => None,
    };
    let ragged = Ragged {
        input: dtype.scalar(),
        words: 1,
        map: Function::identity(&[dtype.scalar()]),
        reducer,
        corrections: totals.iter().map(|&(_, correction)| correction.to_bits()).collect(),
        after,
        numbers: 0,
        position: distinct(results.iter())
            .into_iter()
            .filter_map(position)
            .min_by_key(|&ty| Scalar::highest(ty).integer()),
    };
    Ok((ragged, dtypes, overflow_checks))
}
