//! Expressions on registers. Integers are held unsigned, since C++ leaves a signed overflow undefined.

use foldsmith_jit::scalar::{Binary, Compare, Operation, Shift, Type, Unary};

use super::listed;
use crate::ir::{Dpp, Kernel, Op, Reg};

/// The type of the variable that holds a register of type `ty`.
pub(super) fn held_as(ty: Type) -> String {
    match ty {
        Type::Mask => "bool".to_owned(),
        _ if ty.is_float() => ty.to_string(),
        _ => ty.unsigned().to_string(),
    }
}

fn literal(ty: Type, bits: u64) -> String {
    let integer = format!("{bits:#x}{}", if ty.size() == 8 { "ull" } else { "u" });
    match ty {
        Type::Mask => (bits != 0).to_string(),
        _ if ty.is_float() => format!("as<{ty}>({integer})"),
        _ => integer,
    }
}

/// The value of `op`, for a register of type `ty`.
pub(super) fn expression(kernel: &Kernel, op: Op, ty: Type, args: &[Reg]) -> String {
    let all = listed(args);
    match op {
        Op::Constant(bits) => literal(ty, bits),
        Op::Parameter(number) => format!("parameter{number}"),
        Op::TableWord => format!("table.words[{all}]"),
        Op::Thread => "thread()".to_owned(),
        Op::Group => "group()".to_owned(),
        Op::SubgroupSize => "FOLDSMITH_WAVEFRONT".to_owned(),
        Op::Copy => all,
        Op::Apply(operation) => applied(kernel, operation, ty, args),
        Op::Divide => format!("r{} / r{}", args[0], args[1]),
        Op::Join => format!("r{} | u64(r{}) << 32", args[0], args[1]),
        Op::FromHalf => format!("from_half({all})"),
        Op::ToHalf => format!("to_half({all})"),
        // Ordinary operations have computed the last argument. CDNA 3's own 8-bit floats are other formats.
        Op::ConvertFloat8 { .. } | Op::ToBf16Pair => format!("r{}", args[args.len() - 1]),
        Op::Shuffle => format!("shuffle({all})"),
        Op::Dpp(Dpp { pattern, row_mask, bank_mask, bound_control }) => {
            format!("dpp<{:#x}, {row_mask:#x}, {bank_mask:#x}, {bound_control}>({all})", pattern.encoding())
        }
        Op::Swizzle(swizzle) => format!("swizzle<{:#x}>({all})", swizzle.encoding()),
        Op::Ballot(half) => format!("u32(ballot({all}) >> {})", 32 * half),
        Op::AnyThread => format!("any_thread({all})"),
    }
}

fn applied(kernel: &Kernel, operation: Operation, ty: Type, args: &[Reg]) -> String {
    let (a, b, from) = (args[0], args[args.len() - 1], kernel.registers[args[0]]);
    let number =
        |reg: Reg| if from.is_signed() && !from.is_float() { format!("{from}(r{reg})") } else { format!("r{reg}") };
    let call = |function: &str| format!("{function}({})", listed(args));
    let infix = |operator: &str| format!("r{a} {operator} r{b}");
    let compare = |operator: &str| format!("{} {operator} {}", number(a), number(b));
    match operation {
        Operation::Unary(Unary::Neg) => format!("-r{a}"),
        Operation::Unary(Unary::Abs) if ty.is_float() => call("magnitude"),
        Operation::Unary(Unary::Abs) => format!("{}(r{a}) < 0 ? -r{a} : r{a}", ty.signed()),
        Operation::Unary(Unary::Not) => format!("{}r{a}", if ty == Type::Mask { '!' } else { '~' }),
        Operation::Unary(Unary::Sqrt) => call("root"),
        Operation::Binary(Binary::Add) => infix("+"),
        Operation::Binary(Binary::Sub) => infix("-"),
        Operation::Binary(Binary::Mul) if ty.is_float() => call("multiply"),
        Operation::Binary(Binary::Mul) => infix("*"),
        Operation::Binary(Binary::Div) => infix("/"),
        Operation::Binary(Binary::Min) if ty.is_float() => call("minimum"),
        Operation::Binary(Binary::Max) if ty.is_float() => call("maximum"),
        Operation::Binary(Binary::Min | Binary::Smaller) => format!("{} ? r{a} : r{b}", compare("<")),
        Operation::Binary(Binary::Max | Binary::Larger) => format!("{} ? r{a} : r{b}", compare(">")),
        Operation::Binary(Binary::And) => infix("&"),
        Operation::Binary(Binary::Or) => infix("|"),
        Operation::Binary(Binary::Xor) => infix("^"),
        Operation::Compare(Compare::Eq) => compare("=="),
        Operation::Compare(Compare::Ne) => compare("!="),
        Operation::Compare(Compare::Lt) => compare("<"),
        Operation::Compare(Compare::Le) => compare("<="),
        Operation::Shift(Shift::Left, amount) => format!("r{a} << {amount}"),
        Operation::Shift(Shift::Right, amount) => format!("{} >> {amount}", number(a)),
        Operation::Fma => call("fused"),
        Operation::Select => format!("r{a} ? r{} : r{b}", args[1]),
        Operation::Convert { .. } => format!("{}({})", held_as(ty), number(a)),
        Operation::Bitcast if ty.is_float() == from.is_float() => format!("r{a}"),
        Operation::Bitcast => format!("as<{}>(r{a})", held_as(ty)),
    }
}
