//! The kernel of a sweep. It has no loop: a thread loads its part of one block into registers, its team folds that
//! block, and the workgroup merges its blocks.

use foldsmith_balancer::Dim;
use foldsmith_balancer::grid::{Layout, Leaf, Sizes};
use foldsmith_jit::reducer::{Fact, Pass, Reducer, SAMPLES};
use foldsmith_jit::scalar::{Function, Scalar, Type};

use super::store_adjacent;
use super::tile::{Block, Tile, distances, offsets};
use crate::blocks::{Form, Pairing, Team};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// Its buffers are the words of an element, and then those of a state or the results. Its parameters are the sizes
/// that are not known, and then the reducer's totals if it finishes.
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
}

impl Fold {
    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(self.layout.threads(), subgroups, |b| self.write(b))
    }

    fn write(&self, b: &Builder) {
        let (reducer, layout) = (&self.reducer, &self.layout);
        let inputs: Vec<Array> =
            reducer.passes[0].element_types().iter().map(|&ty| b.input(ty).streamed(layout.reads_once)).collect();
        let stored = if self.finishes { reducer.finish.result_types() } else { reducer.state_types() };
        let outputs: Vec<Array> = stored.into_iter().map(|ty| b.output(ty)).collect();
        let sizes = self.known.map(|known| match known {
            Some(value) => b.constant(Scalar::from_bits(self.index, value as u64)),
            None => b.parameter(self.index),
        });
        let totals = &reducer.finish.parameters()[reducer.identity.len()..];
        let totals: Tuple = totals.iter().filter(|_| self.finishes).map(|&ty| b.parameter(ty)).collect();

        let form = if layout.shuffles { Form::Shuffles } else { Form::Memory };
        let team = Team { members: layout.team, stride: layout.across, form };
        let blocks = Team { members: layout.blocks, stride: layout.across * layout.team, form };
        let (first_slot, chunk) = self.place(b, &sizes);
        let block = self.block(b, &sizes, chunk * layout.blocks + blocks.member(b).resize(self.index), team);

        let mut dims = sizes.kept.clone();
        let x = dims.pop().expect("there is a kept dimension");
        let [input, output, index] = [x.input, x.output, x.index].map(|step| step * layout.columns);
        dims.push(Dim { len: x.len, input, output, index });
        let open = |repeat: usize| {
            let slot = first_slot + repeat * layout.across * layout.stacked;
            let (at, is_active) = (offsets(&dims, slot), slot.lt(sizes.slots));
            let origin = sizes.origins[0] + at.input;
            (Tile::open(b, layout, &self.known, &sizes.run, &inputs, block, origin, is_active), at, is_active)
        };
        for (mut tile, at, is_active) in (0..layout.repeats).map(open).collect::<Vec<_>>() {
            let folder = Folder { b, reducer, layout, block, team };
            let index_step = sizes.run[sizes.run.len() - 1].index;
            let first_index = |column: usize| at.index + x.index * column + block.start * index_step;
            let states = match layout.leaf {
                Leaf::Subtrees => folder.merge_stored(&mut tile),
                _ => folder.fold_block(&mut tile, |column| folder.facts(first_index(column), index_step)),
            };
            let states = block.exists.select_all(&states, &b.constants(&reducer.identity).repeat(layout.columns));
            let states = blocks.reduce(b, Pairing::Neighbours, states, |a, c| join_each(b, &reducer.merge, a, c));

            let finish = |state: &[_]| {
                if self.finishes { b.call(&reducer.finish, &[state, &totals].concat()) } else { state.to_vec() }
            };
            let results: Vec<Tuple> = states.chunks(reducer.identity.len()).map(finish).collect();
            let guard = is_active & (team.member(b) | blocks.member(b)).eq(0);
            let place = sizes.origins[1] + at.output + chunk * sizes.chunk_step;
            for (word, &array) in outputs.iter().enumerate() {
                let values: Tuple = results.iter().map(|result| result[word]).collect();
                if layout.store > 1 {
                    store_adjacent(array, place, &values, layout.store, guard);
                } else {
                    values
                        .iter()
                        .enumerate()
                        .for_each(|(column, &value)| array.store(place + x.output * column, 0, &[value], guard));
                }
            }
        }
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

    fn block<'b>(&self, b: &'b Builder, sizes: &Sizes<Value<'b>>, number: Value<'b>, team: Team) -> Block<'b> {
        let layout = &self.layout;
        let (start, [least, most]) = (number * layout.block, layout.counts);
        Block {
            start,
            exists: if layout.may_be_empty { start.lt(sizes.len) } else { b.truth(true) },
            count: if least == most { start.number(most) } else { (sizes.len - start).min(layout.block) }
                .resize(Type::U32),
            first: team.member(b) * layout.vector,
        }
    }
}

/// Applies a function of two tuples to two lists of such tuples.
fn join_each<'b>(b: &'b Builder, join: &Function, left: &[Value<'b>], right: &[Value<'b>]) -> Tuple<'b> {
    let words = join.results().len();
    left.chunks(words)
        .zip(right.chunks(words))
        .flat_map(|(left, right)| b.call(join, &[left, right].concat()))
        .collect()
}

