//! Moves a map of several operands into its reducer's step, so that the fold loads them itself and needs no feed.
//!
//! An element then has a word for each source of the map. The leader's comes first, and is read as any input is. Each
//! of the others comes from a *further* stream.

use foldsmith_balancer::tuning::{DIRECT_SOURCES, REPEATED_MAP_OPERATIONS};
use foldsmith_balancer::{Access, Dim, Machine, Plan, Problem, SymbolicSize, Traits, Tuple, Walk, Work};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Bound, Function, Source};

use crate::program::{Program, Stage, StageKind, Storage};

/// A stage whose step includes its map.
pub(super) struct DirectStage {
    pub stage: Stage,
    pub problem: Problem,
    pub plan: Plan,
    /// The sources of the words after the leader's, and how the lanes of a vector lie in each.
    pub further: Vec<(Source, Access)>,
}

/// Whether to move `map` into each pass of `reducer`, and not to store its values for them.
pub(super) fn is_worth_inlining(map: &Bound, reducer: &Reducer) -> bool {
    let repeats = reducer.passes.iter().filter(|pass| pass.is_full()).count() - 1;
    repeats * map.function.cost() <= REPEATED_MAP_OPERATIONS
}

impl DirectStage {
    /// `None` unless the loops that suit the leader can load every other source as whole vectors or as a broadcast.
    pub fn new(program: &Program, stage: &Stage, problem: &Problem, machine: Machine) -> Option<Self> {
        let (map, reducer) = stage.reduction().filter(|_| problem.work == Work::MapAndReduce)?;
        let (leader, source) = (&program.operands[program.leader(stage)], Source::Operand(program.leader(stage)));
        let is_in_memory = |number: usize| program.operands[number].storage != Storage::Coordinate;
        let suits = leader.is_array() && map.sources.contains(&source) && map.operands().all(is_in_memory);
        if !suits || map.sources.len() > DIRECT_SOURCES || !is_worth_inlining(map, reducer) {
            return None;
        }
        let others: Vec<Source> = map.sources.iter().copied().filter(|&other| other != source).collect();
        let reducer = reducer.after_map(&with_parameters(map, &[&[source], &others[..]].concat()));

        let is_as_large = |&number: &usize| program.operands[number].is_as_large_as(leader);
        let element = Tuple { words: map.operands().filter(is_as_large).count(), word_bytes: leader.ty.size() };
        let traits = Traits { element, ..reducer.traits() };
        let problem = Problem {
            work: Work::Reduce,
            traits,
            operations: problem.operations - map.function.cost(),
            ..problem.clone()
        };
        let plan = Plan::new(&problem, machine);

        let (phase, tier) = (&plan.phases[0], &plan.phases[0].tiers[0]);
        let lanes_along: Dim<SymbolicSize> = match tier.walk {
            Walk::Along => phase.dims[tier.run.start],
            Walk::Wide => phase.dims[tier.x?],
            Walk::Pack | Walk::Direct | Walk::Narrow => return None,
        };
        let with_access = |source: Source| match source {
            Source::Operand(number) => {
                (source, Access::of(lanes_along.step_through(&program.operands[number].strides)))
            }
            _ => (source, Access::BROADCAST),
        };
        let further: Vec<_> = others.into_iter().map(with_access).collect();
        let is_dense = tier.input == Access::CONTIGUOUS
            && further.iter().all(|(_, access)| matches!(*access, Access::CONTIGUOUS | Access::BROADCAST));
        let stage = Stage { kind: StageKind::Reduce { map: map.clone(), reducer }, ..stage.clone() };
        is_dense.then_some(Self { stage, problem, plan, further })
    }
}

/// The function of `map`, taking its sources in the order of `sources`.
fn with_parameters(map: &Bound, sources: &[Source]) -> Function {
    let position = |among: &[Source], source| among.iter().position(|&own| own == source).expect("both list it");
    let types: Vec<_> =
        sources.iter().map(|&source| map.function.parameters()[position(&map.sources, source)]).collect();
    Function::new(&types, |graph, values| {
        map.function
            .call(graph, &map.sources.iter().map(|&source| values[position(sources, source)]).collect::<Vec<_>>())
    })
}
