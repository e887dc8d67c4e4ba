//! The kernel for offsets that have not been analysed or checked. Each row gets a *slice* of a subgroup.

use foldsmith_balancer::BLOCK;
use foldsmith_balancer::segments::{SHORT_SPANS, THREADS};
use foldsmith_jit::scalar::Type;

use super::Writer;
use super::entries::{Entries, Wanted, rebased};
use super::piece::{Deal, Piece};
use crate::blocks::{Lanes, Pairing};
use crate::ir::{Array, Tuple, Value, Variable};

/// A row of several blocks keeps a stack of states in the slots of its own entries, which are always enough.
pub const ENTRIES_PER_SLOT: usize = BLOCK / 2;
/// The status word when no row is bad.
const ALL_IS_WELL: usize = u32::MAX as usize;

impl<'b> Writer<'_, 'b> {
    pub(super) fn slices(&self, offsets: Array<'b>, status: Array<'b>, entries: &Entries<'b>, width: usize) {
        let (b, team, threads) = (self.b, self.team(width, self.fold.across), width * self.fold.across);
        let row = self.as_index(self.group) * (THREADS / threads) + self.as_index(b.thread().div_rem(threads).0);
        let (exists, is_first) = (row.lt(self.sizes.rows), team.member(b).eq(0));
        let [(start, start_is_within), (end, end_is_within)] = [0, 1].map(|further| {
            rebased(offsets.load(row, further, 1, exists).get(0), self.sizes.base, self.sizes.entries + 1)
        });
        let is_sound = exists & start_is_within & end_is_within & start.le(end);
        let len = is_sound.select(end - start, 0);
        let is_bad = b.variable(!is_sound | (b.truth(self.fold.ragged.needs_entries()) & len.eq(0)));

        let [done, depth] = [(); 2].map(|()| b.variable(len.number(0)));
        let state: Vec<Variable> = self.identity().into_iter().map(|word| b.variable(word)).collect();
        b.repeat_while(
            || self.anywhere(done.get().lt(len)),
            || {
                let before = done.get().min(len);
                let fetch = |position, wanted: &[Wanted<'b>]| {
                    let (elements, has_bad_index) =
                        entries.load(self, start + before + self.as_index(position), wanted);
                    is_bad.set(is_bad.get() | has_bad_index);
                    elements
                };
                let piece = Piece { len: (len - before).min(BLOCK).resize(Type::U32), before, fetch: &fetch };
                let own = self.fold_piece(Deal::new(team, BLOCK, SHORT_SPANS[0]), &piece);
                b.when(is_first & before.lt(len), || {
                    Variable::set_all(&state, &own);
                    let stack = start.div_rem(ENTRIES_PER_SLOT).0;
                    b.when(!len.le(BLOCK), || self.push(&state, stack, depth, before, (len - before).le(BLOCK)));
                });
                done.set(done.get() + BLOCK);
            },
        );
        self.finish(row, len, &Variable::get_all(&state), exists & is_first);
        let reports = exists & is_bad.get() & self.sizes.reports.eq(1);
        status.store(b.thread().number(0), 0, &[row.min(ALL_IS_WELL - 1).resize(Type::U32)], reports);
    }

    /// Merges the state of the block that starts at entry `before` with the subtrees on the stack that it completes,
    /// and pushes the result. A row's last block is merged with the whole stack instead, and is not pushed.
    fn push(
        &self,
        state: &[Variable<'b>],
        stack: Value<'b>,
        depth: Variable<'b>,
        before: Value<'b>,
        is_last: Value<'b>,
    ) {
        let (b, number) = (self.b, self.b.variable(before.div_rem(BLOCK).0));
        b.repeat_while(
            || !depth.get().eq(0) & (is_last | (number.get() & 1).eq(1)),
            || {
                depth.set(depth.get() - 1);
                let earlier = self.load_slot(stack + depth.get(), b.truth(true));
                Variable::set_all(state, &self.merged(&earlier, &Variable::get_all(state)));
                number.set(number.get() >> 1);
            },
        );
        self.store_slot(stack + depth.get(), &Variable::get_all(state), !is_last);
        depth.set(depth.get() + 1);
    }

    /// Whether a condition holds in any of the threads that must stay together.
    fn anywhere(&self, condition: Value<'b>) -> Value<'b> {
        let b = self.b;
        if self.only_shuffles() {
            return Lanes::whole(b).any(condition);
        }
        let (all, own) = (self.team(THREADS, 1), vec![condition.select(b.thread().number(1), 0)]);
        let any: Tuple = all.reduce(b, Pairing::Halves, own, |one, other| vec![one[0] | other[0]]);
        all.broadcast(b, any)[0].eq(1)
    }
}
