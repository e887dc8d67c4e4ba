//! The kernel of a sweep. It has no loop: a thread loads its part of one block into registers, its team folds that
//! block, and the workgroup merges its blocks.

use foldsmith_balancer::Dim;
use foldsmith_balancer::grid::tuning::{LOADS_AHEAD, VECTOR_BYTES, WAITING_ELEMENTS};
use foldsmith_balancer::grid::{Layout, Leaf, Sizes, Strip};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Scalar, Type};

use super::block::{Block, Elements, join_each};
use super::fused::{Fused, Reader};
use super::states::open_columns;
use super::tile::{Points, Tile, Track, coordinates, moved};
use crate::blocks::{Form, Pairing, Team};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// Its buffers hold the elements, and then the states or the results. Its parameters are the pitches of
/// [stored states](super::bind_columns), the sizes that are not known, and then the reducer's totals if it finishes.
///
/// If it is fused, it has neither the input, the results nor the totals, and the arguments of that come last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// Its elements are what the sweep reads.
    pub reducer: Reducer,
    /// Who reads what.
    pub layout: Layout,
    /// The sizes that are compiled in.
    pub known: Sizes<Option<isize>>,
    /// `U32` or `U64`, in which indices wrap.
    pub index: Type,
    /// Whether it stores results, not states.
    pub finishes: bool,
    /// What takes the place of the input and the results.
    pub fused: Option<Fused>,
}

/// One kind of step, along each dimension.
fn track<T: Copy>(sizes: &Sizes<T>, origin: T, step: fn(&Dim<T>) -> T) -> Track<T> {
    let [kept, run] = [&sizes.kept, &sizes.run].map(|dims| dims.iter().map(step).collect());
    Track { origin, kept, run, nested: step(&sizes.nested) }
}

fn lens<'b>(dims: &[Dim<Value<'b>>]) -> Tuple<'b> {
    dims.iter().map(|dim| dim.len).collect()
}

