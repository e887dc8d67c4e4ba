//! The entries of a state as they are stored, after the header.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::LANES;

use super::arithmetic::Arithmetic;
use super::code::Reduction;
use super::entries::Entries;
use super::entry::{Buffer, Content, Entry, reserved};
use super::lanes::Lanes;
use super::loose::Loose;
use super::problem::Problem;
use super::rows::IndexRanges;
use crate::Error;

/// Refuses input that no release writes.
macro_rules! intact {
    ($condition:expr, $($message:tt)*) => {
        $crate::error::ensure!($condition, Argument, "the shard state is damaged: {}", format_args!($($message)*))
    };
}
pub(super) use intact;

pub(super) fn write(reduction: Reduction<'_>, entry: &Entry, payload: &mut Vec<u8>) -> Result<(), Error> {
    match &entry.content {
        Content::States(states) => payload.extend_from_slice(states),
        Content::Loose(loose) if reduction.problem.keeps_lanes(&entry.positions) => {
            let Lanes { context, folds, .. } = loose.clone().into_lanes(reduction)?;
            [context].iter().chain(&folds).for_each(|words| payload.extend_from_slice(words));
        }
        Content::Loose(loose) => loose.write_elements(reduction.problem, payload),
    }
    Ok(())
}

pub(super) fn read(
    reduction: Reduction<'_>,
    rows: &IndexRanges,
    version: i64,
    payload: &[u8],
) -> Result<Entries, Error> {
    let (mut entries, mut reader) = (Entries::default(), Reader { reduction, version, rest: payload, rows: 0..0 });
    for range in rows.ranges() {
        reader.rows = range;
        for positions in reduction.problem.entries(&reader.rows) {
            let content = reader.content(&positions)?;
            entries = entries.with(reduction, Entry { positions, content })?;
        }
    }
    intact!(reader.rest.is_empty(), "its payload has {} byte(s) too many", reader.rest.len());
    Ok(entries)
}

struct Reader<'a> {
    reduction: Reduction<'a>,
    version: i64,
    rest: &'a [u8],
    /// The range whose entries are being read.
    rows: Range<usize>,
}

impl Reader<'_> {
    fn content(&mut self, positions: &Range<usize>) -> Result<Content, Error> {
        let problem = self.reduction.problem;
        if !problem.is_loose(positions) {
            let (states, rows) = (self.states(1)?, &self.rows);
            intact!(has_own_indices(problem, rows, &states), "rows {rows:?} hold an index of other rows");
            return Ok(Content::States(states));
        }
        Ok(Content::Loose(match problem.lane_words() {
            // Version 1 has no lanes.
            Some(words) if self.version > 1 && problem.keeps_lanes(positions) => {
                let context = self.take(problem.word_bytes(words.context))?;
                let folds = (0..LANES).map(|_| self.take(problem.word_bytes(words.fold))).collect::<Result<_, _>>()?;
                Loose { lanes: Some(Lanes { context, folds, len: positions.len() }), pieces: Vec::new() }
            }
            _ if problem.has_inner_runs() => Loose::of_elements(self.states(positions.len())?),
            _ => Loose::of_elements(self.take(problem.element_bytes(positions.len()))?),
        }))
    }

    /// The states of all results at so many positions, with the words of the current version.
    fn states(&mut self, positions: usize) -> Result<Buffer, Error> {
        let problem = self.reduction.problem;
        let current_words = problem.typed.state().count;
        let words = if self.version == 1 { problem.typed.state_words_in_version_1() } else { current_words };
        let stored = self.take(problem.word_bytes(words * positions))?;
        if words == current_words {
            return Ok(stored);
        }
        self.reduction.kernel(Arithmetic::Migrate)?.apply(&[(&stored).into()], positions * problem.results())
    }

    fn take(&mut self, bytes: usize) -> Result<Buffer, Error> {
        intact!(bytes <= self.rest.len(), "its payload ends within rows {:?}", self.rows);
        let (taken, rest) = self.rest.split_at(bytes);
        let mut copy = reserved(bytes)?;
        copy.extend_from_slice(taken);
        self.rest = rest;
        Ok(Arc::new(copy))
    }
}

/// Callers will index their arrays with these.
fn has_own_indices(problem: &Problem, rows: &Range<usize>, states: &[u8]) -> bool {
    let own = (rows.start * problem.row_elements()) as i64..(rows.end * problem.row_elements()) as i64;
    let mut indices = states[states.len() / 2..].as_chunks().0.iter();
    !problem.typed.op.gives_an_index() || indices.all(|&index| own.contains(&i64::from_le_bytes(index)))
}
