//! Combines sources one after another, as the 2D reducer does.

use std::iter;

use crate::reducer::extreme::{End, Search};
use crate::scalar::{Binary, Expr, Function, Type};

/// A left fold that can be cut into several functions without changing a bit, since they pass on an unrounded *carry*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InOrder {
    /// The extreme that is wanted, or `None` for the sum.
    pub end: Option<End>,
    /// The type of the sources.
    pub source: Type,
    /// The type of the destination, which holds every value of a source exactly.
    pub destination: Type,
}

/// Where a function finds the fold so far, or leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FoldLocation {
    Destination,
    Carry,
}

impl InOrder {
    /// The type in which the fold is computed and carried.
    pub fn carry(self) -> Type {
        self.search().map_or(self.destination.computed_in(), |search| search.monoid().ty)
    }

    /// `(fold so far, if any; sources) -> fold`, for at least one source.
    pub fn function(self, from: Option<FoldLocation>, sources: usize, to: FoldLocation) -> Function {
        let so_far = from.map(|place| if place == FoldLocation::Carry { self.carry() } else { self.destination });
        let parameters: Vec<Type> = so_far.into_iter().chain(iter::repeat_n(self.source, sources)).collect();
        let op = self.search().map_or(Binary::Add, |search| search.monoid().op);
        Function::new(&parameters, |_, terms| {
            let first = if from == Some(FoldLocation::Carry) { terms[0] } else { self.enter(terms[0]) };
            let fold = terms[1..].iter().fold(first, |fold, &term| fold.binary(op, self.enter(term)));
            vec![if to == FoldLocation::Carry { fold } else { self.leave(fold) }]
        })
    }

    fn search(self) -> Option<Search> {
        // A sum of bools is their logical or.
        let end = self.end.or((self.destination == Type::Bool).then_some(End::Max))?;
        Some(Search { input: self.destination, end })
    }

    fn enter(self, element: Expr<'_>) -> Expr<'_> {
        match self.search() {
            Some(search) if element.ty() == self.destination => search.key(element),
            Some(search) => search.key(element.cast(self.destination)),
            None => element.cast(self.carry()),
        }
    }

    fn leave(self, fold: Expr<'_>) -> Expr<'_> {
        self.search().map_or(fold, |search| search.element(fold)).result(self.destination)
    }
}
