//! Every form, as a disassembler that shares nothing with the encoder reads it.

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};

use super::Width::{self, Xmm, Ymm, Zmm};
use super::{Binary, Evex, Form, OnMasks, Outward, Unary};
use crate::x64::assembler::{Assembler, Source};
use crate::x64::avx512::forms;
use crate::x64::mnemonic::ByImmediate;

/// Each bit of a register's number is set in some and clear in others.
const REGISTERS: [u8; 7] = [0, 7, 8, 15, 16, 21, 31];
const IMMEDIATES: [u8; 5] = [0, 1, 0x7f, 0x80, 0xff];
/// Where the assembler puts the first constant after a single instruction.
const CONSTANT_ADDRESS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Register(u8),
    Memory(u8, i32),
    Constant(u64),
    Immediate(u8),
}

impl Operand {
    fn source(self, asm: &mut Assembler) -> Source {
        match self {
            Self::Register(number) => Source::Register(number),
            Self::Memory(base, offset) => Source::Memory { base, offset },
            _ => asm.constant([0; 64]),
        }
    }
}

/// Every base, and offsets at the edges of a one-byte displacement in every unit.
fn places() -> impl Iterator<Item = Operand> {
    let edges = (0..7).flat_map(|power| [-129, -128, -1, 1, 127, 128].map(|units| units << power));
    let offsets = edges.chain([63, 65, i32::MIN, i32::MAX]).zip((0..16).cycle());
    let simple = (0..16).flat_map(|base| [0, 64, 1 << 20].map(|offset| (offset, base)));
    offsets
        .chain(simple)
        .map(|(offset, base)| Operand::Memory(base, offset))
        .chain([Operand::Constant(CONSTANT_ADDRESS)])
}

/// The one instruction that `emit` makes, and its operands.
fn decode(emit: impl FnOnce(&mut Assembler)) -> (Instruction, Vec<Operand>) {
    let mut asm = Assembler::new();
    emit(&mut asm);
    let len = dynasmrt::DynasmApi::offset(&asm.ops).0;
    let found = Decoder::new(64, &asm.finish(), DecoderOptions::NONE).decode();
    assert!(found.is_invalid() || found.len() == len, "{found} is not {len} bytes long");
    assert_eq!(found.memory_index(), Register::None);
    let operand = |position| match found.op_kind(position) {
        OpKind::Register => Operand::Register(found.op_register(position).number() as u8),
        OpKind::Memory if found.is_ip_rel_memory_operand() => Operand::Constant(found.ip_rel_memory_address()),
        OpKind::Memory => Operand::Memory(found.memory_base().number() as u8, found.memory_displacement64() as i32),
        _ => Operand::Immediate(found.immediate8()),
    };
    (found, (0..found.op_count()).map(operand).collect())
}

fn mnemonic(found: &Instruction) -> String {
    format!("{:?}", found.mnemonic()).to_lowercase()
}

/// One use of a form.
#[derive(Clone, Copy, Debug)]
struct Case {
    width: Width,
    /// The operands that are always registers.
    registers: [u8; 2],
    flexible: Operand,
    mask: u8,
    zeroes: bool,
    immediate: Option<u8>,
}

/// The uses that the manual allows for the form of this name.
fn cases(name: &str) -> Vec<Case> {
    let is = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_lane_access = is(&["vpinsr", "vinsertps", "vpextr", "vextractps"]);
    let is_scalar = is_lane_access || is(&["vmovss", "vmovsd"]);
    let is_compare = is(&["vcmp", "vpcmp"]);
    let is_shift = is(&["vpsll", "vpsrl", "vpsra"]);
    let has_immediate = is_lane_access || is_compare || is_shift || is(&["vshuf", "vpternlog", "vcvtps2ph"]);
    let widths: &[Width] = match name {
        _ if is_scalar => &[Xmm],
        "vpermps" | "vshuff32x4" => &[Ymm, Zmm],
        _ => &[Xmm, Ymm, Zmm],
    };
    let flexibles: Vec<Operand> = match name {
        _ if is_scalar => places().collect(),
        _ if name.ends_with("_integer") => (0..16).map(Operand::Register).collect(),
        _ => places().chain(REGISTERS.map(Operand::Register)).collect(),
    };
    let mut cases = Vec::new();
    for (&width, &flexible) in widths.iter().flat_map(|width| flexibles.iter().map(move |it| (width, it))) {
        for (turn, &first) in REGISTERS.iter().enumerate() {
            let number = cases.len();
            let mask = if is_lane_access || is_shift { 0 } else { number as u8 % 8 };
            cases.push(Case {
                width,
                registers: [if is_compare { first % 8 } else { first }, REGISTERS[(turn + number / 7) % 7]],
                flexible,
                mask,
                zeroes: mask != 0 && !is_compare && number % 3 == 0,
                immediate: has_immediate.then_some(IMMEDIATES[number % 5]),
            });
        }
    }
    cases
}

impl Case {
    fn apply<S>(self, form: Form<S>) -> Evex<S> {
        let mut evex = form.at(self.width);
        if self.mask != 0 {
            evex = if self.zeroes { evex.zeroing(self.mask) } else { evex.masked(self.mask) };
        }
        self.immediate.into_iter().fold(evex, Evex::immediate)
    }

