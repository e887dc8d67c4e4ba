use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// A folder to run in. It starts with `m.npy`, the f32 matrix [[1, 2, 3], [4, 5, 6]].
pub struct Folder(TempDir);

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("m.npy", &matrix());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &[u8]) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Copies one of the files that NumPy and SciPy wrote.
    pub fn copy_sample(&self, name: &str) {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foldsmith"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        // These tests mean the same on a machine with a GPU.
        command.env("CUDA_VISIBLE_DEVICES", "-1").env("WGPU_BACKEND", "noop");
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        let run = self.run(arguments);
        assert_eq!(run.code, Some(0), "{arguments}: {}", run.stderr);
        run.stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn values(&self, arguments: &str) -> Value {
        self.json(arguments)["tensors"][0]["results"][0]["values"].take()
    }

    #[track_caller]
    pub fn product(&self, arguments: &str) -> Value {
        self.json(&format!("spmv {arguments}"))["result"]["values"].take()
    }

    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, cause: &str) {
        let run = self.run(arguments);
        assert!(matches!(run.code, Some(1 | 2)), "{arguments}: {:?}, {}", run.code, run.stderr);
        assert!(run.stderr.contains(cause), "{arguments}: {}", run.stderr);
        assert_eq!(run.stdout, "");
    }
}

pub fn f32s(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn f64s(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// `rest` starts with the banner's format.
pub fn mtx(rest: &str) -> Vec<u8> {
    format!("%%MatrixMarket matrix {rest}\n").into()
}

pub fn matrix() -> Vec<u8> {
    npy("'<f4'", "(2, 3)", false, &f32s(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]))
}

/// The header is not padded, so the data is usually misaligned.
pub fn npy(descriptor: &str, shape: &str, fortran: bool, data: &[u8]) -> Vec<u8> {
    let fortran = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn safetensors(tensors: &[(&str, &str, &[usize], &[u8])]) -> Vec<u8> {
    let (mut header, mut data) = (Map::new(), Vec::new());
    for &(name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header.insert(name.into(), json!({"dtype": dtype, "shape": shape, "data_offsets": offsets}));
        data.extend(bytes);
    }
    let header = serde_json::to_vec(&header).unwrap();
    [(header.len() as u64).to_le_bytes().into(), header, data].concat()
}

/// A bf16 matrix [[1, 2], [3, 4]] and an f32 vector [0.5, -8].
pub fn checkpoint() -> Vec<u8> {
    let weight = [0x80, 0x3f, 0, 0x40, 0x40, 0x40, 0x80, 0x40];
    safetensors(&[("h.10.weight", "BF16", &[2, 2], &weight), ("h.2.bias", "F32", &[2], &f32s(&[0.5, -8.0]))])
}
