//! Prints a kernel as PTX. Float arithmetic carries `.rn`, which also forbids fusing it, and never `.ftz` or `.approx`.

use std::fmt::Write;

use foldsmith_jit::scalar::{Binary, Compare, Operation, Shift, Type, Unary};

use crate::ir::{Access, Atomic, Inst, Kernel, Op, Reg, Subgroups};

/// The name of the kernel in its module.
pub const ENTRY: &str = "foldsmith";
/// What kernels must be built with.
pub const SUBGROUPS: Subgroups = Subgroups::Of(32);

/// The oldest GPUs that the text is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Architecture {
    /// Turing.
    Sm75 = 75,
    /// Ampere, with a maximum that keeps NaN.
    Sm80 = 80,
    /// Hopper, where a launch can be set up while the one before it runs.
    Sm90 = 90,
}

/// The module's text. Its arguments are a device pointer for each buffer, and then the parameters. A table is one
/// argument.
pub fn print(kernel: &Kernel, architecture: Architecture) -> String {
    let buffers = (0..kernel.buffers.len()).map(|number| format!(".param .b64 buffer{number}"));
    let (single, table) = kernel.parameters.split_at(kernel.parameters.len() - kernel.table_len);
    let table = (!table.is_empty()).then(|| format!(".param .align 8 .b64 table[{}]", table.len()));
    let parameters =
        single.iter().enumerate().map(|(number, ty)| format!(".param .b{} parameter{number}", ty.bits())).chain(table);
    let (arguments, count) = (buffers.chain(parameters).collect::<Vec<_>>().join(", "), kernel.registers.len());
    assert!(kernel.cluster == 0 || architecture >= Architecture::Sm90, "older GPUs have no clusters");
    let version = if architecture >= Architecture::Sm90 { "8.0" } else { "7.8" };
    let cluster = match kernel.cluster {
        0 => String::new(),
        size => format!(".explicitcluster\n.reqnctapercluster {size}, 1, 1\n"),
    };
    let resident = kernel.least_resident.map_or(String::new(), |least| format!(".minnctapersm {least}\n"));
    let text = format!(
        ".version {version}\n.target sm_{}\n.address_size 64\n\n.visible .entry {ENTRY}({arguments})\n.maxntid {}, 1, 1\n{cluster}{resident}{{\n",
        architecture as u8, kernel.threads
    );
    let mut printer = Printer { kernel, architecture, text, labels: 0, has_gathered: false };
    emit!(printer, ".reg .pred %p<{count}>, %nan; .reg .b16 %half; .reg .b32 %r<{count}>, %word");
    emit!(printer, ".reg .b64 %d<{count}>, %base<{}>, %address", kernel.buffers.len());
    if kernel.shared_words > 0 {
        emit!(printer, ".shared .align 16 .b32 shared[{}]", kernel.shared_words);
    }
    for number in 0..kernel.buffers.len() {
        emit!(printer, "ld.param.b64 %base{number}, [buffer{number}]; cvta.to.global.u64 %base{number}, %base{number}");
    }
    if architecture >= Architecture::Sm90 {
        emit!(printer, "griddepcontrol.launch_dependents; griddepcontrol.wait");
    }
    printer.block(&kernel.body);
    printer.wait_for_gatherers();
    printer.text + "  ret;\n}\n"
}

macro_rules! emit {
    ($printer:ident, $($text:tt)*) => {{
        let _ = writeln!($printer.text, "  {};", format_args!($($text)*));
    }};
}
use emit;

struct Printer<'a> {
    kernel: &'a Kernel,
    architecture: Architecture,
    text: String,
    labels: usize,
    /// Whether the cluster's other workgroups may still be reading this one's memory.
    has_gathered: bool,
}

/// The suffix of arithmetic on a type.
fn numeric(ty: Type) -> String {
    format!(
        "{}{}",
        if ty.is_float() {
            'f'
        } else if ty.is_signed() {
            's'
        } else {
            'u'
        },
        ty.bits()
    )
}

/// The suffix of operations on its bits.
fn raw(ty: Type) -> String {
    if ty == Type::Mask { "pred".to_owned() } else { format!("b{}", ty.bits()) }
}

