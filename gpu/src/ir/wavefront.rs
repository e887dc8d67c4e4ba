//! The two moves among lanes that AMD's wavefronts have besides shuffles. The pattern of each is a constant.
//!
//! The meanings and the encodings are those of AMD's ISA manuals for CDNA 2 and 3 and for RDNA 3 and 4, under "DPP" and
//! "DS_SWIZZLE_B32". A *row* is 16 lanes, a *bank* is a quarter of a row, and a *quad* is any aligned 4 lanes.

const ROW: usize = 16;
const QUAD: usize = 4;
/// No swizzle leaves its group of this many lanes.
pub(crate) const SWIZZLED_LANES: usize = 32;

/// A move by Data Parallel Primitives. It is a modifier of an ordinary instruction, and so often costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp {
    /// Which lane each lane reads.
    pub pattern: DppPattern,
    /// A bit for each row. The lanes of a row whose bit is clear keep their old value, but can still be read.
    pub row_mask: u8,
    /// The same for each bank of every row.
    pub bank_mask: u8,
    /// Whether a lane without a source gets 0. If not, it keeps its old value.
    pub bound_control: bool,
}

/// The lane that each lane reads. "Left" moves values towards lane 0, and distances are from 1 to 15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum DppPattern {
    /// Lane `i` of each quad reads the lane at position `i`.
    Quad([u8; QUAD]),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    RowMirror,
    RowHalfMirror,
    // These move by one lane. They and the broadcasts exist only on CDNA, whose wavefronts have 64 lanes.
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    /// Each row reads the last lane of the row before it. Mask out row 0, for which the manuals define nothing.
    RowBroadcast15,
    /// Rows 2 and 3 read lane 31. Mask out the other two.
    RowBroadcast31,
    /// Each row reads this one of its lanes. It and `RowXor` exist only on RDNA, whose wavefronts have 32 lanes.
    RowShare(u8),
    /// Each lane reads the lane of its row whose number differs in these bits.
    RowXor(u8),
}

/// A move by `ds_swizzle_b32`. It goes through the crossbar of workgroup memory, but touches none of that memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Swizzle {
    /// As [`DppPattern::Quad`].
    Quad([u8; QUAD]),
    /// Of each 32 lanes, lane `i` reads lane `((i & and) | or) ^ xor`.
    Masks { and: u8, or: u8, xor: u8 },
}

/// A number in an instruction, which must fit its `bits`.
fn field(value: u8, bits: u8) -> u16 {
    assert!(value >> bits == 0, "{value} does not fit a field of {bits} bits");
    value.into()
}

fn quad_encoding(sources: [u8; QUAD]) -> u16 {
    sources.into_iter().rev().fold(0, |bits, source| bits << 2 | field(source, 2))
}

fn quad_source(sources: [u8; QUAD], lane: usize) -> usize {
    lane - lane % QUAD + usize::from(sources[lane % QUAD])
}

impl Dpp {
    /// A move that writes every lane, with 0 where there is no source. Compilers fold such a move into its user.
    pub fn of(pattern: DppPattern) -> Self {
        Self { pattern, row_mask: 0xf, bank_mask: 0xf, bound_control: true }
    }

    /// Whether the masks let `lane` be written.
    pub(crate) fn writes(self, lane: usize) -> bool {
        (self.row_mask >> (lane / ROW)) & (self.bank_mask >> (lane % ROW / QUAD)) & 1 == 1
    }
}

impl DppPattern {
    /// Whether GPUs with wavefronts of `size` have this pattern.
    pub fn exists_for(self, size: usize) -> bool {
        match self {
            Self::WaveShiftLeft | Self::WaveRotateLeft | Self::WaveShiftRight | Self::WaveRotateRight => size == 64,
            Self::RowBroadcast15 | Self::RowBroadcast31 => size == 64,
            Self::RowShare(_) | Self::RowXor(_) => size == 32,
            _ => true,
        }
    }

    /// The instruction's field `DPP_CTRL`.
    pub(crate) fn encoding(self) -> u16 {
        let distance = |lanes: u8| {
            assert_ne!(lanes, 0, "a row moves by at least one lane");
            field(lanes, 4)
        };
        match self {
            Self::Quad(sources) => quad_encoding(sources),
            Self::RowShiftLeft(lanes) => 0x100 | distance(lanes),
            Self::RowShiftRight(lanes) => 0x110 | distance(lanes),
            Self::RowRotateRight(lanes) => 0x120 | distance(lanes),
            Self::WaveShiftLeft => 0x130,
            Self::WaveRotateLeft => 0x134,
            Self::WaveShiftRight => 0x138,
            Self::WaveRotateRight => 0x13c,
            Self::RowMirror => 0x140,
            Self::RowHalfMirror => 0x141,
            Self::RowBroadcast15 => 0x142,
            Self::RowBroadcast31 => 0x143,
            Self::RowShare(lane) => 0x150 | field(lane, 4),
            Self::RowXor(bits) => 0x160 | field(bits, 4),
        }
    }

    /// The lane that `lane` reads in a wavefront of `size`, unless that is out of bounds.
    pub(crate) fn source(self, lane: usize, size: usize) -> Option<usize> {
        let (row, place) = (lane - lane % ROW, lane % ROW);
        let in_row = |place: usize| (place < ROW).then_some(row + place);
        match self {
            Self::Quad(sources) => Some(quad_source(sources, lane)),
            Self::RowShiftLeft(lanes) => in_row(place + usize::from(lanes)),
            Self::RowShiftRight(lanes) => in_row(place.checked_sub(lanes.into())?),
            Self::RowRotateRight(lanes) => in_row((place + ROW - usize::from(lanes)) % ROW),
            Self::RowMirror => Some(lane ^ (ROW - 1)),
            Self::RowHalfMirror => Some(lane ^ (ROW / 2 - 1)),
            Self::WaveShiftLeft => (lane + 1 < size).then_some(lane + 1),
            Self::WaveRotateLeft => Some((lane + 1) % size),
            Self::WaveShiftRight => lane.checked_sub(1),
            Self::WaveRotateRight => Some((lane + size - 1) % size),
            Self::RowBroadcast15 => row.checked_sub(1),
            Self::RowBroadcast31 => (lane > 31).then_some(31),
            Self::RowShare(source) => in_row(source.into()),
            Self::RowXor(bits) => in_row(place ^ usize::from(bits)),
        }
    }
}

impl Swizzle {
    /// The instruction's field `OFFSET`.
    pub(crate) fn encoding(self) -> u16 {
        match self {
            Self::Quad(sources) => 0x8000 | quad_encoding(sources),
            Self::Masks { and, or, xor } => field(xor, 5) << 10 | field(or, 5) << 5 | field(and, 5),
        }
    }

    /// The lane that `lane` reads.
    pub(crate) fn source(self, lane: usize) -> usize {
        match self {
            Self::Quad(sources) => quad_source(sources, lane),
            Self::Masks { and, or, xor } => lane - lane % SWIZZLED_LANES + usize::from(((lane as u8 & and) | or) ^ xor),
        }
    }
}
