//! A function of each point of a tile. This merges, closes, finishes, packs, and reduces a few sources outright.

use std::iter::repeat_n;

use foldsmith_balancer::tuning::{
    ADJACENT_SOURCES, COLUMN_AHEAD_BYTES, GATHER_AHEAD_BYTES, MAP_OPERATIONS, MAP_VECTORS,
};
use foldsmith_balancer::{Access, deinterleaves};

use super::cursor::Cursor;
use super::tile_loop::TileLoop;
use super::{Field, Role, power_of_two_within};
use crate::scalar::{Function, Type};
use crate::vector::{Address, Builder, Cache, Int, Value};

/// How a kernel reads or writes one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Which stream.
    pub role: Role,
    /// The words in a tuple.
    pub words: usize,
    /// The tuples read at each point, a `source_step` apart.
    pub sources: usize,
    /// Whether those are adjacent single words, while neighbouring columns lie further apart. Several of them then come
    /// with one load, and are transposed.
    pub has_adjacent_sources: bool,
    /// How neighbouring columns lie.
    pub access: Access,
    /// Whether a vector may run past the last column. A store there must hit nothing that is still needed.
    pub padded: bool,
    /// The `y_step` and the `source_step`, if they are compiled in. The stream's own are then not read.
    pub steps: Option<[i64; 2]>,
    /// Whether an element's value is its number, and there is no memory.
    pub is_coordinate: bool,
    /// Whether the tile that lies `Rows` rows further is prefetched meanwhile.
    pub prefetches_next_tile: bool,
    /// Whether each load is prefetched `Ahead` bytes earlier.
    pub prefetches_ahead: bool,
}

impl Operand {
    /// One contiguous tuple at each point, in scratch.
    pub fn scratch(role: Role, words: usize) -> Self {
        Self { padded: true, ..Self::exact(role, words, Access::CONTIGUOUS) }
    }

    /// One tuple at each point, with nothing to spare around it.
    pub fn exact(role: Role, words: usize, access: Access) -> Self {
        Self {
            role,
            words,
            sources: 1,
            has_adjacent_sources: false,
            access,
            padded: false,
            steps: None,
            is_coordinate: false,
            prefetches_next_tile: false,
            prefetches_ahead: false,
        }
    }

    fn open(&self, b: &mut Builder, types: &[Type]) -> Vec<Cursor> {
        let mut cursors = Cursor::open(b, self.role, if self.is_coordinate { &[Type::U8] } else { types }, self.access);
        if let Some(steps) = self.steps {
            for cursor in &mut cursors {
                [cursor.y_step, cursor.source_step] = steps.map(|step| Int::Known(step * cursor.ty.size() as i64));
            }
        }
        if self.has_adjacent_sources {
            cursors[0].source_step = cursors[0].ty.size().into();
        }
        cursors
    }

    /// Whether the sources of all columns lie side by side, and whole vectors of them are best shuffled apart.
    fn has_dense_sources(&self, lanes: usize) -> bool {
        self.has_adjacent_sources
            && self.access == Access::Step(self.sources as isize)
            && deinterleaves(self.sources, lanes)
    }

    fn needs_tail(&self) -> bool {
        !self.padded
            && !self.is_coordinate
            && self.words > 0
            && (self.access != Access::BROADCAST || self.role == Role::Output)
    }
}

/// Reads `Rows` and `Columns`. An output may be exactly an input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    /// Takes every word of every source of every input, in that order.
    pub function: Function,
    /// What is read.
    pub inputs: Vec<Operand>,
    /// Where the results go, a tuple after another.
    pub outputs: Vec<Operand>,
    /// The most lanes to use.
    pub most_lanes: usize,
}

