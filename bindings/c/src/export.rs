//! A kernel as PTX, HIP or WGSL, for a runtime that launches it itself.

use std::ffi::{CString, c_char};

use crate::arguments::{MAX_TENSORS, answer, c_string, create, destroy, list, required};
use crate::kernel::{Description, Kernel};
use crate::run::with_scalar;
use crate::status::{Result, Status, ensure, failure};
use crate::target::TargetCode;
use crate::tensor::{Tensor, View};

/// The source of a kernel, and the launches that make one call of it.
pub struct Export {
    launches: Vec<OwnedLaunch>,
    scratch_bytes: usize,
}

/// What a [`Launch`] points into.
struct OwnedLaunch {
    source: CString,
    entry: CString,
    workgroups: usize,
    threads: usize,
    arguments: Vec<Argument>,
}

/// What an argument of a launch is: a `FOLDSMITH_ARGUMENT_*`.
pub type ArgumentKind = i32;

/// The input with the number `value`, not counting scalars, from byte `offset` on. The input must start at a multiple of 16 bytes.
pub const FOLDSMITH_ARGUMENT_INPUT: ArgumentKind = 1;
/// The output with the number `value`, from byte `offset` on. The output must start at a multiple of 16 bytes.
pub const FOLDSMITH_ARGUMENT_OUTPUT: ArgumentKind = 2;
/// The `bytes` of the scratch from byte `offset` on. The scratch must start at a multiple of 256 bytes.
pub const FOLDSMITH_ARGUMENT_SCRATCH: ArgumentKind = 3;
/// A number whose bits are `value`, and whose size is `bytes`: 4 or 8.
pub const FOLDSMITH_ARGUMENT_NUMBER: ArgumentKind = 4;

/// One argument of a launch. The layout is final: it will never gain a field.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// It says what the other fields mean.
    pub kind: ArgumentKind,
    /// The number of an input or an output, or bits.
    pub value: u64,
    /// The byte of a buffer at which the argument starts.
    pub offset: usize,
    /// A size, or 0 for an input or an output.
    pub bytes: usize,
}

/// One launch, whose pointers last until its export is freed. The layout is final: it will never gain a field.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// A module of PTX, HIP or WGSL.
    pub source: *const c_char,
    /// The name of the function to launch.
    pub entry: *const c_char,
    /// The workgroups, or blocks.
    pub workgroups: usize,
    /// The threads in each.
    pub threads: usize,
    /// The buffers, and then the numbers. docs/export.md says how each language takes them.
    pub arguments: *const Argument,
    /// How many those are.
    pub argument_count: usize,
}

/// Exports a kernel of `foldsmith_compile_reduce` or `foldsmith_compile_fused` for `FOLDSMITH_TARGET_CUDA`,
/// `FOLDSMITH_TARGET_HIP` or `FOLDSMITH_TARGET_WGPU`. That needs no GPU, and the kernel may have been compiled for host tensors.
///
/// `inputs` are those of the call to export. They give the scalars and the lengths of dynamic axes, and only a scalar's
/// `data` is read. A kernel without scalars may be given no inputs, which leaves dynamic axes at their bounds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_kernel_export(
    kernel: Option<&Kernel>,
    target: TargetCode,
    inputs: *const Tensor,
    input_count: usize,
    exported: Option<&mut *mut Export>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(exported, "exported", || unsafe {
        let exported = export(required(kernel, "kernel")?, target, list(inputs, input_count, MAX_TENSORS, "inputs")?)?;
        let launches = exported.launches.iter().map(owned_launch).collect::<Result<_>>()?;
        Ok(Export { launches, scratch_bytes: exported.scratch_bytes })
    })
}

