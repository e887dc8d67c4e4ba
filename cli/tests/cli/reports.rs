//! `explain` and `info`.

use foldsmith::Target;
use serde_json::json;

use crate::support::Folder;

#[test]
fn explain_works_for_every_target_and_needs_no_memory() {
    let folder = Folder::new();
    for target in Target::ALL {
        let arguments = format!("explain sum:f32:1000000x1000000:0 --target {target} --threads 64");
        let (report, text) = (folder.json(&arguments), folder.text(&arguments));
        assert_eq!(report["target"], target.name());
        let is_left_out = *target == Target::Cranelift && !cfg!(feature = "cranelift");
        let is_interpreter = matches!(target, Target::Interpreter | Target::GpuInterpreter);
        assert!(is_left_out || report["disassembly"].is_null() == is_interpreter, "{target}");
        for part in [&report["plan"], &report["reasons"][0], &report["ir"]] {
            let part = part.as_str().unwrap().trim();
            assert!(!part.is_empty() && text.contains(part));
        }
    }
    assert!(folder.text("explain bias_grad --target avx2").contains("vaddps"));
}

#[test]
fn explain_knows_layers_products_and_top_k() {
    let folder = Folder::new();
    for (problem, plan) in [
        ("layer_norm:bf16:8x16x32x32:1:layout=channels_last", "stage"),
        ("linear:f32:64x1Kx1K", "tile"),
        ("topk:f32:64x128K:k=50", "each group's extreme"),
        ("topk:f32:64x256:k=8", "8 of 256 candidates in each of 64 row(s)"),
    ] {
        for target in ["neon", "cuda"] {
            let report = folder.json(&format!("explain {problem} --target {target}"));
            assert!(report["plan"].as_str().unwrap().contains(plan), "{}", report["plan"]);
            assert!(!report["reasons"][0].is_null() && !report["disassembly"].as_str().unwrap().is_empty());
        }
    }
}

#[test]
fn explain_counts_the_operations_that_each_vector_needs() {
    let folder = Folder::new();
    let for_each_vector = |problem: &str, target: &str, lanes: f64| {
        let report = folder.json(&format!("explain {problem} --target {target}"));
        let operations = report["vector_operations"].as_f64().unwrap() * lanes / f64::from(1 << 20);
        (2. * operations).round() / 2.
    };
    for (target, lanes, of_max) in [("avx512", 16., 1.5), ("avx2", 8., 2.), ("neon", 4., 1.)] {
        let problems = ["sum:f32:1M", "sumsq:f16:1M", "max:f32:1M", "matmul:bf16:64x256x64"];
        assert_eq!(problems.map(|problem| for_each_vector(problem, target, lanes)), [1., 2., of_max, 1.], "{target}");
        let [logsumexp, softmax] =
            ["logsumexp:f32:1M", "softmax:f32:1M"].map(|problem| for_each_vector(problem, target, lanes));
        assert!(logsumexp > 10. && softmax < 1.5 * logsumexp, "a softmax computes one exponential: {softmax}");
    }
    assert!(
        folder.text("explain sum:f32:1M --target avx2").contains("At least 131072 operations on vectors of 32 bytes")
    );
}

#[test]
fn info_lists_the_targets() {
    let folder = Folder::new();
    let names: Vec<_> = Target::available().iter().map(|target| target.name()).collect();
    let report = folder.json("info");
    assert_eq!((&report["targets"], &report["threads"]), (&json!(names), &json!(foldsmith::default_threads())));
    assert!(folder.text("info").contains(&names.join(", ")));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = Folder::new();
    for arguments in ["info", "explain layernorm", "explain layernorm --json", "reduce sum m.npy", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{arguments}");
    }
}

#[test]
fn explain_says_why_there_is_no_code() {
    let folder = Folder::new();
    assert!(folder.text("explain sum:f32:0x3:1 --target avx2").ends_with("An empty problem needs no code.\n"));
    // The results of empty rows are written by a kernel.
    assert!(folder.text("explain sum:f32:0x3:0 --target avx2").contains("# Disassembly\nkernel 0"));
    assert!(folder.text("explain sum:f32:3 --target interpreter").ends_with("This target has no machine code.\n"));
}
