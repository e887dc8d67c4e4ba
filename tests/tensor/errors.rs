//! Bad input gets an error that names the cause, and leaves the outputs untouched.

use foldsmith::{DType, ErrorKind, Input, Kernel, Op, Output, Reduce, Target};

use crate::case::{Case, Extras, UNTOUCHED};
use crate::random;
use crate::support::data::pick;
use crate::support::refusals::refused_with_all;
use crate::support::settings::{rng, scaled, targets, with_context};

/// Both compiling and explaining refuse it, on every target.
#[track_caller]
fn assert_invalid(reduce: Reduce, kind: ErrorKind, words: &[&str]) {
    for target in targets() {
        refused_with_all(reduce.clone().target(target).compile(), kind, words);
        refused_with_all(reduce.clone().target(target).explain(), kind, words);
    }
}

fn sum(shape: &[usize]) -> Reduce {
    Reduce::new(Op::Sum, DType::F32, shape)
}

fn kernels(reduce: Reduce) -> Vec<Kernel> {
    targets().into_iter().map(|target| reduce.clone().target(target).compile().unwrap()).collect()
}

#[test]
fn axes_out_of_range() {
    for axis in [2, -3, 16, 64, isize::MAX, isize::MIN] {
        assert_invalid(sum(&[4, 5]).axes(&[0, axis]), ErrorKind::Axis, &[&format!("axis {axis}")]);
        assert_invalid(sum(&[4, 5]).dynamic(&[axis]), ErrorKind::Axis, &[&format!("axis {axis}")]);
    }
    assert_invalid(sum(&[]).axes(&[0]), ErrorKind::Axis, &["axis 0"]);
}

#[test]
fn repeated_axes() {
    assert_invalid(sum(&[4, 5]).axes(&[0, 0]), ErrorKind::Axis, &["axis 0", "repeated"]);
    assert_invalid(sum(&[4, 5, 6]).axes(&[2, 0, -1]), ErrorKind::Axis, &["axis 2", "repeated"]);
    assert_invalid(sum(&[4, 5]).axes(&[1; 100]), ErrorKind::Axis, &["axis 1", "repeated"]);
}

#[test]
fn a_rank_over_16() {
    assert_invalid(sum(&[1; 17]), ErrorKind::Shape, &["17", "16"]);
    assert_invalid(sum(&[1; 100_000]).axes(&[99_999]), ErrorKind::Shape, &["100000", "16"]);
}

#[test]
fn shapes_and_strides_that_overflow() {
    let too_large = [
        sum(&[usize::MAX]),
        sum(&[1 << 62]),
        sum(&[1 << 32, 1 << 32]),
        sum(&[16; 16]),
        sum(&[1 << 40, 1 << 40]).strides(&[0, 0]),
        sum(&[0, 1 << 40, 1 << 40]).axes(&[0]),
        sum(&[2]).strides(&[isize::MAX]),
        sum(&[2]).strides(&[isize::MIN]),
        sum(&[2, 2]).strides(&[1 << 60, -(1 << 60)]),
        sum(&[3, 2]).axes(&[1]).output_strides(&[isize::MAX]),
        sum(&[3, 2]).axes(&[1]).output_strides(&[isize::MIN]),
        sum(&[usize::MAX, 2]).dynamic(&[0]),
    ];
    for reduce in too_large {
        assert_invalid(reduce, ErrorKind::Shape, &["overflow"]);
    }
}

#[test]
fn strides_of_the_wrong_rank() {
    assert_invalid(sum(&[4, 5]).strides(&[1]), ErrorKind::Shape, &["stride", "1", "2"]);
    assert_invalid(sum(&[4, 5]).strides(&[1; 40]), ErrorKind::Shape, &["stride", "40", "2"]);
    assert_invalid(sum(&[4, 5]).axes(&[0]).output_strides(&[5, 1]), ErrorKind::Shape, &["output", "stride"]);
    assert_invalid(
        sum(&[4, 5]).axes(&[0]).keepdims(true).output_strides(&[1]),
        ErrorKind::Shape,
        &["output", "stride"],
    );
}

#[test]
fn output_strides_that_put_two_results_in_one_place() {
    for strides in [[0, 1], [5, 0], [1, 1], [4, 1], [-4, 1], [2, -3]] {
        assert_invalid(sum(&[4, 5, 6]).axes(&[2]).output_strides(&strides), ErrorKind::Shape, &["output", "overlap"]);
    }
}

#[test]
fn exactly_the_documented_types_are_refused() {
    for &op in Op::ALL {
        for &dtype in DType::ALL {
            let mut case = Case::new(op, dtype, &[3], &[0]);
            if case.problem.result_type().is_none() {
                assert_invalid(case.reduce(Target::Interpreter), ErrorKind::Type, &[op.name(), dtype.name()]);
                continue;
            }
            for &result in DType::ALL {
                case.problem.named_result = Some(result);
                if case.problem.result_type().is_none() {
                    assert_invalid(case.reduce(Target::Interpreter), ErrorKind::Type, &[op.name(), result.name()]);
                }
            }
        }
    }
}

