//! Reducers that users define with expressions. Lowering turns each into the JIT's type of the same name.

use std::fmt;
use std::sync::Arc;

use super::expr::{Kind, Reduction};
use super::{Expr, limits};

/// A user-defined reducer. Its state consists of 1 to 256 values, called *words*, each with its own type.
///
/// It combines elements in the order of `docs/numerics.md`, so it gives the same bits everywhere. That requires `join`
/// to be associative and commutative up to rounding, and joining a state with `init` to change none of its bits.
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

/// A user's reducer, traced into expressions. In `join` and `step`, the first `Slot`s are the words of the state. The
/// remaining ones are the other state in `join`, and the element in `step`.
#[derive(Clone, Hash)]
pub(super) struct ReducerFormulas {
    pub init: Vec<Expr>,
    pub join: Vec<Expr>,
    /// The number of words in an element, and the expressions for the next state.
    pub step: Option<(usize, Vec<Expr>)>,
    pub in_any_order: bool,
}

impl ReducerFormulas {
    pub fn depth(&self) -> usize {
        let step = self.step.iter().flat_map(|(_, step)| step);
        self.init.iter().chain(&self.join).chain(step).map(Expr::depth).fold(0, usize::max)
    }
}

/// Calls `function` on placeholders for `state` words and `other` words. Past the limit it returns nothing, and
/// lowering reports the error.
fn trace(state: usize, other: usize, function: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Vec<Expr> {
    if state.max(other) > limits::WORDS {
        return Vec::new();
    }
    let slots: Vec<Expr> = (0..state + other).map(|slot| Expr::new(Kind::Slot(slot), Vec::new())).collect();
    function(&slots[..state], &slots[state..])
}

impl Reducer {
    /// Creates a reducer. `init` is the state of no elements, and `join(earlier, later)` combines two states. Unless a
    /// [`step`](Self::step) is set, each element is treated as a state and joined.
    ///
    /// A plain number in `init` takes its type from the element, except that an integer has 64 bits. Cast the number to
    /// choose another type. [`Fuse::compile`](crate::Fuse::compile) refuses an `init` that would be wrong whatever the
    /// data, such as 1 for a sum or 0 for a product.
    pub fn new(init: impl IntoIterator<Item: Into<Expr>>, join: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Self {
        let init: Vec<Expr> = init.into_iter().take(limits::WORDS + 1).map(Into::into).collect();
        let join = trace(init.len(), init.len(), join);
        Self { definition: ReducerFormulas { init, join, step: None, in_any_order: false }, finish: None }
    }

    /// Sets how an element is added to a state: `step(state, element)` returns the next state. An element consists of
    /// `words` values.
    pub fn step(mut self, words: usize, step: impl FnOnce(&[Expr], &[Expr]) -> Vec<Expr>) -> Self {
        self.definition.step = Some((words, trace(self.definition.init.len(), words, step)));
        self
    }

    /// Sets the function that turns a row's final state into its results. By default the results are the words of that
    /// state.
    pub fn finish(self, finish: impl Fn(&[Expr]) -> Vec<Expr> + Send + Sync + 'static) -> Self {
        Self { finish: Some(Arc::new(finish)), ..self }
    }

    /// Promises that the result has the same bits in any order of the elements, as a count or a maximum does. The
    /// compiler may then use faster loops.
    pub fn exact(mut self, exact: bool) -> Self {
        self.definition.in_any_order = exact;
        self
    }

    /// Reduces `element`, which has an expression for each of its words, over the reduced axes. Returns an expression
    /// for each result.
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
