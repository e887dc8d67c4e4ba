use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Folder, f32s, f64s, matrix, npy};

const METHODS: [CompressionMethod; 2] = [CompressionMethod::Stored, CompressionMethod::Deflated];

fn zip(method: CompressionMethod, members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method).large_file(true)).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn replace_all(file: &mut [u8], old: &[u8], new: &[u8]) {
    let starts: Vec<_> = (0..file.len()).filter(|&start| file[start..].starts_with(old)).collect();
    assert!(!starts.is_empty());
    starts.iter().for_each(|start| file[*start..][..new.len()].copy_from_slice(new));
}

#[test]
fn reads_what_numpy_writes() {
    for file in ["stored.npz", "compressed.npz", "zip64.npz"] {
        let folder = Folder::new();
        folder.copy_sample(file);
        let table = [
            "tensor   dtype      shape  sum",
            "arr_2    f32        2x3    3: [5.0, 7.0, 9.0]",
            "arr_10   i16        2x3    3: [5, 7, 9]",
            "complex  complex64  3      skipped: foldsmith has no element type for complex64",
            "records  records    2      skipped: foldsmith has no element type for records",
            "text     <U3        2      skipped: foldsmith has no element type for <U3",
            "x        f64        3      111.0",
        ];
        assert_eq!(folder.run(&format!("reduce sum {file} --axes 0")).stdout.lines().collect::<Vec<_>>(), table);
        assert_eq!(folder.values(&format!("reduce sum {file} --tensor arr_10 --axes 1")), json!([6, 15]));
        folder.assert_refused(&format!("reduce sum {file} --tensor y"), "the names are arr_2, arr_10, complex");
        folder.assert_refused(&format!("reduce sum {file} --tensor x -o {file}"), "would replace");
    }
}

#[test]
fn extensions_may_be_in_any_case_and_other_members_are_ignored() {
    let folder = Folder::new();
    folder.write("A.NPZ", &zip(CompressionMethod::Stored, &[("README", b"hi".into()), ("in/a.b.NPY", matrix())]));
    assert_eq!(folder.text("reduce sum A.NPZ --tensor in/a.b"), "21.0\n");
    folder.write("empty.npz", &zip(CompressionMethod::Stored, &[]));
    assert_eq!(folder.json("reduce sum empty.npz")["tensors"], json!([]));
    folder.write("model.pt", &zip(CompressionMethod::Stored, &[("model/data.pkl", vec![0x80])]));
    folder.assert_refused("reduce sum model.pt", "holds no .npy files");
}

#[test]
fn a_damaged_archive_never_gives_a_wrong_result() {
    let folder = Folder::new();
    for method in METHODS {
        let whole = zip(method, &[("a.npy", matrix())]);
        for position in (4..whole.len()).step_by(3) {
            folder.write("cut", &whole[..position]);
            folder.assert_refused("reduce sum cut", "truncated");

            let mut flipped = whole.clone();
            flipped[position] ^= 0x10;
            folder.write("flipped", &flipped);
            let run = folder.run("reduce sum flipped --tensor a");
            assert!(matches!((run.code, &*run.stdout), (Some(0), "21.0\n") | (Some(1), "")), "byte {position}");
        }
    }
}

#[test]
fn only_the_array_that_is_asked_for_is_read() {
    let folder = Folder::new();
    let other = npy("'<f4'", "(1,)", false, &f32s(&[0.123]));
    let mut archive = zip(CompressionMethod::Stored, &[("bad.npy", other), ("good.npy", matrix())]);
    replace_all(&mut archive, &f32s(&[0.123]), &f32s(&[0.5]));
    folder.write("a", &archive);
    assert_eq!(folder.text("reduce sum a --tensor good"), "21.0\n");
    folder.assert_refused("reduce sum a --tensor bad", "the archive is damaged");
    let table = folder.run("reduce sum a");
    assert!(table.stdout.contains("skipped: the archive is damaged") && table.stdout.ends_with("21.0\n"));
    assert_eq!(table.code, Some(1));
}

