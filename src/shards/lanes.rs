//! The 32 partial folds of an unfinished block. They replace the block's elements so far.

use foldsmith_balancer::LANES;
use foldsmith_jit::reducer::SAMPLES;

use super::arithmetic::Arithmetic;
use super::code::Reduction;
use super::entry::Buffer;
use super::map::{StateMap, Tuples};
use super::passes::Folded;
use crate::Error;

/// Each lane has a buffer of its own, so that a position replaces one lane and shares the others with earlier states.
#[derive(Clone)]
pub(super) struct Lanes {
    /// What the block's sample has yielded, as `[word, result]`. Empty if the reducer takes no sample.
    pub context: Buffer,
    /// The fold of each of the `LANES` lanes, as `[word, result]`.
    pub folds: Vec<Buffer>,
    /// How many positions have been folded.
    pub len: usize,
}

impl Lanes {
    /// Folds the first `elements` of a block. There must be enough of them for `Problem::keeps_lanes`.
    pub fn of_first(reduction: Reduction<'_>, elements: &[Tuples<'_>]) -> Result<Self, Error> {
        let mut context = Buffer::default();
        if reduction.problem.lane_words().is_some_and(|words| words.context > 0) {
            let mut sample = Self::start(reduction, Folded::Sample, context)?;
            sample.step(reduction, Folded::Sample, &elements[..SAMPLES[0]])?;
            context = sample.close(reduction, Folded::Sample)?;
        }
        let mut lanes = Self::start(reduction, reduction.problem.folded(), context)?;
        lanes.extend(reduction, elements)?;
        Ok(lanes)
    }

    /// Folds in the elements of the next positions.
    pub fn extend(&mut self, reduction: Reduction<'_>, elements: &[Tuples<'_>]) -> Result<(), Error> {
        self.step(reduction, reduction.problem.folded(), elements)
    }

    /// The states of the block, if it ends here.
    pub fn states(&self, reduction: Reduction<'_>) -> Result<Buffer, Error> {
        self.close(reduction, reduction.problem.folded())
    }

    fn start(reduction: Reduction<'_>, folded: Folded, context: Buffer) -> Result<Self, Error> {
        let identity = reduction.kernel(Arithmetic::Start(folded))?.apply(&[], reduction.problem.results())?;
        Ok(Self { context, folds: vec![identity; LANES], len: 0 })
    }

    fn step(&mut self, reduction: Reduction<'_>, folded: Folded, elements: &[Tuples<'_>]) -> Result<(), Error> {
        let (step, results) = (reduction.kernel(Arithmetic::Step(folded))?, reduction.problem.results());
        for &element in elements {
            let fold = &mut self.folds[self.len % LANES];
            *fold = step.apply(&[(&*fold).into(), (&self.context).into(), element], results)?;
            self.len += 1;
        }
        Ok(())
    }

    fn close(&self, reduction: Reduction<'_>, folded: Folded) -> Result<Buffer, Error> {
        let (join, results) = (reduction.kernel(Arithmetic::Join(folded))?, reduction.problem.results());
        let fold = self.join_by_halves(&join, results, 0, 1)?;
        reduction.kernel(Arithmetic::Close(folded))?.apply_to_count(
            &[(&fold).into(), (&self.context).into()],
            results,
            self.len,
        )
    }

    /// Joins the lanes `first`, `first + step` and so on. Going depth first keeps few buffers alive.
    fn join_by_halves(&self, join: &StateMap, results: usize, first: usize, step: usize) -> Result<Buffer, Error> {
        if step == LANES {
            return Ok(self.folds[first].clone());
        }
        let lower = self.join_by_halves(join, results, first, 2 * step)?;
        let upper = self.join_by_halves(join, results, first + step, 2 * step)?;
        join.apply(&[(&lower).into(), (&upper).into()], results)
    }
}
