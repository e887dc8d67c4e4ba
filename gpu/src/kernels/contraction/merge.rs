//! The second launch of a contraction whose `k` was split. Each thread merges the units of one result, and finishes it.

use foldsmith_balancer::contraction::tuning::MOST_UNITS;
use foldsmith_jit::scalar::Type;

use super::lines::Loop;
use super::stack::Stack;
use super::{Contract, TileNumbers};
use crate::blocks::Pairing;
use crate::ir::{Builder, Tuple, Value, Variable};

/// The units whose loads are in flight together.
const UNITS_TOGETHER: usize = 8;

impl Contract {
    pub(super) fn merge_units<'b>(&self, b: &'b Builder) {
        let opened = self.open(b);
        let (TileNumbers { results, units, .. }, matrices) = (opened.numbers, &opened.matrices);
        let result = b.group().resize(self.index) * b.threads() + b.thread().resize(self.index);
        let (exists, identity) = (result.lt(results), b.constants(&self.reducer.identity));
        let merge =
            |earlier: &[Value<'b>], later: &[Value<'b>]| b.call(&self.reducer.merge, &[earlier, later].concat());

        let stack = Stack::new(b, &identity, (MOST_UNITS / UNITS_TOGETHER).ilog2() as usize, None);
        let (state, first_unit) = (b.variables(&identity), b.variable(units.number(0)));
        b.repeat_until(|| {
            let first = first_unit.get();
            let load = |further: usize| {
                let (index, is_stored) = ((first + further) * results + result, exists & (first + further).lt(units));
                let words: Tuple =
                    opened.partials.iter().map(|array| array.load(index, 0, 1, is_stored).get(0)).collect();
                is_stored.select_all(&words, &identity)
            };
            Variable::set_all(&state, &Pairing::Neighbours.join((0..UNITS_TOGETHER).map(load).collect(), merge));
            let is_last = units.le(first + UNITS_TOGETHER);
            stack.push(&state, first.div_rem(UNITS_TOGETHER).0.resize(Type::U32), is_last, merge);
            first_unit.set(first + UNITS_TOGETHER);
            is_last
        });

        let (rest, column) = result.div_rem(matrices.len(Loop::N));
        let (matrix, row) = rest.div_rem(matrices.len(Loop::M));
        matrices.store(
            &self.finish,
            &matrices.batch_coordinates(matrix),
            [row, column],
            exists,
            &[&Variable::get_all(&state)],
        );
    }
}
