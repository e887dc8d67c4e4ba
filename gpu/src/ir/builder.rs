//! Collects a kernel's statements, each pure one once.

use std::cell::RefCell;
use std::mem;

use arrayvec::ArrayVec;
use foldsmith_jit::scalar::{Function, Scalar, Type};
use rustc_hash::FxHashMap;

use super::lower::register_type;
use super::{Inst, Kernel, Op, Reg, Tuple, Value, schedule, tidy};

/// What is known of a device's subgroups when a kernel is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroups {
    /// There are none, so threads only meet in workgroup memory.
    Absent,
    /// They have this many threads.
    Of(usize),
    /// The kernel finds their size when it runs.
    OfAnySize,
    /// They are AMD's wavefronts, of 32 or 64 threads, which also have DPP and swizzles.
    Wavefronts(usize),
}

impl Subgroups {
    /// The threads in each, if there are subgroups and that is known.
    pub fn size(self) -> Option<usize> {
        if let Self::Of(size) | Self::Wavefronts(size) = self { Some(size) } else { None }
    }
}

type Expression = (Op, Type, ArrayVec<Reg, 3>);

/// Builds a [`Kernel`]. Its [`Value`]s have Rust's operators.
pub struct Builder {
    /// What shuffles can rely on.
    pub subgroups: Subgroups,
    pub(super) kernel: RefCell<Kernel>,
    /// What each enclosing block has computed, the outermost first.
    scopes: RefCell<Vec<FxHashMap<Expression, Reg>>>,
    /// How each pure register is computed.
    definitions: RefCell<FxHashMap<Reg, Expression>>,
}

/// A value that loops and branches can change.
#[derive(Clone, Copy)]
pub struct Variable<'b>(Value<'b>);

impl Builder {
    /// The kernel that `body` writes, for workgroups of `threads`.
    pub fn build(threads: usize, subgroups: Subgroups, body: impl FnOnce(&Self)) -> Kernel {
        let kernel = RefCell::new(Kernel { threads, ..Kernel::default() });
        let builder = Self {
            subgroups,
            kernel,
            scopes: RefCell::new(vec![FxHashMap::default()]),
            definitions: RefCell::default(),
        };
        body(&builder);
        let mut kernel = builder.kernel.into_inner();
        tidy::remove_unused(&mut kernel);
        schedule::shorten_lives(&mut kernel);
        kernel
    }

    /// The threads in a workgroup.
    pub fn threads(&self) -> usize {
        self.kernel.borrow().threads
    }

