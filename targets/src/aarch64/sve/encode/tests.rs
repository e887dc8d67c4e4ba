//! Every form, with low and high registers and the edges of its immediates, against capstone.

use std::fmt::Debug;

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64::ArchMode};

use super::*;

/// Each position meets all zeros and all ones, and no two are alike within a row.
const VECTORS: [[u8; 3]; 4] = [[0, 31, 10], [31, 21, 0], [10, 0, 31], [1, 16, 8]];
const PREDICATES: [[u8; 4]; 4] = [[0, 15, 5, 10], [15, 5, 10, 0], [5, 10, 0, 15], [10, 0, 15, 5]];
const GOVERNING: [u8; 4] = [0, 7, 2, 5];
const BASES: [(u8, &str); 4] = [(0, "x0"), (31, "sp"), (30, "x30"), (17, "x17")];

thread_local! {
    static CAPSTONE: Capstone = Capstone::new().arm64().mode(ArchMode::Arm).build().unwrap();
}

/// With every immediate in decimal, as capstone's choice of base depends on the value and on the instruction.
fn disassemble(word: Word) -> String {
    let text = CAPSTONE.with(|capstone| {
        let decoded = capstone.disasm_all(&word.0.to_le_bytes(), 0).unwrap();
        let inst = decoded.first().unwrap_or_else(|| panic!("{word:x?} is no instruction"));
        format!("{} {}", inst.mnemonic().unwrap(), inst.op_str().unwrap())
    });
    let in_decimal = |token: &str| match token.split_once("0x") {
        Some((before, digits)) => {
            let (digits, after) =
                digits.split_at(digits.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(digits.len()));
            format!("{before}{}{after}", u64::from_str_radix(digits, 16).unwrap())
        }
        None => token.to_owned(),
    };
    text.split(' ').map(in_decimal).collect::<Vec<_>>().join(" ").replace("{ ", "{").replace(" }", "}")
}

macro_rules! check {
    ($word:expr, $($text:tt)*) => { assert_eq!(disassemble($word), format!($($text)*)) };
}

fn name(of: impl Debug) -> String {
    format!("{of:?}").to_lowercase()
}

/// The sizes that an instruction has, each with its suffix.
fn sizes(mnemonic: &str) -> impl Iterator<Item = (Size, String)> + use<> {
    let has_no_bytes = mnemonic.starts_with('f') || mnemonic.contains("unpk");
    Size::ALL.into_iter().skip(has_no_bytes.into()).map(|size| (size, name(size)))
}

fn rows() -> impl Iterator<Item = ([u8; 3], u8, Governing)> {
    VECTORS.into_iter().zip(GOVERNING).map(|(vectors, g)| (vectors, g, Governing::new(P(g)).unwrap()))
}

fn in_vector_lengths(base: &str, offset: i64) -> String {
    if offset == 0 { format!("[{base}]") } else { format!("[{base}, #{offset}, mul vl]") }
}

fn edges(range: RangeInclusive<i64>) -> impl Iterator<Item = i64> {
    [*range.start(), -9, -1, 0, 1, 8, *range.end()].into_iter().filter(move |offset| range.contains(offset))
}

#[test]
fn unpredicated_operations() {
    for [d, a, b] in VECTORS {
        for (&op, m) in Plain::ALL.iter().map(|op| (op, name(op))) {
            for (size, t) in sizes(&m) {
                let first = if op == Plain::Tbl { format!("{{z{a}.{t}}}") } else { format!("z{a}.{t}") };
                check!(plain(op, size, Z(d), Z(a), Z(b)), "{m} z{d}.{t}, {first}, z{b}.{t}");
            }
        }
        for &op in Bitwise::ALL {
            check!(bitwise(op, Z(d), Z(a), Z(b)), "{} z{d}.d, z{a}.d, z{b}.d", name(op));
        }
        for (&op, m) in Rearrange::ALL.iter().map(|op| (op, name(op))) {
            for (size, t) in sizes(&m) {
                let from = name(Size::ALL[size as usize - usize::from(op != Rearrange::Rev)]);
                check!(rearrange(op, size, Z(d), Z(a)), "{m} z{d}.{t}, z{a}.{from}");
            }
        }
        for (size, t) in sizes("") {
            for (&op, amount) in ShiftBy::ALL.iter().flat_map(|op| (1..8 << size as u8).map(move |by| (op, by))) {
                check!(shift(op, size, Z(d), Z(a), amount), "{} z{d}.{t}, z{a}.{t}, #{amount}", name(op));
            }
        }
        for bytes in [0, 1, 7, 8, 128, 255] {
            check!(ext(Z(d), Z(b), bytes), "ext z{d}.b, z{d}.b, z{b}.b, #{bytes}");
        }
        check!(movprfx(Z(d), Z(a)), "movprfx z{d}, z{a}");
    }
}

