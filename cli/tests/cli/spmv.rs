use serde_json::json;

use crate::support::{Folder, f32s, f64s, mtx, npy};

/// `a` is [[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 0]] and `c` is [[1+2j, 3], [0, -4j]].
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("a", &mtx("coordinate real general\n3 4 4\n3 3 4\n1 3 2\n3 2 3\n1 1 1"));
    folder.write("c", &mtx("coordinate complex general\n2 2 3\n1 1 1 2\n1 2 3 0\n2 2 0 -4"));
    folder
}

#[test]
fn prints_the_product_with_ones() {
    let folder = folder();
    assert_eq!(folder.text("spmv a"), "y: f64 3\n[3.0, 0.0, 7.0]\n");
    assert_eq!(folder.text("spmv c"), "y: complex128 2\n[4.0+2.0j, 0.0-4.0j]\n");
    let matrix = json!({"dtype": "f64", "shape": [3, 4], "entries": 4});
    let result = json!({"dtype": "f64", "shape": [4], "values": [1.0, 3.0, 6.0, 0.0]});
    assert_eq!(folder.json("spmv a --op T"), json!({"op": "t", "matrix": matrix, "result": result}));
    folder.write("tall", &mtx("coordinate real general\n2000 1 1\n2000 1 -inf"));
    assert_eq!(folder.text("spmv tall"), "y: f64 2000\n[0.0, 0.0, 0.0, ..., 0.0, 0.0, -inf]\n");
}

#[test]
fn every_op_runs_on_cpu_and_gpu_kernels() {
    let folder = folder();
    folder.write("x", &npy("'<c16'", "(2,)", false, &f64s(&[1.0, 1.0, 2.0, 0.0])));
    for placement in ["--threads 1", "--threads 3", "--target interpreter", "--target gpu-interpreter"] {
        let product = |op| folder.product(&format!("c --x x --op {op} {placement}"));
        assert_eq!(product("n"), json!([[5.0, 3.0], [0.0, -8.0]]));
        assert_eq!(product("t"), json!([[-1.0, 3.0], [3.0, -5.0]]));
        assert_eq!(product("h"), json!([[3.0, -1.0], [3.0, 11.0]]));
        assert_eq!(folder.product(&format!("a --op h {placement}")), json!([1.0, 3.0, 6.0, 0.0]));
    }
    folder.assert_refused("spmv a --target cuda", "cuda");
}

#[test]
fn types_are_promoted_as_in_numpy() {
    let folder = folder();
    for (descriptor, data, expected) in [
        ("'<f4'", f32s(&[0.1, 0.0, 0.0, 9.0]), json!([f64::from(0.1f32), 0.0, 0.0])),
        ("'>i2'", vec![0, 1, 0xff, 0xff, 1, 0, 0, 0], json!([513.0, 0.0, 1021.0])),
        ("'|b1'", vec![1, 1, 0, 0], json!([1.0, 0.0, 3.0])),
        ("'<c8'", f32s(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]), json!([[11.0, 14.0], [0.0, 0.0], [29.0, 36.0]])),
    ] {
        folder.write("x", &npy(descriptor, "(4,)", false, &data));
        assert_eq!(folder.product("a --x x"), expected, "{descriptor}");
    }
    folder.write("x", &npy("'<f8'", "(2, 1)", true, &f64s(&[2.0, 1.0])));
    assert_eq!(folder.text("spmv c --x x"), "y: complex128 2x1\n[[5.0+4.0j],\n [0.0-4.0j]]\n");
}

#[test]
fn a_saved_product_can_replace_x() {
    let folder = folder();
    assert_eq!(folder.text("spmv a -o y"), "");
    assert_eq!(folder.json("spmv a --op t --x y -o y")["result"], json!({"dtype": "f64", "shape": [4]}));
    folder.text("spmv c -o z");
    for (name, header, values) in [
        ("y", "{'descr': '<f8', 'fortran_order': False, 'shape': (4,)}", [3.0, 21.0, 34.0, 0.0]),
        ("z", "{'descr': '<c16', 'fortran_order': False, 'shape': (2,)}", [4.0, 2.0, 0.0, -4.0]),
    ] {
        let file = folder.read(name);
        assert!(file[10..].starts_with(header.as_bytes()) && file.ends_with(&f64s(&values)), "{file:?}");
    }
}

#[test]
fn failures_name_their_cause_and_change_no_file() {
    let folder = folder();
    folder.write("x", &npy("'<f8'", "(3,)", false, &f64s(&[1.0; 3])));
    folder.write("cut", &npy("'<c16'", "(4,)", false, &f64s(&[1.0; 4])));
    let before = ["a", "x"].map(|name| folder.read(name));
    for (arguments, cause) in [
        ("a --x x -o x", "error: x: x has shape 3, and this product needs a vector of 4"),
        ("a --x m.npy", "x has shape 2x3"),
        ("a --x cut", "error: cut: the file is truncated"),
        ("a --x c", "error: c: this is not a .npy, .npz or .safetensors file"),
        ("a --x missing", "error: missing: "),
        ("a -o ./a", "would replace the matrix"),
        ("a --op c", "possible values: n, t, h"),
        ("a --explain -o x", "cannot be used with"),
    ] {
        folder.assert_refused(&format!("spmv {arguments}"), cause);
    }
    assert_eq!(["a", "x"].map(|name| folder.read(name)), before);
}

#[test]
fn explain_shows_the_blocks() {
    let folder = folder();
    let long_row: String = (1..=50_000).map(|column| format!("\n1 {column}")).collect();
    folder.write("wide", &mtx(&format!("coordinate pattern general\n100 50000 50000{long_row}")));
    let text = folder.text("spmv wide --explain");
    assert!(
        text.starts_with("spmv of f64 100x50000 with 50000 entries on ") && text.contains("block 0: long, rows 0..1,"),
        "{text}"
    );
    let report = folder.json("spmv wide --explain --op t --target cuda");
    assert_eq!(report["problem"], "spmv of f64 50000x100 with 50000 entries");
    assert!(report["plan"].as_str().unwrap().contains("block 0: stream"), "{}", report["plan"]);
    assert!(report["disassembly"].as_str().unwrap().contains(".entry"));
}
