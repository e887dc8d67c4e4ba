//! Finds one permuting instruction for a shuffle, or else uses a table.

use foldsmith_jit::vector::{Pick, Shuffle, placed};

use super::memory::load_constant;
use super::{SPARE, VECTOR_BYTES, arranged, copy};
use crate::aarch64::assembler::{Assembler, a64};

/// How to do one pattern.
pub(super) enum ShuffleSteps {
    /// A permute of elements of this size, on the arguments with these numbers.
    Permute(Permute, usize, [usize; 2]),
    /// The 16 bytes from this one on, of the arguments with these numbers side by side.
    Extract(u32, [usize; 2]),
    /// Indices into the argument with this number.
    OneTable([u8; VECTOR_BYTES], usize),
    /// Indices into both.
    TwoTables([u8; VECTOR_BYTES]),
}

/// With 0 for the first form of each, and 1 for the second.
#[derive(Clone, Copy)]
pub(super) enum Permute {
    Transpose(usize),
    Zip(usize),
    Unzip(usize),
}

impl Permute {
    const ALL: [Self; 6] =
        [Self::Transpose(0), Self::Transpose(1), Self::Zip(0), Self::Zip(1), Self::Unzip(0), Self::Unzip(1)];

    /// Where `lane` comes from, among the `2 * lanes` of both operands.
    fn origin(self, lane: usize, lanes: usize) -> usize {
        match self {
            Self::Transpose(form) => (lane & 1) * lanes + (lane & !1) + form,
            Self::Zip(form) => (lane & 1) * lanes + form * lanes / 2 + lane / 2,
            Self::Unzip(form) => 2 * lane + form,
        }
    }
}

/// The arguments to give as operands, if `origin` then makes `picks`.
fn operands(picks: &[Option<Pick>], lanes: usize, origin: impl Fn(usize) -> usize) -> Option<[usize; 2]> {
    let mut operands = [None; 2];
    for (lane, pick) in placed(picks) {
        let (operand, index) = (origin(lane) / lanes, origin(lane) % lanes);
        if index != pick.index.into() || *operands[operand].get_or_insert(pick.source) != pick.source {
            return None;
        }
    }
    Some(operands.map(|source| source.unwrap_or(0).into()))
}

impl ShuffleSteps {
    pub fn new(shuffle: &Shuffle) -> Self {
        let permute = [8, 4, 2, 1].into_iter().find_map(|size| {
            let (picks, lanes) = (shuffle.pieces(size)?, VECTOR_BYTES / size);
            let fits = |permute: Permute| {
                Some(Self::Permute(permute, size, operands(&picks, lanes, |lane| permute.origin(lane, lanes))?))
            };
            Permute::ALL.into_iter().find_map(fits)
        });
        let extract =
            |first: usize| Some(Self::Extract(first as u32, operands(&shuffle.0, VECTOR_BYTES, |byte| first + byte)?));
        permute.or_else(|| (0..VECTOR_BYTES).find_map(extract)).unwrap_or_else(|| {
            let uses_both = shuffle.uses(0) && shuffle.uses(1);
            let index = |pick: Pick| pick.index + if uses_both { pick.source * VECTOR_BYTES as u8 } else { 0 };
            let indices = std::array::from_fn(|byte| shuffle.0.get(byte).copied().flatten().map_or(0, index));
            if uses_both { Self::TwoTables(indices) } else { Self::OneTable(indices, shuffle.uses(1).into()) }
        })
    }

    pub fn emit(&self, asm: &mut Assembler, dst: u8, args: [u8; 2]) {
        match *self {
            Self::Permute(permute, size, operands) => {
                let [a, b] = operands.map(|operand| args[operand]);
                match permute {
                    Permute::Transpose(0) => arranged!(asm, size, integers, trn1(dst, a, b)),
                    Permute::Transpose(_) => arranged!(asm, size, integers, trn2(dst, a, b)),
                    Permute::Zip(0) => arranged!(asm, size, integers, zip1(dst, a, b)),
                    Permute::Zip(_) => arranged!(asm, size, integers, zip2(dst, a, b)),
                    Permute::Unzip(0) => arranged!(asm, size, integers, uzp1(dst, a, b)),
                    Permute::Unzip(_) => arranged!(asm, size, integers, uzp2(dst, a, b)),
                }
            }
            Self::Extract(first, [a, b]) => a64!(asm; ext V(dst).B16, V(args[a]).B16, V(args[b]).B16, first),
            Self::OneTable(indices, table) => {
                load_constant(asm, SPARE[0], indices);
                a64!(asm; tbl V(dst).B16, {V(args[table]).B16 * 1}, V(SPARE[0]).B16);
            }
            Self::TwoTables(indices) => {
                SPARE.into_iter().zip(args).for_each(|(spare, arg)| copy(asm, spare, arg));
                load_constant(asm, dst, indices);
                a64!(asm; tbl V(dst).B16, {V(SPARE[0]).B16 * 2}, V(dst).B16);
            }
        }
    }
}
