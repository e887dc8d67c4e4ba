//! Reads and writes a contraction's operands a *line* at a time: a few adjacent points along one loop.
//!
//! A line past the end of `m` or `n` reads the last points there again, so its loads need no guard for those loops.

use foldsmith_jit::scalar::{Bound, Scalar, Source};

use super::Contract;
use crate::ir::{Builder, Tuple, Value};
use crate::kernels::operands::{Arguments, Role, Store};
use crate::kernels::tile::{coordinates, moved};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loop {
    M,
    N,
    K,
}

pub(super) struct Matrices<'a, 'b> {
    b: &'b Builder,
    arguments: Arguments<'a, 'b>,
    /// Of the batch loops, and then of `m`, `n` and `k`.
    lens: Tuple<'b>,
}

/// Where the operands of a function are along one line, while `k` is 0.
pub(super) struct Line<'a, 'b> {
    function: &'a Bound,
    along: Loop,
    len: usize,
    /// For each operand: its number, the elements in an access, and the index of each access.
    operands: Vec<(usize, usize, Tuple<'b>)>,
}

/// The values of a line's operands, for each of its points.
pub(super) type Loaded<'b> = Vec<Tuple<'b>>;

impl<'a, 'b> Matrices<'a, 'b> {
    pub fn open(b: &'b Builder, spec: &'a Contract, lens: Tuple<'b>) -> Self {
        let step = |known: Option<isize>| {
            known.map_or_else(|| b.parameter(spec.index), |step| b.constant(Scalar::from_bits(spec.index, step as u64)))
        };
        Self { b, lens, arguments: Arguments::open(b, &spec.operands, &spec.uniforms, step) }
    }

    pub fn len(&self, of: Loop) -> Value<'b> {
        self.lens[self.lens.len() - 3 + of as usize]
    }

    /// The place along each batch loop of the matrix with this number.
    pub fn batch_coordinates(&self, matrix: Value<'b>) -> Tuple<'b> {
        let lens = &self.lens[..self.lens.len() - 3];
        if lens.is_empty() { Tuple::new() } else { coordinates(lens, matrix) }
    }

    /// An operand's step along a loop, and its value if that is compiled in.
    fn step(&self, number: usize, along: Loop) -> (Value<'b>, Option<isize>) {
        let (operand, _, track) = self.arguments.operand(number);
        match along {
            Loop::K => (track.run[0], operand.known.run[0]),
            _ => {
                let position = track.kept.len() - 2 + along as usize;
                (track.kept[position], operand.known.kept[position])
            }
        }
    }

    fn index(&self, number: usize, batch: &[Value<'b>], point: [Value<'b>; 2]) -> Value<'b> {
        let (.., track) = self.arguments.operand(number);
        moved(track.origin, &[batch, &point].concat(), &track.kept)
    }

    /// The elements that one access to an operand takes of a line.
    fn width(&self, number: usize, along: Loop, len: usize) -> usize {
        if self.step(number, along).1 == Some(1) { self.arguments.operand(number).0.width.min(len) } else { 1 }
    }

    /// The longest access that any operand of `function` has along a loop.
    pub fn widest(&self, function: &Bound, along: Loop) -> usize {
        function.operands().map(|number| self.width(number, along, usize::MAX)).fold(1, usize::max)
    }

    /// The element of an operand that depends on the batch and on `m` alone.
    pub fn read(&self, number: usize, batch: &[Value<'b>], row: Value<'b>) -> Value<'b> {
        let index = self.index(number, batch, [row.min(self.len(Loop::M) - 1), row.number(0)]);
        self.arguments.operand(number).1.expect("it is an input").load(index, 0, 1, self.b.truth(true)).get(0)
    }

