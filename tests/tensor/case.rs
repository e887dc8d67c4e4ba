//! One reduction with everything needed to repeat it, and the ways to run and check it.

use fastrand::Rng;
use foldsmith::{DType, Error, Input, Kernel, Op, Order, Output, Pool, Reduce, Target};

use crate::support::compare::same_bits;
use crate::support::data::{Data, with_each_type};
use crate::support::pools::Serial;
use crate::support::reference::{self, Problem, Value, View, load, row_major};
use crate::support::settings::{self, with_context};

/// What output buffers hold before a run.
pub const UNTOUCHED: u8 = 0xa5;

/// The bits of each output's results, in row-major order.
pub type Results = Vec<Vec<u64>>;

#[derive(Clone, Debug)]
pub struct Case {
    pub problem: Problem,
    pub keepdims: bool,
    pub output_strides: Option<Vec<isize>>,
    pub order: Order,
    pub threads: usize,
    pub data: Data,
    pub data_seed: u64,
    /// How many bytes past a 64-byte boundary each buffer starts.
    pub misalignment: usize,
}

/// The optional parts of a call.
#[derive(Default)]
pub struct Extras<'a> {
    pub shape: Option<&'a [usize]>,
    pub scratch: Option<&'a mut [u8]>,
    pub pool: Option<&'a dyn Pool>,
}

impl<'a> Extras<'a> {
    pub fn pool(pool: &'a dyn Pool) -> Self {
        Self { pool: Some(pool), ..Self::default() }
    }
}

impl Case {
    /// A row-major case for one thread.
    pub fn new(op: Op, dtype: DType, shape: &[usize], axes: &[isize]) -> Self {
        Self {
            problem: Problem {
                op,
                dtype,
                named_result: None,
                input: row_major(shape),
                axes: axes.to_vec(),
                correction: 0.0,
            },
            keepdims: false,
            output_strides: None,
            order: Order::Logical,
            threads: 1,
            data: match op {
                Op::Prod => Data::Factors,
                _ if reference::skips_nan(op) => Data::Missing,
                _ => Data::Ordinary,
            },
            data_seed: settings::seed(),
            misalignment: 0,
        }
    }

    pub fn reduce(&self, target: Target) -> Reduce {
        let problem = &self.problem;
        let mut reduce = Reduce::new(problem.op, problem.dtype, &problem.input.shape)
            .axes(&problem.axes)
            .keepdims(self.keepdims)
            .correction(problem.correction)
            .order(self.order)
            .threads(self.threads)
            .target(target);
        if !problem.input.is_row_major() {
            reduce = reduce.strides(&problem.input.strides);
        }
        if let Some(dtype) = problem.named_result {
            reduce = reduce.output_dtype(dtype);
        }
        if let Some(strides) = &self.output_strides {
            reduce = reduce.output_strides(strides);
        }
        reduce
    }

    pub fn compile(&self, target: Target) -> Kernel {
        let kernel = self.reduce(target).compile().unwrap();
        assert_eq!(kernel.target(), target);
        assert_eq!(kernel.output_shape(), self.output().shape);
        assert_eq!(kernel.output_dtype(), self.result_type());
        assert_eq!(kernel.output_count(), self.problem.output_count());
        assert!((1..=self.threads).contains(&kernel.threads()), "the plan uses {} threads", kernel.threads());
        kernel
    }

    /// Lengthens the first axis until a run hands work to its pool, wherever the planner draws that line.
    pub fn grown_to_use_a_pool(mut self, target: Target) -> Self {
        let pool = Serial::new();
        loop {
            let zeros = vec![0; self.problem.input.span() * self.problem.dtype.size()];
            self.run_with(&self.compile(target), &zeros, Extras::pool(&pool));
            if pool.uses() > 0 {
                return self;
            }
            assert!(zeros.len() < 64 << 20, "{self:?} still ignores its pool");
            self.problem.input.shape[0] = 2 * self.problem.input.shape[0] + 1;
        }
    }

    pub fn result_type(&self) -> DType {
        self.problem.result_type().expect("a case that is not refused")
    }

    pub fn output(&self) -> View {
        let dense = row_major(&self.problem.output_shape(self.keepdims));
        View { strides: self.output_strides.clone().unwrap_or(dense.strides), shape: dense.shape }
    }

    pub fn output_bytes(&self) -> usize {
        self.output().span() * self.result_type().size()
    }

    pub fn input(&self) -> Vec<u8> {
        let problem = &self.problem;
        self.data.generate(&mut Rng::with_seed(self.data_seed), problem.dtype, problem.input.span(), problem.n())
    }

