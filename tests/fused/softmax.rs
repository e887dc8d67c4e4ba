//! Softmax over rows of several blocks, with starts and lengths, in drawn layouts, against the reference.

use fastrand::Rng;
use foldsmith::DType::{self, BF16, F32, I32, I64, U16};
use foldsmith::{Expr, Fuse, Input, Op, Output, Softmax, Target};

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::{Problem, Value, layers, reduce, row_major};
use crate::support::settings::{compiled_targets, rng, scaled, targets, with_context};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wanted {
    Probabilities,
    Logarithms,
    Both,
    /// Each probability less their sum, which needs a reduction of the probabilities.
    Centred,
}

#[derive(Debug)]
struct Case {
    problem: Problem,
    /// The logits, the scales, the starts and the lengths.
    inputs: [Array; 4],
    has: [bool; 3],
    wanted: Wanted,
    outputs: Vec<Array>,
    in_place: bool,
    /// If it is given, the last reduced axis is dynamic up to this.
    bound: Option<usize>,
    threads: usize,
    seed: u64,
}

impl Case {
    fn draw(rng: &mut Rng, len: usize, rows: &[usize]) -> Self {
        let (mut shape, first) = (rows.to_vec(), pick(rng, &[rows.len(), rows.len(), rows.len(), 0, rows.len() - 1]));
        let divisor = [3, 5, 7].into_iter().find(|&divisor| len.is_multiple_of(divisor) && rng.u8(..3) == 0);
        let run = divisor.map_or(vec![len], |divisor| vec![divisor, len / divisor]);
        shape.splice(first..first, run.iter().copied());
        let axes: Vec<isize> = (first..first + run.len()).map(|axis| axis as isize).collect();
        let dtype = pick(rng, &[F32, F32, BF16]);
        let input = row_major(&shape);
        let problem = Problem { op: Op::Sum, dtype: F32, named_result: None, input, axes, correction: 0.0 };

        let wanted = pick(
            rng,
            &[Wanted::Probabilities, Wanted::Probabilities, Wanted::Logarithms, Wanted::Both, Wanted::Centred],
        );
        let has = [rng.u8(..3) == 0, run.len() == 1 && wanted != Wanted::Centred && rng.u8(..3) == 0, rng.bool()];
        let (per_row, integers) = (problem.output_shape(true), pick(rng, &[I32, I64, U16]));
        let x = Array::of_shape(rng, dtype, &shape);
        let scales = if rng.bool() { Array::within(rng, F32, &per_row) } else { Array::within(rng, F32, &shape) };
        let inputs =
            [x.clone(), scales, Array::within(rng, integers, &per_row), Array::within(rng, integers, &per_row)];
        let mut outputs: Vec<Array> =
            (0..1 + usize::from(wanted == Wanted::Both)).map(|_| Array::of_shape(rng, dtype, &shape)).collect();
        let in_place = rng.u8(..4) == 0;
        if in_place {
            outputs[0] = x;
        }
        let may_grow = inputs[..2].iter().chain(&outputs).all(Array::is_row_major) && run[run.len() - 1] > 1;
        let bound = (may_grow && rng.bool()).then(|| run[run.len() - 1] + pick(rng, &[1, 600, 2000]));
        Self { problem, inputs, has, wanted, outputs, in_place, bound, threads: rng.usize(1..=3), seed: rng.u64(..) }
    }

