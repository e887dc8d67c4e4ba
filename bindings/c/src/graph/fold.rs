//! Reducers of the host's own, traced through callbacks.

use std::ffi::c_void;

use foldsmith::{Expr, Reducer};

use super::{ExprId, FOLDSMITH_NONE, Graph, MAX_WORDS, edit};
use crate::arguments::{list, required};
use crate::status::{Result, Status, ensure};

/// Sets each word of `next` to an expression over `state` and `other`, which is a later state or an element.
pub type Combine = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        graph: *const Graph,
        state: *const ExprId,
        other: *const ExprId,
        next: *mut ExprId,
    ),
>;

/// No order of the elements changes a bit, as for counts and extremes. That allows faster loops.
pub const FOLDSMITH_FOLD_EXACT: u32 = 1;

/// Reduces `element` with a reducer of your own, and sets the `words` of `state`, 1 to 256, to its last state.
///
/// `init` is the state of no elements, and `join` combines two states. `step` takes in an element; if it is NULL, an
/// element is a state. Each is called once, before this returns. `flags` is 0 or `FOLDSMITH_FOLD_EXACT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_graph_fold(
    graph: Option<&Graph>,
    element: *const ExprId,
    element_words: usize,
    init: *const ExprId,
    words: usize,
    join: Combine,
    step: Combine,
    context: *mut c_void,
    flags: u32,
    state: *mut ExprId,
) -> Status {
    edit(graph, |graph| {
        ensure!(flags <= FOLDSMITH_FOLD_EXACT, FOLDSMITH_ERROR_ARGUMENT, "a fold has no flags {flags:#x}");
        ensure!(words > 0 && element_words > 0, FOLDSMITH_ERROR_ARGUMENT, "a state and an element need a word each");
        ensure!(!state.is_null(), FOLDSMITH_ERROR_ARGUMENT, "`state` is null");
        // SAFETY: the rule for pointers.
        let element = graph.all(unsafe { list(element, element_words, MAX_WORDS, "element") }?)?;
        // SAFETY: likewise.
        let init = graph.all(unsafe { list(init, words, MAX_WORDS, "init") }?)?;

        let mut outcome = Ok(());
        let mut traced = |combine, name, state: &[Expr], other: &[Expr]| {
            // SAFETY: likewise.
            let next = unsafe { trace(graph, combine, name, context, [state, other]) };
            next.map_err(|failure| outcome = Err(failure)).unwrap_or_default()
        };
        let mut reducer = Reducer::new(init, |earlier, later| traced(join, "join", earlier, later));
        if step.is_some() {
            reducer = reducer.step(element_words, |state, element| traced(step, "step", state, element));
        }
        outcome?;
        for (at, word) in reducer.exact(flags == FOLDSMITH_FOLD_EXACT).over(element).into_iter().enumerate() {
            let id = graph.add(word)?;
            // SAFETY: likewise: there are `words` results.
            unsafe { state.add(at).write_unaligned(id) };
        }
        Ok(())
    })
}

/// # Safety
/// `combine` must do what its type says, with this context.
unsafe fn trace(
    graph: &Graph,
    combine: Combine,
    name: &str,
    context: *mut c_void,
    arguments: [&[Expr]; 2],
) -> Result<Vec<Expr>> {
    let ids = |words: &[Expr]| words.iter().map(|word| graph.add(word.clone())).collect::<Result<Vec<_>>>();
    let (combine, state, other) = (required(combine, name)?, ids(arguments[0])?, ids(arguments[1])?);
    let mut next = vec![FOLDSMITH_NONE; state.len()];
    // SAFETY: the caller's promise.
    unsafe { combine(context, graph, state.as_ptr(), other.as_ptr(), next.as_mut_ptr()) };
    graph.all(&next).map_err(|failure| failure.of(name))
}
