//! The planner's input: a problem's axes and strides, the traits of its reducer, and the machine.

use crate::SymbolicSize;

/// One axis of a problem's points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// Its length, which is at least 1 at the bounds.
    pub len: SymbolicSize,
    /// Whether it is reduced.
    pub reduced: bool,
}

/// An array's stride along each axis, in elements. It is 0 along an axis over which the array is broadcast.
pub type Strides = Vec<SymbolicSize>;

/// The size of a tuple of numbers, such as an element or a state. In memory, each word of a tuple has its own array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuple {
    /// The number of words.
    pub words: usize,
    /// The size of the widest word, in bytes.
    pub word_bytes: usize,
}

impl Tuple {
    /// The bytes to reserve for one tuple. Every word counts as wide as the widest.
    pub fn bytes(self) -> usize {
        self.words * self.word_bytes
    }

    /// The smallest tuple that has room for either.
    pub fn covering(self, other: Self) -> Self {
        Self { words: self.words.max(other.words), word_bytes: self.word_bytes.max(other.word_bytes) }
    }
}

/// All that planning needs to know about a reducer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// The size of an element.
    pub element: Tuple,
    /// The size of a state, which is an unfinished result.
    pub state: Tuple,
    /// A size that has room for any tuple that the reducer works with.
    pub working: Tuple,
    /// The widest value in the innermost loop, in bytes.
    pub lane_bytes: usize,
    /// The number of passes over a block.
    pub passes: usize,
    /// Whether several of those read all of the block, and not just a sample.
    pub rereads: bool,
    /// Whether a block that is out of range gets one more pass. That is rare, so it costs scratch but almost no time.
    pub retries: bool,
    /// The operations on each element, over all passes.
    pub element_cost: usize,
    /// The operations in a merge of two states.
    pub merge_cost: usize,
    /// Whether every order of the elements gives the same bits.
    pub exact: bool,
    /// Whether the reducer is exact and, like max, gives the same result if an element is repeated.
    pub idempotent: bool,
    /// Whether results depend on the elements' indices.
    pub positional: bool,
    /// Whether the first pass can pick the one block of a row that needs the later passes, as it can for argmax.
    pub ranks_blocks: bool,
    /// Whether taking in an element is the same as merging the state that it would have alone.
    pub steps_by_merging: bool,
    /// Whether swapping the two sides of a join changes no bit.
    pub joins_commute: bool,
}

impl Traits {
    /// For work that reduces nothing. `lane_bytes` is the size of its widest value.
    pub fn elementwise(element_bytes: usize, lane_bytes: usize) -> Self {
        let [element, state] = [element_bytes, 1].map(|word_bytes| Tuple { words: 1, word_bytes });
        Self {
            element,
            state,
            working: state,
            lane_bytes,
            passes: 1,
            rereads: false,
            retries: false,
            element_cost: 0,
            merge_cost: 0,
            exact: true,
            idempotent: false,
            positional: false,
            ranks_blocks: false,
            steps_by_merging: true,
            joins_commute: true,
        }
    }

    /// The combined traits of two reducers that run one after the other over the same points, in the same layout.
    pub fn followed_by(self, later: Self) -> Self {
        Self {
            element: self.element,
            state: self.state.covering(later.state),
            working: self.working.covering(later.working),
            lane_bytes: self.lane_bytes.max(later.lane_bytes),
            passes: self.passes + later.passes,
            rereads: true,
            retries: self.retries || later.retries,
            element_cost: self.element_cost + later.element_cost,
            merge_cost: self.merge_cost + later.merge_cost,
            exact: self.exact && later.exact,
            idempotent: self.idempotent && later.idempotent,
            positional: self.positional || later.positional,
            ranks_blocks: false,
            steps_by_merging: self.steps_by_merging && later.steps_by_merging,
            joins_commute: self.joins_commute && later.joins_commute,
        }
    }

    /// Whether a pass hands a context to the next.
    pub(crate) fn has_contexts(self) -> bool {
        self.passes > 1 || self.retries
    }

    /// The traits of merging this reducer's states.
    pub(crate) fn over_states(self) -> Self {
        Self {
            element: self.state,
            lane_bytes: self.state.word_bytes,
            passes: 1,
            rereads: false,
            retries: false,
            element_cost: self.merge_cost,
            positional: false,
            ranks_blocks: false,
            steps_by_merging: true,
            ..self
        }
    }
}

/// One nest of loops over a space of points. The number of points and each array's span in bytes are below 2^56.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The axes, outermost first.
    pub axes: Vec<Axis>,
    /// The largest value of each variable that lengths and strides depend on. None is 0.
    pub bounds: Vec<usize>,
    /// Whether variables differ from call to call.
    pub is_dynamic: bool,
    /// The strides of the array whose layout decides the loops, which is usually the largest input.
    pub input: Strides,
    /// The strides of the first output.
    pub output: Strides,
    /// The strides of all arrays, `input` and `output` included. Two loops are joined only if every array allows it.
    pub operands: Operands,
    /// Whether the reduced axes may be rearranged, even if that changes bits.
    pub memory_order: bool,
    /// What is done at each point.
    pub work: Work,
    /// What the planner needs to know about the reducer.
    pub traits: Traits,
    /// The number of operations at each point, not counting the reducer's.
    pub operations: usize,
}

/// A problem's arrays, by when the loops touch them. One array may be in several lists.
#[derive(Clone, Debug, Default)]
pub struct Operands {
    /// Read to make the reducer's elements.
    pub mapped: Vec<Strides>,
    /// Read or written once for each result.
    pub per_result: Vec<Strides>,
    /// Read or written at each point of a row, once the row's results are known.
    pub revisited: Vec<Strides>,
}

impl Operands {
    /// The arrays that are read or written at every point.
    pub(crate) fn per_point(&self) -> Vec<&Strides> {
        self.mapped.iter().chain(&self.revisited).collect()
    }

    pub(crate) fn all(&self) -> Vec<&Strides> {
        self.per_point().into_iter().chain(&self.per_result).collect()
    }
}

/// What a problem does at each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The reducer reads the input's elements directly.
    Reduce,
    /// A map computes the reducer's elements from the operands.
    MapAndReduce,
    /// Like `MapAndReduce`, but later stages of the program use the row again while it is in cache or in registers.
    ReduceAndRevisit,
    /// Nothing is reduced: each point has results of its own.
    Elementwise,
}

/// The CPU that a plan is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The most threads to use.
    pub threads: usize,
    /// The bytes in a vector register.
    pub vector_bytes: usize,
}
