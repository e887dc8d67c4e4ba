//! Lets a reduction keep a value of each element that later stages would otherwise compute again.
//!
//! A softmax is the usual case: its sum and its write need the same exponentials. The value is found by comparing the
//! stages' functions, so any program with a costly map and a write gains too.

use foldsmith_balancer::tuning::KEPT_OPERATIONS;
use foldsmith_jit::reducer::{Pass, Reducer};
use foldsmith_jit::scalar::{Bound, Function, Node, Source, Type};

use super::stage::inline_map;
use crate::program::{Program, Stage, StageKind, Storage};

/// What a reduction's last full pass keeps.
pub(super) struct Kept {
    /// `(context, element) -> value`
    function: Function,
    /// The operand that gets the value.
    pub operand: usize,
    /// A word of the pass's context, and the block value that gets it.
    pub context: Option<(usize, usize)>,
}

/// A value that is worth keeping, before it has an operand.
pub(super) struct Candidate {
    /// The value as the later stages compute it.
    value: Bound,
    function: Function,
    context: Option<SharedContext>,
}

/// A word of the last pass's context that later stages have as an operand.
#[derive(Clone, Copy)]
struct SharedContext {
    word: usize,
    operand: usize,
}

impl Kept {
    /// The step of `pass`, with the value as a further result.
    pub fn joined_to(&self, pass: &Pass) -> Function {
        Function::new(pass.step.parameters(), |graph, values| {
            let context = &values[pass.identity.len()..][..pass.context.len()];
            let element = &values[values.len() - pass.element_types().len()..];
            [pass.step.call(graph, values), self.function.call(graph, &[context, element].concat())].concat()
        })
    }
}

impl Candidate {
    /// The costliest value that `later` stages compute from nothing but the elements of `stage` and the context of its
    /// last pass, and that this pass has almost at hand.
    pub fn find(program: &Program, stage: &Stage, later: &[Stage]) -> Option<Self> {
        let (map, reducer) = stage.reduction().filter(|_| !program.is_per_block(stage))?;
        let pass = reducer.passes.iter().rfind(|pass| pass.is_full())?;
        if reducer.ranks_blocks || reducer.decided.is_some() || reducer.in_one_pass.is_some() {
            return None;
        }
        // Later stages take the parts of the map that are the same along a row from this stage's row values.
        let row_value = |position| output_at(program, stage, position, Storage::RowValue).map(Source::Operand);
        let map = map.reusing(&stage.function, row_value);
        let context =
            context_of_blocks(program, &map, reducer, later).or_else(|| context_of_rows(program, stage, pass));

        let users = Bound::new(|tracer| {
            later.iter().filter_map(at_each_point).flat_map(|own| own.call(tracer, None)).collect()
        });
        let is_context = |source| context.is_some_and(|context| source == Source::Operand(context.operand));
        let level_of = |source| if matches!(source, Source::StateWord(_)) || is_context(source) { 1 } else { 2 };
        let of_elements = users.reusing(&map, |word| Some(Source::StateWord(word)));
        let values = of_elements.hoist(level_of, 1, Source::Uniform).0;

        let candidate = |position: usize| {
            let of_element = values.part(position..position + 1);
            let value = Bound::new(|tracer| of_element.call(tracer, Some(&map.call(tracer, None))));
            let function = Function::new(&[&pass.context, pass.element_types()].concat(), |graph, given| {
                let argument = |source: &Source| match (*source, context) {
                    (Source::Operand(_), Some(context)) => given[context.word],
                    (Source::StateWord(word), _) => given[pass.context.len() + word],
                    _ => unreachable!("the value has no other source"),
                };
                of_element.function.call(graph, &of_element.sources.iter().map(argument).collect::<Vec<_>>())
            });
            let uses_context = value.sources.iter().any(|&source| is_context(source));
            Self { value, function, context: context.filter(|_| uses_context) }
        };
        let spared = |candidate: &Self| {
            let step = Kept { function: candidate.function.clone(), operand: 0, context: None }.joined_to(pass);
            let added = step.cost() - pass.step.cost();
            if step.widest() <= pass.widest() { candidate.value.function.cost().saturating_sub(added) } else { 0 }
        };
        let best = (0..values.function.results().len()).map(candidate).max_by_key(spared)?;
        (spared(&best) >= KEPT_OPERATIONS).then_some(best)
    }

    pub fn ty(&self) -> Type {
        self.function.result_types()[0]
    }

