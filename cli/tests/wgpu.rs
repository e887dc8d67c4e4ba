//! `--target wgpu` on a real adapter. Without one, these tests fail.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "cli/support.rs"]
mod support;

use serde_json::{Value, json};

fn report(arguments: &str) -> Value {
    let folder = support::Folder::new();
    let output =
        folder.command(&format!("{arguments} --target wgpu --json")).env_remove("WGPU_BACKEND").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn reduces_a_file() {
    assert_eq!(report("reduce sum m.npy --axes 0")["tensors"][0]["results"][0]["values"], json!([5.0, 7.0, 9.0]));
}

#[test]
fn bench_checks_what_it_times() {
    let report = report("bench mean_var:f16:5x3:1");
    assert!(report["gpu"].is_string(), "{report}");
    assert_eq!(report["results"][0]["correct"], true);
}
