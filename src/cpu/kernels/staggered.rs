//! The kernels of a [staggered band](foldsmith_balancer::Stagger).

use foldsmith_balancer::tuning::STREAMS;
use foldsmith_balancer::{Access, LANES, PADDING};
use foldsmith_jit::loops::{Kernel, Map, Operand, Role};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::reducer::staggered::Staggered;
use foldsmith_jit::scalar::Function;

use crate::cpu::{KernelId, KernelList};

/// A tile of these kernels has a column for each row of the band, and a row for each place in a group.
pub(in crate::cpu) struct StaggeredKernels {
    /// Makes the records. `Input` counts the index of each row's first element, and `Context` the places.
    pub start: KernelId,
    /// Each takes in so many groups of `Input`, the most first. `Context` is the records, and `Extra` counts the groups.
    pub steps: [(KernelId, usize); 2],
    /// From the folds that all places have left, as the sources of `Input`, to a state for each column.
    pub close: KernelId,
    pub fold_words: usize,
    /// The size of each word of a state.
    pub state_sizes: Vec<usize>,
}

impl StaggeredKernels {
    pub fn new(list: &mut KernelList, reducer: &Reducer, alignment: usize, prefetches: bool) -> Self {
        let (functions, fold_words) = (Staggered(reducer), reducer.passes[0].identity.len());
        let packed = |role, words| Operand::exact(role, words, Access::CONTIGUOUS);
        let counter = |role, access| Operand { is_coordinate: true, ..Operand::exact(role, 1, access) };
        let mut add = |name, function: Function, inputs| {
            let outputs = vec![packed(Role::Output, function.results().len())];
            list.add(name, Kernel::Map(Map { function, inputs, outputs, most_lanes: PADDING }))
        };
        let counters = vec![counter(Role::Input, Access::Strided), counter(Role::Context, Access::BROADCAST)];
        Self {
            start: add("start", functions.start(), counters),
            steps: [STREAMS, (alignment / LANES).clamp(1, STREAMS)].map(|groups| {
                let elements = Operand { sources: groups, prefetches_ahead: prefetches, ..packed(Role::Input, 1) };
                let records = Operand::scratch(Role::Context, 2 * fold_words + 1);
                let inputs = vec![elements, records, counter(Role::Extra, Access::BROADCAST)];
                (add("fold", functions.step(groups, alignment), inputs), groups)
            }),
            close: add(
                "close",
                functions.close(),
                vec![Operand { sources: LANES, ..Operand::scratch(Role::Input, fold_words) }],
            ),
            fold_words,
            state_sizes: reducer.identity.iter().map(|word| word.ty.size()).collect(),
        }
    }
}
