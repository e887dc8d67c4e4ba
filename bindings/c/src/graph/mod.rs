//! Fused expressions. They are numbers into a graph that owns them, so that C can nest calls and frees only one thing.

mod compile;
mod fold;
mod function;
mod gradients;
mod layers;
mod losses;
mod nodes;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use compile::*;
pub use fold::*;
use foldsmith::Expr;
pub use function::*;
pub use gradients::*;
pub use layers::*;
pub use losses::*;
pub use nodes::*;

use crate::arguments::{create, destroy, required};
use crate::layout::Layout;
use crate::status::{Failure, Result, Status, contained, ensure, failure, guard};
use crate::tensor::View;

const MAX_EXPRESSIONS: usize = 1 << 16;
/// Of a reducer's state or element, and of an array of results.
const MAX_WORDS: usize = 256;

/// Inputs, expressions over them, and outputs. It remembers its first failure, which compiling it then returns.
/// It has a lock of its own, so functions add to it through a const pointer.
#[derive(Default)]
pub struct Graph(Mutex<Contents>);

/// An expression of one graph. A function that fails returns `FOLDSMITH_NONE`.
pub type ExprId = u32;

/// No expression: an operand that is left out.
pub const FOLDSMITH_NONE: ExprId = 0;

#[derive(Default)]
pub(crate) struct Contents {
    expressions: Vec<Expr>,
    pub inputs: Vec<Layout>,
    pub outputs: Vec<Output>,
    failure: Option<Failure>,
}

pub(crate) struct Output {
    pub view: View,
    pub words: Vec<Expr>,
    pub is_written: bool,
}

impl Contents {
    /// The outputs of a graph over rows of unequal length, which the error calls `rows`.
    pub fn single_results(&self, rows: &str) -> Result<impl Iterator<Item = &Expr>> {
        let are_results = self.outputs.iter().all(|output| !output.is_written && output.words.len() == 1);
        ensure!(are_results, FOLDSMITH_ERROR_ARGUMENT, "each output of a graph over {rows} is a single result");
        Ok(self.outputs.iter().map(|output| &output.words[0]))
    }
}

impl Graph {
    /// The lock is never held while the host's code runs, since that builds on the same graph.
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unless something has failed.
    pub(crate) fn finished(&self) -> Result<MutexGuard<'_, Contents>> {
        let contents = self.contents();
        contents.failure.clone().map_or(Ok(contents), Err)
    }

    fn add(&self, expr: Expr) -> Result<ExprId> {
        let expressions = &mut self.contents().expressions;
        let has_room = expressions.len() < MAX_EXPRESSIONS;
        ensure!(has_room, FOLDSMITH_ERROR_ARGUMENT, "a graph has at most {MAX_EXPRESSIONS} expressions");
        expressions.push(expr);
        Ok(expressions.len() as ExprId)
    }

    fn get(&self, id: ExprId) -> Result<Expr> {
        let found = self.contents().expressions.get((id as usize).wrapping_sub(1)).cloned();
        found.ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "the graph has no expression {id}"))
    }

    fn optional(&self, id: ExprId) -> Result<Option<Expr>> {
        (id != FOLDSMITH_NONE).then(|| self.get(id)).transpose()
    }

    fn all(&self, ids: &[ExprId]) -> Result<Vec<Expr>> {
        ids.iter().map(|&id| self.get(id)).collect()
    }

    /// Stores a further result, if the caller wants it.
    fn hand_out(&self, place: Option<&mut ExprId>, expr: Expr) -> Result {
        place.map_or(Ok(()), |place| self.add(expr).map(|id| *place = id))
    }
}

/// Changes a graph. Once anything has failed, that failure is the one to report: later ones only follow from it.
fn edit(graph: Option<&Graph>, change: impl FnOnce(&Graph) -> Result) -> Status {
    guard(|| {
        let graph = required(graph, "graph")?;
        drop(graph.finished()?);
        contained(|| change(graph)).map_err(|failure| graph.contents().failure.get_or_insert(failure).clone())
    })
}

fn build(graph: Option<&Graph>, make: impl FnOnce(&Graph) -> Result<Expr>) -> ExprId {
    let mut id = FOLDSMITH_NONE;
    edit(graph, |graph| graph.hand_out(Some(&mut id), make(graph)?));
    id
}

/// Makes an empty graph.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_graph_new(graph: Option<&mut *mut Graph>) -> Status {
    create(graph, "graph", || Ok(Graph::default()))
}

/// Frees a graph, or nothing for NULL. Its kernels live on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_graph_free(graph: *mut Graph) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(graph) }
}