    /// Adds an argument of the launch. A narrow one is passed as 32 bits.
    pub fn parameter(&self, ty: Type) -> Value<'_> {
        if ty.size() < 4 {
            return self.parameter(Type::U32).truncated(ty);
        }
        let position = self.kernel.borrow().parameters.len();
        self.kernel.borrow_mut().parameters.push(ty);
        self.pure(Op::Parameter(position), ty, &[])
    }

    /// Adds the parameters of a [table](Kernel::table_len) of an even number of `words`. No parameter may follow.
    pub(crate) fn table(&self, words: usize) {
        let mut kernel = self.kernel.borrow_mut();
        kernel.table_len = words / 2;
        kernel.parameters.extend(vec![Type::U64; words / 2]);
    }

    /// The word of the table at `index`, a `U32`.
    pub(crate) fn table_word<'b>(&'b self, index: Value<'b>) -> Value<'b> {
        self.pure(Op::TableWord, Type::U32, &[index])
    }

    /// A constant.
    pub fn constant(&self, value: Scalar) -> Value<'_> {
        let bits = if value.ty.is_signed() { value.integer() as u64 } else { value.bits };
        let op = Op::Constant(Scalar::from_bits(register_type(value.ty), bits).bits);
        Value { known: Some(value), ..self.pure(op, value.ty, &[]) }
    }

    /// Several constants.
    pub fn constants(&self, values: &[Scalar]) -> Tuple<'_> {
        values.iter().map(|&value| self.constant(value)).collect()
    }

    /// A constant mask.
    pub fn truth(&self, holds: bool) -> Value<'_> {
        self.constant(Scalar::from_bits(Type::Mask, if holds { u64::MAX } else { 0 }))
    }

    /// The thread's place in its workgroup.
    pub fn thread(&self) -> Value<'_> {
        self.pure(Op::Thread, Type::U32, &[])
    }

    /// The workgroup's place in the launch.
    pub fn group(&self) -> Value<'_> {
        self.pure(Op::Group, Type::U32, &[])
    }

    /// The threads in a whole subgroup.
    pub fn subgroup_size(&self) -> Value<'_> {
        match self.subgroups {
            Subgroups::Absent => self.thread().number(1),
            Subgroups::Of(size) | Subgroups::Wavefronts(size) => self.thread().number(size),
            Subgroups::OfAnySize => self.pure(Op::SubgroupSize, Type::U32, &[]),
        }
    }

    /// Inlines a scalar function.
    pub fn call<'b>(&'b self, function: &Function, arguments: &[Value<'b>]) -> Tuple<'b> {
        assert!(arguments.iter().map(|value| value.ty).eq(function.parameters().iter().copied()), "argument types");
        function.fold(|position| arguments[position], |value| self.constant(value), |op, ty, of| self.apply(op, ty, of))
    }

    /// A variable that starts as `initial`.
    pub fn variable<'b>(&'b self, initial: Value<'b>) -> Variable<'b> {
        Variable(self.fresh(Op::Copy, initial.ty, &[initial]))
    }

    /// A variable for each of `initial`.
    pub fn variables<'b>(&'b self, initial: &[Value<'b>]) -> Vec<Variable<'b>> {
        initial.iter().map(|&value| self.variable(value)).collect()
    }

    /// Runs `then` in the threads where `condition` holds.
    pub fn when(&self, condition: Value<'_>, then: impl FnOnce()) {
        self.branch(condition, then, || {});
    }

    /// Runs one of two blocks in each thread.
    pub fn branch(&self, condition: Value<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        match condition.as_truth() {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                self.push(Inst::If { condition: condition.reg, then, otherwise });
            }
        }
    }

    /// The tuple that one of two blocks yields. `like` has its types.
    pub fn either<'b>(
        &'b self,
        condition: Value<'b>,
        like: &[Value<'b>],
        then: impl FnOnce() -> Tuple<'b>,
        otherwise: impl FnOnce() -> Tuple<'b>,
    ) -> Tuple<'b> {
        match condition.as_truth() {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => {
                let variables = self.variables(like);
                self.branch(
                    condition,
                    || Variable::set_all(&variables, &then()),
                    || Variable::set_all(&variables, &otherwise()),
                );
                Variable::get_all(&variables)
            }
        }
    }

    /// Runs `body` for as long as `condition` holds.
    pub fn repeat_while<'b>(&'b self, condition: impl FnOnce() -> Value<'b>, body: impl FnOnce()) {
        let mut holds = 0;
        let head = self.block(|| holds = condition().reg);
        let body = self.block(body);
        self.push(Inst::While { head, condition: holds, body });
    }

    /// Runs `body` once, and again until the mask that it returns holds.
    pub fn repeat_until<'b>(&'b self, body: impl FnOnce() -> Value<'b>) {
        self.repeat_while(|| !body(), || {});
    }

    fn block(&self, write: impl FnOnce()) -> Vec<Inst> {
        let outer = mem::take(&mut self.kernel.borrow_mut().body);
        self.scopes.borrow_mut().push(FxHashMap::default());
        write();
        self.scopes.borrow_mut().pop();
        mem::replace(&mut self.kernel.borrow_mut().body, outer)
    }

    pub(super) fn push(&self, inst: Inst) {
        self.kernel.borrow_mut().body.push(inst);
    }

    /// A register that nothing has written yet.
    pub(super) fn register(&self, ty: Type) -> Value<'_> {
        let registers = &mut self.kernel.borrow_mut().registers;
        registers.push(register_type(ty));
        Value { builder: self, reg: registers.len() - 1, ty, known: None }
    }

    /// The result of an operation that depends on when, or among which threads, it runs.
    pub(crate) fn fresh(&self, op: Op, ty: Type, args: &[Value<'_>]) -> Value<'_> {
        let dst = self.register(ty);
        self.push(Inst::Set { dst: dst.reg, op, args: args.iter().map(|arg| arg.reg).collect() });
        dst
    }

    /// The result of an operation that depends on its arguments alone.
    pub(super) fn pure(&self, op: Op, ty: Type, args: &[Value<'_>]) -> Value<'_> {
        let expression = (op, register_type(ty), args.iter().map(|arg| arg.reg).collect());
        let mut scopes = self.scopes.borrow_mut();
        if let Some(&reg) = scopes.iter().find_map(|scope| scope.get(&expression)) {
            return Value { builder: self, reg, ty, known: None };
        }
        let value = self.fresh(op, ty, args);
        self.definitions.borrow_mut().insert(value.reg, expression.clone());
        scopes.last_mut().expect("the kernel is a scope").insert(expression, value.reg);
        value
    }
}

impl Value<'_> {
    /// The arguments, as whole registers, if this is the result of `op`.
    pub(super) fn arguments_of(self, op: Op) -> Option<ArrayVec<Self, 3>> {
        let (definitions, kernel) = (self.builder.definitions.borrow(), self.builder.kernel.borrow());
        let (_, _, args) = definitions.get(&self.reg).filter(|(own, ..)| *own == op)?;
        Some(args.iter().map(|&reg| Self { reg, ty: kernel.registers[reg], known: None, ..self }).collect())
    }
}

impl<'b> Variable<'b> {
    /// What it holds now.
    pub fn get(self) -> Value<'b> {
        self.0.builder.fresh(Op::Copy, self.0.ty, &[self.0])
    }

    /// Changes it.
    pub fn set(self, value: Value<'b>) {
        assert_eq!(self.0.ty, value.ty, "a variable keeps its type");
        self.0.builder.push(Inst::Set { dst: self.0.reg, op: Op::Copy, args: [value.reg].into_iter().collect() });
    }

    /// What each holds now.
    pub fn get_all(variables: &[Self]) -> Tuple<'b> {
        variables.iter().map(|variable| variable.get()).collect()
    }

    /// Changes each.
    pub fn set_all(variables: &[Self], values: &[Value<'b>]) {
        variables.iter().zip(values).for_each(|(variable, &value)| variable.set(value));
    }
}
