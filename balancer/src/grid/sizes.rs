//! The lengths and steps of a launch. Some are compiled into its kernel, and each call passes the others as parameters.

use super::tuning::KNOWN_STEP;
use super::{LaunchPlan, product};
use crate::{Dim, SymbolicSize};

/// The lengths and steps by which a kernel finds its points and its stored states. Steps are in elements.
///
/// `T` is `isize` for a call's values, `Option<isize>` for the values that are compiled in, and an IR value while the
/// kernel is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sizes<T> {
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
    /// The kept dimensions. The length of the last is in slots, not in results. No length is 0.
    pub kept: Vec<Dim<T>>,
    /// The run's dimensions. No length is 0.
    pub run: Vec<Dim<T>>,
    /// The nested run, or one of a single element.
    pub nested: Dim<T>,
}

impl<T: Copy> Sizes<T> {
    /// Applies `change` to each number. The order is fixed, and is that of the kernel's parameters.
    pub fn map<U>(&self, mut change: impl FnMut(T) -> U) -> Sizes<U> {
        let [slots, tiles, chunks, chunk_step, len] =
            [self.slots, self.tiles, self.chunks, self.chunk_step, self.len].map(&mut change);
        let mut change_dim = |dim: &Dim<T>| {
            let [len, input, output, index] = [dim.len, dim.input, dim.output, dim.index].map(&mut change);
            Dim { len, input, output, index, direction: None }
        };
        let [kept, run] = [&self.kept, &self.run].map(|dims| dims.iter().map(&mut change_dim).collect());
        Sizes { slots, tiles, chunks, chunk_step, len, kept, run, nested: change_dim(&self.nested) }
    }

    /// The numbers, in the order of [`map`](Self::map).
    pub fn to_vec(&self) -> Vec<T> {
        let mut all = Vec::new();
        self.map(|number| all.push(number));
        all
    }
}

/// How a launch addresses one array: the offset of its first point, and its step along each dimension, in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Track<T> {
    pub origin: T,
    pub kept: Vec<T>,
    pub run: Vec<T>,
    pub nested: T,
}

impl<T: Copy> Track<T> {
    /// Its numbers, in the order of [`map`](Self::map).
    pub fn iter(&self) -> impl Iterator<Item = T> + '_ {
        [&self.origin].into_iter().chain(&self.kept).chain(&self.run).chain([&self.nested]).copied()
    }

    /// Changes each number.
    pub fn map<U>(&self, mut change: impl FnMut(T) -> U) -> Track<U> {
        let origin = change(self.origin);
        let [kept, run] = [&self.kept, &self.run].map(|steps| steps.iter().copied().map(&mut change).collect());
        Track { origin, kept, run, nested: change(self.nested) }
    }
}

impl LaunchPlan {
    fn nested(&self) -> Dim<SymbolicSize> {
        self.nest.map_or(Dim::in_place(SymbolicSize::ONE), |nest| nest.dim)
    }

    /// The sizes to compile into the kernel: those that no call changes and that make it faster. The others are `None`.
    pub fn known_sizes(&self) -> Sizes<Option<isize>> {
        let small = |term: SymbolicSize| term.known().filter(|value| value.unsigned_abs() <= KNOWN_STEP);
        let steps = |dim: &Dim<SymbolicSize>, len| Dim {
            len,
            // Operands have tracks of their own.
            input: self.source.map_or(Some(0), |_| small(dim.input)),
            output: self.sink.map_or(Some(0), |_| small(dim.output)),
            index: small(dim.index),
            direction: None,
        };
        let one_slot = |len: SymbolicSize| (len.known() == Some(self.layout.columns as isize)).then_some(1);
        let (last, nested) = (self.kept.len() - 1, self.nested());
        let is_whole = self.chunk_step.is_none();
        Sizes {
            slots: one_slot(product(&self.kept)),
            tiles: one_slot(product(&self.kept)),
            chunks: is_whole.then_some(self.layout.cluster as isize),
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

    /// The steps through the operand that has these strides. The origin is left at 0.
    pub fn steps_through(&self, strides: &[SymbolicSize]) -> Track<SymbolicSize> {
        let steps = |dims: &[Dim<SymbolicSize>]| dims.iter().map(|dim| dim.step_through(strides)).collect();
        Track {
            origin: SymbolicSize::ZERO,
            kept: steps(&self.kept),
            run: steps(&self.run),
            nested: self.nested().step_through(strides),
        }
    }

    /// The track through that operand in a call with `shape`. Its buffer starts at its lowest address.
    pub fn track(&self, strides: &[SymbolicSize], shape: &[usize]) -> Track<isize> {
        let below =
            |dim: &Dim<SymbolicSize>| (1 - dim.len.at(shape)).min(0) * dim.step_through(strides).at(shape).min(0);
        let origin = self.kept.iter().chain(&self.run).chain([&self.nested()]).map(below).sum();
        Track { origin, ..self.steps_through(strides).map(|step| step.at(shape)) }
    }

    /// The numbers of a call with `shape`.
    pub fn sizes(&self, shape: &[usize]) -> Sizes<isize> {
        let layout = &self.layout;
        let at = |dims: &[Dim<SymbolicSize>]| -> Vec<Dim> { dims.iter().map(|dim| dim.at(shape)).collect() };
        let (mut kept, mut run, nested) = (at(&self.kept), at(&self.run), self.nested().at(shape));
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
            slots: slots as isize,
            tiles: slots.div_ceil(layout.slots()) as isize,
            chunks: chunked.div_ceil(layout.chunk()).max(layout.cluster) as isize,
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
