//! A fused program as plain data, which can be both described to the library and computed by the reference.

use foldsmith::{DType, Expr, Fuse, Op, Reducer, Target};

use crate::array::Array;
use crate::case::Case;
use crate::support::guarded::Edge;
use crate::support::reference::own::OwnReducer;
use crate::support::reference::term::{Operator, Term, widened};
use crate::support::reference::{Problem, Value, row_major};

/// What a variable of a program's terms stands for.
#[derive(Clone, Copy, Debug)]
pub enum Variable {
    Input(usize),
    Index,
    IndexAlong(usize),
    Count,
    /// The program's only scalar.
    Scalar,
    /// One of a reduction's results.
    Reduced {
        reduction: usize,
        word: usize,
    },
}

#[derive(Clone, Debug)]
pub enum Reduction {
    BuiltIn { op: Op, element: Term, named_result: Option<DType>, correction: f64 },
    Own { reducer: OwnReducer, element: Vec<Term>, exact: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    Result,
    ResultArray,
    Write,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub kind: OutputKind,
    pub words: Vec<Term>,
    pub array: Array,
    /// The input whose buffer this output takes. Such outputs come first, in the order of their inputs.
    pub in_place_of: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// Gives the shape, the axes, the order, the threads and the data. The first input is this case's.
    pub case: Case,
    pub inputs: Vec<Array>,
    pub scalar: i32,
    pub variables: Vec<Variable>,
    pub reductions: Vec<Reduction>,
    pub outputs: Vec<Output>,
    pub edge: Edge,
}

impl Reduction {
    pub fn element(&self) -> &[Term] {
        match self {
            Self::BuiltIn { element, .. } => std::slice::from_ref(element),
            Self::Own { element, .. } => element,
        }
    }

    /// The plain problem with the bits of a built-in reduction, on a row-major array of its elements.
    pub fn problem(&self, case: &Case) -> Option<Problem> {
        let &Self::BuiltIn { op, ref element, named_result, correction } = self else { return None };
        let (dtype, input) = (element.dtype(), row_major(&case.problem.input.shape));
        let plain = Problem { op, dtype, named_result, input, axes: case.problem.axes.clone(), correction };
        Some(Problem { named_result: named_result.or(plain.result_type().map(widened)), ..plain })
    }

    /// `None` if the library must refuse this reduction.
    pub fn result_types(&self, case: &Case) -> Option<Vec<DType>> {
        if let Self::Own { reducer, .. } = self {
            return Some(reducer.init.iter().map(Term::dtype).collect());
        }
        let problem = self.problem(case)?;
        Some(vec![problem.result_type()?; problem.output_count()])
    }

    /// Whether the order of the elements cannot matter.
    pub fn is_exact(&self, case: &Case) -> bool {
        matches!(self, Self::Own { exact: true, .. }) || self.problem(case).is_some_and(|problem| problem.is_exact())
    }

    fn results(&self, variables: &[Expr]) -> Vec<Expr> {
        let element = expressions(self.element(), variables);
        match *self {
            Self::BuiltIn { op: Op::MeanVar, correction, .. } => element[0].mean_var(correction).into(),
            Self::BuiltIn { op: Op::MeanStd, correction, .. } => element[0].mean_std(correction).into(),
            Self::BuiltIn { op, named_result: Some(dtype), .. } => vec![element[0].reduce_as(op, dtype)],
            Self::BuiltIn { op, .. } => vec![element[0].reduce(op)],
            Self::Own { reducer: OwnReducer { ref init, ref join, ref step }, exact, .. } => {
                let mut reducer = Reducer::new(expressions(init, &[]), |a, b| expressions(join, &[a, b].concat()));
                if let Some(step) = step {
                    reducer = reducer.step(element.len(), |state, x| expressions(step, &[state, x].concat()));
                }
                reducer.exact(exact).over(element)
            }
        }
    }
}

impl Program {
    /// Whether one reduction may use the result of another.
    pub fn has_dependent_reductions(&self) -> bool {
        let results = self.variables.iter().filter(|variable| matches!(variable, Variable::Reduced { word: 0, .. }));
        self.reductions.len() > 1 && results.count() > self.reductions.len()
    }

