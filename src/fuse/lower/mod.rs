//! Gives users' expressions their types, and spells them in the scalar language.

mod functions;
mod identity;
mod interval;
mod overflow;
mod reductions;
mod size;
mod types;

use std::cell::RefCell;

use foldsmith_jit::reducer::{Factor, Total};
use foldsmith_jit::scalar::{self, Bound, Scalar, Source, Tracer, Type};
pub(crate) use interval::Interval;
use overflow::Bounds;
pub(crate) use overflow::OverflowChecks;
use rustc_hash::FxHashMap;
pub(super) use size::distinct;
use types::Typed;

use super::describe::Form;
use super::expr::Kind;
use super::program::Operand;
use super::space::Space;
use super::{Expr, Fuse};
use crate::error::{ensure, error};
use crate::tensor::axis_set;
use crate::{DType, Error};

/// A description's functions. `results` and `writes` hold the results of all factors.
pub(super) struct Lowered {
    /// Yields the words that the factors take.
    pub map: Bound,
    pub factors: Vec<Factor>,
    /// Their totals, each with its correction.
    pub totals: Vec<(Total, f64)>,
    pub results: Bound,
    pub writes: Bound,
    /// Of each output.
    pub dtypes: Vec<DType>,
    /// The operands that differ along the reduced axes.
    pub varying: Vec<usize>,
    pub overflow_checks: OverflowChecks,
}

/// What expressions can refer to.
struct Scope<'a> {
    fuse: &'a Fuse,
    /// For each index that is used, its operand and that one's type.
    coordinates: FxHashMap<Option<isize>, (usize, Type)>,
    /// For each reduction, where its results start, and their types.
    reduced: FxHashMap<Expr, (usize, Vec<DType>)>,
    overflow_checks: RefCell<OverflowChecks>,
}

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq)]
enum Place<'a> {
    Element,
    Output,
    /// In a reducer, whose slots have these types.
    Reducer(&'a [DType]),
}

/// Adds the coordinates that are used to `operands`, which holds the inputs.
pub(super) fn lower(fuse: &Fuse, space: &Space, operands: &mut Vec<Operand>) -> Result<Lowered, Error> {
    let parts = size::checked_parts(fuse)?;
    let mut varying: Vec<usize> =
        (0..fuse.inputs.len()).filter(|&input| !space.is_per_result(&fuse.inputs[input])).collect();
    let mut scope = Scope {
        fuse,
        coordinates: FxHashMap::default(),
        reduced: FxHashMap::default(),
        overflow_checks: RefCell::default(),
    };
    let (mut reductions, mut by_axis) = (Vec::new(), FxHashMap::default());
    for expr in parts {
        match expr.0.kind {
            Kind::Reduction(_) => reductions.push(expr),
            Kind::Index(axis) => {
                let along = axis.map(|axis| axis_set(&[axis], space.axes.len(), "the index's axis")).transpose()?;
                let along = along.map(|set| set.trailing_zeros() as usize);
                let operand = *by_axis.entry(along).or_insert_with(|| {
                    varying.extend(along.is_none_or(|along| space.axes[along].reduced).then_some(operands.len()));
                    operands.push(space.coordinate(along));
                    operands.len() - 1
                });
                scope.coordinates.insert(axis, (operand, operands[operand].ty));
            }
            _ => {}
        }
    }
    let (map, factors, totals) = scope.reduce(&reductions, space)?;

    let mut dtypes = vec![DType::Bool; fuse.outputs.len()];
    let [results, writes] = [false, true].map(|writes| {
        scope.trace(if writes { "the writes" } else { "the results" }, Place::Output, |lowering| {
            let mut stored = Vec::new();
            for (number, output) in
                fuse.outputs.iter().enumerate().filter(|(_, output)| (output.form == Form::Write) == writes)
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
    let (results, writes) = (results?, writes?);
    if let Some(operand) = results.operands().find(|operand| varying.contains(operand)) {
        let what = if operand < fuse.inputs.len() { format!("input {operand}") } else { "an index".to_owned() };
        return Err(error!(Shape, "a result uses {what} outside a reduction, but that differs along the reduced axes"));
    }
    Ok(Lowered {
        map,
        factors,
        totals,
        results,
        writes,
        dtypes,
        varying,
        overflow_checks: scope.overflow_checks.into_inner(),
    })
}

impl Scope<'_> {
    fn trace(
        &self,
        stage: &str,
        place: Place<'_>,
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
    place: Place<'a>,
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
        let (Scope { fuse, coordinates, reduced, overflow_checks }, graph) = (self.scope, self.tracer.graph);
        let from = |source, dtype: DType| Typed::new(self.tracer.get(source, dtype.scalar()), dtype);
        let scalar = |number, dtype| from(Source::Scalar(number), dtype).weakened().within(Bounds::Scalar(number));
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
            (&Kind::Slot(slot), Place::Reducer(dtypes)) if slot < dtypes.len() => {
                from(Source::Held(slot), dtypes[slot])
            }
            (Kind::Slot(_), _) => return Err(error!(Argument, "a reducer's state is used outside its step or join")),
            (_, Place::Reducer(_)) => {
                return Err(error!(
                    Argument,
                    "a reducer's init, step and join may only use their arguments and constants; pass the rest in its element"
                ));
            }
            (&Kind::Input(number), _) => {
                let count = fuse.inputs.len();
                let input = fuse
                    .inputs
                    .get(number)
                    .ok_or_else(|| error!(Argument, "input {number} is used, but there are {count}"))?;
                from(Source::Operand(number), input.dtype)
            }
            (&Kind::Scalar(number), _) => {
                let count = fuse.scalars.len();
                let dtype = fuse
                    .scalars
                    .get(number)
                    .ok_or_else(|| error!(Argument, "scalar {number} is used, but there are {count}"))?;
                scalar(number, *dtype)
            }
            (Kind::Count, _) => scalar(fuse.scalars.len(), DType::I64),
            (Kind::Index(axis), _) => {
                Typed::new(self.tracer.get(Source::Operand(coordinates[axis].0), coordinates[axis].1), DType::I64)
            }
            (&Kind::Word(word), Place::Output) => {
                let (first, dtypes) = &reduced[&expr.0.operands[0]];
                from(Source::Held(first + word), dtypes[word])
            }
            _ => return Err(error!(Argument, "a reduction is used within another, which would take a second pass")),
        })
    }
}
