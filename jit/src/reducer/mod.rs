//! Reducers as data. A reducer knows nothing of vectors, threads or GPUs.
//!
//! A run of elements is cut into blocks. Each [`Pass`] folds a whole block, and what it learns is the *context* of the
//! next pass over the same block: the block's maximum, say, before its exponentials are summed. The last pass yields
//! the block's *state*. States [`merge`](Reducer::merge) pairwise, and the last one is [`finish`](Reducer::finish)ed.

mod compose;
pub mod extreme;
pub mod logic;
pub mod logsumexp;
mod monoid;
pub mod norm;
pub mod position;
pub mod product;
pub mod range;
pub mod skip_nan;
pub mod staggered;
pub mod sum;
mod traits;
pub mod variance;
mod whole;

pub use compose::Factor;
use monoid::Monoid;

use crate::scalar::{Expr, Function, Graph, Scalar, Type};

// Positions in an exact block have 16 bits, and its sums of narrow integers 32.
const _: () = assert!(foldsmith_balancer::tuning::EXACT_BLOCK_BYTES <= 4096);

/// The types that a caller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReducerTypes {
    /// The type of the elements.
    pub input: Type,
    /// The type of the results.
    pub output: Type,
}

impl ReducerTypes {
    /// The type in which inexact arithmetic is done.
    fn accumulator(self) -> Type {
        if self.input.computed_in() == Type::F32 && self.output != Type::F64 { Type::F32 } else { Type::F64 }
    }

    /// Whether a sum of squares of the elements can overflow or underflow the accumulator.
    fn squares_can_leave_range(self) -> bool {
        self.input.is_float() && self.input.max_exponent() == self.accumulator().max_exponent()
    }
}

/// The lengths of the sample that a pass may take of a block, longest first.
pub const SAMPLES: [usize; 3] = [64, 8, 1];

/// How many of a block's `len` elements a pass looks at.
pub fn looked_at(len: usize, is_sampled: bool) -> usize {
    SAMPLES.into_iter().find(|&sample| is_sampled && sample <= len).unwrap_or(len)
}

/// One look at a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pass {
    /// What a lane starts from. Joining it to a fold must change no bit of a result.
    pub identity: Vec<Scalar>,
    /// The types of what the previous pass found out about the block.
    pub context: Vec<Type>,
    /// The type of an element's position in its block, if `step` wants it.
    pub position: Option<Type>,
    /// Whether only the start of the block is looked at: the longest of [`SAMPLES`] that it has.
    pub is_sampled: bool,
    /// Not empty if this is a [retry](range): the last pass, whose context is the block's state so far. These words of
    /// that state hold scales. While all are 1, `close` returns the state whatever the fold, so a target may skip the
    /// folding.
    pub scale_words: Vec<usize>,
    /// `(fold, context, position, element) -> fold`
    pub step: Function,
    /// `(fold of the lower lanes, fold of the upper lanes) -> fold`
    pub join: Function,
    /// `(fold, context, block_info) ->` the next context, or the state.
    pub close: Function,
}

/// What a parameter of [`Pass::step`] stands for. The numbers count words within each tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Parameter {
    Fold(usize),
    Context(usize),
    Position,
    Element(usize),
}

impl Pass {
    /// What the parameter of `step` at `position` stands for.
    pub fn parameter(&self, position: usize) -> Parameter {
        let Some(position) = position.checked_sub(self.identity.len()) else { return Parameter::Fold(position) };
        let Some(position) = position.checked_sub(self.context.len()) else { return Parameter::Context(position) };
        position.checked_sub(self.position.is_some().into()).map_or(Parameter::Position, Parameter::Element)
    }

    /// Whether only blocks that are out of range need this pass.
    pub fn is_retry(&self) -> bool {
        !self.scale_words.is_empty()
    }

    /// Whether the pass reads all elements of all blocks.
    pub fn is_full(&self) -> bool {
        !self.is_sampled && !self.is_retry()
    }

    /// The types of the fold.
    pub fn fold_types(&self) -> Vec<Type> {
        self.identity.iter().map(|value| value.ty).collect()
    }

    /// The types of an element.
    pub fn element_types(&self) -> &[Type] {
        &self.step.parameters()[self.identity.len() + self.context.len() + usize::from(self.position.is_some())..]
    }

    /// The size of the widest value in a loop over this pass, which decides how many lanes fit a vector. Such a loop
    /// joins as well as steps, and may load words that the step leaves to another pass.
    pub fn widest(&self) -> usize {
        let loaded = self.step.parameters().iter().map(|ty| ty.size());
        loaded.fold(self.step.widest().max(self.join.widest()), usize::max)
    }

