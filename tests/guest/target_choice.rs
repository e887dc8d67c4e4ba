//! How a target is chosen.

use foldsmith::{
    Accumulate, DType, Error, ErrorKind, Expr, Fuse, Op, Reduce, Reduce2d, SegmentReduce, Segments, Target,
};

use crate::alone::alone;

const MARK: &str = "chosen: ";

/// Prints what each kind of kernel chooses, and then one whose caller asks for the interpreter.
fn report() {
    let reduce = Reduce::new(Op::Sum, DType::F32, &[100]);
    let choices: [Result<Target, Error>; 4] = [
        reduce.compile().map(|kernel| kernel.target()),
        Reduce2d::new(Op::Sum, DType::F32).compile().map(|reducer| reducer.target()),
        Accumulate::new(DType::F32).compile().map(|accumulator| accumulator.target()),
        reduce.target(Target::Interpreter).compile().map(|kernel| kernel.target()),
    ];
    for choice in choices {
        let text = choice.map(|target| target.to_string()).unwrap_or_else(|error| {
            assert_eq!(error.kind(), ErrorKind::Target);
            error.to_string()
        });
        println!("\n{MARK}{text}");
    }
}

/// The name of the target that is chosen with this value, or the error.
fn choice_with(value: &str) -> String {
    let text = alone(&[("FOLDSMITH_TARGET", &value)], report).output;
    let choices: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix(MARK)).collect();
    assert_eq!(choices, [choices[0], choices[0], choices[0], "interpreter"], "with {value:?}");
    choices[0].to_owned()
}

#[test]
fn the_caller_comes_first_then_the_environment_then_the_best_target() {
    let available = Target::available();
    assert_eq!(choice_with(""), available[0].name());
    assert_eq!(choice_with(" Interpreter\r\n"), "interpreter");

    let names: Vec<&str> = available.iter().map(|target| target.name()).collect();
    for target in Target::ALL.iter().filter(|target| !target.is_gpu()) {
        let refusal = format!("target {target} does not run on this machine, which has {}", names.join(", "));
        let choice = choice_with(target.name());
        let is_right = if available.contains(target) { choice == target.name() } else { choice.ends_with(&refusal) };
        assert!(is_right, "{target}: {choice}");
    }

    let unknown = choice_with("avx3");
    assert!(unknown.starts_with("FOLDSMITH_TARGET: ") && unknown.contains("avx3"), "{unknown}");
    assert!(Target::ALL.iter().all(|target| unknown.contains(target.name())), "{unknown}");
}

/// CI also runs this in a build with no features.
#[test]
fn explaining_a_gpu_target_needs_only_the_feature_gpu() {
    let rows = Segments::new(&[0, 3]).unwrap();
    for target in [Target::Cuda, Target::Hip, Target::Wgpu, Target::GpuInterpreter] {
        let fused = Fuse::new().input(DType::F32, &[100]).result(Expr::input(0).reduce(Op::Sum));
        for explained in [
            Reduce::new(Op::Sum, DType::F32, &[100]).target(target).explain(),
            fused.target(target).explain(),
            SegmentReduce::new(Op::Sum, DType::F32).target(target).explain(&rows),
        ] {
            if cfg!(feature = "gpu") {
                assert_eq!(explained.unwrap().target(), target);
            } else {
                let expected = format!("the Cargo feature `gpu`, which it needs to explain target {target}");
                assert!(explained.unwrap_err().to_string().ends_with(&expected));
            }
        }
    }
}