impl Printer<'_> {
    fn name(&self, reg: Reg) -> String {
        let class = match self.kernel.registers[reg].size() {
            8 => 'd',
            4 => 'r',
            _ => 'p',
        };
        format!("%{class}{reg}")
    }

    fn list(&self, regs: &[Reg]) -> String {
        regs.iter().map(|&reg| self.name(reg)).collect::<Vec<_>>().join(", ")
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn place(&mut self, label: &str) {
        let _ = writeln!(self.text, "{label}:");
    }

    fn block(&mut self, body: &[Inst]) {
        body.iter().for_each(|inst| self.statement(inst));
    }

    fn statement(&mut self, inst: &Inst) {
        match inst {
            Inst::Set { dst, op, args } => self.set(*dst, *op, args),
            Inst::Load { words, access } => {
                // If a skipped load leaves its register undefined, ptxas 13.0 reuses it for a later load of that address under
                // another guard.
                words.iter().filter(|_| access.guard.is_some()).for_each(|word| emit!(self, "mov.b32 %r{word}, 0"));
                let (guard, form, address, words) = self.access(access, words);
                if self.kernel.buffers[access.buffer].atomic == Some(Atomic::Counts) {
                    return emit!(self, "atom.global.add.u32 {words}, {address}, 1");
                }
                // Up to 3% faster on an H200. Without the second part, rows of bf16 are 1.2 times slower.
                let hint =
                    if self.kernel.buffers[access.buffer].is_streamed { ".L1::no_allocate.L2::128B" } else { "" };
                emit!(self, "{guard}ld.global{hint}.{form} {words}, {address}");
            }
            Inst::Store { words, access } => {
                let (guard, form, address, words) = self.access(access, words);
                let name = if self.kernel.buffers[access.buffer].atomic == Some(Atomic::KeepsLeast) {
                    "red.global.min"
                } else {
                    "st.global"
                };
                emit!(self, "{guard}{name}.{form} {address}, {words}");
            }
            Inst::LoadShared { words, index, offset } => {
                let (address, (vector, words)) = (self.shared_address(*index, *offset), self.vector(words));
                emit!(self, "ld.shared.{vector}b32 {words}, {address}");
            }
            Inst::StoreShared { words, index, offset } => {
                let (address, (vector, words)) = (self.shared_address(*index, *offset), self.vector(words));
                emit!(self, "st.shared.{vector}b32 {address}, {words}");
            }
            Inst::Barrier => emit!(self, "bar.sync 0"),
            Inst::ClusterGather { words, received } => self.gather_from_cluster(words, received),
            // To save registers, ptxas moves loads down to their uses, past barriers too, but not past a trap.
            Inst::Issue => {
                // Each has a condition of its own, which no earlier one rules out.
                self.labels += 1;
                emit!(self, "mov.u32 %word, %ctaid.y; setp.eq.u32 %nan, %word, {}; @%nan trap", self.labels);
            }
            Inst::If { condition, then, otherwise } => {
                let (other, end) = (self.label(), self.label());
                emit!(self, "@!%p{condition} bra {other}");
                self.block(then);
                emit!(self, "bra {end}");
                self.place(&other);
                self.block(otherwise);
                self.place(&end);
            }
            Inst::While { head, condition, body } => {
                let (start, end) = (self.label(), self.label());
                self.place(&start);
                self.block(head);
                emit!(self, "@!%p{condition} bra {end}");
                self.block(body);
                emit!(self, "bra {start}");
                self.place(&end);
            }
        }
    }

    fn gather_from_cluster(&mut self, words: &[Reg], received: &[Reg]) {
        self.wait_for_gatherers();
        let offered = format!("offered{}", self.label());
        emit!(self, ".shared .align 4 .b32 {offered}[{}]", words.len());
        emit!(self, "mov.u32 %word, %tid.x; setp.eq.u32 %nan, %word, 0");
        for (number, word) in words.iter().enumerate() {
            emit!(self, "@%nan st.shared.b32 [{offered}+{}], %r{word}", 4 * number);
        }
        emit!(self, "barrier.cluster.arrive.release; barrier.cluster.wait.acquire");
        // The first word's register is free until it is loaded, which comes last.
        let (address, size) = (received[0], self.kernel.cluster);
        emit!(self, "setp.lt.u32 %nan, %word, {size}; mov.u32 %r{address}, {offered}");
        emit!(self, "@%nan mapa.shared::cluster.u32 %r{address}, %r{address}, %word");
        for (number, word) in received.iter().enumerate().rev() {
            if number > 0 {
                emit!(self, "mov.b32 %r{word}, 0");
            }
            emit!(self, "@%nan ld.shared::cluster.b32 %r{word}, [%r{address}+{}]", 4 * number);
        }
        emit!(self, "barrier.cluster.arrive.release");
        self.has_gathered = true;
    }

    /// A workgroup must not end while another reads its memory, nor arrive at the cluster's barrier twice in a row.
    fn wait_for_gatherers(&mut self) {
        if std::mem::take(&mut self.has_gathered) {
            emit!(self, "barrier.cluster.wait.acquire");
        }
    }

    /// Computes the address, and returns the guard, the form, the address and the registers.
    fn access(&mut self, access: &Access, words: &[Reg]) -> (String, String, String, String) {
        let Access { buffer, index, offset, bytes, guard } = *access;
        let unit = self.kernel.buffers[buffer].unit;
        let multiply = if self.kernel.registers[index] == Type::U32 { "mad.wide.u32" } else { "mad.lo.u64" };
        let index = self.name(index);
        emit!(self, "{multiply} %address, {index}, {unit}, %base{buffer}");
        let (vector, words) = self.vector(words);
        let form = format!("{vector}u{}", 8 * bytes.min(4));
        let guard = guard.map(|guard| format!("@%p{guard} ")).unwrap_or_default();
        (guard, form, format!("[%address+{}]", offset as usize * unit), words)
    }

    /// The prefix of an access to these registers, and the registers as its operand.
    fn vector(&self, words: &[Reg]) -> (String, String) {
        match words.len() {
            1 => (String::new(), self.list(words)),
            count => (format!("v{count}."), format!("{{{}}}", self.list(words))),
        }
    }

    fn shared_address(&mut self, index: Reg, offset: u32) -> String {
        emit!(self, "mov.u32 %word, shared; mad.lo.u32 %word, %r{index}, 4, %word");
        format!("[%word+{}]", 4 * offset)
    }

    fn set(&mut self, dst: Reg, op: Op, args: &[Reg]) {
        let (ty, dst, all) = (self.kernel.registers[dst], self.name(dst), self.list(args));
        let bits = raw(ty);
        match op {
            Op::Constant(value) if ty == Type::Mask => emit!(self, "mov.pred {dst}, {}", u8::from(value != 0)),
            Op::Constant(value) => emit!(self, "mov.{bits} {dst}, {value:#x}"),
            Op::Parameter(number) => emit!(self, "ld.param.{bits} {dst}, [parameter{number}]"),
            Op::TableWord => {
                emit!(self, "mov.u64 %address, table; mad.wide.u32 %address, {all}, 4, %address");
                emit!(self, "ld.param.b32 {dst}, [%address]");
            }
            Op::Thread => emit!(self, "mov.u32 {dst}, %tid.x"),
            Op::Group => emit!(self, "mov.u32 {dst}, %ctaid.x"),
            Op::SubgroupSize => emit!(self, "mov.u32 {dst}, WARP_SZ"),
            Op::Copy => emit!(self, "mov.{bits} {dst}, {all}"),
            Op::Apply(operation) => self.apply(operation, ty, &dst, args),
            Op::Divide => emit!(self, "div.{} {dst}, {all}", numeric(ty)),
            Op::Join => emit!(self, "mov.b64 {dst}, {{{all}}}"),
            Op::FromHalf => emit!(self, "cvt.u16.u32 %half, {all}; cvt.f32.f16 {dst}, %half"),
            Op::ToHalf => emit!(self, "cvt.rn.f16.f32 %half, {all}; cvt.u32.u16 {dst}, %half"),
            Op::ConvertFloat8 { from, to } => self.convert_float8(from, to, &dst, args),
            Op::ToBf16Pair if self.architecture >= Architecture::Sm90 => {
                emit!(self, "cvt.rn.bf16x2.f32 {dst}, %r{}, %r{}", args[1], args[0]);
                // That gives 0x7fff for any NaN. No number is above our own NaN, as a signed integer.
                emit!(
                    self,
                    "mov.b32 %word, {:#x}; min.s16x2 {dst}, {dst}, %word",
                    Type::BF16.canonical_nan() * 0x1_0001
                );
            }
            Op::ToBf16Pair => emit!(self, "mov.b32 {dst}, %r{}", args[2]),
            Op::Shuffle => emit!(self, "shfl.sync.idx.b32 {dst}, {all}, 31, 0xffffffff"),
            Op::Dpp(_) | Op::Swizzle(_) => unreachable!("a kernel for PTX has no wavefronts"),
            Op::Ballot(0) => emit!(self, "vote.sync.ballot.b32 {dst}, {all}, 0xffffffff"),
            Op::Ballot(_) => emit!(self, "mov.u32 {dst}, 0"),
            Op::AnyThread => emit!(self, "bar.red.or.pred {dst}, 0, {all}"),
        }
    }

    fn apply(&mut self, operation: Operation, ty: Type, dst: &str, args: &[Reg]) {
        let (first, all) = (self.kernel.registers[args[0]], self.list(args));
        let (number, bits, rounding) = (numeric(ty), raw(ty), if ty.is_float() { ".rn" } else { "" });
        let word = |op: &dyn std::fmt::Debug| format!("{op:?}").to_lowercase();
        let name = match operation {
            Operation::Unary(Unary::Not) => format!("not.{bits}"),
            Operation::Unary(Unary::Sqrt) => format!("sqrt.rn.{number}"),
            Operation::Unary(op) => format!("{}.{}", word(&op), numeric(if ty.is_float() { ty } else { ty.signed() })),
            Operation::Binary(op @ (Binary::And | Binary::Or | Binary::Xor)) => format!("{}.{bits}", word(&op)),
            Operation::Binary(op @ (Binary::Min | Binary::Max)) if ty.is_float() => {
                return self.extreme(&word(&op), ty, dst, &all);
            }
            Operation::Binary(Binary::Mul) if !ty.is_float() => format!("mul.lo.{number}"),
            Operation::Binary(op) => format!("{}{rounding}.{number}", word(&op)),
            Operation::Compare(Compare::Ne) if first.is_float() => format!("setp.neu.{}", numeric(first)),
            Operation::Compare(op) => format!("setp.{}.{}", word(&op), numeric(first)),
            Operation::Shift(Shift::Left, amount) => return emit!(self, "shl.{bits} {dst}, {all}, {amount}"),
            Operation::Shift(Shift::Right, amount) => return emit!(self, "shr.{number} {dst}, {all}, {amount}"),
            Operation::Fma => format!("fma.rn.{number}"),
            Operation::Select => {
                let reordered = self.list(&[args[1], args[2], args[0]]);
                return emit!(self, "selp.{bits} {dst}, {reordered}");
            }
            Operation::Convert { from: Type::F32 } => "cvt.f64.f32".to_owned(),
            Operation::Convert { from } => format!("cvt{rounding}.{number}.{}", numeric(from)),
            Operation::Bitcast => format!("mov.{bits}"),
        };
        emit!(self, "{name} {dst}, {all}");
    }

    /// Hopper converts pairs, of which this uses the lower halves. Its rounding always saturates, so it is of no use for
    /// e5m2, which overflows to infinity.
    fn convert_float8(&mut self, from: Type, to: Type, dst: &str, args: &[Reg]) {
        let (a, converted) = (self.name(args[0]), self.name(args[1]));
        match (from, to) {
            (Type::F8E4M3FN, _) if self.architecture >= Architecture::Sm90 => {
                emit!(self, "cvt.u16.u32 %half, {a}; cvt.rn.f16x2.e4m3x2 %word, %half");
                emit!(self, "cvt.u16.u32 %half, %word; cvt.f32.f16 {dst}, %half");
            }
            (_, Type::F8E4M3FN) if self.architecture >= Architecture::Sm90 => {
                emit!(self, "cvt.rn.satfinite.e4m3x2.f32 %half, 0f00000000, {a}; cvt.u32.u16 {dst}, %half");
                // PTX does not say which sign a NaN gets.
                emit!(self, "setp.nan.f32 %nan, {a}, {a}; selp.b32 {dst}, {:#x}, {dst}, %nan", to.canonical_nan());
            }
            _ => emit!(self, "mov.b32 {dst}, {converted}"),
        }
    }

    /// `min` and `max` order the zeros, but drop a NaN.
    fn extreme(&mut self, name: &str, ty: Type, dst: &str, both: &str) {
        if ty == Type::F32 && self.architecture >= Architecture::Sm80 {
            return emit!(self, "{name}.NaN.f32 {dst}, {both}");
        }
        let (number, bits, nan) = (numeric(ty), raw(ty), ty.canonical_nan());
        emit!(
            self,
            "{name}.{number} {dst}, {both}; setp.nan.{number} %nan, {both}; selp.{bits} {dst}, {nan:#x}, {dst}, %nan"
        );
    }
}
