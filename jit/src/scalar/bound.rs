//! Functions whose parameters are bound to named sources, so that they can be split and composed.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::{Expr, Function, Graph, Node, Scalar, Type};

/// Where an argument comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The value at the current point of the operand with this number: an array's element, or a coordinate.
    Operand(usize),
    /// The caller's scalar argument with this number.
    UserScalar(usize),
    /// The uniform with this number: a value that is the same for a whole call.
    Uniform(usize),
    /// The word with this number of the reducer state that the kernel holds in registers.
    StateWord(usize),
}

/// A function, with the source of each of its parameters. No parameter is unused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Bound {
    pub function: Function,
    pub sources: Vec<Source>,
}

/// Hands out the parameters of a [`Bound`] that is being traced.
#[derive(Clone, Copy)]
pub struct Tracer<'g> {
    /// The graph that it is traced in.
    pub graph: &'g Graph,
    sources: &'g std::cell::RefCell<Vec<(Source, Type)>>,
}

impl<'g> Tracer<'g> {
    /// The value from `source`.
    pub fn get(self, source: Source, ty: Type) -> Expr<'g> {
        let mut sources = self.sources.borrow_mut();
        let position = sources.iter().position(|&known| known == (source, ty)).unwrap_or_else(|| {
            sources.push((source, ty));
            sources.len() - 1
        });
        self.graph.intern(Node::Parameter { position, ty })
    }
}

impl Bound {
    /// Traces `body`.
    pub fn new(body: impl for<'g> FnOnce(Tracer<'g>) -> Vec<Expr<'g>>) -> Self {
        let (graph, sources) = (Graph::default(), std::cell::RefCell::default());
        let results = body(Tracer { graph: &graph, sources: &sources });
        let sources = sources.borrow();
        let types: Vec<Type> = sources.iter().map(|&(_, ty)| ty).collect();
        let traced = Function::of(&graph, &types, &results);

