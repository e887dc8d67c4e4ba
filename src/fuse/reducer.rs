//! Reducers of the user's own.

use std::fmt;
use std::sync::Arc;

use super::expr::{Kind, Reduction};
use super::{Expr, limits};

/// A reducer whose state is a tuple, or an array of any length up to 256.
///
/// It follows the order of `docs/numerics.md`, so it gives the same bits everywhere, provided that `join` is
/// associative and commutative up to rounding, and that joining `init` changes no bit.
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, Reducer};
///
/// let range = Reducer::new([f64::INFINITY, f64::NEG_INFINITY], |a, b| vec![a[0].min(&b[0]), a[1].max(&b[1])])
///     .finish(|state| vec![&state[1] - &state[0]]);
/// let x = Expr::input(0);
/// let kernel = Fuse::new().input(DType::F32, &[4]).result(&range.over([&x, &x])[0]).compile()?;
/// let mut width = [0f32];
/// kernel.call().input(&[3f32, -1., 7., 2.]).output(&mut width).run()?;
/// assert_eq!(width, [8.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Reducer {
    definition: ReducerFormulas,
    finish: Option<Arc<Finish>>,
}

type Finish = dyn Fn(&[Expr]) -> Vec<Expr> + Send + Sync;

/// The slots of `join` and `step` are the state, and then another state or the element.
#[derive(Clone, Hash)]
pub(super) struct ReducerFormulas {
    pub init: Vec<Expr>,
    pub join: Vec<Expr>,
    /// With the words in an element.
    pub step: Option<(usize, Vec<Expr>)>,
    pub in_any_order: bool,
}

impl ReducerFormulas {
    pub fn depth(&self) -> usize {
        let step = self.step.iter().flat_map(|(_, step)| step);
        self.init.iter().chain(&self.join).chain(step).map(Expr::depth).fold(0, usize::max)
    }
}

fn trace(state: usize, other: usize, function: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Vec<Expr> {
    if state.max(other) > limits::WORDS {
        return Vec::new();
    }
    let slots: Vec<Expr> = (0..state + other).map(|slot| Expr::new(Kind::Slot(slot), Vec::new())).collect();
    function(&slots[..state], &slots[state..])
}

impl Reducer {
    /// `init` is the state of no elements, and `join(earlier, later)` combines two states. An element is a state too,
    /// unless there is a [`step`](Self::step).
    ///
    /// A word of `init` that is a plain number takes its type from the element, with 64 bits for an integer; a cast
    /// gives it another. [`Fuse::compile`](crate::Fuse::compile) refuses an `init` that is wrong for any data, such as
    /// 1 for a sum or 0 for a product.
    pub fn new(init: impl IntoIterator<Item: Into<Expr>>, join: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Self {
        let init: Vec<Expr> = init.into_iter().take(limits::WORDS + 1).map(Into::into).collect();
        let join = trace(init.len(), init.len(), join);
        Self { definition: ReducerFormulas { init, join, step: None, in_any_order: false }, finish: None }
    }

    /// `step(state, element)` takes in an element of `words` values.
    pub fn step(mut self, words: usize, step: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Self {
        self.definition.step = Some((words, trace(self.definition.init.len(), words, step)));
        self
    }

    /// Turns the last state into the results. By default they are that state.
    pub fn finish(self, finish: impl Fn(&[Expr]) -> Vec<Expr> + Send + Sync + 'static) -> Self {
        Self { finish: Some(Arc::new(finish)), ..self }
    }

    /// Promises that no order of the elements changes a bit, as for counts and extremes. That allows faster loops.
    pub fn exact(mut self, exact: bool) -> Self {
        self.definition.in_any_order = exact;
        self
    }

    /// The results of reducing `element` over the reduced axes.
    pub fn over(&self, element: impl IntoIterator<Item: Into<Expr>>) -> Vec<Expr> {
        let element = element.into_iter().map(Into::into).collect();
        let state =
            Expr::words(Reduction::Own(Arc::new(self.definition.clone())), element, self.definition.init.len().max(1));
        self.finish.as_ref().map_or_else(|| state.clone(), |finish| finish(&state))
    }
}

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reducer").field("words", &self.definition.init.len()).finish_non_exhaustive()
    }
}
