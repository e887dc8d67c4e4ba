//! Finds instructions for a shuffle. What a permutation does depends on the length of the machine's register, not on
//! that of the part in use.

use foldsmith_jit::vector::{Pick, Shuffle, placed};

use super::emitter::Emitter;
use super::encode::{self, Destructive, P, Plain, Rearrange, Size, Whole, Z};
use super::memory::{Access, transfer_mask};
use super::{SPARE, VectorLength};

/// Where a lane of the result comes from, among the lanes of both operands, given how many one operand has.
type Origin = fn(usize, usize) -> usize;

const PERMUTATIONS: [(Plain, Origin); 6] = [
    (Plain::Trn1, |lane, lanes| lane % 2 * lanes + lane / 2 * 2),
    (Plain::Trn2, |lane, lanes| lane % 2 * lanes + lane / 2 * 2 + 1),
    (Plain::Zip1, |lane, lanes| lane % 2 * lanes + lane / 2),
    (Plain::Zip2, |lane, lanes| lane % 2 * lanes + lane / 2 + lanes / 2),
    (Plain::Uzp1, |lane, _| 2 * lane),
    (Plain::Uzp2, |lane, _| 2 * lane + 1),
];

/// How to carry out a shuffle. A pair of numbers says which of its arguments the instruction's operands are.
pub(super) enum ShuffleSteps {
    Permute(Plain, Size, [u8; 2]),
    /// One operand without this many first bytes, and then the other.
    Extract(u8, [u8; 2]),
    /// This many first bytes of one operand, and then the other.
    Splice(usize, [u8; 2]),
    Single(u8, Motion),
    /// Moves the bytes of each argument to their places. Those whose bit is set are then taken from the first.
    Blend([Motion; 2], u64),
}

/// How the bytes of one register get to their places.
#[derive(PartialEq)]
pub(super) enum Motion {
    Stay,
    Broadcast(Size, u8),
    Reverse(Size),
    RotateDown(u8),
    Table(Vec<u8>),
}

/// Tries the widest pieces first.
fn in_pieces<T>(shuffle: &Shuffle, find: impl Fn(Size, &[Option<Pick>]) -> Option<T>) -> Option<T> {
    Size::ALL.into_iter().rev().find_map(|size| find(size, &shuffle.pieces(size.bytes())?))
}

/// The arguments with which an instruction on two operands of `lanes` yields `picks`, if any do.
fn operands(picks: &[Option<Pick>], lanes: usize, origin: impl Fn(usize) -> usize) -> Option<[u8; 2]> {
    let mut sources = [None; 2];
    for (lane, pick) in placed(picks) {
        let (operand, index) = (origin(lane) / lanes, origin(lane) % lanes);
        if index != usize::from(pick.index) || *sources[operand].get_or_insert(pick.source) != pick.source {
            return None;
        }
    }
    let either = sources[0].or(sources[1])?;
    Some(sources.map(|source| source.unwrap_or(either)))
}

impl ShuffleSteps {
    pub fn new(shuffle: &Shuffle, length: VectorLength) -> Self {
        let permute = in_pieces(shuffle, |size, picks| {
            let lanes = length.bytes() / size.bytes();
            PERMUTATIONS.into_iter().find_map(|(op, origin)| {
                Some(Self::Permute(op, size, operands(picks, lanes, |lane| origin(lane, lanes))?))
            })
        });
        permute.unwrap_or_else(|| match [0, 1].map(|source| shuffle.uses(source)) {
            [true, true] => Self::joining(shuffle, length).unwrap_or_else(|| {
                let from_first = placed(&shuffle.0).map(|(byte, pick)| u64::from(pick.source == 0) << byte).sum();
                Self::Blend([0, 1].map(|source| Motion::new(shuffle, source, length)), from_first)
            }),
            [_, second] => Self::Single(second.into(), Motion::new(shuffle, second.into(), length)),
        })
    }

    /// For a run of bytes from one argument, and then the start of the other.
    fn joining(shuffle: &Shuffle, length: VectorLength) -> Option<Self> {
        let (byte, pick) = placed(&shuffle.0).last()?;
        let seam = byte.checked_sub(pick.index.into()).filter(|&seam| seam > 0)?;
        let whole = length.bytes();
        let after_skipping = |skipped: usize| {
            operands(&shuffle.0, whole, |byte| if byte < seam { skipped + byte } else { whole + byte - seam })
        };
        let extract = after_skipping(whole - seam).map(|sources| Self::Extract((whole - seam) as u8, sources));
        extract.or_else(|| after_skipping(0).map(|sources| Self::Splice(seam, sources)))
    }

