//! Finds a short sequence for a shuffle. Without VBMI, single bytes only move within a 16-byte section of a register.

use arrayvec::ArrayVec;
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Pick, Shuffle, placed};

use super::encode::{Binary, Form, Width};
use super::forms::{self, *};
use super::{INDICES, SPARE, VECTOR_BYTES, copy};
use crate::x64::assembler::{Assembler, Source};
use crate::x64::mnemonic::{self, SECTION, Two, ZERO_BYTE};
use crate::x64::operands::table;

type Picks = ArrayVec<Option<Pick>, VECTOR_BYTES>;

/// How to do one pattern.
pub(super) struct ShuffleSteps {
    width: Width,
    steps: Steps,
}

#[expect(clippy::large_enum_variant, reason = "a kernel has only a few, and only while it is emitted")]
enum Steps {
    /// One instruction without a table, on the arguments with these numbers.
    Fixed(Form<Binary>, [u8; 2], Option<u8>),
    One(Route),
    /// Each gives some of the bytes, and zeros for the rest.
    Two([Route; 2]),
}

/// Brings bytes into their sections, and then, by a table for `vpshufb`, into their places.
struct Route {
    origin: Origin,
    table: Option<[u8; VECTOR_BYTES]>,
}

enum Origin {
    Argument(u8),
    /// Pieces of this type, from anywhere in either argument.
    Permutation(Type, Picks),
}

impl ShuffleSteps {
    pub fn new(shuffle: &Shuffle) -> Self {
        let width = Width::holding(shuffle.span());
        let only = |keep: &dyn Fn(usize, Pick) -> bool| {
            Shuffle(shuffle.0.iter().enumerate().map(|(byte, pick)| pick.filter(|&pick| keep(byte, pick))).collect())
        };
        let by_source = || {
            let [a, b] = [0, 1].map(|source| within_sections(&only(&|_, pick| pick.source == source)));
            Some(Steps::Two([a?, b?]))
        };
        // Half of a section's bytes lie in no more 16-bit pieces than it has room for.
        let by_parity = || {
            let half = |parity| gathering(&only(&|byte, _| byte % 2 == parity)).expect("there is room");
            Steps::Two([0, 1].map(half))
        };
        // The cheapest come first. On Skylake, permuting 16-bit pieces takes as long as two or three other shuffles.
        let steps = (in_place(shuffle).map(Steps::One))
            .or_else(|| fixed(shuffle, width))
            .or_else(|| within_sections(shuffle).or_else(|| permutation(shuffle, Type::U32)).map(Steps::One))
            .or_else(by_source)
            .or_else(|| permutation(shuffle, Type::U16).or_else(|| gathering(shuffle)).map(Steps::One))
            .unwrap_or_else(by_parity);
        Self { width, steps }
    }

    pub fn emit(&self, asm: &mut Assembler, dst: u8, args: [u8; 2]) {
        let width = self.width;
        match &self.steps {
            Steps::Fixed(form, sources, immediate) => {
                let [a, b] = sources.map(|source| args[usize::from(source)]);
                let instruction = immediate.map_or(form.at(width), |immediate| form.at(width).immediate(immediate));
                instruction.emit(asm, dst, a, Source::Register(b));
            }
            Steps::One(route) => route.emit(asm, width, dst, args),
            Steps::Two([first, second]) => {
                first.emit(asm, width, SPARE, args);
                second.emit(asm, width, dst, args);
                forms::two(Two::Vpor).at(width).emit(asm, dst, dst, Source::Register(SPARE));
            }
        }
    }
}

impl Route {
    fn emit(&self, asm: &mut Assembler, width: Width, dst: u8, args: [u8; 2]) {
        let in_sections = match &self.origin {
            Origin::Argument(source) => args[usize::from(*source)],
            Origin::Permutation(ty, picks) => {
                permute(asm, *ty, picks, width, dst, args);
                dst
            }
        };
        match self.table.map(|table| asm.constant(table)) {
            Some(table) => forms::two(Two::Vpshufb).at(width).emit(asm, dst, in_sections, table),
            None => copy(asm, width, dst, Source::Register(in_sections)),
        }
    }
}

