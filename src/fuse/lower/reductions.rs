//! Lowers the reductions of one stage. They share one map, which computes every word of their elements, and each
//! becomes a reducer over some of those words.

use std::ops::Range;

use foldsmith_jit::reducer::variance::{self, Spread};
use foldsmith_jit::reducer::{Factor, FinishParameter, Reducer, ReducerTypes, logsumexp, norm, sum};
use foldsmith_jit::scalar::{Bound, Function, Source, Type};

use super::identity::{check_init_does_not_absorb, check_init_is_not_counted};
use super::size::check_parts;
use super::types::{Typed, common};
use super::{ExprPosition, Lowering, Scope};
use crate::error::ensure;
use crate::fuse::expr::{Kind, Reduction};
use crate::fuse::reducer::ReducerFormulas;
use crate::fuse::{Expr, limits};
use crate::op::check_holds_indices;
use crate::{DType, Error, Op};

/// A reducer, the types of its element and of its results, and the correction for its finish parameters.
struct TypedReducer {
    reducer: Reducer,
    element: Vec<DType>,
    results: Vec<DType>,
    correction: f64,
}

/// The reductions of one stage. None uses another's result, so they share one pass over the rows.
pub(in crate::fuse) struct StageReductions {
    /// Computes, at each point, the words of all the reducers' elements.
    pub map: Bound,
    /// Each reducer, with the positions of its element's words among the map's results.
    pub factors: Vec<Factor>,
    /// The reducers' finish parameters, each with the correction of its reduction.
    pub finish_parameters: Vec<(FinishParameter, f64)>,
    /// The `StateWord` numbers by which later functions refer to the reducers' results.
    pub results: Range<usize>,
    /// The reductions of single blocks that go with these. They follow in a stage of their own.
    pub of_blocks: Option<Box<Self>>,
}

