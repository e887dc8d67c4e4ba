//! Drawn fused programs, in every layout and every form of the planner, against the reference.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../tensor/case.rs"]
mod case;
#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../tensor/random.rs"]
mod random;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod array;
mod attention;
mod check;
mod draw;
mod forms;
#[path = "../tensor/layouts.rs"]
mod layouts;
mod operands;
mod positions;
mod products;
mod program;
mod softmax;
mod topk;

use foldsmith::{DType, Expr, Fuse, Norm, Op, Softmax, Target};
use layouts::{Layout, banded_case};
use program::Program;
use support::allocations;
use support::data::pick;
use support::pools::Serial;
use support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets};

#[test]
fn random_shapes() {
    let mut rng = rng("fused");
    for _ in 0..scaled(400) {
        let elements = pick(&mut rng, &[8, 100, 700, 3000]);
        let case = random::case(&mut rng, elements);
        Program::around(&mut rng, case).check(&targets());
    }
}

#[test]
fn every_layout() {
    let mut rng = rng("fused layouts");
    for layout in sample(&mut rng, Layout::ALL.repeat(12)) {
        let case = layout.aligned_case(&mut rng, 30_000);
        Program::around(&mut rng, case).check(&targets());
    }
}

#[test]
fn enough_for_several_threads_or_a_whole_gpu() {
    if !runs_huge("fused cases of a million elements") {
        return;
    }
    let mut rng = rng("large fused");
    for layout in sample(&mut rng, Layout::ALL.to_vec()) {
        let case = layout.aligned_case(&mut rng, 1_000_000);
        Program::around(&mut rng, case).check(&compiled_targets());
    }
}

#[test]
fn runs_in_bands() {
    if !runs_huge("fused runs in bands") {
        return;
    }
    let mut rng = rng("fused bands");
    for _ in 0..scaled(8) {
        let case = banded_case(&mut rng, 140_000);
        Program::around(&mut rng, case).check(&compiled_targets());
    }
}

/// A cheap pass down short columns folds several lanes in one sweep, which has no positions to give an index.
#[test]
fn an_index_beside_a_sum_down_short_columns() {
    const SIDE: usize = 48;
    let x: Vec<u64> = (0..SIDE * SIDE).map(|i| if i / SIDE == i % SIDE { 1 } else { 2 }).collect();
    for target in targets() {
        let fuse = Fuse::new().input(DType::U64, &[SIDE, SIDE]).axes(&[0]).target(target);
        let fuse = fuse.result(Expr::input(0).reduce(Op::ArgMin));
        let kernel = fuse.result(Expr::input(0).cast(DType::F64).reduce(Op::Sum)).compile().unwrap();
        let (mut indices, mut sums) = ([0i64; SIDE], [0f64; SIDE]);
        kernel.call().input(&x).output(&mut indices).output(&mut sums).run().unwrap();
        assert_eq!(indices, std::array::from_fn(|column| column as i64), "{target}");
        assert_eq!(sums, [95.0; SIDE], "{target}");
    }
}

#[test]
fn a_call_with_scratch_allocates_nothing() {
    let softmax = Softmax::new(Expr::input(0)).scale(Expr::scalar(0)).probabilities();
    let quantised = {
        let normalised = Norm::layer(Expr::input(0), Expr::scalar(0)).output();
        &normalised / normalised.reduce(Op::AbsMax)
    };
    for (value, bounds) in [(softmax, [300, 100]), (quantised, [1, 30_000])] {
        for target in compiled_targets().into_iter().filter(|target| !target.is_gpu()) {
            let fuse = Fuse::new().input(DType::F32, &bounds).scalar(DType::F64).axes(&[1]).dynamic(&[1]).write(&value);
            let kernel = fuse.threads(4).target(target).compile().unwrap();
            let (mut x, mut scratch, pool) = (vec![1f32; 30_000], vec![0; kernel.scratch_bytes()], Serial::new());
            for shape in [bounds, [bounds[0], 7], [bounds[0], 7], [bounds[0], 7], [bounds[0], 0]] {
                let call = kernel.call().in_place(&mut x).scalar(0.5).shape(&shape).scratch(&mut scratch).pool(&pool);
                assert_eq!(allocations::count(|| call.run().unwrap()), 0);
            }
        }
    }
}

#[test]
fn a_call_with_the_most_buffers_and_scalars_allocates_nothing() {
    let fuse = (0..8).fold(Fuse::new(), |fuse, _| fuse.input(DType::F32, &[3]));
    let fuse = (0..32).fold(fuse, |fuse, _| fuse.scalar(DType::F32));
    let total = (1..32).fold(Expr::scalar(0), |total, number| total + Expr::scalar(number));
    let fuse = (0..8).fold(fuse, |fuse, number| fuse.write(Expr::input(number) + &total));
    for target in compiled_targets().into_iter().filter(|target| !target.is_gpu()) {
        let kernel = fuse.clone().target(target).compile().unwrap();
        let inputs: [[f32; 3]; 8] = std::array::from_fn(|number| [number as f32; 3]);
        let (mut outputs, mut scratch) = ([[0f32; 3]; 8], vec![0; kernel.scratch_bytes()]);
        let allocations = allocations::count(|| {
            let pairs = inputs.iter().zip(&mut outputs);
            let call = pairs.fold(kernel.call(), |call, (input, output)| call.output(output).input(input));
            (0..32).fold(call, |call, _| call.scalar(2f32)).scratch(&mut scratch).run().unwrap();
        });
        assert_eq!((allocations, outputs), (0, inputs.map(|input| input.map(|value| value + 64.))));
    }
}

#[test]
fn threads_that_share_a_dynamic_kernel_each_get_their_own_shape() {
    let shares = Expr::input(0) / Expr::input(0).reduce(Op::Sum);
    let kernel = Fuse::new().input(DType::F32, &[2, 700]).axes(&[1]).dynamic(&[1]).write(shares).compile().unwrap();
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let kernel = &kernel;
            scope.spawn(move || {
                for len in (0..600).map(|call| 1 + (call / 4 + thread) % 3 * 300) {
                    let mut x = vec![3f32; 2 * len];
                    kernel.call().in_place(&mut x).shape(&[2, len]).run().unwrap();
                    assert_eq!(x, vec![1. / len as f32; 2 * len]);
                }
            });
        }
    });
}

#[test]
fn the_explanation_has_every_stage() {
    let normalised = Norm::rms(Expr::input(0), 1e-6).output();
    let fuse = Fuse::new().input(DType::F32, &[8, 576]).axes(&[1]).write(&normalised / normalised.reduce(Op::AbsMax));
    let plan = fuse.target(Target::Interpreter).explain().unwrap().plan().to_owned();
    for stage in ["stage 0, to reduce", "stage 1, to reduce", "stage 2, to write"] {
        assert!(plan.contains(stage), "{plan}");
    }
}

#[test]
fn reductions_nest_to_a_limit() {
    let nested = |depth: usize| (0..depth).fold(Expr::from(0.0), |total, _| (Expr::input(0) + total).reduce(Op::Sum));
    let fuse = |depth: usize| Fuse::new().input(DType::F32, &[2]).result(nested(depth));
    for target in targets() {
        let mut total = [0f32];
        fuse(8).target(target).compile().unwrap().call().input(&[1f32, 0.]).output(&mut total).run().unwrap();
        assert_eq!(total, [255.0], "{target}");
    }
    assert!(fuse(9).compile().unwrap_err().to_string().contains("nested 9 deep"));
}