/// # Safety
/// The rule for pointers, except for the `data` of tensors that are not scalars.
unsafe fn export(kernel: &Kernel, target: TargetCode, inputs: &[Tensor]) -> Result<foldsmith::Export> {
    let description = kernel.description_for(target)?;
    let mut call = match &description {
        Description::Reduce(reduce) => reduce.export_call(),
        Description::Fuse(fuse) => fuse.export_call(),
    };
    if inputs.is_empty() {
        return Ok(call.export()?);
    }
    let (wanted, given) = (kernel.inputs.len(), inputs.len());
    ensure!(given == wanted, FOLDSMITH_ERROR_BUFFER, "the kernel takes {wanted} input(s), and was given {given}");
    // SAFETY: passed on.
    let shape = unsafe { kernel.call_shape(inputs) }?;
    for (at, (layout, tensor)) in kernel.inputs.iter().zip(inputs).enumerate() {
        let scalar = || {
            // SAFETY: passed on.
            let view = unsafe { View::new(tensor) }?;
            layout.check(&view, view.device, &shape)?;
            layout.is_scalar.then(|| view.memory()).transpose()
        };
        if let Some(memory) = scalar().map_err(|failure| failure.of(format_args!("input {at}")))? {
            call = with_scalar!(call, memory);
        }
    }
    Ok(call.shape(&shape).export()?)
}

fn owned_launch(launch: &foldsmith::ExportedLaunch) -> Result<OwnedLaunch> {
    let argument = |argument: &foldsmith::Argument| {
        use foldsmith::Argument::*;
        let (kind, value, offset, bytes) = match *argument {
            Input(position) => (FOLDSMITH_ARGUMENT_INPUT, position as u64, 0, 0),
            InputFrom { position, offset, .. } => (FOLDSMITH_ARGUMENT_INPUT, position as u64, offset, 0),
            Output(position) => (FOLDSMITH_ARGUMENT_OUTPUT, position as u64, 0, 0),
            OutputFrom { position, offset, .. } => (FOLDSMITH_ARGUMENT_OUTPUT, position as u64, offset, 0),
            Scratch { offset, bytes, .. } => (FOLDSMITH_ARGUMENT_SCRATCH, 0, offset, bytes),
            Bits32(bits) => (FOLDSMITH_ARGUMENT_NUMBER, bits.into(), 0, 4),
            Bits64(bits) => (FOLDSMITH_ARGUMENT_NUMBER, bits, 0, 8),
            other => return Err(failure!(FOLDSMITH_ERROR_INTERNAL, "C has no name for the argument {other:?}")),
        };
        Ok(Argument { kind, value, offset, bytes })
    };
    Ok(OwnedLaunch {
        source: c_string(&launch.source),
        entry: c_string(&launch.entry),
        workgroups: launch.workgroups,
        threads: launch.threads,
        arguments: launch.arguments.iter().map(argument).collect::<Result<_>>()?,
    })
}

/// The number of launches. They must run in order, each seeing what those before it wrote.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_export_launch_count(exported: Option<&Export>, count: Option<&mut usize>) -> Status {
    answer(count, "count", || Ok(required(exported, "exported")?.launches.len()))
}

/// Describes the launch with the number `index`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_export_launch(
    exported: Option<&Export>,
    index: usize,
    launch: Option<&mut Launch>,
) -> Status {
    answer(launch, "launch", || {
        let launches = &required(exported, "exported")?.launches;
        let count = launches.len();
        ensure!(index < count, FOLDSMITH_ERROR_ARGUMENT, "there is no launch {index}: the export has {count}");
        let own = &launches[index];
        Ok(Launch {
            source: own.source.as_ptr(),
            entry: own.entry.as_ptr(),
            workgroups: own.workgroups,
            threads: own.threads,
            arguments: own.arguments.as_ptr(),
            argument_count: own.arguments.len(),
        })
    })
}

/// The working memory that the launches share. It may have any contents.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_export_scratch_bytes(exported: Option<&Export>, bytes: Option<&mut usize>) -> Status {
    answer(bytes, "bytes", || Ok(required(exported, "exported")?.scratch_bytes))
}

/// Frees an export, or nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_export_free(exported: *mut Export) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(exported) }
}
