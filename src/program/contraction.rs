//! Recognises a program that is a contraction, and cuts its map into the two sides.

use std::cmp::Reverse;

use foldsmith_balancer::contraction::tuning::MOST_WORDS;
use foldsmith_balancer::contraction::{ContractionLoops, ContractionProblem, Side, WindowLoop};
use foldsmith_balancer::{BLOCK, Dim, Problem, SymbolicSize, Tuple};
use foldsmith_jit::reducer::{Pass, Reducer};
use foldsmith_jit::scalar::{Bound, Expr, Function, Source, Type};

use super::{Program, Stage};

/// Gives each point of a contraction's `m` a window along one axis. Its ends are `I32`s in two inputs with equal
/// strides, and must lie within that axis, the end not before the start.
///
/// Along the reduced axis, a result has the bits that it would have if its row were only the window. Along a kept axis,
/// a result outside the window may or may not be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TileWindow {
    pub axis: usize,
    /// The operand with the starts, or `None` if they are all 0.
    pub start: Option<usize>,
    pub end: usize,
}

/// A program's only stage, in the form that tiles need.
#[derive(Clone)]
pub(crate) struct Contraction {
    pub problem: ContractionProblem,
    /// For `m` and for `n`: computes all that the step needs of that side's operands. What depends on neither loop counts
    /// to the side of `m`.
    pub sides: [Bound; 2],
    /// It has one pass, which takes no position. Its element is the values of both sides.
    pub reducer: Reducer,
}

impl Contraction {
    /// `None` if the plain loops are to run `program`. It may add an operand to the program.
    pub fn of(program: &mut Program) -> Option<Self> {
        let [stage] = &program.stages[..] else { return None };
        let (map, reducer) = stage.reduction()?;
        let has_points = !program.space.bounds.contains(&0);
        let may_reuse = map.operands().count() > 1 && program.window.is_none() && program.gathers.is_empty();
        if !has_points || !may_reuse {
            return None;
        }
        let reducer = reducer.with_one_pass().unwrap_or_else(|| reducer.clone());
        let [pass] = &reducer.passes[..] else { return None };
        let planned = problem_of(program, stage);
        let (loops, window) = match program.tile_window {
            Some(window) => {
                ContractionLoops::with_windows(&planned, window.axis, &program.operands[window.end].strides)
            }
            None => (ContractionLoops::of(&planned)?, None),
        };

        let (index, index_operand) = (program.operands.len(), program.space.coordinate(None));
        let step = Bound::new(|tracer| {
            let fold =
                pass.identity.iter().enumerate().map(|(word, value)| tracer.get(Source::StateWord(word), value.ty));
            let position = pass.position.map(|ty| {
                let index = tracer.get(Source::Operand(index), index_operand.ty);
                (index & index.pattern(BLOCK as u64 - 1)).cast(ty)
            });
            pass.step.call(tracer.graph, &fold.chain(position).chain(map.call(tracer, None)).collect::<Vec<_>>())
        });
        let moves = |dim: &Dim<SymbolicSize>, number: usize| {
            number != index && dim.step_through(&program.operands[number].strides) != SymbolicSize::ZERO
        };
        let (sides, step) = cut_into_sides(&step, pass, |number| [&loops.m, &loops.n].map(|dim| moves(dim, number)));
        let words = [&sides[0].function, &sides[1].function, &step].map(|function| function.results().len());
        if words.into_iter().any(|words| words > MOST_WORDS) || reducer.identity.len() > MOST_WORDS {
            return None;
        }

        program.operands.extend(pass.position.map(|_| index_operand));
        let pass = Pass { step, position: None, ..pass.clone() };
        let problem = ContractionProblem {
            sides: [(&sides[0], &loops.m), (&sides[1], &loops.n)]
                .map(|(side, own)| side_of(program, side, own, &loops.k)),
            fold: tuple_of(&pass.fold_types()),
            state: tuple_of(&reducer.state_types()),
            lane_bytes: pass.widest().max(sides[1].function.widest()),
            step_cost: pass.step.cost(),
            loops,
            window,
            bounds: planned.bounds,
            is_dynamic: planned.is_dynamic,
        };
        Some(Self { problem, sides, reducer: Reducer { passes: vec![pass], in_one_pass: None, ..reducer } })
    }

