//! Clang compiles exported HIP for AMD's architectures, into the instructions that it should. `CLANG` names that compiler;
//! `scripts/test-gpu` sets it. Nothing here runs a kernel.

#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Command;

use foldsmith::{DType, ErrorKind, Export, Expr, Fuse, Op, Reduce, ReduceMany, Target};
use foldsmith_gpu::blocks::Wavefront;
use foldsmith_gpu::hip;
use foldsmith_gpu::ir::{Builder, Dpp, DppPattern, Swizzle};
use foldsmith_jit::scalar::Type;
use support::exports::every_kind;

/// Each with the size of its wavefronts.
const ARCHITECTURES: [(&str, usize); 4] = [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32), ("gfx1201", 32)];

/// The assembly, or the compiler's complaint.
fn try_compile(source: &str, architecture: &str, options: &[&str]) -> Result<String, String> {
    let file = tempfile::NamedTempFile::with_suffix(".hip").unwrap();
    std::fs::write(&file, source).unwrap();
    let compiled = Command::new(std::env::var_os("CLANG").expect("CLANG must name clang, from version 19"))
        .args(["--cuda-device-only", "-nogpulib", "-nogpuinc", "-O3", "-Werror", "-S", "-o", "-"])
        .arg(format!("--offload-arch={architecture}"))
        .args(options)
        .arg(file.path())
        .output()
        .unwrap();
    let [assembly, complaint] = [compiled.stdout, compiled.stderr].map(|text| String::from_utf8(text).unwrap());
    if compiled.status.success() { Ok(assembly) } else { Err(complaint) }
}

fn compile(source: &str, architecture: &str) -> String {
    try_compile(source, architecture, &[]).unwrap_or_else(|complaint| panic!("{architecture}: {complaint}\n{source}"))
}

/// The assembly of each launch.
fn compile_all(export: &Export, architecture: &str) -> Vec<String> {
    export.launches.iter().map(|launch| compile(&launch.source, architecture)).collect()
}

fn has_any(assembly: &str, words: &[&str]) -> bool {
    words.iter().any(|word| assembly.contains(word))
}

#[test]
fn every_kind_of_kernel_compiles() {
    let list = ReduceMany::new(Op::L2, DType::BF16).target(Target::Hip).explain().unwrap();
    let of_list = list.disassembly().unwrap().split("kernel 1, fold:").map(|text| text.replace("kernel 0, fold:", ""));
    let launches = every_kind(Target::Hip).into_iter().flat_map(|call| call.export.launches);
    for source in launches.map(|launch| launch.source).chain(of_list).collect::<BTreeSet<_>>() {
        for (architecture, size) in ARCHITECTURES {
            let assembly = compile(&source, architecture);
            assert!(
                assembly.contains(&format!(".wavefront_size: {size}")) && !assembly.contains("s_trap"),
                "{assembly}"
            );
        }
    }
}

#[test]
fn the_tabled_workloads_fold_by_dpp_load_16_bytes_and_spill_nothing() {
    // In these, each thread has whole results.
    const WITHOUT_MOVES: [&str; 3] = ["points_length", "split_k", "moe_combine"];
    // The rows of these are not aligned.
    const WITH_NARROW_LOADS: [&str; 2] = ["cross_entropy", "avgpool_nchw"];
    for line in include_str!("../cli/workloads.csv").lines().skip(1) {
        let [name, op, dtype, _, shape, axes, ..] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let shape: Vec<usize> = shape.split('x').map(|len| len.parse().unwrap()).collect();
        let axes: Vec<isize> = axes.split(' ').map(|axis| axis.parse().unwrap()).collect();
        let reduce = Reduce::new(op.parse().unwrap(), dtype.parse().unwrap(), &shape).axes(&axes);
        let export = reduce.target(Target::Hip).export().unwrap();
        for (architecture, _) in ARCHITECTURES {
            let assemblies = compile_all(&export, architecture);
            let has_moves = has_any(&assemblies[0], &["_dpp ", "ds_swizzle_b32"]);
            let has_wide_loads = has_any(&assemblies[0], &["global_load_dwordx4", "global_load_b128"]);
            let spills = assemblies.iter().any(|assembly| !assembly.contains(".private_segment_fixed_size: 0\n"));
            let wanted = [!WITHOUT_MOVES.contains(&name), !WITH_NARROW_LOADS.contains(&name), false];
            assert_eq!([has_moves, has_wide_loads, spills], wanted, "{name} on {architecture}");
        }
    }
}