    pub fn emit(&self, out: &mut Emitter, dst: Z, arguments: [Z; 2]) {
        let chosen = |sources: [u8; 2]| sources.map(|source| arguments[usize::from(source)]);
        // For an instruction that overwrites its first operand.
        let clear_of = |second: Z| if dst == second { SPARE } else { dst };
        match *self {
            Self::Permute(op, size, sources) => {
                let [a, b] = chosen(sources);
                out.put(encode::plain(op, size, dst, a, b));
            }
            Self::Extract(skipped, sources) => {
                let [a, b] = chosen(sources);
                out.starting_from(clear_of(b), a, encode::ext(clear_of(b), b, skipped));
                out.copy(dst, clear_of(b));
            }
            Self::Splice(kept, sources) => {
                let ([a, b], kept) = (chosen(sources), out.first_bytes(kept));
                out.starting_from(
                    clear_of(b),
                    a,
                    encode::destructive(Destructive::Splice, Size::B, clear_of(b), kept, b),
                );
                out.copy(dst, clear_of(b));
            }
            Self::Single(source, ref motion) => {
                let source = arguments[usize::from(source)];
                let moved = motion.emit(out, dst, source, clear_of(source));
                out.copy(dst, moved);
            }
            Self::Blend(ref motions, from_first) => {
                // An argument in `dst` either moves out first, or stays while the other takes the spare.
                let leader = usize::from(dst == arguments[1]);
                let (mut moved, mut free) = (arguments, SPARE);
                for source in [leader, 1 - leader].into_iter().filter(|&source| motions[source] != Motion::Stay) {
                    moved[source] = motions[source].emit(out, free, arguments[source], free);
                    free = dst;
                }
                let from_first = predicate(out, from_first);
                out.put(encode::sel(Size::B, dst, from_first, moved[0], moved[1]));
            }
        }
    }
}

/// Has a bit for each byte.
fn predicate(out: &mut Emitter, bits: u64) -> P {
    if bits.trailing_ones() == bits.count_ones() {
        return out.first_bytes(bits.count_ones() as usize).predicate();
    }
    // A load of a predicate reads up to 32 bytes.
    let place = out.constant([bits, 0, 0, 0].into_iter().flat_map(u64::to_le_bytes));
    let loaded = out.spare_predicate().predicate();
    transfer_mask(out, Whole::Ldr, loaded, place);
    loaded
}

impl Motion {
    fn new(shuffle: &Shuffle, source: u8, length: VectorLength) -> Self {
        let own = Shuffle(shuffle.0.iter().map(|pick| pick.filter(|pick| pick.source == source)).collect());
        let is = |picks: &[Option<Pick>], origin: &dyn Fn(usize) -> usize| {
            placed(picks).all(|(lane, pick)| origin(lane) == usize::from(pick.index))
        };
        let whole = length.bytes();
        let distance = placed(&own.0).next().map_or(0, |(byte, pick)| (whole + usize::from(pick.index) - byte) % whole);
        let rotates = is(&own.0, &|byte| (byte + distance) % whole);
        if rotates && distance == 0 {
            return Self::Stay;
        }
        let one_instruction = in_pieces(&own, |size, picks| {
            let (_, first) = placed(picks).next()?;
            let broadcast = is(picks, &|_| first.index.into()).then_some(Self::Broadcast(size, first.index));
            broadcast.or_else(|| is(picks, &|lane| whole / size.bytes() - 1 - lane).then_some(Self::Reverse(size)))
        });
        one_instruction.or(rotates.then_some(Self::RotateDown(distance as u8))).unwrap_or_else(|| {
            let index = |byte: usize| own.0.get(byte).copied().flatten().map_or(0, |pick| pick.index);
            Self::Table((0..length.bytes_in_use()).map(index).collect())
        })
    }

    /// Returns where the bytes are: in `dst`, unless they stay. `scratch` may be `dst`, but not `source`.
    fn emit(&self, out: &mut Emitter, dst: Z, source: Z, scratch: Z) -> Z {
        match *self {
            Self::Stay => return source,
            Self::Broadcast(size, lane) => out.put(encode::dup_lane(size, dst, source, lane)),
            Self::Reverse(size) => out.put(encode::rearrange(Rearrange::Rev, size, dst, source)),
            Self::RotateDown(bytes) => out.starting_from(dst, source, encode::ext(dst, source, bytes)),
            Self::Table(ref indices) => {
                let place = out.constant(indices.iter().copied());
                Access::of_bytes_in_use(out, place).load(out, scratch, false);
                out.put(encode::plain(Plain::Tbl, Size::B, dst, source, scratch));
            }
        }
        dst
    }
}
