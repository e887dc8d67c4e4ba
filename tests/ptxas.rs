//! NVIDIA's assembler accepts the PTX of a sample of reducers, types and layouts. `PTXAS` names it; `scripts/test-gpu` sets that.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "tensor/case.rs"]
mod case;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "support/mod.rs"]
mod support;

use std::process::Command;

use case::{Case, ops_and_dtypes};
use foldsmith::{
    CrossEntropy, DType, Expr, Fuse, NormGradient, Op, ReduceMany, ReductionGradient, SegmentReduce, Segments, Target,
};
use foldsmith_balancer::selection::SortedTile;
use foldsmith_gpu::ir::Kernel;
use foldsmith_gpu::kernels::{
    Analyse, Combine, Grouping, KernelSpec, MoveRanges, RaggedFold, RaggedVariant, Select, SelectPart, Stage,
};
use foldsmith_gpu::ptx::{self, Architecture};
use foldsmith_jit::in_order::InOrder;
use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::reducer::extreme::End;
use foldsmith_jit::scalar::Type;
use support::settings::{rng, sample};

const PROBLEMS: [(&[usize], &[isize]); 8] = [
    (&[1 << 33], &[0]),
    (&[8192, 1000], &[1]),
    (&[100_000, 49], &[1]),
    (&[4_000_000, 3], &[1]),
    (&[4_000_000, 3], &[0]),
    (&[4096, 3072], &[0]),
    (&[32, 64, 3136], &[0, 2]),
    (&[1001], &[]),
];

fn assemble(source: &str, architecture: &str) {
    assert!(!source.contains(".ftz") && !source.contains(".approx"), "{source}");
    let ptxas = std::env::var_os("PTXAS").expect("PTXAS must name NVIDIA's ptxas");
    let stem = format!("{}/{:?}", env!("CARGO_TARGET_TMPDIR"), std::thread::current().id());
    let [text, binary] = ["ptx", "cubin"].map(|extension| format!("{stem}.{extension}"));
    std::fs::write(&text, source).unwrap();
    let run = Command::new(ptxas)
        .args(["--warning-as-error", "--gpu-name", architecture, "-o", &binary, &text])
        .output()
        .unwrap();
    assert!(run.status.success(), "{text}: {}", String::from_utf8_lossy(&run.stderr));
}

fn assemble_for_each(kernel: &Kernel) {
    for architecture in [Architecture::Sm75, Architecture::Sm80, Architecture::Sm90] {
        assemble(&ptx::print(kernel, architecture), &format!("sm_{}", architecture as u8));
    }
}

#[test]
fn tensor_reductions() {
    let mut rng = rng("ptxas");
    for (number, (op, dtype)) in sample(&mut rng, ops_and_dtypes()).into_iter().enumerate() {
        let (shape, axes) = PROBLEMS[number % PROBLEMS.len()];
        let mut case = Case::new(op, dtype, shape, axes);
        if !matches!(op, Op::ArgMin | Op::ArgMax) && rng.bool() {
            case.problem.named_result = rng.choice([DType::F16, DType::BF16, DType::F32, DType::F64]);
        }
        let export = case.reduce(Target::Cuda).export().unwrap();
        export.launches.iter().for_each(|launch| assemble(&launch.source, "sm_75"));
    }
}

#[test]
fn the_loss_and_the_gradients() {
    let [x, per_row, target] = &[0, 1, 2].map(Expr::input);
    let entropy = CrossEntropy::new(x, target).ignore_index(-100).label_smoothing(0.1);
    let reductions = [Op::Prod, Op::Max, Op::L2, Op::Std].map(|op| ReductionGradient::new(op, x, per_row).input());
    let layers = [entropy.gradient(per_row, entropy.statistics()), NormGradient::layer(x, x, per_row, per_row).input()];
    for (number, gradient) in reductions.into_iter().chain(layers).enumerate() {
        for (dtype, len) in [(DType::BF16, [1000, 100_000][number % 2]), (DType::F64, [100_000, 30][number % 2])] {
            let fuse = Fuse::new().input(dtype, &[64, len]).input(dtype, &[64, 1]).input(DType::I64, &[64, 1]);
            let export = fuse.axes(&[1]).write(gradient.cast(dtype)).target(Target::Cuda).export().unwrap();
            export.launches.iter().for_each(|launch| assemble(&launch.source, "sm_75"));
        }
    }
}

