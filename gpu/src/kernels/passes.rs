//! Takes a team through a reducer's passes over one block.

use foldsmith_jit::reducer::Pass;
use foldsmith_jit::scalar::Scalar;

use crate::blocks::Team;
use crate::ir::{Builder, Tuple, Value};

/// Returns the block's state, which only the team's first member gets. A team may have several blocks side by side:
/// each tuple then holds theirs, one after the other.
///
/// `fold(pass, context)` leaves the fold of the whole block with the first member. `close(number, fold, context)`
/// closes the pass of that number. A team without a block, where `has_block` is false, never asks for a retry.
pub(super) fn run_passes<'b>(
    b: &'b Builder,
    team: Team,
    passes: &[Pass],
    has_block: Value<'b>,
    mut fold: impl FnMut(&Pass, &[Value<'b>]) -> Tuple<'b>,
    close: impl Fn(usize, &[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
) -> Tuple<'b> {
    let last = passes.iter().rposition(Pass::is_full).expect("some pass reads every element");
    let mut context = Tuple::new();
    for (number, pass) in passes[..last].iter().enumerate() {
        context = close(number, &team.broadcast(b, fold(pass, &context)), &context);
    }
    let folded = fold(&passes[last], &context);
    let state = close(last, &folded, &context);
    let Some(retry) = passes.get(last + 1) else { return state };

    let scales = state.chunks(retry.context.len()).flat_map(|state| retry.scale_words.iter().map(|&word| state[word]));
    let is_in_range =
        scales.fold(b.truth(true), |all, scale| all & scale.eq(b.constant(Scalar::number(scale.ty(), 1.0))));
    let again = || {
        let state = close(last, &team.broadcast(b, folded), &context);
        close(last + 1, &fold(retry, &state), &state)
    };
    b.either(team.any(b, has_block & team.member(b).eq(0) & !is_in_range), &state, again, || state.clone())
}