#[test]
fn predicated_operations() {
    for (([d, a, b], g, active), [p, ..]) in rows().zip(PREDICATES) {
        for (&op, m) in Destructive::ALL.iter().map(|op| (op, name(op))) {
            let merges = if op == Destructive::Splice { "" } else { "/m" };
            for (size, t) in sizes(&m) {
                check!(destructive(op, size, Z(d), active, Z(b)), "{m} z{d}.{t}, p{g}{merges}, z{d}.{t}, z{b}.{t}");
            }
        }
        for (&op, m) in Merging::ALL.iter().map(|op| (op, name(op))) {
            for (size, t) in sizes(&m) {
                check!(merging(op, size, Z(d), active, Z(a)), "{m} z{d}.{t}, p{g}/m, z{a}.{t}");
            }
        }
        for (&op, m) in MultiplyAdd::ALL.iter().map(|op| (op, name(op))) {
            for (size, t) in sizes(&m) {
                check!(multiply_add(op, size, Z(d), active, Z(a), Z(b)), "{m} z{d}.{t}, p{g}/m, z{a}.{t}, z{b}.{t}");
            }
        }
        for (&op, m) in Comparison::ALL.iter().map(|op| (op, name(op))) {
            for (size, t) in sizes(&m) {
                check!(compare(op, size, P(p), active, Z(a), Z(b)), "{m} p{p}.{t}, p{g}/z, z{a}.{t}, z{b}.{t}");
            }
        }
        for (size, t) in sizes("") {
            check!(sel(size, Z(d), P(p), Z(a), Z(b)), "sel z{d}.{t}, p{p}, z{a}.{t}, z{b}.{t}");
        }
        for &op in Conversion::ALL {
            let types = name(op);
            let (from, to) = types.split_once("to").unwrap();
            let m = [("f", "fcvt"), ("i", "scvtf"), ("u", "ucvtf")].iter().find(|(kind, _)| from.starts_with(kind));
            let [from, to] = [from, to].map(|ty| name(Size::ALL[ty[1..].parse::<u8>().unwrap().ilog2() as usize - 3]));
            check!(convert(op, Z(d), active, Z(a)), "{} z{d}.{to}, p{g}/m, z{a}.{from}", m.unwrap().1);
        }
    }
}

#[test]
fn broadcasts() {
    for [d, a, _] in VECTORS {
        for (size, t) in sizes("") {
            check!(lane_numbers(size, Z(d)), "index z{d}.{t}, #0, #1");
            for x in [0, 16, 30] {
                check!(dup_integer(size, Z(d), X(x)), "mov z{d}.{t}, {}{x}", if size == Size::D { 'x' } else { 'w' });
            }
            check!(dup_lane(size, Z(d), Z(a), 0), "mov z{d}.{t}, {t}{a}");
            for lane in 1..64 >> size as u8 {
                check!(dup_lane(size, Z(d), Z(a), lane), "mov z{d}.{t}, z{a}.{t}[{lane}]");
            }
        }
    }
}