        let mut used: Vec<usize> = (0..types.len()).filter(|&position| traced.uses(position)).collect();
        used.sort_by_key(|&position| match sources[position].0 {
            Source::StateWord(number) => (0, number),
            Source::Operand(number) => (1, number),
            Source::UserScalar(number) | Source::Uniform(number) => (2, number),
        });
        let function = traced.with_parameters(&used);
        Self { function, sources: used.iter().map(|&position| sources[position].0).collect() }
    }

    /// Each source, with its type.
    pub fn parameters(&self) -> impl Iterator<Item = (Source, Type)> + '_ {
        self.sources.iter().copied().zip(self.function.parameters().iter().copied())
    }

    /// The operands that it reads.
    pub fn operands(&self) -> impl Iterator<Item = usize> + '_ {
        self.sources.iter().filter_map(|source| if let Source::Operand(number) = source { Some(*number) } else { None })
    }

    /// Inlines a call. `held` gives the words of the reducer state in registers, if there is one.
    pub fn call<'g>(&self, tracer: Tracer<'g>, held: Option<&[Expr<'g>]>) -> Vec<Expr<'g>> {
        self.call_with(tracer, |source| if let Source::StateWord(word) = source { Some(held?[word]) } else { None })
    }

    /// Inlines a call, in which `replaced` may give the value of a source.
    pub fn call_with<'g>(&self, tracer: Tracer<'g>, replaced: impl Fn(Source) -> Option<Expr<'g>>) -> Vec<Expr<'g>> {
        let argument = |(source, ty)| replaced(source).unwrap_or_else(|| tracer.get(source, ty));
        self.function.call(tracer.graph, &self.parameters().map(argument).collect::<Vec<_>>())
    }

    /// Computes each result in turn. It allocates nothing for a short function.
    #[inline]
    pub fn evaluate(&self, argument: impl Fn(Source) -> Scalar, mut result: impl FnMut(Scalar)) {
        let mut values: SmallVec<[Scalar; 256]> = SmallVec::new();
        for node in self.function.nodes() {
            values.push(match node {
                Node::Parameter { position, .. } => argument(self.sources[*position]),
                Node::Constant(value) => *value,
                Node::Apply { operation, ty, operands } => {
                    operation.evaluate(*ty, &operands.iter().map(|&id| values[id]).collect::<ArrayVec<_, 3>>())
                }
            });
        }
        self.function.results().iter().for_each(|&id| result(values[id]));
    }

    /// Hoists out the values that can be computed less often, and returns two functions. A value's level is the highest
    /// level of its sources. The first function computes the values of exactly `level` that the rest needs. The second
    /// is that rest, and reads each hoisted value from the source that `place` gives.
    pub fn hoist(&self, level_of: impl Fn(Source) -> u8, level: u8, place: impl Fn(usize) -> Source) -> (Self, Self) {
        let nodes = self.function.nodes();
        let mut levels: Vec<u8> = Vec::with_capacity(nodes.len());
        for node in nodes {
            levels.push(match node {
                Node::Parameter { position, .. } => level_of(self.sources[*position]),
                _ => node.operands().iter().map(|&operand| levels[operand]).max().unwrap_or(0),
            });
        }
        let higher = nodes.iter().zip(&levels).filter(|&(_, &own)| own > level).flat_map(|(node, _)| node.operands());
        let mut crossing: Vec<usize> =
            higher.chain(self.function.results()).copied().filter(|&id| levels[id] == level).collect();
        crossing.sort_unstable();
        crossing.dedup();

        // A mask has no form in memory, so it crosses as a number.
        let stored = |ty: Type| if ty == Type::Mask { Type::I32 } else { ty };
        let early = Self::new(|tracer| {
            let values = self.replay(tracer, |_| None);
            crossing
                .iter()
                .map(|&id| values[id])
                .map(|value| if value.ty() == Type::Mask { value.cast(Type::I32) } else { value })
                .collect()
        });
        let late = Self::new(|tracer| {
            let values = self.replay(tracer, |id| {
                let (ty, position) = (nodes[id].ty(), crossing.binary_search(&id).ok()?);
                let value = tracer.get(place(position), stored(ty));
                Some(if ty == Type::Mask { value.ne(value.pattern(0)) } else { value })
            });
            self.function.results().iter().map(|&id| values[id]).collect()
        });
        (early, late)
    }

    /// The same function, but where it computes a result of `known`, it reads that from the source that `place` gives
    /// for the result's position, if it gives one.
    pub fn reusing(&self, known: &Self, place: impl Fn(usize) -> Option<Source>) -> Self {
        Self::new(|tracer| {
            let (results, computed) = (known.call(tracer, None), self.replay(tracer, |_| None));
            let values = self.replay(tracer, |id| {
                let matches =
                    |(position, result): (usize, &Expr)| result.is_same_as(computed[id]).then(|| place(position))?;
                let source =
                    results.iter().enumerate().find_map(matches).filter(|_| computed[id].as_constant().is_none())?;
                Some(tracer.get(source, computed[id].ty()))
            });
            self.function.results().iter().map(|&id| values[id]).collect()
        })
    }

    /// The function that has only these of the results.
    pub fn part(&self, results: std::ops::Range<usize>) -> Self {
        Self::new(|tracer| self.call(tracer, None)[results].to_vec())
    }

    /// The value of each node, unless `replaced` gives another.
    fn replay<'g>(&self, tracer: Tracer<'g>, replaced: impl Fn(usize) -> Option<Expr<'g>>) -> Vec<Expr<'g>> {
        let mut values: Vec<Expr> = Vec::with_capacity(self.function.nodes().len());
        for (id, node) in self.function.nodes().iter().enumerate() {
            values.push(replaced(id).unwrap_or_else(|| match node {
                Node::Parameter { position, ty } => tracer.get(self.sources[*position], *ty),
                Node::Constant(value) => tracer.graph.constant(*value),
                Node::Apply { operation, ty, operands } => tracer.graph.apply(
                    *operation,
                    *ty,
                    &operands.iter().map(|&id| values[id]).collect::<ArrayVec<_, 3>>(),
                ),
            }));
        }
        values
    }
}
