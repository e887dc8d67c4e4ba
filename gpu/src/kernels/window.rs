//! The part of each row that a program reduces. Loads beyond it are skipped.

use super::operands::{Arguments, Reader, Store};
use super::tile::{Points, Reach};
use crate::ir::{Tuple, Value};

/// How a kernel finds each row's window.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// Yields the start and the end, as row values.
    pub ends: Store,
    /// Whether a row is taken from its window's start on. What comes before the window then follows the row's end.
    pub rotates: bool,
}

impl Window {
    /// Has each thread compute the ends of its own rows, and returns the reader for `points` that knows them.
    pub(super) fn reader<'a, 'b>(
        &self,
        arguments: &'a Arguments<'a, 'b>,
        points: Points<'b>,
        row_len: Value<'b>,
    ) -> Reader<'a, 'b> {
        let mut of_rows = Reader::new(arguments, points.results(points.exist));
        of_rows.prepare(&self.ends.function, |_| usize::MAX);
        of_rows.store(&self.ends, &vec![Tuple::new(); points.layout.columns]);
        let [starts, ends] = [0, 1].map(|end| {
            let values = of_rows.row_values[&self.ends.outputs[end]].iter();
            values.map(|value| value.resize(row_len.ty())).collect::<Tuple>()
        });
        let reach = match self.rotates {
            true => Reach { needed: ends[0] - starts[0], rotation: Some([starts[0], row_len]) },
            false => {
                Reach { needed: ends.into_iter().reduce(Value::max).expect("a slot has a column"), rotation: None }
            }
        };
        let mut reader = Reader::new(arguments, Points { reach: Some(reach), ..points });
        reader.row_values = of_rows.row_values;
        reader
    }
}
