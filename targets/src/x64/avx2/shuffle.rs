//! Finds a short sequence for a shuffle. Most instructions work within each 16-byte half of a register.

use foldsmith_jit::vector::{Pick, Shuffle, placed};

use super::by_hand::{VPBLENDD, vex};
use super::{SPARE, VECTOR_BYTES, Width, copy, encode};
use crate::x64::assembler::{Assembler, Source, x64};
use crate::x64::mnemonic::{self, ByImmediate, SECTION, Two, ZERO_BYTE};

const HALF: usize = SECTION;

/// How to do one pattern.
pub(super) struct ShuffleSteps {
    width: Width,
    steps: Steps,
}

enum Steps {
    /// Whole halves: the low and the high one of the result.
    Halves([Option<Pick>; 2]),
    /// An unpack of the argument with this number and the other.
    Unpack(Two, usize),
    /// Each argument's 32-bit words are put in place, and those of the second blended in by this mask.
    Words([Permutation; 2], u8),
    /// For each argument, `vpshufb` tables for its bytes that stay in their half, and for those that cross.
    Bytes([[Option<[u8; VECTOR_BYTES]>; 2]; 2]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Permutation {
    Unused,
    InPlace,
    WithinHalves(u8),
    Any([u8; 8]),
}

impl ShuffleSteps {
    pub fn new(shuffle: &Shuffle) -> Self {
        let width = Width::holding(shuffle.span());
        let halves = || shuffle.pieces(HALF).map(|halves| Steps::Halves([halves[0], halves.get(1).copied().flatten()]));
        let unpack = || mnemonic::unpack(shuffle).map(|(op, left)| Steps::Unpack(op, left));
        let steps = halves().or_else(unpack).or_else(|| words(shuffle)).unwrap_or_else(|| bytes(shuffle));
        Self { width, steps }
    }

    pub fn emit(&self, asm: &mut Assembler, dst: u8, args: [u8; 2]) {
        let width = self.width;
        // Whichever argument shares the result's register has to be used up first.
        let first = usize::from(args[1] == dst);
        match &self.steps {
            Steps::Halves(halves) => {
                move_halves(asm, dst, halves.map(|half| half.map(|pick| (args[usize::from(pick.source)], pick.index))))
            }
            Steps::Unpack(op, left) => encode::two(asm, *op, width, dst, args[*left], Source::Register(args[1 - left])),
            Steps::Words(permutations, _) if permutations.contains(&Permutation::Unused) => {
                let only = usize::from(permutations[0] == Permutation::Unused);
                let placed = permutations[only].emit(asm, width, dst, args[only]);
                copy(asm, dst, Source::Register(placed));
            }
            Steps::Words(permutations, from_second) => {
                let mut placed = args;
                placed[first] = permutations[first].emit(asm, width, dst, args[first]);
                placed[1 - first] = permutations[1 - first].emit(asm, width, SPARE, args[1 - first]);
                vex(asm, VPBLENDD, width, [dst, placed[0]], Source::Register(placed[1]), Some(*from_second));
            }
            Steps::Bytes(tables) => {
                let mut is_started = false;
                for side in [first, 1 - first] {
                    pick_bytes(asm, width, dst, args[side], &tables[side], &mut is_started);
                }
            }
        }
    }
}

fn move_halves(asm: &mut Assembler, dst: u8, halves: [Option<(u8, u8)>; 2]) {
    match halves {
        [None, None] => {}
        [Some((low, 0)), None] => copy(asm, dst, Source::Register(low)),
        [Some((low, _)), None] => x64!(asm; vextractf128 Rx(dst), Ry(low), 1),
        [Some((low, 0)), Some((high, 0))] => x64!(asm; vinsertf128 Ry(dst), Ry(low), Rx(high), 1),
        [low, Some((high, high_half))] => {
            let (low, low_half) = low.unwrap_or((high, 0));
            x64!(asm; vperm2f128 Ry(dst), Ry(low), Ry(high), (low_half | (2 + high_half) << 4) as i8);
        }
    }
}

fn words(shuffle: &Shuffle) -> Option<Steps> {
    let words = shuffle.pieces(4)?;
    let from = |source: u8| {
        let picks = placed(&words);
        picks.filter(move |(_, pick)| pick.source == source).map(|(position, pick)| (position, pick.index))
    };
    let permutation = |source: u8| {
        let mut indices = [0; 8];
        from(source).for_each(|(position, index)| indices[position] = index);
        let selectors =
            from(source).fold(0, |selectors, (position, index)| selectors | (index & 3) << (2 * (position & 3)));
        if from(source).next().is_none() {
            Permutation::Unused
        } else if from(source).all(|(position, index)| position == index.into()) {
            Permutation::InPlace
        } else if from(source)
            .all(|(position, index)| index == (position & 4) as u8 | selectors >> (2 * (position & 3)) & 3)
        {
            Permutation::WithinHalves(selectors)
        } else {
            Permutation::Any(indices)
        }
    };
    Some(Steps::Words([0, 1].map(permutation), from(1).fold(0, |mask, (position, _)| mask | 1 << position)))
}

impl Permutation {
    /// Returns the register that holds the words in their places: `dst`, unless they already were.
    fn emit(self, asm: &mut Assembler, width: Width, dst: u8, source: u8) -> u8 {
        match self {
            Self::Unused | Self::InPlace => return source,
            Self::WithinHalves(selectors) => {
                encode::by_immediate(asm, ByImmediate::Vpshufd, width, dst, source, selectors)
            }
            Self::Any(indices) => {
                let indices = asm.constant(indices.into_iter().flat_map(|index| u32::from(index).to_le_bytes()));
                copy(asm, SPARE, indices);
                x64!(asm; vpermps Ry(dst), Ry(SPARE), Ry(source));
            }
        }
        dst
    }
}

fn bytes(shuffle: &Shuffle) -> Steps {
    let mut tables = [[None; 2]; 2];
    for (position, pick) in shuffle.0.iter().enumerate() {
        let Some(Pick { source, index }) = *pick else { continue };
        let crosses = position / HALF != usize::from(index) / HALF;
        tables[usize::from(source)][usize::from(crosses)].get_or_insert([ZERO_BYTE; VECTOR_BYTES])[position] =
            index % HALF as u8;
    }
    Steps::Bytes(tables)
}

/// ORs the bytes that `source` gives into `dst`. Until `is_started`, `dst` holds nothing yet and may be `source`.
fn pick_bytes(
    asm: &mut Assembler,
    width: Width,
    dst: u8,
    source: u8,
    tables: &[Option<[u8; VECTOR_BYTES]>; 2],
    is_started: &mut bool,
) {
    let [staying, crossing] = tables.map(|table| table.map(|table| asm.constant(table)));
    let merge_spare = |asm: &mut Assembler| encode::two(asm, Two::Vpor, width, dst, dst, Source::Register(SPARE));
    let cross = |asm: &mut Assembler, into: u8, table: Source| {
        x64!(asm; vperm2i128 Ry(SPARE), Ry(source), Ry(source), 1);
        encode::two(asm, Two::Vpshufb, width, into, SPARE, table);
    };
    match (*is_started, staying, crossing) {
        (false, None, None) => return,
        (false, None, Some(table)) => cross(asm, dst, table),
        (false, Some(table), _) => {
            crossing.into_iter().for_each(|table| cross(asm, SPARE, table));
            encode::two(asm, Two::Vpshufb, width, dst, source, table);
            crossing.into_iter().for_each(|_| merge_spare(asm));
        }
        (true, ..) => {
            if let Some(table) = staying {
                encode::two(asm, Two::Vpshufb, width, SPARE, source, table);
                merge_spare(asm);
            }
            if let Some(table) = crossing {
                cross(asm, SPARE, table);
                merge_spare(asm);
            }
        }
    }
    *is_started = true;
}