#[test]
fn an_index_type_must_hold_the_last_index() {
    for (result, most) in [(DType::I8, 128), (DType::U8, 256), (DType::I16, 1 << 15), (DType::U32, 1 << 32)] {
        let argmax = |n: usize| Reduce::new(Op::ArgMax, DType::U8, &[2, n / 2, 2]).axes(&[1, 2]).output_dtype(result);
        assert!(kernels(argmax(most)).iter().all(|kernel| kernel.output_dtype() == result));
        assert_invalid(argmax(most + 2), ErrorKind::Type, &[result.name(), "index"]);
    }
}

#[test]
fn no_elements_have_no_position() {
    for op in [Op::ArgMin, Op::ArgMax] {
        let reduce = |shape: &[usize]| Reduce::new(op, DType::F32, shape).axes(&[1]);
        assert_invalid(reduce(&[2, 0]), ErrorKind::Shape, &[op.name(), "empty"]);
        for kernel in kernels(reduce(&[2, 9]).dynamic(&[1])) {
            let mut output = [7i64; 2];
            let outcome = kernel.call().input(&[0f32; 18][..]).output(&mut output[..]).shape(&[2, 0]).run();
            refused_with_all(outcome, ErrorKind::Shape, &[op.name(), "empty"]);
            assert_eq!(output, [7; 2]);
        }
    }
}

#[test]
fn bad_arguments() {
    assert_invalid(sum(&[4]).threads(0), ErrorKind::Argument, &["thread"]);
    assert_invalid(Reduce::new(Op::Var, DType::F32, &[4]).correction(f64::NAN), ErrorKind::Argument, &["correction"]);
    for &target in Target::ALL.iter().filter(|target| target.check().is_err()) {
        refused_with_all(sum(&[4]).target(target).compile(), ErrorKind::Target, &[target.name()]);
    }
    #[cfg(not(feature = "cranelift"))]
    refused_with_all(sum(&[4]).target(Target::Cranelift).compile(), ErrorKind::Target, &["feature `cranelift`"]);
}

#[test]
fn a_buffer_one_byte_short() {
    let mut rng = rng("short");
    for _ in 0..scaled(300) {
        let case = random::case(&mut rng, 200);
        let (input, kernel) = (case.input(), case.compile(pick(&mut rng, &targets())));
        let mut buffers = vec![vec![UNTOUCHED; case.output_bytes()]; kernel.output_count()];
        let mut outputs: Vec<&mut [u8]> = buffers.iter_mut().map(Vec::as_mut_slice).collect();
        with_context(&case, || {
            if let Some((_, short)) = input.split_last() {
                refused_with_all(
                    case.call(&kernel, short, &mut outputs, Extras::default()),
                    ErrorKind::Buffer,
                    &["input"],
                );
            }
            if let Some((_, short)) = outputs.pop().unwrap().split_last_mut() {
                outputs.push(short);
                refused_with_all(
                    case.call(&kernel, &input, &mut outputs, Extras::default()),
                    ErrorKind::Buffer,
                    &["output"],
                );
            }
        });
        assert!(buffers.iter().flatten().all(|&byte| byte == UNTOUCHED), "{case:?}");
    }
}

#[test]
fn buffers_of_the_wrong_type_or_number() {
    for kernel in kernels(Reduce::new(Op::MeanVar, DType::F32, &[4])) {
        let (x, mut mean, mut var, mut extra, mut wide) = ([1f32; 4], [7f32], [7f32], [7f32], [7f64]);
        let call = || kernel.call().input(&x[..]);
        let outcome = kernel.call().input(&[1i32; 4][..]).output(&mut mean[..]).output(&mut var[..]).run();
        refused_with_all(outcome, ErrorKind::Type, &["input", "i32", "f32"]);
        refused_with_all(
            call().output(&mut mean[..]).output(&mut wide[..]).run(),
            ErrorKind::Type,
            &["output", "f64", "f32"],
        );
        refused_with_all(kernel.run(&x, &mut mean), ErrorKind::Buffer, &["output", "2"]);
        let outcome = call().output(&mut mean[..]).output(&mut var[..]).output(&mut extra[..]).run();
        refused_with_all(outcome, ErrorKind::Buffer, &["output", "2"]);
        refused_with_all(kernel.call().output(&mut mean[..]).output(&mut var[..]).run(), ErrorKind::Buffer, &["input"]);
        refused_with_all(
            call().input(&x[..]).output(&mut mean[..]).output(&mut var[..]).run(),
            ErrorKind::Buffer,
            &["input"],
        );
        assert_eq!((mean, var, extra, wide), ([7.0], [7.0], [7.0], [7.0]));
    }
}

