//! `ndarray`'s arrays and views.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldsmith::{ArrayReduce, DType, ErrorKind, Op, Order, Pool, Reduce, Target};
use ndarray::{Array, Array1, Array2, Array3, arr0, array, s};

use crate::support::settings::{rng, targets};

fn random(shape: [usize; 3]) -> Array3<f32> {
    let mut rng = rng("arrays");
    Array::from_shape_simple_fn(shape, || rng.f32() - 0.5)
}

#[test]
fn a_view_gives_the_bits_of_its_packed_copy() {
    let x = random([5, 6, 40]);
    let row = x.slice(s![1..2, 2..3, ..;-1]);
    let views = [
        x.view(),
        x.t(),
        x.slice(s![..;-1, ..;-1, ..;-1]),
        x.slice(s![1..;2, ..;-2, 3..;3]).permuted_axes([1, 2, 0]),
        x.slice(s![.., 3..3, ..;-1]),
        row.broadcast([3, 2, 40]).unwrap(),
    ];
    for view in views {
        let packed: Vec<f32> = view.iter().copied().collect();
        for axes in [&[0, 1, 2][..], &[1], &[0, -1]] {
            let kernel = Reduce::new(Op::Sum, DType::F32, view.shape()).axes(axes).keepdims(true).compile().unwrap();
            let mut expected = vec![0f32; kernel.output_len()];
            kernel.run(&packed, &mut expected).unwrap();
            let reduce = || ArrayReduce::new(Op::Sum, &view).axes(axes).keepdims(true);
            let in_memory_order = reduce().order(Order::Memory).run::<f32>().unwrap();
            for target in targets() {
                let sums = reduce().target(target).run::<f32>().unwrap();
                let context = format!("{target}, strides {:?}, axes {axes:?}", view.strides());
                assert_eq!((sums.shape(), sums.as_slice().unwrap()), (kernel.output_shape(), &*expected), "{context}");
                assert_eq!(reduce().order(Order::Memory).target(target).run(), Ok(in_memory_order.clone()));
            }
        }
    }
}

#[test]
fn strided_outputs_leave_their_gaps_alone() {
    let x = array![[1f32, 3.], [4., 8.], [0., 0.]];
    for target in targets() {
        let mut results = Array2::from_elem([2, 6], -1f32);
        let (mut mean, mut var) = results.multi_slice_mut((s![0, ..;-2], s![1, ..;-2]));
        let reduce = ArrayReduce::new(Op::MeanVar, &x).axes(&[1]).correction(1.0).target(target);
        reduce.run_into([&mut mean, &mut var]).unwrap();
        assert_eq!(results, array![[-1., 0., -1., 6., -1., 2.], [-1., 0., -1., 8., -1., 2.]], "{target}");
    }
}

#[test]
fn the_result_type_is_that_of_the_array() {
    let bytes = array![200u8, 100, 0];
    assert_eq!(ArrayReduce::new(Op::Sum, &bytes).run(), Ok(arr0(300u32).into_dyn()));
    assert_eq!(ArrayReduce::new(Op::All, &bytes).run(), Ok(arr0(false).into_dyn()));
    assert_eq!(ArrayReduce::new(Op::Mean, &arr0(7i32)).run(), Ok(arr0(7f64).into_dyn()));
    assert_eq!(ArrayReduce::new(Op::Mean, &bytes).run::<u8>().unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn the_callers_pool_does_the_work() {
    struct Counting(AtomicUsize);
    impl Pool for Counting {
        fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
            self.0.fetch_max(tasks, Ordering::Relaxed);
            task();
        }
    }
    let (x, pool) = (Array1::from_elem(1 << 21, 1f32), Counting(AtomicUsize::new(0)));
    let total = ArrayReduce::new(Op::Sum, &x).target(Target::available()[0]).threads(3).pool(&pool).run();
    assert_eq!((total, pool.0.into_inner()), (Ok(arr0(2_097_152f32).into_dyn()), 3));
}

#[test]
fn outputs_that_do_not_fit_are_refused_untouched() {
    let x = Array2::from_elem([3, 2], 1f32);
    let (sums, moments) = (ArrayReduce::new(Op::Sum, &x).axes(&[1]), ArrayReduce::new(Op::MeanVar, &x).axes(&[1]));
    let (mut row, mut matrix) = (Array1::<f32>::zeros(3), Array2::<f32>::zeros([3, 2]));
    let (mut left, mut right) = matrix.multi_slice_mut((s![.., 0], s![.., 1]));
    let refusals = [
        (sums.run_into([&mut row.slice_mut(s![..2])]), "has shape [2], but the results have [3]"),
        (sums.run_into([&mut Array2::<f32>::zeros([3, 1])]), "rank 1"),
        (sums.run_into::<f32, ndarray::Ix1, 0>([]), "no output"),
        (moments.run_into([&mut row]), "and 2 output(s)"),
        (moments.run_into([&mut row, &mut left]), "differ in strides"),
        (moments.run_into([&mut left, &mut right]), "overlap"),
        (moments.run::<f32>().map(drop), "run_into"),
    ];
    for (outcome, reason) in refusals {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    assert!(row.iter().chain(&matrix).all(|&value| value == 0.0));
}
