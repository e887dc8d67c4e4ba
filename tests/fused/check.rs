//! Runs a program on each target, and compares every output with the reference.

use fastrand::Rng;
use foldsmith::{Input, Op, Output, Target};

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::program::{self, OutputKind, Program, Reduction, Variable};
use crate::support::data::{Data, pick};
use crate::support::reference::term::Term;
use crate::support::reference::{self, Value, row_major};
use crate::support::settings::with_context;

impl Program {
    /// Runs it with its own shape and, if it can have any, with dynamic axes.
    pub fn check(&self, targets: &[Target]) {
        self.check_within(self.draw_bounds(&mut Rng::with_seed(self.case.data_seed)), targets);
    }

    pub fn check_within(&self, bounds: Option<Vec<usize>>, targets: &[Target]) {
        let rng = &mut Rng::with_seed(self.case.data_seed);
        let kinds = [self.case.data, Data::Ordinary, Data::Ties, self.case.data].into_iter().cycle();
        let generate =
            |(input, kind): (&Array, Data)| kind.generate(rng, input.dtype, input.view.span(), self.case.problem.n());
        let data: Vec<Vec<u8>> = self.inputs.iter().zip(kinds).map(generate).collect();
        let expected = with_context(self, || self.expected(&data));
        for &target in targets {
            with_context(&(target, self), || self.run(target, None, &data, &expected));
            if let Some(bounds) = &bounds {
                with_context(&(target, bounds, self), || self.run(target, Some(bounds), &data, &expected));
            }
        }
    }

    /// Upper bounds for the shape, if the program can have dynamic axes.
    fn draw_bounds(&self, rng: &mut Rng) -> Option<Vec<usize>> {
        let names_an_index_type = |reduction: &Reduction| {
            matches!(reduction, Reduction::BuiltIn { op: Op::ArgMin | Op::ArgMax, named_result: Some(_), .. })
        };
        // Given strides would overlap at larger lengths, and a narrow type might not hold the largest index.
        let may_grow = self.outputs.iter().all(|output| output.array.is_row_major())
            && !self.reductions.iter().any(names_an_index_type);
        let mut bounds = self.case.problem.input.shape.clone();
        for _ in 0..2 {
            let axis = rng.choice(0..bounds.len())?;
            // With a bound of 1, an input that is meant to broadcast would follow the call.
            bounds[axis] = (bounds[axis] + pick(rng, &[1, 2, 30, 600])).max(2);
        }
        may_grow.then_some(bounds)
    }

    /// The bits of each output, in row-major order.
    fn expected(&self, data: &[Vec<u8>]) -> Vec<Vec<u64>> {
        let problem = &self.case.problem;
        let (shape, rows) = (&problem.input.shape, problem.rows());
        let strides = row_major(shape).strides;
        let spread: Vec<Vec<u64>> =
            self.inputs.iter().zip(data).map(|(input, bytes)| input.spread(bytes, shape)).collect();
        // An empty row has no point at which to read the inputs that are constant along it.
        let for_each_row = |input: usize| self.inputs[input].spread(&data[input], &problem.output_shape(true));
        let mut of_rows = vec![None; self.inputs.len()];
        for output in self.outputs.iter().filter(|output| output.kind == OutputKind::Result) {
            output.in_place_of.into_iter().for_each(|input| of_rows[input] = Some(for_each_row(input)));
        }
        // The row of each point, and its index there.
        let mut places = vec![(0, 0); problem.input.elements()];
        for (row, points) in rows.iter().enumerate() {
            points.iter().enumerate().for_each(|(index, &point)| places[point] = (row, index));
        }

        let variable = |number: usize, row: usize, point: usize, reduced: &[Vec<Vec<Value>>]| match self.variables
            [number]
        {
            Variable::Input(input) => {
                let bits = of_rows[input].as_ref().map_or_else(|| spread[input][point], |bits: &Vec<u64>| bits[row]);
                Value::from_bits(self.inputs[input].dtype, bits)
            }
            Variable::Index => Value::Integer(places[point].1 as i128),
            Variable::IndexAlong(axis) => Value::Integer((point / strides[axis] as usize % shape[axis]) as i128),
            Variable::Count => Value::Integer(rows[row].len() as i128),
            Variable::Scalar => Value::Integer(self.scalar.into()),
            Variable::Reduced { reduction, word } => reduced[reduction][row][word],
        };
        let at_point = |term: &Term, point: usize, reduced: &[Vec<Vec<Value>>]| {
            term.value(&|number| variable(number, places[point].0, point, reduced))
        };
        let mut reduced = Vec::new();
        for reduction in &self.reductions {
            let earlier = &reduced[..];
            let words = |point| reduction.element().iter().map(move |term| at_point(term, point, earlier));
            let results = self.reduce(reduction, &rows, &(0..places.len()).flat_map(words).collect::<Vec<_>>());
            reduced.push(results);
        }
        let reduced = &reduced;

        let output = |output: &program::Output| -> Vec<u64> {
            let of_row =
                |row| output.words.iter().map(move |term| term.value(&|number| variable(number, row, 0, reduced)));
            let bits = |value: Value| value.to_bits(output.array.dtype);
            match output.kind {
                OutputKind::Write => {
                    (0..places.len()).map(|point| bits(at_point(&output.words[0], point, reduced))).collect()
                }
                _ => (0..rows.len()).flat_map(of_row).map(bits).collect(),
            }
        };
        self.outputs.iter().map(output).collect()
    }