#[test]
fn the_2d_reducer_for_each_architecture() {
    for (end, source) in [
        (None, Type::F16),
        (None, Type::F8E4M3FN),
        (None, Type::F8E5M2),
        (Some(End::Max), Type::F32),
        (Some(End::Min), Type::F64),
        (None, Type::I8),
    ] {
        let fold = InOrder { end, source, destination: source };
        let combine = Combine { fold, accumulates: true, first_sources: 3, loops: true, columns: 2, index: Type::U64 };
        assemble_for_each(&KernelSpec::Combine(combine).build(ptx::SUBGROUPS));
    }
}

#[test]
fn batched_ranges() {
    for (source, destination, accumulates, peers, index) in [
        (Type::U8, Type::U8, false, 1, Type::U32),
        (Type::BF16, Type::F32, true, 16, Type::U64),
        (Type::F64, Type::F64, true, 128, Type::U64),
    ] {
        let fold = InOrder { end: None, source, destination };
        let kernel = MoveRanges { fold, accumulates, keeps_bits: !accumulates, coalesces: true, peers, index };
        assemble_for_each(&KernelSpec::Ranges(kernel).build(ptx::SUBGROUPS));
    }
}

#[test]
fn segments_and_products() {
    let (mut rng, segments) = (rng("ptxas segments"), Segments::new(&[0, 5000]).unwrap());
    for (op, dtype) in sample(&mut rng, ops_and_dtypes().into_iter().step_by(19)) {
        let described = SegmentReduce::new(op, dtype).features(*rng.choice(&[1, 3, 64]).unwrap()).target(Target::Cuda);
        let explanation = described.explain(&segments).unwrap();
        let sources: Vec<&str> = explanation.disassembly().unwrap().split("kernel ").skip(1).collect();
        assert_eq!(sources.len(), 2);
        sources.iter().for_each(|source| assemble(source.split_once('\n').unwrap().1, "sm_75"));
    }
    assemble_for_each(&KernelSpec::Analyse(Analyse { offsets: Type::I32, index: Type::U64 }).build(ptx::SUBGROUPS));
    for stage in [Stage::Blocks, Stage::Slices { offsets: Type::I64, width: 4 }] {
        let variant = RaggedVariant { stage, lookups: [Some(Type::U32), Some(Type::I64)], index: Type::U64 };
        let fold = RaggedFold { ragged: Ragged::product(Type::F64, 2, true, true), across: 1, variant };
        assemble_for_each(&KernelSpec::Ragged(fold.into()).build(ptx::SUBGROUPS));
    }
}

#[test]
fn lists_of_tensors() {
    let mut rng = rng("ptxas lists");
    for (op, dtype) in sample(&mut rng, ops_and_dtypes().into_iter().step_by(19)) {
        let explanation = ReduceMany::new(op, dtype).target(Target::Cuda).explain().unwrap();
        let sources: Vec<&str> = explanation.disassembly().unwrap().split("kernel ").skip(1).collect();
        assert_eq!(sources.len(), 2);
        sources.iter().for_each(|source| assemble(source.split_once('\n').unwrap().1, "sm_90"));
    }
}

#[test]
fn contractions() {
    let [a, b] = &[0, 1].map(Expr::input);
    let values = [a.dot(b), (a + b).reduce(Op::ArgMax)];
    let shapes = [[4, 4096, 4096], [200, 300, 9001], [4096, 4096, 4096]];
    for (number, [m, n, k]) in shapes.into_iter().flat_map(|shape| [shape; 2]).enumerate() {
        let dtype = [DType::F32, DType::BF16, DType::F64][number % 3];
        let fuse = Fuse::new()
            .input(dtype, &[m, k])
            .input(dtype, &[k, n])
            .strides(&[[n as isize, 1], [1, k as isize]][number % 2]);
        let export = fuse.matmul().result(&values[number / 3 % 2]).target(Target::Cuda).export().unwrap();
        export.launches.iter().for_each(|launch| assemble(&launch.source, "sm_75"));
    }
}

#[test]
fn selections_and_groupings() {
    let parts = [
        (Type::BF16, SelectPart::Whole, 8),
        (Type::F32, SelectPart::Groups, 50),
        (Type::F64, SelectPart::WithinGroups(16), 1024),
    ];
    let selections = parts.map(|(ty, part, k)| {
        let tile = SortedTile::for_selection(32 * k, k, 4096);
        KernelSpec::Select(Select { ty, end: End::Max, tile, takes_turns: k > 128, part, loops: 2, index: Type::U64 })
    });
    let groupings =
        [Grouping::Tiles(Type::I64, SortedTile::for_sorting(9000, 4096)), Grouping::Merge, Grouping::Offsets];
    for spec in selections.into_iter().chain(groupings.map(KernelSpec::Grouping)) {
        assemble(&ptx::print(&spec.build(ptx::SUBGROUPS), Architecture::Sm75), "sm_75");
    }
}