/// Turns a block into a state. Tuples here hold one fold or state for each column, one after the other.
struct Folder<'a, 'b> {
    b: &'b Builder,
    reducer: &'a Reducer,
    layout: &'a Layout,
    block: Block<'b>,
    team: Team,
}

impl<'b> Folder<'_, 'b> {
    fn facts(&self, first_index: Value<'b>, index_step: Value<'b>) -> Tuple<'b> {
        let fact = |fact: &Fact| match *fact {
            Fact::Count(ty) => self.block.count.bitcast(Type::I32).convert(ty),
            Fact::FirstIndex => first_index.resize(Type::I64),
            Fact::IndexStep => index_step.resize(Type::I64),
        };
        self.reducer.facts.iter().map(fact).collect()
    }

    /// Only the team's first member gets the states.
    fn fold_block(&self, tile: &mut Tile<'_, 'b>, facts: impl Fn(usize) -> Tuple<'b>) -> Tuple<'b> {
        let (b, passes) = (self.b, &self.reducer.passes);
        let mut contexts = vec![Tuple::new(); self.layout.columns];
        for (number, pass) in passes.iter().enumerate() {
            let mut folds = self.join_lanes(&pass.join, self.step_lanes(pass, tile, &contexts));
            if number + 1 < passes.len() {
                folds = self.team.broadcast(b, folds);
            }
            for (column, (context, fold)) in contexts.iter_mut().zip(folds.chunks(pass.identity.len())).enumerate() {
                *context = b.call(&pass.close, &[fold, context, &facts(column)].concat());
            }
        }
        contexts.concat()
    }

    /// The fold of each of the thread's lanes, by rounds of the team and then by place in the vector. An exact
    /// reducer needs only one.
    fn step_lanes(&self, pass: &Pass, tile: &mut Tile<'_, 'b>, contexts: &[Tuple<'b>]) -> Vec<Vec<Tuple<'b>>> {
        let (b, layout, words) = (self.b, self.layout, pass.identity.len());
        let identity = b.constants(&pass.identity).repeat(layout.columns);
        let sample_of = |count: usize| SAMPLES.into_iter().find(|&sample| sample <= count).unwrap_or(0);
        let count = self.block.count;
        let sample =
            SAMPLES.iter().rev().fold(count.number(1), |shorter, &sample| count.lt(sample).select(shorter, sample));
        let end = if pass.is_sampled { sample_of(layout.counts[1]) } else { usize::MAX };

        let mut lanes: Vec<Vec<Tuple>> = Vec::new();
        for distance in distances(layout).take_while(|&distance| distance < end) {
            let lane = if self.reducer.exact { 0 } else { distance % layout.lanes };
            let (round, place) = (lane / (layout.team * layout.vector), lane % layout.vector);
            lanes.resize(lanes.len().max(round + 1), Vec::new());
            if lanes[round].len() == place {
                lanes[round].push(identity.clone());
            }
            let is_present = if pass.is_sampled {
                self.block.has(b, layout, distance, sample, sample_of(layout.counts[0]))
            } else {
                tile.is_present(distance)
            };
            let position = pass.position.map(|ty| (self.block.first + distance).resize(ty));
            for (column, fold) in lanes[round][place].chunks_mut(words).enumerate() {
                let arguments =
                    [fold, &contexts[column][..], position.as_slice(), &tile.element(distance, column)].concat();
                fold.copy_from_slice(&is_present.select_all(&b.call(&pass.step, &arguments), fold));
            }
        }
        lanes
    }

    /// Folds by halves: first the rounds, then the team, then the vector.
    fn join_lanes(&self, join: &Function, lanes: Vec<Vec<Tuple<'b>>>) -> Tuple<'b> {
        let join = |left: &[Value<'b>], right: &[Value<'b>]| join_each(self.b, join, left, right);
        let places = lanes[0].len();
        let of_place =
            |place: usize| by_halves(lanes.iter().filter_map(|round| round.get(place)).cloned().collect(), join);
        let joined = self.team.reduce(self.b, Pairing::Halves, (0..places).flat_map(of_place).collect(), join);
        by_halves(joined.chunks(joined.len() / places).map(<[_]>::to_vec).collect(), join)
    }

    fn merge_stored(&self, tile: &mut Tile<'_, 'b>) -> Tuple<'b> {
        let identity = self.b.constants(&self.reducer.identity).repeat(self.layout.columns);
        let state = |distance: usize| {
            let loaded: Tuple = (0..self.layout.columns).flat_map(|column| tile.element(distance, column)).collect();
            tile.is_present(distance).select_all(&loaded, &identity)
        };
        let mut states: Vec<Tuple> = distances(self.layout).map(state).collect();
        while states.len() > 1 {
            states = states.chunks(2).map(|pair| join_each(self.b, &self.reducer.merge, &pair[0], &pair[1])).collect();
        }
        states.remove(0)
    }
}

fn by_halves<'b>(mut folds: Vec<Tuple<'b>>, join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>) -> Tuple<'b> {
    while folds.len() > 1 {
        let upper = folds.split_off(folds.len().next_power_of_two() / 2);
        folds.iter_mut().zip(upper).for_each(|(lower, upper)| *lower = join(lower, &upper));
    }
    folds.remove(0)
}