    /// The shape of input `number` in a description with these `bounds`.
    fn shape_at_bounds(&self, number: usize, bounds: &[usize]) -> Vec<usize> {
        let (problem, own) = (&self.case.problem, &self.inputs[number].view.shape);
        let is_accumulated = |output: &Output| output.kind == OutputKind::Result && output.in_place_of == Some(number);
        let is_per_row = self.outputs.iter().any(is_accumulated);
        let grown = |(axis, &len): (usize, &usize)| {
            if len == problem.input.shape[axis] && !(is_per_row && problem.reduces(axis)) { bounds[axis] } else { len }
        };
        (bounds.len() - own.len()..).zip(own).map(grown).collect()
    }

    /// With `bounds`, each axis that is shorter than its bound is dynamic.
    pub fn describe(&self, target: Target, bounds: Option<&[usize]>) -> Fuse {
        let mut variables: Vec<Expr> = Vec::new();
        for &variable in &self.variables {
            variables.push(match variable {
                Variable::Input(number) => Expr::input(number),
                Variable::Index => Expr::index(),
                Variable::IndexAlong(axis) => Expr::index_along(axis as isize),
                Variable::Count => Expr::count().cast(DType::I64),
                Variable::Scalar => Expr::scalar(0).cast(DType::I32),
                Variable::Reduced { reduction, word } => self.reductions[reduction].results(&variables).remove(word),
            });
        }
        let case = &self.case;
        let mut fuse = Fuse::new().scalar(DType::I32).axes(&case.problem.axes).keepdims(case.keepdims);
        let is_dynamic = |&axis: &usize| bounds.is_some_and(|bounds| bounds[axis] > case.problem.input.shape[axis]);
        let dynamic = (0..case.problem.input.shape.len()).filter(is_dynamic).map(|axis| axis as isize);
        fuse = fuse.dynamic(&dynamic.collect::<Vec<_>>());
        for (number, input) in self.inputs.iter().enumerate() {
            let shape = bounds.map_or(input.view.shape.clone(), |bounds| self.shape_at_bounds(number, bounds));
            fuse = fuse.input(input.dtype, &shape);
            if bounds.is_none() || !input.is_row_major() {
                fuse = fuse.strides(&input.view.strides);
            }
        }
        for output in &self.outputs {
            let words = expressions(&output.words, &variables);
            fuse = match output.kind {
                OutputKind::Result => fuse.result(&words[0]),
                OutputKind::ResultArray => fuse.result_array(words),
                OutputKind::Write => fuse.write(&words[0]),
            };
            if bounds.is_none() {
                fuse = fuse.output_strides(&output.array.view.strides);
            }
        }
        fuse.order(case.order).threads(case.threads).target(target)
    }
}

fn expressions(terms: &[Term], variables: &[Expr]) -> Vec<Expr> {
    terms.iter().map(|term| expression(term, variables)).collect()
}

fn expression(term: &Term, variables: &[Expr]) -> Expr {
    match term {
        Term::Variable(number, _) => variables[*number].clone(),
        Term::Constant(Value::Float(x), dtype) => Expr::from(*x).cast(*dtype),
        Term::Constant(Value::Integer(x), dtype) => Expr::from(i64::try_from(*x).unwrap()).cast(*dtype),
        Term::Cast(term, dtype) => expression(term, variables).cast(*dtype),
        Term::Select(terms, _) => {
            let [condition, then, otherwise] = terms.each_ref().map(|term| expression(term, variables));
            condition.select(then, otherwise)
        }
        Term::Binary(operator, terms, _) => {
            let [a, b] = terms.each_ref().map(|term| expression(term, variables));
            match operator {
                Operator::Add => a + b,
                Operator::Sub => a - b,
                Operator::Mul => a * b,
                Operator::Min => a.min(b),
                Operator::Max => a.max(b),
                Operator::Less => a.lt(b),
            }
        }
    }
}
