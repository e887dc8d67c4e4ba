//! Gives users' expressions their types, and translates them to the scalar language of the JIT.
//!
//! Reductions are grouped by how deeply they are nested, and each group becomes one stage. The outputs are lowered
//! last, when the types of all the reductions' results are known.

mod exponents;
mod functions;
mod gather;
mod identity;
mod interval;
mod overflow;
mod reductions;
mod size;
mod types;
mod window;

use std::cell::RefCell;

use foldsmith_jit::scalar::{self, Bound, Scalar, Source, Tracer, Type};
pub(super) use gather::DirectLoad;
pub(crate) use interval::Interval;
use overflow::Bounds;
pub(crate) use overflow::OverflowChecks;
pub(super) use reductions::StageReductions;
use rustc_hash::FxHashMap;
pub(super) use size::distinct;
use types::Typed;
pub(super) use window::SharedWindow;

use super::describe::{OutputDescription, OutputKind};
use super::expr::{Kind, Reduction};
use super::{Expr, limits};
use crate::error::{ensure, error};
use crate::program::Gather;
use crate::{DType, Error, Op};

/// The outputs to lower, and the types of the inputs and scalars that their expressions can refer to.
#[derive(Clone, Copy)]
pub(super) struct Description<'a> {
    pub inputs: &'a [DType],
    pub scalars: &'a [DType],
    pub outputs: &'a [OutputDescription],
    /// The most elements that a row can have, or 0 if only a call knows that.
    pub row_len: usize,
    /// Whether a row is one run, which may have several blocks.
    pub has_blocks: bool,
    pub window: Option<SharedWindow<'a>>,
    pub direct_loads: &'a [DirectLoad<'a>],
}

/// The typed functions of a [`Description`]. In all of them, `Source::StateWord(n)` is the `n`th result of all
/// reductions taken together.
pub(super) struct LoweredFunctions {
    /// One entry for each stage that reduces. Each stage uses results of the stage before it.
    pub reductions: Vec<StageReductions>,
    /// Computes the values of all outputs that are results.
    pub results: Bound,
    /// Computes the values of all outputs that are writes.
    pub writes: Bound,
    /// If the program has a window: the function that yields its ends, and the writes outside it.
    pub window: Option<[Bound; 2]>,
    /// One for each direct load.
    pub gathers: Vec<Gather>,
    /// The type of each output.
    pub dtypes: Vec<DType>,
    /// A reducer that has no result for an empty row, if there is one.
    pub needs_elements: Option<Op>,
    pub overflow_checks: OverflowChecks,
}

impl LoweredFunctions {
    /// Checks that no result reads an operand in `varying` outside a reduction. Those operands differ along a row. The
    /// first `inputs` operands are inputs, and the others are indices.
    pub fn check_results_use_none_of(&self, varying: &[usize], inputs: usize) -> Result<(), Error> {
        let of_blocks = self.reductions.iter().filter_map(|stage| stage.of_blocks.as_ref());
        let mut block_words = of_blocks.flat_map(|blocks| blocks.results.clone()).map(Source::StateWord);
        let uses_blocks = block_words.any(|word| self.results.sources.contains(&word));
        ensure!(!uses_blocks, Shape, "a result uses a softmax's probabilities outside a reduction; write them instead");
        let Some(operand) = self.results.operands().find(|operand| varying.contains(operand)) else { return Ok(()) };
        let what = if operand < inputs { format!("input {operand}") } else { "an index".to_owned() };
        Err(error!(Shape, "a result uses {what} outside a reduction, but that differs along the reduced axes"))
    }
}

/// The state that is shared by all functions of a description while they are lowered.
struct Scope<'a> {
    description: Description<'a>,
    /// For each index that the expressions use, the number and the type of its operand.
    coordinates: FxHashMap<Option<isize>, (usize, Type)>,
    /// For each reduction lowered so far, the `StateWord` number of its first result, and the types of its results.
    reduced: FxHashMap<Expr, (usize, Vec<DType>)>,
    overflow_checks: RefCell<OverflowChecks>,
}

/// Where an expression is used, which decides what it may refer to.
#[derive(Clone, Copy, PartialEq)]
enum ExprPosition<'a> {
    /// In a map or an output.
    Program,
    /// In a write, at the points that are outside the program's window.
    OutsideWindow,
    /// In the init, step or join of a user's reducer, whose parameters have these types.
    Reducer(&'a [DType]),
}

