//! Lengthens the loop of an innermost tier.
//!
//! A kept dimension and an outer run never fuse in a plan, since one is reduced and the other is not. The tier that reads
//! the input reduces neither, though. If they step as one through the input and through the feed that the tier writes, it
//! can take them as one loop. That turns the rows of 3 results of a pooling, say, into one row of thousands.

use crate::{Dim, Strides, SymbolicSize, Tier, Walk};

/// Dimensions that a tier takes as one loop, which has the number and the steps of the innermost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Joined {
    /// Innermost first. Either there are several, or none.
    pub dims: Vec<usize>,
}

impl Joined {
    /// The dimensions that step as one for the tier that feeds `consumer`. `is_whole` tells whether one tile of `consumer`
    /// has all points of a dimension.
    pub(crate) fn find(
        consumer: &Tier,
        dims: &[Dim<SymbolicSize>],
        operands: &[&Strides],
        is_whole: impl Fn(usize) -> bool,
    ) -> Self {
        if consumer.band.is_some() {
            return Self::default();
        }
        let mut in_feed: Vec<usize> = consumer.run.clone().rev().chain(consumer.y).collect();
        let x_position = if consumer.walk == Walk::Along { consumer.run.len() } else { 0 };
        in_feed.splice(x_position..x_position, consumer.x);

        let continues = |pair: &&[usize]| {
            let [inner, outer] = [pair[0], pair[1]].map(|dim| Dim { output: SymbolicSize::ZERO, ..dims[dim] });
            is_whole(pair[0]) && outer.continues(&inner, operands)
        };
        let further = in_feed.windows(2).take_while(continues).count();
        in_feed.truncate(if further == 0 { 0 } else { further + 1 });
        Self { dims: in_feed }
    }

    /// The dimensions that are no loops of their own.
    pub fn outer(&self) -> &[usize] {
        self.dims.get(1..).unwrap_or_default()
    }

    /// The dimensions that make up the loop along `dim`.
    pub fn parts_of(&self, dim: usize) -> impl Iterator<Item = usize> {
        let outer = if self.dims.first() == Some(&dim) { self.outer() } else { &[] };
        [dim].into_iter().chain(outer.iter().copied())
    }

    /// `dims`, with the length of the whole loop in the innermost that is joined.
    pub fn lengthen<T: Copy>(&self, dims: &[Dim<T>], times: impl Fn(T, T) -> T) -> Vec<Dim<T>> {
        let len = |dim: usize| self.parts_of(dim).map(|part| dims[part].len).reduce(&times).expect("it is a part");
        (0..dims.len()).map(|dim| Dim { len: len(dim), ..dims[dim] }).collect()
    }
}
