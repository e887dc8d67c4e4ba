//! Checks a call's tensors against its kernel, and hands them to the Rust API.

use std::ops::Range;
use std::{mem, ptr, slice};

use foldsmith::{Element, FusedCall, GpuCall, Pool, SegmentCall, cuda};

use crate::arguments::{list, required};
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::Layout;
use crate::resources::Resources;
use crate::status::{Result, Status, ensure, guard};
use crate::tensor::{Device, Memory, PerAxis, Tensor, View};

/// Runs a kernel on tensors that have the layouts that it was compiled for. `resources` may be NULL.
///
/// On the host, the outputs are complete when it returns. On CUDA, the work has then been put on the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_run(
    kernel: Option<&Kernel>,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    resources: *const Resources,
) -> Status {
    // SAFETY: the rule for pointers.
    guard(|| unsafe {
        let call = Call::new(kernel, (inputs, input_count), (outputs, output_count), resources)?;
        call.run(call.resources.pool().as_ref().map(|pool| pool as &dyn Pool))
    })
}

/// Holding one means that the rule for pointers holds for all of it.
pub(crate) struct Call<'a> {
    kernel: &'a Kernel,
    inputs: &'a [Tensor],
    outputs: &'a [Tensor],
    resources: Resources,
    /// The first input's or, for a fused kernel, the inputs' broadcast shape.
    shape: PerAxis<usize>,
    device: Device,
}

/// A tensor that suits its place in a call.
enum Operand {
    Input(Memory),
    Scalar(Memory),
    Output(Memory),
}

/// Adds each number of a scalar to one of the Rust API's calls, which share the method but no trait.
macro_rules! with_scalar {
    ($call:expr, $memory:expr) => {
        with_scalar!($call, $memory, F32 f32, F64 f64, F16 foldsmith::f16, BF16 foldsmith::bf16,
            F8E4M3FN foldsmith::f8e4m3fn, F8E5M2 foldsmith::f8e5m2,
            I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64)
    };
    ($call:expr, $memory:expr, $($variant:ident $ty:ty),*) => {
        match $memory.dtype {
            $(foldsmith::DType::$variant => $crate::run::numbers::<$ty>($memory).fold($call, |call, number| call.scalar(number)),)*
            _ => $crate::run::numbers::<u8>($memory).fold($call, |call, byte| call.scalar(byte != 0)),
        }
    };
}
pub(crate) use with_scalar;

/// Gives one of the Rust API's calls on host memory its tensors, scratch and pool, and runs it.
macro_rules! run_on_host {
    ($own:expr, $call:expr, $pool:expr, $scalar:expr) => {{
        let mut call = $own.fold($call, |call, operand| match operand {
            // SAFETY: it is host memory, by the rule for pointers.
            Operand::Input(memory) => call.input(unsafe { memory.input() }),
            // SAFETY: likewise.
            Operand::Output(memory) => call.output(unsafe { memory.output() }),
            Operand::Scalar(memory) => $scalar(call, memory),
        })?;
        let Resources { scratch, scratch_bytes, .. } = $own.resources;
        if !scratch.is_null() {
            // SAFETY: likewise. The call refuses scratch that overlaps a tensor, before it touches either.
            call = call.scratch(unsafe { slice::from_raw_parts_mut(scratch.cast(), scratch_bytes) });
        }
        Ok($pool.into_iter().fold(call, |call, pool| call.pool(pool)).run()?)
    }};
}

/// The parts of a scalar operand, whose type must be `T`, or bool for `u8`.
pub(crate) fn numbers<T: Element>(memory: Memory) -> impl Iterator<Item = T> {
    let start = ptr::with_exposed_provenance::<T>(memory.address);
    // SAFETY: a scalar operand is readable host memory, and any bits are a number.
    (0..memory.bytes / size_of::<T>()).map(move |part| unsafe { start.add(part).read_unaligned() })
}

impl<'a> Call<'a> {
    /// # Safety
    /// The rule for pointers, for `'a`.
    pub unsafe fn new(
        kernel: Option<&'a Kernel>,
        inputs: (*const Tensor, usize),
        outputs: (*const Tensor, usize),
        resources: *const Resources,
    ) -> Result<Self> {
        let kernel = required(kernel, "kernel")?;
        ensure!(!kernel.is_export_only, FOLDSMITH_ERROR_ARGUMENT, "the kernel has FOLDSMITH_OPTION_EXPORT_ONLY");
        let (most, wanted, given) = (kernel.inputs.len(), kernel.outputs.len(), [inputs.1, outputs.1]);
        ensure!(
            given == [most, wanted] || given == [most - kernel.optional_inputs, wanted],
            FOLDSMITH_ERROR_BUFFER,
            "the kernel takes {most} input(s) and {wanted} output(s), and was given {} and {}",
            inputs.1,
            outputs.1
        );
        // SAFETY: passed on. Every kernel has an input and an output.
        let (inputs, outputs, resources, shape, result) = unsafe {
            let inputs = list(inputs.0, inputs.1, most, "inputs")?;
            let outputs = list(outputs.0, outputs.1, wanted, "outputs")?;
            let (shape, result) = (kernel.call_shape(inputs)?, View::of(outputs.first(), "output 0")?);
            (inputs, outputs, Resources::read(resources)?, shape, result)
        };
        // A kernel for one CUDA device serves them all.
        let device = match (kernel.device, result.device) {
            (Device::Cuda(_), own @ Device::Cuda(_)) => own,
            (device, _) => device,
        };
        Ok(Self { kernel, inputs, outputs, resources, shape, device })
    }

