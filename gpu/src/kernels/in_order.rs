//! The kernel of the 2D reducer and the accumulator: each thread adds up its columns, one source after another.

use foldsmith_balancer::grid::tuning::{VECTOR_BYTES, WORKGROUP};
use foldsmith_jit::in_order::{FoldLocation, InOrder};
use foldsmith_jit::scalar::Type;

use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value, Variable};

/// Everything that the kernel is specialised on.
///
/// Its buffers are the sources and the destination. Its parameters are the number of slots in all and in one row, the
/// row steps of the sources and of the destination, the distance between sources, and the number of loop iterations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Combine {
    /// The operator and the types.
    pub fold: InOrder,
    /// Whether the destination is the first term.
    pub accumulates: bool,
    /// The number of sources that are combined before the loop, from 1 to [`ROUND`](Self::ROUND).
    pub first_sources: usize,
    /// Whether a loop over further sources follows.
    pub loops: bool,
    /// The adjacent columns in a slot, which is one load.
    pub columns: usize,
    /// The type of index arithmetic: `U32` or `U64`.
    pub index: Type,
}

impl Combine {
    /// The sources that are loaded together.
    pub const ROUND: usize = 8;

    /// A thread with few sources takes several slots, to have as many loads in flight.
    fn repeats(&self) -> usize {
        if self.loops { 1 } else { 1 << (Self::ROUND / (self.first_sources + 1)).max(1).ilog2() }
    }

    /// The slots of a workgroup.
    pub fn slots(&self) -> usize {
        WORKGROUP * self.repeats()
    }

    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(WORKGROUP, subgroups, |b| self.write(b))
    }

    fn load<'b>(&self, array: Array<'b>, index: Value<'b>, guard: Value<'b>) -> Tuple<'b> {
        let width = self.columns.min(VECTOR_BYTES / array.ty().size());
        let packets: Vec<_> =
            (0..self.columns).step_by(width).map(|offset| array.load(index, offset, width, guard)).collect();
        (0..self.columns).map(|column| packets[column / width].get(column % width)).collect()
    }

    /// For each column, the fold of its term in each of `terms`.
    fn apply<'b>(
        &self,
        b: &'b Builder,
        from: Option<FoldLocation>,
        terms: &[Tuple<'b>],
        to: FoldLocation,
    ) -> Tuple<'b> {
        let function = self.fold.function(from, terms.len() - usize::from(from.is_some()), to);
        (0..self.columns)
            .map(|column| b.call(&function, &terms.iter().map(|term| term[column]).collect::<Tuple>())[0])
            .collect()
    }

    fn write(&self, b: &Builder) {
        let (sources, destination) = (b.input(self.fold.source), b.output(self.fold.destination));
        let [slots, row_slots, source_step, destination_step, distance, rounds] =
            [(); 6].map(|()| b.parameter(self.index));
        let load_sources =
            |start, count, guard| (0..count).map(move |number| self.load(sources, start + distance * number, guard));

        let open = |repeat: usize| {
            let slot =
                b.group().resize(self.index) * self.slots() + (b.thread() + repeat * WORKGROUP).resize(self.index);
            let ((row, column), guard) = (slot.div_rem(row_slots), slot.lt(slots));
            let [from, to] = [source_step, destination_step].map(|step| row * step + column * self.columns);
            let so_far = self.accumulates.then(|| self.load(destination, to, guard));
            (
                from,
                to,
                guard,
                so_far.into_iter().chain(load_sources(from, self.first_sources, guard)).collect::<Vec<_>>(),
            )
        };
        for (from, to, guard, terms) in (0..self.repeats()).map(open).collect::<Vec<_>>() {
            let start = self.accumulates.then_some(FoldLocation::Destination);
            let mut results =
                self.apply(b, start, &terms, if self.loops { FoldLocation::Carry } else { FoldLocation::Destination });
            if self.loops {
                let carry: Vec<Variable> = results.iter().map(|&value| b.variable(value)).collect();
                let round = b.variable(rounds.number(0));
                b.repeat_while(
                    || round.get().lt(rounds),
                    || {
                        let next = from + distance * (round.get() * Self::ROUND + self.first_sources);
                        let terms: Vec<_> = [Variable::get_all(&carry)]
                            .into_iter()
                            .chain(load_sources(next, Self::ROUND, guard))
                            .collect();
                        Variable::set_all(
                            &carry,
                            &self.apply(b, Some(FoldLocation::Carry), &terms, FoldLocation::Carry),
                        );
                        round.set(round.get() + 1);
                    },
                );
                results =
                    self.apply(b, Some(FoldLocation::Carry), &[Variable::get_all(&carry)], FoldLocation::Destination);
            }
            let width = self.columns.min(VECTOR_BYTES / destination.ty().size());
            results
                .chunks(width)
                .enumerate()
                .for_each(|(number, values)| destination.store(to, number * width, values, guard));
        }
    }
}
