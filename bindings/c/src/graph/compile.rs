//! A graph's outputs, and its kernel.

use foldsmith::Fuse;

use super::{ExprId, Graph, MAX_WORDS, Output, edit};
use crate::arguments::{MAX_TENSORS, axis_list, create, list, required};
use crate::description::Description;
use crate::dtype::real;
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, check_outputs, common_device};
use crate::options::{
    FOLDSMITH_OPTION_DYNAMIC_AXES, FOLDSMITH_OPTION_MEMORY_ORDER, FOLDSMITH_OPTION_THREADS, Options, Setting,
};
use crate::space::Space;
use crate::status::{Result, Status, ensure};
use crate::tensor::{Tensor, View};

fn add_output(graph: &Graph, words: &[ExprId], view: View, is_written: bool) -> Result {
    ensure!(!words.is_empty(), FOLDSMITH_ERROR_ARGUMENT, "an output needs a value");
    let words = graph.all(words)?;
    let outputs = &mut graph.contents().outputs;
    ensure!(outputs.len() < MAX_TENSORS, FOLDSMITH_ERROR_ARGUMENT, "the graph has more outputs than any kernel takes");
    outputs.push(Output { view, words, is_written });
    Ok(())
}

/// Adds the next output, with a value for each result; with a `count` above 1, those lie along a further, last axis. It
/// has the values' type. Either all of a graph's results have the reduced axes, with length 1, or none does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_graph_result(
    graph: Option<&Graph>,
    values: *const ExprId,
    count: usize,
    layout: Option<&Tensor>,
) -> Status {
    // SAFETY: the rule for pointers.
    edit(graph, |graph| unsafe {
        add_output(graph, list(values, count, MAX_WORDS, "values")?, View::of(layout, "layout")?, false)
    })
}

/// Adds the next output, with the inputs' broadcast shape and the value's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_graph_write(
    graph: Option<&Graph>,
    value: ExprId,
    layout: Option<&Tensor>,
) -> Status {
    // SAFETY: the rule for pointers.
    edit(graph, |graph| add_output(graph, &[value], unsafe { View::of(layout, "layout") }?, true))
}

/// Compiles a graph whose reductions are over `axes` of the inputs' broadcast shape. In a call, an output may be
/// exactly an input of the same type and layout.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, DYNAMIC_AXES, MEMORY_ORDER.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_fused(
    graph: Option<&Graph>,
    axes: *const i64,
    axis_count: usize,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe { compile(graph, Some(&axis_list(axes, axis_count)?), options) })
}

/// Compiles a graph whose first two inputs have the shapes of NumPy's `matmul`: {..., M, K} and {..., K, N}. Their
/// `foldsmith_expr_dot` is the matrix product, and further inputs broadcast to its shape. Dynamic axes and indices count
/// the product's axes and then K.
///
/// Options: as for `foldsmith_compile_fused`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_matmul(
    graph: Option<&Graph>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe { compile(graph, None, options) })
}

/// Without `axes`, the graph is a matrix product.
///
/// # Safety
/// The rule for pointers.
unsafe fn compile(graph: Option<&Graph>, axes: Option<&[isize]>, options: *const Setting) -> Result<Kernel> {
    let own = [FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_DYNAMIC_AXES, FOLDSMITH_OPTION_MEMORY_ORDER];
    // SAFETY: passed on.
    let options = &unsafe { Options::of_kernel(options, &own) }?;
    let graph = required(graph, "graph")?.finished()?;
    let arrays = graph.inputs.iter().filter(|input| !input.is_scalar).map(|input| &input.view);
    let outputs: Vec<View> = graph.outputs.iter().map(|output| output.view.clone()).collect();
    let device = common_device(arrays.chain(&outputs))?;

    let dynamic = options.dynamic_axes()?;
    let mut fuse = axes.map_or(Fuse::new().matmul(), |axes| Fuse::new().axes(axes)).dynamic(&dynamic);
    fuse = fuse.order(options.order()?).threads(options.threads()?);
    for Layout { view, is_scalar, .. } in &graph.inputs {
        fuse = if *is_scalar { fuse.scalar(real(view.dtype)?) } else { fuse.input(real(view.dtype)?, &view.shape) };
        fuse = view.strides.iter().fold(fuse, |fuse, strides| fuse.strides(strides));
    }
    for Output { view, words, is_written } in &graph.outputs {
        fuse = match &words[..] {
            [value] if *is_written => fuse.write(value),
            [value] => fuse.result(value),
            values => fuse.result_array(values),
        };
        fuse = view.strides.iter().fold(fuse, |fuse, strides| fuse.output_strides(strides));
    }
    let (shape, input_axes) = fuse.broadcast_axes()?;
    let keeps_axes = |output: &Output| output.view.shape.len() == shape.len() + usize::from(output.words.len() > 1);
    let keepdims = graph.outputs.iter().find(|output| !output.is_written).is_some_and(keeps_axes);
    fuse = options.targeted(device, fuse.keepdims(keepdims), Fuse::target)?;
    let code = fuse.compile()?;
    check_outputs(&outputs, (0..code.output_count()).map(|at| (code.output_dtype(at), code.output_shape(at))))?;

    let (space, mut input_axes) = (Space::new(&shape, axes.unwrap_or(&[-1]), &dynamic), input_axes.into_iter());
    let input = |input: &Layout| match input.is_scalar {
        true => input.clone(),
        false => space.along(input.view.clone(), input_axes.next().expect("each array has its axes")),
    };
    let output = |Output { view, is_written, .. }: &Output| match is_written {
        true => space.array(view.clone()),
        false => space.result(view.clone(), keepdims),
    };
    let layouts = [graph.inputs.iter().map(input).collect(), graph.outputs.iter().map(output).collect()];
    Kernel::new(Description::Fuse(fuse.into()), AnyKernel::Fused(code, space.bounds), layouts, device, options)
}
