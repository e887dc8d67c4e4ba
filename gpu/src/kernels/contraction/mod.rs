//! The kernels of a contraction. A workgroup takes one tile of results through the blocks of the order, and each thread
//! has a few of those results in registers. [`TileLayout`] says which, and defines *team* and *stage*.

mod exchange;
mod lines;
mod merge;
mod pack;
mod stack;
mod stages;

use std::ops::Range;

use exchange::Exchange;
use foldsmith_balancer::BLOCK;
use foldsmith_balancer::contraction::{TileLayout, WindowLoop};
use foldsmith_jit::reducer::{BlockInfo, Reducer};
use foldsmith_jit::scalar::{Bound, Type};
use lines::{Loop, Matrices};
use stack::{Stack, StackMemory};
use stages::Stages;

use super::block::join_each;
use super::operands::{Operand, Store};
use super::states::open_columns;
use crate::blocks::{Form, Pairing, Team};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value, Variable};

/// Everything that a contraction's kernel is specialised on.
///
/// Its buffers are the states of the units if `k` is split, the stack if it has one, and then the operands. Its
/// parameters are the pitch of [those states](super::bind_columns), the lengths of the batch loops, of `m`, `n` and `k`,
/// the [`TileNumbers`], the operands' steps that are not compiled in, and last the uniforms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contract {
    /// Which of the launches it is.
    pub part: ContractPart,
    /// How the threads lie. Packing and merging do not use it.
    pub layout: TileLayout,
    /// The number of batch loops.
    pub batch_loops: usize,
    /// The type of index arithmetic, which wraps: `U32` or `U64`.
    pub index: Type,
    /// The program's operands, with `None` for those that this launch does not use. Their tracks have the batch loops,
    /// `m` and `n` as kept dimensions.
    pub operands: Vec<Option<Operand>>,
    /// The types of the values that are the same for a whole call.
    pub uniforms: Vec<Type>,
    /// The values that the step takes from the sides of `m` and of `n`.
    pub sides: [Bound; 2],
    /// For each side, whether its operands lie along `k`.
    pub lie_along_k: [bool; 2],
    /// It has one pass, whose element is the values of both sides.
    pub reducer: Reducer,
    /// Turns a state into results.
    pub finish: Store,
    /// The loop along which the rows have windows, and the operands with their starts, if not all are 0, and their ends.
    pub window: Option<(WindowLoop, Option<usize>, usize)>,
}

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContractPart {
    /// Packs the side with this number, before the other launches.
    Pack(usize),
    /// Reduces all of `k`, and finishes.
    Whole,
    /// Reduces each unit of `k`, and stores its states.
    Units,
    /// Merges those states, and finishes. Each thread has one result.
    Merge,
}

impl ContractPart {
    /// Whether the launch has buffers for the states of the units.
    pub fn has_partials(self) -> bool {
        matches!(self, Self::Units | Self::Merge)
    }
}

/// The numbers of a call that are not lengths or steps. See [`TileLaunch`](foldsmith_balancer::contraction::TileLaunch).
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct TileNumbers<T> {
    pub results: T,
    pub rows_together: T,
    pub units: T,
    pub unit: T,
    pub jobs: T,
    pub workgroups: T,
    pub stack_words: T,
}

impl<T> TileNumbers<T> {
    /// In the order of the kernel's parameters.
    pub fn into_array(self) -> [T; 7] {
        [self.results, self.rows_together, self.units, self.unit, self.jobs, self.workgroups, self.stack_words]
    }

    fn from_fn(next: impl FnMut(usize) -> T) -> Self {
        let [results, rows_together, units, unit, jobs, workgroups, stack_words] = std::array::from_fn(next);
        Self { results, rows_together, units, unit, jobs, workgroups, stack_words }
    }
}

/// A kernel's arguments.
struct Opened<'a, 'b> {
    partials: Vec<Array<'b>>,
    stack: Option<Array<'b>>,
    matrices: Matrices<'a, 'b>,
    numbers: TileNumbers<Value<'b>>,
}

