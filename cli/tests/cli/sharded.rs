use std::fs;

use serde_json::json;

use crate::support::{Folder, checkpoint, f32s, mtx, safetensors};

const INDEX: &str = "model/model.safetensors.index.json";

fn index(second_shard: &str) -> Vec<u8> {
    let weight_map = json!({"h.10.weight": "1.safetensors", "h.2.bias": "1.safetensors", "h.3.bias": second_shard});
    json!({"metadata": {"total_size": 24}, "weight_map": weight_map}).to_string().into()
}

fn sharded() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("model")).unwrap();
    folder.write("model/1.safetensors", &checkpoint());
    folder.write("model/2.safetensors", &safetensors(&[("h.3.bias", "F32", &[2], &f32s(&[5.0, 6.0]))]));
    folder.write(INDEX, &index("2.safetensors"));
    folder
}

const TABLE: &str = "\
tensor       dtype  shape  sum
h.2.bias     f32    2      -7.5
h.3.bias     f32    2      11.0
h.10.weight  bf16   2x2    10.0
";

#[test]
fn the_index_or_its_folder_is_one_checkpoint() {
    let folder = sharded();
    for path in [INDEX, "model", "model/"] {
        assert_eq!(folder.text(&format!("reduce sum {path}")), TABLE);
        assert_eq!(folder.text(&format!("reduce sum {path} --tensor h.3.bias")), "11.0\n");
    }
    let mut inside = folder.command("reduce sum model.safetensors.index.json");
    assert_eq!(inside.current_dir(folder.path("model")).output().unwrap().stdout, TABLE.as_bytes());

    folder.write("a", &mtx("array real general\n1 2\n10\n1"));
    assert_eq!(folder.product("a --x model --tensor h.3.bias"), json!([56.0]));

    fs::remove_file(folder.path(INDEX)).unwrap();
    folder
        .write("model/MODEL.SafeTensors.Index.JSON", &["\u{feff}\r\n".as_bytes(), &index("./2.safetensors")].concat());
    assert_eq!(folder.text("reduce sum model"), TABLE);
}

#[test]
fn a_folder_without_an_index_needs_the_usual_name() {
    let folder = sharded();
    fs::remove_file(folder.path(INDEX)).unwrap();
    folder.assert_refused("reduce sum model", "name one of its files: 1.safetensors, 2.safetensors");
    folder.write("model/model.safetensors", &checkpoint());
    assert_eq!(folder.text("reduce sum model"), folder.text("reduce sum model/1.safetensors"));
    folder.assert_refused("reduce sum model --tensor h.2.bias -o model/model.safetensors", "would replace");
}

/// Hugging Face's cache keeps files under their hashes, and a snapshot is a folder of links to them.
#[cfg(unix)]
#[test]
fn the_files_may_be_links_to_another_folder() {
    let folder = sharded();
    for (blob, name) in ["model/1.safetensors", "model/2.safetensors", INDEX].into_iter().enumerate() {
        fs::rename(folder.path(name), folder.path(&blob.to_string())).unwrap();
        std::os::unix::fs::symlink(format!("../{blob}"), folder.path(name)).unwrap();
    }
    assert_eq!([folder.text("reduce sum model"), folder.text(&format!("reduce sum {INDEX}"))], [TABLE; 2]);
    folder.assert_refused("reduce sum model --tensor h.3.bias -o 0", "would replace");
}

#[test]
fn a_bad_shard_is_named_and_matters_only_to_its_own_tensors() {
    let folder = sharded();
    folder.write("model/cut", &checkpoint()[..20]);
    folder.write("model/pointer", b"version 1\n");
    for (shard, cause) in [
        ("missing", ""),
        ("1.safetensors", "the file has no such tensor"),
        ("cut", "the file is truncated"),
        ("pointer", "this is not a .safetensors file"),
    ] {
        folder.write(INDEX, &index(shard));
        let message = format!("error: model: the index puts `h.3.bias` in {shard}: {cause}");
        folder.assert_refused("reduce sum model", &message);
        folder.assert_refused("reduce sum model --tensor h.3.bias", &message);
        assert_eq!(folder.text("reduce sum model --tensor h.2.bias"), "-7.5\n");
    }
}

#[test]
fn a_bad_index_is_refused() {
    let folder = sharded();
    for (contents, cause) in [
        (index("../model/2.safetensors"), "outside its folder"),
        (index(folder.path("model/2.safetensors").to_str().unwrap()), "outside its folder"),
        (index("2.safetensors")[..40].into(), "the index is truncated or is not valid JSON"),
        (br#"{"hidden_size": 576}"#.into(), "this JSON is not a checkpoint's index"),
        (br#"{"weight_map": {"a": 1}}"#.into(), "this JSON is not a checkpoint's index"),
    ] {
        folder.write(INDEX, &contents);
        folder.assert_refused("reduce sum model", cause);
    }
}

#[test]
fn a_result_replaces_no_part_of_the_checkpoint() {
    let folder = sharded();
    for part in [INDEX, "model/1.safetensors", "model/2.safetensors"] {
        folder.assert_refused(&format!("reduce sum model --tensor h.3.bias -o {part}"), "would replace");
    }
    folder.text("reduce sum model --tensor h.3.bias -o model/sum.npy");
    assert_eq!([folder.text("reduce sum model"), folder.text("reduce sum model/sum.npy")], [TABLE, "11.0\n"]);
}