    /// Whether `close` changes the fold at all.
    pub fn needs_closing(&self) -> bool {
        !self.close.is_identity() || self.close.results().len() != self.identity.len()
    }
}

/// Something known about a block without looking at its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockInfo {
    /// The number of its elements, as a float.
    Count(Type),
    /// The row-major index of its first element among the reduced axes.
    FirstIndex,
    /// The difference in that index between neighbouring elements.
    IndexStep,
}

impl BlockInfo {
    /// The type of the value.
    pub fn ty(self) -> Type {
        if let Self::Count(ty) = self { ty } else { Type::I64 }
    }
}

/// Something that `finish` needs to know about the whole reduction, rounded to the given float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FinishParameter {
    /// The number of elements of each result.
    Count(Type),
    /// That number less the caller's correction, or NaN if nothing is left.
    DegreesOfFreedom(Type),
    /// The caller's correction as an f64, for a reducer that counts its own elements.
    Correction,
}

impl FinishParameter {
    /// The value for `count` elements.
    pub fn value(self, count: usize, correction: f64) -> Scalar {
        let freedom = count as f64 - correction;
        match self {
            Self::Count(ty) => Scalar::number(ty, count as f64),
            Self::Correction => Scalar::number(Type::F64, correction),
            Self::DegreesOfFreedom(ty) => {
                Scalar::number(ty, if count > 0 && freedom > 0.0 { freedom } else { f64::NAN })
            }
        }
    }
}

/// Those states, of one word, whose bits within `mask` are all zero, or else those where they are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decided {
    /// Of the state's type.
    pub mask: Scalar,
    /// Which of the two.
    pub if_zero: bool,
}

/// A complete definition of a reduction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reducer {
    /// The passes over each block, in order.
    pub passes: Vec<Pass>,
    /// The last parameters of each [`Pass::close`].
    pub block_info: Vec<BlockInfo>,
    /// The state of no elements. Merging it on either side must change no bit of a result.
    pub identity: Vec<Scalar>,
    /// `(earlier state, later state) -> state`
    pub merge: Function,
    /// The last parameters of `finish`.
    pub finish_parameters: Vec<FinishParameter>,
    /// `(state, finish_parameters) -> results`
    pub finish: Function,
    /// Whether any order of the elements, in blocks of up to 4096 bytes or 512 elements, gives the same bits.
    pub exact: bool,
    /// Whether it is exact, and meeting an element again later changes nothing.
    pub idempotent: bool,
    /// Whether swapping the two sides of a join changes no bit. A user's join need only commute up to rounding.
    pub joins_commute: bool,
    /// Set if the first word of the first pass's context is a signed rank as wide as an element, and among consecutive
    /// blocks the first of highest rank decides the result. The other blocks then need no further pass.
    pub ranks_blocks: bool,
    /// The states after which no element can change the result.
    pub decided: Option<Decided>,
    /// A pass that gives the same results as all of `passes`, with more work for each element but less than they take
    /// where no block can be skipped. Each of its lanes must meet its elements in order.
    pub in_one_pass: Option<Pass>,
}

impl Reducer {
    /// The types of the state.
    pub fn state_types(&self) -> Vec<Type> {
        self.identity.iter().map(|value| value.ty).collect()
    }

    /// The same reducer with [`in_one_pass`](Self::in_one_pass) for its passes, if it has that.
    pub fn with_one_pass(&self) -> Option<Self> {
        Some(Self { passes: vec![self.in_one_pass.clone()?], ranks_blocks: false, in_one_pass: None, ..self.clone() })
    }

    /// The reducer whose elements are this one's states, for the outer runs of a reduction.
    pub fn over_states(&self) -> Self {
        let pass = Pass {
            identity: self.identity.clone(),
            context: Vec::new(),
            position: None,
            is_sampled: false,
            scale_words: Vec::new(),
            step: self.merge.clone(),
            join: self.merge.clone(),
            close: Function::identity(&self.state_types()),
        };
        Self { passes: vec![pass], block_info: Vec::new(), ranks_blocks: false, in_one_pass: None, ..self.clone() }
    }
}

/// Traces a function of two tuples of `types`.
fn pairwise(types: &[Type], body: impl for<'g> FnOnce(&[Expr<'g>], &[Expr<'g>]) -> Vec<Expr<'g>>) -> Function {
    Function::new(&types.repeat(2), |_, both| body(&both[..types.len()], &both[types.len()..]))
}

fn constants<'g>(graph: &'g Graph, values: &[Scalar]) -> Vec<Expr<'g>> {
    values.iter().map(|&value| graph.constant(value)).collect()
}