/// A thread's part in one tile, for one unit of `k`.
struct Job<'a, 'b> {
    spec: &'a Contract,
    b: &'b Builder,
    opened: &'a Opened<'a, 'b>,
    /// The tile's place in the batch, counted in row-major order, and along each batch loop.
    matrix: (Value<'b>, Tuple<'b>),
    /// The tile's first point along `m` and `n`.
    corner: [Value<'b>; 2],
    unit: Value<'b>,
    /// The place of the thread's team along `m` and `n`.
    team: [Value<'b>; 2],
    /// The thread's place in its team. The members of one block are neighbours.
    member: Value<'b>,
}

impl Contract {
    /// The threads in a workgroup of [`ContractPart::Merge`].
    pub const MERGING_THREADS: usize = 128;

    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        match self.part {
            ContractPart::Merge => Builder::build(Self::MERGING_THREADS, subgroups, |b| self.merge_units(b)),
            ContractPart::Pack(side) => Builder::build(Self::PACKING_THREADS, subgroups, |b| self.pack(b, side)),
            _ => Builder::build(self.layout.threads(), subgroups, |b| self.reduce_tiles(b)),
        }
    }

    /// Whether the launch has a buffer for its stack.
    pub fn has_stack(&self) -> bool {
        let layout = &self.layout;
        matches!(self.part, ContractPart::Whole | ContractPart::Units)
            && (layout.stores_blocks || layout.turns() > 1 << layout.held_levels[0])
    }

    fn open<'a, 'b>(&'a self, b: &'b Builder) -> Opened<'a, 'b> {
        let states = if self.part.has_partials() { self.reducer.state_types() } else { Vec::new() };
        let open = |ty| if self.part == ContractPart::Merge { b.input(ty) } else { b.output(ty) };
        let (partials, stack) =
            (open_columns(b, &states, self.index, open), self.has_stack().then(|| b.output(Type::U32)));
        let lens = (0..self.batch_loops + 3).map(|_| b.parameter(self.index)).collect();
        let numbers = TileNumbers::from_fn(|_| b.parameter(self.index));
        Opened { partials, stack, numbers, matrices: Matrices::open(b, self, lens) }
    }

    fn reduce_tiles(&self, b: &Builder) {
        let opened = &self.open(b);
        let (TileNumbers { jobs, workgroups, .. }, first) = (opened.numbers, b.group().resize(self.index));
        let run = |number| {
            let job = Job::new(self, b, opened, number);
            b.when(job.corner[0].lt(opened.matrices.len(Loop::M)), || job.run());
        };
        if !self.has_stack() {
            return run(first);
        }
        let number = b.variable(first);
        b.repeat_while(
            || number.get().lt(jobs),
            || {
                run(number.get());
                number.set(number.get() + workgroups);
            },
        );
    }
}

impl<'a, 'b> Job<'a, 'b> {
    fn new(spec: &'a Contract, b: &'b Builder, opened: &'a Opened<'a, 'b>, number: Value<'b>) -> Self {
        let (layout, matrices, TileNumbers { rows_together, units, .. }) =
            (&spec.layout, &opened.matrices, opened.numbers);
        let [rows, columns] = layout.tile();
        let pieces = |len: Value<'b>, piece: Value<'b>| (len + piece - 1).div_rem(piece).0;
        let along_n = pieces(matrices.len(Loop::N), number.number(columns));
        let (rest, low_row) = number.div_rem(rows_together);
        let (rest, column) = rest.div_rem(along_n);
        let (rest, high_row) = rest.div_rem(pieces(matrices.len(Loop::M), rows_together * rows));
        let (matrix, unit) =
            if spec.part == ContractPart::Units { rest.div_rem(units) } else { (rest, rest.number(0)) };

        let (teams, members) = (layout.teams[0] * layout.teams[1], layout.members * layout.blocks);
        let (team, member) = match layout.are_members_adjacent {
            true => b.thread().div_rem(members),
            false => (b.thread() & (teams - 1), b.thread().div_rem(teams).0),
        };
        // A wide load from workgroup memory takes half the time if neighbouring threads share addresses on both sides.
        let pair = layout.teams[0].min(2);
        let (rest, low) = team.div_rem(pair);
        let (high, across) = rest.div_rem(layout.teams[1]);
        Self {
            spec,
            b,
            opened,
            matrix: (matrix, matrices.batch_coordinates(matrix)),
            corner: [(high_row * rows_together + low_row) * rows, column * columns],
            unit,
            team: [high * pair + low, across],
            member,
        }
    }

