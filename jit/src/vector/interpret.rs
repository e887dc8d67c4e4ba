//! Runs a program lane by lane. This is what the IR means, and the last resort where no code can be generated.

use arrayvec::ArrayVec;

use super::{Inst, MAX_VECTOR_BYTES, Op, Program};
use crate::scalar::{Compare, Operation, Scalar, Type};

/// What a program's addresses refer to.
pub trait Memory {
    /// Fills `into` from `address`.
    fn read(&mut self, address: i64, into: &mut [u8]);
    /// Copies `from` to `address`.
    fn write(&mut self, address: i64, from: &[u8]);
}

/// Any register. An integer is its first lane, and a mask is a vector of all ones or all zeros.
#[derive(Clone, Copy)]
struct Register([u8; MAX_VECTOR_BYTES + 8]);

impl Register {
    /// Unspecified bytes are not zero, so that a loop builder that relies on them fails its tests.
    const UNSPECIFIED: Self = Self([0xa5; MAX_VECTOR_BYTES + 8]);

    fn lane(&self, ty: Type, lane: usize) -> Scalar {
        let bytes = self.0[lane * ty.size()..].first_chunk().expect("a register has 8 spare bytes");
        Scalar::from_bits(ty, u64::from_le_bytes(*bytes))
    }

    fn int(&self) -> i64 {
        self.lane(Type::I64, 0).bits as i64
    }

    fn from_lanes(ty: Type, lanes: usize, mut bits: impl FnMut(usize) -> u64) -> Self {
        let mut register = Self::UNSPECIFIED;
        for lane in 0..lanes {
            register.0[lane * ty.size()..][..8].copy_from_slice(&bits(lane).to_le_bytes());
        }
        register.0[lanes * ty.size()..][..8].copy_from_slice(&Self::UNSPECIFIED.0[..8]);
        register
    }
}

/// Runs `program`, which has virtual registers, on an argument block.
pub fn interpret(program: &Program, arguments: &[i64], memory: &mut impl Memory) {
    let mut places = vec![0; program.labels as usize];
    for (position, inst) in program.insts.iter().enumerate() {
        if let Op::Label(label) = inst.op {
            places[label.0 as usize] = position;
        }
    }
    let mut registers = vec![Register::UNSPECIFIED; program.registers as usize];
    let mut next = 0;
    while let Some(inst) = program.insts.get(next) {
        next += 1;
        let args: ArrayVec<&Register, 3> = inst.args.iter().map(|arg| &registers[arg.index as usize]).collect();
        match (inst.op, inst.dst) {
            (Op::Branch(condition, bound, to), _) if condition.evaluate(args[0].int(), bound.into()) => {
                next = places[to.0 as usize]
            }
            (_, None) => store(inst, &args, memory),
            (_, Some(dst)) => {
                let result = compute(program, inst, &args, arguments, memory);
                drop(args);
                registers[dst.index as usize] = result;
            }
        }
    }
}

fn store(inst: &Inst, args: &[&Register], memory: &mut impl Memory) {
    let size = inst.ty.size();
    let (offset, bytes) = match inst.op {
        Op::Store(offset) => (offset, 0..inst.bytes()),
        Op::StoreMasked(offset) => (offset, 0..active_lanes(inst, args[2]) * size),
        Op::StoreLane(offset, lane) => (offset, usize::from(lane) * size..usize::from(lane + 1) * size),
        _ => return,
    };
    memory.write(args[0].int().wrapping_add(offset.into()), &args[1].0[bytes]);
}

fn active_lanes(inst: &Inst, mask: &Register) -> usize {
    (0..inst.lanes).take_while(|&lane| mask.lane(inst.ty, lane).bits != 0).count()
}

fn compute(
    program: &Program,
    inst: &Inst,
    args: &[&Register],
    arguments: &[i64],
    memory: &mut impl Memory,
) -> Register {
    let (ty, size) = (inst.ty, inst.ty.size());
    let all = |bits: u64| Register::from_lanes(ty, inst.lanes, |_| bits);
    let mut load = |mut into: Register, offset: i32, bytes: std::ops::Range<usize>| {
        memory.read(args[0].int().wrapping_add(offset.into()), &mut into.0[bytes]);
        into
    };
    let each = |operation: Operation, from: Type, to: Type| {
        Register::from_lanes(ty, inst.lanes, |lane| {
            let operands: ArrayVec<Scalar, 3> = args.iter().map(|arg| arg.lane(from, lane)).collect();
            operation.evaluate(to, &operands).bits
        })
    };
    match inst.op {
        Op::Argument(word) => all(arguments[word as usize] as u64),
        Op::Int(value) => all(value as u64),
        Op::IntOp(op) => all(op.evaluate(args[0].int(), args[1].int()) as u64),
        Op::IntOpImm(op, immediate) => all(op.evaluate(args[0].int(), immediate.into()) as u64),
        Op::Index(shift) => all(args[0].int().wrapping_add(args[1].int() << shift) as u64),
        Op::LowHalf => all(args[0].lane(Type::U32, 0).bits),
        Op::LoadInt(offset) => load(Register([0; _]), offset, 0..size),
        Op::Move => *args[0],
        Op::Constant(bits) => all(bits),
        Op::LaneNumbers => Register::from_lanes(ty, inst.lanes, |lane| lane as u64),
        Op::Splat => all(args[0].int() as u64),
        Op::FirstLanes => {
            Register::from_lanes(ty, inst.lanes, |lane| if (lane as i64) < args[0].int() { u64::MAX } else { 0 })
        }
        Op::Load(offset) => load(Register::UNSPECIFIED, offset, 0..inst.bytes()),
        Op::LoadSplat(offset) => all(load(Register::UNSPECIFIED, offset, 0..size).lane(ty, 0).bits),
        Op::LoadMasked(offset) => load(Register::UNSPECIFIED, offset, 0..active_lanes(inst, args[1]) * size),
        Op::LoadLane(offset, lane) => load(*args[1], offset, usize::from(lane) * size..usize::from(lane + 1) * size),
        Op::Unary(op) => each(Operation::Unary(op), ty, ty),
        Op::Binary(op) => each(Operation::Binary(op), ty, ty),
        Op::Shift(direction, amount) => each(Operation::Shift(direction, amount), ty, ty),
        Op::Compare(op) => each(Operation::Compare(op), ty, ty.signed()),
        Op::Ordered => Register::from_lanes(ty, inst.lanes, |lane| {
            let is_number = |arg: &&Register| {
                Operation::Compare(Compare::Eq).evaluate(ty.signed(), &[arg.lane(ty, lane); 2]).bits != 0
            };
            if args[1..].iter().all(is_number) { args[0].lane(ty, lane).bits } else { 0 }
        }),
        Op::AnyLane => {
            let is_any_set = (0..inst.lanes).any(|lane| args[0].lane(ty, lane).bits != 0);
            Register::from_lanes(Type::I64, 1, |_| is_any_set.into())
        }
        Op::Fma => each(Operation::Fma, ty, ty),
        Op::Select => each(Operation::Select, ty, ty),
        Op::Convert(from) => each(Operation::Convert { from }, from, ty),
        Op::Shuffle(pattern) => {
            let mut result = Register::UNSPECIFIED;
            for (byte, pick) in result.0.iter_mut().zip(&program.shuffles[pattern as usize].0) {
                *byte = pick.map_or(*byte, |pick| args[usize::from(pick.source)].0[usize::from(pick.index)]);
            }
            result
        }
        op => unreachable!("{op:?} writes no virtual register"),
    }
}