    /// Checks each input and then each output, and folds them into `call`.
    fn fold<C>(&self, mut call: C, mut add: impl FnMut(C, Operand) -> C) -> Result<C> {
        let memory = |layout: &Layout, tensor: &Tensor| {
            // SAFETY: the rule for pointers.
            let view = unsafe { View::new(tensor) }?;
            layout.check(&view, self.device, &self.shape)?;
            view.memory()
        };
        for (at, (layout, tensor)) in self.kernel.inputs.iter().zip(self.inputs).enumerate() {
            let memory = memory(layout, tensor).map_err(|failure| failure.of(format_args!("input {at}")))?;
            call = add(call, if layout.is_scalar { Operand::Scalar(memory) } else { Operand::Input(memory) });
        }
        for (at, (layout, tensor)) in self.kernel.outputs.iter().zip(self.outputs).enumerate() {
            let memory = memory(layout, tensor).map_err(|failure| failure.of(format_args!("output {at}")))?;
            call = add(call, Operand::Output(memory));
        }
        Ok(call)
    }

    pub fn run(&self, pool: Option<&dyn Pool>) -> Result {
        match (&self.kernel.code, self.device) {
            (AnyKernel::Reduce(kernel), Device::Host) => {
                let is_dynamic = !self.kernel.inputs[0].dynamic.is_empty();
                let call = if is_dynamic { kernel.call().shape(&self.shape) } else { kernel.call() };
                run_on_host!(self, call, pool, |_, _| unreachable!("a tensor reduction has no scalars"))
            }
            (AnyKernel::Fused(kernel, _), Device::Host) => {
                let call = if self.shape.is_empty() { kernel.call() } else { kernel.call().shape(&self.shape) };
                run_on_host!(self, call, pool, fused_scalar)
            }
            (AnyKernel::Segments(kernel, rows), _) => {
                run_on_host!(self, kernel.call(rows), pool, segment_scalar)
            }
            (AnyKernel::Tile(reducer), device) => {
                let [sources, destination] = self.tile()?;
                let (rows, columns) = (self.shape[1], self.shape[2]);
                if device != Device::Host {
                    return self.launch(reducer.gpu_call(rows, columns), &[]);
                }
                // SAFETY: both are host memory, by the rule for pointers.
                let (sources, destination) = unsafe { (sources.input(), destination.output()) };
                Ok(reducer.run(sources, destination, rows, columns)?)
            }
            (AnyKernel::Ranges(copier, ranges), Device::Host) => {
                let call = self.fold(copier.call(ranges), |call, operand| match operand {
                    // SAFETY: it is host memory, by the rule for pointers.
                    Operand::Input(memory) | Operand::Scalar(memory) => call.input(unsafe { memory.input() }),
                    // SAFETY: likewise.
                    Operand::Output(memory) => call.output(unsafe { memory.output() }),
                })?;
                Ok(pool.into_iter().fold(call, |call, pool| call.pool(pool)).run()?)
            }
            (AnyKernel::Ranges(copier, ranges), _) => self.launch(copier.gpu_call(ranges), &[]),
            (AnyKernel::Reduce(kernel), _) => self.launch(kernel.gpu_call().shape(&self.shape), &[]),
            (AnyKernel::Fused(kernel, _), _) if self.shape.is_empty() => self.launch(kernel.gpu_call(), &[]),
            (AnyKernel::Fused(kernel, _), _) => self.launch(kernel.gpu_call().shape(&self.shape), &[]),
            (AnyKernel::DeviceSegments(kernel, rows, tables), _) => self.launch(kernel.gpu_call(rows), tables),
        }
    }

    /// A 2D reducer's sources and destination.
    fn tile(&self) -> Result<[Memory; 2]> {
        let both = self.fold([None; 2], |[_, earlier], operand| match operand {
            Operand::Input(memory) | Operand::Scalar(memory) | Operand::Output(memory) => [earlier, Some(memory)],
        })?;
        Ok(both.map(|memory| memory.expect("there are two tensors")))
    }

    /// If there are `tables`, they are the parts of the first input.
    fn launch(&self, call: GpuCall<'_, cuda::Memory>, mut tables: &[Range<usize>]) -> Result {
        let on_device = |address: usize, bytes: usize| cuda::Memory::new(address as u64, bytes);
        let mut call = self.fold(call, |call, operand| match operand {
            Operand::Input(memory) if !tables.is_empty() => mem::take(&mut tables)
                .iter()
                .fold(call, |call, table| call.input(on_device(memory.address + table.start, table.len()))),
            Operand::Input(memory) => call.input(memory.on_cuda()),
            Operand::Scalar(memory) => with_scalar!(call, memory),
            Operand::Output(memory) => call.output(memory.on_cuda()),
        })?;
        let Resources { scratch, scratch_bytes, .. } = self.resources;
        if !scratch.is_null() {
            call = call.scratch(on_device(scratch.addr(), scratch_bytes));
        }
        let stream = self.resources.cuda_stream(self.device, self.kernel.in_current_context);
        // SAFETY: the rule for pointers, which for device memory lasts until the stream has done the work.
        Ok(unsafe { call.launch(stream) }?)
    }
}

fn fused_scalar(call: FusedCall<'_>, memory: Memory) -> FusedCall<'_> {
    with_scalar!(call, memory)
}

fn segment_scalar(call: SegmentCall<'_>, memory: Memory) -> SegmentCall<'_> {
    with_scalar!(call, memory)
}
