use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{Folder, f64s, mtx, npy};

/// Each digit of a product with this x is one entry of the matrix.
fn folder_with_x() -> Folder {
    let folder = Folder::new();
    folder.write("x", &npy("'<f8'", "(3,)", false, &f64s(&[100.0, 10.0, 1.0])));
    folder
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_format_field_and_symmetry_is_read() {
    let folder = folder_with_x();
    let hermitian = json!([[120.0, -30.0], [204.0, 295.0], [40.0, 50.0]]);
    for (text, expected) in [
        ("coordinate double general\n2 3 2\n2 1 1.5\n1 3 2", json!([2.0, 150.0])),
        ("coordinate integer symmetric\n3 3 3\n1 1 1\n2 1 2\n3 2 3", json!([120.0, 203.0, 30.0])),
        ("coordinate unsigned-integer symmetric\n3 3 3\n1 1 1\n1 2 2\n2 3 3e0", json!([120.0, 203.0, 30.0])),
        ("coordinate real skew-symmetric\n3 3 3\n1 1 0\n2 1 2\n3 2 3", json!([-20.0, 197.0, 30.0])),
        ("coordinate real hermitian\n3 3 1\n3 1 2", json!([2.0, 0.0, 200.0])),
        ("coordinate pattern general\n1 3 3\n1 1\n1 3\n1 1", json!([201.0])),
        ("coordinate pattern symmetric\n3 3 2\n2 2\n3 1", json!([1.0, 10.0, 100.0])),
        ("coordinate complex symmetric\n3 3 1\n3 1 1 2", json!([[1.0, 2.0], [0.0, 0.0], [100.0, 200.0]])),
        ("coordinate complex skew-symmetric\n3 3 1\n3 1 1 2", json!([[-1.0, -2.0], [0.0, 0.0], [100.0, 200.0]])),
        ("coordinate complex hermitian\n3 3 3\n1 1 1 0\n2 1 2 3\n3 2 4 5", hermitian.clone()),
        ("array complex hermitian\n3 3\n1 0\n2 3\n0 0\n0 0\n4 5\n0 0", hermitian),
        ("array real general\n2 3\n1\n2\n3\n4\n5\n6", json!([135.0, 246.0])),
        ("array integer symmetric\n3 3\n1\n2\n3\n4\n5\n6", json!([123.0, 245.0, 356.0])),
        ("array real skew-symmetric\n3 3\n1\n2\n3", json!([-12.0, 97.0, 230.0])),
        ("coordinate real general\n2 3 0", json!([0.0, 0.0])),
        ("array real general\n0 3", json!([])),
    ] {
        folder.write("a", &mtx(text));
        assert_eq!(folder.product("a --x x"), expected, "{text}");
    }
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let folder = folder_with_x();
    let clean = "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 0.5\n2 2 -2\n2 3 300\n";
    let mut variants = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.to_uppercase(),
        clean.to_lowercase(),
        clean.replace("%%", "%"),
        format!("\n{}", clean.replace('\n', " \n\n \t")),
        clean.replace(' ', "\t "),
        clean.replace('\n', "\n% 1 1 1\n"),
        clean.replace("-2", "-2 % a note"),
        clean.trim_end().into(),
        clean.replace("0.5", "+.5").replace("-2", "-2.").replace("300", "3E+002"),
        clean.replace("0.5", "5.0d-1").replace("300", "0.3D+03"),
    ]
    .map(String::into_bytes)
    .to_vec();
    variants.push([clean.as_bytes(), b"% Latin-1: \xe9"].concat());
    for variant in variants {
        for contents in [gzip(&variant), variant.clone()] {
            folder.write("a", &contents);
            assert_eq!(folder.product("a --x x"), json!([50.0, 280.0]), "{}", variant.escape_ascii());
        }
    }
}

#[test]
fn rows_are_sorted_and_repeats_are_added_first() {
    let folder = Folder::new();
    // Which of these meet first decides their sum.
    let mut entries = ["1 1 1e16", "1 2 1", "1 3 -1e16", "1 4 0.25", "1 4 0.5"];
    folder.write("a", &mtx("array real general\n1 5\n1e16\n1\n-1e16\n0.75\n0"));
    let canonical = folder.json("spmv a");
    assert_eq!(canonical["matrix"]["entries"], 4);
    for turn in 0..entries.len() {
        entries.swap(0, turn);
        folder.write("a", &mtx(&format!("coordinate real general\n1 5 5\n{}", entries.join("\n"))));
        assert_eq!(folder.json("spmv a"), canonical, "{entries:?}");
    }
}