    /// Makes the call, and allocates nothing itself.
    pub fn call(&self, kernel: &Kernel, input: &[u8], outputs: &mut [&mut [u8]], extras: Extras) -> Result<(), Error> {
        let mut call = kernel.call().input(Input::from_bytes(self.problem.dtype, input));
        for output in outputs {
            call = call.output(Output::from_bytes(kernel.output_dtype(), output));
        }
        if let Some(shape) = extras.shape {
            call = call.shape(shape);
        }
        if let Some(scratch) = extras.scratch {
            call = call.scratch(scratch);
        }
        if let Some(pool) = extras.pool {
            call = call.pool(pool);
        }
        call.run()
    }

    /// Gives `fill` output buffers that are longer than needed, and reads the results from them.
    pub fn collect(&self, fill: impl FnOnce(&mut [&mut [u8]])) -> Results {
        let bytes = self.output_bytes() + 64;
        let mut buffers = vec![vec![UNTOUCHED; bytes + 128]; self.problem.output_count()];
        let mut outputs: Vec<&mut [u8]> = buffers.iter_mut().map(|buffer| self.place(buffer, bytes)).collect();
        fill(&mut outputs);
        let results = outputs.iter_mut().map(|output| self.take_results(output)).collect();
        assert!(buffers.iter().flatten().all(|&byte| byte == UNTOUCHED), "a byte outside the output was written");
        results
    }

    /// Reads the results out of one output, and checks that nothing else in it was written.
    pub fn take_results(&self, output: &mut [u8]) -> Vec<u64> {
        let (dtype, offsets) = (self.result_type(), self.output().offsets());
        let results = offsets.iter().map(|&offset| load(dtype, output, offset)).collect();
        for offset in offsets {
            output[offset * dtype.size()..][..dtype.size()].fill(UNTOUCHED);
        }
        assert_eq!(output.iter().position(|&byte| byte != UNTOUCHED), None, "a byte between results was written");
        results
    }

    pub fn run_with(&self, kernel: &Kernel, input: &[u8], extras: Extras) -> Results {
        let mut buffer = vec![0; input.len() + 128];
        let placed = self.place(&mut buffer, input.len());
        placed.copy_from_slice(input);
        self.collect(|outputs| self.call(kernel, placed, outputs, extras).unwrap())
    }

    pub fn run(&self, target: Target, input: &[u8]) -> Results {
        with_context(&(target, self), || self.run_with(&self.compile(target), input, Extras::default()))
    }

    pub fn expected(&self, input: &[u8]) -> Results {
        with_context(self, || reference::reduce(&self.problem, input))
    }

    /// Checks that each target gives the reference's bits.
    pub fn check(&self, targets: &[Target]) {
        self.check_on(targets, &self.input());
    }

    pub fn check_on(&self, targets: &[Target], input: &[u8]) {
        let expected = self.expected(input);
        for &target in targets {
            self.assert_same(target, &self.run(target, input), &expected);
        }
    }

    pub fn assert_same(&self, target: Target, actual: &Results, expected: &Results) {
        with_context(&(target, self), || {
            assert_eq!(actual.len(), expected.len());
            for (output, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_eq!(actual.len(), expected.len());
                let wrong: Vec<usize> =
                    (0..actual.len()).filter(|&i| !same_bits(self.result_type(), actual[i], expected[i])).collect();
                let show = |bits| format!("{:?} ({bits:#x})", Value::from_bits(self.result_type(), bits));
                if let Some(&first) = wrong.first() {
                    let (count, total) = (wrong.len(), actual.len());
                    let (actual, expected) = (show(actual[first]), show(expected[first]));
                    panic!(
                        "{count} of {total} results of output {output} differ; [{first}] is {actual}, not {expected}"
                    );
                }
            }
        });
    }

    pub fn numbers(&self, bits: &[u64]) -> Vec<f64> {
        bits.iter().map(|&bits| Value::from_bits(self.result_type(), bits).to_f64()).collect()
    }

    fn place<'a>(&self, buffer: &'a mut [u8], bytes: usize) -> &'a mut [u8] {
        let start = buffer.as_ptr().align_offset(64) + self.misalignment;
        &mut buffer[start..][..bytes]
    }
}

/// The bytes of these numbers as elements of `dtype`.
pub fn encode(dtype: DType, numbers: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let value = |x: f64| if reference::is_float(dtype) { Value::Float(x) } else { Value::Integer(x as i128) };
    numbers.into_iter().flat_map(|x| value(x).to_bits(dtype).to_le_bytes().into_iter().take(dtype.size())).collect()
}

/// Every reducer with every element type that it takes.
pub fn ops_and_dtypes() -> Vec<(Op, DType)> {
    with_each_type(Op::ALL)
        .filter(|&(op, dtype)| Case::new(op, dtype, &[1], &[0]).problem.result_type().is_some())
        .collect()
}
