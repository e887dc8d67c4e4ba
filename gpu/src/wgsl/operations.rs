//! Expressions on registers of unsigned bits.

use foldsmith_jit::scalar::{Binary, Compare, Operation, Shift, Type, Unary};

use super::{Printer, number};
use crate::ir::{Op, Reg};

/// Functions, with a blank line between them. Those with `$` are written once for both widths.
const HELPERS: &str = include_str!("helpers.wgsl");
const EMULATED_F64: &str = include_str!("emulated_f64.wgsl");

fn helper(name: &str) -> &'static str {
    let start = format!("fn {name}(");
    HELPERS.split("\n\n").find(|helper| helper.contains(&start)).expect("the helper exists")
}

fn literal(ty: Type, bits: u64) -> String {
    match ty.size() {
        8 => format!("{bits:#x}lu"),
        4 => format!("{bits:#x}u"),
        _ => (bits != 0).to_string(),
    }
}

/// The `ty` that has these bits.
fn typed(ty: Type, bits: &str) -> String {
    if ty.is_float() || ty.is_signed() { format!("bitcast<{ty}>({bits})") } else { bits.to_owned() }
}

/// The bits of a `ty`.
fn raw(ty: Type, value: &str) -> String {
    if ty.is_float() || ty.is_signed() { format!("bitcast<{}>({value})", ty.unsigned()) } else { value.to_owned() }
}

/// The same bits, of which the compiler knows nothing: it cannot fold them, nor fuse or regroup across them.
fn hidden(ty: Type, bits: &str) -> String {
    format!("{bits} ^ {}", if ty.size() == 8 { "u64(zero)" } else { "zero" })
}

