//! A part of one block, which cannot have a state before the rest of the block arrives.

use std::ops::Range;
use std::sync::Arc;

use super::code::{self, Reduction};
use super::entry::{Buffer, reserved, zeroed};
use super::kernel::Destination;
use super::lanes::Lanes;
use super::map::Tuples;
use super::problem::Problem;
use crate::{Error, Input};

/// Elements wait to be folded into lanes until they take this much room. That costs a kernel call for each position,
/// which narrow rows are better off without. No bit and no stored byte depends on it.
pub(super) const WAITING_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Loose {
    /// The fold of the first positions, if they start the block and have been folded.
    pub lanes: Option<Lanes>,
    /// The elements of the other positions, in the pieces that they arrived in. Each is `[word, position, result]`.
    pub pieces: Vec<Buffer>,
}

impl Loose {
    pub fn of_elements(elements: Buffer) -> Self {
        Self { lanes: None, pieces: vec![elements] }
    }

    /// `later` follows in the same block, so it has no lanes.
    pub fn followed_by(&self, later: &Self) -> Self {
        Self { lanes: self.lanes.clone(), pieces: [&self.pieces[..], &later.pieces].concat() }
    }

    pub fn element_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum()
    }

    /// The lanes with all elements folded in. The problem must [keep lanes](Problem::keeps_lanes) for these positions.
    pub fn into_lanes(self, reduction: Reduction<'_>) -> Result<Lanes, Error> {
        let (results, position_bytes) = (reduction.problem.results(), reduction.problem.element_bytes(1));
        let elements: Vec<Tuples> = (self.pieces.iter())
            .flat_map(|piece| (0..piece.len() / position_bytes).map(|at| Tuples { columns: piece, skip: at * results }))
            .collect();
        match self.lanes {
            None => Lanes::of_first(reduction, &elements),
            Some(lanes) if elements.is_empty() => Ok(lanes),
            Some(mut lanes) => lanes.extend(reduction, &elements).map(|()| lanes),
        }
    }

    /// The states of the block that consists of these `positions`.
    pub fn into_states(self, reduction: Reduction<'_>, positions: &Range<usize>) -> Result<Buffer, Error> {
        if self.lanes.is_some() {
            return self.into_lanes(reduction)?.states(reduction);
        }
        let problem = reduction.problem;
        let mut joined;
        let elements = if let [only] = &self.pieces[..] {
            &**only
        } else {
            joined = reserved(self.element_bytes())?;
            self.write_elements(problem, &mut joined);
            &joined
        };
        let (columns, source) = problem.reduce_gathered(positions.len());
        let mut states = zeroed(problem.state_bytes())?;
        code::kernel(columns.threads(1), source, reduction.target)?.run(
            (Input::from_bytes(problem.element().dtype, elements), 0),
            &mut [Destination { part: None, columns: &mut states, skip: 0 }],
            None,
        )?;
        Ok(Arc::new(states))
    }

    /// Appends the pieces as one array `[word, position, result]`.
    pub fn write_elements(&self, problem: &Problem, into: &mut Vec<u8>) {
        let words = problem.element().count;
        for word in 0..words {
            for piece in &self.pieces {
                let column = piece.len() / words;
                into.extend_from_slice(&piece[word * column..][..column]);
            }
        }
    }
}
