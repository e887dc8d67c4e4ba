//! A reduction of rows of unequal length, as every target sees it.

use crate::reducer::{BlockInfo, FinishParameter, Reducer};
use crate::scalar::{Binary, Bound, Expr, Function, Scalar, Source, Type};

/// Corrections up to this are taken from a count as integers, which spares the conversions to and from f64.
const SMALL_CORRECTION: f64 = (1 << 24) as f64;

/// Each *entry* of a row has a value of each input, from which the map makes the reducer's element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ragged {
    /// The type of the inputs, but for the weights.
    pub input: Type,
    /// The words of a value of an input or an output, side by side: 2 for complex numbers.
    pub words: usize,
    /// How many of the last inputs are *weights*: one number for each entry, which all its features share.
    pub weights: usize,
    /// `(words of each input) -> element`
    pub map: Function,
    /// It ranks no blocks.
    pub reducer: Reducer,
    /// The bits of the correction for each of its finish parameters.
    pub corrections: Vec<u64>,
    /// Yields the outputs' words. It holds the reducer's results; `Scalar(0)` is the row's length, the operands are the
    /// words that the first output had, and the numbers are of the inputs' type.
    pub after: Bound,
    /// How many numbers a call has.
    pub numbers: usize,
    /// The narrowest type in which a position in a row is given, if one is.
    pub position: Option<Type>,
    /// What each output has for an empty row, in place of what the reducer gives.
    pub fill: Option<Vec<Scalar>>,
}

impl Ragged {
    /// `y = alpha * sum(a * x) + beta * y`, with `a` conjugated on request. Unless it `accumulates`, y is not read.
    pub fn product(ty: Type, words: usize, conjugates: bool, accumulates: bool) -> Self {
        let map = Function::new(&vec![ty; 2 * words], |_, v| match *v {
            [a, x] => vec![a * x],
            [re, im, x_re, x_im] => multiply([re, if conjugates { -im } else { im }], [x_re, x_im], |term| term),
            _ => unreachable!("a value has one word or two"),
        });
        let add =
            Function::new(&vec![ty; 2 * words], |_, v| (0..words).map(|word| v[word] + v[words + word]).collect());
        let zeros = vec![Binary::Add.identity(ty).expect("a sum has an identity"); words];
        let after = Bound::new(|tracer| {
            let value = |source: fn(usize) -> Source, first: usize| -> Vec<Expr> {
                (first..first + words).map(|word| tracer.get(source(word), ty)).collect()
            };
            // Adding +0 turns a sum of -0 into +0.
            let sum: Vec<Expr> = value(Source::StateWord, 0).into_iter().map(|sum| sum + sum.number(0.0)).collect();
            let (alpha, beta, y) =
                (value(Source::Uniform, 0), value(Source::Uniform, words), value(Source::Operand, 0));
            let result = match (words, accumulates) {
                (_, false) => scale(&alpha, &sum),
                (1, true) => vec![alpha[0].fma(sum[0], beta[0] * y[0])],
                _ => scale(&alpha, &sum).into_iter().zip(scale(&beta, &y)).map(|(new, old)| new + old).collect(),
            };
            result.into_iter().map(|word| word.result(ty)).collect()
        });
        let reducer = Reducer::folding(zeros, add.clone(), add, false);
        let (corrections, position, fill) = Default::default();
        Self { input: ty, words, weights: 0, map, reducer, corrections, after, numbers: 2 * words, position, fill }
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.map.parameters().len() / self.words
    }

    /// The type of each input.
    pub fn input_types(&self) -> impl Iterator<Item = Type> {
        self.map.parameters().iter().copied().step_by(self.words)
    }

    /// The input that the entries' indices choose from. Any other has a value for each entry.
    pub fn source_input(&self) -> usize {
        self.inputs() - self.weights - 1
    }

    /// For each input, the lookup that finds an entry's value: that of the entries' positions, or of their sources.
    pub fn lookups<T: Copy>(&self, [positions, sources]: [T; 2]) -> impl Iterator<Item = T> {
        (0..self.inputs()).map(move |input| if input == self.source_input() { sources } else { positions })
    }

    /// Whether an empty row has no result.
    pub fn needs_entries(&self) -> bool {
        self.position.is_some() && self.fill.is_none()
    }

    /// The type of each output.
    pub fn outputs(&self) -> Vec<Type> {
        self.after.function.result_types().into_iter().step_by(self.words).collect()
    }

    /// The words that are read from the first output: all or none.
    pub fn accumulated(&self) -> usize {
        self.after.operands().count()
    }