impl Fold {
    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(self.layout.threads(), subgroups, |b| self.write(b))
    }

    /// `members` threads, the nearest of which are `stride` apart.
    fn team(&self, members: usize, stride: usize) -> Team {
        Team { members, stride, form: if self.layout.shuffles { Form::Shuffles } else { Form::Memory } }
    }

    fn write(&self, b: &Builder) {
        let (reducer, layout, known, fused) = (&self.reducer, &self.layout, &self.known, self.fused.as_ref());
        let read =
            if fused.is_some() && layout.leaf == Leaf::Elements { &[] } else { reducer.passes[0].element_types() };
        let inputs: Vec<Array> = open_columns(b, read, self.index, |ty| b.input(ty).streamed(layout.reads_once));
        let (outputs, totals): (Vec<Array>, _) = match (self.finishes, fused) {
            (false, _) => (open_columns(b, &reducer.state_types(), self.index, |ty| b.output(ty)), &[][..]),
            (true, None) => (
                reducer.finish.result_types().into_iter().map(|ty| b.output(ty)).collect(),
                &reducer.finish.parameters()[reducer.identity.len()..],
            ),
            (true, Some(_)) => Default::default(),
        };
        let size = |known: Option<isize>| {
            known.map_or_else(
                || b.parameter(self.index),
                |value| b.constant(Scalar::from_bits(self.index, value as u64)),
            )
        };
        let sizes = known.map(size);
        let totals: Tuple = totals.iter().map(|&ty| b.parameter(ty)).collect();
        let arguments = fused.map(|fused| fused.arguments(b, size));
        let (first_slot, chunk) = self.place(b, &sizes);
        let whole_row = self.team(layout.team * layout.blocks, layout.across);

        let holds_block = reducer.traits().passes > 1 && layout.nested.is_none();
        let ahead = if holds_block { usize::MAX } else { LOADS_AHEAD };
        let open = |repeat: usize| {
            let slot = first_slot + repeat * layout.across * layout.stacked;
            let (coordinates, is_slot) = self.locate(&sizes, slot);
            let points = self.points(b, &sizes, coordinates, is_slot, chunk);
            let (known, track) =
                (track(known, None, |dim| dim.input), track(&sizes, sizes.origins[0], |dim| dim.input));
            let tile = (!inputs.is_empty())
                .then(|| Tile::new(&points, &known, track, layout.load).loading(inputs.clone(), ahead));
            let has_state = if layout.band.is_some() { points.exist } else { is_slot };
            let results = points.results(has_state & whole_row.member(b).eq(0));
            let readers = arguments.as_ref().zip(fused).map(|(arguments, fused)| {
                let mut readers = [&points, &results].map(|points| Reader::new(arguments, points.clone()));
                fused.map.iter().for_each(|map| readers[0].prepare(map, usize::MAX));
                fused.finish.iter().for_each(|finish| readers[1].prepare(&finish.function, usize::MAX));
                fused.write.iter().for_each(|write| readers[0].prepare(&write.function, WAITING_ELEMENTS));
                readers
            });
            (points, results, tile, readers)
        };
        let opened: Vec<_> = (0..layout.repeats).map(open).collect();
        // Two passes and a write keep their elements in registers anyway, and wide loads are 1.1 times slower if they wait.
        if layout.reads_once || holds_block || fused.is_some_and(|fused| fused.write.is_some()) {
            b.issue_loads();
        }
        for (points, results, tile, mut readers) in opened {
            let states = match (tile, fused.and_then(|fused| fused.map.as_ref()).zip(readers.as_mut())) {
                (Some(mut tile), _) => {
                    self.reduce(&sizes, &points, &mut |distance, column| tile.element(distance, column))
                }
                (_, Some((map, [reader, _]))) => {
                    self.reduce(&sizes, &points, &mut |distance, column| reader.call(map, &[], distance, column))
                }
                _ => vec![Tuple::new(); layout.columns],
            };
            if let Some((Fused { finish: Some(finish), write, .. }, [of_elements, of_results])) =
                fused.zip(readers.as_mut())
            {
                let row_values = of_results.store(finish, &states);
                if let Some(write) = write {
                    let (words, shared) = (row_values[0].len(), whole_row.broadcast(b, row_values.concat()));
                    of_elements.store(
                        write,
                        &(0..layout.columns)
                            .map(|column| shared[column * words..][..words].to_vec())
                            .collect::<Vec<_>>(),
                    );
                }
                continue;
            }
            let finish =
                |state| if self.finishes { b.call(&reducer.finish, &[state, totals.clone()].concat()) } else { state };
            let stored: Vec<Tuple> = states.into_iter().map(finish).collect();
            let (known, track) =
                (track(known, None, |dim| dim.output), track(&sizes, sizes.origins[1], |dim| dim.output));
            let chunk =
                if layout.band.is_some() { (points.start + (layout.block - 1)).div_rem(layout.block).0 } else { chunk };
            for (word, &array) in outputs.iter().enumerate() {
                let tile =
                    Tile::new(&results, &known, track.clone(), layout.store.min(VECTOR_BYTES / array.ty().size()));
                tile.store(array, chunk * sizes.chunk_step, |_, column| stored[column][word]);
            }
        }
    }

    /// The state of the workgroup's chunk for each column, which only the first of a row's threads gets.
    fn reduce<'b>(
        &self,
        sizes: &Sizes<Value<'b>>,
        points: &Points<'b>,
        elements: &mut Elements<'_, 'b>,
    ) -> Vec<Tuple<'b>> {
        let (b, reducer, layout) = (points.b, &self.reducer, &self.layout);
        let block = Block { reducer, points, team: self.team(layout.team, layout.across) };
        let Track { kept, run, nested, .. } = track(sizes, sizes.len, |dim| dim.index);
        let (across, along) = (kept[kept.len() - 1], run[run.len() - 1]);
        let first_index = moved(points.start * along, &points.coordinates, &kept);
        let indices = |column| [first_index + across * column, along];
        let states = match (layout.leaf, layout.nested) {
            (Leaf::Subtrees, _) => block.merge(elements),
            (_, None) => block.fold(elements, indices),
            (_, Some(len)) => {
                let inner = Block { reducer, points: &points.nested(len), team: self.team(1, 1) };
                let mut state = |distance, column| {
                    let first = indices(column)[0] + points.position(distance).resize(self.index) * along;
                    inner.fold(&mut |place, _| elements(distance, column * len + place), |_| [first, nested])
                };
                Block { reducer: &reducer.over_states(), ..block }.fold(&mut state, indices)
            }
        };
        let identity = b.constants(&reducer.identity).repeat(layout.columns);
        let states = self.has_elements(b, sizes, points.start).select_all(&states, &identity);
        let blocks = self.team(layout.blocks, layout.across * layout.team);
        let states =
            blocks.reduce(b, Pairing::Neighbours, states, |left, right| join_each(b, &reducer.merge, left, right));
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
            Some(Strip { dim, len }) => {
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
        let block = self.team(layout.blocks, layout.across * layout.team).member(b).resize(self.index);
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
            first: self.team(layout.team, layout.across).member(b) * layout.vector,
        }
    }
}
