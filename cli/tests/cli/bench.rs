//! `bench`. Nothing here depends on how fast a kernel is.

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
        let moved = figure("input_bytes") + figure("output_bytes");
        assert_close(figure("memory_seconds") * figure("read_limit_gb_per_second") * 1e9, moved);
        let least = figure("memory_seconds").max(result["arithmetic_seconds"].as_f64().unwrap_or(0.0));
        assert_close(figure("share_of_bound") * figure("seconds"), least);
        assert_eq!(result["bound"], if least > figure("memory_seconds") { "arithmetic" } else { "memory" });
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
        ("topk:f32:8:k=9", "k is 9"),
        ("sum:f32:1K..1024G", "of memory"),
        ("sum:f32:4x4:strides=1024G,1", "of memory"),
        ("--threads 0,1", "at least 1"),
        ("--chart c.svg", "needs a sweep"),
        ("--compare missing.json", "missing.json"),
        ("--compare m.npy", "m.npy"),
        ("--threads 1,2 --chart m.npy", "a .svg file"),
        ("--threads 1,2 --chart missing/c.svg", "does not exist"),
        ("sum:f32:1Gx1K:strides=0,0", "too long"),
    ] {
        let arguments = format!("bench total_cached {problem}");
        folder.assert_refused(&arguments, cause);
        assert!(!folder.run(&arguments).stderr.contains("[1/2]"));
    }
}

#[test]
fn a_sweep_has_a_row_and_a_point_of_the_chart_for_each_size_and_thread_count() {
    let folder = Folder::new();
    let report = folder.json("bench softmax:f32:2K..8Kx2:0:layout=transposed --threads 2,1 --chart c.svg");
    let results = report["results"].as_array().unwrap().iter();
    let found: Vec<_> =
        results.map(|result| json!([result["input_bytes"], result["most_threads"], result["correct"]])).collect();
    let expected = [16384, 32768, 65536].map(|bytes| [1, 2].map(|threads| json!([bytes, threads, true])));
    assert_eq!(found, expected.concat());

    let chart = String::from_utf8(folder.read("c.svg")).unwrap();
    assert_eq!(chart.matches("<circle").count(), 6);
    assert!(chart.contains("softmax:f32:2K..8Kx2:0:layout=transposed, 2 thread(s)"));
    for cache in report["machine"]["caches"].as_array().unwrap() {
        let is_in_range = (32768..=131072).contains(&cache["bytes"].as_u64().unwrap());
        assert_eq!(chart.contains(&format!("L{}, ", cache["level"])), is_in_range, "{cache}");
    }
}

#[test]
fn a_saved_run_is_compared_where_it_has_the_same_problem_and_threads() {
    let folder = Folder::new();
    let mut saved = folder.json("bench topk:f32:2x1K:k=3 --threads 1");
    (saved["results"][0]["seconds"], saved["results"][0]["noise"]) = (json!(1e6), json!(0.25));
    folder.write("saved.json", format!("\u{feff}{saved:#}\n\n").replace('\n', "\r\n").as_bytes());

    let report = folder.json("bench TOPK:f32:2x1024:-1:k=3 --threads 1,2 --compare saved.json");
    let [same, other] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    let (compared, figure) = (&same["compared"], |value: &serde_json::Value| value.as_f64().unwrap());
    assert!((figure(&compared["speed_up"]) * figure(&same["seconds"]) - 1e6).abs() < 1e-3, "{same}");
    assert!((figure(&compared["noise"]) - figure(&same["noise"]) - 0.25).abs() < 1e-9, "{same}");
    assert!(compared["change"] == "faster" && other["compared"].is_null(), "{report}");

    let table = folder.text("bench topk:f32:2x1K:k=3 --threads 1 --compare saved.json");
    assert!(table.contains("faster") && table.contains("x ± ") && table.contains("the saved run's speed"), "{table}");
    folder.assert_refused("bench total_cached --compare saved.json", "none of these problems");
}
