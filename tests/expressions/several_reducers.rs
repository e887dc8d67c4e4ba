//! Reducers that share one look at the input, with expected values that are written out.

use foldsmith::DType::{F32, F64, I8, I64};
use foldsmith::{Expr, Fuse, Op, Reducer};

use crate::harness::{Tensor, assert_close, assert_values, inputs, run};
use crate::support::settings::{compiled_targets, runs_huge};

#[test]
fn an_index_beside_a_mean_counts_in_the_logical_order_of_a_transposed_input() {
    if !runs_huge("an argmax of a transposed matrix") {
        return;
    }
    let ([x], mut values) = (inputs(), vec![0f32; 16 * 4096]);
    (values[3000 * 16 + 11], values[5 * 16 + 2]) = (65536.0, -32768.0);
    let fuse = Fuse::new().input(F32, &[16, 4096]).strides(&[1, 16]);
    let fuse = [Op::ArgMax, Op::ArgMin, Op::Mean].into_iter().fold(fuse, |fuse, op| fuse.result(x.reduce(op)));
    for target in compiled_targets() {
        let (kernel, mut highest, mut lowest, mut mean) =
            (fuse.clone().target(target).compile().unwrap(), [0i64], [0i64], [0f32]);
        kernel.call().input(&values).output(&mut highest).output(&mut lowest).output(&mut mean).run().unwrap();
        assert_eq!((highest, lowest, mean), ([11 * 4096 + 3000], [2 * 4096 + 5], [0.5]), "{target}");
    }
}

#[test]
fn a_pass_may_leave_out_the_widest_input() {
    let ([narrow, wide], ones) = (inputs(), |dtype| Tensor::line(dtype, &[1.0; 513]));
    let fuse = Fuse::new().result(narrow.reduce(Op::LogSumExp)).result(wide.reduce(Op::Sum));
    let outputs = run(fuse, &[&ones(F32), &ones(F64)]);
    assert_close(&outputs[0].values(), &[1.0 + 513f64.ln()], 1e-6, 0.0);
    assert_values(&outputs[1], &[513.0]);
}

#[test]
fn a_join_may_be_wider_than_its_step() {
    let [x] = inputs();
    let sum = Reducer::new([Expr::from(0).cast(I8)], |a, b| vec![(a[0].cast(I64) + &b[0]).cast(I8)])
        .step(1, |sum, x| vec![&sum[0] + &x[0]]);
    for (shape, axis) in [([70, 100], 1), ([100, 70], 0)] {
        let ones = Tensor::new(I8, &shape, [1.0; 7000]);
        assert_values(&run(Fuse::new().axes(&[axis]).result(&sum.over([&x])[0]), &[&ones])[0], &[100.0; 70]);
    }
}
