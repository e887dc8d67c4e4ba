//! Draws a fused program around a plain case.

use fastrand::Rng;
use foldsmith::DType::{self, Bool, F32, F64, I32, I64};
use foldsmith::{Op, Order, Target};

use crate::array::Array;
use crate::case::Case;
use crate::program::{Output, OutputKind, Program, Reduction, Variable};
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::own::{MOST_WORDS, OwnReducer};
use crate::support::reference::term::{Operator, Term, widened};
use crate::support::reference::{Value, is_float, range};
use crate::support::settings::targets;

const MAX_RANK: usize = 16;
const ARITHMETIC: [Operator; 5] = [Operator::Add, Operator::Sub, Operator::Mul, Operator::Min, Operator::Max];

/// A program in the making.
struct Draw<'a> {
    rng: &'a mut Rng,
    program: Program,
    /// The variables that the next terms may use.
    usable: Vec<Term>,
    /// A wgpu driver may flush subnormals, split an `fma` or make one, and assume that there is no NaN.
    is_for_wgpu: bool,
}

impl Program {
    pub fn around(rng: &mut Rng, mut case: Case) -> Self {
        let is_for_wgpu = targets().contains(&Target::Wgpu);
        case.data = if is_for_wgpu { Data::Ordinary } else { case.data };
        case.order = if rng.u8(..10) == 0 { Order::Memory } else { Order::Logical };
        let (scalar, edge) = (rng.i32(-3..40), pick(rng, &[Edge::Start, Edge::End]));
        let (inputs, variables, reductions, outputs) = Default::default();
        let program = Self { case, inputs, scalar, variables, reductions, outputs, edge };
        Draw { rng, program, usable: Vec::new(), is_for_wgpu }.finish()
    }
}

