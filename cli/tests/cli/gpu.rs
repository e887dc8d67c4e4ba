//! The GPU targets on a machine whose GPUs are absent or hidden.

use serde_json::json;

use crate::support::Folder;

#[test]
fn cuda_without_a_gpu_fails_for_the_reason_that_info_gives() {
    let folder = Folder::new();
    let report = folder.json("info");
    let cuda = report["gpu_targets"].as_array().unwrap().iter().find(|target| target["name"] == "cuda").unwrap();
    let cause = cuda["error"].as_str().unwrap();
    assert!(folder.text("info").contains(cause));
    folder.assert_refused("reduce sum m.npy --target cuda", cause);
    folder.assert_refused("bench total_cached --target cuda", cause);
}

#[test]
fn a_workload_is_explained_at_its_gpu_shape() {
    let folder = Folder::new();
    let report = folder.json("explain layernorm --target cuda");
    assert_eq!(report["problem"], "mean_var:f32:65536x768:1");
    assert!(report["disassembly"].as_str().unwrap().contains(".entry"));
    let by_environment = folder.command("explain layernorm").env("FOLDSMITH_TARGET", "cuda").output().unwrap();
    assert!(by_environment.stdout.starts_with(b"mean_var:f32:65536x768:1 on cuda"));
    assert_eq!(folder.json("explain layernorm --target neon")["problem"], "mean_var:f32:4096x768:1");
}

#[test]
fn gpu_kernels_run_in_their_interpreter() {
    let folder = Folder::new();
    assert_eq!(folder.values("reduce sum m.npy --axes 0 --target gpu-interpreter"), json!([5.0, 7.0, 9.0]));
    assert_eq!(folder.json("bench mean_var:f32:4x100:1 --target gpu-interpreter")["results"][0]["correct"], true);
    let targets = &folder.json("info")["gpu_targets"];
    assert!(targets.as_array().unwrap().contains(&json!({"name": "gpu-interpreter", "error": null})), "{targets}");
}
