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
        (b"1,2,3\n4,5,6\n".into(), "this is not a .npy or .safetensors file"),
        (b"PK\x03\x04 and so on".into(), "this is a zip archive"),
        (npy("'<c8'", "(1,)", false, &[0; 8]), "foldsmith has no element type for NumPy's '<c8'"),
        (npy("'|O'", "(1,)", false, &[0; 8]), "foldsmith has no element type for NumPy's '|O'"),
        (npy("[('a', '<f4')]", "(1,)", false, &[0; 4]), "the array holds records"),
        (npy("'<f4'", "(-1,)", false, &[]), "invalid .npy header"),
        (npy("'<f4'", "(3,", false, &[]), "invalid .npy header"),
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
fn a_result_past_memory_is_refused() {
    let folder = Folder::new();
    folder.write("wide.npy", &npy("'<f4'", "(0, 1000000000000000)", false, &[]));
    folder.assert_refused("reduce sum wide.npy --axes 0", "needs 3.6 PiB of memory");
}