#[test]
fn errors_name_the_line() {
    let folder = Folder::new();
    let real = |rest: &str| mtx(&format!("coordinate real general\r\n% comment\r\r{rest}"));
    for (contents, cause) in [
        (vec![], "the file is empty"),
        (gzip(b""), "the file is empty"),
        (gzip(&real("2 3 1\n1 1 1,5")), "line 5: `1,5` is not a number"),
        (gzip(&real("2 3 999999999999999999\n1 1 1")), "line 5: the file ends after 1 of the 999999999999999999"),
        (gzip(&[&[b'a'; 257][..], b"ustar"].concat()), "this is a tar archive"),
        (gzip(&[b'%'; 1 << 20]).repeat(1000), "line 1: the line is longer than 16.0 MiB"),
        (b"\xff\xfe%\0".into(), "the file is in UTF-16"),
        (b"1 1 1\n1 1 1\n".into(), "line 1: this is not a Matrix Market file"),
        (b"\n% a graph\n".into(), "line 2: expected a banner"),
        (mtx("coordinate real"), "line 1: expected `MatrixMarket matrix FORMAT FIELD SYMMETRY`"),
        (mtx("coordinate float general"), "line 1: the field is `float`; expected real or double or"),
        (mtx("array pattern general"), "line 1: a pattern needs the coordinate format"),
        (mtx("array real general"), "line 1: the file ends before its size line"),
        (mtx("array real symmetric\n2 3"), "line 2: a matrix with a symmetry must be square"),
        (mtx("array integer general\n1 1\n1.5"), "line 3: `1.5` is not an integer"),
        (mtx("array complex general\n1 1\n1"), "line 3: expected `REAL IMAGINARY`, found `1`"),
        (mtx("coordinate real skew-symmetric\n2 2 1\n2 2 1"), "line 3: the diagonal"),
        (mtx("coordinate pattern symmetric\n2 2 2\n2 1\n1 2"), "line 4: this entry and that of line 3 are on opposite"),
        (real("2 2"), "line 4: expected `ROWS COLUMNS ENTRIES`, found `2 2`"),
        (real("2 -2 1"), "line 4: the number of columns is `-2`"),
        (real("2 3 1\n0 1 1"), "line 5: the row is `0`; expected a whole number from 1 to 2"),
        (real("2 3 1\n1 4 1"), "line 5: the column is `4`; expected a whole number from 1 to 3"),
        (real("2 3 1\n1 1 1,5"), "line 5: `1,5` is not a number"),
        (real("2 3 1\n1 1 \x1b[2J"), "line 5: `\\x1b[2J` is not a number"),
        (real("2 3 1\n1\u{a0}1 1"), "line 5: expected `ROW COLUMN VALUE`, found `1\\xc2\\xa01 1`"),
        (real("2 3 1\n1 1 1 1"), "line 5: expected `ROW COLUMN VALUE`, found `1 1 1 1`"),
        (real("2 3 2\n1 1 1"), "line 5: the file ends after 1 of the 2 entries that line 4 promises"),
        (real("2 3 1\n1 1 1\n\n1 2 1"), "line 7: more entries than the 1 that line 4 promises"),
        (real("2 3 999999999999999999\n1 1 1"), "line 5: the file ends after 1 of the 999999999999999999 entries"),
        (real("4294967296 1 0"), "line 4: the number of rows is `4294967296`; expected a whole number up to"),
        // The machine's memory decides whether this is too large or too short.
        (mtx("array real general\n4294967295 4294967295"), "line 2: "),
    ] {
        folder.write("bad.mtx", &contents);
        folder.assert_refused("spmv bad.mtx", &format!("error: bad.mtx: {cause}"));
    }
}

/// A gzip file may have several members, as those of bgzip do.
#[test]
fn line_ends_and_numbers_may_straddle_the_members_of_a_gzip_file() {
    let folder = Folder::new();
    let text = mtx(&format!("array real general\r\n1 300\r\n{}", "12.5\r\n".repeat(300)));
    let pieces: Vec<u8> = text.chunks(7).flat_map(gzip).collect();
    folder.write("A.MTX.GZ", &pieces);
    assert_eq!(folder.product("A.MTX.GZ"), json!([3750.0]));
    folder.write("long", &[pieces, gzip(b"1")].concat());
    folder.assert_refused("spmv long", "line 304: more entries");
}

#[test]
fn a_damaged_gzip_file_is_refused() {
    let folder = Folder::new();
    let whole = gzip(&mtx(&format!("array real general\n1 9000{}", "\n1.5".repeat(9000))));
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 8] ^= 1;
    for contents in (2..whole.len()).map(|len| &whole[..len]).chain([&wrong_checksum[..]]) {
        folder.write("a", contents);
        folder.assert_refused("spmv a", "the gzip file is truncated or damaged");
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&mtx("array real general\n1 2\n1\n2")).unwrap();
    drop(writer);
    let output = Folder::new().command("spmv /dev/stdin").stdin(reader).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "y: f64 1\n[3.0]\n");
}
