//! The threads of a workgroup, in lockstep.

use std::mem;

use arrayvec::ArrayVec;
use foldsmith_jit::scalar::{Operation, Scalar, Type};

use super::memory::{Device, History};
use super::{Fault, JUNK};
use crate::Launch;
use crate::ir::{Access, Atomic, Inst, Kernel, Op, Reg};

pub(super) struct Workgroup<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    size: usize,
    device: &'a mut Device,
    own: Member,
}

/// What one workgroup holds.
#[derive(Default)]
struct Member {
    group: usize,
    /// For each register, a value for each thread.
    values: Vec<u64>,
    shared: Vec<(u64, History)>,
}

impl<'a> Workgroup<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch, size: usize, device: &'a mut Device) -> Self {
        Self { kernel, launch, size, device, own: Member::default() }
    }

    /// Runs every workgroup. Those of a cluster take turns, from one exchange between them to the next.
    pub fn run_all(&mut self) -> Result<(), Fault> {
        let (kernel, all) = (self.kernel, (0..self.kernel.threads).collect::<Vec<_>>());
        let mut cluster: Vec<Member> = (0..kernel.cluster.max(1)).map(|_| Member::default()).collect();
        if !self.launch.workgroups.is_multiple_of(cluster.len()) {
            return Err("the last cluster is not whole".to_owned());
        }
        for first in (0..self.launch.workgroups).step_by(cluster.len()) {
            for (group, member) in (first..).zip(&mut cluster) {
                member.values.resize(kernel.registers.len() * kernel.threads, 0);
                (member.group, member.shared) = (group, vec![(JUNK, History::default()); kernel.shared_words]);
            }
            for statements in kernel.body.split_inclusive(|inst| matches!(inst, Inst::ClusterGather { .. })) {
                let (alone, gather) = match statements {
                    [alone @ .., Inst::ClusterGather { words, received }] => (alone, Some(words.iter().zip(received))),
                    _ => (statements, None),
                };
                for member in &mut cluster {
                    mem::swap(&mut self.own, member);
                    self.block(alone, &all).map_err(|fault| format!("workgroup {}: {fault}", self.own.group))?;
                    mem::swap(&mut self.own, member);
                }
                for (word, received) in gather.into_iter().flatten() {
                    let mut offered: Vec<u64> = cluster.iter().map(|member| member.values[word * all.len()]).collect();
                    offered.resize(all.len(), JUNK & Type::U32.all_ones());
                    cluster.iter_mut().for_each(|member| {
                        member.values[received * all.len()..][..all.len()].copy_from_slice(&offered)
                    });
                }
            }
        }
        Ok(())
    }

    fn get(&self, reg: Reg, thread: usize) -> u64 {
        self.own.values[reg * self.kernel.threads + thread]
    }

    fn set(&mut self, reg: Reg, thread: usize, bits: u64) {
        self.own.values[reg * self.kernel.threads + thread] = bits & self.kernel.registers[reg].all_ones();
    }

    fn block(&mut self, body: &[Inst], active: &[usize]) -> Result<(), Fault> {
        if active.is_empty() { Ok(()) } else { body.iter().try_for_each(|inst| self.statement(inst, active)) }
    }

    fn statement(&mut self, inst: &Inst, active: &[usize]) -> Result<(), Fault> {
        match inst {
            Inst::Set { dst, op: Op::Apply(operation), args } => self.apply(*operation, *dst, args, active),
            Inst::Set { dst, op, args } => {
                match op {
                    Op::Shuffle | Op::Dpp(_) | Op::Swizzle(_) | Op::Ballot(_) => {
                        self.check_subgroups_are_whole(active)?
                    }
                    Op::AnyThread => {
                        self.statement(&Inst::Barrier, active)?;
                        self.own.shared[..active.len()].iter_mut().for_each(|(word, _)| *word = JUNK);
                    }
                    _ => {}
                }
                for &thread in active {
                    self.set(*dst, thread, self.evaluate(*op, args, thread)?);
                }
            }
            Inst::Load { words, access } => {
                for &thread in active {
                    let mut bytes = [0; 16];
                    let junk = (u128::from(JUNK) << 64 | u128::from(JUNK)).to_le_bytes();
                    let loaded = self.touch(access, thread, false)?.map_or(&junk[..access.bytes], |loaded| loaded);
                    bytes[..access.bytes].copy_from_slice(loaded);
                    let bits = u128::from_le_bytes(bytes);
                    if self.kernel.buffers[access.buffer].atomic == Some(Atomic::Counts)
                        && let Some(counter) = self.touch(access, thread, true)?
                    {
                        counter.copy_from_slice(&(bits as u32).wrapping_add(1).to_le_bytes());
                    }
                    words.iter().enumerate().for_each(|(at, &word)| self.set(word, thread, (bits >> (32 * at)) as u64));
                }
            }
            Inst::Store { words, access } => {
                for &thread in active {
                    let bits =
                        words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(self.get(word, thread)));
                    let keeps_least = self.kernel.buffers[access.buffer].atomic == Some(Atomic::KeepsLeast);
                    if let Some(place) = self.touch(access, thread, true)?
                        && (!keeps_least
                            || place.first_chunk().is_some_and(|&held| bits < u32::from_le_bytes(held).into()))
                    {
                        place.copy_from_slice(&bits.to_le_bytes()[..access.bytes]);
                    }
                }
            }
            Inst::LoadShared { words, index, offset } | Inst::StoreShared { words, index, offset } => {
                let writes = matches!(inst, Inst::StoreShared { .. });
                for &thread in active {
                    let first = self.get(*index, thread) as usize + *offset as usize;
                    if !first.is_multiple_of(words.len()) {
                        return Err(format!("an access to word {first} of workgroup memory is misaligned"));
                    }
                    for (place, &word) in (first..).zip(words) {
                        let own = self.get(word, thread);
                        match self.touch_shared(place, thread, writes)? {
                            held if writes => *held = own,
                            &mut held => self.set(word, thread, held),
                        }
                    }
                }
            }
            Inst::Barrier if active.len() < self.kernel.threads => return Err("a barrier is divergent".to_owned()),
            Inst::Barrier => self.own.shared.iter_mut().for_each(|(_, history)| *history = History::default()),
            Inst::ClusterGather { .. } => return Err("a gather from the cluster is in a branch or a loop".to_owned()),
            Inst::Issue => {}
            Inst::If { condition, then, otherwise } => {
                let (taken, others): (Vec<_>, Vec<_>) =
                    active.iter().partition(|&&thread| self.get(*condition, thread) != 0);
                self.block(then, &taken)?;
                self.block(otherwise, &others)?;
            }
            Inst::While { head, condition, body } => {
                let mut active = active.to_vec();
                while !active.is_empty() {
                    self.block(head, &active)?;
                    active.retain(|&thread| self.get(*condition, thread) != 0);
                    self.block(body, &active)?;
                }
            }
        }
        Ok(())
    }

    /// The threads of the subgroup of `thread`.
    fn subgroup(&self, thread: usize) -> std::ops::Range<usize> {
        let first = thread - thread % self.size;
        first..self.kernel.threads.min(first + self.size)
    }

    fn check_subgroups_are_whole(&self, active: &[usize]) -> Result<(), Fault> {
        let mut subgroups = active.chunk_by(|a, b| a / self.size == b / self.size);
        let are_whole = subgroups.all(|threads| threads.len() == self.subgroup(threads[0]).len());
        if are_whole { Ok(()) } else { Err("a shuffle or a ballot is divergent".to_owned()) }
    }

    /// Most statements are these, so the types are looked up once for all threads.
    fn apply(&mut self, operation: Operation, dst: Reg, args: &[Reg], active: &[usize]) {
        let Kernel { registers, threads, .. } = self.kernel;
        let mut operands: ArrayVec<_, 3> = args.iter().map(|&reg| Scalar { ty: registers[reg], bits: 0 }).collect();
        let (operands, values, ty) = (&mut operands[..], &mut self.own.values[..], registers[dst]);
        for &thread in active {
            for position in 0..operands.len() {
                operands[position].bits = values[args[position] * threads + thread];
            }
            values[dst * threads + thread] = operation.evaluate(ty, operands).bits;
        }
    }

    fn evaluate(&self, op: Op, args: &[Reg], thread: usize) -> Result<u64, Fault> {
        let arg = |position: usize| self.get(args[position], thread);
        let lane = thread & (self.size - 1);
        let of_lane = |lane: usize| self.subgroup(thread).nth(lane).map(|source| self.get(args[0], source));
        let convert = |from, to| Operation::Convert { from }.evaluate(to, &[Scalar::from_bits(from, arg(0))]).bits;
        Ok(match op {
            Op::Constant(bits) => bits,
            Op::Parameter(position) => self.launch.parameters[position],
            Op::TableWord => {
                let table = &self.launch.parameters[self.kernel.parameters.len() - self.kernel.table_len..];
                table.get(arg(0) as usize / 2).ok_or("a word of the table is out of bounds")? >> (arg(0) % 2 * 32)
            }
            Op::Thread => thread as u64,
            Op::Group => self.own.group as u64,
            Op::SubgroupSize => self.size as u64,
            Op::Copy => arg(0),
            Op::Apply(_) => unreachable!("it is applied to all threads at once"),
            Op::Divide => arg(0).checked_div(arg(1)).ok_or("a division by 0")?,
            Op::Join => arg(0) | arg(1) << 32,
            Op::FromHalf => convert(Type::F16, Type::F32),
            Op::ToHalf => convert(Type::F32, Type::F16),
            Op::ConvertFloat8 { .. } => arg(1),
            Op::ToBf16Pair => {
                convert(Type::F32, Type::BF16)
                    | Scalar::number(Type::BF16, f32::from_bits(arg(1) as u32).into()).bits << 16
            }
            Op::Shuffle => of_lane(arg(1) as usize).unwrap_or(JUNK),
            Op::Dpp(dpp) if dpp.writes(lane) => dpp
                .pattern
                .source(lane, self.size)
                .and_then(of_lane)
                .unwrap_or(if dpp.bound_control { 0 } else { arg(1) }),
            Op::Dpp(_) => arg(1),
            Op::Swizzle(swizzle) => of_lane(swizzle.source(lane)).unwrap_or(0),
            Op::Ballot(half) => {
                let bits = self
                    .subgroup(thread)
                    .rev()
                    .fold(0, |bits, lane| bits << 1 | u64::from(self.get(args[0], lane) != 0));
                bits >> (32 * half)
            }
            Op::AnyThread if (0..self.kernel.threads).any(|thread| self.get(args[0], thread) != 0) => u64::MAX,
            Op::AnyThread => 0,
        })
    }

    /// `None` if the guard does not hold.
    fn touch(&mut self, access: &Access, thread: usize, writes: bool) -> Result<Option<&mut [u8]>, Fault> {
        let buffer = self.kernel.buffers[access.buffer];
        if writes && !buffer.is_written {
            return Err(format!("buffer {} is an input, and is written to", access.buffer));
        }
        if access.guard.is_some_and(|guard| self.get(guard, thread) == 0) {
            return Ok(None);
        }
        let start = (u128::from(self.get(access.index, thread)) + u128::from(access.offset)) * buffer.unit as u128;
        let user = (buffer.is_written && buffer.atomic.is_none())
            .then_some((self.own.group * self.kernel.threads + thread, writes));
        self.device.touch(self.launch.buffers[access.buffer], start, access.bytes, user).map(Some)
    }

    fn touch_shared(&mut self, place: usize, thread: usize, writes: bool) -> Result<&mut u64, Fault> {
        let (word, history) = self
            .own
            .shared
            .get_mut(place)
            .ok_or_else(|| format!("word {place} of workgroup memory is out of bounds"))?;
        if history.races(thread, writes) {
            Err(format!("threads race for word {place} of workgroup memory"))
        } else {
            Ok(word)
        }
    }
}