#[test]
fn overlapping_buffers() {
    for kernel in kernels(Reduce::new(Op::MeanVar, DType::F32, &[2, 4]).axes(&[1])) {
        let run = |memory: &mut [u8; 64], [input, mean, var]: [usize; 3]| {
            let base = memory.as_mut_ptr();
            // SAFETY: all three lie inside `memory`, which nothing else uses during the call.
            let (input, [mean, var]) = unsafe {
                let output = |start| Output::from_raw(DType::F32, base.add(start), 8);
                (Input::from_raw(DType::F32, base.add(input), 32), [mean, var].map(output))
            };
            kernel.call().input(input).output(mean).output(var).run()
        };
        for starts in [[0, 0, 40], [0, 31, 40], [0, 40, 12], [7, 0, 40], [0, 40, 40], [0, 40, 47], [0, 47, 40]] {
            let mut memory = [1; 64];
            refused_with_all(run(&mut memory, starts), ErrorKind::Buffer, &["overlap"]);
            assert_eq!(memory, [1; 64]);
        }
        let mut memory = [1; 64];
        run(&mut memory, [8, 0, 40]).unwrap();
        assert_eq!(memory[40..48], [0; 8], "buffers that only touch are fine");
    }
}

#[test]
fn short_scratch() {
    for kernel in kernels(sum(&[200_000]).threads(3)) {
        let (needed, mut output) = (kernel.scratch_bytes(), [7f32]);
        for bytes in [0, needed - 1] {
            let input = vec![0f32; 200_000];
            let outcome = kernel.call().input(&input[..]).output(&mut output[..]).scratch(&mut vec![0; bytes]).run();
            refused_with_all(outcome, ErrorKind::Buffer, &["scratch", &needed.to_string()]);
            assert_eq!(output, [7.0]);
        }
    }
}

#[test]
fn shapes_that_a_kernel_was_not_compiled_for() {
    let (input, mut output) = ([1f32; 100], [7f32; 100]);
    let mut run = |kernel: &Kernel, elements: usize, shape: &[usize]| {
        kernel.call().input(&input[..elements]).output(&mut output[..]).shape(shape).run()
    };
    for kernel in kernels(sum(&[8, 5]).axes(&[1]).dynamic(&[0])) {
        refused_with_all(run(&kernel, 100, &[9, 5]), ErrorKind::Shape, &["9", "8"]);
        refused_with_all(run(&kernel, 100, &[usize::MAX, 5]), ErrorKind::Shape, &[&usize::MAX.to_string(), "8"]);
        refused_with_all(run(&kernel, 100, &[8, 4]), ErrorKind::Shape, &["4", "5"]);
        for wrong_rank in [&[][..], &[8], &[8, 5, 1], &[1; 40]] {
            refused_with_all(run(&kernel, 100, wrong_rank), ErrorKind::Shape, &["shape"]);
        }
        refused_with_all(run(&kernel, 14, &[3, 5]), ErrorKind::Buffer, &["input"]);
    }
    for kernel in kernels(sum(&[8, 5]).axes(&[1])) {
        refused_with_all(run(&kernel, 100, &[7, 5]), ErrorKind::Shape, &["7", "8"]);
    }
    assert_eq!(output, [7.0; 100]);
}

/// Whatever the numbers, compiling never panics, and a call on small buffers is either refused or stays inside them.
#[test]
fn extreme_descriptions_never_panic() {
    let mut rng = rng("extremes");
    let lengths = [0, 1, 1, 2, 3, 513, 1 << 20, 1 << 31, 1 << 32, 1 << 59, isize::MAX as usize, usize::MAX];
    let strides = [0, 1, 1, -1, 3, 1 << 31, -(1 << 40), 1 << 60, isize::MAX, isize::MIN];
    let mut refused = 0;
    for _ in 0..scaled(3000) {
        let (op, dtype) = random::op_and_dtype(&mut rng);
        let shape: Vec<usize> = (0..rng.usize(1..4)).map(|_| pick(&mut rng, &lengths)).collect();
        let axes = random::axes(&mut rng, shape.len());
        let threads = pick(&mut rng, &[1, 3, 1 << 20, usize::MAX]);
        let mut reduce = Reduce::new(op, dtype, &shape).axes(&axes).keepdims(true).threads(threads);
        for option in [Reduce::strides, Reduce::output_strides] {
            if rng.bool() {
                reduce = option(reduce, &shape.iter().map(|_| pick(&mut rng, &strides)).collect::<Vec<_>>());
            }
        }
        if rng.u8(..4) == 0 {
            reduce = reduce.dynamic(&[0]);
        }
        let reduce = reduce.target(pick(&mut rng, &targets()));
        with_context(&reduce, || match reduce.compile() {
            // Broadcast axes make a valid problem of any duration from a small buffer.
            Ok(_) if shape.iter().any(|&length| length > 513) && !shape.contains(&0) => {}
            Ok(kernel) if shape.iter().filter(|&&length| length == 513).count() < 2 => {
                let mut outputs = vec![[UNTOUCHED; 256]; kernel.output_count()];
                let call = kernel.call().input(Input::from_bytes(dtype, &[0; 256])).shape(&shape);
                let given =
                    outputs.iter_mut().map(|output| Output::from_bytes(kernel.output_dtype(), &mut output[..128]));
                let written = if given.fold(call, |call, output| call.output(output)).run().is_ok() { 128 } else { 0 };
                assert!(outputs.iter().all(|output| output[written..].iter().all(|&byte| byte == UNTOUCHED)));
            }
            outcome => refused += usize::from(outcome.is_err()),
        });
    }
    assert!(refused > 0);
}
