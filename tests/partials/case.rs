//! One 2D reduction, and what `docs/partials.md` says that it gives, in plain loops.

use foldsmith::{DType, Op, Reduce2d, Target};

use crate::support::reference::{Value, load};

fn combine(op: Op, dtype: DType, a: Value, b: Value) -> Value {
    match (op, a, b) {
        (Op::Sum, Value::Float(a), Value::Float(b)) if dtype == DType::F64 => Value::Float(a + b),
        (Op::Sum, Value::Float(a), Value::Float(b)) => Value::Float((a as f32 + b as f32).into()),
        (_, Value::Float(a), Value::Float(b)) if a.is_nan() || b.is_nan() => Value::Float(f64::NAN),
        (_, Value::Float(x), Value::Float(y)) if x.total_cmp(&y).is_lt() == (op == Op::Min) => a,
        (Op::Sum, Value::Integer(a), Value::Integer(b)) => Value::Integer(a + b),
        (_, Value::Integer(x), Value::Integer(y)) if (x < y) == (op == Op::Min) => a,
        _ => b,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub op: Op,
    pub from: DType,
    pub to: DType,
    pub sources: usize,
    pub distance: usize,
    pub row_steps: [usize; 2],
    pub accumulate: bool,
    pub target: Target,
}

impl Case {
    pub fn describe(&self) -> Reduce2d {
        Reduce2d::new(self.op, self.from)
            .output_dtype(self.to)
            .sources(self.sources, self.distance)
            .row_steps(self.row_steps[0], self.row_steps[1])
            .accumulate(self.accumulate)
            .target(self.target)
    }

    pub fn expected(&self, sources: &[u8], destination: &[u8], rows: usize, columns: usize) -> Vec<u8> {
        let (mut result, size) = (destination.to_vec(), self.to.size());
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            let [from, to] = self.row_steps.map(|step| row * step + column);
            let first = self.accumulate.then(|| Value::from_bits(self.to, load(self.to, destination, to)));
            let rest = (0..self.sources)
                .map(|s| Value::from_bits(self.from, load(self.from, sources, from + s * self.distance)));
            let value = first.into_iter().chain(rest).reduce(|a, b| combine(self.op, self.to, a, b)).unwrap();
            result[to * size..][..size].copy_from_slice(&value.to_bits(self.to).to_le_bytes()[..size]);
        }
        result
    }

    /// How many elements of the sources and of the destination a tile spans.
    pub fn lens(&self, rows: usize, columns: usize) -> [usize; 2] {
        let span =
            |start: usize, step: usize| if rows * columns == 0 { 0 } else { start + (rows - 1) * step + columns };
        [span((self.sources - 1) * self.distance, self.row_steps[0]), span(0, self.row_steps[1])]
    }
}
