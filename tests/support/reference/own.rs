//! A user's own reducer, in the documented order.

use super::Reducer;
use super::order::{fold, reduce_runs};
use super::term::Term;
use super::value::Value;

/// States have a fixed size here, so that they can be copied.
pub const MOST_WORDS: usize = 9;

type State = [Value; MOST_WORDS];

/// The variables of `join` are the words of two states, and those of `step` the words of a state and of an element.
#[derive(Clone, Debug)]
pub struct OwnReducer {
    pub init: Vec<Term>,
    pub join: Vec<Term>,
    pub step: Option<Vec<Term>>,
}

impl OwnReducer {
    /// The last state of `elements`, which are a row-major array whose axes are the `runs`.
    pub fn reduce(&self, runs: &[usize], elements: &[&[Value]]) -> Vec<Value> {
        let state = if elements.is_empty() { self.start() } else { reduce_runs(self, runs, elements) };
        state[..self.init.len()].to_vec()
    }

    fn start(&self) -> State {
        self.apply(&self.init, &[], &[])
    }

    fn apply(&self, terms: &[Term], state: &[Value], other: &[Value]) -> State {
        let words = self.init.len();
        let variable = |number: usize| if number < words { state[number] } else { other[number - words] };
        std::array::from_fn(|word| terms.get(word).map_or(Value::Integer(0), |term| term.value(&variable)))
    }
}

impl Reducer<&[Value]> for OwnReducer {
    type State = State;

    fn reduce_block(&self, block: &[&[Value]]) -> State {
        let step = self.step.as_ref().unwrap_or(&self.join);
        fold(block, self.start(), |state, element| self.apply(step, &state, element), |a, b| self.merge(a, b))
    }

    fn merge(&self, a: State, b: State) -> State {
        self.apply(&self.join, &a, &b)
    }
}
