//! Compiles segmented reductions and sparse products. The code serves all segments, so new ones cost one look-up.

use foldsmith::{DeviceSegments, SegmentKernel, SegmentReduce, Spmv};

use super::{SegmentLayout, Segments};
use crate::arguments::{create, required};
use crate::description::{Description, Rows};
use crate::dtype::{FOLDSMITH_U8, FOLDSMITH_U32, parts_of, real};
use crate::graph::Graph;
use crate::kernel::{AnyKernel, Kernel};
use crate::layout::{Layout, check_dtype, check_outputs, common_device, output_views};
use crate::op::{OpCode, op_of};
use crate::options::{
    FOLDSMITH_OPTION_CONJUGATE, FOLDSMITH_OPTION_CORRECTION, FOLDSMITH_OPTION_EXPORT_ONLY, FOLDSMITH_OPTION_FILL,
    FOLDSMITH_OPTION_THREADS, Options, Setting,
};
use crate::status::{Result, Status, ensure, failure};
use crate::table::table_places;
use crate::tensor::{Device, Tensor, View};

/// Compiles a reduction of each row. The first axis of `values` has the entries, or the sources if there are indices,
/// and that of each output has the rows. Any further axes are features, reduced one by one. All are contiguous.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, CORRECTION, FILL, EXPORT_ONLY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_segment_reduce(
    op: OpCode,
    segments: Option<&Segments>,
    values: Option<&Tensor>,
    outputs: *const Tensor,
    output_count: usize,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    create(kernel, "kernel", || {
        let own = [
            FOLDSMITH_OPTION_THREADS,
            FOLDSMITH_OPTION_CORRECTION,
            FOLDSMITH_OPTION_FILL,
            FOLDSMITH_OPTION_EXPORT_ONLY,
        ];
        // SAFETY: the rule for pointers.
        let (values, outputs, options) = unsafe {
            (View::of(values, "values")?, output_views(outputs, output_count)?, Options::of_kernel(options, &own)?)
        };
        let reduce = SegmentReduce::new(op_of(op)?, real(values.dtype)?)
            .output_dtype(real(outputs[0].dtype)?)
            .correction(options.correction()?);
        reduction(reduce, required(segments, "segments")?, vec![values], outputs, &options)
    })
}

/// The same for a graph, whose outputs are single results. Its first input is the values. Any others are weights:
/// contiguous vectors with a number for each entry.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, FILL, EXPORT_ONLY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_segment_fused(
    graph: Option<&Graph>,
    segments: Option<&Segments>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    create(kernel, "kernel", || {
        let own = [FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_FILL, FOLDSMITH_OPTION_EXPORT_ONLY];
        // SAFETY: the rule for pointers.
        let options = unsafe { Options::of_kernel(options, &own) }?;
        let (segments, graph) = (required(segments, "segments")?, required(graph, "graph")?.finished()?);
        let are_arrays = !graph.inputs.is_empty() && graph.inputs.iter().all(|input| !input.is_scalar);
        ensure!(are_arrays, FOLDSMITH_ERROR_ARGUMENT, "a graph over segments has an input, and no scalars");
        let inputs: Vec<View> = graph.inputs.iter().map(|input| input.view.clone()).collect();
        let reduce = SegmentReduce::fused(real(inputs[0].dtype)?, graph.single_results("segments")?);
        let outputs = graph.outputs.iter().map(|output| output.view.clone()).collect();
        reduction(reduce, segments, inputs, outputs, &options)
    })
}

/// Compiles `y = alpha * A * x + beta * y`, for contiguous vectors of one type: f32, f64 or complex. A call's inputs
/// are `values` and `x`, and then either nothing, for 1 and 0, or `alpha` and `beta`, as host tensors of rank 0.
///
/// Options: THREADS, TARGET, CURRENT_CONTEXT, CONJUGATE, EXPORT_ONLY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_compile_spmv(
    pattern: Option<&Segments>,
    values: Option<&Tensor>,
    x: Option<&Tensor>,
    y: Option<&Tensor>,
    options: *const Setting,
    kernel: Option<&mut *mut Kernel>,
) -> Status {
    // SAFETY: the rule for pointers.
    create(kernel, "kernel", || unsafe {
        let vectors = [View::of(values, "values")?, View::of(x, "x")?, View::of(y, "y")?];
        let own = [FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_CONJUGATE, FOLDSMITH_OPTION_EXPORT_ONLY];
        let options = Options::of_kernel(options, &own)?;
        product(required(pattern, "pattern")?, vectors, &options)
    })
}

