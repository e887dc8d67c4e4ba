//! What the GPU targets do before they reach a driver: their refusals, plans and exported source.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "guest/alone.rs"]
mod alone;

use foldsmith::cuda::{Memory, Stream};
use foldsmith::{Argument, DType, ErrorKind, Expr, Fuse, GroupReduce, Norm, Op, Reduce, ReduceMany, Target};

fn sum(target: Target) -> Reduce {
    Reduce::new(Op::Sum, DType::F32, &[4096, 3072]).axes(&[0]).target(target)
}

#[test]
fn a_target_compiles_exactly_if_it_runs_here() {
    for &target in Target::ALL {
        assert_eq!(sum(target).compile().err(), target.check().err(), "{target}");
        assert!(target.check().err().is_none_or(|error| error.kind() == ErrorKind::Target));
    }
}

#[test]
fn only_a_cuda_kernel_is_launched() {
    for target in [Target::Interpreter, Target::GpuInterpreter] {
        let kernel = sum(target).compile().unwrap();
        let call = kernel.gpu_call().input(Memory::new(0, 0)).output(Memory::new(0, 0));
        // SAFETY: it is refused.
        let error = unsafe { call.launch(Stream::new(std::ptr::null_mut())) }.unwrap_err();
        assert_eq!(error.to_string(), format!("the kernel is for {target}, and cannot run on cuda"));
    }
    let group = GroupReduce::new(Op::Sum, DType::F32, 1, 1, 1).target(Target::GpuInterpreter);
    assert_eq!(group.compile().unwrap_err().kind(), ErrorKind::Target);
}

#[test]
fn a_large_transposed_total_is_taken_in_bands() {
    let reasons = |strides: &[isize]| {
        let total = Reduce::new(Op::Sum, DType::F32, &[1000, 1001]).strides(strides).target(Target::Cuda);
        total.explain().unwrap().reasons().join(" ")
    };
    assert!(reasons(&[1, 1000]).contains("bands"));
    assert!(!reasons(&[1001, 1]).contains("bands"));
}

#[test]
fn a_pooling_takes_one_launch_and_no_scratch() {
    let pooling = Reduce::new(Op::Var, DType::F16, &[512, 2, 112, 2]).axes(&[1, 3]).target(Target::Cuda);
    let export = pooling.export().unwrap();
    assert_eq!((export.launches.len(), export.scratch_bytes), (1, 0));
}

#[test]
fn a_list_takes_two_launches_until_their_tables_are_full() {
    let printed = alone::alone(&[("FOLDSMITH_LOG", &"1")], || {
        let kernel = ReduceMany::new(Op::Sum, DType::F32).target(Target::GpuInterpreter).compile().unwrap();
        for count in [1, 240, 321] {
            // Empty tensors fill a table as others do, and take the interpreter less time.
            let tensors = (0..count).map(|at| &[1f32][..usize::from(at % 80 == 0)]);
            kernel.run(tensors, &mut vec![0f32; count]).unwrap();
        }
    });
    let launches = printed.log.iter().filter_map(|line| line.split_once("launches of ")?.1.split_once(" workgroups"));
    assert_eq!(launches.map(|(sizes, _)| sizes).collect::<Vec<_>>(), ["[1, 1]", "[3, 240]", "[3, 2, 320, 1]"]);
}

#[test]
fn transposed_results_of_a_short_run_are_stored_in_strips() {
    let reasons = |strides: &[isize]| {
        let sums = Reduce::new(Op::Sum, DType::F32, &[2, 300, 400]).axes(&[0]).strides(strides).target(Target::Cuda);
        sums.explain().unwrap().reasons().join(" ")
    };
    assert!(reasons(&[120_000, 1, 300]).contains("strips"));
    assert!(!reasons(&[120_000, 400, 1]).contains("strips"));
}

#[test]
fn source_needs_no_gpu() {
    let export = sum(Target::Cuda).export().unwrap();
    let [first, last] = &export.launches[..] else { panic!("{export:?}") };
    assert!(first.source.contains(&format!(".entry {}", first.entry)));
    assert!(first.source.lines().any(|line| line.contains("ld.global") && line.contains(".v4.")));
    assert_eq!((first.arguments[1], last.arguments[1]), (Argument::Input(0), Argument::Output(0)));
    assert!(matches!(first.arguments[0], Argument::Scratch { offset: 0, bytes, .. } if bytes <= export.scratch_bytes));
    assert!(sum(Target::Cuda).explain().unwrap().disassembly().unwrap().contains(&first.source));
    assert_eq!(sum(Target::Interpreter).export().unwrap_err().kind(), ErrorKind::Target);
}

#[test]
fn short_rows_that_would_share_a_bank_go_to_teams() {
    let plan = |pitch| {
        let sums = Reduce::new(Op::Sum, DType::F32, &[1 << 20, 31]).axes(&[1]).strides(&[pitch, 1]);
        sums.target(Target::Cuda).explain().unwrap().plan().to_owned()
    };
    assert!(plan(31).contains(" 1 to a block"));
    assert!(!plan(32).contains(" 1 to a block"));
}

#[test]
fn a_fused_export_has_one_source_for_all_calls() {
    let normalised = Norm::rms(Expr::input(0), Expr::scalar(0)).output();
    let fuse = Fuse::new().input(DType::F32, &[640, 576]).scalar(DType::F32).axes(&[1]).dynamic(&[0]);
    let fuse = fuse.write(&normalised / normalised.reduce(Op::AbsMax)).target(Target::Cuda);
    let launch = |rows: usize, epsilon: f32| {
        let mut launches = fuse.export_call().scalar(epsilon).shape(&[rows, 576]).export().unwrap().launches;
        assert_eq!(launches.len(), 1, "a workgroup holds a row, so all stages share a launch");
        launches.remove(0)
    };
    let (few, many) = (launch(3, 0.25), launch(640, 0.5));
    assert_eq!(few.source, many.source);
    assert!(few.workgroups < many.workgroups);
    assert_eq!(few.arguments[..2], [Argument::Input(0), Argument::Output(0)]);
    assert!(few.arguments.contains(&Argument::Bits32(0.25f32.to_bits())));
    assert_eq!(fuse.export().unwrap_err().kind(), ErrorKind::Argument);
}
