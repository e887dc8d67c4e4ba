//! A kernel as PTX, HIP or WGSL, for a runtime that launches it itself.

use std::ffi::{CString, c_char};
use std::ops::Range;

use foldsmith::ExportCall;

use crate::arguments::{answer, c_string, create, destroy, list, required};
use crate::description::Description;
use crate::kernel::Kernel;
use crate::run::{numbers, with_scalar};
use crate::status::{Result, Status, ensure, failure};
use crate::table::table_places;
use crate::target::TargetCode;
use crate::tensor::{Memory, PerAxis, Tensor, View};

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

/// Exports any kernel for `FOLDSMITH_TARGET_CUDA`, `FOLDSMITH_TARGET_HIP` or `FOLDSMITH_TARGET_WGPU`. That needs no GPU,
/// and the kernel may have been compiled for host tensors. Offsets or an index that come with each call can only be
/// described by CUDA tensors: give their layouts, with NULL for `data`, and compile with `FOLDSMITH_OPTION_EXPORT_ONLY`.
///
/// The arguments are numbered as the inputs and outputs of the kernel's call on CUDA tensors, without the scalars. So
/// input 0 is the table of `foldsmith_segments_table` or `foldsmith_ranges_table`, even for a kernel of the host.
///
/// `inputs` are those that `foldsmith_run` would take for this kernel. They give the scalars, the lengths of dynamic axes
/// and a 2D reducer's rows and columns, and only a scalar's `data` is read. A kernel that needs no scalars may be given
/// no inputs, which leaves all lengths as they were compiled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_kernel_export(
    kernel: Option<&Kernel>,
    target: TargetCode,
    inputs: *const Tensor,
    input_count: usize,
    exported: Option<&mut *mut Export>,
) -> Status {
    create(exported, "exported", || {
        let kernel = required(kernel, "kernel")?;
        let description = kernel.description_for(target)?;
        // SAFETY: the rule for pointers.
        let (shape, scalars) = unsafe { shape_and_scalars(kernel, inputs, input_count) }?;
        let exported = export(kernel, &description, shape.as_deref(), &scalars)?;
        let tables = description.analysed_rows().map_or_else(Vec::new, |rows| table_places(&rows.tables()).0);
        let launches = exported.launches.iter().map(|launch| owned_launch(launch, &tables)).collect::<Result<_>>()?;
        Ok(Export { launches, scratch_bytes: exported.scratch_bytes })
    })
}

/// Checks the inputs of the call to export. Without any, it has no shape of its own.
///
/// # Safety
/// The rule for pointers, except for the `data` of tensors that are not scalars.
unsafe fn shape_and_scalars(
    kernel: &Kernel,
    inputs: *const Tensor,
    given: usize,
) -> Result<(Option<PerAxis<usize>>, Vec<Memory>)> {
    if given == 0 {
        return Ok((None, Vec::new()));
    }
    let wanted = kernel.inputs.len();
    let suits = given == wanted || given == wanted - kernel.optional_inputs;
    ensure!(suits, FOLDSMITH_ERROR_BUFFER, "the kernel takes {wanted} input(s), and was given {given}");
    // SAFETY: passed on.
    let inputs = unsafe { list(inputs, given, wanted, "inputs") }?;
    // SAFETY: likewise.
    let (shape, mut scalars) = (unsafe { kernel.call_shape(inputs) }?, Vec::new());
    for (at, (layout, tensor)) in kernel.inputs.iter().zip(inputs).enumerate() {
        let scalar = || {
            // SAFETY: likewise.
            let view = unsafe { View::new(tensor) }?;
            layout.check(&view, view.device, &shape)?;
            layout.is_scalar.then(|| view.memory()).transpose()
        };
        scalars.extend(scalar().map_err(|failure| failure.of(format_args!("input {at}")))?);
    }
    Ok((Some(shape), scalars))
}

fn export(
    kernel: &Kernel,
    description: &Description,
    shape: Option<&[usize]>,
    scalars: &[Memory],
) -> Result<foldsmith::Export> {
    let with_scalars =
        |call: ExportCall| scalars.iter().fold(call, |call, &memory| with_scalar!(call, memory)).export();
    Ok(match description {
        Description::Reduce(reduce) => shape.into_iter().fold(reduce.export_call(), ExportCall::shape).export(),
        Description::Fuse(fuse) => with_scalars(shape.into_iter().fold(fuse.export_call(), ExportCall::shape)),
        Description::Attention(attention) => {
            let missing = || failure!(FOLDSMITH_ERROR_ARGUMENT, "attention needs a call's inputs, for the scale");
            attention.export(scalars.iter().copied().flat_map(numbers::<f64>).next().ok_or_else(missing)?)
        }
        Description::TopK(top) => top.export(),
        Description::Tile(reduce) => {
            let sources = shape.unwrap_or(&kernel.inputs[0].view.shape);
            reduce.export(sources[1], sources[2])
        }
        Description::Segments(reduce, rows) => reduce.export(&rows.on_gpu),
        Description::Spmv(spmv, rows) => with_scalars(spmv.export_call(&rows.on_gpu)),
        Description::Ranges(copy, ranges) => copy.export(ranges),
    }?)
}

/// If there are `tables`, they are the first inputs in Rust, and these parts of input 0 in C.
fn owned_launch(launch: &foldsmith::ExportedLaunch, tables: &[Range<usize>]) -> Result<OwnedLaunch> {
    let input = |position: usize, offset: usize| match tables.get(position) {
        Some(table) => (FOLDSMITH_ARGUMENT_INPUT, 0, table.start + offset, 0),
        None => (FOLDSMITH_ARGUMENT_INPUT, (position - tables.len().saturating_sub(1)) as u64, offset, 0),
    };
    let argument = |argument: &foldsmith::Argument| {
        use foldsmith::Argument::*;
        let (kind, value, offset, bytes) = match *argument {
            Input(position) => input(position, 0),
            InputFrom { position, offset, .. } => input(position, offset),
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
