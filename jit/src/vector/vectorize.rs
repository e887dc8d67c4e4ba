//! Applies scalar functions to whole vectors.

use arrayvec::ArrayVec;

use super::{Builder, Value};
use crate::scalar::{Function, Node, Operation, Type};

/// The values of a function's nodes that were computed before a loop, because no iteration changes them.
#[derive(Clone, Default)]
pub(crate) struct Hoisted(Vec<Option<Value>>);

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
        argument: impl FnMut(&mut Self, usize, usize) -> Value,
    ) -> Vec<Vec<Value>> {
        self.call_hoisted(function, lanes, &vec![&Hoisted::default(); copies], argument)
    }

    /// Computes all of `function` that follows from the parameters for which `argument` gives a value.
    pub(crate) fn hoist_function(
        &mut self,
        function: &Function,
        lanes: usize,
        mut argument: impl FnMut(&mut Self, usize) -> Option<Value>,
    ) -> Hoisted {
        let nodes = function.nodes();
        let mut values: Vec<Option<Value>> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let is_known = |&id: &usize| values[id].is_some() || matches!(nodes[id], Node::Constant(_));
            values.push(match *node {
                Node::Parameter { position, ty } => argument(self, position).map(|value| value.bitcast(ty)),
                Node::Apply { operation, ty, ref operands } if operands.iter().all(is_known) => {
                    let fetch = |&id: &usize| values[id].unwrap_or_else(|| self.constant_node(&nodes[id], lanes));
                    let operands: ArrayVec<Value, 3> = operands.iter().map(fetch).collect();
                    Some(self.operate(operation, ty, &operands))
                }
                _ => None,
            });
        }
        Hoisted(values)
    }

    /// Like [`call_side_by_side`](Self::call_side_by_side), with what has been hoisted for each copy.
    pub(crate) fn call_hoisted(
        &mut self,
        function: &Function,
        lanes: usize,
        hoisted: &[&Hoisted],
        mut argument: impl FnMut(&mut Self, usize, usize) -> Value,
    ) -> Vec<Vec<Value>> {
        let (nodes, copies) = (function.nodes(), hoisted.len());
        let of_node = |id: usize| hoisted.iter().map(move |Hoisted(values)| values.get(id).copied().flatten());
        let mut values: Vec<Option<Value>> = (0..nodes.len()).flat_map(of_node).collect();
        let mut fetch = |b: &mut Self, values: &mut [Option<Value>], id: usize, copy: usize| {
            *values[id * copies + copy].get_or_insert_with(|| match nodes[id] {
                Node::Parameter { position, ty } => argument(b, copy, position).bitcast(ty),
                ref node => b.constant_node(node, lanes),
            })
        };
        for (id, node) in nodes.iter().enumerate() {
            let Node::Apply { operation, ty, operands } = node else { continue };
            for copy in 0..copies {
                if values[id * copies + copy].is_none() {
                    let operands: ArrayVec<Value, 3> =
                        operands.iter().map(|&operand| fetch(self, &mut values, operand, copy)).collect();
                    values[id * copies + copy] = Some(self.operate(*operation, *ty, &operands));
                }
            }
        }
        (0..copies)
            .map(|copy| function.results().iter().map(|&id| fetch(self, &mut values, id, copy)).collect())
            .collect()
    }

    fn constant_node(&mut self, node: &Node, lanes: usize) -> Value {
        match *node {
            Node::Constant(mask) if mask.ty == Type::Mask => {
                self.first_lanes(if mask.bits == 0 { 0 } else { lanes }.into(), Type::I8, lanes)
            }
            Node::Constant(value) => self.constant(value, lanes),
            _ => unreachable!("operands come before their users"),
        }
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
