//! Reduces a shard to its entries on a CPU.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::LANES;

use super::code::{self, Reduction, Source};
use super::entries::Entries;
use super::entry::{Content, Entry, zeroed};
use super::kernel::Destination;
use super::loose::{Loose, WAITING_BYTES};
use super::view::{GatherStep, Slice, View};
use crate::{Error, Input, Pool, Reduce, Target};

pub(super) struct CpuShard<'a> {
    pub view: &'a View<'a>,
    pub input: Input<'a>,
    pub threads: usize,
    pub target: Option<Target>,
    pub pool: Option<&'a dyn Pool>,
}

impl CpuShard<'_> {
    pub fn entries(&self) -> Result<Entries, Error> {
        let (view, problem, mut entries) = (self.view, self.view.problem, Entries::default());
        let reduction = Reduction { problem, target: self.target };
        let (loose, closed): (Vec<_>, Vec<_>) =
            problem.entries(&view.rows).partition(|positions| problem.is_loose(positions));

        let mut states: Vec<Vec<u8>> =
            closed.iter().map(|_| zeroed(problem.state_bytes())).collect::<Result<_, _>>()?;
        if problem.typed.is_exact() {
            states.iter_mut().try_for_each(|states| self.reduce_all(states))?;
        } else {
            let local = closed.iter().map(|positions| view.local(positions));
            self.reduce_subtrees(local.zip(states.iter_mut().map(Vec::as_mut_slice)).collect())?;
        }
        for (positions, states) in closed.into_iter().zip(states) {
            entries = entries.with(reduction, Entry { positions, content: Content::States(Arc::new(states)) })?;
        }

        for positions in loose.iter().flat_map(|positions| self.pieces(positions)) {
            let mut elements = zeroed(problem.element_bytes(positions.len()))?;
            for GatherStep { reduce, input_skip, output_skip } in view.gather(&positions) {
                let destination = Destination { part: None, columns: &mut elements, skip: output_skip };
                self.run(reduce, input_skip, &mut [destination])?;
            }
            let content = Content::Loose(Loose::of_elements(Arc::new(elements)));
            entries = entries.with(reduction, Entry { positions, content })?;
        }
        Ok(entries)
    }

    /// Cuts the positions of a loose entry so that elements which end up in lanes are never all copied at once.
    fn pieces(&self, positions: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let problem = self.view.problem;
        let (end, waiting) = (positions.end, WAITING_BYTES.div_ceil(problem.element_bytes(1)));
        let len = if problem.keeps_lanes(positions) { waiting.max(LANES) } else { positions.len() };
        positions.clone().step_by(len).map(move |start| start..end.min(start + len))
    }

    fn run(&self, reduce: Reduce, skip: usize, destinations: &mut [Destination<'_>]) -> Result<(), Error> {
        let kernel = code::kernel(reduce.threads(self.threads), Source::Elements, self.target)?;
        kernel.run((self.input, skip), destinations, self.pool)
    }

    fn reduce_all(&self, states: &mut [u8]) -> Result<(), Error> {
        self.run(self.view.reduce(&self.view.shape), 0, &mut [Destination { part: None, columns: states, skip: 0 }])?;
        self.view.offset_indices(states);
        Ok(())
    }

    /// Reduces each range of local positions into its buffer. One plan, with a dynamic length, serves all the ranges.
    fn reduce_subtrees(&self, subtrees: Vec<(Range<usize>, &mut [u8])>) -> Result<(), Error> {
        let (Some((first, _)), Some((last, _))) = (subtrees.first(), subtrees.last()) else { return Ok(()) };
        let (problem, per_row) = (self.view.problem, self.view.problem.row_positions());
        let rows = first.start / per_row..last.end.div_ceil(per_row);
        let before = rows.start * per_row;
        let Slice { shape, skip } = self.view.slice(&[rows]);
        // A dynamic axis of length 1 would keep its neighbours from fusing with it, and the run would be packed.
        let dynamic = problem.run().find(|&axis| shape[axis] > 1).expect("the run holds a block");
        let mut destinations: Vec<_> = (subtrees.into_iter())
            .map(|(own, columns)| Destination { part: Some(own.start - before..own.end - before), columns, skip: 0 })
            .collect();
        self.run(self.view.reduce(&shape).dynamic(&[dynamic as isize]), skip, &mut destinations)
    }
}
