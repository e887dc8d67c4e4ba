//! Functions that fold the blocks of a transposed run where they lie, with vectors across its rows.
//!
//! The columns of the run are cut into *windows* of a block's length, and those into *groups* of 32. In one row, the
//! columns with the same place in their groups belong to one lane of the order. The rows' blocks start at different
//! columns, though, so each such lane has a *record*: the fold of the block that it is in, the fold of the last block
//! that it has left, and how many groups of each window come before it leaves one.
//!
//! Which lane of the order a place stands for is rotated from row to row. Folding by halves joins the same pairs under any
//! rotation, so the bits are the usual ones if joins commute.

use foldsmith_balancer::{BLOCK, LANES};

use super::whole::fold_by_halves;
use super::{BlockInfo, Reducer, constants};
use crate::scalar::{Expr, Function, Scalar, Type};

/// For a reducer of one pass that needs no positions.
pub struct Staggered<'a>(pub &'a Reducer);

impl Staggered<'_> {
    /// The type in which groups are counted. Its masks suit the folds.
    fn count(&self) -> Type {
        Type::integer(self.0.passes[0].identity[0].ty.size().max(4), true)
    }

    /// `(index in the run of a window's first column, place in a group) -> record`
    pub fn start(&self) -> Function {
        Function::new(&[self.count(); 2], |graph, v| {
            let &[index, place] = v else { unreachable!() };
            let number = |value: usize| index.pattern(value as u64);
            let columns_left = number(BLOCK) - (index & number(BLOCK - 1));
            let groups = (columns_left - place + number(LANES - 1)) >> LANES.ilog2() as u8;
            let identity = constants(graph, &self.0.passes[0].identity);
            [&identity[..], &identity, &[groups]].concat()
        })
    }

    /// `(an element of each of several groups, record, number of the first group in its window) -> the record's folds`
    ///
    /// `alignment` is a power of two that divides the first column, and the columns at which blocks start.
    pub fn step(&self, groups: usize, alignment: usize) -> Function {
        let pass = &self.0.passes[0];
        let parameters = [pass.element_types().repeat(groups), pass.fold_types().repeat(2), vec![self.count(); 2]];
        Function::new(&parameters.concat(), |graph, v| {
            let (elements, &[ref folds @ .., before, first]) = v.split_at(groups) else { unreachable!() };
            let identity = constants(graph, &pass.identity);
            let (current, left) = folds.split_at(identity.len());
            let mut folds = (current.to_vec(), left.to_vec());
            // A block that ends within a window's first group has nothing there for the later places.
            if alignment < LANES {
                folds = leave_block(&identity, (before | first).eq(first.pattern(0)), folds);
            }
            for (taken, &element) in (1..).zip(elements) {
                folds.0 = pass.step.call(graph, &[&folds.0[..], &[element]].concat());
                if taken == groups || (taken * LANES).is_multiple_of(alignment) {
                    folds = leave_block(&identity, (before - first).eq(first.pattern(taken as u64)), folds);
                }
            }
            [folds.0, folds.1].concat()
        })
    }

    /// `the fold that each of the 32 places has left -> the block's state`
    pub fn close(&self) -> Function {
        let (pass, words) = (&self.0.passes[0], self.0.passes[0].identity.len());
        Function::new(&pass.fold_types().repeat(LANES), |graph, folds| {
            let mut closed =
                fold_by_halves(graph, &pass.join, &|lane| folds[lane * words..][..words].to_vec(), LANES, 0, 1);
            let count = |fact: &BlockInfo| graph.constant(Scalar::number(fact.ty(), BLOCK as f64));
            closed.extend(self.0.block_info.iter().map(count));
            pass.close.call(graph, &closed)
        })
    }
}

/// A record's two folds, after it has left its block where `leaves` holds.
fn leave_block<'g>(
    identity: &[Expr<'g>],
    leaves: Expr<'g>,
    (current, left): (Vec<Expr<'g>>, Vec<Expr<'g>>),
) -> (Vec<Expr<'g>>, Vec<Expr<'g>>) {
    let word = |word: usize| (leaves.select(identity[word], current[word]), leaves.select(current[word], left[word]));
    (0..identity.len()).map(word).unzip()
}
