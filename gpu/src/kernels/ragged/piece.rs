//! A team folds up to a block of the documented order, whose length is known only when the kernel runs.

use foldsmith_balancer::grid::tuning::HELD_WORDS;
use foldsmith_balancer::segments::SHORT_SPANS;
use foldsmith_balancer::{BLOCK, LANES};
use foldsmith_jit::reducer::{Pass, SAMPLES};
use foldsmith_jit::scalar::Type;

use super::Writer;
use super::entries::Wanted;
use crate::blocks::{Pairing, Team};
use crate::ir::{Tuple, Value, Variable};
use crate::kernels::block::sample_len;
use crate::kernels::passes::run_passes;

/// Yields the elements that are wanted, from a position in the piece on.
pub(super) type Fetch<'a, 'b> = dyn Fn(Value<'b>, &[Wanted<'b>]) -> Vec<Tuple<'b>> + 'a;

/// How a piece is dealt to a team: member `m` of `n` has the lanes `m`, `m + n` and so on.
#[derive(Clone, Copy)]
pub(super) struct Deal {
    pub team: Team,
    /// A power of two that the piece is no longer than.
    pub longest: usize,
    /// The elements that are taken in between two branches: a power of two, and at least one for each lane in use.
    pub stride: usize,
    /// Whether a short piece takes a branch that leaves out the lanes without an element. Those change no bit.
    pub has_short_path: bool,
}

impl Deal {
    /// For threads that take about `elements` between two branches.
    pub fn new(team: Team, longest: usize, elements: usize) -> Self {
        Self {
            team,
            longest,
            stride: (team.members * elements).max(LANES).min(longest),
            has_short_path: longest == BLOCK,
        }
    }
}

pub(super) struct Piece<'a, 'b> {
    /// A `U32`, which may be 0.
    pub len: Value<'b>,
    /// The entries of its row that come before it.
    pub before: Value<'b>,
    pub fetch: &'a Fetch<'a, 'b>,
}

impl<'b> Writer<'_, 'b> {
    /// The piece's state, which only the first member gets, and which means nothing if it is empty.
    pub(super) fn fold_piece(&self, deal: Deal, piece: &Piece<'_, 'b>) -> Tuple<'b> {
        let (b, ragged, team) = (self.b, &self.fold.ragged, deal.team);
        let fold = |pass: &Pass, context: &[Value<'b>]| {
            let (mut len, mut deal) = (piece.len, deal);
            if pass.is_sampled {
                len = sample_len(len, 0);
                deal.longest = deal.longest.min(SAMPLES[0]);
            }
            let own =
                |longest: usize| self.fold_lanes(pass, Deal { longest, ..deal }, context, &Piece { len, ..*piece });
            let short = SHORT_SPANS[0].max(team.members);
            let own = if deal.has_short_path && short < LANES {
                b.either(len.le(short), &b.constants(&pass.identity), || own(short), || own(deal.longest))
            } else {
                own(deal.longest)
            };
            team.reduce(b, Pairing::Halves, own, |lower, upper| b.call(&pass.join, &[lower, upper].concat()))
        };
        let close = |number: usize, fold: &[Value<'b>], context: &[Value<'b>]| {
            let block_info = [piece.len.bitcast(Type::I32), piece.before.resize(Type::I64)];
            b.call(&ragged.close(number), &[fold, context, &block_info].concat())
        };
        run_passes(b, team, &ragged.reducer.passes, b.truth(true), fold, close)
    }

    /// The join of this thread's lanes.
    fn fold_lanes(&self, pass: &Pass, deal: Deal, context: &[Value<'b>], piece: &Piece<'_, 'b>) -> Tuple<'b> {
        let (b, members, stride) = (self.b, deal.team.members, deal.stride.min(deal.longest));
        let (own, member) = (stride.min(LANES) / members, deal.team.member(b));
        let held = own.min(1 << (HELD_WORDS / pass.identity.len()).max(1).ilog2());
        let join = |lower: &[Value<'b>], upper: &[Value<'b>]| b.call(&pass.join, &[lower, upper].concat());
        let round = |round: usize| {
            let lanes = (round..own).step_by(own / held).map(|lane| lane * members);
            let offsets: Vec<usize> =
                (0..stride).step_by(LANES).flat_map(|step| lanes.clone().map(move |lane| step + lane)).collect();
            let step = |position: Value<'b>, mut folds: Vec<Tuple<'b>>| {
                let wanted: Vec<Wanted> =
                    offsets.iter().map(|&offset| (offset, (position + offset).lt(piece.len))).collect();
                for (number, (element, (offset, exists))) in
                    (piece.fetch)(position, &wanted).into_iter().zip(wanted).enumerate()
                {
                    let (fold, here) =
                        (&mut folds[number % held], pass.position.map(|ty| (position + offset).resize(ty)));
                    *fold = exists
                        .select_all(&b.call(&pass.step, &[fold, context, here.as_slice(), &element].concat()), fold);
                }
                folds
            };
            let identities = vec![b.constants(&pass.identity); held];
            if stride == deal.longest {
                return Pairing::Halves.join(step(member, identities), join);
            }
            let variables: Vec<Variable> = identities.concat().into_iter().map(|word| b.variable(word)).collect();
            let (position, folds) =
                (b.variable(member), || variables.chunks(pass.identity.len()).map(Variable::get_all).collect());
            b.repeat_while(
                || position.get().lt(piece.len),
                || {
                    Variable::set_all(&variables, &step(position.get(), folds()).concat());
                    position.set(position.get() + stride);
                },
            );
            Pairing::Halves.join(folds(), join)
        };
        Pairing::Halves.join((0..own / held).map(round).collect(), join)
    }
}
