//! `bench`, `explain` and `info`.

use foldsmith::Target;
use serde_json::json;

use crate::support::Folder;

#[test]
fn bench_measures_workloads_and_own_problems() {
    let report = Folder::new().json("bench total_cached Mean_Var:BF16:6x7x8:0,-1 --threads 1");
    let [workload, own] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&workload["workload"], &workload["input_bytes"]), (&json!("total_cached"), &json!(262144)));
    assert_eq!((&own["workload"], &own["problem"]), (&json!(null), &json!("mean_var:bf16:6x7x8:0,-1")));
    for result in [workload, own] {
        assert_eq!((&result["correct"], &result["threads"]), (&json!(true), &json!(1)));
        let figure = |name: &str| result[name].as_f64().unwrap();
        let assert_close = |a: f64, b: f64| assert!((a / b - 1.0).abs() < 1e-9, "{result}");
        assert_close(figure("gb_per_second") * 1e9 * figure("seconds"), figure("input_bytes"));
        assert_close(figure("share_of_limit") * figure("read_limit_gb_per_second"), figure("gb_per_second"));
    }
}

#[test]
fn bench_prints_a_table_and_its_progress_apart() {
    let run = Folder::new().run("bench sum:i32:1000x1000");
    let row = run.stdout.lines().nth(1).unwrap();
    assert!(row.contains("sum:i32:1000x1000") && row.ends_with("ok"), "{}", run.stdout);
    assert!(run.stderr.contains("[1/1] sum:i32:1000x1000"), "{}", run.stderr);
}

#[test]
fn bench_refuses_before_it_times_anything() {
    let folder = Folder::new();
    for (problem, cause) in [
        ("sum:f32:10000000x10000000", "needs 363.8 TiB of memory"),
        ("sum:f32:4294967296x4294967296", "overflow"),
        ("sum:f32:0x3", "nothing to time"),
        ("sum:f32:8:1", "axis 1"),
        ("layer_norm", "layernorm"),
    ] {
        let arguments = format!("bench total_cached {problem}");
        folder.assert_refused(&arguments, cause);
        assert!(!folder.run(&arguments).stderr.contains("[1/2]"));
    }
}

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
