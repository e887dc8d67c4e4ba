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
use crate::program::{Gather, Operand, Stage, StageKind, Storage, Window, limits};

// A value's *level* says how often it changes. A constant has level 0. A value for each row that is first known in
// stage `n` has level `PER_ROW + n`.
const PER_CALL: u8 = 1;
const PER_ROW: u8 = 2;
/// While a stage of blocks takes over its values. At any other time they count as values for each point.
const PER_BLOCK: u8 = PER_POINT - 1;
const PER_POINT: u8 = u8::MAX;

pub(super) struct Staged {
    pub stages: Vec<Stage>,
    pub window: Option<Window>,
    pub gathers: Vec<Gather>,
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
    (window, mut gathers): (Option<Window>, Vec<Gather>),
    operands: &mut Vec<Operand>,
    varying: &[usize],
) -> Result<Staged, Error> {
    let per_row_stages = reductions.len().max(usize::from(!result_operands.is_empty() || !gathers.is_empty()));
    let given_operands = operands.len();
    // The ends of a window are row values already, so no stage need hand them on.
    let is_given_per_row = |number: usize| {
        number < given_operands
            && !varying.contains(&number)
            && window.iter().all(|own| !own.ends.outputs.contains(&number))
    };
    let stage_of = |word: usize| reductions.iter().position(|own| own.results.contains(&word));
    let row_level = |source, last_stage: usize| match source {
        Source::UserScalar(_) | Source::Uniform(_) => PER_CALL,
        Source::Operand(number) if is_given_per_row(number) => PER_ROW,
        Source::StateWord(word) if let Some(stage) = stage_of(word).filter(|&own| own <= last_stage) => {
            PER_ROW + stage as u8
        }
        _ => PER_POINT,
    };

    // Go from the last stage to the first. Each stage takes over the values of its level that later stages need, and
    // stores them in new operands.
    let mut all = JointFunction::new();
    let write = all.add(&writes);
    let outside = window.as_ref().map(|window| all.add(&window.outside.function));
    let mut drafts = Vec::new();
    for number in (0..per_row_stages).rev() {
        let of_rows = reductions.get(number);
        if let Some(of_blocks) = of_rows.and_then(|own| own.of_blocks.as_deref()) {
            let level_of = |source| match source {
                Source::StateWord(word) if of_blocks.results.contains(&word) => PER_BLOCK,
                _ => row_level(source, number),
            };
            let (values, outputs) = all.hand_on(level_of, PER_BLOCK, Storage::BlockValue, operands);
            let function = all.add(&values);
            drafts.push(Draft { reductions: Some((of_blocks, all.add(&of_blocks.map))), function, outputs });
        }
        let level = PER_ROW + number as u8;
        let (values, handed_on) = all.hand_on(|source| row_level(source, number), level, Storage::RowValue, operands);
        let is_last = number + 1 == per_row_stages;
        let start = if is_last { all.add(&results).start } else { all.len() };
        let function = start..all.add(&values).end;
        let outputs = result_operands.iter().copied().filter(|_| is_last).chain(handed_on).collect();
        drafts.push(Draft { reductions: of_rows.map(|own| (own, all.add(&own.map))), function, outputs });
    }
    let ends = window.as_ref().map(|window| all.add(&window.ends.function));
    let distances: Vec<_> = gathers.iter().map(|gather| all.add(&gather.distance)).collect();
    check_handed_on("row", operands.len() - given_operands)?;

    let finish_parameters: Vec<(FinishParameter, f64)> =
        reductions.iter().flat_map(|own| own.finish_parameters.iter().copied()).collect();
    limits::check_count("means and variances", finish_parameters.len(), 0..=limits::WORDS)?;
    let level_of = |source| if let Source::UserScalar(_) = source { PER_CALL } else { PER_POINT };
    let derived = all.hoist(level_of, PER_CALL, |position| Source::Uniform(finish_parameters.len() + position));
    check_handed_on("call", derived.function.results().len())?;

    let (mut stages, mut first_parameter) = (Vec::new(), 0);
    for Draft { reductions, function, outputs } in drafts.into_iter().rev() {
        let (mut function, mut kind) = (all.0.part(function), StageKind::PerRow);
        if let Some((own, map)) = reductions {
            let map = all.0.part(map);
            let reducer = Reducer::product(&own.factors, &map.function.result_types());
            function = after_finish(&function, &Stage::finish_of(&reducer, first_parameter), own.results.start);
            (kind, first_parameter) =
                (StageKind::Reduce { map, reducer }, first_parameter + own.finish_parameters.len());
        }
        stages.push(Stage { kind, function, outputs });
    }
    stages.push(Stage { kind: StageKind::PerPoint, function: all.0.part(write), outputs: write_operands });
    stages.retain(|stage| !stage.outputs.is_empty());
    let window = window.zip(ends.zip(outside)).map(|(mut window, (ends, outside))| {
        [window.ends.function, window.outside.function] = [ends, outside].map(|results| all.0.part(results));
        window
    });
    gathers.iter_mut().zip(distances).for_each(|(gather, results)| gather.distance = all.0.part(results));
    Ok(Staged {
        gathers,
        stages,
        window,
        finish_parameters,
        derived: (!derived.function.results().is_empty()).then_some(derived),
    })
}

/// A stage with outputs for each row or block, while it is being built. Its functions are ranges of a [`JointFunction`]'s
/// results.
struct Draft<'a> {
    /// With their map.
    reductions: Option<(&'a StageReductions, Range<usize>)>,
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
        if !function.function.results().is_empty() {
            self.0 = Bound::new(|tracer| [&self.0, function].map(|part| part.call(tracer, None)).concat());
        }
        start..self.len()
    }

    /// Moves the values of `level` out, as [`Bound::hoist`] describes, and returns the function that computes them.
    fn hoist(&mut self, level_of: impl Fn(Source) -> u8, level: u8, place: impl Fn(usize) -> Source) -> Bound {
        let hoisted;
        (hoisted, self.0) = self.0.hoist(level_of, level, place);
        hoisted
    }

    /// Hoists the values of `level` into new operands. Returns their function, and the numbers of the operands.
    fn hand_on(
        &mut self,
        level_of: impl Fn(Source) -> u8,
        level: u8,
        storage: Storage,
        operands: &mut Vec<Operand>,
    ) -> (Bound, Vec<usize>) {
        let (first, strides) = (operands.len(), operands[0].strides.clone());
        let values = self.hoist(level_of, level, |position| Source::Operand(first + position));
        operands
            .extend(values.function.result_types().into_iter().map(|ty| Operand::new(storage, ty, strides.clone())));
        (values, (first..operands.len()).collect())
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