impl Printer<'_> {
    pub(super) fn expression(&mut self, op: Op, ty: Type, args: &[Reg]) -> String {
        let (a, b) = (args.first().unwrap_or(&0), args.last().unwrap_or(&0));
        match op {
            Op::Constant(bits) => literal(ty, bits),
            Op::Parameter(position) => {
                let [low, high] = [0, 1].map(|word| number(self.first_word(position) + word));
                if ty.size() == 8 { format!("u64({low}) | (u64({high}) << 32u)") } else { low }
            }
            Op::TableWord => {
                let first = self.first_word(self.kernel.parameters.len() - self.kernel.table_len);
                format!("numbers[(r{a} + {first}u) / 4u][(r{a} + {first}u) % 4u]")
            }
            Op::Thread => "thread".to_owned(),
            Op::Group => "group".to_owned(),
            Op::SubgroupSize => "select(1u, lanes, are_full)".to_owned(),
            Op::Copy => format!("r{a}"),
            Op::Apply(operation) if let Some(call) = self.emulated(operation, ty, args) => call,
            Op::Apply(operation) if self.kernel.registers[*a].is_float() => self.on_floats(operation, ty, args),
            Op::Apply(operation) => self.on_bits(operation, ty, args),
            Op::Divide => format!("r{a} / r{b}"),
            Op::Join => format!("u64(r{a}) | (u64(r{b}) << 32u)"),
            Op::FromHalf if self.dialect.unpacks_halves => format!("bitcast<u32>(unpack2x16float(r{a}).x)"),
            Op::FromHalf => self.call("from_half", Type::F32, args),
            Op::ToHalf => self.call("to_half", Type::F32, args),
            Op::ConvertFloat8 { .. } => format!("r{b}"),
            Op::ToBf16Pair => format!("r{}", args[2]),
            Op::Dpp(_) | Op::Swizzle(_) => unreachable!("a kernel for WGSL has no wavefronts"),
            Op::Shuffle => format!("subgroupShuffle(r{a}, select(lane, r{b}, are_full))"),
            Op::Ballot(half) => format!("select(u32(r{a} && {}), subgroupBallot(r{a})[{half}], are_full)", half == 0),
            Op::AnyThread => {
                self.helpers.insert(helper("any_thread").to_owned());
                format!("any_thread(r{a}, local_index)")
            }
        }
    }

    /// The call that stands in for an operation on f64, if the device has none and the operation needs one.
    fn emulated(&mut self, operation: Operation, ty: Type, args: &[Reg]) -> Option<String> {
        let (from, a, b) = (self.kernel.registers[args[0]], args[0], args[args.len() - 1]);
        if !self.dialect.emulates_f64 || (from != Type::F64 && ty != Type::F64) {
            return None;
        }
        let call = match operation {
            Operation::Compare(Compare::Lt) => return Some(self.call("less$N", from, args)),
            Operation::Binary(Binary::Add) => format!("f64_fma(r{a}, F64_ONE, r{b})"),
            Operation::Binary(Binary::Sub) => format!("f64_fma(r{a}, F64_ONE, r{b} ^ F64_SIGN)"),
            Operation::Binary(Binary::Mul) => format!("f64_fma(r{a}, r{b}, F64_SIGN)"),
            Operation::Binary(Binary::Div) => format!("f64_quotient(r{a}, r{b})"),
            Operation::Fma => format!("f64_fma(r{a}, r{}, r{b})", args[1]),
            Operation::Unary(Unary::Sqrt) => format!("f64_root(r{a})"),
            Operation::Convert { .. } if from.is_float() => format!("{ty}_of_{from}(r{a})"),
            Operation::Convert { .. } => {
                let wide = Type::integer(8, from.is_signed());
                format!("f64_of_{wide}({wide}({}))", typed(from, &format!("r{a}")))
            }
            _ => return None,
        };
        self.helpers.insert(EMULATED_F64.to_owned());
        Some(call)
    }

    /// What is the same for integers, masks and the bits of floats.
    fn on_bits(&mut self, operation: Operation, ty: Type, args: &[Reg]) -> String {
        let (from, a, b) = (self.kernel.registers[args[0]], args[0], args[args.len() - 1]);
        let [x, y] = [a, b].map(|reg| typed(from, &format!("r{reg}")));
        match operation {
            Operation::Unary(Unary::Not) => format!("{}r{a}", if ty == Type::Mask { '!' } else { '~' }),
            Operation::Unary(Unary::Neg) => format!("0 - r{a}"),
            Operation::Unary(Unary::Abs) => raw(ty, &format!("abs({x})")),
            Operation::Binary(Binary::Min) => raw(ty, &format!("min({x}, {y})")),
            Operation::Binary(Binary::Max) => raw(ty, &format!("max({x}, {y})")),
            Operation::Binary(Binary::Xor) if ty == Type::Mask => format!("r{a} != r{b}"),
            Operation::Binary(op) => format!("r{a} {} r{b}", symbol(op)),
            Operation::Compare(Compare::Eq) => format!("r{a} == r{b}"),
            Operation::Compare(Compare::Ne) => format!("r{a} != r{b}"),
            Operation::Compare(Compare::Lt) => format!("{x} < {y}"),
            Operation::Compare(Compare::Le) => format!("{x} <= {y}"),
            Operation::Shift(Shift::Left, amount) => format!("r{a} << {amount}u"),
            Operation::Shift(Shift::Right, amount) => raw(ty, &format!("{x} >> {amount}u")),
            Operation::Select => format!("select(r{b}, r{}, r{a})", args[1]),
            Operation::Convert { .. } => {
                let to = if ty.is_float() { ty } else { Type::integer(ty.size(), from.is_signed()) };
                raw(to, &format!("{to}({x})"))
            }
            Operation::Bitcast => format!("r{a}"),
            Operation::Unary(Unary::Sqrt) | Operation::Fma => unreachable!("{operation:?} is for floats"),
        }
    }

    fn on_floats(&mut self, operation: Operation, ty: Type, args: &[Reg]) -> String {
        let (from, a) = (self.kernel.registers[args[0]], args[0]);
        // Chains of fma are left alone, since hiding each link would halve the speed of a polynomial.
        let operand = |position: usize| {
            let (reg, bits) = (args[position], format!("r{}", args[position]));
            let is_exposed = match self.sources[reg].op {
                Some(Op::Constant(_)) => true,
                Some(Op::Apply(Operation::Fma)) => operation != Operation::Fma,
                _ => false,
            };
            typed(from, &if is_exposed { hidden(from, &bits) } else { bits })
        };
        // Beside a normal number, it does not matter whether the other side is flushed.
        let is_normal =
            |&reg: &Reg| matches!(self.sources[reg].op, Some(Op::Constant(bits)) if bits & from.infinity() != 0);
        match operation {
            Operation::Compare(Compare::Lt) if self.dialect.compares_specials && args.iter().any(is_normal) => {
                format!("{} < {}", operand(0), operand(1))
            }
            Operation::Unary(Unary::Neg) => format!("r{a} ^ {}", literal(ty, ty.sign_bit())),
            Operation::Unary(Unary::Abs) => format!("r{a} & {}", literal(ty, ty.sign_bit() - 1)),
            Operation::Unary(Unary::Sqrt) if ty == Type::F32 => self.call("root", ty, args),
            Operation::Unary(Unary::Sqrt) => hidden(ty, &raw(ty, &format!("sqrt({})", operand(0)))),
            Operation::Binary(Binary::Min) => self.call("min$N", ty, args),
            Operation::Binary(Binary::Max) => self.call("max$N", ty, args),
            Operation::Binary(Binary::Div) if ty == Type::F32 => self.call("quotient", ty, args),
            Operation::Binary(op) => hidden(ty, &raw(ty, &format!("{} {} {}", operand(0), symbol(op), operand(1)))),
            Operation::Fma if ty == Type::F32 && self.dialect.fuses_in_f64 => {
                raw(ty, &format!("f32(f64({}) * f64({}) + f64({}))", operand(0), operand(1), operand(2)))
            }
            Operation::Fma => raw(ty, &format!("fma({}, {}, {})", operand(0), operand(1), operand(2))),
            Operation::Compare(Compare::Ne) if a == args[1] => self.call("is_nan$N", from, &[a]),
            Operation::Compare(Compare::Ne) => format!("!{}", self.call("equal$N", from, args)),
            Operation::Compare(Compare::Eq) => self.call("equal$N", from, args),
            Operation::Compare(Compare::Lt) => self.call("less$N", from, args),
            Operation::Compare(Compare::Le) => self.call("at_most$N", from, args),
            _ => self.on_bits(operation, ty, args),
        }
    }

    /// Calls a helper for floats of the type `ty`.
    fn call(&mut self, name: &str, ty: Type, args: &[Reg]) -> String {
        let width = ty.bits().to_string();
        let helper = helper(name).replace("$SIGN", &literal(ty, ty.sign_bit()));
        self.helpers.insert(helper.replace("$INFINITY", &literal(ty, ty.infinity())).replace("$N", &width));
        let args: Vec<String> = args.iter().map(|reg| format!("r{reg}")).collect();
        format!("{}({})", name.replace("$N", &width), args.join(", "))
    }
}

fn symbol(op: Binary) -> char {
    match op {
        Binary::Add => '+',
        Binary::Sub => '-',
        Binary::Mul => '*',
        Binary::Div => '/',
        Binary::And => '&',
        Binary::Or => '|',
        Binary::Xor => '^',
        Binary::Min | Binary::Max | Binary::Smaller | Binary::Larger => unreachable!("{op:?} has no symbol"),
    }
}
