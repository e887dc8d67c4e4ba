use serde_json::{Value, json};

use crate::support::{Folder, checkpoint, f32s, npy, safetensors};

#[test]
fn prints_values() {
    let folder = Folder::new();
    folder.write("gaps.npy", &npy("'<f4'", "(3,)", false, &f32s(&[1.0, f32::NAN, 3.0])));
    for (arguments, printed) in [
        ("SUM m.npy", "21.0\n"),
        ("sum m.npy --axes 0", "sum: f32 3\n[5.0, 7.0, 9.0]\n"),
        ("argmax m.npy --axes -1 --keepdims", "argmax: i64 2x1\n[[2],\n [2]]\n"),
        ("max m.npy --axes -1,0 --threads 2 --target interpreter --order memory", "6.0\n"),
        ("sumsq m.npy --axes none", "sumsq: f32 2x3\n[[1.0, 4.0, 9.0],\n [16.0, 25.0, 36.0]]\n"),
        ("mean_var m.npy --correction 1", "mean: 3.5\nvar: 3.5\n"),
        ("std m.npy --axes 0", "std: f32 3\n[1.5, 1.5, 1.5]\n"),
        ("nanmean gaps.npy", "2.0\n"),
        ("nanvar gaps.npy --correction 1", "2.0\n"),
        ("l2 m.npy --dtype f64", "9.539392014169456\n"),
    ] {
        assert_eq!(folder.text(&format!("reduce {arguments}")), printed);
    }
}

#[test]
fn long_results_are_shortened_in_text_and_whole_in_json() {
    let folder = Folder::new();
    folder.write("x.npy", &npy("'|u1'", "(1024,)", false, &Vec::from_iter((0..=255).cycle().take(1024))));
    assert_eq!(folder.text("reduce max x.npy --axes none"), "max: u8 1024\n[0, 1, 2, ..., 253, 254, 255]\n");
    assert_eq!(folder.values("reduce max x.npy --axes none").as_array().unwrap().len(), 1024);
}

#[test]
fn json_has_one_form() {
    let result = |name, values| json!({"name": name, "dtype": "f32", "shape": [3], "values": values});
    let results = [result("mean", [2.5, 3.5, 4.5]), result("var", [2.25; 3])];
    assert_eq!(
        Folder::new().json("reduce mean_var m.npy --axes 0"),
        json!({"op": "mean_var", "tensors": [{"name": null, "dtype": "f32", "shape": [2, 3], "results": results}]})
    );
}

#[test]
fn json_keeps_what_an_f64_reader_would_lose() {
    let folder = Folder::new();
    folder.write("f.npy", &npy("'<f4'", "(4,)", false, &f32s(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.5])));
    assert_eq!(folder.values("reduce max f.npy --axes none"), json!(["NaN", "Infinity", "-Infinity", 0.5]));
    folder.write("i.npy", &npy("'<i8'", "(2,)", false, [i64::MIN, (1 << 53) - 1].map(i64::to_le_bytes).as_flattened()));
    assert_eq!(folder.values("reduce max i.npy --axes none"), json!(["-9223372036854775808", 9007199254740991u64]));
}

#[test]
fn fortran_order_is_the_same_array() {
    let folder = Folder::new();
    folder.write("f.npy", &npy("'<f4'", "(2, 3)", true, &f32s(&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0])));
    for axes in ["0", "1", "none"] {
        let sums = |file| folder.text(&format!("reduce sum {file} --axes {axes}"));
        assert_eq!(sums("f.npy"), sums("m.npy"));
    }
}

#[test]
fn lengths_may_be_python_2s_long_integers() {
    let folder = Folder::new();
    folder.write("old.npy", &npy("'<f4'", "(2L, 3L)", false, &f32s(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])));
    assert_eq!(folder.values("reduce sum old.npy --axes 1"), json!([6.0, 15.0]));
}

#[test]
fn every_type_in_both_formats_and_byte_orders() {
    let folder = Folder::new();
    let minus_two = (-2i64).to_le_bytes();
    let cases: [(&str, &str, &[u8], Value); 12] = [
        ("f2", "F16", &[0, 0xc0], json!(-2.0)),
        ("f4", "F32", &(-2f32).to_le_bytes(), json!(-2.0)),
        ("f8", "F64", &(-2f64).to_le_bytes(), json!(-2.0)),
        ("i1", "I8", &minus_two[..1], json!(-2)),
        ("i2", "I16", &minus_two[..2], json!(-2)),
        ("i4", "I32", &minus_two[..4], json!(-2)),
        ("i8", "I64", &minus_two, json!(-2)),
        ("u1", "U8", &minus_two[..1], json!(254)),
        ("u2", "U16", &minus_two[..2], json!(65534)),
        ("u4", "U32", &minus_two[..4], json!(4294967294u32)),
        ("u8", "U64", &minus_two, json!("18446744073709551614")),
        ("b1", "BOOL", &[1], json!(true)),
    ];
    for (code, name, little, value) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        folder.write("little", &npy(&format!("'<{code}'"), "(2,)", false, &little.repeat(2)));
        folder.write("big", &npy(&format!("'>{code}'"), "(2,)", false, &big.repeat(2)));
        folder.write("checkpoint", &safetensors(&[("x", name, &[2], &little.repeat(2))]));
        folder.text("reduce max big -o saved");
        for file in ["little", "big", "checkpoint", "saved"] {
            assert_eq!(folder.values(&format!("reduce max {file}")), json!([value]), "{code} in {file}");
        }
    }
}

