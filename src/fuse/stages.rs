//! Cuts the lowered functions into the stages of a program, so that each value is computed as rarely as possible.
//!
//! A value that is constant for a whole call becomes a uniform, which the host computes. A value that is constant along
//! a row is computed by the first stage that can, and reaches later stages as a row value.
//!
//! For example, an RMS normalisation followed by a quantisation has three stages. The first sums the squares, and
//! leaves the normalising factors as row values. The second finds the peak of the normalised row, and leaves the
//! quantisation step. The third writes each element.

use std::ops::Range;

use foldsmith_jit::reducer::{FinishParameter, Reducer};
use foldsmith_jit::scalar::{Bound, Source};

use super::lower::StageReductions;
use crate::Error;
use crate::error::ensure;
use crate::program::{Operand, Stage, StageKind, Storage, limits};

// A value's *level* says how often it changes. A constant has level 0. A value for each row that is first known in
// stage `n` has level `PER_ROW + n`.
const PER_CALL: u8 = 1;
const PER_ROW: u8 = 2;
const PER_POINT: u8 = u8::MAX;

pub(super) struct Staged {
    pub stages: Vec<Stage>,
    /// The reducers' finish parameters, each with the correction of its reduction. They are the first uniforms.
    pub finish_parameters: Vec<(FinishParameter, f64)>,
    /// Computes the remaining uniforms from the call's scalars.
    pub derived: Option<Bound>,
}

/// Builds the stages, and appends the row values that pass between them to `operands`.
///
/// The second argument pairs the function of the results with their operands, and likewise for the writes. In all the
/// given functions, `Source::StateWord(n)` is the `n`th result of all `reductions` taken together. `varying` lists the
/// operands that differ along a row.
pub(super) fn cut_into_stages(
    reductions: Vec<StageReductions>,
    [(results, result_operands), (writes, write_operands)]: [(Bound, Vec<usize>); 2],
    operands: &mut Vec<Operand>,
    varying: &[usize],
) -> Result<Staged, Error> {
    let per_row_stages = reductions.len().max(usize::from(!result_operands.is_empty()));
    let result_levels: Vec<u8> =
        (PER_ROW..).zip(&reductions).flat_map(|(level, own)| own.results.clone().map(move |_| level)).collect();
    let mut operand_levels: Vec<u8> =
        (0..operands.len()).map(|number| if varying.contains(&number) { PER_POINT } else { PER_ROW }).collect();
    let given_operands = operands.len();

    // Go from the last stage to the first. Each stage takes over the values of its level that later stages need, and
    // stores them as row values.
    let mut all = JointFunction::new();
    let write = all.add(&writes);
    let mut drafts = Vec::new();
    for number in (0..per_row_stages).rev() {
        let (level, first) = (PER_ROW + number as u8, operands.len());
        let level_of = |source| match source {
            Source::UserScalar(_) | Source::Uniform(_) => PER_CALL,
            Source::Operand(operand) => operand_levels[operand],
            Source::StateWord(word) => result_levels[word],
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
    limits::check_count("means and variances", finish_parameters.len(), 0..=limits::WORDS)?;
    let level_of = |source| if let Source::UserScalar(_) = source { PER_CALL } else { PER_POINT };
    let derived = all.hoist(level_of, PER_CALL, |position| Source::Uniform(finish_parameters.len() + position));
    check_handed_on("call", derived.function.results().len())?;

    let (mut stages, mut first_parameter) = (Vec::new(), 0);
    for (number, Draft { map, function, outputs }) in drafts.into_iter().rev().enumerate() {
        let (mut function, mut kind) = (all.part(function), StageKind::PerRow);
        if let Some((map, own)) = map.zip(reductions.get(number)) {
            let map = all.part(map);
            let reducer = Reducer::product(&own.factors, &map.function.result_types());
            function = after_finish(&function, &Stage::finish_of(&reducer, first_parameter), own.results.start);
            (kind, first_parameter) =
                (StageKind::Reduce { map, reducer }, first_parameter + own.finish_parameters.len());
        }
        stages.push(Stage { kind, function, outputs });
    }
    stages.push(Stage { kind: StageKind::PerPoint, function: all.part(write), outputs: write_operands });
    stages.retain(|stage| !stage.outputs.is_empty());
    Ok(Staged { stages, finish_parameters, derived: (!derived.function.results().is_empty()).then_some(derived) })
}

/// A stage with outputs for each row, while it is being built. Its functions are ranges of a [`JointFunction`]'s
/// results.
struct Draft {
    map: Option<Range<usize>>,
    function: Range<usize>,
    outputs: Vec<usize>,
}

/// Several functions merged into one, so that a value which they share is hoisted only once. Each original function is
/// a range of the merged function's results.
struct JointFunction(Bound);

impl JointFunction {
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

    /// Moves the values of `level` out, as [`Bound::hoist`] describes, and returns the function that computes them.
    fn hoist(&mut self, level_of: impl Fn(Source) -> u8, level: u8, place: impl Fn(usize) -> Source) -> Bound {
        let hoisted;
        (hoisted, self.0) = self.0.hoist(level_of, level, place);
        hoisted
    }

    fn part(&self, results: Range<usize>) -> Bound {
        Bound::new(|tracer| self.0.call(tracer, None)[results].to_vec())
    }
}

/// Composes `function` with `finish`: where `function` reads `StateWord(first + n)`, it gets result `n` of `finish`.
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