/// Lowers all outputs and the reductions in them. `coordinate` returns the number and the type of the operand that
/// holds the index along an axis, or with `None` the index within a row.
pub(super) fn lower(
    description: Description<'_>,
    mut coordinate: impl FnMut(Option<isize>) -> Result<(usize, Type), Error>,
) -> Result<LoweredFunctions, Error> {
    let (outputs, parts) = (description.outputs, size::checked_parts(description.outputs)?);
    let (coordinates, reduced, overflow_checks) = Default::default();
    let mut scope = Scope { description, coordinates, reduced, overflow_checks };
    let (mut by_stage, mut needs_elements) = (Vec::<Vec<&Expr>>::new(), None);
    for expr in parts {
        match &expr.0.kind {
            Kind::Reduction(_) if description.direct_loads.iter().any(|load| load.expr == expr) => {}
            Kind::Reduction(reduction) => {
                let (stages, limit) = (expr.0.stages, limits::STAGES);
                ensure!(stages <= limit, Argument, "reductions are nested {stages} deep, and the limit is {limit}");
                by_stage.resize(by_stage.len().max(stages), Vec::new());
                by_stage[stages - 1].push(expr);
                if let Reduction::Builtin { op, .. } = reduction {
                    needs_elements = needs_elements.or(op.gives_an_index().then_some(*op));
                }
            }
            &Kind::Index(axis) => drop(scope.coordinates.insert(axis, coordinate(axis)?)),
            _ => {}
        }
    }
    let ends = description.window.map(|window| scope.window_ends(window)).transpose()?.flatten();
    scope.description.window = description.window.filter(|_| ends.is_some());
    let gathers = description.direct_loads.iter().map(|&load| scope.gather(load)).collect::<Result<_, _>>()?;
    by_stage.retain(|together| !together.is_empty());
    let reductions = by_stage.iter().map(|together| scope.reduce_stage(together)).collect::<Result<_, _>>()?;

    let mut dtypes = vec![DType::Bool; outputs.len()];
    let results = scope.outputs(false, ExprPosition::Program, &mut dtypes)?;
    let writes = scope.outputs(true, ExprPosition::Program, &mut dtypes)?;
    let with_outside =
        |ends| scope.outputs(true, ExprPosition::OutsideWindow, &mut dtypes).map(|writes| [ends, writes]);
    let window = ends.map(with_outside).transpose()?;
    let overflow_checks = scope.overflow_checks.into_inner();
    Ok(LoweredFunctions { reductions, results, writes, window, gathers, dtypes, needs_elements, overflow_checks })
}

