//! The kernel that runs one launch of a program. It has no loop: a thread loads its part of one block into registers,
//! its team folds that block, and the workgroup merges its blocks. If the workgroup holds whole rows, later stages and
//! the write use the same registers again.
//!
//! [`Layout`] says which thread takes which elements, and defines *slot* and *team*.

use std::cell::OnceCell;

use foldsmith_balancer::Dim;
use foldsmith_balancer::grid::tuning::{LIGHT_MERGE, LOADS_AHEAD, VECTOR_BYTES, WAITING_ELEMENTS};
use foldsmith_balancer::grid::{Layout, Leaf, OutputStrip, Sizes, Track};
use foldsmith_jit::reducer::{Pass, Reducer};
use foldsmith_jit::scalar::{Bound, Scalar, Source, Type};

use super::block::{Block, Elements};
use super::operands::{Arguments, Operand, Reader, Role, Store};
use super::row::RowThreads;
use super::states::open_columns;
use super::tile::{Points, Tile, coordinates, moved};
use super::window::Window;
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// Everything that the kernel of one launch is specialised on.
///
/// The kernel's buffers are the stored states that it reads, those that it writes, and then its operands. Its
/// parameters are the pitches of [those states](super::bind_columns), the sizes that are not compiled in, the operands'
/// steps that are not, and last the uniforms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// Which thread reads which elements.
    pub layout: Layout,
    /// The sizes that are compiled in.
    pub known: Sizes<Option<isize>>,
    /// The type of index arithmetic, which wraps: `U32` or `U64`.
    pub index: Type,
    /// The program's operands, with `None` for those that this launch does not use.
    pub operands: Vec<Option<Operand>>,
    /// The types of the values that are the same for a whole call.
    pub uniforms: Vec<Type>,
    /// Set if the reductions need only a part of each row.
    pub window: Option<Window>,
    /// The reductions, in order. A launch that reads or writes stored states has only one of rows, which comes last.
    pub stages: Vec<FoldStage>,
    /// The outputs that are stored at each point, after the reductions.
    pub write: Option<Store>,
}

/// A launch's part of one reduction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FoldStage {
    /// Computes the element at each point. It is `None` if the elements are states that an earlier launch stored.
    pub map: Option<Bound>,
    /// Reduces those elements.
    pub reducer: Reducer,
    /// Turns a row's state into results. `None` if the state is stored for a later launch.
    pub finish: Option<Store>,
    /// Whether each block is finished as if it were a row. All its outputs then stay in registers.
    pub is_per_block: bool,
}

/// A thread's access to the operands and states of one of its slots.
struct Slot<'a, 'b> {
    /// The stored states that the slot reduces, if an earlier launch left some.
    states: Option<Tile<'b>>,
    /// Reads and writes the operands at each of the thread's points.
    at_points: Reader<'a, 'b>,
    /// Reads and writes the operands once for each result. Only the first of a row's threads does so.
    at_results: Reader<'a, 'b>,
    /// Whether the workgroup stores results. In a cluster each computes them, for the sake of the row values.
    stores_results: Value<'b>,
    /// The first passes whose folds all members of a team have.
    first_passes: Vec<FoldedPass<'a, 'b>>,
}

struct FoldedPass<'a, 'b> {
    pass: &'a Pass,
    /// The thread's first element, whose registers tell the elements from those of any other map.
    element: Tuple<'b>,
    fold: Tuple<'b>,
}

/// The track that consists of one of the steps in each `Dim`: its input, output or index step.
fn track<T: Copy>(sizes: &Sizes<T>, origin: T, step: fn(&Dim<T>) -> T) -> Track<T> {
    let [kept, run] = [&sizes.kept, &sizes.run].map(|dims| dims.iter().map(step).collect());
    Track { origin, kept, run, nested: step(&sizes.nested) }
}

fn lens<'b>(dims: &[Dim<Value<'b>>]) -> Tuple<'b> {
    dims.iter().map(|dim| dim.len).collect()
}

