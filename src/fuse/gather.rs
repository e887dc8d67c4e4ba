//! Finds the values at a position of each row that can be loaded directly. The others take a pass over the row.

use super::Expr;
use super::describe::OutputDescription;
use super::expr::{Kind, Reduction};
use super::lower::{DirectLoad, distinct};
use super::window::is_same_along_rows;
use crate::program::{Operand, Space};
use foldsmith_balancer::SymbolicSize;

/// Adds an operand for each to `operands`, which start with the `inputs` inputs. `is_per_row` says whether the input
/// with a given number has length 1 along all reduced axes.
pub(super) fn direct_loads<'a>(
    outputs: &'a [OutputDescription],
    space: &Space,
    (operands, inputs): (&mut Vec<Operand>, usize),
    is_per_row: impl Fn(usize) -> bool,
) -> Vec<DirectLoad<'a>> {
    let axis = space.reduced.trailing_zeros() as usize;
    let direct_load = |part: &'a Expr| {
        let (Kind::Reduction(Reduction::At), [_, value, position]) = (&part.0.kind, &part.0.operands[..]) else {
            return None;
        };
        let Kind::Input(input) = value.0.kind else { return None };
        let mut operand = operands[..inputs].get(input)?.clone();
        let step = operand.strides[axis].known().filter(|_| is_same_along_rows(position, space, &is_per_row))?;
        operand.strides[axis] = SymbolicSize::ZERO;
        operands.push(operand);
        Some(DirectLoad { expr: part, input, step, operand: operands.len() - 1 })
    };
    let parts = distinct(outputs.iter().flat_map(|output| &output.words));
    let is_possible = space.reduced.count_ones() == 1 && !space.may_have_empty_rows();
    parts.into_iter().filter(|_| is_possible).filter_map(direct_load).take(super::limits::INPUTS).collect()
}