    fn run(&self) {
        let (b, len) = (self.b, self.opened.matrices.len(Loop::K));
        match self.spec.window {
            None => self.reduce(len.number(0), len),
            Some((WindowLoop::N, ..)) => {
                let [start, end] = self.of_all_rows(|own| own, |a, b| vec![a[0].min(b[0]), a[1].max(b[1])]);
                let overlaps = start.lt(self.corner[1] + self.spec.layout.tile()[1]) & self.corner[1].lt(end);
                b.when(overlaps, || self.reduce(len.number(0), len));
            }
            Some((WindowLoop::K, None, _)) => {
                let [_, end] = self.of_all_rows(|own| own, |a, b| vec![a[0], a[1].max(b[1])]);
                self.reduce(len.number(0), end);
            }
            // Only rows whose windows start together have the same blocks, so each start has a round of its own.
            Some((WindowLoop::K, Some(_), _)) => {
                let [least, start, end] = [0; 3].map(|_| b.variable(len.number(0)));
                let find_next = || {
                    let unless_done =
                        |[start, end]: [Value<'b>; 2]| [start.lt(least.get()).select(len + 1, start), end];
                    let earliest = |a: &[Value<'b>], b: &[Value<'b>]| {
                        vec![a[0].min(b[0]), a[0].eq(b[0]).select(a[1].max(b[1]), a[0].lt(b[0]).select(a[1], b[1]))]
                    };
                    Variable::set_all(&[start, end], &self.of_all_rows(unless_done, earliest));
                    start.get().le(len)
                };
                b.repeat_while(find_next, || {
                    self.reduce(start.get(), end.get());
                    least.set(start.get() + 1);
                });
            }
        }
    }

    /// The start and the end of the window of a point of `m`.
    fn window(&self, row: Value<'b>) -> [Value<'b>; 2] {
        let (_, start, end) = self.spec.window.expect("the rows have windows");
        let read = |operand| self.opened.matrices.read(operand, &self.matrix.1, row).resize(self.spec.index);
        [start.map_or(row.number(0), read), read(end)]
    }

    /// Joins what `change` makes of the window of each of the tile's rows. All threads get the result.
    fn of_all_rows(
        &self,
        change: impl Fn([Value<'b>; 2]) -> [Value<'b>; 2],
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) -> [Value<'b>; 2] {
        let (b, rows) = (self.b, self.spec.layout.tile()[0]);
        let of_row = |first: usize| {
            change(self.window(self.corner[0] + ((b.thread() + first) & (rows - 1)).resize(self.spec.index))).to_vec()
        };
        let own = Pairing::Neighbours.join((0..rows).step_by(b.threads()).map(of_row).collect(), &join);
        let team = Team { members: rows.min(b.threads()), stride: 1, form: Form::Shuffles };
        let all = team.broadcast(b, team.reduce(b, Pairing::Neighbours, own, &join));
        // The team may have used the workgroup memory that the stages are about to fill.
        b.barrier();
        [all[0], all[1]]
    }

    /// Reduces the job's unit of the elements from `start` to `end`.
    fn reduce(&self, start: Value<'b>, end: Value<'b>) {
        let (b, Contract { layout, reducer, .. }) = (self.b, self.spec);
        let (unit, chunk, pass) = (self.opened.numbers.unit, layout.blocks * BLOCK, &reducer.passes[0]);
        let first = start + self.unit * unit;
        let end = end.min(first + unit);

        let identity = b.constants(&pass.identity).repeat(layout.results[0] * layout.results[1] * layout.vector);
        let states = b.constants(&reducer.identity).repeat(layout.finished());
        let mut memory = StackMemory::new(b, self.opened.stack, self.opened.numbers.stack_words);
        let stored_lanes = layout.turns().ilog2() as usize - layout.held_levels[0];
        let unrolled = layout.unrolled_turns();
        let lanes = Stack::new(
            b,
            &identity,
            layout.held_levels[0] - unrolled.ilog2() as usize,
            memory.take(&identity, stored_lanes),
        );
        let blocks = Stack::new(b, &states, layout.held_levels[1], memory.take(&states, layout.stores_blocks.into()));

        let (stages, exchange) = (Stages::start(self, first, end), Exchange::new(self));
        let (block, [folds, states]) = (b.variable(first), [identity, states].map(|tuple| b.variables(&tuple)));
        let reduce_block = || {
            let (block_start, turn) = (block.get(), b.variable(b.thread().number(0)));
            let join = |earlier: &[Value<'b>], later: &[Value<'b>]| join_each(b, &pass.join, earlier, later);
            let fold_lanes = |first: Value<'b>| {
                let fold_lane = |further: usize| stages.fold_lane(block_start, first + further);
                Variable::set_all(&folds, &join_in_turn(0..unrolled, &fold_lane, &join));
            };
            if layout.turns() == unrolled {
                fold_lanes(b.thread().number(0));
            } else {
                b.repeat_until(|| {
                    let (first, is_last) = (turn.get(), turn.get().eq(layout.turns() - unrolled));
                    fold_lanes(first);
                    lanes.push(&folds, first.div_rem(unrolled).0, is_last, join);
                    turn.set(first + unrolled);
                    is_last
                });
            }
            let close = |fold: &[Value<'b>], further: usize| self.close(fold, block_start + further * BLOCK, end);
            Variable::set_all(&states, &exchange.join(&Variable::get_all(&folds), stages.free_memory(), close));

            let (count, is_last) =
                ((block_start - first).div_rem(chunk).0.resize(Type::U32), end.le(block_start + chunk));
            blocks.push(&states, count, is_last, |earlier, later| join_each(b, &reducer.merge, earlier, later));
            block.set(block_start + chunk);
            is_last
        };
        b.repeat_until(reduce_block);
        self.deliver(&exchange, &Variable::get_all(&states), start);
    }

    /// The state of the block that starts at `start`. It is the identity if that is not before `end`.
    fn close(&self, fold: &[Value<'b>], start: Value<'b>, end: Value<'b>) -> Tuple<'b> {
        let (b, reducer) = (self.b, &self.spec.reducer);
        if !reducer.passes[0].needs_closing() {
            return fold.to_vec();
        }
        let block_info = reducer.block_info.iter().map(|info| match *info {
            BlockInfo::Count(ty) => (end - start).min(BLOCK).resize(Type::I32).convert(ty),
            BlockInfo::FirstIndex => start.resize(Type::I64),
            BlockInfo::IndexStep => start.number(1).resize(Type::I64),
        });
        let state = b.call(&reducer.passes[0].close, &fold.iter().copied().chain(block_info).collect::<Tuple>());
        start.lt(end).select_all(&state, &b.constants(&reducer.identity))
    }

    /// Finishes or stores the states of those rows whose windows start at `start`.
    fn deliver(&self, exchange: &Exchange<'_, 'b>, states: &[Value<'b>], start: Value<'b>) {
        let (matrices, mut states) = (&self.opened.matrices, states.chunks(self.spec.reducer.identity.len()));
        for (point, len, exists) in exchange.finished_lines() {
            let [row, column] = [0, 1].map(|side| self.corner[side] + point[side].resize(self.spec.index));
            let has_start = match self.spec.window {
                Some((WindowLoop::K, Some(_), _)) => self.window(row)[0].eq(start),
                _ => self.b.truth(true),
            };
            let (exists, states) =
                (exists & has_start & row.lt(matrices.len(Loop::M)), states.by_ref().take(len).collect::<Vec<_>>());
            if self.spec.part == ContractPart::Whole {
                matrices.store(&self.spec.finish, &self.matrix.1, [row, column], exists, &states);
                continue;
            }
            let of_row = (self.matrix.0 * matrices.len(Loop::M) + row) * matrices.len(Loop::N);
            let place = self.unit * self.opened.numbers.results + of_row + column;
            for (further, state) in states.into_iter().enumerate() {
                let exists = exists & (column + further).lt(matrices.len(Loop::N));
                self.opened
                    .partials
                    .iter()
                    .zip(state)
                    .for_each(|(array, &word)| array.store(place, further, &[word], exists));
            }
        }
    }

    /// Where in the tile a team's result number `result` along one side lies.
    fn place(&self, side: usize, team: Value<'b>, result: Value<'b>) -> Value<'b> {
        let layout = &self.spec.layout;
        let (group, within) = result.div_rem(layout.adjacent()[side]);
        (group * layout.teams[side] + team) * layout.adjacent()[side] + within
    }
}

/// Joins neighbouring items in a whole binary tree. Each is made only when its turn comes, so that few wait in registers.
fn join_in_turn<'b>(
    items: Range<usize>,
    make: &dyn Fn(usize) -> Tuple<'b>,
    join: &dyn Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
) -> Tuple<'b> {
    if items.len() == 1 {
        return make(items.start);
    }
    let middle = items.start.midpoint(items.end);
    join(&join_in_turn(items.start..middle, make, join), &join_in_turn(middle..items.end, make, join))
}
