//! The text form of a program.

use std::fmt::{self, Display, Formatter};

use super::{Cache, Class, Inst, Label, Op, Program, Reg, Shuffle};
use crate::scalar::Scalar;

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let prefix = match self.class {
            Class::Int => 'i',
            Class::Vector => 'v',
            Class::Mask => 'm',
        };
        write!(f, "{prefix}{}", self.index)
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for inst in &self.insts {
            match (inst.op, inst.dst) {
                (Op::Label(label), _) => writeln!(f, "{label}:")?,
                (_, Some(dst)) => writeln!(f, "    {dst} = {}", self.text(inst))?,
                _ => writeln!(f, "    {}", self.text(inst))?,
            }
        }
        Ok(())
    }
}

impl Program {
    fn text(&self, inst: &Inst) -> String {
        let word = |op: &dyn fmt::Debug| format!("{op:?}").to_lowercase();
        let mut args: Vec<String> = inst.args.iter().map(Reg::to_string).collect();
        let mut access = |name: &str, offset: i32| {
            args[0] = if offset == 0 { format!("[{}]", args[0]) } else { format!("[{}{offset:+}]", args[0]) };
            name.to_owned()
        };
        let (name, extra) = match inst.op {
            Op::Argument(word) => ("argument".to_owned(), Some(word.to_string())),
            Op::Int(value) => return value.to_string(),
            Op::IntOp(op) => (word(&op), None),
            Op::IntOpImm(op, immediate) => (word(&op), Some(immediate.to_string())),
            Op::Index(shift) => ("index".to_owned(), Some((1 << shift).to_string())),
            Op::LoadInt(offset) => (access(&format!("load.{}", inst.ty), offset), None),
            Op::Branch(condition, bound, to) => {
                return format!("if {} {} {bound} goto {to}", inst.args[0], word(&condition));
            }
            Op::Constant(bits) => ("constant".to_owned(), Some(Scalar::from_bits(inst.ty, bits).to_string())),
            Op::Load(offset) => (access("load", offset), None),
            Op::LoadSplat(offset) => (access("load_splat", offset), None),
            Op::LoadMasked(offset) => (access("load_masked", offset), None),
            Op::LoadLane(offset, lane) => (access("load_lane", offset), Some(lane.to_string())),
            Op::Store(offset) => (access("store", offset), None),
            Op::StoreMasked(offset) => (access("store_masked", offset), None),
            Op::StoreLane(offset, lane) => (access("store_lane", offset), Some(lane.to_string())),
            Op::Prefetch(offset, cache) => {
                let name = if cache == Cache::L2 { "prefetch_l2" } else { "prefetch" };
                return format!("{} {}", access(name, offset), args[0]);
            }
            Op::Unary(op) => (word(&op), None),
            Op::Binary(op) => (word(&op), None),
            Op::Compare(op) => (word(&op), None),
            Op::Shift(direction, amount) => (format!("shift{}", word(&direction)), Some(amount.to_string())),
            Op::Convert(from) => (format!("from_{from}"), None),
            Op::Shuffle(pattern) => {
                ("shuffle".to_owned(), Some(lanes_of(&self.shuffles[pattern as usize], inst.ty.size())))
            }
            op => (word(&op), None),
        };
        args.extend(extra);
        let is_integer = inst.dst.is_some_and(|dst| dst.class == Class::Int);
        let shape = if is_integer { String::new() } else { format!(".{}x{}", inst.ty, inst.lanes) };
        format!("{name}{shape} {}", args.join(", ")).trim_end().to_owned()
    }
}

fn lanes_of(shuffle: &Shuffle, size: usize) -> String {
    let picks = shuffle.pieces(size).unwrap_or_default();
    let names = picks.iter().map(|pick| {
        pick.map_or("_".to_owned(), |pick| format!("{}{}", ["a", "b"][usize::from(pick.source)], pick.index))
    });
    format!("<{}>", names.collect::<Vec<_>>().join(" "))
}
