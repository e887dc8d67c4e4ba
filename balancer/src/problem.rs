//! What the planner is told.

/// One axis of the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Axis {
    /// Its length, at least 1. For a dynamic axis, the upper bound.
    pub len: usize,
    /// Its stride in elements, or `None` on every axis of a row-major input.
    pub stride: Option<isize>,
    /// The same for the output. Reduced axes have none.
    pub output_stride: Option<isize>,
    /// Whether it is reduced.
    pub reduced: bool,
    /// Whether each call gives its length.
    pub dynamic: bool,
}

/// The size of a tuple, whose words are stored in separate columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuple {
    /// The number of words.
    pub words: usize,
    /// The bytes of the widest.
    pub word_bytes: usize,
}

impl Tuple {
    /// The size of them all.
    pub fn bytes(self) -> usize {
        self.words * self.word_bytes
    }
}

/// All that planning needs to know about a reducer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// An element.
    pub element: Tuple,
    /// An unfinished result.
    pub state: Tuple,
    /// Room for any tuple that the reducer works with.
    pub working: Tuple,
    /// The widest value in the innermost loop, in bytes.
    pub lane_bytes: usize,
    /// How often a block is looked at.
    pub passes: usize,
    /// Whether a rare block is looked at once more. That takes memory, and no time to speak of.
    pub retries: bool,
    /// The operations on each element, over all passes.
    pub element_cost: usize,
    /// The operations in a merge of two states.
    pub merge_cost: usize,
    /// Whether every order of the elements gives the same bits.
    pub exact: bool,
    /// Whether, besides, meeting an element again later changes nothing.
    pub idempotent: bool,
    /// Whether results depend on the elements' indices.
    pub positional: bool,
    /// Whether, along a row, only one of many blocks needs more than the first pass.
    pub ranks_blocks: bool,
    /// Whether taking in an element is the same as merging the state that it would have alone.
    pub steps_by_merging: bool,
}

impl Traits {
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
            retries: false,
            element_cost: self.merge_cost,
            positional: false,
            ranks_blocks: false,
            steps_by_merging: true,
            ..self
        }
    }
}

/// A reduction of a tensor that is not empty. Its number of elements and its span in bytes are below 2^56.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// The axes, outermost first.
    pub axes: &'a [Axis],
    /// Whether the reduced axes may be rearranged, even if that changes bits.
    pub memory_order: bool,
    /// The reducer.
    pub traits: Traits,
    /// Set if other arrays are read or written on the way. Loops then keep their own axes, and number their points.
    pub fusion: Option<Fusion>,
}

/// The work around a reducer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fusion {
    /// Whether the reducer's elements must be computed into a buffer first.
    pub maps: bool,
    /// The operations for each element, beside the reducer's.
    pub operations: usize,
    /// Whether something is stored for each element.
    pub writes: bool,
}

/// What there is to run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The most threads to use.
    pub threads: usize,
    /// The bytes in a vector register.
    pub vector_bytes: usize,
}
