//! `Expr::at`, in drawn layouts, whether it is loaded directly or found by a pass over the row.

use foldsmith::DType::{BF16, F32, F64, I8, I32, I64};
use foldsmith::{Expr, Fuse, Input, Op, Output};

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::{Problem, Value, row_major};
use crate::support::settings::{rng, scaled, targets, with_context};

#[test]
fn the_value_at_a_position_of_each_row() {
    let mut rng = rng("positions");
    for _ in 0..scaled(120) {
        let mut shape = vec![rng.usize(1..4), pick(&mut rng, &[1, 4, 12]), rng.usize(1..4)];
        let (axis, len) = (rng.usize(..3), pick(&mut rng, &[1, 3, 64, 700, 2048]));
        shape[axis] = len;
        let (dtype, input) = (pick(&mut rng, &[F32, F64, BF16, I8]), row_major(&shape));
        let problem =
            Problem { op: Op::Max, dtype, named_result: None, input, axes: vec![axis as isize], correction: 0. };
        let (x, index_type) = (Array::of_shape(&mut rng, dtype, &shape), pick(&mut rng, &[I32, I64]));
        let positions = Array::within(&mut rng, index_type, &problem.output_shape(true));
        let output = Array::of_shape(&mut rng, F64, &problem.output_shape(false));
        let elements = Data::Ordinary.generate(&mut rng, dtype, x.view.span(), len);
        let indices = (0..positions.view.span())
            .flat_map(|_| rng.u64(..len as u64).to_le_bytes().into_iter().take(index_type.size()));
        let indices: Vec<u8> = indices.collect();

        let [is_direct, is_alone] = [rng.u8(..4) > 0, rng.bool()];
        let value = if is_direct { Expr::input(0) } else { Expr::input(0).cast(F64) }.at(Expr::input(1)).cast(F64);
        let value = if is_alone { value } else { value - Expr::input(0).reduce(Op::Max) };
        let values: Vec<f64> =
            x.spread(&elements, &shape).into_iter().map(|bits| Value::from_bits(dtype, bits).to_f64()).collect();
        let spread = positions.spread(&indices, &shape);
        let expected = |row: &Vec<usize>| {
            let most = row.iter().map(|&point| values[point]).fold(f64::MIN, f64::max);
            (values[row[spread[row[0]] as usize]] - if is_alone { 0.0 } else { most }).to_bits()
        };
        let expected: Vec<u64> = problem.rows().iter().map(expected).collect();

        let fuse = Fuse::new().input(dtype, &shape).strides(&x.view.strides).axes(&problem.axes);
        let fuse = fuse.input(index_type, &positions.view.shape).strides(&positions.view.strides);
        let fuse = fuse.result(value).output_strides(&output.view.strides);
        for target in targets() {
            with_context(&(target, &x, &positions, axis, is_direct, is_alone), || {
                let [mut x, mut found] =
                    [&elements, &vec![UNTOUCHED; output.bytes()]].map(|bytes| Placed::new(Edge::End, bytes));
                let kernel = fuse.clone().target(target).compile().unwrap();
                let call = kernel
                    .call()
                    .input(Input::from_bytes(dtype, x.bytes()))
                    .input(Input::from_bytes(index_type, &indices));
                call.output(Output::from_bytes(F64, found.bytes())).run().unwrap();
                output.assert_holds("the values", found.bytes(), None, &expected);
            });
        }
    }
}

#[test]
fn an_inputs_value_takes_no_pass_over_the_row() {
    let fuse = Fuse::new().input(F32, &[8, 5000]).input(I64, &[8, 1]).axes(&[1]);
    let ir = |value: Expr| fuse.clone().result(value.at(Expr::input(1))).explain().unwrap().ir().to_owned();
    assert!(!ir(Expr::input(0)).contains("fold") && ir(-Expr::input(0)).contains("fold"));
}
