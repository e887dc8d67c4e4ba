//! Gives users' expressions their types, and spells them in the scalar language.

mod functions;
mod identity;
mod interval;
mod overflow;
mod reductions;
mod size;
mod types;

use std::cell::RefCell;

use foldsmith_jit::scalar::{self, Bound, Scalar, Source, Tracer, Type};
pub(crate) use interval::Interval;
use overflow::Bounds;
pub(crate) use overflow::OverflowChecks;
pub(super) use reductions::Reductions;
use rustc_hash::FxHashMap;
pub(super) use size::distinct;
use types::Typed;

use super::describe::{Form, OutputDescription};
use super::expr::{Kind, Reduction};
use super::{Expr, limits};
use crate::error::{ensure, error};
use crate::{DType, Error, Op};

/// What there is to lower, and what its expressions can refer to.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub inputs: &'a [DType],
    pub scalars: &'a [DType],
    pub outputs: &'a [OutputDescription],
    /// The most elements in a row, if that is known.
    pub row_len: usize,
}

/// A description's functions. In all of them, the held words are the results of all reductions.
pub(super) struct Functions {
    /// Each uses the results of the one before.
    pub reductions: Vec<Reductions>,
    pub results: Bound,
    pub writes: Bound,
    /// Of each output.
    pub dtypes: Vec<DType>,
    /// A reducer that has no result for an empty row, if there is one.
    pub needs_elements: Option<Op>,
    pub overflow_checks: OverflowChecks,
}

impl Functions {
    /// `varying` has the operands that differ along the reduced axes. Those from number `inputs` on are indices.
    pub fn check_results_use_none_of(&self, varying: &[usize], inputs: usize) -> Result<(), Error> {
        let Some(operand) = self.results.operands().find(|operand| varying.contains(operand)) else { return Ok(()) };
        let what = if operand < inputs { format!("input {operand}") } else { "an index".to_owned() };
        Err(error!(Shape, "a result uses {what} outside a reduction, but that differs along the reduced axes"))
    }
}

/// What is known while a scene is lowered.
struct Scope<'a> {
    scene: Scene<'a>,
    /// For each index that is used, its operand and that one's type.
    coordinates: FxHashMap<Option<isize>, (usize, Type)>,
    /// For each reduction, where its results start, and their types.
    reduced: FxHashMap<Expr, (usize, Vec<DType>)>,
    overflow_checks: RefCell<OverflowChecks>,
}

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq)]
enum ExprPosition<'a> {
    /// In a map or an output.
    Program,
    /// In a reducer, whose slots have these types.
    Reducer(&'a [DType]),
}

/// `coordinate` gives the operand, and its type, for the index along an axis or among the reduced ones.
pub(super) fn lower(
    scene: Scene<'_>,
    mut coordinate: impl FnMut(Option<isize>) -> Result<(usize, Type), Error>,
) -> Result<Functions, Error> {
    let (outputs, parts) = (scene.outputs, size::checked_parts(scene.outputs)?);
    let (coordinates, reduced, overflow_checks) = Default::default();
    let mut scope = Scope { scene, coordinates, reduced, overflow_checks };
    let (mut by_stage, mut needs_elements) = (Vec::<Vec<&Expr>>::new(), None);
    for expr in parts {
        match &expr.0.kind {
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
    let reductions = by_stage.iter().map(|together| scope.reduce(together)).collect::<Result<_, _>>()?;

    let mut dtypes = vec![DType::Bool; outputs.len()];
    let [results, writes] = [false, true].map(|writes| {
        scope.trace(if writes { "the writes" } else { "the results" }, ExprPosition::Program, |lowering| {
            let mut stored = Vec::new();
            for (number, output) in
                outputs.iter().enumerate().filter(|(_, output)| (output.form == Form::Write) == writes)
            {
                let values: Vec<Typed> =
                    output.words.iter().map(|word| lowering.value(word)).collect::<Result<_, _>>()?;
                dtypes[number] = values.first().ok_or_else(|| error!(Argument, "output {number} has no values"))?.dtype;
                for value in values {
                    ensure!(
                        value.dtype == dtypes[number],
                        Type,
                        "output {number} mixes {} and {}",
                        dtypes[number],
                        value.dtype
                    );
                    stored.push(value.output());
                }
            }
            Ok(stored)
        })
    });
    let overflow_checks = scope.overflow_checks.into_inner();
    Ok(Functions { reductions, results: results?, writes: writes?, dtypes, needs_elements, overflow_checks })
}

impl Scope<'_> {
    fn trace(
        &self,
        stage: &str,
        place: ExprPosition<'_>,
        body: impl for<'g> FnOnce(&mut Lowering<'_, 'g>) -> Result<Vec<scalar::Expr<'g>>, Error>,
    ) -> Result<Bound, Error> {
        let mut failure = None;
        let bound = Bound::new(|tracer| {
            let mut lowering = Lowering { scope: self, place, tracer, done: FxHashMap::default() };
            body(&mut lowering).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        size::check_operations(stage, bound.function.cost())?;
        failure.map_or(Ok(bound), Err)
    }
}

struct Lowering<'a, 'g> {
    scope: &'a Scope<'a>,
    place: ExprPosition<'a>,
    tracer: Tracer<'g>,
    done: FxHashMap<Expr, Typed<'g>>,
}

impl<'g> Lowering<'_, 'g> {
    /// With a stack of its own, so that a deep expression needs none of the thread's.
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
        let (Scope { scene, coordinates, reduced, overflow_checks }, graph) = (self.scope, self.tracer.graph);
        let from = |source, dtype: DType| Typed::new(self.tracer.get(source, dtype.scalar()), dtype);
        let scalar = |number, dtype| from(Source::UserScalar(number), dtype).weakened().within(Bounds::Scalar(number));
        Ok(match (&expr.0.kind, self.place) {
            (Kind::Invalid(message), _) => return Err(error!(Argument, "{message}")),
            (Kind::TooDeep { .. }, _) => unreachable!("the outputs' depths have been checked"),
            (&Kind::Float(bits), _) => {
                Typed::new(graph.constant(Scalar::from_bits(Type::F64, bits)), DType::F64).weakened()
            }
            (&Kind::Integer(value), _) => Typed::integer(graph, value),
            (&Kind::Truth(holds), _) => {
                let value = Typed::new(graph.constant(Scalar::from_bits(Type::Bool, holds.into())), DType::Bool);
                value.weakened().within(Bounds::Known(Interval::only(holds.into())))
            }
            (&Kind::Apply(function), _) => functions::apply(function, operands, &mut overflow_checks.borrow_mut())?,
            (&Kind::Cast(dtype), _) => operands[0].cast(dtype),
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
                let absent = || error!(Argument, "input {number} is used, but there are {}", scene.inputs.len());
                from(Source::Operand(number), *scene.inputs.get(number).ok_or_else(absent)?)
            }
            (&Kind::Scalar(number), _) => {
                let absent = || error!(Argument, "scalar {number} is used, but there are {}", scene.scalars.len());
                scalar(number, *scene.scalars.get(number).ok_or_else(absent)?)
            }
            (Kind::Count, _) => scalar(scene.scalars.len(), DType::I64),
            (Kind::Index(axis), _) => {
                Typed::new(self.tracer.get(Source::Operand(coordinates[axis].0), coordinates[axis].1), DType::I64)
            }
            (&Kind::Word(word), _) => {
                let (first, dtypes) = &reduced[&expr.0.operands[0]];
                from(Source::StateWord(first + word), dtypes[word])
            }
            (Kind::Reduction(_), _) => unreachable!("only the words of a reduction have values"),
        })
    }
}