/// The assembler's names for the moves show that their encodings are right.
#[test]
fn each_move_is_the_instruction_of_its_name() {
    use DppPattern::*;
    let masked = Dpp { pattern: RowShiftRight(3), row_mask: 0xa, bank_mask: 0x6, bound_control: false };
    let dpps = [
        (Dpp::of(Quad([3, 0, 0, 1])), "quad_perm:[3,0,0,1] row_mask:0xf bank_mask:0xf bound_ctrl:1\n"),
        (masked, "row_shr:3 row_mask:0xa bank_mask:0x6\n"),
        (Dpp::of(RowShiftLeft(15)), "row_shl:15 "),
        (Dpp::of(RowRotateRight(8)), "row_ror:8 "),
        (Dpp::of(RowMirror), "row_mirror "),
        (Dpp::of(RowHalfMirror), "row_half_mirror "),
        (Dpp::of(WaveShiftLeft), "wave_shl:1 "),
        (Dpp::of(WaveRotateLeft), "wave_rol:1 "),
        (Dpp::of(WaveShiftRight), "wave_shr:1 "),
        (Dpp::of(WaveRotateRight), "wave_ror:1 "),
        (Dpp { row_mask: 0xa, ..Dpp::of(RowBroadcast15) }, "row_bcast:15 row_mask:0xa "),
        (Dpp { row_mask: 0xc, ..Dpp::of(RowBroadcast31) }, "row_bcast:31 row_mask:0xc "),
        (Dpp::of(RowShare(5)), "row_share:5 "),
        (Dpp::of(RowXor(9)), "row_xmask:9 "),
    ];
    let swizzles = [
        (Swizzle::Quad([2, 1, 1, 3]), "swizzle(QUAD_PERM,2,1,1,3)"),
        (Swizzle::Masks { and: 0x1f, or: 0, xor: 16 }, "swizzle(SWAP,16)"),
        (Swizzle::Masks { and: 0x18, or: 5, xor: 0 }, "swizzle(BROADCAST,8,5)"),
    ];
    let source = hip::print(&|subgroups| {
        Builder::build(64, subgroups, |b| {
            let (wavefront, thread, always) = (Wavefront::of(b).unwrap(), b.thread(), b.truth(true));
            let (own, output) = ([b.input(Type::U32).load(thread, 0, 1, always).get(0)], b.output(Type::U32));
            let existing = dpps.iter().filter(|(dpp, _)| dpp.pattern.exists_for(subgroups.size().unwrap()));
            let moved = existing.map(|&(dpp, _)| wavefront.dpp(&own, &[thread], dpp));
            let moved = moved.chain(swizzles.map(|(swizzle, _)| wavefront.swizzle(&own, swizzle)));
            moved.enumerate().for_each(|(row, values)| output.store(thread, 64 * row, &values, always));
        })
    });
    for (architecture, size) in ARCHITECTURES {
        let assembly = compile(&source, architecture);
        let existing = dpps.iter().filter(|(dpp, _)| dpp.pattern.exists_for(size)).map(|&(_, name)| name);
        for name in existing.chain(swizzles.map(|(_, name)| name)) {
            assert!(assembly.contains(name), "{architecture} has no {name}:\n{assembly}");
        }
    }
}

fn elementwise(value: Expr) -> String {
    let fuse = (0..3).fold(Fuse::new(), |fuse, _| fuse.input(DType::F32, &[4096])).write(value);
    fuse.target(Target::Hip).export().unwrap().launches.remove(0).source
}

#[test]
fn products_are_rounded_on_their_own_and_subnormals_are_kept() {
    let [x, y, z] = &[0, 1, 2].map(Expr::input);
    for source in [x * y + z, (x * y).cast(DType::F16)].map(elementwise) {
        for (architecture, _) in ARCHITECTURES {
            let assembly = compile(&source, architecture);
            assert!(
                assembly.contains("_mul_f32") && !has_any(&assembly, &["_fma", "_mad_f", "_mad_mix"]),
                "{assembly}"
            );
            assert!(assembly.contains(".amdhsa_float_denorm_mode_32 3"), "{assembly}");
            assert!(assembly.contains(".amdhsa_float_denorm_mode_16_64 3"), "{assembly}");
        }
    }
}

#[test]
fn options_that_would_change_bits_do_not_pass_unnoticed() {
    let source = elementwise(Expr::input(0) * Expr::input(1) + Expr::input(2));
    assert!(try_compile(&source, "gfx942", &["-ffast-math"]).unwrap_err().contains("fast math would change"));
    assert!(try_compile(&source, "gfx803", &[]).unwrap_err().contains("does not know this architecture"));
    assert!(try_compile(&source, "gfx1201", &["-mwavefrontsize64"]).unwrap_err().contains("wavefrontsize32"));
    assert!(try_compile(&source, "gfx1201", &["-fgpu-flush-denormals-to-zero"]).unwrap().contains("s_trap"));
}

#[test]
fn asking_to_run_points_to_export() {
    let reduce = Reduce::new(Op::Sum, DType::F32, &[100]).target(Target::Hip);
    let refusal = reduce.compile().unwrap_err();
    assert!(refusal.kind() == ErrorKind::Target && refusal.to_string().contains("`export`"), "{refusal}");
    assert!(reduce.explain().unwrap().disassembly().unwrap().contains(&reduce.export().unwrap().launches[0].source));
}

#[test]
fn a_launch_with_more_threads_than_a_dispatch_counts_is_refused() {
    let reduce = Reduce::new(Op::Sum, DType::F32, &[1 << 39]);
    assert!(reduce.clone().target(Target::Cuda).export().is_ok());
    assert!(reduce.target(Target::Hip).export().unwrap_err().to_string().contains("the limit of hip is 4294967295"));
}