    fn describe(&self, target: Target) -> Fuse {
        let [x, scales, starts, lengths] = std::array::from_fn(Expr::input);
        let softmax = Softmax::new(&x).zeros_if_masked(self.seed.is_multiple_of(2));
        let softmax = if self.has[0] { softmax.scale(scales) } else { softmax };
        let softmax = if self.has[1] { softmax.starts(starts) } else { softmax };
        let softmax = if self.has[2] { softmax.lengths(lengths) } else { softmax };
        let (probabilities, logarithms) = (softmax.probabilities(), softmax.logarithms());
        let values = match self.wanted {
            Wanted::Probabilities => vec![probabilities],
            Wanted::Logarithms => vec![logarithms],
            Wanted::Both => vec![probabilities, logarithms],
            Wanted::Centred => vec![&probabilities - probabilities.reduce(Op::Sum)],
        };

        let (rank, last) = (self.problem.input.shape.len(), self.problem.axes[self.problem.axes.len() - 1]);
        let mut fuse = Fuse::new().axes(&self.problem.axes).threads(self.threads).target(target);
        for (number, Array { dtype, view }) in self.inputs.iter().enumerate() {
            let (mut shape, own_axis) = (view.shape.clone(), (last as usize + view.shape.len()).checked_sub(rank));
            match (self.bound, own_axis.filter(|&axis| shape[axis] > 1)) {
                (Some(bound), Some(axis)) if number < 2 => {
                    shape[axis] = bound;
                    fuse = fuse.input(*dtype, &shape).dynamic(&[last]);
                }
                _ => fuse = fuse.input(*dtype, &shape).strides(&view.strides),
            }
        }
        for (value, output) in values.iter().zip(&self.outputs) {
            fuse = fuse.write(value.cast_like(&x));
            fuse = if self.bound.is_none() { fuse.output_strides(&output.view.strides) } else { fuse };
        }
        fuse
    }

    fn data(&self) -> [Vec<u8>; 4] {
        let (rng, len) = (&mut Rng::with_seed(self.seed), self.problem.n() as i64);
        let kind = pick(rng, &[Data::Ordinary, Data::Ordinary, Data::Ordinary, Data::Ties, Data::Wide]);
        self.inputs.each_ref().map(|Array { dtype, view }| {
            if dtype.is_float() {
                return kind.generate(rng, *dtype, view.span(), len as usize);
            }
            // Neighbouring rows often have the same window, or one that is a little longer.
            let (least, mut value) = (if *dtype == U16 { 0 } else { -2 }, rng.i64(0..len));
            let next = |_| {
                let any = rng.i64(least..len + 3);
                value = pick(rng, &[value, value, value, value + 1, value + 1, any, any / 4, 0]);
                value.to_le_bytes().into_iter().take(dtype.size())
            };
            (0..view.span()).flat_map(next).collect()
        })
    }

    fn expected(&self, data: &[Vec<u8>; 4]) -> Vec<Vec<u64>> {
        let (problem, dtype) = (&self.problem, self.inputs[0].dtype);
        let [x, scales, starts, lengths]: [Vec<f64>; 4] = std::array::from_fn(|number| {
            let Array { dtype, .. } = self.inputs[number];
            let bits = self.inputs[number].spread(&data[number], &problem.input.shape);
            bits.into_iter().map(|bits| Value::from_bits(dtype, bits).to_f64()).collect()
        });
        let mut outputs = vec![vec![0; x.len()]; self.outputs.len()];
        for row in problem.rows() {
            let softmax = layers::Softmax {
                scale: None,
                bias: None,
                mask: None,
                start: if self.has[1] { starts[row[0]] as i64 } else { 0 },
                length: self.has[2].then(|| lengths[row[0]] as i64),
                zeros_if_masked: self.seed.is_multiple_of(2),
            };
            let logit = |&point: &usize| x[point] as f32 * if self.has[0] { scales[point] as f32 } else { 1.0 };
            let [probabilities, logarithms] =
                softmax.apply(&problem.runs(), &row.iter().map(logit).collect::<Vec<_>>());
            let values = match self.wanted {
                Wanted::Probabilities | Wanted::Both => [probabilities, logarithms],
                Wanted::Logarithms => [logarithms, Vec::new()],
                Wanted::Centred => {
                    let line = Problem { input: row_major(&[row.len()]), axes: vec![0], ..problem.clone() };
                    let sum = f32::from_bits(reduce(&line, bytemuck::cast_slice(&probabilities))[0][0] as u32);
                    [probabilities.iter().map(|probability| probability - sum).collect(), Vec::new()]
                }
            };
            for (output, values) in outputs.iter_mut().zip(values) {
                row.iter()
                    .zip(values)
                    .for_each(|(&point, value)| output[point] = Value::Float(value.into()).to_bits(dtype));
            }
        }
        outputs
    }

