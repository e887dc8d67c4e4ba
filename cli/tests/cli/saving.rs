use std::fs;

use serde_json::json;

use crate::support::{Folder, checkpoint, f32s, matrix};

#[track_caller]
fn assert_saved(file: &[u8], shape: &str, values: &[f32]) {
    let (header, data) = file.split_at(10 + usize::from(u16::from_le_bytes([file[8], file[9]])));
    assert_eq!((&header[..8], header.len() % 64), (&b"\x93NUMPY\x01\x00"[..], 0));
    let dictionary = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
    assert_eq!(String::from_utf8_lossy(&header[10..]).trim_end(), dictionary);
    assert_eq!(data, f32s(values));
}

#[test]
fn saves_instead_of_printing() {
    let folder = Folder::new();
    assert_eq!(folder.text("reduce sum m.npy --axes 1 -o out.npy"), "");
    assert_saved(&folder.read("out.npy"), "(2,)", &[6.0, 15.0]);
    let report = folder.json("reduce sum m.npy -o out.npy");
    assert_eq!(report["tensors"][0]["results"], json!([{"name": "sum", "dtype": "f32", "shape": []}]));
    assert_saved(&folder.read("out.npy"), "()", &[21.0]);
}

#[test]
fn mean_var_is_stacked_and_bf16_widened() {
    let folder = Folder::new();
    folder.write("c", &checkpoint());
    let run = folder.run("reduce mean_var c --tensor h.10.weight --axes 1 -o out.npy");
    assert!(run.stderr.contains("saved as f32"), "{}", run.stderr);
    assert_saved(&folder.read("out.npy"), "(2, 2)", &[1.5, 3.5, 0.25, 0.25]);
}

#[test]
fn the_input_can_be_replaced() {
    let folder = Folder::new();
    folder.text("reduce sum m.npy --axes 0 -o m.npy");
    assert_saved(&folder.read("m.npy"), "(3,)", &[5.0, 7.0, 9.0]);
}

#[test]
fn failures_change_no_file() {
    let folder = Folder::new();
    folder.write("c", &checkpoint());
    folder.assert_refused("reduce sum m.npy --axes 5 -o m.npy", "axis 5");
    folder.assert_refused("reduce sum m.npy --axes 5 -o new.npy", "axis 5");
    folder.assert_refused("reduce sum c -o m.npy", "--tensor");
    folder.assert_refused("reduce sum c --tensor h.2.bias -o ./c", "replace the checkpoint");
    folder.assert_refused("reduce sum m.npy -o nowhere/out.npy", "cannot write nowhere/out.npy");
    folder.assert_refused("reduce sum m.npy -o .", "cannot write .");
    assert_eq!((folder.read("m.npy"), folder.read("c")), (matrix(), checkpoint()));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn links_permissions_and_pipes_are_respected() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    folder.text("reduce max m.npy -o out.npy");
    assert_eq!(mode("out.npy"), mode("m.npy"));

    fs::set_permissions(folder.path("out.npy"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("out.npy", folder.path("link.npy")).unwrap();
    folder.text("reduce sum m.npy -o link.npy");
    assert_saved(&folder.read("out.npy"), "()", &[21.0]);
    assert_eq!(mode("out.npy"), 0o640);

    assert_saved(&folder.command("reduce sum m.npy -o /dev/stdout").output().unwrap().stdout, "()", &[21.0]);
}

#[cfg(unix)]
#[test]
fn saving_to_a_pipe_that_closes_fails() {
    use crate::support::npy;

    let folder = Folder::new();
    // More than a pipe holds, so the write cannot end before the reader has left.
    folder.write("long.npy", &npy("'<f4'", "(1000000,)", false, &f32s(&vec![1.; 1_000_000])));
    let pipe = folder.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| drop(fs::File::open(pipe).unwrap()));
    folder.assert_refused("reduce sum long.npy --axes none -o pipe", "cannot write pipe");
    reader.join().unwrap();
}
