//! The sparse products of `docs/segments.md`.

use super::real::Real;
use super::{Op, reduce_floats};

/// `y = alpha * A * x + beta * y`. A real product ignores the scalars' imaginary parts.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub complex: bool,
    pub transposed: bool,
    pub conjugate: bool,
    pub alpha: [f64; 2],
    pub beta: [f64; 2],
}

/// An entry of the matrix, before any transposing.
pub struct Entry {
    pub row: usize,
    pub column: usize,
    /// Among the matrix's values.
    pub position: usize,
}

impl Product {
    /// The real numbers in each value.
    pub fn parts(self) -> usize {
        1 + usize::from(self.complex)
    }

    pub fn reads_y(self) -> bool {
        self.beta[..self.parts()].iter().any(|&part| part != 0.0)
    }

    /// The new `y`. The parts of a complex number are neighbours.
    pub fn apply<A: Real>(self, entries: impl Iterator<Item = Entry>, values: &[A], x: &[A], y: &[A]) -> Vec<A> {
        let number = |numbers: &[A], at: usize| match self.complex {
            true => [numbers[2 * at], numbers[2 * at + 1]],
            false => [numbers[at], A::of(0.0)],
        };
        let mut terms = vec![Vec::new(); y.len() / self.parts()];
        for Entry { row, column, position } in entries {
            let (to, from) = if self.transposed { (column, row) } else { (row, column) };
            let [re, im] = number(values, position);
            terms[to].push(self.times([re, if self.conjugate { -im } else { im }], number(x, from)));
        }
        let [alpha, beta] = [self.alpha, self.beta].map(|scalar| scalar.map(A::of));
        let result = |(row, terms): (usize, &Vec<[A; 2]>)| {
            let s = [0, 1].map(|part| sum(terms.iter().map(|term| term[part])));
            let (new, old) = (self.scale(alpha, s), self.scale(beta, number(y, row)));
            let result = match (self.reads_y(), self.complex) {
                (false, _) => new,
                (true, false) => [alpha[0].fma(s[0], old[0]), A::of(0.0)],
                (true, true) => [new[0] + old[0], new[1] + old[1]],
            };
            result.into_iter().take(self.parts())
        };
        terms.iter().enumerate().flat_map(result).collect()
    }

    fn times<A: Real>(self, a: [A; 2], b: [A; 2]) -> [A; 2] {
        match self.complex {
            true => [a[0].fma(b[0], -(a[1] * b[1])), a[0].fma(b[1], a[1] * b[0])],
            false => [a[0] * b[0], A::of(0.0)],
        }
    }

    fn scale<A: Real>(self, c: [A; 2], v: [A; 2]) -> [A; 2] {
        if c[1] == A::of(0.0) { v.map(|part| c[0] * part) } else { self.times(c, v) }
    }
}

fn sum<A: Real>(terms: impl Iterator<Item = A>) -> A {
    let terms: Vec<A> = terms.collect();
    reduce_floats(Op::Sum, &[terms.len()], &terms)[0]
}
