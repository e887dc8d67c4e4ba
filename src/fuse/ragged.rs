//! Lowers expressions for segmented reductions, whose rows have unequal lengths.

use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Function, Scalar, Type};

use super::Expr;
use super::describe::{OutputDescription, OutputKind};
use super::expr::{Kind, Reduction};
use super::lower::{Description, LoweredFunctions, OverflowChecks, StageReductions, distinct, lower};
use crate::error::{ensure, error};
use crate::{DType, Error};

/// Lowers `results`, which are expressions over `inputs`: the values, and any weights. Returns the reduction, the type of each
/// result, and the overflow checks that a call must run on the rows' lengths.
pub(crate) fn ragged(inputs: &[DType], results: &[Expr]) -> Result<(Ragged, Vec<DType>, OverflowChecks), Error> {
    let output =
        |result: &Expr| OutputDescription { kind: OutputKind::Result, words: [result.clone()].into(), strides: None };
    let outputs: Vec<OutputDescription> = results.iter().map(output).collect();
    let misuse = || error!(Argument, "what is reduced in segments must depend on an input, and on no index or count");
    // `row_len` is 0 because only a call knows the rows' lengths. The call checks that their indices fit the result
    // type.
    let description = Description {
        inputs,
        scalars: &[],
        outputs: &outputs,
        row_len: 0,
        has_blocks: false,
        window: None,
        direct_loads: &[],
    };
    let functions = lower(description, |_| Err(misuse()))?;
    functions.check_results_use_none_of(&(0..inputs.len()).collect::<Vec<_>>(), inputs.len())?;
    let LoweredFunctions { reductions, results: after, dtypes, overflow_checks, .. } = functions;
    ensure!(reductions.len() <= 1, Argument, "in segments, a reduction cannot be used within another");
    let Some(StageReductions { map, factors, finish_parameters, .. }) = reductions.first() else {
        return Err(error!(Argument, "the results have no reduction"));
    };
    if map.sources.is_empty() || map.operands().count() < map.sources.len() {
        return Err(misuse());
    }
    let types: Vec<Type> = inputs.iter().map(|dtype| dtype.scalar()).collect();
    let map =
        Function::new(&types, |graph, v| map.function.call(graph, &map.operands().map(|at| v[at]).collect::<Vec<_>>()));
    let reducer = Reducer::product(factors, &map.result_types());
    let reducer = reducer.with_one_pass().unwrap_or(reducer).after_map(&map);
    let position = |expr: &Expr| match expr.0.kind {
        Kind::Reduction(Reduction::Builtin { op, dtype, .. }) if op.gives_an_index() => {
            Some(dtype.unwrap_or(DType::I64).scalar())
        }
        _ => None,
    };
    let ragged = Ragged {
        input: types[0],
        words: 1,
        weights: types.len() - 1,
        map: Function::identity(&types),
        reducer,
        corrections: finish_parameters.iter().map(|&(_, correction)| correction.to_bits()).collect(),
        after,
        numbers: 0,
        fill: None,
        position: distinct(results.iter())
            .into_iter()
            .filter_map(position)
            .min_by_key(|&ty| Scalar::highest(ty).integer()),
    };
    Ok((ragged, dtypes, overflow_checks))
}