#[test]
fn sizes_are_not_believed() {
    let folder = Folder::new();
    let header = npy("'|u1'", "(1000000000000000,)", false, &[]);
    for (method, cause) in METHODS.into_iter().zip(["the archive is damaged", "needs 1.0 PiB of memory"]) {
        let mut archive = zip(method, &[("a.npy", header.clone())]);
        folder.write("short", &archive);
        folder.assert_refused("reduce sum short", "array `a`: the file is truncated: it has 0 of the array's");

        replace_all(&mut archive, &(header.len() as u64).to_le_bytes(), &(1u64 << 50).to_le_bytes());
        folder.write("huge", &archive);
        folder.assert_refused("reduce sum huge --tensor a", cause);
    }
}

#[test]
fn spmv_reads_what_scipy_and_numpy_write() {
    let folder = Folder::new();
    for name in ["csr.npz", "csc.npz", "coo.npz", "dia.npz", "coordinate.mtx.gz", "zip64.npz"] {
        folder.copy_sample(name);
    }
    for matrix in ["csr.npz", "csc.npz", "coordinate.mtx.gz"] {
        assert_eq!(folder.product(&format!("{matrix} --x zip64.npz --tensor x")), json!([102.0, 0.0, 34.0, 500.0]));
    }
    let product = folder.product("coo.npz --x zip64.npz --tensor complex");
    assert_eq!(product, json!([[-2.0, 1.0], [0.0, 0.0], [0.0, 9.0], [-10.0, 5.0]]));

    folder.write("one", &zip(CompressionMethod::Deflated, &[("x.npy", npy("'|u1'", "(3,)", false, &[1, 2, 3]))]));
    assert_eq!(folder.product("csr.npz --x one"), json!([7.0, 0.0, 18.0, 5.0]));
    for (arguments, cause) in [
        ("csr.npz --x zip64.npz", "choose one of the 6 tensors with --tensor: arr_2, "),
        ("csr.npz --x one -o one", "would replace"),
        ("dia.npz", "the format `dia`: save its .tocsr() instead"),
        ("zip64.npz", "not a matrix from scipy.sparse.save_npz"),
    ] {
        folder.assert_refused(&format!("spmv {arguments}"), cause);
    }
}

#[test]
fn an_inconsistent_sparse_matrix_is_refused() {
    let folder = Folder::new();
    let array = |values: &[f64]| npy("'<f8'", &format!("({},)", values.len()), false, &f64s(values));
    let cases = [
        (&[2., 3.][..], &[0., 1., 2.][..], &[0., 3.][..], "`indices` holds 3; expected whole numbers below 3"),
        (&[2., 3.], &[0., 1., 2.], &[-1., 0.], "`indices` holds -1"),
        (&[2., 3.], &[0., 1., 2.], &[0.], "2 values, 2 row indices and 1 column indices"),
        (&[2., 3.], &[0., 2., 1.], &[0., 1.], "`indptr` must hold 3 offsets that rise from 0"),
        (&[2., 3.], &[], &[0., 1.], "`indptr` must hold 3 offsets"),
        (&[2., 3.], &[0., 1., 9.], &[0., 1.], "`indptr` holds 9"),
        (&[2., 5e9], &[0., 1., 2.], &[0., 1.], "`shape` holds 5000000000"),
        (&[3.], &[0., 2.], &[0., 1.], "does not have two axes"),
    ];
    for (shape, offsets, indices, cause) in cases {
        let members = [
            ("format.npy", npy("'|S3'", "()", false, b"csr")),
            ("shape.npy", array(shape)),
            ("indptr.npy", array(offsets)),
            ("indices.npy", array(indices)),
            ("data.npy", array(&[1., 2.])),
        ];
        folder.write("a", &zip(CompressionMethod::Stored, &members));
        folder.assert_refused("spmv a", cause);
    }
}