    /// The results for each row, given the words of the element at each point.
    fn reduce(&self, reduction: &Reduction, rows: &[Vec<usize>], elements: &[Value]) -> Vec<Vec<Value>> {
        if let Reduction::Own { reducer, element, .. } = reduction {
            let (runs, words) = (self.case.problem.runs(), element.len());
            let element = |&point: &usize| &elements[point * words..][..words];
            return rows
                .iter()
                .map(|row| reducer.reduce(&runs, &row.iter().map(element).collect::<Vec<_>>()))
                .collect();
        }
        let problem = reduction.problem(&self.case).unwrap();
        let bytes = |value: &Value| value.to_bits(problem.dtype).to_le_bytes().into_iter().take(problem.dtype.size());
        let outputs = reference::reduce(&problem, &elements.iter().flat_map(bytes).collect::<Vec<u8>>());
        let dtype = problem.result_type().unwrap();
        (0..rows.len()).map(|row| outputs.iter().map(|bits| Value::from_bits(dtype, bits[row])).collect()).collect()
    }

    fn run(&self, target: Target, bounds: Option<&[usize]>, data: &[Vec<u8>], expected: &[Vec<u64>]) {
        let kernel = self.describe(target, bounds).compile().unwrap();
        let blank = |bytes: usize| Placed::new(self.edge, &vec![UNTOUCHED; bytes]);
        let mut inputs: Vec<Placed> = data.iter().map(|bytes| Placed::new(self.edge, bytes)).collect();
        let apart = || self.outputs.iter().filter(|output| output.in_place_of.is_none());
        let mut outputs: Vec<Placed> = apart().map(|output| blank(output.array.bytes())).collect();
        let mut scratch = blank(kernel.scratch_bytes());

        let mut call = kernel.call().scalar(self.scalar).scratch(scratch.bytes());
        for (number, (input, placed)) in self.inputs.iter().zip(&mut inputs).enumerate() {
            call = match self.outputs.iter().any(|output| output.in_place_of == Some(number)) {
                true => call.in_place(Output::from_bytes(input.dtype, placed.bytes())),
                false => call.input(Input::from_bytes(input.dtype, placed.bytes())),
            };
        }
        for (output, placed) in apart().zip(&mut outputs) {
            call = call.output(Output::from_bytes(output.array.dtype, placed.bytes()));
        }
        if bounds.is_some() { call.shape(&self.case.problem.input.shape) } else { call }.run().unwrap();

        let mut outputs = outputs.iter_mut();
        for (number, output) in self.outputs.iter().enumerate() {
            let array = &output.array;
            assert_eq!(kernel.output_dtype(number), array.dtype);
            assert!(bounds.is_some() || kernel.output_shape(number) == array.view.shape);
            let (placed, before) = match output.in_place_of {
                Some(input) => (&mut inputs[input], Some(&data[input][..])),
                None => (outputs.next().unwrap(), None),
            };
            array.assert_holds(&format!("output {number}"), placed.bytes(), before, &expected[number]);
        }
    }
}
