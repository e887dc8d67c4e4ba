//! Reduces many tensors in one call.

use foldsmith::{DType, ManyKernel, ReduceMany};

use crate::arguments::{answer, list, required};
use crate::dtype::real;
use crate::graph::Graph;
use crate::layout::{check_outputs, common_device, output_views};
use crate::op::{OpCode, op_of};
use crate::options::{
    FOLDSMITH_OPTION_CORRECTION, FOLDSMITH_OPTION_CURRENT_CONTEXT, FOLDSMITH_OPTION_THREADS, Options, Setting,
};
use crate::resources::Resources;
use crate::status::{Result, Status, ensure, guard};
use crate::tensor::{Device, Memory, Tensor, View};

/// The most tensors of one call.
const MAX_LIST: usize = u32::MAX as usize;

/// Reduces each of `inputs` over all its axes, with the bits of a reduction of that tensor alone. The inputs are
/// row-major and of one type, and may have any shapes. There is one output, or two for a reducer of two results. Each is
/// row-major, has the shape `[input_count]`, and has the type of the results.
///
/// The first call with a reducer and its types compiles; no later one does, whatever its tensors. On CUDA the work is put
/// on the stream of `resources`, and the call does not wait. `resources` may be NULL. Its scratch is used only on CUDA.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, CORRECTION.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_reduce_many(
    op: OpCode,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    resources: *const Resources,
) -> Status {
    // SAFETY: the rule for pointers.
    guard(|| unsafe {
        ListCall::new(Work::Plain(op), (inputs, input_count), (outputs, output_count), options)?
            .run(&Resources::read(resources)?)
    })
}

/// The working memory, at any alignment, that `foldsmith_reduce_many` needs with the same arguments. It reads only the
/// tensors' layouts, and compiles what that call would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_reduce_many_scratch_bytes(
    op: OpCode,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    bytes: Option<&mut usize>,
) -> Status {
    // SAFETY: the rule for pointers.
    answer(bytes, "bytes", || unsafe {
        Ok(ListCall::new(Work::Plain(op), (inputs, input_count), (outputs, output_count), options)?.scratch_bytes())
    })
}

/// As `foldsmith_reduce_many`, for a graph with one input, which stands for each of `inputs` in turn. Each output of the
/// graph is a single result, and has one of `outputs`. Of the graph's own layouts, only the input's type counts.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_reduce_many_fused(
    graph: Option<&Graph>,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    resources: *const Resources,
) -> Status {
    // SAFETY: the rule for pointers.
    guard(|| unsafe {
        let work = Work::Fused(required(graph, "graph")?);
        ListCall::new(work, (inputs, input_count), (outputs, output_count), options)?.run(&Resources::read(resources)?)
    })
}

/// As `foldsmith_reduce_many_scratch_bytes`, for `foldsmith_reduce_many_fused`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_reduce_many_fused_scratch_bytes(
    graph: Option<&Graph>,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    bytes: Option<&mut usize>,
) -> Status {
    // SAFETY: the rule for pointers.
    answer(bytes, "bytes", || unsafe {
        let work = Work::Fused(required(graph, "graph")?);
        Ok(ListCall::new(work, (inputs, input_count), (outputs, output_count), options)?.scratch_bytes())
    })
}

/// What is done to each tensor.
#[derive(Clone, Copy)]
enum Work<'a> {
    Plain(OpCode),
    Fused(&'a Graph),
}

impl Work<'_> {
    /// With the type that the inputs must have.
    fn describe(self, inputs: &[View], outputs: &[View], options: &Options) -> Result<(ReduceMany, DType)> {
        match self {
            Self::Plain(op) => {
                // An empty list has no type of its own, and every reducer accepts the type of its results.
                let dtype = real(inputs.first().unwrap_or(&outputs[0]).dtype)?;
                let described = ReduceMany::new(op_of(op)?, dtype).output_dtype(real(outputs[0].dtype)?);
                Ok((described.correction(options.correction()?), dtype))
            }
            Self::Fused(graph) => {
                let graph = graph.finished()?;
                let has_one_input = matches!(&graph.inputs[..], [only] if !only.is_scalar);
                ensure!(has_one_input, FOLDSMITH_ERROR_ARGUMENT, "a graph over a list has one input, and no scalars");
                let dtype = real(graph.inputs[0].view.dtype)?;
                Ok((ReduceMany::fused(dtype, graph.single_results("a list")?), dtype))
            }
        }
    }
}