impl Fold {
    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        let kernel = Builder::build(self.layout.threads(), subgroups, |b| self.emit(b));
        Kernel { least_resident: self.layout.least_resident(), ..kernel }
    }

    fn row_threads<'b>(&self, b: &'b Builder) -> RowThreads<'b> {
        let merges_slowly = |stage: &FoldStage| stage.reducer.merge.cost() > LIGHT_MERGE;
        let is_costly = self.write.is_some() || self.stages.len() > 1 || self.stages.iter().any(merges_slowly);
        RowThreads::new(b, self.layout, is_costly && self.layout.leaf == Leaf::Elements)
    }

    /// Whether a thread needs all its elements more than once, and so has them all in registers.
    fn holds_block(&self) -> bool {
        self.stages.iter().map(|stage| stage.reducer.traits().passes).sum::<usize>() > 1 && self.layout.nested.is_none()
    }

    fn emit(&self, b: &Builder) {
        let (layout, last) = (&self.layout, self.stages.last());
        let state =
            |is_stored: fn(&&FoldStage) -> bool| last.filter(is_stored).map(|stage| stage.reducer.state_types());
        let [read, written] = [state(|stage| stage.map.is_none()), state(|stage| stage.finish.is_none())];
        let sources =
            open_columns(b, &read.unwrap_or_default(), self.index, |ty| b.input(ty).streamed(layout.reads_once));
        let sinks = open_columns(b, &written.unwrap_or_default(), self.index, |ty| b.output(ty));
        let size = |known: Option<isize>| {
            known.map_or_else(
                || b.parameter(self.index),
                |value| b.constant(Scalar::from_bits(self.index, value as u64)),
            )
        };
        let sizes = self.known.map(size);
        let arguments = Arguments::open(b, &self.operands, &self.uniforms, size);
        let (first_slot, chunk) = self.place(b, &sizes);

        let open = |repeat: usize| {
            let (coordinates, is_slot) = self.locate(&sizes, first_slot + repeat * layout.across * layout.stacked);
            let points = self.points(b, &sizes, coordinates, is_slot, chunk);
            let has_state = if layout.band.is_some() { points.exist } else { is_slot };
            let stores_results = if layout.cluster > 1 { chunk.eq(0) } else { b.truth(true) };
            Slot { stores_results, ..self.start_loading(&arguments, &sizes, &sources, points, has_state) }
        };
        let slots: Vec<Slot> = (0..layout.repeats).map(open).collect();
        // Issue all pending loads now if their values stay in registers anyway, as with two passes or a write. Do the
        // same for wide loads, which are 1.1 times slower if they are delayed.
        if layout.reads_once || self.holds_block() || (self.write.is_some() && last.is_some()) {
            b.issue_loads();
        }
        for mut slot in slots {
            for (number, stage) in self.stages.iter().enumerate() {
                if stage.is_per_block {
                    self.find_block_values(stage, &mut slot);
                    continue;
                }
                let states = self.reduce(stage, &sizes, &mut slot);
                match &stage.finish {
                    Some(finish) => self.finish(number, finish, &states, &mut slot),
                    None => self.store_states(&sinks, &sizes, chunk, &states, &slot),
                }
            }
            self.write.iter().for_each(|write| slot.at_points.store(write, &vec![Tuple::new(); layout.columns]));
        }
    }

    /// Issues the first loads of all that a slot reads.
    fn start_loading<'a, 'b>(
        &self,
        arguments: &'a Arguments<'a, 'b>,
        sizes: &Sizes<Value<'b>>,
        sources: &[Array<'b>],
        points: Points<'b>,
        has_state: Value<'b>,
    ) -> Slot<'a, 'b> {
        let ahead = if self.holds_block() { usize::MAX } else { LOADS_AHEAD };
        let states = (!sources.is_empty()).then(|| {
            let known = track(&self.known, None, |dim| dim.input);
            let track = track(sizes, sizes.len.number(0), |dim| dim.input);
            Tile::new(&points, &known, track, self.layout.load).loading(sources.to_vec(), ahead)
        });
        let results = points.results(has_state & self.row_threads(points.b).whole().member(points.b).eq(0));
        let mut at_results = Reader::new(arguments, results);
        let mut at_points = match &self.window {
            Some(window) => window.reader(arguments, points, sizes.len),
            None => Reader::new(arguments, points),
        };
        let while_waiting = |width: usize| (WAITING_ELEMENTS / width).clamp(1, LOADS_AHEAD);
        for (number, FoldStage { map, finish, is_per_block, .. }) in self.stages.iter().enumerate() {
            map.iter()
                .for_each(|map| at_points.prepare(map, |width| if number == 0 { ahead } else { while_waiting(width) }));
            let reader = if *is_per_block { &mut at_points } else { &mut at_results };
            finish.iter().for_each(|finish| reader.prepare(&finish.function, |_| LOADS_AHEAD));
        }
        let is_alone = self.stages.is_empty();
        if let Some(write) = &self.write {
            at_points.prepare(&write.function, |width| if is_alone { LOADS_AHEAD } else { while_waiting(width) });
        }
        Slot { states, stores_results: at_points.points.b.truth(true), at_points, at_results, first_passes: Vec::new() }
    }

    /// Stores the results of stage `number`, and shares its row values with the threads that need them.
    fn finish<'b>(&self, number: usize, finish: &Store, states: &[Tuple<'b>], slot: &mut Slot<'_, 'b>) {
        let Slot { at_points, at_results, stores_results, .. } = slot;
        let at_hand = self.stages[number].map.as_ref().map_or(Vec::new(), |map| self.row_values_of_map(map, finish));
        let compute = |reader: &mut Reader<'_, 'b>| -> Vec<(usize, Tuple<'b>)> {
            let mut columns =
                |value| (0..self.layout.columns).map(|column| reader.call(value, &[], 0, column)[0]).collect();
            at_hand.iter().map(|(operand, value)| (*operand, columns(value))).collect()
        };
        let [for_points, for_results] = [compute(at_points), compute(at_results)];
        at_points.row_values.extend(for_points);
        let (b, columns) = (at_points.points.b, self.layout.columns);
        let later = self.stages[number + 1..].iter();
        let stores = later.clone().flat_map(|stage| &stage.finish).chain(&self.write);
        let later = later.filter_map(|stage| stage.map.as_ref()).chain(stores.map(|store| &store.function));
        let is_shared = |&operand: &usize| {
            !at_points.row_values.contains_key(&operand)
                && later.clone().any(|function| function.operands().any(|read| read == operand))
        };
        let shared: Vec<usize> = finish.outputs.iter().copied().filter(is_shared).collect();
        let zero = |&operand: &usize| {
            b.constant(Scalar::from_bits(self.operands[operand].as_ref().expect("the launch uses it").ty, 0))
        };
        let like: Tuple = shared.iter().flat_map(|operand| vec![zero(operand); columns]).collect();

        let has_results = at_results.points.exist;
        at_results.points.exist = has_results & *stores_results;
        let values = self.row_threads(b).share(&like, || {
            at_results.store(finish, states);
            shared.iter().flat_map(|operand| at_results.row_values[operand].clone()).collect()
        });
        at_results.points.exist = has_results;
        let shared = shared.into_iter().zip(values.chunks(columns).map(<[_]>::to_vec));
        at_points.row_values.extend(shared.clone());
        at_results.row_values.extend(shared.chain(for_results));
    }

    /// Those row values of `finish` that need no state, but only what a thread has loaded for `map`. If each thread
    /// computes them itself, later stages find that they compute the very values that this one did.
    fn row_values_of_map(&self, map: &Bound, finish: &Store) -> Vec<(usize, Bound)> {
        let role = |output: usize| self.operands[output].as_ref().map(|operand| operand.role);
        let words = |output| if let Some(Role::Output { words, .. }) = role(output) { words } else { 1 };
        let by_result = finish.outputs.iter().flat_map(|&output| std::iter::repeat_n(output, words(output)));
        let row_values = by_result.enumerate().filter(|&(_, output)| role(output) == Some(Role::RowValue));
        let is_at_hand = |source: &Source| matches!(source, Source::Uniform(_)) || map.sources.contains(source);
        let values = row_values.map(|(position, output)| (output, finish.function.part(position..position + 1)));
        values.filter(|(_, value)| value.sources.iter().all(is_at_hand)).collect()
    }

    /// Runs a stage of blocks. It needs no pass of its own if an earlier stage has made the same one.
    fn find_block_values<'b>(&self, stage: &FoldStage, slot: &mut Slot<'_, 'b>) {
        let (Some(map), Some(finish)) = (&stage.map, &stage.finish) else { unreachable!("it has both in any launch") };
        let (reader, reducer) = (&mut slot.at_points, &stage.reducer);
        let (points, element) = (&reader.points.clone(), reader.call(map, &[], 0, 0));
        let is_same = |made: &&FoldedPass| {
            let same_elements = made.element.iter().zip(&element).all(|(one, &other)| one.is_same_as(other));
            reducer.passes == [made.pass.clone()] && same_elements
        };
        let states = slot.first_passes.iter().find(is_same).map(|made| made.fold.clone()).unwrap_or_else(|| {
            let block = Block { reducer, points, team: self.row_threads(points.b).of_block() };
            let states =
                block.fold(&mut |distance, column| reader.call(map, &[], distance, column), |_| [points.start; 2]);
            block.team.broadcast(points.b, states)
        });
        reader.store(finish, &states.chunks(reducer.identity.len()).map(<[_]>::to_vec).collect::<Vec<_>>());
    }

    fn store_states<'b>(
        &self,
        sinks: &[Array<'b>],
        sizes: &Sizes<Value<'b>>,
        chunk: Value<'b>,
        states: &[Tuple<'b>],
        slot: &Slot<'_, 'b>,
    ) {
        let (layout, start) = (&self.layout, slot.at_points.points.start);
        let chunk = if layout.band.is_some() { (start + (layout.block - 1)).div_rem(layout.block).0 } else { chunk };
        let (known, track) =
            (track(&self.known, None, |dim| dim.output), track(sizes, start.number(0), |dim| dim.output));
        for (word, &array) in sinks.iter().enumerate() {
            let width = layout.store.min(VECTOR_BYTES / array.ty().size());
            let tile = Tile::new(&slot.at_results.points, &known, track.clone(), width);
            tile.store(array, chunk * sizes.chunk_step, |_, column| states[column][word]);
        }
    }

    /// Reduces the workgroup's chunk to a state for each column. Only the first of a row's threads gets the states.
    fn reduce<'a, 'b>(
        &self,
        stage: &'a FoldStage,
        sizes: &Sizes<Value<'b>>,
        slot: &mut Slot<'a, 'b>,
    ) -> Vec<Tuple<'b>> {
        let (points, reducer, layout) = (&slot.at_points.points.clone(), &stage.reducer, &self.layout);
        let b = points.b;
        let elements: &mut Elements<'_, 'b> = &mut |distance, column| match &stage.map {
            Some(map) => slot.at_points.call(map, &[], distance, column),
            None => slot.states.as_mut().expect("a stage without a map reads states").element(distance, column),
        };
        let block = Block { reducer, points, team: self.row_threads(points.b).of_block() };
        let Track { kept, run, nested, .. } = track(sizes, sizes.len, |dim| dim.index);
        let (across, along) = (kept[kept.len() - 1], run[run.len() - 1]);
        let first_index = moved(points.start * along, &points.coordinates, &kept);
        let indices = |column| [first_index + across * column, along];
        let states = match (layout.leaf, layout.nested) {
            (Leaf::Subtrees, _) => block.merge(elements),
            (_, None) => {
                let first_fold = OnceCell::new();
                let states = block.fold_noting(elements, indices, &first_fold);
                let made = first_fold.into_inner().map(|fold| FoldedPass {
                    pass: &reducer.passes[0],
                    element: elements(0, 0),
                    fold,
                });
                slot.first_passes.extend(made);
                states
            }
            (_, Some(len)) => {
                let inner = Block { reducer, points: &points.nested(len), team: self.row_threads(b).team(1, 1) };
                let mut state = |distance, column| {
                    let first = indices(column)[0] + points.position(distance).resize(self.index) * along;
                    inner.fold(&mut |place, _| elements(distance, column * len + place), |_| [first, nested])
                };
                Block { reducer: &reducer.over_states(), ..block }.fold(&mut state, indices)
            }
        };
        let identity = b.constants(&reducer.identity).repeat(layout.columns);
        let states = self.has_elements(b, sizes, points.start).select_all(&states, &identity);
        let states = self.row_threads(b).merge(reducer, states);
        states.chunks(reducer.identity.len()).map(<[_]>::to_vec).collect()
    }

    /// The thread's first slot, and its chunk. Workgroups that start together read neighbouring memory.
    fn place<'b>(&self, b: &'b Builder, sizes: &Sizes<Value<'b>>) -> (Value<'b>, Value<'b>) {
        let layout = &self.layout;
        let [tiles, chunks] = [sizes.tiles, sizes.chunks].map(|count| count.resize(Type::U32));
        let (tile, chunk) = if layout.across == 1 && self.known.tiles.is_none() || self.known.chunks.is_some() {
            b.group().div_rem(chunks)
        } else {
            let (chunk, tile) = b.group().div_rem(tiles);
            (tile, chunk)
        };
        let (rest, beside) = b.thread().div_rem(layout.across);
        let row = if layout.stacked > 1 { rest.div_rem(layout.team * layout.blocks).0 } else { rest.number(0) };
        let within = (row * layout.across + beside).resize(self.index);
        (tile.resize(self.index) * layout.slots() + within, chunk.resize(self.index))
    }

    fn has_elements<'b>(&self, b: &'b Builder, sizes: &Sizes<Value<'b>>, start: Value<'b>) -> Value<'b> {
        if self.layout.may_be_empty { start.lt(sizes.len) } else { b.truth(true) }
    }

    /// The coordinates of a slot's first result, and whether there is one.
    fn locate<'b>(&self, sizes: &Sizes<Value<'b>>, slot: Value<'b>) -> (Tuple<'b>, Value<'b>) {
        let (mut lens, mut exists) = (lens(&sizes.kept), slot.lt(sizes.slots));
        let mut all = match self.layout.strip {
            None => coordinates(&lens, slot),
            Some(OutputStrip { dim, len }) => {
                let (strip, within) = slot.div_rem(len);
                lens[dim] = (lens[dim] + (len - 1)).div_rem(len).0;
                let mut all = coordinates(&lens, strip);
                all[dim] = all[dim] * len + within;
                exists = exists & all[dim].lt(sizes.kept[dim].len);
                all
            }
        };
        all[lens.len() - 1] = all[lens.len() - 1] * self.layout.columns;
        (all, exists)
    }

    fn points<'b>(
        &self,
        b: &'b Builder,
        sizes: &Sizes<Value<'b>>,
        coordinates: Tuple<'b>,
        mut exist: Value<'b>,
        chunk: Value<'b>,
    ) -> Points<'b> {
        let layout @ Layout { counts: [least, most], .. } = self.layout;
        let block = self.row_threads(b).of_blocks().member(b).resize(self.index);
        let mut start = (chunk * layout.blocks + block) * layout.block;
        let (run_lens, mut lead) = (lens(&sizes.run), start.number(0));
        if let Some(band) = layout.band {
            let width = band.split(&run_lens).1.iter().fold(start.number(1), |width, &len| width * len);
            let row_start = coordinates[sizes.kept.len() - 1] * width;
            if band.is_staggered {
                lead = (start.number(0) - row_start) & (layout.block - 1);
            }
            exist = exist & (start + lead).lt(width);
            start = start + row_start;
        }
        Points {
            b,
            layout,
            coordinates,
            run_lens,
            exist: exist & self.has_elements(b, sizes, start),
            start,
            lead: lead.resize(Type::U32),
            count: if least == most { start.number(most) } else { (sizes.len - start - lead).min(layout.block) }
                .resize(Type::U32),
            first: self.row_threads(b).of_block().member(b) * layout.vector,
            reach: None,
        }
    }
}