impl Scope<'_> {
    /// Lowers the reductions of one stage, and records their results in `self.reduced` for later expressions to use.
    pub(super) fn reduce_stage(&mut self, reductions: &[&Expr]) -> Result<StageReductions, Error> {
        let (of_blocks, of_rows): (Vec<&Expr>, Vec<&Expr>) =
            reductions.iter().partition(|reduction| matches!(reduction.0.kind, Kind::Reduction(Reduction::BlockMax)));
        let stage = self.reduce(&of_rows)?;
        if self.description.has_blocks && !of_blocks.is_empty() {
            return Ok(StageReductions { of_blocks: Some(Box::new(self.reduce(&of_blocks)?)), ..stage });
        }
        for maximum in of_blocks {
            let of_row = Expr::new(Kind::Reduction(Reduction::MaxAndExponentials), maximum.0.operands.clone());
            self.reduced.insert(maximum.clone(), self.reduced[&of_row].clone());
        }
        Ok(stage)
    }

    fn reduce(&mut self, reductions: &[&Expr]) -> Result<StageReductions, Error> {
        let (mut factors, mut finish_parameters, mut result_types) = (Vec::new(), Vec::new(), Vec::new());
        let map = self.trace("the maps", ExprPosition::Program, |lowering| {
            let (mut words, mut known, mut state_words) = (Vec::new(), Vec::new(), 0);
            for reduction in reductions {
                let Kind::Reduction(kind) = &reduction.0.kind else { unreachable!("only reductions are listed") };
                let operands =
                    if let Reduction::At = kind { &reduction.0.operands[..1] } else { &reduction.0.operands };
                let element: Vec<Typed> = operands.iter().map(|word| lowering.value(word)).collect::<Result<_, _>>()?;
                let TypedReducer { reducer, element: dtypes, results, correction } = match kind {
                    &Reduction::Builtin { op, correction_bits, dtype } => {
                        builtin(op, element[0].dtype, dtype, f64::from_bits(correction_bits), self.description.row_len)?
                    }
                    Reduction::Dot => {
                        let dtype = Op::Sum.output_dtype(common(&element)?, None)?;
                        element.iter().try_for_each(|&value| self.require_fit(value, dtype))?;
                        TypedReducer {
                            reducer: sum::dot(dtype.scalar()),
                            element: vec![dtype; 2],
                            results: vec![dtype],
                            correction: 0.0,
                        }
                    }
                    Reduction::MaxAndExponentials => in_accumulator(element[0].dtype, |types| {
                        let reducer = logsumexp::logsumexp(types);
                        Reducer { finish: Function::identity(&reducer.state_types()), ..reducer }
                    }),
                    Reduction::At => builtin(Op::Max, element[0].dtype, None, 0.0, 0)?,
                    Reduction::BlockMax => {
                        in_accumulator(element[0].dtype, |types| logsumexp::logsumexp(types).first_pass_alone())
                    }
                    Reduction::ScaledSquares => in_accumulator(element[0].dtype, norm::scaled_squares),
                    Reduction::ScaledMoments => {
                        in_accumulator(element[0].dtype, |types| variance::variance(types, Spread::Scaled, true))
                    }
                    Reduction::Own(definition) => self.own(definition, &element)?,
                };
                state_words += reducer.identity.len();
                ensure!(
                    state_words <= limits::WORDS,
                    Argument,
                    "the states of the first {} reductions have {state_words} words, and the limit is {}",
                    factors.len() + 1,
                    limits::WORDS
                );
                let own = reduction.0.operands.iter().zip(element).zip(dtypes).map(|((expr, value), dtype)| {
                    known.iter().position(|&word| word == (expr, dtype)).unwrap_or_else(|| {
                        known.push((expr, dtype));
                        words.push(value.cast(dtype).stored());
                        words.len() - 1
                    })
                });
                finish_parameters.extend(reducer.finish_parameters.iter().map(|&parameter| (parameter, correction)));
                factors.push(Factor { words: own.collect(), reducer });
                result_types.push(results);
            }
            Ok(words)
        })?;
        let first: usize = self.reduced.values().map(|(first, results)| first + results.len()).fold(0, usize::max);
        let mut next = first;
        for (&reduction, results) in reductions.iter().zip(result_types) {
            let count = results.len();
            self.reduced.insert(reduction.clone(), (next, results));
            next += count;
        }
        Ok(StageReductions { map, factors, finish_parameters, results: first..next, of_blocks: None })
    }

    /// Gives a user's reducer its types, checks it, and builds the JIT's reducer from it.
    fn own(&self, definition: &ReducerFormulas, element: &[Typed]) -> Result<TypedReducer, Error> {
        let ReducerFormulas { init, join, step, in_any_order } = definition;
        let (words, limit) = (init.len(), limits::WORDS);
        let wanted = step.as_ref().map_or(words, |(wanted, _)| *wanted);
        for (what, count) in [("state", words), ("element", wanted)] {
            ensure!((1..=limit).contains(&count), Argument, "a reducer's {what} must have 1 to {limit} words");
        }
        ensure!(
            element.len() == wanted,
            Argument,
            "the reducer takes {wanted} value(s) for each element, and was given {}",
            element.len()
        );

        let mut state = Vec::new();
        let what = "the reducer's init";
        check_parts(what, init)?;
        let identity = self.trace(what, ExprPosition::Reducer(&[]), |lowering| {
            let start = |(word, init)| {
                let init = lowering.value(init)?;
                let dtype = state_type(init, if step.is_some() { None } else { Some(element[word]) }, element);
                state.push(dtype);
                self.require_fit(init, dtype).map(|()| init.cast(dtype).stored())
            };
            init.iter().enumerate().map(start).collect()
        })?;
        for (word, (value, &dtype)) in element.iter().zip(&state).enumerate().filter(|_| step.is_none()) {
            ensure!(
                value.suits(dtype),
                Type,
                "word {word} of the reducer's state is {dtype}, but its element is {}",
                value.dtype
            );
            self.require_fit(*value, dtype)?;
        }
        let element: Vec<DType> =
            if step.is_some() { element.iter().map(|value| value.dtype).collect() } else { state.clone() };
        let join = self.transition("the reducer's join", join, &state, &state)?;
        let identity = identity.function.evaluate(&[]);
        let step = match (step, &identity[..]) {
            (Some((_, step)), _) => self.transition("the reducer's step", step, &state, &element)?,
            (None, &[only]) => check_init_does_not_absorb(only, &join).map(|()| join.clone())?,
            (None, _) => join.clone(),
        };
        check_init_is_not_counted(&identity, &step, &join)?;
        let reducer = Reducer::folding(identity, step, join, *in_any_order);
        Ok(TypedReducer { reducer, element, results: state, correction: 0.0 })
    }

    fn require_fit(&self, value: Typed, dtype: DType) -> Result<(), Error> {
        self.overflow_checks.borrow_mut().require_fit(value, dtype)
    }

    /// Lowers a user's step or join to a function `(state, other) -> state`. `what` names it in errors.
    fn transition(&self, what: &str, words: &[Expr], state: &[DType], other: &[DType]) -> Result<Function, Error> {
        let (given, wanted, slots) = (words.len(), state.len(), [state, other].concat());
        ensure!(given == wanted, Argument, "{what} gives {given} value(s), but its state has {wanted}");
        check_parts(what, words)?;
        let bound = self.trace(what, ExprPosition::Reducer(&slots), |lowering: &mut Lowering| {
            let word = |(word, (expr, &dtype)): (usize, (&Expr, &DType))| {
                let value = lowering.value(expr)?;
                let fits = value.dtype.widened() == dtype.widened() || (value.is_weak && value.suits(dtype));
                ensure!(fits, Type, "{what} gives {} for word {word}, but that of its state is {dtype}", value.dtype);
                self.require_fit(value, dtype).map(|()| value.cast(dtype).stored())
            };
            words.iter().zip(state).enumerate().map(word).collect()
        })?;
        Ok(Function::new(&slots.iter().map(|dtype| dtype.scalar()).collect::<Vec<Type>>(), |graph, slots| {
            let slot = |source: &Source| {
                if let Source::StateWord(slot) = source {
                    slots[*slot]
                } else {
                    unreachable!("a reducer has only slots")
                }
            };
            bound.function.call(graph, &bound.sources.iter().map(slot).collect::<Vec<_>>())
        }))
    }
}