    /// Rewrites `stage` and the `later` ones so that the value passes between them in `operand`.
    pub fn keep_in(&self, operand: usize, program: &Program, stage: &mut Stage, later: &mut [Stage]) -> Kept {
        for function in later.iter_mut().filter_map(at_each_point_mut) {
            *function = function.reusing(&self.value, |_| Some(Source::Operand(operand)));
        }
        let context = self.context.filter(|context| program.operands[context.operand].storage == Storage::BlockValue);
        if let Some(SharedContext { operand, .. }) = context {
            read_instead_of_reducing(&mut later[0], operand);
        }
        let function = inline_map(program, stage).map_or(self.function.clone(), |map| {
            let own = self.function.parameters().len() - map.results().len();
            Function::new(&[&self.function.parameters()[..own], map.parameters()].concat(), |graph, values| {
                self.function.call(graph, &[&values[..own], &map.call(graph, &values[own..])].concat())
            })
        });
        Kept { function, operand, context: context.map(|context| (context.word, context.operand)) }
    }
}

fn at_each_point(stage: &Stage) -> Option<&Bound> {
    match &stage.kind {
        StageKind::Reduce { map, .. } => Some(map),
        StageKind::PerPoint => Some(&stage.function),
        StageKind::PerRow => None,
    }
}

/// The function that a stage computes at each point.
pub(super) fn at_each_point_mut(stage: &mut Stage) -> Option<&mut Bound> {
    match &mut stage.kind {
        StageKind::Reduce { map, .. } => Some(map),
        StageKind::PerPoint => Some(&mut stage.function),
        StageKind::PerRow => None,
    }
}

/// The operand with this storage that the result of `stage.function` at `position` goes to.
fn output_at(program: &Program, stage: &Stage, position: usize, storage: Storage) -> Option<usize> {
    let mut by_result =
        stage.outputs.iter().flat_map(|&output| std::iter::repeat_n(output, program.operands[output].words));
    by_result.nth(position).filter(|&output| program.operands[output].storage == storage)
}

/// The operand with this storage to which `stage` hands on a word of its state as it is.
fn state_word_output(program: &Program, stage: &Stage, word: usize, storage: Storage) -> Option<usize> {
    let Bound { function, sources } = &stage.function;
    let is_word = |id: usize| matches!(function.nodes()[id], Node::Parameter { position, .. } if sources[position] == Source::StateWord(word));
    let mut positions = (0..function.results().len()).filter(|&position| is_word(function.results()[position]));
    positions.find_map(|position| output_at(program, stage, position, storage))
}

/// If the next stage repeats this reducer's first pass on each block, its result is the context of the second.
fn context_of_blocks(program: &Program, map: &Bound, reducer: &Reducer, later: &[Stage]) -> Option<SharedContext> {
    let (next, [first, _]) = (later.first()?, &reducer.passes[..]) else { return None };
    let repeats_pass = next.reduction()? == (map, &reducer.first_pass_alone());
    let is_context = repeats_pass && first.identity.len() == 1 && !first.needs_closing();
    Some(SharedContext {
        word: 0,
        operand: state_word_output(program, next, 0, Storage::BlockValue).filter(|_| is_context)?,
    })
}

/// In a row of one block, a word of the context that closing passes into the state may be a row value.
fn context_of_rows(program: &Program, stage: &Stage, pass: &Pass) -> Option<SharedContext> {
    let (space, (_, reducer)) = (&program.space, stage.reduction()?);
    let is_one_block = space.has_one_run() && space.row_len(&space.bounds) <= foldsmith_balancer::BLOCK;
    let results = pass.close.results().iter().enumerate();
    results.filter(|_| is_one_block && !reducer.passes.iter().any(Pass::is_retry)).find_map(|(state_word, &id)| {
        let Node::Parameter { position, .. } = pass.close.nodes()[id] else { return None };
        let word = position.checked_sub(pass.identity.len()).filter(|&word| word < pass.context.len())?;
        Some(SharedContext { word, operand: state_word_output(program, stage, state_word, Storage::RowValue)? })
    })
}

/// Turns a stage that reduces each block to one word into one that reads this word from its former output `operand`.
fn read_instead_of_reducing(stage: &mut Stage, operand: usize) {
    let position = stage.outputs.iter().position(|&output| output == operand).expect("the stage stores it");
    let ty = stage.function.function.result_types()[position];
    stage.function = Bound::new(|tracer| {
        let mut results = stage.function.call(tracer, Some(&[tracer.get(Source::Operand(operand), ty)]));
        results.remove(position);
        results
    });
    stage.outputs.remove(position);
    stage.kind = StageKind::PerRow;
}
