//! Lowers expressions for rows of unequal length.

use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Function, Scalar, Source};

use super::Expr;
use super::describe::{Form, OutputDescription};
use super::expr::{Kind, Reduction};
use super::lower::{Functions, OverflowChecks, Reductions, Scene, distinct, lower};
use crate::error::{ensure, error};
use crate::{DType, Error};

/// The reduction of values of `dtype` to `results`, the type of each of those, and what to check of the rows' lengths.
pub(crate) fn ragged(dtype: DType, results: &[Expr]) -> Result<(Ragged, Vec<DType>, OverflowChecks), Error> {
    let output =
        |result: &Expr| OutputDescription { form: Form::Result, words: [result.clone()].into(), strides: None };
    let outputs: Vec<OutputDescription> = results.iter().map(output).collect();
    let misuse = || error!(Argument, "what is reduced in segments must depend on input 0, and on no index or count");
    // A call checks that indices fit, since only it knows the rows.
    let functions = lower(Scene { inputs: &[dtype], scalars: &[], outputs: &outputs, row_len: 0 }, |_| Err(misuse()))?;
    functions.check_results_use_none_of(&[0], 1)?;
    let Functions { reductions, results: after, dtypes, overflow_checks, .. } = functions;
    ensure!(reductions.len() <= 1, Argument, "in segments, a reduction cannot be used within another");
    let Some(Reductions { map, factors, finish_parameters, .. }) = reductions.first() else {
        return Err(error!(Argument, "the results have no reduction"));
    };
    if map.sources != [Source::Operand(0)] {
        return Err(misuse());
    }
    let reducer = Reducer::product(factors, &map.function.result_types());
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
        corrections: finish_parameters.iter().map(|&(_, correction)| correction.to_bits()).collect(),
        after,
        numbers: 0,
        position: distinct(results.iter())
            .into_iter()
            .filter_map(position)
            .min_by_key(|&ty| Scalar::highest(ty).integer()),
    };
    Ok((ragged, dtypes, overflow_checks))
}