/// Chooses the type of one word of a user's reducer's state, from its `init`.
///
/// A cast keeps its type. A plain number takes the type of `own`, the matching word of the element, except that
/// integers get 64 bits as in the built-in sum. A reducer with a step has no matching word: a float then takes the
/// element's widest float type, and an integer is an i64.
fn state_type(init: Typed, own: Option<Typed>, element: &[Typed]) -> DType {
    let floats =
        element.iter().filter(|value| value.dtype.is_float() && !value.is_weak).map(|value| value.dtype.widened());
    let widest_float = floats.max_by_key(|dtype| dtype.size()).unwrap_or(DType::F64);
    match own {
        _ if !init.is_weak => init.dtype,
        Some(own) if init.suits(own.dtype) && !(own.is_weak && own.dtype.is_float()) => match own.dtype {
            DType::I8 | DType::I16 | DType::I32 => DType::I64,
            DType::U8 | DType::U16 | DType::U32 => DType::U64,
            dtype => dtype.widened(),
        },
        _ if init.dtype.is_float() || own.is_some_and(|own| own.dtype.is_float()) => widest_float,
        _ => init.dtype,
    }
}

fn builtin(op: Op, input: DType, named: Option<DType>, correction: f64, row_len: usize) -> Result<TypedReducer, Error> {
    ensure!(correction.is_finite(), Argument, "the correction must be finite, not {correction}");
    let output = op.output_dtype(input, named)?;
    let output = if named.is_some() { output } else { output.widened() };
    if op.gives_an_index() {
        check_holds_indices(output.scalar(), row_len)?;
    }
    let reducer = op.reducer(input, output);
    Ok(TypedReducer {
        element: vec![input],
        results: vec![output; reducer.finish.results().len()],
        reducer,
        correction,
    })
}

/// Builds a reducer whose results all have the accumulator's type: f32 for floats of up to 32 bits, and otherwise f64.
fn in_accumulator(input: DType, reducer: impl FnOnce(ReducerTypes) -> Reducer) -> TypedReducer {
    let output = if input.is_float() { input.widened() } else { DType::F64 };
    let reducer = reducer(ReducerTypes { input: input.scalar(), output: output.scalar() });
    TypedReducer {
        element: vec![input],
        results: vec![output; reducer.finish.results().len()],
        reducer,
        correction: 0.0,
    }
}