impl Scope<'_> {
    /// The function that yields all writes, or else all results. It records their types in `dtypes`.
    fn outputs(&self, writes: bool, position: ExprPosition<'_>, dtypes: &mut [DType]) -> Result<Bound, Error> {
        let is_wanted = |(_, output): &(usize, &OutputDescription)| (output.kind == OutputKind::Write) == writes;
        self.trace(if writes { "the writes" } else { "the results" }, position, |lowering| {
            let mut stored = Vec::new();
            for (number, output) in self.description.outputs.iter().enumerate().filter(is_wanted) {
                let values: Vec<Typed> =
                    output.words.iter().map(|word| lowering.value(word)).collect::<Result<_, _>>()?;
                let dtype = values.first().ok_or_else(|| error!(Argument, "output {number} has no values"))?.dtype;
                for value in values {
                    ensure!(value.dtype == dtype, Type, "output {number} mixes {dtype} and {}", value.dtype);
                    stored.push(value.output());
                }
                dtypes[number] = dtype;
            }
            Ok(stored)
        })
    }

    /// Builds a function from the values that `body` lowers, and checks its size. `what` names the function in errors.
    fn trace(
        &self,
        what: &str,
        position: ExprPosition<'_>,
        body: impl for<'g> FnOnce(&mut Lowering<'_, 'g>) -> Result<Vec<scalar::Expr<'g>>, Error>,
    ) -> Result<Bound, Error> {
        let mut failure = None;
        let bound = Bound::new(|tracer| {
            let mut lowering = Lowering { scope: self, position, tracer, done: FxHashMap::default() };
            body(&mut lowering).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        size::check_operations(what, bound.function.cost())?;
        failure.map_or(Ok(bound), Err)
    }
}

/// Lowers the expressions of one function, and remembers each so that a shared subexpression is lowered once.
struct Lowering<'a, 'g> {
    scope: &'a Scope<'a>,
    position: ExprPosition<'a>,
    tracer: Tracer<'g>,
    done: FxHashMap<Expr, Typed<'g>>,
}

impl<'g> Lowering<'_, 'g> {
    /// Lowers `root`. It uses an explicit stack, so that a deep expression cannot overflow the thread's.
    fn value(&mut self, root: &Expr) -> Result<Typed<'g>, Error> {
        let mut pending = vec![root];
        while let Some(&expr) = pending.last() {
            let operands = if let Kind::Word(_) = expr.0.kind { &[] } else { &expr.0.operands[..] };
            if let Some(missing) = operands.iter().find(|operand| !self.done.contains_key(operand)) {
                pending.push(missing);
                continue;
            }
            let value = self.node(expr, &operands.iter().map(|operand| self.done[operand]).collect::<Vec<_>>())?;
            self.done.insert(expr.clone(), value);
            pending.pop();
        }
        Ok(self.done[root])
    }

    fn node(&self, expr: &Expr, operands: &[Typed<'g>]) -> Result<Typed<'g>, Error> {
        let (Scope { description, coordinates, reduced, overflow_checks }, graph) = (self.scope, self.tracer.graph);
        let from = |source, dtype: DType| Typed::new(self.tracer.get(source, dtype.scalar()), dtype);
        let scalar = |number, dtype| from(Source::UserScalar(number), dtype).weakened().within(Bounds::Scalar(number));
        Ok(match (&expr.0.kind, self.position) {
            (Kind::Invalid(message), _) => return Err(error!(Argument, "{message}")),
            (Kind::TooDeep { .. }, _) => unreachable!("the outputs' depths have been checked"),
            (&Kind::Float(bits), _) => {
                Typed::new(graph.constant(Scalar::from_bits(Type::F64, bits)), DType::F64).weakened()
            }
            (&Kind::Integer(value), _) => Typed::integer(graph, value),
            (&Kind::Truth(holds), _) => {
                self.truth(holds).weakened().within(Bounds::Known(Interval::only(holds.into())))
            }
            (&Kind::Apply(function), _) => functions::apply(function, operands, &mut overflow_checks.borrow_mut())?,
            (&Kind::Cast(dtype), _) => operands[0].cast(dtype),
            (Kind::InRange, _) => operands[0],
            (Kind::CastLike, _) => operands[0].cast(operands[1].dtype),
            (&Kind::Slot(slot), ExprPosition::Reducer(dtypes)) if slot < dtypes.len() => {
                from(Source::StateWord(slot), dtypes[slot])
            }
            (Kind::Slot(_), _) => return Err(error!(Argument, "a reducer's state is used outside its step or join")),
            (_, ExprPosition::Reducer(_)) => {
                return Err(error!(
                    Argument,
                    "a reducer's init, step and join may only use their arguments and constants; pass the rest in its element"
                ));
            }
            (&Kind::Input(number), _) => {
                let absent = || error!(Argument, "input {number} is used, but there are {}", description.inputs.len());
                from(Source::Operand(number), *description.inputs.get(number).ok_or_else(absent)?)
            }
            (&Kind::Scalar(number), _) => {
                let absent =
                    || error!(Argument, "scalar {number} is used, but there are {}", description.scalars.len());
                scalar(number, *description.scalars.get(number).ok_or_else(absent)?)
            }
            (Kind::Count, _) => scalar(description.scalars.len(), DType::I64),
            (Kind::Index(axis), _) => {
                Typed::new(self.tracer.get(Source::Operand(coordinates[axis].0), coordinates[axis].1), DType::I64)
            }
            (&Kind::InWindow { has_start }, _) => self.in_window(has_start, operands, expr)?,
            (Kind::IsSkipped, position) => self.truth(position == ExprPosition::OutsideWindow),
            (Kind::Word(_), _)
                if let Some(load) = description.direct_loads.iter().find(|load| *load.expr == expr.0.operands[0]) =>
            {
                let dtype = description.inputs[load.input];
                from(Source::Operand(load.operand), dtype).cast(dtype.widened())
            }
            (&Kind::Word(word), _) => {
                let (first, dtypes) = &reduced[&expr.0.operands[0]];
                from(Source::StateWord(first + word), dtypes[word])
            }
            (Kind::Reduction(_), _) => unreachable!("only the words of a reduction have values"),
        })
    }
}
