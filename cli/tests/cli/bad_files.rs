use crate::support::{Folder, checkpoint, matrix, npy, safetensors};

#[test]
fn every_truncation_is_refused() {
    let folder = Folder::new();
    for (whole, signature_len) in [(matrix(), 6), (checkpoint(), 9)] {
        for len in 1..whole.len() {
            folder.write("cut", &whole[..len]);
            folder.assert_refused("reduce sum cut", if len < signature_len { "not a .npy" } else { "truncated" });
        }
    }
}

#[test]
fn the_message_names_the_file_and_the_cause() {
    let folder = Folder::new();
    for (contents, cause) in [
        (vec![], "the file is empty"),
        (b"1,2,3\n4,5,6\n".into(), "this is not a .npy, .npz or .safetensors file"),
        (b"PK\x03\x04 and so on".into(), "the zip archive is truncated or damaged"),
        (npy("'<c8'", "(1,)", false, &[0; 8]), "foldsmith has no element type for complex64"),
        (npy("'|O'", "(1,)", false, &[0; 8]), "foldsmith has no element type for |O"),
        (npy("[('a', '<f4')]", "(1,)", false, &[0; 4]), "foldsmith has no element type for records"),
        (npy("'<f4'", "(-1,)", false, &[]), "invalid .npy header"),
        (npy("'<f4'", "(3,", false, &[]), "invalid .npy header"),
        (npy("'<f4'", &format!("{}3,{}", "(".repeat(99), ")".repeat(99)), false, &[]), "invalid .npy header"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".into(), "the .npy header claims 4294967295 bytes"),
        (b"\x93NUMPY\x04\0\0\0".into(), "the .npy format has no version 4.0"),
        (npy("'<f4'", "(4294967296, 4294967296)", false, &[]), "shape 4294967296x4294967296 overflows"),
        (safetensors(&[("x", "F32", &[3], &[0; 4])]), "invalid safetensors file"),
    ] {
        folder.write("bad.npy", &contents);
        folder.assert_refused("reduce sum bad.npy", &format!("error: bad.npy: {cause}"));
    }
    folder.assert_refused("reduce sum missing.npy", "error: missing.npy: ");
    folder.assert_refused("reduce sum .", "error: .: ");
}

#[test]
fn a_malformed_header_is_shown_beside_a_good_one() {
    let folder = Folder::new();
    folder.write("a", &npy("'<f4'", "2x3", false, &[]));
    assert_eq!(
        folder.run("reduce sum a").stderr,
        "error: a: invalid .npy header: expected one such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}, \
         found {'descr': '<f4', 'fortran_order': False, 'shape': 2x3, }\n"
    );
}

#[test]
fn a_result_past_memory_is_refused() {
    let folder = Folder::new();
    folder.write("wide.npy", &npy("'<f4'", "(0, 1000000000000000)", false, &[]));
    folder.assert_refused("reduce sum wide.npy --axes 0", "needs 3.6 PiB of memory");
}