    fn check(&self, targets: &[Target]) {
        let (data, edge) = (self.data(), if self.seed & 2 == 0 { Edge::Start } else { Edge::End });
        let expected = self.expected(&data);
        for &target in targets {
            with_context(&(target, self), || {
                let kernel = self.describe(target).compile().unwrap();
                let mut inputs = data.each_ref().map(|bytes| Placed::new(edge, bytes));
                let blank = |bytes: usize| Placed::new(edge, &vec![UNTOUCHED; bytes]);
                let mut outputs: Vec<Placed> = self.outputs.iter().map(|output| blank(output.bytes())).collect();
                let (mut scratch, dtype) = (blank(kernel.scratch_bytes()), self.inputs[0].dtype);

                let mut call = kernel.call().shape(&self.problem.input.shape).scratch(scratch.bytes());
                for (number, (input, placed)) in self.inputs.iter().zip(&mut inputs).enumerate() {
                    call = match number == 0 && self.in_place {
                        true => call.in_place(Output::from_bytes(dtype, placed.bytes())),
                        false => call.input(Input::from_bytes(input.dtype, placed.bytes())),
                    };
                }
                let apart = outputs.iter_mut().skip(self.in_place.into());
                apart.fold(call, |call, placed| call.output(Output::from_bytes(dtype, placed.bytes()))).run().unwrap();

                for (number, (output, expected)) in self.outputs.iter().zip(&expected).enumerate() {
                    let before = (number == 0 && self.in_place).then_some(&data[0][..]);
                    let placed = if before.is_some() { &mut inputs[0] } else { &mut outputs[number] };
                    output.assert_holds(&format!("output {number}"), placed.bytes(), before, expected);
                }
            });
        }
    }
}

#[test]
fn rows_of_a_few_blocks() {
    let mut rng = rng("softmax");
    for _ in 0..scaled(200) {
        let len = pick(&mut rng, &[5, 70, 135, 512, 513, 525, 1024, 1050, 1600, 2555]);
        let rows = [rng.usize(1..4), pick(&mut rng, &[1, 3, 3, 20_000 / len.max(300)])];
        Case::draw(&mut rng, len, &rows).check(&targets());
    }
}

#[test]
fn rows_for_several_threads_clusters_and_launches() {
    let mut rng = rng("long softmax");
    for _ in 0..scaled(30) {
        let sizes = [(9_000, 2), (20_480, 3), (40_005, 1), (70_000, 2), (135_000, 1), (2048, 70), (300, 500)];
        let (len, rows) = pick(&mut rng, &sizes);
        Case::draw(&mut rng, len, &[rows]).check(&compiled_targets());
    }
}

fn plain(dtype: DType, shape: [usize; 2], softmax: fn(Softmax) -> Expr) -> Fuse {
    Fuse::new().input(dtype, &shape).axes(&[1]).write(softmax(Softmax::new(Expr::input(0))).cast(dtype))
}

#[test]
fn a_cpu_does_not_write_with_an_exponential() {
    for (dtype, len) in [(F32, 100), (F32, 5000), (BF16, 100), (BF16, 5000)] {
        let explanation =
            plain(dtype, [64, len], |softmax| softmax.probabilities()).target(Target::Avx2).explain().unwrap();
        let kernels = |name: &'static str| {
            explanation
                .ir()
                .split("kernel ")
                .filter(move |text| text.lines().next().is_some_and(|title| title.ends_with(name)))
        };
        assert!(kernels("fold:").any(|text| text.contains("fma")));
        assert!(kernels("write:").count() > 0 && !kernels("write:").any(|text| text.contains("fma")), "{dtype} {len}");
    }
}