    /// Stores these bits in one element of an operand, where `exists` holds.
    pub fn write(
        &self,
        number: usize,
        batch: &[Value<'b>],
        point: [Value<'b>; 2],
        k: Value<'b>,
        bits: Value<'b>,
        exists: Value<'b>,
    ) {
        let array = self.arguments.operand(number).1.expect("it is an output");
        array.store(
            self.index(number, batch, point) + k * self.step(number, Loop::K).0,
            0,
            &[bits.bitcast(array.ty())],
            exists,
        );
    }

    /// The line of `len` points from `first` on. Its place along its own loop must be a multiple of `len`.
    pub fn line(
        &self,
        function: &'a Bound,
        batch: &[Value<'b>],
        first: [Value<'b>; 2],
        along: Loop,
        len: usize,
    ) -> Line<'a, 'b> {
        let locate = |number: usize| {
            let width = self.width(number, along, len);
            let index = |further: usize| {
                let within = |side: Loop| {
                    let (further, width) = if side == along { (further, width) } else { (0, 1) };
                    (first[side as usize] + further).min(self.len(side) - width)
                };
                self.index(number, batch, [Loop::M, Loop::N].map(within))
            };
            (number, width, (0..len).step_by(width).map(index).collect())
        };
        Line { function, along, len, operands: function.operands().map(locate).collect() }
    }

    /// Loads a line at `k + further`. `exists` says whether an element that far beyond `k` does.
    pub fn load(
        &self,
        line: &Line<'_, 'b>,
        k: Value<'b>,
        further: usize,
        exists: impl Fn(usize) -> Value<'b>,
    ) -> Loaded<'b> {
        let load = |(number, width, indices): &(usize, usize, Tuple<'b>)| {
            let ((operand, array, _), (step, known)) = (self.arguments.operand(*number), self.step(*number, Loop::K));
            let is_broadcast = self.step(*number, line.along).1 == Some(0);
            let mut values = Tuple::new();
            for (access, &index) in indices.iter().enumerate().take(if is_broadcast { 1 } else { usize::MAX }) {
                let further = further + if line.along == Loop::K { access * width } else { 0 };
                let (index, offset) = match known.and_then(|step| usize::try_from(step).ok()) {
                    Some(known) => (index + k * step, further * known),
                    None => (index + k * step + step * further, 0),
                };
                match array {
                    Some(array) => {
                        let packet = array.load(index, offset, *width, exists(further));
                        values.extend((0..*width).map(|position| packet.get(position)));
                    }
                    None => values.push((index + offset).resize(operand.ty)),
                }
            }
            values.into_iter().cycle().take(line.len).collect()
        };
        line.operands.iter().map(load).collect()
    }

    /// The line's function at one of its points. `state` supplies its state words.
    pub fn evaluate(&self, line: &Line<'_, 'b>, loaded: &Loaded<'b>, point: usize, state: &[Value<'b>]) -> Tuple<'b> {
        let argument = |source: &Source| match *source {
            Source::StateWord(word) => state[word],
            Source::Uniform(number) | Source::UserScalar(number) => self.arguments.uniforms[number],
            Source::Operand(number) => {
                loaded[line.operands.iter().position(|&(own, ..)| own == number).expect("the line has it")][point]
            }
        };
        self.b.call(&line.function.function, &line.function.sources.iter().map(argument).collect::<Tuple>())
    }

    /// Finishes the states of a line along `n`, and stores its results where `exists` holds and `n` has not ended.
    pub fn store(
        &self,
        finish: &'a Store,
        batch: &[Value<'b>],
        first: [Value<'b>; 2],
        exists: Value<'b>,
        states: &[&[Value<'b>]],
    ) {
        let (len, zero) = (states.len(), first[0].number(0));
        // An output may be an input too, so a thread must not read the results of others.
        self.b.when(exists & first[1].lt(self.len(Loop::N)), || {
            let line = self.line(&finish.function, batch, first, Loop::N, len);
            let loaded = self.load(&line, zero, 0, |_| self.b.truth(true));
            let results: Vec<Tuple> =
                (0..len).map(|point| self.evaluate(&line, &loaded, point, states[point])).collect();
            let mut result = 0;
            for &number in &finish.outputs {
                let (operand, Some(array), _) = self.arguments.operand(number) else { unreachable!("it is an output") };
                let Role::Output { words, word_step } = operand.role else { unreachable!("it is an output") };
                let width = self.width(number, Loop::N, len);
                for word in 0..words {
                    // The buffer starts at its lowest address, which with a negative step is that of the last word.
                    let skip = if word_step < 0 { words - 1 - word } else { word } * word_step.unsigned_abs();
                    for further in (0..len).step_by(width) {
                        let column = first[1] + further;
                        let values: Tuple = results[further..][..width].iter().map(|own| own[result + word]).collect();
                        let exists = if further == 0 { self.b.truth(true) } else { column.lt(self.len(Loop::N)) };
                        array.store(self.index(number, batch, [first[0], column]) + skip, 0, &values, exists);
                    }
                }
                result += words;
            }
        });
    }
}