impl Draw<'_> {
    fn finish(mut self) -> Program {
        let problem = self.program.case.problem.clone();
        let first = self.add_input(Array { dtype: problem.dtype, view: problem.input.clone() });
        let destination = (self.rng.u8(..3) == 0).then(|| {
            let dtype = pick(self.rng, DType::ALL);
            let array = Array::of_shape(self.rng, dtype, &problem.output_shape(true));
            self.add_input(array)
        });
        // A map of one input alone becomes part of the reducer's step, and takes other loops than a map of several.
        if self.rng.u8(..5) < 2 {
            self.usable.truncate(1);
            self.add_reductions(&first);
            self.add_further_variables();
        } else {
            self.add_further_variables();
            self.add_reductions(&first);
        }

        let results: Vec<Vec<Term>> =
            (0..self.program.reductions.len()).map(|number| self.results_of(number)).collect();
        self.usable.extend(results.concat());
        for write in 0..pick(self.rng, &[0, 0, 1, 2]) {
            let result = self.rng.choice(results.concat()).unwrap();
            self.add_write(result, write == 0);
        }
        if let Some(destination) = destination {
            self.add_accumulation(destination, results[0][0].clone());
        }
        results.into_iter().for_each(|words| self.add_result(words));
        self.program.outputs.sort_by_key(|output| output.in_place_of.unwrap_or(usize::MAX));
        self.program
    }

    fn add_variable(&mut self, variable: Variable, dtype: DType) -> Term {
        self.program.variables.push(variable);
        Term::Variable(self.program.variables.len() - 1, dtype)
    }

    fn add_input(&mut self, array: Array) -> Term {
        let term = self.add_variable(Variable::Input(self.program.inputs.len()), array.dtype);
        self.program.inputs.push(array);
        self.usable.push(term.clone());
        term
    }

    /// Inputs with types, layouts and broadcasts of their own, and perhaps indices and numbers.
    fn add_further_variables(&mut self) {
        let shape = self.program.case.problem.input.shape.clone();
        for _ in 0..self.rng.usize(1..=3) {
            let dtype = pick(self.rng, DType::ALL);
            let array = Array::within(self.rng, dtype, &shape);
            self.add_input(array);
        }
        let along = self.rng.choice(0..shape.len()).map_or(Variable::Index, Variable::IndexAlong);
        for (variable, dtype) in [(Variable::Index, I64), (along, I64), (Variable::Count, I64), (Variable::Scalar, I32)]
        {
            if self.rng.u8(..4) == 0 {
                let term = self.add_variable(variable, dtype);
                self.usable.push(term);
            }
        }
    }

    fn variable(&mut self) -> Term {
        self.rng.choice(&self.usable).unwrap().clone()
    }

    /// `term` after a few operations, or none.
    fn varied(&mut self, mut term: Term) -> Term {
        for _ in 0..pick(self.rng, &[0, 0, 1, 1, 2]) {
            let (other, third) = (self.variable(), self.variable());
            term = match self.rng.u8(..4) {
                _ if self.is_for_wgpu => other.cast(Bool).select(term, third),
                0 => term.cast(pick(self.rng, DType::ALL)),
                1 => other.binary(Operator::Less, third.clone()).select(third, term),
                _ => term.binary(pick(self.rng, &ARITHMETIC), other),
            };
        }
        term
    }

    fn add_reductions(&mut self, first_input: &Term) {
        let count = pick(self.rng, &[1, 1, 2, 2, 3, 4]);
        let (are_dependent, mut earlier_result) = (self.rng.u8(..4) == 0, None);
        while self.program.reductions.len() < count {
            // The first input must be reduced, or its layout would not decide the loops.
            let start = if self.program.reductions.is_empty() { first_input.clone() } else { self.variable() };
            let mut element = self.varied(start);
            if let Some(result) = earlier_result.clone() {
                element = self.combined(result, element);
            }
            let reduction = if self.rng.u8(..5) == 0 { self.own(element) } else { self.built_in(element) };
            if reduction.result_types(&self.program.case).is_some() && self.has_defined_bits(&reduction) {
                self.program.reductions.push(reduction);
                if are_dependent {
                    let results = self.results_of(self.program.reductions.len() - 1);
                    earlier_result = self.rng.choice(results).filter(|_| self.rng.u8(..4) > 0).or(earlier_result);
                }
            }
        }
    }

    fn has_defined_bits(&self, reduction: &Reduction) -> bool {
        let case = &self.program.case;
        let Reduction::BuiltIn { op, element, .. } = reduction else {
            return reduction.is_exact(case) || (case.order == Order::Logical && !self.is_for_wgpu);
        };
        // Memory order is the planner's to choose. A mean of bools has the same bits in any order, and is not exact.
        let is_count = *op == Op::Mean && matches!(element, Term::Cast(truth, F32) if truth.dtype() == Bool);
        let only_adds = reduction.is_exact(case) || matches!(op, Op::Sum | Op::Mean | Op::L1);
        (case.order == Order::Logical || reduction.is_exact(case) || is_count) && (only_adds || !self.is_for_wgpu)
    }

    fn built_in(&mut self, element: Term) -> Reduction {
        let (op, element) = match self.rng.u8(..8) {
            0 | 1 => (pick(self.rng, &[Op::ArgMin, Op::ArgMax]), element),
            2 if self.program.case.order == Order::Memory => {
                (Op::Mean, element.binary(Operator::Less, Term::Constant(Value::Integer(1), DType::I8)).cast(F32))
            }
            _ => (pick(self.rng, Op::ALL), element),
        };
        let named_result = (op.results() == 1 && self.rng.u8(..4) == 0).then(|| pick(self.rng, DType::ALL));
        let correction = if op.results() == 2 { pick(self.rng, &[0.0, 1.0]) } else { 0.0 };
        Reduction::BuiltIn { op, element, named_result, correction }
    }

    /// Each word of the state is a sum or a maximum, in a type of its own.
    fn own(&mut self, first: Term) -> Reduction {
        let words = pick(self.rng, &[1, 2, 3, MOST_WORDS]);
        let mut element = vec![first];
        element.extend((0..self.rng.usize(..2)).map(|_| self.variable()));
        let (has_step, mut exact) = (self.rng.bool(), true);
        let (mut init, mut join, mut step, mut as_state) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for word in 0..words {
            let dtype = Some(pick(self.rng, DType::ALL)).filter(|&dtype| dtype != Bool).unwrap_or(F32);
            let (operator, start) = match (self.rng.bool(), is_float(dtype)) {
                (true, true) => (Operator::Add, Value::Float(-0.0)),
                (true, false) => (Operator::Add, Value::Integer(0)),
                (false, true) => (Operator::Max, Value::Float(f64::NEG_INFINITY)),
                (false, false) => (Operator::Max, Value::Integer(range(dtype).0)),
            };
            exact &= operator == Operator::Max || !is_float(dtype);
            // Joining in a wider type changes no value, and needs wider lanes than the step.
            let wide = if is_float(dtype) { F64 } else { I64 };
            let joined_as = pick(self.rng, &[widened(dtype), widened(dtype), wide]);
            let joined_as = if dtype == DType::U64 { dtype } else { joined_as };
            let (own, source) = (Term::Variable(word, dtype), word % element.len());
            let taken = Term::Variable(words + source, element[source].dtype()).cast(dtype);
            // A format without infinities holds its lowest number in place of one.
            init.push(Term::Constant(Value::from_bits(dtype, start.to_bits(dtype)), dtype));
            join.push(own.clone().cast(joined_as).binary(operator, Term::Variable(words + word, dtype)).cast(dtype));
            step.push(own.binary(operator, taken).cast(dtype));
            as_state.push(element[source].clone().cast(dtype));
        }
        let reducer = OwnReducer { init, join, step: has_step.then_some(step) };
        Reduction::Own { reducer, element: if has_step { element } else { as_state }, exact }
    }

    fn results_of(&mut self, reduction: usize) -> Vec<Term> {
        let dtypes = self.program.reductions[reduction].result_types(&self.program.case).unwrap();
        let result = |(word, dtype)| self.add_variable(Variable::Reduced { reduction, word }, dtype);
        dtypes.into_iter().enumerate().map(result).collect()
    }

    fn add_result(&mut self, mut words: Vec<Term>) {
        let case = &self.program.case;
        let (mut kind, mut shape) = (OutputKind::Result, case.problem.output_shape(case.keepdims));
        // An array of results takes a further axis.
        words.truncate(if shape.len() < MAX_RANK { words.len() } else { 1 });
        if words.len() > 1 {
            let dtype = if words.iter().all(|word| word.dtype() == words[0].dtype()) { words[0].dtype() } else { F64 };
            words = words.into_iter().map(|word| word.cast(dtype)).collect();
            kind = OutputKind::ResultArray;
            shape.push(words.len());
        }
        let array = Array::of_shape(self.rng, words[0].dtype(), &shape);
        self.program.outputs.push(Output { kind, words, array, in_place_of: None });
    }

    /// A result that is combined with what its buffer holds, which is the second input.
    fn add_accumulation(&mut self, destination: Term, result: Term) {
        let (case, mut array) = (&self.program.case, self.program.inputs[1].clone());
        let kept =
            array.view.strides.iter().enumerate().filter(|&(axis, _)| case.keepdims || !case.problem.reduces(axis));
        array.view.strides = kept.map(|(_, &stride)| stride).collect();
        array.view.shape = case.problem.output_shape(case.keepdims);
        let words = vec![self.combined(result, destination).cast(array.dtype)];
        self.program.outputs.push(Output { kind: OutputKind::Result, words, array, in_place_of: Some(1) });
    }

    fn add_write(&mut self, result: Term, may_be_in_place: bool) {
        let start = self.variable();
        let start = self.varied(start);
        let (term, first) = (self.combined(result, start), self.program.inputs[0].clone());
        let in_place_of = (may_be_in_place && self.rng.bool() && first.has_distinct_places()).then_some(0);
        let array = match in_place_of {
            Some(_) => first,
            None => Array::of_shape(self.rng, term.dtype(), &first.view.shape),
        };
        let words = vec![term.cast(array.dtype)];
        self.program.outputs.push(Output { kind: OutputKind::Write, words, array, in_place_of });
    }

    /// A term that shows both a reduction's result and another value.
    fn combined(&mut self, result: Term, other: Term) -> Term {
        match self.is_for_wgpu {
            true => other.clone().cast(Bool).select(result, other),
            false => other.binary(pick(self.rng, &ARITHMETIC[..3]), result),
        }
    }
}
