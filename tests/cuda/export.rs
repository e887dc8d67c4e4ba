//! Exported source, launched through the driver alone.

use std::ffi::{CString, c_void};
use std::process::Command;

use cudarc::driver::result;
use foldsmith::{Argument, Export, Target};

use crate::support::exports::check_every_kind;
use crate::{address, new_stream};

fn run(export: &Export, inputs: &[Vec<u8>], outputs: &[Vec<u8>], to_ptx: fn(&str) -> String) -> Vec<Vec<u8>> {
    let stream = new_stream();
    let upload = |contents: &Vec<u8>| stream.clone_htod(contents).unwrap();
    let [inputs, outputs] = [inputs, outputs].map(|buffers| buffers.iter().map(upload).collect::<Vec<_>>());
    let scratch = upload(&vec![0xa5; export.scratch_bytes.max(1)]);
    for launch in &export.launches {
        let bits = |argument: &Argument| match *argument {
            Argument::Input(position) => address(&inputs[position]),
            Argument::InputFrom { position, offset, .. } => address(&inputs[position]) + offset as u64,
            Argument::Output(position) => address(&outputs[position]),
            Argument::OutputFrom { position, offset, .. } => address(&outputs[position]) + offset as u64,
            Argument::Scratch { offset, .. } => address(&scratch) + offset as u64,
            Argument::Bits32(bits) => bits.into(),
            Argument::Bits64(bits) => bits,
            _ => panic!("{argument:?} is new"),
        };
        let mut values: Vec<u64> = launch.arguments.iter().map(bits).collect();
        let mut arguments: Vec<*mut c_void> = values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
        let [ptx, entry] = [to_ptx(&launch.source), launch.entry.clone()].map(|text| CString::new(text).unwrap());
        let [grid, block] = [launch.workgroups, launch.threads].map(|count| (count as u32, 1, 1));
        // SAFETY: the arguments are those that the export asks for.
        unsafe {
            let module = result::module::load_data(ptx.as_ptr().cast()).unwrap();
            let function = result::module::get_function(module, entry).unwrap();
            result::launch_kernel(function, grid, block, 0, stream.cu_stream(), &mut arguments).unwrap();
        }
    }
    outputs.iter().map(|output| stream.clone_dtoh(output).unwrap()).collect()
}

fn through_nvcc(hip: &str) -> String {
    let source = tempfile::NamedTempFile::with_suffix(".cu").unwrap();
    std::fs::write(&source, hip).unwrap();
    let compiled = Command::new("nvcc").args(["-ptx", "-o", "/dev/stdout"]).arg(source.path()).output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    String::from_utf8(compiled.stdout).unwrap()
}

#[test]
fn every_kind_of_kernel_runs_as_ptx() {
    check_every_kind(Target::Cuda, &|export, inputs, outputs| run(export, inputs, outputs, str::to_owned));
}

#[test]
fn every_kind_of_kernel_runs_as_hip_that_nvcc_has_built() {
    check_every_kind(Target::Hip, &|export, inputs, outputs| run(export, inputs, outputs, through_nvcc));
}