#[cfg(feature = "gpu")]
#[test]
fn a_gpu_reads_a_row_once_and_takes_one_exponential() {
    for len in [2048, 20_480] {
        let [probabilities, logarithms] =
            [|own: Softmax| own.probabilities(), |own: Softmax| own.logarithms()].map(|value| {
                let explanation = plain(F32, [8192, len], value).target(Target::GpuInterpreter).explain().unwrap();
                assert!(!explanation.plan().contains("launch 1") && explanation.plan().ends_with("scratch: 0 bytes"));
                explanation.ir().matches("= fma").count()
            });
        // The logarithms need only the exponentials of the sum.
        assert!(logarithms > 100 && probabilities < logarithms * 11 / 10, "{probabilities} and {logarithms}");
    }
}

#[cfg(feature = "gpu")]
#[test]
fn a_growing_row_needs_eight_gpu_kernels() {
    let near_powers = (5..=12).flat_map(|power| [(1 << power) - 8, (1 << power) - 1, 1 << power, (3 << power) / 4]);
    let lens: Vec<usize> = (1..20).chain(near_powers).chain([513, 520, 1025, 1032, 2049, 2056]).collect();
    for (dtype, rows) in [(F32, 9), (BF16, 1024)] {
        let export = |&len: &usize| {
            plain(dtype, [rows, len], |softmax| softmax.probabilities()).target(Target::Cuda).export().unwrap()
        };
        let sources: std::collections::HashSet<String> =
            lens.iter().flat_map(|len| export(len).launches).map(|launch| launch.source).collect();
        assert!(sources.len() <= 8, "{rows} rows of {dtype} need {}", sources.len());
    }
}

#[test]
fn a_cpu_does_not_read_outside_the_window() {
    let page = region::page::size();
    let mut memory = region::alloc(4 * page, region::Protection::READ_WRITE).unwrap();
    let (first, in_page) = (memory.as_mut_ptr::<u8>(), page / size_of::<f32>());
    for skipped in [0, 2, 3] {
        // SAFETY: the page is this test's own.
        unsafe { region::protect(first.add(skipped * page), page, region::Protection::NONE) }.unwrap();
    }
    let softmax = Softmax::new(Expr::input(0)).starts(in_page as i64).lengths(Expr::scalar(0));
    let fuse = Fuse::new().input(F32, &[4 * in_page]).scalar(I64).write(softmax.probabilities());
    for target in compiled_targets().into_iter().filter(|target| !target.is_gpu()) {
        let (kernel, mut y) = (fuse.clone().target(target).compile().unwrap(), vec![1f32; 4 * in_page]);
        // SAFETY: the memory outlives the call. Reading a protected page ends the test, which is what it is there for.
        let x = unsafe { Input::from_raw(F32, first, 4 * page) };
        kernel.call().input(x).scalar(1000i64).output(&mut y).run().unwrap();
        let is_kept = |index: usize| (in_page..in_page + 1000).contains(&index);
        assert!(y.iter().enumerate().all(|(index, &y)| y == if is_kept(index) { 0.001 } else { 0.0 }));
    }
}

#[test]
fn starts_that_cannot_be_followed_are_refused() {
    let (x, starts) = (Expr::input(0), Expr::input(1));
    let softmax = Softmax::new(&x).starts(&starts).probabilities();
    for (dtype, shape, axes, value) in [
        (F32, [2, 1, 1], &[2][..], softmax.clone()),
        (I32, [2, 1, 600], &[2], softmax.clone()),
        (I32, [2, 1, 1], &[1, 2], softmax.clone()),
        (I32, [2, 1, 1], &[2], &softmax * x.reduce(Op::Max)),
    ] {
        let refusal = Fuse::new().input(F32, &[2, 3, 600]).input(dtype, &shape).axes(axes).write(value).compile();
        assert!(refusal.unwrap_err().to_string().contains("a softmax with starts needs"));
    }
}
