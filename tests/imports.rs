//! The modules of `src/` stand on floors, and import only from lower ones.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// From the lowest up. `docs/architecture.md` says what they are for.
const FLOORS: &[&[&str]] = &[
    &["error", "float8", "lazy", "process", "stderr", "sync"],
    &["names", "settings", "cache"],
    &["dtype", "inspect", "pool"],
    &["buffer", "op", "target"],
    &["explanation", "scratch", "program", "balance"],
    &["cpu", "gpu"],
    &["executable"],
    &["tensor", "fuse", "partials"],
    &["arrays", "attention", "ranges", "segments", "shards", "topk"],
    &["device"],
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn identifier(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first name of a path, or of each path in a list between braces.
fn first_names(paths: &str) -> Vec<&str> {
    match paths.strip_prefix('{') {
        Some(list) => {
            list.split_once('}').unwrap().0.split(',').map(identifier).filter(|name| !name.is_empty()).collect()
        }
        None => vec![identifier(paths)],
    }
}

fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn imports_run_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&source.join("lib.rs"));
    let exports = root.split("pub use ").skip(1).map(|export| export.split_once("::").unwrap());
    let homes: HashMap<&str, &str> =
        exports.flat_map(|(module, names)| first_names(names).into_iter().map(move |name| (name, module))).collect();
    let floor = |module: &str| FLOORS.iter().position(|floor| floor.contains(&module));

    let mut upward = Vec::new();
    for file in files_under(&source) {
        let relative = file.strip_prefix(&source).unwrap().to_str().unwrap();
        let (own, code) = (identifier(relative), code_of(&file));
        if own == "lib" || file.ends_with("tests.rs") {
            continue;
        }
        let own_floor = floor(own).unwrap_or_else(|| panic!("{own} has no floor"));
        for name in code.split("crate::").skip(1).flat_map(first_names) {
            let module = homes.get(name).copied().unwrap_or(name);
            if module != own && floor(module).is_some_and(|floor| floor >= own_floor) {
                upward.push(format!("{relative} imports {name}"));
            }
        }
    }
    assert_eq!(upward, Vec::<String>::new());
}
