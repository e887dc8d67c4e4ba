//! Cuts a description's functions into the stages of a program, so that each value is computed as seldom as it can be.
//!
//! What is the same for a whole call becomes a uniform, which the host computes. What is the same for a whole row is
//! computed by the first stage that can, and reaches later stages as a row value.

use std::ops::Range;

use foldsmith_jit::reducer::{FinishParameter, Reducer};
use foldsmith_jit::scalar::{Bound, Source};

use super::lower::Reductions;
use crate::Error;
use crate::error::ensure;
use crate::program::{Operand, Stage, StageKind, Storage, limits};

// How often a value changes. One for each row that stage `n` is the first to know has the level `PER_ROW + n`.
const PER_CALL: u8 = 1;
const PER_ROW: u8 = 2;
const PER_POINT: u8 = u8::MAX;

pub(super) struct Staged {
    pub stages: Vec<Stage>,
    /// The first uniforms, each with its correction.
    pub finish_parameters: Vec<(FinishParameter, f64)>,
    /// Yields the other uniforms from the scalars.
    pub derived: Option<Bound>,
}

/// `outputs` has the function and the operands of the results, and then those of the writes. In all functions, the held
/// words are the results of all `reductions`. Row values are added to `operands`.
pub(super) fn cut_into_stages(
    reductions: Vec<Reductions>,
    [(results, result_operands), (writes, write_operands)]: [(Bound, Vec<usize>); 2],
    operands: &mut Vec<Operand>,
    varying: &[usize],
) -> Result<Staged, Error> {
    let per_row_stages = reductions.len().max(usize::from(!result_operands.is_empty()));
    let held_levels: Vec<u8> =
        (PER_ROW..).zip(&reductions).flat_map(|(level, own)| own.results.clone().map(move |_| level)).collect();
    let mut operand_levels: Vec<u8> =
        (0..operands.len()).map(|number| if varying.contains(&number) { PER_POINT } else { PER_ROW }).collect();
    let given_operands = operands.len();

    // From the last stage to the first, each takes over what the later ones need of its level.
    let mut all = Joint::new();
    let write = all.add(&writes);
    let mut drafts = Vec::new();
    for number in (0..per_row_stages).rev() {
        let (level, first) = (PER_ROW + number as u8, operands.len());
        let level_of = |source| match source {
            Source::UserScalar(_) | Source::Uniform(_) => PER_CALL,
            Source::Operand(operand) => operand_levels[operand],
            Source::StateWord(word) => held_levels[word],
        };
        let row_values = all.hoist(level_of, level, |position| Source::Operand(first + position));
        let row_value = |ty| Operand::new(Storage::RowValue, ty, operands[0].strides.clone());
        operands.extend(row_values.function.result_types().into_iter().map(row_value).collect::<Vec<_>>());
        operand_levels.resize(operands.len(), level);

        let is_last = number + 1 == per_row_stages;
        let start = if is_last { all.add(&results).start } else { all.len() };
        let function = start..all.add(&row_values).end;
        let outputs = result_operands.iter().copied().filter(|_| is_last).chain(first..operands.len()).collect();
        drafts.push(Draft { map: reductions.get(number).map(|own| all.add(&own.map)), function, outputs });
    }
    check_handed_on("row", operands.len() - given_operands)?;

    let finish_parameters: Vec<(FinishParameter, f64)> =
        reductions.iter().flat_map(|own| own.finish_parameters.iter().copied()).collect();
    let level_of = |source| if let Source::UserScalar(_) = source { PER_CALL } else { PER_POINT };
    let derived = all.hoist(level_of, PER_CALL, |position| Source::Uniform(finish_parameters.len() + position));
    check_handed_on("call", derived.function.results().len())?;

    let (mut stages, mut first_total) = (Vec::new(), 0);
    for (number, Draft { map, function, outputs }) in drafts.into_iter().rev().enumerate() {
        let (mut function, mut kind) = (all.part(function), StageKind::PerRow);
        if let Some((map, own)) = map.zip(reductions.get(number)) {
            let map = all.part(map);
            let reducer = Reducer::product(&own.factors, &map.function.result_types());
            function = after_finish(&function, &Stage::finish_of(&reducer, first_total), own.results.start);
            (kind, first_total) = (StageKind::Reduce { map, reducer }, first_total + own.finish_parameters.len());
        }
        stages.push(Stage { kind, function, outputs });
    }
    stages.push(Stage { kind: StageKind::PerPoint, function: all.part(write), outputs: write_operands });
    stages.retain(|stage| !stage.outputs.is_empty());
    Ok(Staged { stages, finish_parameters, derived: (!derived.function.results().is_empty()).then_some(derived) })
}

/// A stage for each row, with its functions as parts of a [`Joint`].
struct Draft {
    map: Option<Range<usize>>,
    function: Range<usize>,
    outputs: Vec<usize>,
}

/// Several functions as one, so that a value which they share is hoisted once. Each is a range of its results.
struct Joint(Bound);

impl Joint {
    fn new() -> Self {
        Self(Bound::new(|_| Vec::new()))
    }

    fn len(&self) -> usize {
        self.0.function.results().len()
    }

    fn add(&mut self, function: &Bound) -> Range<usize> {
        let start = self.len();
        self.0 = Bound::new(|tracer| [&self.0, function].map(|part| part.call(tracer, None)).concat());
        start..self.len()
    }

    /// See [`Bound::hoist`]. Returns what was cut out.
    fn hoist(&mut self, level_of: impl Fn(Source) -> u8, level: u8, place: impl Fn(usize) -> Source) -> Bound {
        let hoisted;
        (hoisted, self.0) = self.0.hoist(level_of, level, place);
        hoisted
    }

    fn part(&self, results: Range<usize>) -> Bound {
        Bound::new(|tracer| self.0.call(tracer, None)[results].to_vec())
    }
}

/// `function`, with the results of `finish` in place of its held words from `first` on.
fn after_finish(function: &Bound, finish: &Bound, first: usize) -> Bound {
    Bound::new(|tracer| {
        let results = finish.call(tracer, None);
        function.call_with(tracer, |source| {
            if let Source::StateWord(word) = source { Some(results[word - first]) } else { None }
        })
    })
}

fn check_handed_on(what: &str, count: usize) -> Result<(), Error> {
    let limit = limits::HANDED_ON;
    ensure!(
        count <= limit,
        Argument,
        "the expressions use {count} values that are the same for a whole {what}, and the limit is {limit}"
    );
    Ok(())
}
