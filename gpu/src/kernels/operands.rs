//! A program's operands in a launch: their arguments, and the functions that read and write them.

use foldsmith_balancer::grid::Track;
use foldsmith_jit::scalar::{Bound, Source, Type};
use rustc_hash::FxHashMap;

use super::tile::{Points, Tile};
use crate::ir::{Array, Builder, Tuple, Value};

/// A function, and the operands that its results are stored to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Store {
    pub function: Bound,
    pub outputs: Vec<usize>,
}

/// An operand of the program, as one launch's kernel sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The type of its elements.
    pub ty: Type,
    /// Where the values are.
    pub role: Role,
    /// The elements in a load or a store.
    pub width: usize,
    /// The steps that are compiled in. Each of the others is a parameter.
    pub known: Track<Option<isize>>,
    /// For an input that is read once for each row: yields how far beyond its track the element lies, as an `I64`.
    pub distance: Option<Bound>,
}

/// Where an operand's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Role {
    /// In a buffer that is only read. If it is streamed, no cache need keep what is loaded. If it stops at the window,
    /// no result depends on its elements beyond that.
    Input { is_streamed: bool, stops_at_window: bool },
    /// In a buffer that gets `words` values for each point, `word_step` elements apart.
    Output { words: usize, word_step: isize },
    /// Not stored: the value at a point is the offset that the strides give, which makes it an index.
    Coordinate,
    /// In registers, from the stage that computes one for each row or block to the stages after it.
    RowValue,
}

/// A kernel's arguments for its operands and uniforms.
pub(super) struct Arguments<'a, 'b> {
    operands: Vec<Option<Opened<'a, 'b>>>,
    pub uniforms: Tuple<'b>,
}

/// An operand, its buffer if it has one, and its steps.
type Opened<'a, 'b> = (&'a Operand, Option<Array<'b>>, Track<Value<'b>>);

impl<'a, 'b> Arguments<'a, 'b> {
    /// Adds each operand's buffer and the parameters for its unknown steps, which `size` makes, and then the uniforms.
    pub fn open(
        b: &'b Builder,
        operands: &'a [Option<Operand>],
        uniforms: &[Type],
        size: impl Fn(Option<isize>) -> Value<'b>,
    ) -> Self {
        let buffer = |operand: &Operand| match operand.role {
            Role::Input { is_streamed, .. } => Some(b.input(operand.ty).streamed(is_streamed)),
            Role::Output { .. } => Some(b.output(operand.ty)),
            Role::Coordinate | Role::RowValue => None,
        };
        let open = |operand: &'a Operand| (operand, buffer(operand), operand.known.map(&size));
        Self {
            operands: operands.iter().map(|operand| operand.as_ref().map(open)).collect(),
            uniforms: uniforms.iter().map(|&ty| b.parameter(ty)).collect(),
        }
    }

    pub fn operand(&self, number: usize) -> &Opened<'a, 'b> {
        self.operands[number].as_ref().expect("the launch uses the operand")
    }
}

/// Reads and writes the operands at a thread's points. Each value is loaded once, however many functions read it.
pub(super) struct Reader<'a, 'b> {
    arguments: &'a Arguments<'a, 'b>,
    pub points: Points<'b>,
    tiles: FxHashMap<usize, Tile<'b>>,
    /// For each operand that is a row value and has been computed, its value in each column.
    pub row_values: FxHashMap<usize, Tuple<'b>>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(arguments: &'a Arguments<'a, 'b>, points: Points<'b>) -> Self {
        Self { arguments, points, tiles: FxHashMap::default(), row_values: FxHashMap::default() }
    }

    fn tile(&self, number: usize) -> Tile<'b> {
        let (operand, _, track) = self.arguments.operand(number);
        Tile::new(&self.points, &operand.known, track.clone(), operand.width)
    }

    /// Issues the first loads for `function`. `loads_ahead` gives, for the width of a load, how many stay in flight.
    pub fn prepare(&mut self, function: &Bound, loads_ahead: impl Fn(usize) -> usize) {
        for number in function.operands() {
            let (operand, array, _) = self.arguments.operand(number);
            if let (Some(distance), Some(array)) = (&operand.distance, array) {
                self.gather(number, *array, distance);
            } else if operand.role != Role::RowValue && !self.tiles.contains_key(&number) {
                let stops = matches!(operand.role, Role::Input { stops_at_window: true, .. });
                let tile = self
                    .tile(number)
                    .stopping_at_window(stops)
                    .loading(array.iter().copied().collect(), loads_ahead(operand.width));
                self.tiles.insert(number, tile);
            }
        }
    }

    fn gather(&mut self, number: usize, array: Array<'b>, distance: &Bound) {
        self.prepare(distance, |_| usize::MAX);
        let (tile, exists, columns) = (self.tile(number), self.points.exist, self.points.layout.columns);
        let load = |column| {
            let (start, distance) = (tile.place(0, column), self.call(distance, &[], 0, column)[0]);
            array.load(start + distance.resize(start.ty()), 0, 1, exists).get(0)
        };
        let values = (0..columns).map(load).collect();
        self.row_values.insert(number, values);
    }

    /// Evaluates `function` at one point, after [`prepare`](Self::prepare). `state` supplies its state words.
    pub fn call(&mut self, function: &Bound, state: &[Value<'b>], distance: usize, column: usize) -> Tuple<'b> {
        let b = self.points.b;
        let argument = |(source, ty): (Source, Type)| match source {
            Source::StateWord(word) => state[word],
            Source::Uniform(number) | Source::UserScalar(number) => self.arguments.uniforms[number],
            Source::Operand(number) => match self.tiles.get_mut(&number) {
                Some(tile) => {
                    tile.element(distance, column).pop().unwrap_or_else(|| tile.place(distance, column).resize(ty))
                }
                None => self.row_values[&number][column],
            },
        };
        b.call(&function.function, &function.parameters().map(argument).collect::<Tuple>())
    }

    /// Evaluates a prepared function at every point, and stores its results. `states` has the state of each column.
    pub fn store(&mut self, store: &Store, states: &[Tuple<'b>]) {
        // Each value is computed just before its first store, so that few wait in registers.
        let mut results: FxHashMap<(usize, usize), Tuple<'b>> = FxHashMap::default();
        let mut result = |reader: &mut Self, distance: usize, column: usize, word: usize| {
            let compute = || reader.call(&store.function, &states[column], distance, column);
            results.entry((distance, column)).or_insert_with(compute)[word]
        };
        let mut first = 0;
        for &number in &store.outputs {
            let &(&Operand { role: Role::Output { words, word_step }, .. }, Some(array), _) =
                self.arguments.operand(number)
            else {
                let values = (0..states.len()).map(|column| result(self, 0, column, first)).collect();
                self.row_values.insert(number, values);
                first += 1;
                continue;
            };
            let tile = self.tile(number);
            for word in 0..words {
                // The buffer starts at its lowest address, which with a negative step is that of the last word.
                let place = if word_step < 0 { words - 1 - word } else { word } * word_step.unsigned_abs();
                let skip = self.points.start.number(place);
                tile.store(array, skip, |distance, column| result(self, distance, column, first + word));
            }
            first += words;
        }
    }
}
