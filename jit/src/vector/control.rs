//! Variables, loops and skips.

use super::builder::Origin;
use super::{Builder, Class, Condition, Int, IntOp, Label, Op, Reg, Value};
use crate::scalar::Type;

impl Builder {
    /// An integer variable.
    pub fn counter(&mut self, initial: impl Into<Int>) -> Reg {
        let variable = self.fresh(Class::Int, Origin::Variable);
        self.set(variable, initial);
        variable
    }

    /// Assigns an integer variable.
    pub fn set(&mut self, variable: Reg, value: impl Into<Int>) {
        let value = self.in_register(value.into());
        if value != variable {
            self.push(Op::Move, Type::I64, 1, Some(variable), &[value]);
        }
    }

    /// Adds to an integer variable.
    pub fn advance(&mut self, variable: Reg, amount: impl Into<Int>) {
        let sum = self.add(variable, amount);
        self.set(variable, sum);
    }

    /// A vector variable for each of `initial`.
    pub fn variables(&mut self, initial: &[Value]) -> Vec<Value> {
        let variable = |value: &Value| {
            let reg = self.fresh(value.reg.class, Origin::Variable);
            self.push(Op::Move, value.ty, value.lanes, Some(reg), &[value.reg]);
            Value { reg, ..*value }
        };
        initial.iter().map(variable).collect()
    }

    /// Assigns vector variables, all at once.
    pub fn assign(&mut self, variables: &[Value], values: &[Value]) {
        let mut sources: Vec<Value> = values.to_vec();
        for (position, source) in sources.iter_mut().enumerate() {
            if variables[..position].iter().any(|overwritten| overwritten.reg == source.reg) {
                *source = self.define(source.reg.class, Op::Move, source.ty, source.lanes, &[source.reg]);
            }
        }
        for (variable, source) in variables.iter().zip(sources).filter(|(variable, source)| variable.reg != source.reg)
        {
            self.push(Op::Move, variable.ty, variable.lanes, Some(variable.reg), &[source.reg]);
        }
    }

    pub(super) fn label(&mut self) -> Label {
        self.program.labels += 1;
        Label(self.program.labels - 1)
    }

    pub(super) fn place(&mut self, label: Label) {
        self.push(Op::Label(label), Type::I64, 1, None, &[]);
    }

    pub(super) fn branch(&mut self, value: Reg, condition: Condition, bound: usize, to: Label) {
        let bound = i32::try_from(bound).expect("a bound is a small constant");
        self.push(Op::Branch(condition, bound, to), Type::I64, 1, None, &[value]);
    }

    /// Runs `body` if `condition` holds between `value` and `bound`.
    pub fn when(&mut self, value: impl Into<Int>, condition: Condition, bound: usize, body: impl FnOnce(&mut Self)) {
        match value.into() {
            Int::Known(value) if condition.evaluate(value, bound as i64) => body(self),
            Int::Known(_) => {}
            Int::Reg(value) => {
                let after = self.label();
                self.branch(value, condition.opposite(), bound, after);
                body(self);
                self.place(after);
            }
        }
    }

    /// Runs `body`, and then takes `step` off `left`, for as long as `left` is at least `least`.
    pub fn count_down(&mut self, left: Reg, least: usize, step: usize, body: impl FnOnce(&mut Self)) {
        self.when(left, Condition::Ge, least, |b| b.count_down_once_or_more(left, least, step, body));
    }

    fn count_down_once_or_more(&mut self, left: Reg, least: usize, step: usize, body: impl FnOnce(&mut Self)) {
        let top = self.label();
        self.place(top);
        body(self);
        let rest = self.int(IntOp::Sub, left, step);
        self.set(left, rest);
        self.branch(left, Condition::Ge, least, top);
    }

    /// Runs `body` `count` times.
    pub fn repeat(&mut self, count: impl Into<Int>, body: impl FnOnce(&mut Self)) {
        match count.into() {
            Int::Known(0) => {}
            Int::Known(1) => body(self),
            count => self.when(count, Condition::Ge, 1, |b| {
                let left = b.counter(count);
                b.count_down_once_or_more(left, 1, 1, body);
            }),
        }
    }
}