impl Map {
    pub(super) fn build(&self, b: &mut Builder) {
        let (mut cursors, mut parameters) = (Vec::new(), Vec::new());
        for input in &self.inputs {
            let types = &self.function.parameters()[parameters.len()..][..input.words];
            let columns = cursors.len()..cursors.len() + input.words;
            parameters.extend(
                (0..input.sources).flat_map(|source| columns.clone().map(move |column| (input, column, source))),
            );
            cursors.extend(input.open(b, types));
        }
        let first_output = cursors.len();
        let (result_types, mut stored) = (self.function.result_types(), Vec::<&Operand>::new());
        for output in &self.outputs {
            cursors.extend(output.open(b, &result_types[stored.len()..][..output.words]));
            stored.extend(repeat_n(output, output.words));
        }
        let distances: Vec<Int> =
            parameters.iter().map(|&(_, column, source)| b.mul(cursors[column].source_step, source)).collect();

        let rows = b.field(Field::Rows);
        let columns = self.inputs.iter().chain(&self.outputs).flat_map(|operand| repeat_n(operand, operand.words));
        let next_tiles: Vec<(usize, Int)> = (columns.enumerate().filter(|(_, operand)| operand.prefetches_next_tile))
            .map(|(column, _)| (column, b.mul(cursors[column].y_step, rows)))
            .collect();

        let lanes = b.lanes_of(self.function.widest()).min(self.most_lanes);
        let operands = || self.inputs.iter().chain(&self.outputs);
        let is_dense = operands().all(|operand| matches!(operand.access, Access::Step(0 | 1)));
        // Buffers in scratch are swept briefly and from L1, which is not worth more code.
        let needs_tail = operands().any(Operand::needs_tail);
        let streams = is_dense && self.inputs.iter().any(Operand::needs_tail);
        // Several sources that are prefetched from afar come fastest a line at a time.
        let most_vectors = match self.inputs.first() {
            Some(Operand { prefetches_ahead: true, sources: 2.., .. }) => {
                (b.capabilities.cache_line / (lanes * cursors[0].ty.size())).clamp(1, MAP_VECTORS)
            }
            _ => MAP_VECTORS,
        };
        let unroll = if streams {
            power_of_two_within(MAP_OPERATIONS / (self.function.cost() + parameters.len()), most_vectors)
        } else {
            1
        };

        let hoist = |b: &mut Builder| {
            b.hoist_function(&self.function, lanes, |b, position| {
                let (input, column, _) = parameters[position];
                (input.access == Access::BROADCAST && !input.is_coordinate).then(|| {
                    let start = b.offset(cursors[column].pointer, distances[position]);
                    b.load(start, 0.into(), cursors[column].ty, lanes, None)
                })
            })
        };
        debug_assert!(unroll == 1 || self.inputs.iter().all(|input| !input.has_adjacent_sources));
        let tile_loop = TileLoop { lanes, unroll, needs_tail };
        tile_loop.build_with_row_values(b, &cursors, hoist, |b, hoisted, cursors, vectors, tail| {
            for &(column, ahead) in next_tiles.iter().filter(|_| vectors == unroll && tail.is_none()) {
                cursors[column].prefetch(b, cursors[column].pointer, ahead, vectors * lanes);
            }
            let mut starts: Vec<Option<Address>> = vec![None; parameters.len()];
            let mut transposed: Vec<Option<Value>> = vec![None; parameters.len()];
            let results = b.call_hoisted(&self.function, lanes, &vec![hoisted; vectors], |b, vector, position| {
                let (input, column, source) = parameters[position];
                let cursor = cursors[column];
                if input.is_coordinate {
                    return cursor.count(b, vector * lanes, self.function.parameters()[position], lanes);
                }
                let start = *starts[position].get_or_insert_with(|| b.offset(cursor.pointer, distances[position]));
                if vector == 0 && input.prefetches_ahead {
                    let ahead = b.field(Field::Ahead);
                    cursor.prefetch(b, start, ahead, vectors * lanes);
                } else if vector == 0 && vectors > 1 && input.sources > 1 {
                    // These sources may be in a cache already.
                    cursor.prefetch_into(b, Cache::L1, start, COLUMN_AHEAD_BYTES.into(), vectors * lanes);
                }
                if position == 0 && tail.is_none() && !input.padded && matches!(input.access, Access::Step(2..)) {
                    cursor.prefetch_into(b, Cache::L1, start, GATHER_AHEAD_BYTES.into(), lanes);
                }
                if input.has_dense_sources(lanes) && tail.is_none() {
                    if transposed[position].is_none() {
                        let loaded = b.load_interleaved(cursor.pointer.into(), cursor.ty, [input.sources, lanes]);
                        transposed[position - source..]
                            .iter_mut()
                            .zip(loaded)
                            .for_each(|(place, own)| *place = Some(own));
                    }
                    return transposed[position].expect("it has just been loaded");
                }
                if input.has_adjacent_sources && input.sources.min(lanes) >= ADJACENT_SOURCES && tail.is_none() {
                    if transposed[position].is_none() {
                        // The last few overlap those before them.
                        let back = source - (source - source % ADJACENT_SOURCES).min(input.sources - ADJACENT_SOURCES);
                        let at = b.offset(cursor.pointer, distances[position - back]);
                        let loaded = b.load_transposed(at, cursor.x_step, cursor.ty, [ADJACENT_SOURCES, lanes]);
                        transposed[position - back..]
                            .iter_mut()
                            .zip(loaded)
                            .for_each(|(place, own)| *place = Some(own));
                    }
                    return transposed[position].expect("it has just been loaded");
                }
                let at = cursor.beside(b, start, vector * lanes);
                b.load(at, cursor.x_step, cursor.ty, lanes, tail.filter(|_| !input.padded))
            });
            for (vector, words) in results.iter().enumerate() {
                for ((cursor, &word), output) in cursors[first_output..].iter().zip(words).zip(&stored) {
                    cursor.store(b, vector * lanes, word, tail.filter(|_| !output.padded));
                }
            }
        });
    }
}