/// Tensors whose layouts have been checked, and the kernel for them.
struct ListCall {
    kernel: ManyKernel,
    inputs: Vec<View>,
    outputs: Vec<View>,
    device: Device,
    in_current_context: bool,
}

impl ListCall {
    /// # Safety
    /// The rule for pointers, except for `data`.
    unsafe fn new(
        work: Work<'_>,
        inputs: (*const Tensor, usize),
        outputs: (*const Tensor, usize),
        options: *const Setting,
    ) -> Result<Self> {
        // SAFETY: passed on.
        let (inputs, outputs, options) = unsafe {
            let inputs = each("input", list(inputs.0, inputs.1, MAX_LIST, "inputs")?, |tensor| View::new(tensor))?;
            let own: &[_] = match work {
                Work::Plain(_) => &[FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_CORRECTION],
                Work::Fused(_) => &[FOLDSMITH_OPTION_THREADS],
            };
            (inputs, output_views(outputs.0, outputs.1)?, Options::of_kernel(options, own)?)
        };
        let (described, dtype) = work.describe(&inputs, &outputs, &options)?;
        each("input", &inputs, |input| {
            let own = real(input.dtype)?;
            ensure!(own == dtype, FOLDSMITH_ERROR_TYPE, "its type is {own}, and the list's is {dtype}");
            input.check_strides(None)
        })?;
        each("output", &outputs, |output| output.check_strides(None))?;
        let device = common_device(outputs.iter().chain(&inputs))?;
        let described = described.threads(options.threads()?);
        let (kernel, shape) = (options.targeted(device, described, ReduceMany::target)?.compile()?, [inputs.len()]);
        check_outputs(&outputs, (0..kernel.output_count()).map(|output| (kernel.output_dtype(output), &shape[..])))?;
        Ok(Self {
            kernel,
            inputs,
            outputs,
            device,
            in_current_context: options.flag(FOLDSMITH_OPTION_CURRENT_CONTEXT)?,
        })
    }

    fn scratch_bytes(&self) -> usize {
        let len = |input: &View| input.shape.iter().fold(1usize, |len, &axis| len.saturating_mul(axis));
        if self.device == Device::Host { 0 } else { self.kernel.gpu_scratch_bytes(self.inputs.iter().map(len)) }
    }

    /// # Safety
    /// The rule for pointers, which for device memory lasts until the stream has done the work.
    unsafe fn run(&self, resources: &Resources) -> Result {
        let inputs = each("input", &self.inputs, View::memory)?.into_iter();
        let outputs = each("output", &self.outputs, View::memory)?.into_iter();
        if self.device == Device::Host {
            // SAFETY: passed on.
            return unsafe {
                let pool = resources.pool();
                let call = inputs.fold(self.kernel.call(), |call, input| call.input(input.input()));
                let call = outputs.fold(call, |call, output| call.output(output.output()));
                Ok(pool.iter().fold(call, |call, pool| call.pool(pool)).run()?)
            };
        }
        let call = inputs.map(Memory::on_cuda).fold(self.kernel.gpu_call(None), |call, input| call.input(input));
        let mut call = outputs.map(Memory::on_cuda).fold(call, |call, output| call.output(output));
        if !resources.scratch.is_null() {
            call = call.scratch(foldsmith::cuda::Memory::new(resources.scratch.addr() as u64, resources.scratch_bytes));
        }
        // SAFETY: passed on.
        Ok(unsafe { call.launch(resources.cuda_stream(self.device, self.in_current_context)) }?)
    }
}

/// Applies `work` to each item. A failure names the item as a `kind` with its number.
fn each<T, U>(kind: &str, items: &[T], work: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    let named = |(at, item)| work(item).map_err(|failure| failure.of(format_args!("{kind} {at}")));
    items.iter().enumerate().map(named).collect()
}
