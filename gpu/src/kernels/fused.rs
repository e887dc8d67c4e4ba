//! What a fused reduction adds to a sweep: more arrays, and functions before and after the reducer.

use foldsmith_balancer::grid::tuning::LOADS_AHEAD;
use foldsmith_jit::scalar::{Bound, Source, Type};
use rustc_hash::FxHashMap;

use super::tile::{Points, Tile, Track};
use crate::ir::{Array, Builder, Tuple, Value};

/// A sweep's part of a fused reduction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fused {
    /// `None` for those that this sweep does not use.
    pub operands: Vec<Option<Operand>>,
    /// The types of the values that are the same for a whole call.
    pub numbers: Vec<Type>,
    /// Yields the elements, if the sweep reduces any that are not stored states.
    pub map: Option<Bound>,
    /// If the sweep finishes. It holds the state, and what it yields beyond its outputs is held by `write`.
    pub finish: Option<Stored>,
    /// For each element.
    pub write: Option<Stored>,
}

/// A function, and the operands that its results go to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Stored {
    pub function: Bound,
    pub outputs: Vec<usize>,
}

/// An array or a coordinate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Of its elements.
    pub ty: Type,
    /// What is done with it.
    pub role: Role,
    /// The elements in a load or a store.
    pub width: usize,
    /// What is compiled in.
    pub known: Track<Option<isize>>,
}

/// What is done with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Role {
    Input { is_streamed: bool },
    Coordinate,
    Output { words: usize, word_step: isize },
}

/// The arguments of a kernel for its [`Fused`].
pub(super) struct Arguments<'a, 'b> {
    b: &'b Builder,
    operands: Vec<Option<Opened<'a, 'b>>>,
    numbers: Tuple<'b>,
}

/// An operand, its buffer unless it is a coordinate, and its steps.
type Opened<'a, 'b> = (&'a Operand, Option<Array<'b>>, Track<Value<'b>>);

impl Fused {
    /// Adds a buffer for each operand but coordinates; parameters for each one's unknown steps; and the numbers.
    pub(super) fn arguments<'b>(&self, b: &'b Builder, size: impl Fn(Option<isize>) -> Value<'b>) -> Arguments<'_, 'b> {
        let open = |operand: &Operand| match operand.role {
            Role::Input { is_streamed } => Some(b.input(operand.ty).streamed(is_streamed)),
            Role::Coordinate => None,
            Role::Output { .. } => Some(b.output(operand.ty)),
        };
        let operands = self
            .operands
            .iter()
            .map(|operand| operand.as_ref().map(|operand| (operand, open(operand), operand.known.map(&size))));
        Arguments { b, operands: operands.collect(), numbers: self.numbers.iter().map(|&ty| b.parameter(ty)).collect() }
    }
}

/// The operands at some points. Each is loaded once, however many functions read it.
pub(super) struct Reader<'a, 'b> {
    arguments: &'a Arguments<'a, 'b>,
    points: Points<'b>,
    tiles: FxHashMap<usize, Tile<'b>>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(arguments: &'a Arguments<'a, 'b>, points: Points<'b>) -> Self {
        Self { arguments, points, tiles: FxHashMap::default() }
    }

    fn operand(&self, number: usize) -> (&'a Operand, Option<Array<'b>>, Tile<'b>) {
        let (operand, array, track) = self.arguments.operands[number].as_ref().expect("the sweep uses it");
        (operand, *array, Tile::new(&self.points, &operand.known, track.clone(), operand.width))
    }

    /// Issues the first loads for `function`, which then stay up to `elements` ahead.
    pub fn prepare(&mut self, function: &Bound, elements: usize) {
        for number in function.operands().filter(|number| !self.tiles.contains_key(number)).collect::<Vec<_>>() {
            let (operand, array, tile) = self.operand(number);
            self.tiles.insert(
                number,
                tile.loading(array.into_iter().collect(), (elements / operand.width).clamp(1, LOADS_AHEAD)),
            );
        }
    }

    /// The results of a function that has been prepared, at one point.
    pub fn call(&mut self, function: &Bound, held: &[Value<'b>], distance: usize, column: usize) -> Tuple<'b> {
        let argument = |(source, ty): (Source, Type)| match source {
            Source::Held(word) => held[word],
            Source::Number(number) | Source::Scalar(number) => self.arguments.numbers[number],
            Source::Operand(number) => {
                let tile = self.tiles.get_mut(&number).expect("it is prepared");
                tile.element(distance, column).pop().unwrap_or_else(|| tile.place(distance, column).resize(ty))
            }
        };
        self.arguments.b.call(&function.function, &function.parameters().map(argument).collect::<Tuple>())
    }

    /// Computes a function that has been prepared and stores at every point, with `held` for each column. Returns what
    /// else is yielded for each column.
    pub fn store(&mut self, stored: &Stored, held: &[Tuple<'b>]) -> Vec<Tuple<'b>> {
        // Each value is computed just before its first store, so that few wait in registers.
        let mut results: FxHashMap<(usize, usize), Tuple<'b>> = FxHashMap::default();
        let mut result = |reader: &mut Self, distance: usize, column: usize| {
            results
                .entry((distance, column))
                .or_insert_with(|| reader.call(&stored.function, &held[column], distance, column))
                .clone()
        };
        let mut first = 0;
        for &number in &stored.outputs {
            let (&Operand { role: Role::Output { words, word_step }, .. }, Some(array), tile) = self.operand(number)
            else {
                unreachable!("results go to outputs")
            };
            for word in 0..words {
                let skip = self.points.start.number((word as isize * word_step) as usize);
                tile.store(array, skip, |distance, column| result(self, distance, column)[first + word]);
            }
            first += words;
        }
        (0..held.len()).map(|column| result(self, 0, column).split_off(first)).collect()
    }
}