    fn check(self, name: &str, operands: &[Operand], emit: impl FnOnce(&mut Assembler, Source)) {
        let (found, found_operands) = decode(|asm| {
            let source = self.flexible.source(asm);
            emit(asm, source)
        });
        let context = format_args!("{name} {self:?} reads as {found}");
        // EVEX has these for two sizes of lanes, which only matters under a mask.
        let suffix = if ["vpand", "vpor", "vpxor"].contains(&name) { "d" } else { "" };
        assert_eq!(mnemonic(&found), name.split('_').next().unwrap().to_owned() + suffix, "{context}");
        let expected: Vec<_> = operands.iter().copied().chain(self.immediate.map(Operand::Immediate)).collect();
        assert_eq!(found_operands, expected, "{context}");
        let sizes = (0..found.op_count()).map(|position| found.op_register(position).size());
        assert_eq!(sizes.chain([found.memory_size().size()]).max(), Some(self.width.bytes()), "{context}");
        assert_eq!((found.op_mask().number() as u8, found.zeroing_masking()), (self.mask, self.zeroes), "{context}");
        assert!(!found.is_broadcast(), "{context}");
    }
}

fn named<S: Copy>(own: &[(&str, Form<S>)]) -> impl Iterator<Item = (String, Form<S>)> {
    own.iter().map(|&(name, form)| (name.to_lowercase(), form))
}

#[test]
fn unary_forms() {
    let shared = forms::ONES.iter().map(|&op| (format!("{op:?}").to_lowercase(), forms::one(op)));
    for (name, form) in shared.chain(named::<Unary>(forms::UNARY)) {
        for case @ Case { registers: [dst, _], flexible, .. } in cases(&name) {
            case.check(&name, &[Operand::Register(dst), flexible], |asm, a| case.apply(form).emit(asm, dst, a));
        }
    }
}

#[test]
fn binary_forms() {
    let shared = forms::TWOS.iter().map(|&op| (format!("{op:?}").to_lowercase(), forms::two(op)));
    for (name, form) in shared.chain(named::<Binary>(forms::BINARY)) {
        for case @ Case { registers: [dst, a], flexible, .. } in cases(&name) {
            let operands = [Operand::Register(dst), Operand::Register(a), flexible];
            case.check(&name, &operands, |asm, b| case.apply(form).emit(asm, dst, a, b));
        }
    }
}

#[test]
fn outward_forms() {
    for (name, form) in named::<Outward>(forms::OUTWARD) {
        for case @ Case { registers: [a, _], flexible, .. } in cases(&name) {
            let case = Case { zeroes: false, ..case };
            case.check(&name, &[flexible, Operand::Register(a)], |asm, dst| case.apply(form).emit(asm, dst, a));
        }
    }
}

#[test]
fn shifts() {
    use ByImmediate::*;
    for op in [Vpsllw, Vpslld, Vpsllq, Vpsrlw, Vpsrld, Vpsrlq, Vpsraw, Vpsrad, Vpsraq] {
        let name = format!("{op:?}").to_lowercase();
        for case @ Case { width, registers: [dst, _], flexible, immediate, .. } in cases(&name) {
            let emit = |asm: &mut Assembler, a| forms::shift(op).emit(asm, width, dst, a, immediate.unwrap());
            case.check(&name, &[Operand::Register(dst), flexible], emit);
        }
    }
}

#[test]
fn instructions_on_masks() {
    let check = |instruction: OnMasks, expected: String| {
        assert_eq!(decode(|asm| instruction.emit(asm)).0.to_string(), expected);
    };
    for (dst, a) in (0..8).flat_map(|dst| (0..8).map(move |a| (dst, a))) {
        for b in 0..8 {
            check(OnMasks::And(dst, a, b), format!("kandq k{dst},k{a},k{b}"));
            check(OnMasks::Or(dst, a, b), format!("korq k{dst},k{a},k{b}"));
            check(OnMasks::Xor(dst, a, b), format!("kxorq k{dst},k{a},k{b}"));
        }
        check(OnMasks::Load(dst, Source::Register(a)), format!("kmovq k{dst},k{a}"));
    }
    for mask in 0..8 {
        for (number, name) in [(0, "rax"), (7, "rdi"), (8, "r8"), (15, "r15")] {
            check(OnMasks::FromInteger(mask, number), format!("kmovq k{mask},{name}"));
            check(OnMasks::ToInteger(number, mask), format!("kmovq {name},k{mask}"));
        }
        for place in places() {
            let (load, operands) = decode(|asm| OnMasks::Load(mask, place.source(asm)).emit(asm));
            assert_eq!((mnemonic(&load), operands), ("kmovq".into(), vec![Operand::Register(mask), place]));
            let (store, operands) = decode(|asm| OnMasks::Store(place.source(asm), mask).emit(asm));
            assert_eq!((mnemonic(&store), operands), ("kmovq".into(), vec![place, Operand::Register(mask)]));
        }
    }
}