fn permute(asm: &mut Assembler, ty: Type, picks: &Picks, width: Width, dst: u8, args: [u8; 2]) {
    let [of_one, over_indices, over_first] =
        if ty == Type::U32 { [VPERMPS, VPERMI2PS, VPERMT2PS] } else { [VPERMW, VPERMI2W, VPERMT2W] };
    let only = only_source(picks);
    let first = only.unwrap_or((args[1] == dst).into());
    let indices = table(asm, ty, VECTOR_BYTES, |piece| match picks.get(piece) {
        Some(Some(pick)) => u64::from(pick.index) + u64::from(pick.source ^ first) * (width.bytes() / ty.size()) as u64,
        _ => 0,
    });
    let [first, second] = [first, 1 - first].map(|source| args[usize::from(source)]);
    let (form, holder, a, b) = match only {
        Some(_) => (of_one, INDICES, INDICES, first),
        None if first == dst => (over_first, INDICES, INDICES, second),
        None => (over_indices, dst, first, second),
    };
    copy(asm, width, holder, indices);
    form.at(width).emit(asm, dst, a, Source::Register(b));
}

fn only_source(picks: &[Option<Pick>]) -> Option<u8> {
    (0..2).find(|&source| placed(picks).all(|(_, pick)| pick.source == source))
}

fn in_place(shuffle: &Shuffle) -> Option<Route> {
    let origin = Origin::Argument(only_source(&shuffle.0)?);
    placed(&shuffle.0).all(|(byte, pick)| byte == pick.index.into()).then_some(Route { origin, table: None })
}

fn fixed(shuffle: &Shuffle, width: Width) -> Option<Steps> {
    // This has no xmm form, but a single whole section would have been in place.
    let sections = || selecting(VSHUFF32X4, &shuffle.pieces(SECTION)?, width.bytes() / SECTION);
    let unpack =
        || mnemonic::unpack(shuffle).map(|(op, left)| Steps::Fixed(forms::two(op), [left as u8, 1 - left as u8], None));
    sections().or_else(unpack).or_else(|| selecting(VSHUFPS, &shuffle.pieces(4)?, 4))
}

/// For an instruction that rearranges every `group` of pieces alike, the low half from one argument and the high half
/// from either, by a field of its immediate for each piece.
fn selecting(form: Form<Binary>, pieces: &[Option<Pick>], group: usize) -> Option<Steps> {
    let (mut sources, mut selectors) = ([None; 2], [None; 4]);
    for (position, Pick { source, index }) in placed(pieces) {
        let (within, selector) = (position % group, index % group as u8);
        let fits = position / group == usize::from(index) / group
            && *sources[2 * within / group].get_or_insert(source) == source
            && *selectors[within].get_or_insert(selector) == selector;
        if !fits {
            return None;
        }
    }
    let fields = selectors.into_iter().rev().fold(0, |fields, field| fields << group.ilog2() | field.unwrap_or(0));
    // An argument that is not needed is not waited for.
    let any = sources[0].or(sources[1])?;
    Some(Steps::Fixed(form, sources.map(|source| source.unwrap_or(any)), Some(fields)))
}

fn within_sections(shuffle: &Shuffle) -> Option<Route> {
    let (origin, mut table) = (Origin::Argument(only_source(&shuffle.0)?), [ZERO_BYTE; VECTOR_BYTES]);
    for (byte, pick) in placed(&shuffle.0) {
        table[byte] = (byte / SECTION == usize::from(pick.index) / SECTION).then_some(pick.index % SECTION as u8)?;
    }
    Some(Route { origin, table: Some(table) })
}

fn permutation(shuffle: &Shuffle, ty: Type) -> Option<Route> {
    Some(Route { origin: Origin::Permutation(ty, shuffle.pieces(ty.size())?), table: None })
}

/// Collects in each section the pieces that hold its bytes, if there is room for them.
fn gathering(shuffle: &Shuffle) -> Option<Route> {
    [Type::U32, Type::U16].into_iter().find_map(|ty| {
        let (size, per_section) = (ty.size() as u8, SECTION / ty.size());
        let mut pieces: Picks = (0..VECTOR_BYTES / ty.size()).map(|_| None).collect();
        let mut table = [ZERO_BYTE; VECTOR_BYTES];
        for (byte, pick) in placed(&shuffle.0) {
            let piece = Pick { index: pick.index / size, ..pick };
            let section = &mut pieces[byte / SECTION * per_section..][..per_section];
            let slot = section.iter_mut().position(|slot| *slot.get_or_insert(piece) == piece)?;
            table[byte] = slot as u8 * size + pick.index % size;
        }
        Some(Route { origin: Origin::Permutation(ty, pieces), table: Some(table) })
    })
}