#[test]
fn constants() {
    // Capstone shows an immediate with or without its sign, so compare the bits that a register would get.
    let filled = |size: Size, bits: u64| bits.to_le_bytes()[..size.bytes()].repeat(8 / size.bytes());
    for ([d, ..], size) in VECTORS.into_iter().flat_map(|row| Size::ALL.map(|size| (row, size))) {
        let sign = 1i64 << (8 * size.bytes() - 1);
        for bits in [0, 1, -1, 127, -128, 128, 255, 256, 0x7f00, -0x8000, 0x3f80_0000, sign, sign.wrapping_sub(1)] {
            let text = disassemble(dup_constant(size, Z(d), bits as u64).unwrap());
            let (start, number) = text.split_once(", #").unwrap();
            let (start, suffix) = start.split_once('.').unwrap();
            assert!([format!("mov z{d}"), format!("dupm z{d}")].contains(&start.to_owned()), "{text}");
            let shown = Size::ALL.into_iter().find(|&size| name(size) == suffix).unwrap();
            assert_eq!(filled(shown, number.parse::<i128>().unwrap() as u64), filled(size, bits as u64), "{text}");
        }
        assert_eq!(dup_constant(size, Z(d), 0x1234).is_some(), size == Size::B);
    }
}

#[test]
fn predicates() {
    for [d, g, a, b] in PREDICATES {
        for &op in Logic::ALL {
            check!(logic(op, P(d), P(g), P(a), P(b)), "{} p{d}.b, p{g}/z, p{a}.b, p{b}.b", name(op));
        }
        check!(punpklo(P(d), P(a)), "punpklo p{d}.h, p{a}.b");
        for (size, t) in sizes("") {
            for lanes in (1..=8).chain([16, 32, 64]) {
                check!(ptrue(size, P(d), lanes).unwrap(), "ptrue p{d}.{t}, vl{lanes}");
            }
            assert_eq!([0, 9, 48].map(|lanes| ptrue(size, P(d), lanes)), [None; 3]);
            for x in [0, 17, 30] {
                check!(first_lanes(size, P(d), X(x)), "whilelt p{d}.{t}, xzr, x{x}");
            }
        }
    }
    assert_eq!(Governing::new(P(8)), None);
}

#[test]
fn loads_and_stores() {
    for ((([z, ..], g, active), (x, base)), [p, ..]) in rows().zip(BASES).zip(PREDICATES) {
        for (memory, m) in Size::ALL.into_iter().zip(["b", "h", "w", "d"]) {
            for (register, t) in sizes("").filter(|&(register, _)| register >= memory) {
                let (layout, s) = (Layout { memory, register }, if register > memory { "s" } else { "" });
                for (offset, at) in edges(PREDICATED_OFFSETS).map(|offset| (offset, in_vector_lengths(base, offset))) {
                    check!(ld1(layout, false, Z(z), active, X(x), offset), "ld1{m} {{z{z}.{t}}}, p{g}/z, {at}");
                    check!(ld1(layout, true, Z(z), active, X(x), offset), "ld1{s}{m} {{z{z}.{t}}}, p{g}/z, {at}");
                    check!(st1(layout, Z(z), active, X(x), offset), "st1{m} {{z{z}.{t}}}, p{g}, {at}");
                }
            }
            for offset in edges(SPLAT_OFFSETS) {
                let at = if offset == 0 { base.to_owned() } else { format!("{base}, #{}", offset << memory as u8) };
                check!(ld1r(memory, Z(z), active, X(x), offset), "ld1r{m} {{z{z}.{}}}, p{g}/z, [{at}]", name(memory));
            }
        }
        for (&op, offset) in Whole::ALL.iter().flat_map(|op| edges(WHOLE_OFFSETS).map(move |offset| (op, offset))) {
            let (m, at) = (name(op), in_vector_lengths(base, offset));
            check!(whole_vector(op, Z(z), X(x), offset), "{m} z{z}, {at}");
            check!(whole_predicate(op, P(p), X(x), offset), "{m} p{p}, {at}");
        }
    }
}

#[test]
#[should_panic(expected = "does not fit")]
fn a_number_beyond_its_field_is_refused() {
    let _ = dup_lane(Size::S, Z(0), Z(0), 16);
}
