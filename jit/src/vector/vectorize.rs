//! Applies scalar functions to whole vectors.

use arrayvec::ArrayVec;

use super::{Builder, Value};
use crate::scalar::{Function, Node, Operation, Type};

impl Builder {
    /// Applies `function` to one tuple of vectors.
    pub fn call(&mut self, function: &Function, arguments: &[Value]) -> Vec<Value> {
        self.call_side_by_side(function, arguments[0].lanes, 1, |_, _, position| arguments[position]).remove(0)
    }

    /// Applies `function` to `copies` independent tuples, one operation at a time for all of them, so that their
    /// latencies overlap. `argument(builder, copy, position)` is asked once, just before the first use, if there is one.
    pub(crate) fn call_side_by_side(
        &mut self,
        function: &Function,
        lanes: usize,
        copies: usize,
        mut argument: impl FnMut(&mut Self, usize, usize) -> Value,
    ) -> Vec<Vec<Value>> {
        let nodes = function.nodes();
        let mut values: Vec<Option<Value>> = vec![None; nodes.len() * copies];
        let mut fetch = |b: &mut Self, values: &mut [Option<Value>], id: usize, copy: usize| {
            *values[id * copies + copy].get_or_insert_with(|| match nodes[id] {
                Node::Parameter { position, ty } => argument(b, copy, position).bitcast(ty),
                Node::Constant(mask) if mask.ty == Type::Mask => {
                    b.first_lanes(if mask.bits == 0 { 0 } else { lanes }.into(), Type::I8, lanes)
                }
                Node::Constant(value) => b.constant(value, lanes),
                Node::Apply { .. } => unreachable!("operands come before their users"),
            })
        };
        for (id, node) in nodes.iter().enumerate() {
            let Node::Apply { operation, ty, operands } = node else { continue };
            for copy in 0..copies {
                let operands: ArrayVec<Value, 3> =
                    operands.iter().map(|&operand| fetch(self, &mut values, operand, copy)).collect();
                values[id * copies + copy] = Some(self.operate(*operation, *ty, &operands));
            }
        }
        (0..copies)
            .map(|copy| function.results().iter().map(|&id| fetch(self, &mut values, id, copy)).collect())
            .collect()
    }

    fn operate(&mut self, operation: Operation, ty: Type, operands: &[Value]) -> Value {
        let a = operands[0];
        match operation {
            Operation::Unary(op) => self.unary(op, a),
            Operation::Binary(op) if ty == Type::Mask => {
                let b = self.resize_mask(operands[1], a.ty);
                self.binary(op, a, b)
            }
            Operation::Binary(op) => self.binary(op, a, operands[1]),
            Operation::Compare(op) => self.compare(op, a, operands[1]),
            Operation::Shift(direction, amount) => self.shift(direction, a, amount),
            Operation::Fma => self.fma(a, operands[1], operands[2]),
            Operation::Select => self.select(a, operands[1], operands[2]),
            Operation::Convert { .. } => self.convert(a, ty),
            Operation::Bitcast => a.bitcast(ty),
        }
    }
}