#[test]
fn arrays_without_axes_or_elements() {
    let folder = Folder::new();
    folder.write("scalar.npy", &npy("'<f4'", "()", false, &f32s(&[-3.0])));
    folder.write("empty.npy", &npy("'<f4'", "(2, 0)", true, &[]));
    assert_eq!(folder.text("reduce l1 scalar.npy"), "3.0\n");
    assert_eq!(folder.text("reduce max empty.npy --axes 1"), "max: f32 2\n[-inf, -inf]\n");
    assert_eq!(folder.text("reduce mean_var empty.npy --axes 0"), "mean: f32 0\n[]\nvar: f32 0\n[]\n");
}

#[test]
fn checkpoint_as_a_table_or_one_tensor() {
    let folder = Folder::new();
    folder.write("c.safetensors", &checkpoint());
    let table =
        ["tensor       dtype  shape  absmax", "h.2.bias     f32    2      8.0", "h.10.weight  bf16   2x2    4.0"];
    assert_eq!(folder.text("reduce absmax c.safetensors").lines().collect::<Vec<_>>(), table);
    assert_eq!(folder.text("reduce sum c.safetensors --tensor h.10.weight"), "10.0\n");
    assert_eq!(folder.text("reduce sum c.safetensors --tensor H.2.Bias"), "-7.5\n");
    folder.assert_refused("reduce sum c.safetensors --tensor weight", "similar names: h.10.weight");
    folder.assert_refused("reduce sum m.npy --tensor weight", "leave out --tensor");
}

#[test]
fn checkpoints_of_8_bit_floats() {
    let folder = Folder::new();
    // 448, 448 and -1; then 57344, 1 and -0.5.
    let tensors: [(_, _, &[_], &[_]); 2] =
        [("a", "F8_E4M3", &[3], &[0x7e, 0x7e, 0xb8]), ("b", "F8_E5M2", &[3], &[0x7b, 0x3c, 0xb8])];
    folder.write("c", &safetensors(&tensors));
    let table = ["tensor  dtype     shape  sum", "a       f8e4m3fn  3      895.0", "b       f8e5m2    3      57344.5"];
    assert_eq!(folder.text("reduce sum c").lines().collect::<Vec<_>>(), table);
    assert_eq!(folder.text("reduce min c --tensor b"), "-0.5\n");
    assert_eq!(folder.text("reduce sum c --tensor a --dtype f8e4m3fn"), "448.0\n");
}

#[test]
fn the_table_goes_on_past_tensors_that_cannot_be_reduced() {
    let folder = Folder::new();
    let tensors: [(_, _, &[_], &[_]); 3] =
        [("a", "F8_E8M0", &[1, 1], &[0]), ("b", "U8", &[1], &[0]), ("c\n\x1b[2J", "U8", &[1, 2], &[3, 4])];
    folder.write("c", &safetensors(&tensors));
    let run = folder.run("reduce sum c --axes 1");
    let rows: Vec<_> = run.stdout.lines().collect();
    assert!(rows[1].ends_with("skipped: foldsmith has no element type for f8_e8m0"), "{}", rows[1]);
    assert!(rows[2].contains("skipped: axis 1"), "{}", rows[2]);
    assert!(rows[3].starts_with(r"c\n\u{1b}[2J") && rows[3].ends_with("1: [7]"), "{}", rows[3]);
    assert_eq!((run.code, &*run.stderr), (Some(1), "error: 2 of 3 tensors could not be reduced\n"));

    let report: Value = serde_json::from_str(&folder.run("reduce sum c --axes 1 --json").stdout).unwrap();
    assert!(report["tensors"][0]["error"].as_str().unwrap().contains("f8_e8m0"));
    assert_eq!(report["tensors"][2]["name"], tensors[2].0);
    assert_eq!(report["tensors"][2]["results"][0]["values"], json!([7]));
}

#[test]
fn bad_flags_are_named() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("median m.npy", "logsumexp"),
        ("bitand m.npy", "f32"),
        ("sum m.npy --axes 2", "axis 2"),
        ("sum m.npy --axes 0,0", "axis 0"),
        ("sum m.npy --axes rows", "`rows` is not an axis"),
        ("sum m.npy --threads 0", "at least 1"),
        ("sum m.npy --target z80", "interpreter"),
        ("sum m.npy --dtype i32", "i32"),
    ] {
        folder.assert_refused(&format!("reduce {arguments}"), cause);
    }
}

#[cfg(unix)]
#[test]
fn reads_a_pipe() {
    use std::io::Write;
    use std::process::Stdio;

    use crate::support::matrix;

    let folder = Folder::new();
    let mut child =
        folder.command("reduce sum /dev/stdin").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&matrix()).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"21.0\n");
}
