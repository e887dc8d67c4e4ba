//! The balancer and the 2D reducers.

use foldsmith::{Balancer, DType, Op, Reduce2d};
use foldsmith_c::*;

use crate::support::*;

fn balance(jobs: usize, settings: &[(OptionKey, i64)]) -> Result<Handle<Balance>, Status> {
    Handle::new(foldsmith_balance_free, |made| unsafe {
        foldsmith_balance_new(jobs, 64, 1000, options(settings).as_ptr(), made)
    })
}

fn reduce2d(op: OpCode, sources: Tensor, destination: Tensor, accumulate: bool) -> Compiled {
    let settings = options(&[(FOLDSMITH_OPTION_ACCUMULATE, accumulate.into())]);
    compile(|kernel| unsafe {
        foldsmith_compile_reduce2d(op, Some(&sources), Some(&destination), settings.as_ptr(), kernel)
    })
}

#[test]
fn a_balance_is_that_of_rust() {
    for (jobs, limit) in [(2, 1 << 30), (5, 1 << 30), (2, 200), (0, 0)] {
        let rust = Balancer::new(jobs, 64, 1000).threads(9).scratch_limit(limit).balance().unwrap();
        let balance =
            balance(jobs, &[(FOLDSMITH_OPTION_THREADS, 9), (FOLDSMITH_OPTION_SCRATCH_LIMIT, limit as i64)]).made();
        let (mut figure, mut own) = (0, Assignment::default());
        for (key, expected) in
            (1..).zip([rust.groups(), rust.threads_per_group(), rust.jobs_per_group(), rust.scratch_len()])
        {
            ok(foldsmith_balance_get(balance.get(), key, Some(&mut figure)));
            assert_eq!(figure, expected);
        }
        for thread in 0..9 {
            ok(foldsmith_balance_assignment(balance.get(), thread, Some(&mut own)));
            let expected =
                rust.assignment(thread).map(|work| (work.group(), work.rank(), work.jobs(), work.reduction()));
            let actual = (own.group, own.rank, own.job_begin..own.job_end, own.term_begin..own.term_end);
            assert_eq!(actual, expected.unwrap_or_default());
        }
        refused(foldsmith_balance_get(balance.get(), 0, Some(&mut figure)), FOLDSMITH_ERROR_ARGUMENT, "key 0");
        refused(
            foldsmith_balance_assignment(balance.get(), 9, Some(&mut own)),
            FOLDSMITH_ERROR_ARGUMENT,
            "no thread 9",
        );
    }
    balance(usize::MAX, &[]).refused(FOLDSMITH_ERROR_SHAPE, "overflow");
}

#[test]
fn a_2d_reducer_has_the_bits_of_rust_for_any_tile() {
    let (mut sources, mut actual) = (Array::new(DType::F16, &[11, 6, 40]), Array::f32(&[6, 50]));
    let mut expected = actual.clone();
    let from = Tensor { strides: [240, 40, 1].as_ptr(), ..sources.tensor() };
    let to = Tensor { shape: [6, 40].as_ptr(), strides: [50, 1].as_ptr(), ..actual.tensor() };
    for (op, number, accumulate) in [(Op::Sum, FOLDSMITH_OP_SUM, true), (Op::Max, FOLDSMITH_OP_MAX, false)] {
        let rust = Reduce2d::new(op, DType::F16).sources(11, 240).row_steps(40, 50).output_dtype(DType::F32);
        let (rust, kernel) =
            (rust.accumulate(accumulate).compile().unwrap(), reduce2d(number, from, to, accumulate).made());
        for shape in [[11, 6, 40], [11, 3, 17], [11, 0, 5]] {
            rust.run(sources.input(), expected.output(), shape[1] as usize, shape[2] as usize).unwrap();
            ok(kernel.run(&[Tensor { shape: shape.as_ptr(), ..from }], &[Tensor { shape: shape[1..].as_ptr(), ..to }]));
            assert_eq!(actual, expected);
        }
        refused(kernel.run(&[Tensor { shape: [10, 6, 40].as_ptr(), ..from }], &[to]), FOLDSMITH_ERROR_SHAPE, "input 0");
        refused(kernel.run(&[Tensor { ndim: 1, ..from }], &[to]), FOLDSMITH_ERROR_SHAPE, "input 0");
        refused(kernel.run(&[from], &[Tensor { shape: [5, 40].as_ptr(), ..to }]), FOLDSMITH_ERROR_SHAPE, "output 0");
    }
    reduce2d(FOLDSMITH_OP_MEAN, from, to, false).refused(FOLDSMITH_ERROR_ARGUMENT, "sum, min or max");
    for (from, to, words) in [
        (Tensor { ndim: 2, strides: [40, 1].as_ptr(), ..from }, to, "sources: the rank"),
        (Tensor { strides: [-240, 40, 1].as_ptr(), ..from }, to, "negative"),
        (from, Tensor { strides: [1, 6].as_ptr(), ..to }, "the last must be 1"),
        (from, actual.tensor(), "destination: the shape"),
    ] {
        reduce2d(FOLDSMITH_OP_SUM, from, to, false).refused(FOLDSMITH_ERROR_SHAPE, words);
    }
}