    /// The program's windows and their loop, if the tiles follow any.
    pub fn window(&self, program: &Program) -> Option<(TileWindow, WindowLoop)> {
        program.tile_window.zip(self.problem.window)
    }
}

fn problem_of(program: &Program, stage: &Stage) -> Problem {
    let (axes, bounds) = program.space.for_planning();
    let mut problem = program.problem(std::slice::from_ref(stage), &axes, &bounds, program.space.has_dynamic_axes());
    problem.operands.per_result.extend(program.tile_window.map(|window| program.operands[window.end].strides.clone()));
    problem
}

/// Moves all that depends on one side alone out of `step`, whose state words are the fold of `pass`. `moves` says
/// whether an operand differs along `m`, and whether along `n`. Returns the sides, and the rest of the step.
fn cut_into_sides(step: &Bound, pass: &Pass, moves: impl Fn(usize) -> [bool; 2]) -> ([Bound; 2], Function) {
    // A side takes over the values of its level: those that no source of a higher level flows into.
    const NEITHER: u8 = 1;
    const OF_N: u8 = 2;
    const LATER: u8 = 3;
    let level_of = |source| match source {
        Source::Operand(number) if moves(number)[1] => OF_N,
        Source::Operand(number) if moves(number)[0] => LATER,
        Source::StateWord(_) => LATER,
        _ => NEITHER,
    };
    let fold = pass.identity.len();
    let (of_n, rest) = step.hoist(level_of, OF_N, |word| Source::StateWord(fold + word));
    let n_words = of_n.function.results().len();
    let level_of = |source| if let Source::StateWord(_) = source { LATER } else { NEITHER };
    let (of_m, rest) = rest.hoist(level_of, NEITHER, |word| Source::StateWord(fold + n_words + word));

    let parameters = [pass.fold_types(), of_m.function.result_types(), of_n.function.result_types()].concat();
    let rest = Function::new(&parameters, |graph, values| {
        let (before_n, n_values) = values.split_at(values.len() - n_words);
        let numbered = [&before_n[..fold], n_values, &before_n[fold..]].concat();
        let argument = |source: &Source| match *source {
            Source::StateWord(word) => numbered[word],
            _ => unreachable!("the sides have taken all other sources"),
        };
        rest.function.call(graph, &rest.sources.iter().map(argument).collect::<Vec<Expr>>())
    });
    ([of_m, of_n], rest)
}

fn side_of(program: &Program, side: &Bound, own: &Dim<SymbolicSize>, k: &Dim<SymbolicSize>) -> Side {
    let (_, bounds) = program.space.for_planning();
    let steps = |number: usize| [own, k].map(|dim| dim.step_through(&program.operands[number].strides));
    let size = |&number: &usize| {
        (steps(number).iter().filter(|&&step| step != SymbolicSize::ZERO).count(), program.operands[number].ty.size())
    };
    let largest = side
        .operands()
        .filter(|&number| program.operands[number].is_array())
        .min_by_key(|number| Reverse(size(number)));
    let [along_own, along_k] = largest.map_or([SymbolicSize::ZERO; 2], steps);
    // A loop along which the operand is broadcast counts as the farthest.
    let distance = |step: SymbolicSize| step.at(&bounds).unsigned_abs().wrapping_sub(1);
    let lies_along_k = distance(along_k) <= distance(along_own);
    Side {
        values: tuple_of(&side.function.result_types()),
        element_bytes: largest.map_or(4, |number| program.operands[number].ty.size()),
        lies_along_k,
        is_contiguous: SymbolicSize::ONE == if lies_along_k { along_k } else { along_own },
        is_one_operand: largest.is_some() && side.sources.len() == 1,
    }
}

fn tuple_of(types: &[Type]) -> Tuple {
    Tuple { words: types.len(), word_bytes: types.iter().map(|ty| ty.size()).fold(1, usize::max) }
}