    /// `(fold, context, count, first index) ->` the next context or the state, for a block of `count` elements. Its
    /// first index, within its row, is an `I64`.
    pub fn close(&self, pass: usize) -> Function {
        let (close, block_info) = (&self.reducer.passes[pass].close, &self.reducer.block_info);
        let own = &close.parameters()[..close.parameters().len() - block_info.len()];
        Function::new(&[own, &[Type::I32, Type::I64]].concat(), |graph, v| {
            let &[ref own @ .., count, first] = v else { unreachable!() };
            let block_info = block_info.iter().map(|fact| match *fact {
                BlockInfo::Count(ty) => count.cast(ty),
                BlockInfo::FirstIndex => first,
                BlockInfo::IndexStep => graph.constant(Scalar::from_bits(Type::I64, 1)),
            });
            close.call(graph, &own.iter().copied().chain(block_info).collect::<Vec<_>>())
        })
    }

    /// `(state, the row's length, what is accumulated, numbers) -> outputs`. The length is an `I32` or an `I64`.
    pub fn finish(&self, length: Type) -> Function {
        let (reducer, state) = (&self.reducer, self.reducer.state_types());
        let given = vec![self.input; self.accumulated() + self.numbers];
        Function::new(&[&state[..], &[length], &given].concat(), |graph, v| {
            let (state, &[len, ref given @ ..]) = v.split_at(state.len()) else { unreachable!() };
            let mut state = state.to_vec();
            // Without closing, a state of no elements is the fold's identity.
            if reducer.passes.len() > 1 || reducer.passes[0].needs_closing() {
                let is_empty = len.eq(len.pattern(0));
                let kept = state.iter().zip(&reducer.identity);
                state = kept.map(|(&word, &none)| is_empty.select(graph.constant(none), word)).collect();
            }
            let finish_parameters = reducer.finish_parameters.iter().zip(&self.corrections);
            state.extend(
                finish_parameters.map(|(&total, &correction)| total_of(total, len, f64::from_bits(correction))),
            );
            let results = reducer.finish.call(graph, &state);
            let argument = |source: &Source| match *source {
                Source::StateWord(word) => results[word],
                Source::UserScalar(_) => len.cast(Type::I64),
                Source::Operand(word) => given[word],
                Source::Uniform(number) => given[self.accumulated() + number],
            };
            let mut outputs =
                self.after.function.call(graph, &self.after.sources.iter().map(argument).collect::<Vec<_>>());
            for (output, fill) in outputs.iter_mut().zip(self.fill.iter().flatten()) {
                let bits = output.bitcast(fill.ty.unsigned());
                *output = len.eq(len.pattern(0)).select(bits.pattern(fill.bits), bits).bitcast(fill.ty);
            }
            outputs
        })
    }
}

/// [`FinishParameter::value`], for a length that is known only when the kernel runs.
fn total_of(total: FinishParameter, len: Expr<'_>, correction: f64) -> Expr<'_> {
    let wide_correction = len.constant(Scalar::number(Type::F64, correction));
    let ty = match total {
        FinishParameter::Count(ty) => return len.cast(ty),
        FinishParameter::Correction => return wide_correction,
        FinishParameter::DegreesOfFreedom(ty) => ty,
    };
    let freedom = if (0.0..=SMALL_CORRECTION).contains(&correction) && correction.fract() == 0.0 {
        (len - len.pattern(correction as u64)).cast(ty)
    } else {
        len.cast(Type::F64) - wide_correction
    };
    let nan = freedom.number(f64::NAN);
    len.gt(len.pattern(0)).select(freedom.gt(freedom.number(0.0)).select(freedom, nan), nan).cast(ty)
}

/// The product of two complex numbers. `cross` may replace each term with the first one's imaginary part.
fn multiply<'g>(a: [Expr<'g>; 2], b: [Expr<'g>; 2], cross: impl Fn(Expr<'g>) -> Expr<'g>) -> Vec<Expr<'g>> {
    vec![a[0].fma(b[0], cross(-(a[1] * b[1]))), a[0].fma(b[1], cross(a[1] * b[0]))]
}

/// A real factor scales each part by itself, so that an infinite one does not make the other NaN.
fn scale<'g>(factor: &[Expr<'g>], value: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let &[re, im] = factor else { return vec![factor[0] * value[0]] };
    multiply([re, im], [value[0], value[1]], |term| im.eq(im.number(0.0)).select(im.number(-0.0), term))
}
