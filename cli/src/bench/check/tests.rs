use super::line::ELEMENTS_PER_TASK;
use super::*;
use crate::element;
use crate::options::Placement;

/// The buffers after a call on inputs that `change` has seen, which must pass the check.
fn solved(text: &str, change: impl FnOnce(&mut [u8])) -> (Problem, Buffers) {
    let problem: Problem = text.parse().unwrap();
    let kernel = problem.describe(Placement::default()).unwrap().compile().unwrap();
    let mut buffers = Buffers::new(&problem, &kernel).unwrap();
    change(&mut buffers.inputs[0].data);
    buffers.run(&kernel).unwrap();
    compare(&problem, &buffers).unwrap_or_else(|error| panic!("{problem}: {error:#}"));
    (problem, buffers)
}

#[test]
fn lines_that_threads_share_are_checked_to_their_end() {
    for op in [Op::ArgMax, Op::Sum] {
        let len = 6 * (ELEMENTS_PER_TASK + 1);
        let text = format!("{op}:i32:1x3x2x{}:0,1,3", ELEMENTS_PER_TASK + 1);
        let (problem, mut buffers) = solved(&text, |input| element::write(DType::I32, input, len - 9, 500.0));
        element::write(DType::I32, &mut buffers.inputs[0].data, len - 1, 1000.0);
        assert!(compare(&problem, &buffers).is_err(), "{problem}");
    }
}

#[test]
fn every_reducer_and_type_passes_on_its_own_input_and_fails_on_another() {
    for (&op, &dtype) in Op::ALL.iter().flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype))) {
        if dtype.is_float() && matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) {
            continue;
        }
        let (problem, mut buffers) = solved(&format!("{op}:{dtype}:3x40x5:0,-1"), |_| {});
        buffers.inputs[0].data.rotate_left(7 * dtype.size());
        // The rest of a line of bools, or of small unsigned numbers, hides the change.
        let may_agree = (dtype == DType::Bool
            && matches!(op, Op::Prod | Op::Min | Op::Max | Op::AbsMax | Op::NanMin | Op::NanMax))
            || (matches!(op, Op::Min | Op::NanMin) && dtype.name().starts_with('u'));
        assert!(may_agree || compare(&problem, &buffers).is_err(), "{problem}");
    }
}

#[test]
fn every_other_kind_and_layout_passes_and_fails_once_its_last_result_is_changed() {
    let of_three_axes = ["layout=row_major", "layout=transposed", "layout=channels_last", "strides=-700,0,2"];
    let of_two = ["layout=row_major", "layout=transposed", "strides=-20,2"];
    let kinds = [
        ("sum", "0,2", &of_three_axes[..]),
        ("softmax", "-1", &of_three_axes),
        ("log_softmax", "0,2", &of_three_axes),
        ("rms_norm", "1,2", &of_three_axes),
        ("layer_norm", "2", &of_three_axes),
        ("topk", "2:k=7", &of_three_axes),
        ("matmul", "", &of_two),
        ("linear", "", &of_two),
    ];
    for (kind, axes, layouts) in kinds {
        for (layout, dtype) in layouts.iter().zip(["f32", "bf16", "f64", "f8e4m3fn"]) {
            let (problem, mut buffers) =
                solved(&format!("{kind}:{dtype}:3x5x300:{axes}:{layout}").replace("::", ":"), |_| {});
            let Buffer { array, data } = buffers.outputs.last_mut().unwrap();
            let last = data.len() / array.dtype.size() - 1;
            element::write(array.dtype, data, last, -99.0);
            assert!(compare(&problem, &buffers).is_err(), "{problem}");
        }
    }
}

#[test]
fn a_repeated_element_may_overflow_in_either_direction() {
    for (text, dtype) in [("sum:f16:8x128K:1:strides=1,0", DType::F16), ("prod:f32:8x201:1:strides=1,0", DType::F32)] {
        let change = |input: &mut [u8]| {
            [(0, 2.0), (1, -2.0)].into_iter().for_each(|(at, x)| element::write(dtype, input, at, x))
        };
        let (_, buffers) = solved(text, change);
        let results = lines(&buffers.outputs[0], |_| true);
        assert_eq!([0, 1].map(|row| results.get(0).get(row)), [f64::INFINITY, f64::NEG_INFINITY]);
    }
}