fn reduction(
    mut reduce: SegmentReduce,
    segments: &Segments,
    inputs: Vec<View>,
    outputs: Vec<View>,
    options: &Options,
) -> Result<Kernel> {
    let (device, values) = (common_device(outputs.iter().chain(&inputs))?, &inputs[0]);
    for weights in &inputs[1..] {
        let rank = weights.shape.len();
        ensure!(rank == 1, FOLDSMITH_ERROR_SHAPE, "weights: the rank is {rank}, and must be 1");
        weights.check_strides(None).map_err(|why| why.of("weights"))?;
        reduce = reduce.weights(real(weights.dtype)?);
    }
    reduce = options.number::<i64>(FOLDSMITH_OPTION_FILL)?.into_iter().fold(reduce, SegmentReduce::fill);
    let (&len, features) =
        values.shape.split_first().ok_or_else(|| failure!(FOLDSMITH_ERROR_SHAPE, "values: the rank is 0"))?;
    let with_features = |len: usize| [&[len], features].concat();
    values.check_shape(&with_features(segments.sources().unwrap_or(len))).map_err(|why| why.of("values"))?;
    values.check_strides(None).map_err(|why| why.of("values"))?;
    outputs.iter().try_for_each(|output| output.check_strides(None)).map_err(|why| why.of("an output"))?;

    let reduce =
        reduce.features(features.iter().fold(1, |all, &len| len.saturating_mul(all))).threads(options.threads()?);
    let reduce = options.targeted(device, reduce, SegmentReduce::target)?;
    let code = reduce.compile()?;
    let shape = with_features(segments.rows());
    check_outputs(&outputs, (0..code.output_count()).map(|at| (code.output_dtype(at), &shape[..])))?;
    let layouts = [inputs, outputs].map(|views| views.into_iter().map(Layout::from).collect());
    bind(|rows| Description::Segments(reduce.into(), rows), code, segments, layouts, device, options)
}

fn product(pattern: &Segments, vectors: [View; 3], options: &Options) -> Result<Kernel> {
    let (device, dtype) = (common_device(&vectors)?, vectors[0].dtype);
    let columns = pattern.sources().ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "the pattern has no indices"))?;
    let entries = vectors[0].shape.iter().fold(1, |all, &len| len.saturating_mul(all));
    for (view, (name, len)) in vectors.iter().zip([("values", entries), ("x", columns), ("y", pattern.rows())]) {
        let suits = check_dtype(view, dtype).and(view.check_shape(&[len])).and_then(|()| view.check_strides(None));
        suits.map_err(|failure| failure.of(name))?;
    }
    let (part, parts) = parts_of(dtype)?;
    let spmv = Spmv::new(part).complex(parts == 2).conjugate(options.flag(FOLDSMITH_OPTION_CONJUGATE)?);
    let spmv = options.targeted(device, spmv.threads(options.threads()?), Spmv::target)?;
    let code = spmv.compile()?;
    let [values, x, y] = vectors.map(Layout::from);
    let layouts = [vec![values, x, Layout::scalar(dtype), Layout::scalar(dtype)], vec![y]];
    let kernel = bind(|rows| Description::Spmv(spmv.into(), rows), code, pattern, layouts, device, options)?;
    Ok(Kernel { optional_inputs: 2, ..kernel })
}

/// Ties code to its rows. On a GPU, those come as further tensors.
fn bind(
    describe: impl FnOnce(Box<Rows>) -> Description,
    code: SegmentKernel,
    segments: &Segments,
    layouts: [Vec<Layout>; 2],
    device: Device,
    options: &Options,
) -> Result<Kernel> {
    let [mut inputs, mut outputs] = layouts;
    let (on_gpu, tables) = match (&segments.0, device) {
        (SegmentLayout::Analysed(rows), Device::Host) => (DeviceSegments::analysed(rows), Vec::new()),
        (SegmentLayout::Analysed(rows), _) => {
            let (tables, bytes) = table_places(&rows.tables());
            inputs.insert(0, View::row_major(FOLDSMITH_U8, device, &[bytes]).into());
            (DeviceSegments::analysed(rows), tables)
        }
        (SegmentLayout::Index(index, rows), _) => {
            common_device([&**index, &inputs[0].view])?;
            inputs.insert(0, View::clone(index).into());
            outputs.push(View::row_major(FOLDSMITH_U32, device, &[]).into());
            (DeviceSegments::grouping(real(index.dtype)?, *rows, index.shape[0]), Vec::new())
        }
        (SegmentLayout::OnDevice(rows), _) => {
            common_device([&rows.offsets, &inputs[0].view])?;
            let described = rows.described(inputs[0].view.shape[0])?;
            let first = [&rows.offsets].into_iter().chain(rows.indices.iter().map(|(view, _)| view));
            inputs = first.map(|view| view.clone().into()).chain(inputs).collect();
            outputs.push(View::row_major(FOLDSMITH_U32, device, &[]).into());
            (described, Vec::new())
        }
    };
    let analysed = if let SegmentLayout::Analysed(rows) = &segments.0 { Some(rows.clone()) } else { None };
    let code = match (&analysed, device) {
        (Some(rows), Device::Host) => AnyKernel::Segments(code, rows.clone()),
        _ => AnyKernel::DeviceSegments(code, on_gpu.clone(), tables),
    };
    Kernel::new(describe(Box::new(Rows { analysed, on_gpu })), code, [inputs, outputs], device, options)
}
