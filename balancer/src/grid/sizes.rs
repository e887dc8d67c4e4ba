//! The numbers of a sweep: those that are compiled into its kernel, and those of a call.

use super::tuning::KNOWN_STEP;
use super::{Sweep, ZERO, product};
use crate::{Dim, Term};

/// All that a kernel needs to find its elements and its results. Steps are in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sizes<T> {
    /// Where the first element is, and where the first result goes. They are not 0 if some step is negative.
    pub origins: [T; 2],
    /// The number of slots.
    pub slots: T,
    /// The workgroups for each chunk.
    pub tiles: T,
    /// The chunks of the run.
    pub chunks: T,
    /// The step from one chunk's states to the next's.
    pub chunk_step: T,
    /// The elements of the run.
    pub len: T,
    /// The last length counts slots. No length is 0.
    pub kept: Vec<Dim<T>>,
    /// No length is 0.
    pub run: Vec<Dim<T>>,
    /// The nested run, or one of a single element.
    pub nested: Dim<T>,
}

impl<T: Copy> Sizes<T> {
    /// Changes each number, always in the same order.
    pub fn map<U>(&self, mut change: impl FnMut(T) -> U) -> Sizes<U> {
        let [slots, tiles, chunks, chunk_step, len] =
            [self.slots, self.tiles, self.chunks, self.chunk_step, self.len].map(&mut change);
        let origins = self.origins.map(&mut change);
        let mut change_dim = |dim: &Dim<T>| {
            let [len, input, output, index, point] =
                [dim.len, dim.input, dim.output, dim.index, dim.point].map(&mut change);
            Dim { len, input, output, index, point }
        };
        let [kept, run] = [&self.kept, &self.run].map(|dims| dims.iter().map(&mut change_dim).collect());
        Sizes { origins, slots, tiles, chunks, chunk_step, len, kept, run, nested: change_dim(&self.nested) }
    }

    /// The numbers, in that order.
    pub fn to_vec(&self) -> Vec<T> {
        let mut all = Vec::new();
        self.map(|number| all.push(number));
        all
    }
}

impl Sweep {
    fn nested(&self) -> Dim<Term> {
        self.nest.map_or(Dim { input: ZERO, ..Dim::SINGLE }, |nest| nest.dim)
    }

    /// What is worth compiling in, among what no call changes.
    pub fn known_sizes(&self) -> Sizes<Option<isize>> {
        let small = |term: Term| term.known().filter(|value| value.unsigned_abs() <= KNOWN_STEP);
        let steps = |dim: &Dim<Term>, len| Dim {
            len,
            input: small(dim.input),
            output: small(dim.output),
            index: small(dim.index),
            point: Some(0),
        };
        let one_slot = |len: Term| (len.known() == Some(self.layout.columns as isize)).then_some(1);
        let (last, nested) = (self.kept.len() - 1, self.nested());
        let ascends = |step: fn(&Dim<Term>) -> Term| {
            self.kept.iter().chain(&self.run).chain([&nested]).all(|dim| !step(dim).is_negative())
        };
        let is_whole = self.chunk_step.is_none();
        Sizes {
            origins: [ascends(|dim| dim.input), ascends(|dim| dim.output)].map(|ascends| ascends.then_some(0)),
            slots: one_slot(product(&self.kept)),
            tiles: one_slot(product(&self.kept)),
            chunks: is_whole.then_some(1),
            chunk_step: is_whole.then_some(0),
            len: None,
            kept: self
                .kept
                .iter()
                .enumerate()
                .map(|(at, dim)| steps(dim, one_slot(dim.len).filter(|_| at == last)))
                .collect(),
            // Each element divides by these lengths, which is much quicker if they are known.
            run: self.run.iter().enumerate().map(|(at, dim)| steps(dim, dim.len.known().filter(|_| at > 0))).collect(),
            nested: steps(&nested, nested.len.known()),
        }
    }

    /// For a fused problem, the number of the point that the sweep starts at.
    pub fn first_point(&self) -> usize {
        self.kept
            .iter()
            .chain(&self.run)
            .map(|dim| dim.at(&[]))
            .map(|dim| ((1 - dim.len) * dim.point.min(0)) as usize)
            .sum()
    }

    /// The numbers of a call with `shape`.
    pub fn sizes(&self, shape: &[usize]) -> Sizes<isize> {
        let layout = &self.layout;
        let at = |dims: &[Dim<Term>]| -> Vec<Dim> { dims.iter().map(|dim| dim.at(shape)).collect() };
        let (mut kept, mut run, nested) = (at(&self.kept), at(&self.run), self.nested().at(shape));
        let origin = |step: fn(&Dim) -> isize| {
            kept.iter().chain(&run).chain([&nested]).map(|dim| (1 - dim.len).min(0) * step(dim).min(0)).sum()
        };
        let origins = [origin(|dim| dim.input), origin(|dim| dim.output)];
        let padded = |(at, dim): (usize, &Dim)| {
            (dim.len as usize)
                .next_multiple_of(layout.strip.filter(|strip| strip.dim == at).map_or(1, |strip| strip.len))
        };
        let slots = kept.iter().enumerate().map(padded).product::<usize>() / layout.columns;
        let len = (product(&self.run).at(shape) as usize).div_ceil(self.covered);
        let chunked = layout.band.map_or(len, |band| product(band.split(&self.run).1).at(shape) as usize);
        kept.last_mut().expect("there is a kept dimension").len /= layout.columns as isize;
        kept.iter_mut().chain(&mut run).for_each(|dim| dim.len = dim.len.max(1));
        Sizes {
            origins,
            slots: slots as isize,
            tiles: slots.div_ceil(layout.slots()) as isize,
            chunks: chunked.div_ceil(layout.chunk()).max(1) as isize,
            chunk_step: self.chunk_step.unwrap_or(0) as isize,
            len: len as isize,
            kept,
            run,
            nested,
        }
    }
}

impl Sizes<isize> {
    /// The workgroups of the launch.
    pub fn workgroups(&self) -> usize {
        self.tiles as usize * self.chunks as usize
    }
}
